// The Pastry panel: a route that the run really took, hop by hop, and the tables of any node.
import { button, capital, h, refill, seconds, select, setProperties } from "./dom.js";
import { RingPicture } from "./ring.js";
import { started } from "./store.js";

const HOP_MS = 900;
const MOST_ROUTES = 200;
const NO_RING =
  "No tables so far. They are recorded in a paced run, and in one that lasts over a quarter of a second, " +
  "unless the cluster has no ring or the simulation is too large for one.";

// The leading digits of an id in base 2^b. Digits past z are written as numbers.
function digitsOf(id, b) {
  const bits = parseInt(id, 16).toString(2).padStart(32, "0");
  const count = Math.min(Math.floor(32 / b), b === 1 ? 10 : 8);
  return Array.from({ length: count }, (_, i) => digitName(parseInt(bits.substr(i * b, b), 2), b));
}

const digitName = (digit, b) => (b <= 5 ? digit.toString(2 ** b) : `${digit}.`);

// An id, with the digits that it shares with `other` in bold.
function idAgainst(id, other, b) {
  const [mine, theirs] = [digitsOf(id, b), digitsOf(other, b)];
  const shared = [...mine, "end"].findIndex((digit, i) => digit !== theirs[i]);
  return h("code", {}, h("b", {}, mine.slice(0, shared).join("")), `${mine.slice(shared).join("")}…`);
}

const titleOf = ({ action, name }) => (action === "carry" ? name : `${action} ${name.split(" ")[0]}`);

function outcomeOf(store, { action, hops, answer, seconds: took }) {
  if (!hops) return "The ring did not answer in time, so the run went on without it.";
  const names = store.names(answer);
  const outcome = {
    carry: hops.at(-1) === answer[0] ? `Delivered to ${names}` : `The closest node handed it to ${names}`,
    put: `Stored on ${names}, ringed in orange`,
    get: names ? `Found the record, which points to ${names}` : "There is no such record",
  }[action];
  return `${outcome}. It took ${seconds(took)}.`;
}

const row = (...cells) =>
  h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );

export class PastryPanel {
  wide = true;
  pinned = null; // the route that the user chose; otherwise the latest is shown
  node = null; // likewise; otherwise the node that the route has reached
  hop = 0;

  constructor(dashboard) {
    this.dashboard = dashboard;
    this.picture = new RingPicture((engine) => this.choose(engine));
    this.routes = select("Route", [], (value) => {
      this.pinned = value === "" ? null : Number(value);
      dashboard.invalidate();
    });
    this.hops = h("div", { role: "group", "aria-label": "Hops" });
    this.tables = h("div", { role: "group", "aria-label": "Tables" });
    const controls = h(
      "div.row",
      {},
      this.routes,
      button("Replay", () => this.goTo(0, true), "Replay the route"),
      button("Next hop", () => this.goTo(this.hop < this.lastHop ? this.hop + 1 : 0)),
    );
    this.content = h("div.pastry", {}, this.picture.element, h("div", {}, controls, this.hops), this.tables);
    this.hint = h("p.hint", {}, NO_RING);
    this.element = h("div", {}, this.hint, this.content);
  }

  choose(engine) {
    this.node = engine;
    this.dashboard.invalidate();
  }

  // Show the route up to this hop; with `playing`, go on from there by itself.
  goTo(hop, playing = false) {
    clearTimeout(this.timer);
    this.hop = hop;
    if (playing && hop < this.lastHop) this.timer = setTimeout(() => this.goTo(hop + 1, true), HOP_MS);
    this.choose(null);
  }

  update(view) {
    const { store } = view;
    const changes = store.changesOf("route");
    const count = started(changes, view.t);
    if (this.pinned >= count) this.pinned = null;
    const change = changes[this.pinned ?? count - 1];
    // A chosen route is drawn on the ring as it was then. A node's first tables may come in after it.
    const t = this.pinned === null ? view.t : change.start;
    const tablesOf = (engine) => {
      const reports = store.changesOf("tables", engine);
      const { start, value } = reports[Math.max(0, started(reports, t) - 1)];
      return { ...value, start };
    };
    const nodes = store.order
      .filter(({ engine, start }) => start <= view.t && store.changesOf("tables", engine).length)
      .map(({ engine }) => tablesOf(engine).ids[0])
      .sort(([, one], [, other]) => parseInt(one, 16) - parseInt(other, 16));
    setProperties(this.hint, { hidden: nodes.length > 0 });
    setProperties(this.content, { hidden: !nodes.length });
    if (!nodes.length) return;

    const route = change?.value;
    const path = route?.hops ?? [];
    if (route?.seq !== this.seq) {
      const node = this.pinned === null ? this.node : null; // a route that just happens takes nothing away
      [this.seq, this.lastHop] = [route?.seq, Math.max(0, path.length - 1)];
      this.goTo(0, true);
      this.node = node;
    }
    const ids = new Map(nodes);
    const hops = path.slice(0, this.hop + 1);
    const tables = tablesOf([this.node, hops.at(-1), nodes[0][0]].find((engine) => ids.has(engine)));
    const holders = route?.action === "put" && this.hop === this.lastHop ? route.answer : [];
    this.picture.draw({ ...view, t }, { nodes, key: route?.key, hops, holders, tables });
    this.listRoutes(changes, count);
    refill(this.hops, [this.seq, this.hop, nodes], () =>
      route ? this.listHops(store, route, ids, tables.b) : h("p.hint", {}, "No route so far."),
    );
    const next = path.includes(tables.engine) ? path[path.indexOf(tables.engine) + 1] : null;
    refill(this.tables, [tables, next], () => this.listTables(tables, next));
  }

  listRoutes(changes, count) {
    const option = (value, text) => h("option", { value, selected: value === this.pinned ? "" : null }, text);
    const first = Math.max(0, count - MOST_ROUTES);
    refill(this.routes, [count, this.pinned], () => [
      option("", "The latest route"),
      changes.slice(first, count).map(({ start, value }, i) => {
        const length = value.hops?.length - 1;
        const way = value.hops ? `${length} hop${length === 1 ? "" : "s"}` : "no answer in time";
        return option(first + i, `${seconds(start)}: ${titleOf(value)}, ${way}`);
      }),
    ]);
  }

  listHops(store, route, ids, b) {
    const hops = (route.hops ?? []).slice(0, this.hop + 1).map((engine, i) => {
      const id = ids.has(engine) && idAgainst(ids.get(engine), route.key, b);
      return row(i ? `hop ${i}` : "start", `engine ${engine}`, id);
    });
    return [
      h("h4", {}, `${capital(titleOf(route))}, from ${store.name(route.engine)}`),
      h("table", {}, row("key", "", idAgainst(route.key, route.key, b)), hops),
      this.hop === this.lastHop && h("p", {}, outcomeOf(store, route)),
      h(
        "p.hint",
        {},
        "Bold digits match the key. Each hop matches more of it, or is closer to it on the ring. " +
          "Ids run clockwise from 0, and crowded ones are drawn apart.",
      ),
    ];
  }

  // `next` is where the route went from this node.
  listTables({ engine, start, b, ids: known, leaves, rows, neighbours, records }, next) {
    const ids = new Map(known);
    const mine = digitsOf(ids.get(engine), b);
    const entry = (other, before, after) => {
      const link = button(
        [before, h("b", {}, String(other)), after],
        () => this.choose(other),
        `Engine ${other}`,
      );
      link.className = other === next ? "entry next" : "entry";
      return link;
    };
    const places = rows.map((entries, i) => {
      const prefix = (digit) => h("code", {}, `${mine.slice(0, i).join("")}${digitName(digit, b)}… → `);
      const filled = entries.map(([digit, other]) => entry(other, prefix(digit)));
      return filled.length > 0 && [h("dt", {}, `Row ${i}`), h("dd", {}, filled)];
    });
    const part = (name, items) => [h("dt", {}, name), h("dd", {}, items.length ? items : "none")];
    return [
      h(
        "h4",
        {},
        `Engine ${engine} `,
        h("code", {}, `${mine.join("")}…`),
        h("span.hint", {}, ` at ${seconds(start)}`),
      ),
      h("dl", {}, [
        part(
          "Leaf set",
          leaves.map((other) => entry(other)),
        ),
        places,
        part(
          "Nearest",
          neighbours.map(([other, delay]) => entry(other, null, h("span.hint", {}, ` (${seconds(delay)})`))),
        ),
        part(
          "Records",
          records.map((name) => h("code.record", {}, name)),
        ),
      ]),
      h(
        "p.hint",
        {},
        "Click any node for its tables. Dashed lines lead to its routing rows, its leaves have a green rim, " +
          "and the route's next hop is in blue.",
      ),
    ];
  }
}
