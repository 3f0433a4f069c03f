// Lanes with more bars than there is room for. Each column of pixels takes the colour of the phase that
// fills most of it, stronger the busier the engine was. That is quick, and shows idleness as it was.

const PHASES = ["receive", "map", "sort", "merge", "reduce", "send"];
const PLACES = Object.fromEntries(PHASES.map((phase, place) => [phase, place]));
const LEAST_STRENGTH = 0.25; // so that a phase too short to see still shows

export class Strips {
  constructor() {
    this.canvas = new OffscreenCanvas(1, 1);
    this.ctx = this.canvas.getContext("2d");
  }

  begin(theme, width, lanes) {
    if (this.image?.width !== width || this.image.height !== lanes) {
      Object.assign(this.canvas, { width, height: lanes });
      this.image = new ImageData(width, lanes);
      this.cover = new Float32Array(width * PHASES.length);
    }
    this.colours = PHASES.map((phase) => parseInt(theme[phase].slice(1), 16));
    this.bands = [];
  }

  add(phase, left, right) {
    const { cover } = this;
    const place = PLACES[phase];
    const last = Math.min(this.image.width - 1, Math.floor(right));
    for (let x = Math.max(0, Math.floor(left)); x <= last; x++) {
      cover[x * PHASES.length + place] += Math.min(right, x + 1) - Math.max(left, x) + 1e-6;
    }
  }

  // What was added since the last call becomes the strip of this band.
  endLane(band) {
    const { cover, colours } = this;
    const { data, width } = this.image;
    for (let x = 0, at = 4 * width * this.bands.length; x < width; x++, at += 4) {
      let total = 0;
      let best = 0;
      for (let place = 0; place < PHASES.length; place++) {
        total += cover[x * PHASES.length + place];
        if (cover[x * PHASES.length + place] > cover[x * PHASES.length + best]) best = place;
      }
      data[at] = colours[best] >> 16;
      data[at + 1] = (colours[best] >> 8) & 255;
      data[at + 2] = colours[best] & 255;
      data[at + 3] = total && 255 * (LEAST_STRENGTH + total);
    }
    cover.fill(0);
    this.bands.push(band);
  }

  draw(ctx, alpha) {
    if (!this.bands.length) return;
    const { width } = this.image;
    this.ctx.putImageData(this.image, 0, 0);
    Object.assign(ctx, { imageSmoothingEnabled: false, globalAlpha: alpha });
    this.bands.forEach(({ y, height }, row) =>
      ctx.drawImage(this.canvas, 0, row, width, 1, 0, y, width, height),
    );
    ctx.globalAlpha = 1;
  }
}
