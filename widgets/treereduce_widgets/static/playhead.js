// The moment on show: the present of a live run, or any earlier one.
import { clamp } from "./dom.js";
import { started } from "./store.js";

// At normal speed a replay takes as long as the run did, but within these bounds.
const REPLAY_S = [12, 60];

export class Playhead {
  constructor() {
    this.pinned = null; // null follows the end
    this.playing = false;
    this.speed = 1;
    this.horizon = 0;
  }

  get t() {
    return this.pinned ?? this.horizon;
  }

  seek(t) {
    this.pinned = t >= this.horizon ? null : Math.max(0, t);
    this.playing &&= this.pinned !== null;
  }

  toggle() {
    this.playing = !this.playing;
    if (this.playing) this.pinned ??= 0;
  }

  advance(elapsed, axis) {
    if (!this.playing) return;
    const length = axis.squeeze(this.horizon);
    const rate = (this.speed * length) / clamp(length, ...REPLAY_S);
    this.seek(Math.max(this.t, axis.stretch(axis.squeeze(this.t) + elapsed * rate)));
  }

  // Go to the narrator's next or previous sentence.
  skip(lines, direction) {
    this.playing = false;
    const next =
      direction > 0 ? lines[started(lines, this.t)] : lines.findLast((line) => line.start < this.t);
    this.seek(next?.start ?? (direction > 0 ? Infinity : 0));
  }
}
