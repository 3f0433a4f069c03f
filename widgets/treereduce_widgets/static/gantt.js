// The Gantt chart: its canvas, and what the pointer and the keyboard do on it.
import { barBand, drawBars, drawCaptions, eachBar } from "./bars.js";
import { capital, clamp, h, seconds, setProperties, size } from "./dom.js";
import { drawArrows, drawMarks, drawMasters, drawOutages, drawRecovery, eachArrow } from "./overlays.js";
import { Painter } from "./paint.js";
import { endOf, happened } from "./store.js";
import { Strips } from "./strips.js";

const HELP = "Gantt chart. Arrow keys choose a bar; plus, minus and zero zoom.";

function distance(x, y, x0, y0, x1, y1) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}

// One line about a bar or an arrow.
export function describe(store, row, t) {
  const fate = happened(row.lost, t) ? ", lost" : row.why === "redo" ? ", redone" : "";
  const length = seconds(Math.max(0, endOf(row, t) - row.start));
  if (row.phase) return `${capital(store.name(row.engine))}: ${row.phase} ${row.about}, ${length}${fate}`;
  const way = `from ${store.name(row.source)} to ${store.name(row.target)}`;
  return `${capital(row.about)} ${way}, ${size(row.bytes)}, ${length}${fate}`;
}

export class Gantt {
  constructor(dashboard) {
    this.dashboard = dashboard;
    this.painter = new Painter({ tabindex: 0, role: "img", "aria-label": HELP });
    this.strips = new Strips();
    this.tip = h("div.tip", { hidden: "" });
    this.element = h("div.gantt", {}, this.painter.canvas, this.tip);
    const on = (name, handler) =>
      this.painter.canvas.addEventListener(name, (event) => this.scene && handler(event));
    on("pointerdown", (event) => (this.drag = { x: event.clientX, moved: false }));
    on("pointermove", (event) => this.move(event));
    on("pointerleave", () => (this.tip.hidden = true));
    on("click", (event) => this.drag?.moved || dashboard.choose(this.find(...this.painter.point(event))));
    on("dblclick", () => dashboard.zoom(0));
    on("wheel", (event) => this.wheel(event));
    on("keydown", (event) => this.key(event));
  }

  draw(view, width) {
    const { painter } = this;
    const { theme, axis, rows, t } = view;
    const scene = (this.scene = { ...view, painter, strips: this.strips });
    painter.begin(theme, width, rows.head + rows.pitch * rows.lanes.length + 2);
    rows.lanes.forEach(
      ({ engine }, i) => i % 2 || painter.box(0, rows.top(engine), width, rows.pitch, theme.panel),
    );
    for (const [x, label] of axis.ticks(theme.small * 5)) {
      painter.box(Math.round(x), rows.head - 3, 1, painter.height, theme.rule, { alpha: 0.7 });
      painter.text(label, Math.round(x), rows.head / 2 - 1, theme.muted, { room: width - x });
    }
    drawMasters(scene);
    const captions = drawBars(scene);
    drawArrows(scene);
    drawOutages(scene);
    drawRecovery(scene);
    drawCaptions(scene, captions);
    if (view.moving) painter.box(axis.x(t), rows.head - 3, 2, painter.height, theme.accent);
    drawMarks(scene);
  }

  // The chart with the names of its lanes, as a canvas of its own.
  picture() {
    const { theme, rows } = this.scene;
    const { canvas, width, height } = this.painter;
    const [copy, left] = [new Painter({}), theme.em * 6];
    copy.begin(theme, left + width, height);
    copy.ctx.drawImage(canvas, left, 0, width, height);
    for (const { engine, name } of rows.lanes)
      copy.text(capital(name), 6, barBand(this.scene, engine).middle, theme.ink);
    return copy.canvas;
  }

  // The arrow or bar at a point.
  find(x, y) {
    const { scene } = this;
    const { rows } = scene;
    let found = null;
    eachArrow(
      scene,
      (arrow, ...ends) => arrow.why !== "chunk" && distance(x, y, ...ends) < 4 && (found = arrow),
    );
    const engine = rows.lanes[Math.floor((y - rows.head) / rows.pitch)]?.engine;
    if (found || engine === undefined) return found;
    eachBar(scene, engine, (bar, left, right) => {
      if (left - 0.5 <= x && x <= right + 0.5) found = bar;
    });
    return found;
  }

  move(event) {
    const { drag, scene, tip } = this;
    if (event.buttons && drag && (drag.moved || Math.abs(event.clientX - drag.x) > 3)) {
      scene.axis.pan(event.clientX - drag.x);
      this.drag = { x: event.clientX, moved: true };
      return this.dashboard.invalidate();
    }
    const [x, y] = this.painter.point(event);
    const row = this.find(x, y);
    setProperties(tip, { hidden: !row, textContent: row ? describe(scene.store, row, scene.t) : "" });
    this.painter.canvas.style.cursor = row ? "pointer" : scene.axis.zoomed ? "grab" : "";
    if (row) tip.style.translate = `${clamp(x - 20, 0, this.painter.width - tip.offsetWidth)}px ${y + 18}px`;
  }

  // The plain wheel is left to scroll the notebook.
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.scene.axis.zoom(Math.exp(-clamp(event.deltaY, -60, 60) / 150), this.painter.point(event)[0]);
    this.dashboard.invalidate();
  }

  key(event) {
    const [across, down] =
      { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
    if (across === undefined) return;
    event.preventDefault();
    const { store, t } = this.scene;
    const now = this.dashboard.selected?.phase ? this.dashboard.selected : null;
    const busy = store.order.filter(({ engine }) => store.workOn.get(engine)?.[0].start <= t);
    const place = busy.findIndex(({ engine }) => engine === now?.engine);
    const lane = busy[clamp(place + down, 0, busy.length - 1)];
    if (!lane) return;
    const bars = store.workOn.get(lane.engine).filter((bar) => bar.start <= t);
    const near = bars.includes(now)
      ? bars.indexOf(now) + across
      : bars.findLastIndex((bar) => bar.start <= now?.start);
    this.dashboard.choose(bars[clamp(near, 0, bars.length - 1)]);
  }
}
