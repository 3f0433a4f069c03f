// A cluster's view of itself: a card for each engine, with its host, state and load; and the ticket.
import { button, fill, h, menuButton, refill, setProperties, setText } from "./dom.js";
import { STRUCK, engineButtons, networkItems, upkeepItems } from "./faults.js";
import { Shell } from "./shell.js";

export class ClusterView {
  facts = { engines: [], skipped: [] };

  constructor(style, key) {
    this.shell = new Shell(style, key, { onChange: () => {}, onLink: (link) => this.connect(link) });
    const up = () => this.facts.engines.filter(({ state }) => state !== "dead").map(({ id }) => id);
    this.status = h("b.status");
    this.grid = h("div.cards");
    const network = menuButton("Network", () => networkItems(this.shell, up()));
    this.ticketButton = button("Show ticket", () => this.showTicket(this.ticket.hidden));
    this.ticket = h("div.ticket", { role: "group", "aria-label": "Ticket", hidden: "" });
    this.skipped = h("div.skipped", { role: "group", "aria-label": "PCs left out" });
    this.controls = h(
      "div.row",
      {},
      this.ticketButton,
      network,
      upkeepItems(this.shell).map((item) => button(...item)),
    );
    const title = h("div.title", {}, h("b", {}, "Cluster"), this.status);
    const top = h("div.row", {}, title, this.shell.notice, this.controls);
    this.shell.app.append(h("div.body", {}, top, this.ticket, this.grid, this.skipped));
    Object.assign(this.shell.app, { role: "region", ariaLabel: "Cluster" });
  }

  connect(link) {
    if (!link) return this.show(this.facts, null);
    link.addEventListener("frame", ({ detail: { frame } }) => this.show(frame, frame.state));
    link.ask("hello").catch(() => {});
  }

  // What an output was saved with is older than anything that the kernel has said.
  load(facts) {
    this.opensTicket = facts.ticket;
    this.show(this.state ? this.facts : facts, this.state ?? null);
  }

  async showTicket(wanted) {
    const line = wanted && (await this.shell.link?.ask("ticket").catch(() => null));
    setProperties(this.ticket, { hidden: !line });
    setText(this.ticketButton, line ? "Hide ticket" : "Show ticket");
    if (!line) return fill(this.ticket);
    const copy = async () => {
      getSelection().selectAllChildren(code);
      await navigator.clipboard?.writeText(line); // there is none on a page served by plain HTTP
      if (navigator.clipboard) this.shell.tell("Copied ✓", "done");
    };
    const code = h("code", {}, line);
    const where = this.facts.door.startsWith("127.") ? "in a terminal on this machine" : "on each PC";
    const hint = `Run this ${where}. Whoever has it can run code on every machine of the cluster.`;
    fill(this.ticket, code, h("div.row", {}, button("Copy", copy), h("span.hint", {}, hint)));
  }

  show(facts, state) {
    Object.assign(this, { facts, state });
    const { engines, skipped = [], door } = facts;
    const live = Boolean(state) && state !== "closed";
    setProperties(this.ticketButton, { hidden: !door });
    if (!live || this.opensTicket) this.showTicket(live);
    if (live) this.opensTicket = false;
    setProperties(this.skipped, { hidden: !skipped.length });
    refill(this.skipped, skipped, () =>
      skipped.map(([pc, why]) => h("div", {}, h("b", {}, `${pc} is left out. `), why)),
    );
    const alive = `${engines.filter((engine) => engine.state === "alive").length} of ${engines.length} alive`;
    setText(
      this.status,
      { running: alive, closed: "closed", null: `${alive} when shown` }[state] ?? `${alive}, ${state}`,
    );
    setProperties(this.controls, { hidden: !live });
    refill(this.grid, [engines.map(({ id }) => id), live], () => {
      this.cards = engines.map(({ id }) => this.card(id, live));
      return this.cards.map(({ element }) => element);
    });
    engines.forEach(({ host, pid, state, fault, load }, i) => {
      const { element, badge, where, meter, kill } = this.cards[i];
      setProperties(element, { className: state === "dead" ? "card down" : "card" });
      const struck = state === "alive" && STRUCK[fault];
      setProperties(badge, { textContent: struck || state, className: `badge ${struck ? "fault" : state}` });
      setText(where, `${host} · pid ${pid}`);
      setProperties(meter, { value: load, title: `${Math.round(load * 100)}% of a processor` });
      if (kill) setProperties(kill, { disabled: state === "dead" });
    });
  }

  card(id, live) {
    const [badge, where] = [h("span"), h("div.host")];
    const meter = h("meter", { "aria-label": `Load of engine ${id}` });
    const { kill, more } = live ? engineButtons(this.shell, id) : {};
    const element = h(
      "div",
      {},
      h("div.row", {}, h("b", {}, `Engine ${id}`), badge),
      where,
      h("div.row", {}, h("span.hint", {}, "load"), meter, kill, more),
    );
    return { element, badge, where, meter, kill };
  }
}
