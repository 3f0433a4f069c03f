// Drawing the bars of the Gantt chart. A `scene` is { painter, theme, store, axis, t, rows, ... }.
import { WORK, endOf, happened } from "./store.js";

const SHORT_NAMES = { receive: "recv", merge: "mrg", reduce: "rdc" };
const LIGHT_TEXT = new Set(["map", "merge"]);
const DARK_INK = "#14202e";
const LEAST_WIDTH = 2; // a phase too short to see still shows
const MOST_NUDGE = 8; // how far such phases may push the next one along
const CROWDED_WIDTH = 6; // with less room than this for each, a lane's narrow bars become a strip
const FAINT = 0.3;
const PLAIN_WIDTH = 14; // narrower bars get no texture or text

// Where the bars of a lane go. A tall lane keeps a line above them for captions.
export function barBand({ rows, theme }, engine) {
  const top = rows.top(engine);
  const captioned = rows.pitch >= theme.small * 3;
  const above = captioned ? theme.small * 1.35 : Math.max(1, rows.pitch * 0.1);
  const height = Math.round(rows.pitch - above - Math.max(1, rows.pitch * 0.1));
  const y = Math.round(top + above);
  return { y, height, middle: y + height / 2, captioned };
}

// The bars of a lane that are in view, in the order of painting: work covers transfers and waits.
function barsInView({ store, axis, t }, engine) {
  const [from, to] = [axis.stretch(axis.from), Math.min(t, axis.stretch(axis.to))];
  const seen = [];
  for (const bars of [store.derivedOn.get(engine), store.workOn.get(engine)]) {
    for (const bar of bars ?? [])
      if (bar.start <= to && (bar.end === null || bar.end >= from)) seen.push(bar);
  }
  return seen;
}

// Calls `visit(bar, left, right, crowded)` for each of them.
export function eachBar(scene, engine, visit) {
  const { axis, t } = scene;
  const bars = barsInView(scene, engine);
  const crowded = bars.length > axis.width / CROWDED_WIDTH;
  let reached = -Infinity;
  for (const bar of bars) {
    let left = Math.max(-20, axis.x(bar.start));
    let right = Math.min(axis.width + 40, axis.x(endOf(bar, t)));
    if (!crowded && bar.phase !== "wait") {
      const inLine = WORK.has(bar.phase);
      if (inLine && left < reached) left = Math.min(reached, left + MOST_NUDGE);
      right = Math.max(right, left + LEAST_WIDTH);
      if (inLine) reached = right;
    }
    visit(bar, left, right, crowded);
  }
  return crowded;
}

// Gives the captions, which are drawn last.
export function drawBars(scene) {
  const { painter, theme, rows, strips, critical, selected } = scene;
  const boxes = [];
  strips.begin(theme, painter.width, rows.lanes.length);
  for (const { engine } of rows.lanes) {
    const band = barBand(scene, engine);
    const crowded = eachBar(scene, engine, (bar, left, right, crowded) => {
      const stands =
        bar.lost !== null || bar.why === "redo" || bar === selected || (critical && bar.critical);
      if (!crowded || stands || right - left >= PLAIN_WIDTH) boxes.push({ bar, band, left, right });
      else if (bar.phase !== "wait") strips.add(bar.phase, left, right);
    });
    if (crowded) strips.endLane(band);
  }
  strips.draw(painter.ctx, critical ? FAINT : 1);
  const captions = [];
  for (const box of boxes) {
    if (WORK.has(box.bar.phase)) drawWork(scene, box, captions);
    else drawDerived(scene, box);
  }
  const { band, left, right } = boxes.find(({ bar }) => bar === selected) ?? {};
  if (band) painter.frame(left - 1, band.y - 1, right - left + 1, band.height + 2, theme.ink, 2.5);
  return captions;
}

function drawWork(scene, { bar, band, left, right }, captions) {
  const lost = happened(bar.lost, scene.t);
  const faint = lost || (bar.abandoned && happened(bar.end, scene.t)) || (scene.critical && !bar.critical);
  drawBar(scene, bar, left, band.y, Math.max(1, right - left), band.height, faint, lost);
  const last = captions.at(-1);
  if (last?.band === band && last.bar.step === bar.step && last.lost === lost) last.right = right;
  else if (bar.why === "redo" || band.captioned) captions.push({ bar, lost, band, left, right });
}

function drawBar({ painter, theme }, bar, x, y, room, height, faint, lost) {
  const wide = room >= PLAIN_WIDTH;
  const width = wide ? room - 1 : room;
  const look = { alpha: faint ? FAINT : 1, radius: wide ? 3 : 0 };
  painter.box(x, y, width, height, theme[bar.phase], look);
  if (lost) return painter.cross(x + 1, y + 1, Math.max(2, width - 2), height - 2, theme.alarm, wide ? 2 : 1);
  const texture = painter.pattern(bar.why === "redo" ? "redo" : bar.phase);
  if (texture && (wide || bar.why === "redo")) painter.box(x, y, width, height, texture, look);
  if (wide) drawName(painter, bar, x, y, width, height, faint);
}

// The phase's name: whole, or short, or short in smaller type.
function drawName(painter, bar, x, y, width, height, faint) {
  const { theme } = painter;
  const short = SHORT_NAMES[bar.phase] ?? bar.phase;
  const fits = (text, size) => size <= height + 1 && painter.measure(text, size) <= width - 2;
  // Bars of one width are all named or all left bare, so the longest short name decides.
  const size = [theme.small, theme.small * 0.8].find((size) => fits("send", size));
  if (!size) return;
  const name = fits(bar.phase, size) ? bar.phase : short;
  const [middle, room] = [y + height / 2, painter.measure(name, size) + 2];
  if (!faint) painter.box(x + (width - room) / 2, middle - size / 2, room, size, theme[bar.phase]);
  const colour = faint ? theme.muted : LIGHT_TEXT.has(bar.phase) ? "#fff" : DARK_INK;
  painter.text(name, x + width / 2, middle, colour, { align: "center", size });
}

function drawDerived(scene, { bar, band, left, right }) {
  const { painter, theme } = scene;
  const height = Math.max(band.height * 0.7, Math.min(band.height, theme.small * 1.2));
  const [y, width] = [band.middle - height / 2, right - left];
  if (bar.phase !== "wait") return drawBar(scene, bar, left, y, width, height, scene.critical, false);
  if (width < 3) return;
  painter.box(left, y, width - 1, height, theme.rule, { alpha: 0.45 });
  if (width < 2 * PLAIN_WIDTH) return;
  painter.frame(left + 0.5, y + 0.5, width - 2, height - 1, theme.muted, 1, { dash: [2, 3], alpha: 0.7 });
  const place = { align: "center", room: width - 8 };
  painter.text([`waits ${bar.about}`, "waits"], left + width / 2, band.middle, theme.muted, place);
}

// Name each step: all of them where lanes are tall, and the redone ones always.
export function drawCaptions({ painter, theme, store }, captions) {
  const reached = new Map();
  for (const { bar, lost, band, left, right } of captions) {
    const above = band.y - theme.small * 0.65;
    const x = Math.max(0, left);
    if (bar.why === "redo" && !lost) {
      painter.frame(left - 1, band.y - 1, right - left + 1, band.height + 2, theme.alarm, 2);
      // Over a thin lane the label lies on the lane above, so it has to say whose it is.
      const what =
        store.run.steps[bar.step][0] === "combine" ? bar.about.replace(/chunks?/, "merge") : bar.about;
      const text = `${band.captioned ? "" : `engine ${bar.engine} `}redoes ${what}`;
      if (x < (reached.get(bar.engine) ?? 0)) continue;
      reached.set(bar.engine, x + painter.measure(text, theme.small, true) + theme.small);
      painter.pill(text, x - 2, above - 1, theme.alarm, theme.paper);
    } else if (band.captioned && right - x > 30 && x >= (reached.get(bar.engine) ?? 0)) {
      const choices = lost ? [`${bar.about} lost`, "lost"] : [bar.about, bar.about.replace(/^chunks? /, "")];
      painter.text(choices, x + 1, above, lost ? theme.alarm : theme.muted, { bold: lost, room: right - x });
    }
  }
}
