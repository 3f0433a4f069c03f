// A canvas that is sharp on any screen, in the colours and type of the style sheet.
import { h } from "./dom.js";

const COLOUR_NAMES = [
  ..."receive map sort merge reduce send wait fault suspected dead".split(" "),
  ..."paper panel ink muted rule alarm accent crown".split(" "),
];

export function readTheme(element) {
  const style = getComputedStyle(element);
  const theme = { em: parseFloat(style.fontSize), family: style.fontFamily };
  for (const name of COLOUR_NAMES) theme[name] = style.getPropertyValue(`--${name}`).trim();
  theme.small = parseFloat(style.getPropertyValue("--small")) * theme.em;
  return theme;
}

// Each phase has a texture as well as a colour. The paths tile a square of 8 pixels.
const TEXTURES = {
  sort: ["M4 0v8", "#ffffff70", 1],
  merge: ["M1 2h2M5 6h2", "#ffffff50", 2],
  reduce: ["M0 4.5h8", "#00000022", 1],
  send: ["M2 1l3 3l-3 3", "#ffffff80", 1],
  receive: ["M5 1l-3 3l3 3", "#00000030", 1],
  redo: ["M-2 2l4-4M0 8l8-8M6 10l4-4", "#ffffffd0", 2],
};

export class Painter {
  constructor(attributes) {
    this.canvas = h("canvas", attributes);
    this.ctx = this.canvas.getContext("2d", { alpha: false });
    this.patterns = new Map();
    this.widths = new Map();
  }

  // Clear the canvas for a new picture of this many CSS pixels.
  begin(theme, width, height) {
    const { canvas, ctx } = this;
    const [columns, rows] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) {
      Object.assign(canvas, { width: columns, height: rows });
      Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    Object.assign(this, { theme, width, height, font: null });
    ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    ctx.textBaseline = "middle";
    this.box(0, 0, width, height, theme.paper);
  }

  pattern(name) {
    if (!this.patterns.has(name) && name in TEXTURES) {
      const [path, strokeStyle, lineWidth] = TEXTURES[name];
      const tile = new OffscreenCanvas(8, 8);
      Object.assign(tile.getContext("2d"), { strokeStyle, lineWidth }).stroke(new Path2D(path));
      this.patterns.set(name, this.ctx.createPattern(tile, "repeat"));
    }
    return this.patterns.get(name);
  }

  box(x, y, width, height, fill, { alpha = 1, radius = 0 } = {}) {
    const { ctx } = this;
    ctx.fillStyle = fill;
    ctx.globalAlpha = alpha;
    if (radius) {
      ctx.beginPath();
      ctx.roundRect(x, y, width, height, radius);
      ctx.fill();
    } else ctx.fillRect(x, y, width, height);
    ctx.globalAlpha = 1;
  }

  // Stroke the path that `trace` adds to the context.
  stroke(colour, width, trace, { dash, alpha = 1 } = {}) {
    const { ctx } = this;
    Object.assign(ctx, { strokeStyle: colour, lineWidth: width, globalAlpha: alpha });
    if (dash) ctx.setLineDash(dash);
    ctx.beginPath();
    trace(ctx);
    ctx.stroke();
    if (dash) ctx.setLineDash([]);
    ctx.globalAlpha = 1;
  }

  line(x0, y0, x1, y1, colour, width = 1, options = {}) {
    this.stroke(colour, width, (ctx) => (ctx.moveTo(x0, y0), ctx.lineTo(x1, y1)), options);
  }

  frame(x, y, width, height, colour, thickness, options) {
    this.stroke(colour, thickness, (ctx) => ctx.roundRect(x, y, width, height, 3), options);
  }

  cross(x, y, width, height, colour, thickness) {
    this.line(x, y, x + width, y + height, colour, thickness);
    this.line(x, y + height, x + width, y, colour, thickness);
  }

  disc(x, y, radius, fill, rim) {
    this.box(x - radius, y - radius, 2 * radius, 2 * radius, fill, { radius });
    if (rim) this.stroke(rim, 1.5, (ctx) => ctx.arc(x, y, radius, 0, 7));
  }

  // A triangle with its tip at (x, y).
  tip(x, y, angle, length, colour) {
    const { ctx } = this;
    ctx.fillStyle = colour;
    ctx.beginPath();
    ctx.moveTo(x, y);
    for (const side of [-0.45, 0.45]) {
      ctx.lineTo(x - length * Math.cos(angle + side), y - length * Math.sin(angle + side));
    }
    ctx.fill();
  }

  useFont(size, bold) {
    const font = `${bold ? 700 : 400} ${size}px ${this.theme.family}`;
    if (font !== this.font) this.ctx.font = this.font = font;
  }

  measure(text, size = this.theme.small, bold = false) {
    const key = `${size} ${bold} ${text}`;
    if (!this.widths.has(key)) {
      if (this.widths.size > 5000) this.widths.clear();
      this.useFont(size, bold);
      this.widths.set(key, this.ctx.measureText(text).width);
    }
    return this.widths.get(key);
  }

  // Write the first of `choices` that fits in `room`, if any does.
  text(
    choices,
    x,
    y,
    colour,
    { size = this.theme.small, bold = false, align = "left", room = Infinity } = {},
  ) {
    const text = [choices]
      .flat()
      .find((choice) => room === Infinity || this.measure(choice, size, bold) <= room);
    if (text === undefined) return;
    this.useFont(size, bold);
    Object.assign(this.ctx, { fillStyle: colour, textAlign: align });
    this.ctx.fillText(text, x, y + 0.5);
  }

  // Bold text on a rounded label, kept on the canvas.
  pill(text, x, y, fill, colour, align = "left") {
    const size = this.theme.small;
    const width = this.measure(text, size, true) + size * 0.8;
    const wanted = x - { left: 0, center: width / 2, right: width }[align];
    const left = Math.max(0, Math.min(wanted, this.width - width));
    this.box(left, y - size * 0.65, width, size * 1.3, fill, { radius: size * 0.65 });
    this.text(text, left + width / 2, y, colour, { bold: true, align: "center" });
  }

  point(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }
}
