// The browser's end of the link to the kernel: frames in, clicks out, and an answer to every click.

const PATIENCE_MS = 2500;

// Every widget and output carries its own copy of this code. They meet here, by the link's key.
export const registry = (globalThis[Symbol.for("treereduce")] ??= {
  links: new Map(),
  views: new Map(),
  changes: new EventTarget(),
});

export class Link extends EventTarget {
  constructor(model) {
    super();
    this.model = model;
    this.waiting = new Map();
    // The kernel's clock minus ours. Delivery only ever lowers a reading, so the largest is the best.
    this.offset = null;
    model.on("msg:custom", (_, [buffer]) => this.receive(JSON.parse(new TextDecoder().decode(buffer))));
  }

  kernelTime() {
    return this.offset === null ? null : Date.now() / 1000 + this.offset;
  }

  receive(message) {
    this.offset = Math.max(this.offset ?? -Infinity, message.wall - Date.now() / 1000);
    if (message.frame) this.dispatchEvent(new CustomEvent("frame", { detail: message }));
    const click = this.waiting.get(message.click);
    if (!click) return;
    clearTimeout(click.timer);
    if (message.working) return;
    this.waiting.delete(message.click);
    if (message.error) click.reject(new Error(message.error));
    else click.resolve(message.value);
  }

  // Resolves with the kernel's answer. `onSilence` is called if there is no sign of one in good time.
  ask(name, args = [], onSilence = () => {}) {
    const click = Math.random().toString(36).slice(2);
    return new Promise((resolve, reject) => {
      this.waiting.set(click, { resolve, reject, timer: setTimeout(onSilence, PATIENCE_MS) });
      this.model.send({ click, name, args, at: this.kernelTime() });
    });
  }
}
