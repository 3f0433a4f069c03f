// The timeline that Python folded, and its state at any moment. Nothing here knows an event.
import { thousands } from "./dom.js";

const MOST_NAMED = 24;
export const WORK = new Set(["map", "sort", "merge", "reduce"]);
const SHEETS = [
  "lanes",
  "bars",
  "arrows",
  "copies",
  "outages",
  "marks",
  "lulls",
  "lines",
  "prints",
  "changes",
];

export const endOf = (row, t) => Math.min(row.end ?? t, t);
export const happened = (time, t) => time !== null && time <= t;

function append(map, key, item) {
  const list = map.get(key);
  if (list) list.push(item);
  else map.set(key, [item]);
}

// How many of `rows`, which are in order of `start`, have started by `t`.
export function started(rows, t) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle].start <= t) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Store {
  constructor(run) {
    this.run = run;
    for (const name of SHEETS) this[name] = [];
    this.order = []; // the lanes, by engine
    this.workOn = new Map(); // engine -> its reported bars
    this.derivedOn = new Map(); // engine -> its receive, send and wait bars
    this.barsOf = new Map(); // step -> its bars
    this.arrowsOf = new Map(); // value -> its arrows
    this.history = new Map(); // topic -> subject -> changes
    this.redone = [];
    this.largestArrow = 1;
    this.lastStepOf = new Map(run.steps.map(([, node], step) => [node, step]));
  }

  apply({ sheets, now, state, error, summary }) {
    Object.assign(this, { now, state, error, summary });
    for (const [name, { columns, rows }] of Object.entries(sheets)) {
      const sheet = this[name];
      const template = Object.fromEntries(columns.map((column) => [column, null]));
      for (const values of rows) {
        const known = sheet[values[0]];
        // Rows that all start from one template share a shape, which keeps drawing them quick.
        const row = known ?? { ...template };
        for (let i = 0; i < columns.length; i++) row[columns[i]] = values[i];
        if (!known) this.index(name, (sheet[row.id] = row));
      }
    }
    if (sheets.lanes) this.order = [...this.lanes].sort((a, b) => a.engine - b.engine);
  }

  index(sheet, row) {
    if (sheet === "bars" && WORK.has(row.phase)) {
      append(this.workOn, row.engine, row);
      append(this.barsOf, row.step, row);
      if (row.why === "redo") this.redone.push(row);
    } else if (sheet === "bars") {
      append(this.derivedOn, row.engine, row);
    } else if (sheet === "arrows") {
      append(this.arrowsOf, row.value, row);
      if (row.why !== "chunk") this.largestArrow = Math.max(this.largestArrow, row.bytes);
    } else if (sheet === "lines") {
      // Clocks of different engines can disagree a little, and a search by time needs order.
      row.start = Math.max(row.start, this.lines[row.id - 1]?.start ?? 0);
    } else if (sheet === "changes") {
      if (!this.history.has(row.topic)) this.history.set(row.topic, new Map());
      row.start = Math.max(row.start, this.changesOf(row.topic, row.subject).at(-1)?.start ?? 0);
      append(this.history.get(row.topic), row.subject, row);
    }
  }

  // How many lanes come before the engines'.
  get lanesAbove() {
    return Math.max(
      0,
      this.order.findIndex(({ engine }) => engine >= 0),
    );
  }

  changesOf(topic, subject = 0) {
    return this.history.get(topic)?.get(subject) ?? [];
  }

  at(t, topic, subject = 0) {
    const changes = this.changesOf(topic, subject);
    return changes[started(changes, t) - 1]?.value ?? null;
  }

  name(engine) {
    if (engine >= 0) return `engine ${engine}`;
    return { user: "the notebook", tracker: "the tracker" }[this.at(Infinity, "role", engine)] ?? "the desk";
  }

  names(engines) {
    if (engines.length > MOST_NAMED) return `${thousands(engines.length)} engines`;
    if (engines.length > 1 && engines.every((engine) => engine >= 0)) return `engines ${engines.join(", ")}`;
    return engines.map((engine) => this.name(engine)).join(", ");
  }

  // Whether the engine is out of action at `t`, be it known to the cluster or not.
  down(t, engine) {
    return engine >= 0 && (this.at(t, "truth", engine) !== null || this.at(t, "verdict", engine) === "dead");
  }

  // The bars of the step's latest attempt that had begun by `t`, or of the attempt that `bar` is in.
  attempt(step, t, bar) {
    const bars = (this.barsOf.get(step) ?? []).filter((other) => other.start <= t);
    const one = bar ?? bars.findLast((other) => !other.abandoned) ?? bars.at(-1);
    return bars.filter((other) => other.engine === one.engine && other.lost === one.lost);
  }
}
