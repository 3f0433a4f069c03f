// Two grids with a row for each engine: where the chunks are, and what each engine believes of the others.
import { clamp, h } from "./dom.js";
import { Painter } from "./paint.js";
import { happened } from "./store.js";

const MOST_COLUMNS = 256;

class Grid {
  constructor(name, explanation) {
    this.painter = new Painter({ role: "img", "aria-label": name });
    this.element = h("div", {}, h("p.hint", {}, explanation), h("div.scrolls", {}, this.painter.canvas));
  }

  // Draw the headings. Gives a function that fills the cell of a row and a column.
  begin(theme, corner, rowNames, columnNames) {
    const { painter } = this;
    const left = theme.small * 6.5;
    const width = Math.floor(
      clamp((this.element.clientWidth - left) / columnNames.length, 3, theme.em * 3.4),
    );
    const height = Math.round(theme.small * (rowNames.length > 16 ? 1.2 : 1.8));
    painter.begin(theme, left + width * columnNames.length, height * (rowNames.length + 1));
    painter.text(corner, left - 6, height / 2, theme.muted, { align: "right" });
    const every = Math.ceil((painter.measure(String(columnNames.at(-1))) + 4) / width);
    columnNames.forEach((name, i) => {
      if (i % every === 0)
        painter.text(String(name), left + (i + 0.5) * width, height / 2, theme.muted, { align: "center" });
    });
    rowNames.forEach((name, row) => {
      painter.text(name, 0, (row + 1.5) * height, theme.ink, { bold: name === "truth" });
      painter.box(left, (row + 1) * height, width * columnNames.length - 1, height - 1, theme.panel);
    });
    return (row, column, colour, { alpha = 1, text, ink = theme.ink, crossed } = {}) => {
      const [x, y] = [left + column * width, (row + 1) * height];
      painter.box(x, y, width - 1, height - 1, theme.paper);
      painter.box(x, y, width - 1, height - 1, colour, { alpha });
      if (crossed) painter.cross(x + 1, y + 1, width - 3, height - 3, theme.alarm, 1.5);
      else if (text)
        painter.text(text, x + width / 2, y + height / 2, ink, { align: "center", room: width - 2 });
    };
  }
}

const enginesIn = (rows) => rows.lanes.map(({ engine }) => engine).filter((engine) => engine >= 0);

export class ChunkMap extends Grid {
  constructor() {
    const key = "Blue: mapped here. Pale: a copy. Pink: on its way. Crossed: lost.";
    super("Map of chunks and replicas", `${key} A file that is read in place needs no copy.`);
  }

  update({ store, theme, rows, t }) {
    const engines = enginesIn(rows);
    const rowOf = new Map(engines.map((engine, row) => [engine, row]));
    const count = Math.min(store.run.chunks.length, MOST_COLUMNS);
    // Follow the lanes on screen, since chunks are dealt out in the order of the ranks.
    const first = clamp(
      Math.floor((engines[0] / store.order.length) * store.run.chunks.length) || 0,
      0,
      store.run.chunks.length - count,
    );
    const chunks = Array.from({ length: count }, (_, i) => first + i);
    const cell = this.begin(
      theme,
      "chunk",
      engines.map((engine) => store.name(engine)),
      chunks,
    );
    const mark = (engine, chunk, ...look) =>
      rowOf.has(engine) &&
      chunk >= first &&
      chunk < first + count &&
      cell(rowOf.get(engine), chunk - first, ...look);
    for (const copy of store.copies) {
      if (copy.start > t) continue;
      if (!happened(copy.end, t)) mark(copy.target, copy.value, theme.receive, { text: "…", ink: "#000" });
      else
        mark(copy.target, copy.value, theme.sort, {
          alpha: 0.45,
          text: ["copy", "·"],
          crossed: happened(copy.lost, t),
        });
    }
    for (const chunk of chunks) {
      // Step i maps chunk i.
      for (const bar of store.barsOf.get(chunk) ?? []) {
        if (bar.phase !== "map" || bar.start > t) continue;
        const crossed = happened(bar.lost, t);
        const text = bar.why === "redo" ? ["redo", "r"] : ["map", "m"];
        mark(bar.engine, chunk, bar.why === "redo" ? theme.fault : theme.map, {
          alpha: crossed ? 0.3 : 1,
          text,
          ink: "#fff",
          crossed,
        });
      }
    }
  }
}

export class GossipMap extends Grid {
  constructor() {
    const key = "Each row is what one engine believes: seconds since it last heard of each of the quietest";
    super("What each engine believes, beside the truth", `${key}, and ? for those that it suspects.`);
  }

  update({ store, theme, rows, t }) {
    const engines = enginesIn(rows);
    const columnOf = new Map(engines.map((engine, column) => [engine, column]));
    const cell = this.begin(
      theme,
      "engine",
      ["truth", "verdict", ...engines.map((engine) => store.name(engine))],
      engines,
    );
    const well = { alpha: 0.3, text: ["up", "·"] };
    engines.forEach((engine, i) => {
      const [truth, verdict] = [store.at(t, "truth", engine), store.at(t, "verdict", engine)];
      if (truth) cell(0, i, theme.fault, { text: ["down", "✕"], ink: "#fff" });
      else cell(0, i, theme.merge, well);
      if (verdict === "dead") cell(1, i, theme.dead, { text: ["dead", "†"], ink: "#fff" });
      else if (verdict === "suspected") cell(1, i, theme.suspected, { text: "?", ink: "#000" });
      else if (verdict) cell(1, i, theme.merge, well);
      if (store.down(t, engine))
        return engines.forEach((_, column) => cell(i + 2, column, theme.dead, { alpha: 0.25 }));
      const { suspects = [], silence = [] } = store.at(t, "belief", engine) ?? {};
      for (const [other, quiet] of silence) {
        const look = { alpha: clamp(quiet / 10, 0.06, 0.5), text: [quiet.toFixed(1), quiet.toFixed(0)] };
        if (columnOf.has(other)) cell(i + 2, columnOf.get(other), theme.suspected, look);
      }
      for (const other of suspects) {
        if (columnOf.has(other))
          cell(i + 2, columnOf.get(other), theme.suspected, { text: "?", ink: "#000" });
      }
    });
  }
}
