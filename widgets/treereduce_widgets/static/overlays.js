// What is drawn over the bars: arrows, outages, the master's reign, and lulls.
import { barBand } from "./bars.js";
import { seconds } from "./dom.js";
import { endOf, happened } from "./store.js";

const MOST_MINOR_ARROWS = 32;
const MOST_THREADS = 12;

// Input, copies and hand-overs inside a rank are hairlines, left out where they would hide the chart.
const isMinor = (arrow) => arrow.why !== "pair" && arrow.why !== "result";

// Calls `visit(arrow, x0, y0, x1, y1)` for each arrow in view. One in flight ends where it has got to.
export function eachArrow(scene, visit) {
  const { store, axis, rows, t } = scene;
  const [first, last] = [axis.stretch(axis.from), Math.min(t, axis.stretch(axis.to))];
  const inView = store.arrows.filter((arrow) => arrow.start <= last && endOf(arrow, t) >= first);
  const major = inView.filter((arrow) => !isMinor(arrow));
  for (const arrow of inView.length - major.length > MOST_MINOR_ARROWS ? major : inView) {
    if (!rows.has(arrow.source) || !rows.has(arrow.target)) continue;
    const [x0, x1] = [axis.x(arrow.start), axis.x(endOf(arrow, t))];
    const [from, to] = [barBand(scene, arrow.source), barBand(scene, arrow.target)];
    const inset = Math.sign(to.y - from.y) * from.height * 0.35;
    const [y0, y1] = [from.middle + inset, to.middle - inset];
    visit(arrow, x0, y0, x1, y0 + (y1 - y0) * progress(scene, arrow));
  }
}

// The share of its way that a transfer has gone. The end of a live one is not known, so it never quite arrives.
export function progress({ store, t }, arrow) {
  if (happened(arrow.end, t) && arrow.lost === null) return 1;
  const arrives = arrow.end !== null && arrow.lost === null;
  const length = arrives ? arrow.end - arrow.start : store.at(t, "pace") || 0.5;
  return Math.min(arrives ? 1 : 0.92, (endOf(arrow, t) - arrow.start) / length);
}

export function drawArrows(scene) {
  const { painter, theme, store, t } = scene;
  // A shuffle has far more edges than ranks, and would be one blot at the weight that suits a tree.
  const sparseness = Math.min(1, (2.5 * store.run.ranks) / store.run.edges.length) ** 2;
  const weight = sparseness * Math.min(theme.em / 4.5, scene.rows.pitch / 9);
  eachArrow(scene, (arrow, x0, y0, x1, y1) => {
    const minor = isMinor(arrow) || (scene.critical && !arrow.critical);
    const lost = happened(arrow.lost, t);
    const colour = arrow === scene.selected ? theme.accent : lost ? theme.alarm : theme.ink;
    if (minor && arrow !== scene.selected) return painter.line(x0, y0, x1, y1, colour, 1, { alpha: 0.22 });
    const width = 0.6 + weight * Math.sqrt(Math.min(1, arrow.bytes / store.largestArrow));
    const [angle, head] = [Math.atan2(y1 - y0, x1 - x0), 4 + 2.2 * width];
    const shaft = Math.max(0, Math.hypot(x1 - x0, y1 - y0) - head * 0.8);
    const [x, y] = [x0 + shaft * Math.cos(angle), y0 + shaft * Math.sin(angle)];
    painter.line(x0, y0, x, y, colour, width, { alpha: 0.85, dash: lost ? [4, 3] : null });
    if (lost) painter.cross(x1 - 4, y1 - 4, 8, 8, colour, 2);
    else painter.tip(x1, y1, angle, head, colour);
  });
}

// An outage is three bands: nobody knows yet; suspected; declared dead.
export function drawOutages(scene) {
  const { painter, theme, store, axis, rows, t } = scene;
  for (const outage of store.outages) {
    if (outage.start > t || !rows.has(outage.engine)) continue;
    const band = barBand(scene, outage.engine);
    const end = endOf(outage, t);
    const stages = [
      [outage.start, theme.fault, outage.fault && outage.label, "✕"],
      [outage.suspected, theme.suspected, "suspected", "?"],
      [outage.dead, theme.dead, "dead", "†"],
    ].filter(([start, , label]) => label && happened(start, end));
    stages.forEach(([start], i) => (stages[i][4] = [axis.x(start), axis.x(stages[i + 1]?.[0] ?? end)]));
    for (const [, colour, , , [left, right]] of stages) {
      painter.box(left, band.y, right - left, band.height, theme.paper, { alpha: 0.75 });
      painter.box(left, band.y, right - left, band.height, colour, { alpha: 0.36 });
    }
    drawStageLabels(scene, outage, band, stages);
  }
}

function drawStageLabels({ painter, theme, t }, outage, band, stages) {
  const radius = Math.max(6, Math.min(band.height / 2, theme.small * 0.75));
  let reached = -Infinity;
  for (const [start, colour, label, sign, [left, right]] of stages) {
    const x = (reached = Math.max(left, reached + radius * 1.7));
    painter.disc(x, band.middle, radius, colour, theme.paper);
    if (sign === "✕")
      painter.cross(x - radius * 0.4, band.middle - radius * 0.4, radius * 0.8, radius * 0.8, "#fff", 2);
    else
      painter.text(sign, x, band.middle, sign === "?" ? "#000" : "#fff", {
        bold: true,
        align: "center",
        size: radius * 1.5,
      });
    const timed = `${label === "dead" ? "declared dead" : label} at ${seconds(start)}`;
    const [when, redone] = outage.story.redone ?? [];
    const choices = [...(label === "dead" && when <= t ? [`${timed}; ${redone}`] : []), timed, label];
    const room = right - x - radius - (label === "dead" ? 4 : radius + 2);
    painter.text(choices, x + radius + 3, band.middle, theme.ink, { bold: true, room });
  }
}

// A thread from each verdict to the work that it caused to be redone.
export function drawRecovery(scene) {
  const { painter, theme, store, axis, rows, t } = scene;
  const drawn = new Set();
  for (const bar of store.redone) {
    const key = `${bar.cause} ${bar.engine}`;
    if (bar.start > t || drawn.has(key) || drawn.size >= MOST_THREADS) continue;
    const outage = store.outages.findLast((one) => one.engine === bar.cause && happened(one.dead, bar.start));
    if (!outage || !rows.has(bar.cause) || !rows.has(bar.engine)) continue;
    drawn.add(key);
    const [from, to] = [barBand(scene, bar.cause), barBand(scene, bar.engine)];
    const [x0, x1] = [axis.x(outage.dead), axis.x(bar.start) - 2];
    const y0 = from.middle + (Math.sign(to.y - from.y) * from.height) / 2;
    const bend = Math.min(x0, x1 - 22);
    const trace = (ctx) => (ctx.moveTo(x0, y0), ctx.quadraticCurveTo(bend, to.middle, x1 - 6, to.middle));
    painter.stroke(theme.paper, 4, trace, { alpha: 0.7 });
    painter.stroke(theme.alarm, 2, trace, { dash: [5, 3] });
    painter.tip(x1, to.middle, 0, 9, theme.alarm);
  }
}

// A gold line under the master's lane, with a diamond for each checkpoint and a hollow one on each backup.
export function drawMasters(scene) {
  const { painter, theme, store, axis, rows, t } = scene;
  const floor = (engine) => rows.top(engine) + rows.pitch - 2;
  const reigns = store.changesOf("master");
  reigns.forEach(({ start, value: engine }, i) => {
    if (start > t || !rows.has(engine)) return;
    const fell = (outage) => outage.engine === engine && outage.start >= start && outage.story.elected;
    const end = Math.min(t, reigns[i + 1]?.start ?? t, store.outages.find(fell)?.start ?? t);
    painter.line(axis.x(start), floor(engine), axis.x(end), floor(engine), theme.crown, 2);
  });
  let reached = -Infinity;
  for (const mark of store.marks) {
    const x = axis.x(mark.start);
    if (mark.kind !== "checkpoint" || mark.start > t || x < reached + theme.em * 1.6) continue;
    reached = x;
    for (const engine of [mark.engine, ...(rows.pitch > theme.em * 2 ? mark.others : [])].filter((one) =>
      rows.has(one),
    )) {
      const y = floor(engine);
      const diamond = (ctx) =>
        [
          [3, 0],
          [0, 3],
          [-3, 0],
          [0, -3],
          [3, 0],
        ].forEach(([dx, dy]) => ctx.lineTo(x + dx, y + dy));
      painter.stroke(theme.crown, engine === mark.engine ? 3 : 1, diamond);
    }
  }
}

export function drawMarks(scene) {
  const { painter, theme, store, axis, rows, t } = scene;
  const rule = (x, colour, label) => {
    painter.line(x, rows.head, x, painter.height, colour, 1.5, { dash: [3, 4] });
    painter.pill(label, x, rows.head + theme.small, colour, theme.paper, "center");
  };
  for (const [start, end] of axis.lulls) {
    if (start <= t && end - start > 0.5) rule(axis.x(start), theme.muted, `paused ${seconds(end - start)}`);
  }
  for (const mark of store.marks) {
    const { kind, start, engine, label } = mark;
    if (start > t || !label) continue;
    const x = axis.x(start);
    if (engine === null) rule(x, theme.alarm, label);
    else if (!rows.has(engine)) continue;
    else if (kind === "election") drawElection(scene, mark);
    else
      painter.pill(label, x, barBand(scene, engine).y - theme.small * 0.3, theme.alarm, theme.paper, "right");
  }
}

// In the tracker's lane: the time without a master, and an arrow to where the new one's line begins.
function drawElection(scene, { since, start, engine, others: [master], label }) {
  const { painter, theme, axis, rows } = scene;
  const [band, left, x] = [barBand(scene, engine), axis.x(since), axis.x(start)];
  painter.box(left, band.y, Math.max(2, x - left), band.height, theme.crown, { alpha: 0.35, radius: 3 });
  if (rows.has(master)) {
    const floor = rows.top(master) + rows.pitch - 2;
    painter.line(x, band.y, x, floor - 8, theme.paper, 5, { alpha: 0.7 });
    painter.line(x, band.y, x, floor - 8, theme.crown, 2.5);
    painter.tip(x, floor, Math.PI / 2, 11, theme.crown);
  }
  painter.pill(label, x + 4, band.middle, theme.crown, theme.paper);
}
