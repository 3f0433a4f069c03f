// A cluster's view of itself: a card for each engine, with its host, state and load.
import { button, h, menuButton, refill, setProperties, setText } from "./dom.js";
import { STRUCK, engineButtons, networkItems, upkeepItems } from "./faults.js";
import { Shell } from "./shell.js";

export class ClusterView {
  engines = [];

  constructor(style, key) {
    this.shell = new Shell(style, key, { onChange: () => {}, onLink: (link) => this.connect(link) });
    const up = () => this.engines.filter(({ state }) => state !== "dead").map(({ id }) => id);
    this.status = h("b.status");
    this.grid = h("div.cards");
    const network = menuButton("Network", () => networkItems(this.shell, up()));
    this.controls = h(
      "div.row",
      {},
      network,
      upkeepItems(this.shell).map((item) => button(...item)),
    );
    const title = h("div.title", {}, h("b", {}, "Cluster"), this.status);
    this.shell.app.append(
      h("div.body", {}, h("div.row", {}, title, this.shell.notice, this.controls), this.grid),
    );
    Object.assign(this.shell.app, { role: "region", ariaLabel: "Cluster" });
  }

  connect(link) {
    if (!link) return this.show(this.engines, null);
    link.addEventListener("frame", ({ detail: { frame } }) => this.show(frame.engines, frame.state));
    link.ask("hello").catch(() => {});
  }

  // What an output was saved with is older than anything that the kernel has said.
  load({ engines }) {
    if (!this.state) this.show(engines, null);
  }

  show(engines, state) {
    Object.assign(this, { engines, state });
    const live = Boolean(state) && state !== "closed";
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
