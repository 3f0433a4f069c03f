// Seconds to pixels. The lulls of a pause take no room, so a long explanation does not squash the chart.
import { clamp } from "./dom.js";

export class Axis {
  constructor() {
    this.zoomed = null; // [from, to] in seconds without lulls, or null for the whole run
    this.span = 1;
    this.lulls = [];
  }

  layout(lulls, horizon, left, width) {
    this.lulls = lulls.map(({ start, end }) => [start, end ?? horizon]).filter(([start, end]) => end > start);
    [this.left, this.width] = [left, width];
  }

  fit(span) {
    this.span = span;
    [this.from, this.to] = this.zoomed ?? [0, span];
    this.scale = this.width / (this.to - this.from);
  }

  squeeze(t) {
    let cut = 0;
    for (let i = 0; i < this.lulls.length && this.lulls[i][0] < t; i++) {
      cut += Math.min(t, this.lulls[i][1]) - this.lulls[i][0];
    }
    return t - cut;
  }

  stretch(squeezed) {
    return this.lulls.reduce((t, [start, end]) => (t > start ? t + end - start : t), squeezed);
  }

  x(t) {
    return this.left + (this.squeeze(t) - this.from) * this.scale;
  }

  zoom(factor, x = this.left + this.width / 2) {
    const share = (x - this.left) / this.width;
    const length = clamp((this.to - this.from) / factor, this.span * 1e-6, this.span);
    this.show(this.from + share * (this.to - this.from - length), length);
  }

  pan(pixels) {
    this.show(this.from - pixels / this.scale, this.to - this.from);
  }

  show(from, length) {
    const start = clamp(from, 0, this.span - length);
    this.zoomed = length < this.span * 0.999 ? [start, start + length] : null;
    this.fit(this.span);
  }

  // Round times at least `gap` pixels apart, as [x, label].
  ticks(gap) {
    const least = gap / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= least);
    const [unit, perSecond] = this.to < 1 ? ["ms", 1000] : ["s", 1];
    const digits = clamp(-Math.floor(Math.log10(step * perSecond) + 1e-9), 0, 9);
    const ticks = [];
    for (let at = this.from; at <= this.to; at += least) {
      let t = Math.ceil(this.stretch(at) / step - 1e-9) * step;
      for (const [start, end] of this.lulls) if (t > start && t < end) t = Math.ceil(end / step) * step;
      at = this.squeeze(t);
      if (at <= this.to) ticks.push([this.x(t), `${(t * perSecond).toFixed(digits)} ${unit}`]);
    }
    return ticks;
  }
}
