// The tree: a row for each rank and a column for each round, with partials moving along the edges.
import { clamp, h } from "./dom.js";
import { PAGE } from "./lanes.js";
import { progress } from "./overlays.js";
import { Painter } from "./paint.js";
import { WORK, happened } from "./store.js";

// Ranks are written in binary while that stays short: a rank sends to itself less its last 1.
const MOST_BITS = 8;

function columns({ store, theme }) {
  const bits = Math.max(1, (store.run.ranks - 1).toString(2).length);
  const digits = String(store.run.ranks - 1).length;
  const rank = (bits <= MOST_BITS ? digits + bits + 1.6 : digits + 1) * theme.small * 0.62;
  const holder = Math.max(3.4, String(store.order.at(-1)?.engine).length * 1.3 + 2) * theme.small;
  const step = clamp((theme.em * 9) / Math.max(1, store.run.rounds), theme.em * 0.25, theme.em * 2.7);
  const left = Math.max(rank, theme.small * 2.8) + holder + theme.em * 0.9;
  return {
    bits,
    digits,
    holder,
    step,
    left,
    width: Math.ceil(left + step * store.run.rounds + theme.em * 1.2),
  };
}

export class Tree {
  constructor(dashboard) {
    this.painter = new Painter({ role: "img", "aria-label": "The tree of ranks" });
    this.element = h("div.tree", {}, this.painter.canvas);
    this.targets = [];
    const { canvas } = this.painter;
    canvas.addEventListener("click", (event) => dashboard.choose(this.find(event)));
    canvas.addEventListener(
      "pointermove",
      (event) => (canvas.style.cursor = this.find(event) ? "pointer" : ""),
    );
  }

  width(view) {
    return columns(view).width;
  }

  find(event) {
    const [x, y] = this.painter.point(event);
    const { ctx } = this.painter;
    ctx.lineWidth = 10;
    const hit = this.targets.findLast(({ path }) =>
      ctx.isPointInStroke(path, x * devicePixelRatio, y * devicePixelRatio),
    );
    return hit?.row() ?? null;
  }

  draw(view) {
    const { store, theme, rows } = view;
    const { ranks, rounds, nodes, edges } = store.run;
    const layout = columns(view);
    // Level with the lanes while it can be, so that rank 3 is found beside engine 3.
    const skipped = rows.lanes.filter(({ engine }) => engine < 0).length;
    const count = Math.min(ranks, PAGE - skipped);
    const from = clamp(rows.first - store.lanesAbove + skipped, 0, ranks - count);
    const pitch = Math.min(rows.pitch, rows.pitchFor(count + skipped));
    const top = rows.head + pitch * skipped;
    const y = (rank) => top + pitch * (rank - from + (pitch >= theme.small * 3 ? 0.6 : 0.5));
    const shown = (rank) => rank >= from && rank < from + count;
    const place = (node) => [layout.left + layout.step * nodes[node][1], y(nodes[node][0])];
    const radius = clamp(Math.min(pitch * 0.3, layout.step * 0.4), 2, theme.em * 0.62);
    const scene = { ...view, painter: this.painter, place, radius };

    this.painter.begin(theme, layout.width, top + pitch * count + 2);
    this.targets = [];
    const inView = ([source, target]) => shown(nodes[source][0]) || shown(nodes[target][0]);
    const moving = edges.filter(inView).map((edge) => this.drawEdge(scene, edge));
    nodes.forEach(([rank], node) => shown(rank) && this.drawNode(scene, node));
    for (const [x, at] of moving.filter(Boolean))
      this.painter.disc(x, at, radius * 0.7, theme.send, theme.ink);
    for (let rank = from; rank < from + count; rank++) this.drawRank(scene, layout, rank, y(rank));

    const heading = (text, x, align) => this.painter.text(text, x, rows.head / 2 - 1, theme.muted, { align });
    this.painter.box(0, 0, layout.width, rows.head, theme.paper);
    heading("rank", 4, "left");
    heading("engine", layout.left - theme.em, "right");
    const every = Math.ceil((theme.small * 1.4) / layout.step);
    for (let round = every; round <= rounds; round += every) {
      heading(
        `${layout.step > theme.small * 2 ? "r" : ""}${round}`,
        layout.left + layout.step * round,
        "center",
      );
    }
  }

  drawRank({ painter, theme, store, t }, { bits, digits, left }, rank, y) {
    const x = 4 + digits * theme.small * 0.62;
    painter.text(String(rank), x, y, theme.ink, { bold: true, align: "right" });
    if (bits <= MOST_BITS)
      painter.text(rank.toString(2).padStart(bits, "0"), x + theme.small * 0.5, y, theme.muted);
    const [engine, was] = store.at(t, "holder", rank) ?? [];
    if (engine === undefined) return;
    const right = left - theme.em;
    if (store.down(t, engine)) painter.pill(`${engine} ✕`, right, y, theme.dead, "#fff", "right");
    else if (was !== null) painter.pill(`${was}→${engine}`, right, y, theme.alarm, theme.paper, "right");
    else painter.text(String(engine), right - theme.small * 0.4, y, theme.ink, { align: "right" });
  }

  // Gives the place of the partial, if one is on its way along this edge.
  drawEdge(scene, [source, target, value, step]) {
    const { painter, theme, store, t, place } = scene;
    const [[x0, y0], [x1, y1]] = [place(source), place(target)];
    const turn = Math.max(x0, x1 - (x1 - x0) / (store.run.nodes[target][1] - store.run.nodes[source][1]));
    const arrow = store.arrowsOf.get(value)?.findLast((one) => one.start <= t && one.why !== "copy");
    const going = arrow && !happened(arrow.end, t);
    const used =
      ![null, "lost"].includes(store.at(t, "node", target)) || (arrow && !going && arrow.lost === null);
    const path = new Path2D(`M${x0} ${y0}H${turn}L${x1} ${y1}`);
    const chosen = arrow && arrow === scene.selected;
    painter.ctx.strokeStyle = chosen ? theme.accent : going ? theme.send : used ? theme.muted : theme.rule;
    painter.ctx.lineWidth = chosen || going ? 3 : 2;
    painter.ctx.stroke(path);
    this.targets.push({ path, row: () => arrow ?? store.attempt(step, t).at(-1) });
    if (!going) return null;
    const share = progress(scene, arrow);
    return [turn + (x1 - turn) * share, y0 + (y1 - y0) * share];
  }

  drawNode({ painter, theme, store, t, place, radius, followed }, node) {
    const [x, y] = place(node);
    const state = store.at(t, "node", node);
    const step = store.lastStepOf.get(node);
    if (WORK.has(state)) painter.disc(x, y, radius * 1.15, theme[state], theme.ink);
    else if (state === "done") painter.disc(x, y, radius * 0.8, theme.muted);
    else painter.disc(x, y, radius * 0.8, theme.paper, state === "lost" ? theme.alarm : theme.muted);
    if (state === "lost") painter.cross(x - radius, y - radius, 2 * radius, 2 * radius, theme.alarm, 2);
    const value = state === "done" && followed?.values[step];
    if (value)
      painter.pill(
        value.length > 7 ? `${value.slice(0, 6)}…` : value,
        x,
        y,
        theme.accent,
        theme.paper,
        "center",
      );
    this.targets.push({
      path: new Path2D(`M${x - radius} ${y}h${2 * radius}`),
      row: () => store.attempt(step, t).at(-1),
    });
  }
}
