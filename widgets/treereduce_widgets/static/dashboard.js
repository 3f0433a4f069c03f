// The dashboard of one run: what is chosen and shown, and the loop that draws it.
import { Axis } from "./axis.js";
import { button, h, setProperties, setText, thousands } from "./dom.js";
import { Gantt } from "./gantt.js";
import { ChunkMap, GossipMap } from "./grids.js";
import { Inspector, KeyFollower } from "./inspector.js";
import { LaneHeads, PAGE, layoutRows } from "./lanes.js";
import { readTheme } from "./paint.js";
import { PastryPanel } from "./pastry.js";
import { Playhead } from "./playhead.js";
import { RolesPanel } from "./roles.js";
import { Shell } from "./shell.js";
import { Store } from "./store.js";
import { Narrator, SummaryPanel, legend } from "./story.js";
import { Toolbar } from "./toolbar.js";
import { Tree } from "./tree.js";

const TEXT_MS = 100; // text follows the canvas this often while things move
const SILENT_S = 5; // a living kernel sends a frame every second
const LEAST_CHART_EM = 26; // with less room than this, the tree goes under the chart

export class Dashboard {
  store = null;
  selected = null;
  followed = null;
  critical = false;
  projecting = false;
  offers = {}; // what the kernel can do for this view
  axis = new Axis();
  playhead = new Playhead();
  span = 0;

  constructor(style, key) {
    this.shell = new Shell(style, key, {
      onChange: () => this.restyle(),
      onLink: (link) => this.connect(link),
    });
    this.toolbar = new Toolbar(this);
    this.heads = new LaneHeads(this.shell);
    this.gantt = new Gantt(this);
    this.tree = new Tree(this);
    this.narrator = new Narrator(this);
    this.panels = {
      Inspector: new Inspector(),
      "Follow a key": new KeyFollower(this),
      Chunks: new ChunkMap(),
      Gossip: new GossipMap(),
      Roles: new RolesPanel(),
      Pastry: new PastryPanel(this),
      Summary: new SummaryPanel(this),
    };
    this.build();
    this.openPanel("Inspector");
    new IntersectionObserver((entries) => {
      this.inSight = entries.at(-1).isIntersecting;
      this.invalidate();
    }).observe(this.shell.app);
  }

  build() {
    const { toolbar, narrator, shell } = this;
    this.tabs = Object.keys(this.panels).map((name) => button(name, () => this.openPanel(name)));
    for (const tab of this.tabs) tab.role = "tab";
    this.panel = h("div.panel", { role: "tabpanel" });
    this.page = h("input", {
      type: "range",
      min: 0,
      value: 0,
      "aria-label": "First lane shown",
      oninput: () => this.invalidate(),
    });
    this.pager = h("label.row.pager", {}, h("span"), this.page);
    this.stage = h("div.stage", {}, this.heads.element, this.gantt.element, this.tree.element);
    this.body = h("div.body", { hidden: "" }, [
      toolbar.element,
      h("div.row.voice", {}, narrator.headline, shell.notice),
      this.pager,
      this.stage,
      narrator.outages,
      h("div.row.key", {}, legend(), toolbar.tools),
      h(
        "div.details",
        {},
        h("div", {}, h("div.tabs", { role: "tablist" }, this.tabs), this.panel),
        narrator.log,
      ),
      narrator.printed,
    ]);
    this.loading = h("p.hint", {}, "Waiting for the kernel…");
    shell.app.append(this.loading, this.body);
    Object.assign(shell.app, { role: "region", ariaLabel: "Run dashboard" });
    shell.app.addEventListener("keydown", (event) => this.key(event));
  }

  // The kernel

  get live() {
    return Boolean(this.shell.link && this.clock && this.store.state === "running");
  }

  // A restarted kernel says no farewell.
  get silent() {
    return this.live && this.shell.link.kernelTime() - this.clock.wall > SILENT_S;
  }

  // Open bars grow between frames, but not on the word of a kernel that has gone silent.
  present() {
    const { clock, rate, wall } = this.clock;
    return this.silent ? clock : clock + (this.shell.link.kernelTime() - wall) * rate;
  }

  connect(link) {
    this.offers = {};
    this.invalidate();
    link?.addEventListener("frame", ({ detail }) => this.receive(detail));
    if (link) this.greet(Boolean(this.awaitsFrames));
  }

  async greet(whole) {
    this.greeting = true;
    this.offers = await this.shell.link.ask("hello", [whole]).catch(() => ({}));
    this.greeting = false;
    this.invalidate();
  }

  receive({ frame, number, clock, rate, wall }) {
    if (this.store && this.store.state !== "running") return;
    if (!frame.run && number !== this.frameNumber + 1) return this.greeting || this.greet(true);
    this.frameNumber = number;
    this.clock = { clock, rate, wall };
    this.load(frame);
  }

  // Take a whole timeline, or the news of one.
  load(frame) {
    const wasOver = Boolean(this.store?.summary);
    if (frame.run) this.store = new Store(frame.run);
    this.store.apply(frame);
    this.selected &&= this.store[this.selected.phase ? "bars" : "arrows"][this.selected.id];
    if (!wasOver && frame.summary && !this.selected && this.open === "Inspector") this.openPanel("Summary");
    this.invalidate(Boolean(frame.run || frame.summary));
  }

  // What the user does

  togglePause() {
    if (!this.live) this.playhead.toggle();
    else if (this.store.at(Infinity, "paused")) this.shell.command("Resume", "resume");
    else this.shell.command("Pause", "pause");
    this.invalidate();
  }

  step(direction) {
    if (this.live && direction > 0 && this.playhead.pinned === null) this.shell.command("Step", "step");
    else if (direction > 0 && this.playhead.pinned === null) this.playhead.seek(0);
    else this.playhead.skip(this.store.lines, direction);
    this.invalidate();
  }

  seek(t) {
    this.playhead.seek(t);
    this.invalidate();
  }

  zoom(factor) {
    this.axis.zoom(factor);
    this.invalidate();
  }

  choose(row) {
    this.selected = row;
    if (row) this.openPanel("Inspector");
    this.invalidate();
  }

  openPanel(name) {
    this.open = name;
    for (const tab of this.tabs) tab.ariaSelected = String(tab.textContent === name);
    this.panel.replaceChildren(this.panels[name].element);
    this.panel.classList.toggle("wide", Boolean(this.panels[name].wide));
    this.invalidate();
  }

  toggleCritical() {
    this.critical = !this.critical;
    this.invalidate();
  }

  // A popover covers the window without leaving the notebook, whose cells would clip a fixed element.
  toggleProjector(on = !this.projecting) {
    const { app } = this.shell;
    this.projecting = on;
    app.classList.toggle("projector", on);
    app.popover = on ? "manual" : null;
    if (on && app.isConnected) app.showPopover();
    app.focus({ preventScroll: true });
    this.restyle();
  }

  // A presenter's clicker sends Page Down, Page Up, and "b" or "." to blank the screen.
  key(event) {
    const { target, key } = event;
    const typing = target.matches("input[type=text], select");
    const own = target.matches("input, button") && !key.startsWith("Page") && (key === " " || key.length > 1);
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || typing) return;
    if (key === "Escape" && this.projecting && !target.closest(".menu")) return this.toggleProjector();
    const action = [
      [["PageDown", "ArrowRight"], () => this.step(1)],
      [["PageUp", "ArrowLeft"], () => this.step(-1)],
      [[" ", "b", "."], () => this.togglePause()],
      [["Home"], () => this.seek(0)],
      [["End"], () => this.seek(Infinity)],
      [["+", "="], () => this.zoom(2)],
      [["-"], () => this.zoom(0.5)],
      [["0"], () => this.zoom(0)],
      [["p"], () => this.toggleProjector()],
    ].find(([keys]) => keys.includes(key))?.[1];
    if (!action || own || !this.store) return;
    event.preventDefault();
    action();
  }

  // Drawing

  restyle() {
    this.theme = null;
    this.invalidate();
  }

  // Draw at the next frame; with `text`, bring the text up to date then too.
  invalidate(text = true) {
    if (text) this.textDue = 0;
    this.request ||= requestAnimationFrame((time) => this.frame(time));
  }

  frame(time) {
    this.request = null;
    const { store, playhead, live } = this;
    // A view that has just left the page has no style, and `inSight` hears of that only after this frame.
    if (!store || !this.inSight || !this.shell.app.isConnected) return;
    if (this.body.hidden) {
      this.loading.remove();
      this.body.hidden = false;
    }
    playhead.horizon = Math.max(store.now, live ? this.present() : 0);
    playhead.advance(Math.min(0.1, (time - this.lastFrame) / 1000), this.axis);
    this.lastFrame = time;
    const view = this.layout();
    if (time >= this.textDue) {
      this.textDue = time + TEXT_MS;
      for (const part of [this.toolbar, this.heads, this.narrator, this.panels[this.open]]) part.update(view);
      this.measure(view);
    }
    const easing = this.fitAxis(view);
    this.gantt.draw(view, this.chartWidth);
    this.tree.draw(view);
    const growing = live && !view.silent;
    clearTimeout(this.timer);
    if ((growing && !view.hurried) || playhead.playing || easing) this.invalidate(false);
    else if (growing) this.timer = setTimeout(() => this.invalidate(false), TEXT_MS);
    else if (this.textDue < time + TEXT_MS) this.invalidate();
  }

  layout() {
    const { store, axis, playhead, selected, followed, critical, live } = this;
    const theme = (this.theme ??= readTheme(this.shell.app));
    const room = this.projecting ? innerHeight - theme.em * 17 : theme.em * 24;
    const rows = layoutRows(store, theme, Number(this.page.value), room);
    const atEnd = playhead.pinned === null;
    return {
      store,
      theme,
      axis,
      rows,
      t: playhead.t,
      selected,
      followed,
      critical,
      live,
      silent: this.silent,
      // At full speed the engines need the processors, so the chart follows the news and is not animated.
      hurried: live && !store.at(Infinity, "pace"),
      atEnd,
      moving: live || !atEnd,
    };
  }

  measure(view) {
    const { store, theme } = view;
    const most = Math.max(store.order.length, store.run.ranks + store.lanesAbove);
    setProperties(this.pager, { hidden: most <= PAGE });
    setProperties(this.page, { max: String(Math.max(0, most - PAGE)) });
    setText(this.pager.firstChild, `${PAGE} of ${thousands(most)} lanes`);
    const beside = this.stage.clientWidth - this.heads.element.offsetWidth - this.tree.width(view);
    this.stage.classList.toggle("stacked", beside < theme.em * LEAST_CHART_EM);
    this.chartWidth = Math.max(50, this.gantt.element.clientWidth);
  }

  // A live chart leaves room for what is to come, and makes more in steps, so that bars grow in place.
  fitAxis({ store, live, hurried }) {
    const { axis, playhead } = this;
    axis.layout(store.lulls, playhead.horizon, 2, this.chartWidth - 12);
    const length = Math.max(axis.squeeze(playhead.horizon), 1e-6);
    const { chunks, ranks, rounds } = store.run;
    const expected =
      (store.changesOf("pace")[0].value || 0.05) * (2.5 + 4 * Math.ceil(chunks.length / ranks) + 4 * rounds);
    const wanted = live
      ? expected * 1.25 ** Math.max(0, Math.ceil(Math.log((length * 1.03) / expected) / Math.log(1.25)))
      : length;
    const near =
      !this.span ||
      hurried ||
      Math.abs(wanted / this.span - 1) < 0.002 ||
      matchMedia("(prefers-reduced-motion)").matches;
    this.span = near ? wanted : this.span + (wanted - this.span) * 0.25;
    axis.fit(this.span);
    return !near;
  }
}
