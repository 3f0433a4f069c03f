// A cluster's view of itself: a card for each engine, with its host, state and load.
import { h, refill, setProperties, setText } from "./dom.js";
import { STRUCK, clusterButtons, engineButtons } from "./faults.js";
import { Shell } from "./shell.js";

const POLL_MS = 700;

export class ClusterView {
  engines = [];

  constructor(style, key) {
    this.shell = new Shell(style, key, { onChange: () => this.poll(), onLink: () => this.poll() });
    const up = () => this.engines.filter(({ state }) => state !== "dead").map(({ id }) => id);
    this.status = h("b.status");
    this.grid = h("div.cards");
    this.controls = h("div.row", {}, Object.values(clusterButtons(this.shell, up)));
    const title = h("div.title", {}, h("b", {}, "Cluster"), this.status);
    this.shell.app.append(
      h("div.body", {}, h("div.row", {}, title, this.shell.notice, this.controls), this.grid),
    );
    Object.assign(this.shell.app, { role: "region", ariaLabel: "Cluster" });
  }

  // One question at a time, and none while the view is not in the page.
  async poll() {
    const { link, host } = this.shell;
    if (this.polling) return;
    this.load(this.engines);
    if (!link || !host.offsetWidth) return;
    this.polling = true;
    const engines = await link.ask("engines", [], () => this.load(this.engines, false)).catch(() => null);
    this.load(engines ?? this.engines, Boolean(engines));
    setTimeout(() => {
      this.polling = false;
      if (engines) this.poll();
    }, POLL_MS);
  }

  load(engines, live = this.live && Boolean(this.shell.link)) {
    Object.assign(this, { engines, live });
    const alive = engines.filter(({ state }) => state === "alive").length;
    setText(this.status, `${alive} of ${engines.length} alive${live ? "" : " when last seen"}`);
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
