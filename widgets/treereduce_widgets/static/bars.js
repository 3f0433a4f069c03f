// Drawing the bars of the Gantt chart. A `scene` is { painter, theme, store, axis, t, rows, ... }.
import { endOf, happened } from "./store.js";

const SHORT_NAMES = { receive: "recv", merge: "mrg", reduce: "red" };
const LIGHT_TEXT = new Set(["map", "merge"]);
const DARK_INK = "#14202e";
const LEAST_WIDTH = 2; // a phase too short to see still shows
const MOST_NUDGE = 8; // how far such phases may push the next one along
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

// Calls `visit(bar, left, right)` for each work bar of the lane that is in view.
export function eachWorkBar({ store, axis, t }, engine, visit) {
  const edge = axis.left + axis.width;
  let reached = -Infinity;
  for (const bar of store.workOn.get(engine) ?? []) {
    if (bar.start > t) continue;
    let left = axis.x(bar.start);
    const end = axis.x(endOf(bar, t));
    if (end < 0 || left > edge) continue;
    if (left < reached && !bar.track) left = Math.min(reached, left + MOST_NUDGE);
    const right = Math.max(end, left + LEAST_WIDTH);
    if (!bar.track) reached = right;
    visit(bar, Math.max(left, -20), Math.min(right, edge + 40));
  }
}

export function drawBars(scene) {
  const slivers = new Map(); // thousands of thin bars are painted together, colour by colour
  const marked = [];
  const captions = [];
  for (const { engine } of scene.rows.lanes) {
    const band = barBand(scene, engine);
    drawDerived(scene, engine, band);
    let caption = null;
    eachWorkBar(scene, engine, (bar, left, right) => {
      const lost = happened(bar.lost, scene.t);
      const faint =
        lost || (bar.abandoned && happened(bar.end, scene.t)) || (scene.critical && !bar.critical);
      const drop = bar.track ? band.height / 2 : 0;
      const special = lost || bar.why === "redo";
      if (right - left >= PLAIN_WIDTH || faint || special) {
        drawBar(scene, bar, left, band.y + drop, right - left, band.height - drop, faint, lost);
      } else {
        if (!slivers.has(bar.phase)) slivers.set(bar.phase, []);
        slivers.get(bar.phase).push(Math.round(left), band.y + drop, Math.round(right), band.height - drop);
      }
      if (bar === scene.selected) marked.push([left, band.y, right - left, band.height]);
      if (caption?.bar.step === bar.step && caption.lost === lost && left - caption.right < 40)
        caption.right = right;
      else if (special || band.captioned) captions.push((caption = { bar, lost, band, left, right }));
    });
  }
  const { painter, theme } = scene;
  for (const [phase, boxes] of slivers) {
    painter.ctx.fillStyle = theme[phase];
    for (let i = 0; i < boxes.length; i += 4) {
      painter.ctx.fillRect(boxes[i], boxes[i + 1], boxes[i + 2] - boxes[i], boxes[i + 3]);
    }
  }
  for (const [x, y, width, height] of marked)
    painter.frame(x - 1, y - 1, width + 1, height + 2, theme.ink, 2.5);
  return captions;
}

function drawBar({ painter, theme }, bar, x, y, room, height, faint, lost) {
  const wide = room >= PLAIN_WIDTH;
  const width = wide ? room - 1 : room;
  const look = { alpha: faint ? 0.3 : 1, radius: wide ? 3 : 0 };
  painter.box(x, y, width, height, theme[bar.phase], look);
  if (lost) return painter.cross(x + 1, y + 1, Math.max(2, width - 2), height - 2, theme.alarm, wide ? 2 : 1);
  const texture = painter.pattern(bar.why === "redo" ? "redo" : bar.phase);
  if (texture && (wide || bar.why === "redo")) painter.box(x, y, width, height, texture, look);
  if (wide && height >= theme.small) drawName(painter, bar, x, y, width, height, faint);
}

// The phase's name: whole, or short, or short in smaller type.
function drawName(painter, bar, x, y, width, height, faint) {
  const { theme } = painter;
  const short = SHORT_NAMES[bar.phase] ?? bar.phase;
  const choices = [
    [bar.phase, theme.small],
    [short, theme.small],
    [short, theme.small * 0.8],
  ];
  const [name, size] = choices.find((choice) => painter.measure(...choice) <= width - 2) ?? [];
  if (!name) return;
  const [middle, room] = [y + height / 2, painter.measure(name, size) + 2];
  if (!faint) painter.box(x + (width - room) / 2, middle - size / 2, room, size, theme[bar.phase]);
  const colour = faint ? theme.muted : LIGHT_TEXT.has(bar.phase) ? "#fff" : DARK_INK;
  painter.text(name, x + width / 2, middle, colour, { align: "center", size });
}

function drawDerived(scene, engine, band) {
  const { painter, theme, store, axis, t } = scene;
  const height = Math.max(band.height * 0.7, Math.min(band.height, theme.small * 1.2));
  const y = band.middle - height / 2;
  for (const bar of store.derivedOn.get(engine) ?? []) {
    if (bar.start > t) continue;
    const left = Math.max(-20, axis.x(bar.start));
    const width = Math.min(axis.x(endOf(bar, t)), painter.width + 20) - left;
    if (width < (bar.phase === "wait" ? 3 : 0)) continue;
    if (bar.phase === "wait") {
      painter.box(left, y, width - 1, height, theme.rule, { alpha: 0.45 });
      if (width < PLAIN_WIDTH) continue;
      painter.frame(left + 0.5, y + 0.5, width - 2, height - 1, theme.muted, 1, { dash: [2, 3], alpha: 0.7 });
      const choices = height >= theme.small ? [`waits ${bar.about}`, "waits"] : [];
      painter.text(choices, left + width / 2, band.middle, theme.muted, { align: "center", room: width - 6 });
    } else drawBar(scene, bar, left, y, Math.max(width, LEAST_WIDTH), height, scene.critical, false);
    if (bar === scene.selected) painter.frame(left - 1, y - 1, width + 1, height + 2, theme.ink, 2.5);
  }
}

// Name each step: all of them where lanes are tall, and the redone ones always.
export function drawCaptions({ painter, theme }, captions) {
  const reached = new Map();
  for (const { bar, lost, band, left, right } of captions) {
    const above = band.y - theme.small * 0.65;
    const x = Math.max(0, left);
    if (bar.why === "redo" && !lost) {
      painter.frame(left - 1, band.y - 1, right - left + 1, band.height + 2, theme.alarm, 2);
      const text = `redoes ${bar.about}`;
      if (x < (reached.get(bar.engine) ?? 0)) continue;
      reached.set(bar.engine, x + painter.measure(text, theme.small, true) + theme.small);
      painter.pill(text, x - 2, above - 1, theme.alarm, theme.paper);
    } else if (band.captioned && right - x > 30 && x >= (reached.get(bar.engine) ?? 0)) {
      const choices = lost ? [`${bar.about} lost`, "lost"] : [bar.about, bar.about.replace(/^chunks? /, "")];
      painter.text(choices, x + 1, above, lost ? theme.alarm : theme.muted, { bold: lost, room: right - x });
    }
  }
}
