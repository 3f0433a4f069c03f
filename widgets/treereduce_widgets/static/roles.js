// Who has each of the roles of Ren and Lee's paper at the moment on show.
import { h, refill } from "./dom.js";

const DUTIES = {
  user: "submitted the job, and gets the result",
  tracker: "orders engines by load, gives verdicts and holds elections",
  master: "gives out the steps, and writes checkpoints",
  backup: "holds the checkpoints, and may be elected",
  slave: "maps and reduces; a master or a backup can be one too",
  idle: "a spare, called up when a slave dies",
};

function holdersOf(store, t) {
  const holders = Object.fromEntries(Object.keys(DUTIES).map((role) => [role, []]));
  for (const engine of store.history.get("role")?.keys() ?? [])
    holders[store.at(t, "role", engine)]?.push(engine);
  const master = store.at(t, "master");
  holders.master = master === null || store.at(t, "truth", master) ? [] : [master];
  holders.backup = store.at(t, "backups") ?? [];
  return Object.entries(holders).map(([role, engines]) => [
    role,
    engines.filter((engine) => !store.down(t, engine)).sort((a, b) => a - b),
  ]);
}

export class RolesPanel {
  element = h("div");

  update({ store, t }) {
    const who = (role, engines) => (role === "tracker" ? "beside the controller" : store.names(engines));
    const rows = holdersOf(store, t).map(([role, engines]) => [role, who(role, engines) || "nobody"]);
    refill(this.element, rows, () =>
      h(
        "table.roles",
        {},
        rows.map(([role, names]) =>
          h("tr", {}, [
            h("td", {}, h(`span.badge.${role}`, {}, role)),
            h("td", {}, h("b", {}, names)),
            h("td.hint", {}, DUTIES[role]),
          ]),
        ),
      ),
    );
  }
}
