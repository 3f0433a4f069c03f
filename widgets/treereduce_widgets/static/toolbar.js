// The title, the status and every control above the chart.
import {
  button,
  download,
  h,
  menuButton,
  refill,
  seconds,
  select,
  setOptions,
  setProperties,
  setText,
  thousands,
} from "./dom.js";
import { commandItem, networkItems, upkeepItems } from "./faults.js";
import { WORK } from "./store.js";

const PACES = [5, 2.5, 1, 0.5, 0.2, 0];
const SPEEDS = [0.25, 0.5, 1, 2, 4];
const SCRUB_STEPS = 1000;
const EXPORTS = [
  ["Replay page (HTML)", "html", "run.html"],
  ["Trace", "trace", "run.trace"],
  ["Perfetto (JSON)", "perfetto", "run.perfetto.json"],
];

function breakpoints(rounds) {
  return [
    ["{}", "No breakpoint"],
    ...[...WORK].map((phase) => [JSON.stringify({ phase }), `Break at ${phase}`]),
    ...Array.from({ length: Math.min(rounds, 20) }, (_, i) => [
      JSON.stringify({ round: i + 1 }),
      `Break at round ${i + 1}`,
    ]),
    ['{"fault":true}', "Break at a fault"],
  ];
}

function status({ store, t, live, atEnd }) {
  const [round, alive] = [store.at(t, "round"), store.at(t, "alive") ?? 0];
  const engines = store.lanes.filter(({ engine, start }) => engine >= 0 && start <= t).length;
  let stage = round ? `Round ${round} of ${store.run.rounds}` : round === 0 ? "Mapping" : "Starting";
  if (atEnd && !live)
    stage = { done: "Done", failed: "Failed", cancelled: "Cancelled" }[store.state] ?? "Unfinished";
  return `${stage} · ${thousands(alive)} of ${thousands(engines)} alive`;
}

function labels({ store, t, live, silent }) {
  const pace = store.at(t, "pace");
  return [
    store.run.simulated && ["accent", "Simulated"],
    pace > 0 && ["plain", `Added delay: ${pace} s a phase`],
    store.at(t, "paused") && ["suspected", "Paused"],
    silent && ["fault", "No news from the kernel"],
    !live && store.state === "running" && ["suspected", "This trace ends before its run did"],
  ].filter(Boolean);
}

export class Toolbar {
  constructor(dashboard) {
    this.dashboard = dashboard;
    const { shell } = dashboard;
    this.title = h("div.title");
    this.labels = h("div.labels");
    this.status = h("b.status");
    this.play = button("Pause", () => dashboard.togglePause());
    this.play.classList.add("primary");
    this.speed = select("Speed", [], (value) => this.setSpeed(Number(value)));
    this.breakpoint = select("Breakpoint", [], (value) =>
      shell.command("Breakpoint", "break_at", JSON.parse(value)),
    );
    this.scrub = h("input.scrub", { type: "range", min: 0, max: SCRUB_STEPS, "aria-label": "Time" });
    this.scrub.addEventListener("input", () => this.scrubTo(this.scrub.value / SCRUB_STEPS));
    this.clock = h("time.clock");
    this.toEnd = button("Live", () => dashboard.seek(Infinity));
    this.killMaster = button(...commandItem(shell, "Kill master", "kill_master"));
    this.killMaster.classList.add("danger");
    this.cluster = menuButton("Cluster", () => this.clusterItems());
    this.critical = button("Critical path", () => dashboard.toggleCritical());
    this.projector = button("Projector", () => dashboard.toggleProjector());

    const views = [
      button("◐", () => shell.applyTheme(!shell.dark), "Switch theme"),
      this.projector,
      menuButton("Export", () => this.exports()),
    ];
    const transport = [this.play, button("Step", () => dashboard.step(1)), this.speed, this.breakpoint];
    const zoom = [
      ["−", 0.5, "Zoom out"],
      ["+", 2, "Zoom in"],
      ["Fit", 0, "Fit the whole run"],
    ];
    this.tools = h(
      "div.row.tools",
      {},
      this.critical,
      zoom.map(([text, factor, name]) => button(text, () => dashboard.zoom(factor), name)),
    );
    this.element = h("header", {}, [
      h("div.row", {}, this.title, this.labels, this.status, h("div.row", {}, views)),
      h(
        "div.row",
        {},
        transport,
        h("div.row.timeline", {}, this.scrub, this.clock, this.toEnd),
        h("div.row", {}, this.killMaster, this.cluster),
      ),
    ]);
  }

  clusterItems() {
    const { store, shell, live } = this.dashboard;
    if (!live) return upkeepItems(shell);
    const up = store.order
      .map(({ engine }) => engine)
      .filter((engine) => engine >= 0 && !store.down(Infinity, engine));
    return [...networkItems(shell, up), ...upkeepItems(shell), commandItem(shell, "Cancel run", "cancel")];
  }

  setSpeed(value) {
    const { live, shell, playhead } = this.dashboard;
    if (live) shell.command("Speed", "set_pace", value);
    else playhead.speed = value;
  }

  scrubTo(share) {
    const { axis, playhead } = this.dashboard;
    this.dashboard.seek(share < 1 ? axis.stretch(share * axis.squeeze(playhead.horizon)) : Infinity);
  }

  exports() {
    const { shell, gantt } = this.dashboard;
    const fromKernel = ([label, form, name]) => [
      label,
      async () => {
        const text = await shell.command(`Export ${name}`, "export", form);
        if (text) download(name, new Blob([text]));
      },
    ];
    const picture = ["Chart (PNG)", () => gantt.picture().toBlob((blob) => download("run.png", blob))];
    return [...(shell.link ? EXPORTS.map(fromKernel) : []), picture];
  }

  update(view) {
    const { store, axis, t, live, atEnd } = view;
    const { playhead, offers, projecting } = this.dashboard;
    const { job, input, ranks, rounds } = store.run;
    const about = `${input} · ${thousands(ranks)} rank${ranks === 1 ? "" : "s"}`;
    refill(this.title, job, () => [h("b", {}, String(job)), h("span.hint", { title: about }, about)]);
    refill(this.labels, labels(view), () =>
      labels(view).map(([tone, text]) => h(`span.badge.${tone}`, {}, text)),
    );
    setText(this.status, status(view));
    const halted = live ? store.at(Infinity, "paused") : !playhead.playing;
    setText(this.play, halted ? (live ? "Resume" : "Play") : "Pause");
    this.updateSpeed(live ? store.at(Infinity, "pace") : playhead.speed, live);
    if (!this.breakpoint.length) setOptions(this.breakpoint, breakpoints(rounds));
    const share = atEnd ? 1 : axis.squeeze(t) / axis.squeeze(playhead.horizon);
    setProperties(this.scrub, { value: String(Math.round(share * SCRUB_STEPS)), ariaValueText: seconds(t) });
    setText(this.clock, seconds(t));
    setProperties(this.toEnd, { textContent: live ? "Live" : "End", disabled: atEnd });
    for (const control of [this.breakpoint, this.killMaster]) setProperties(control, { hidden: !live });
    setProperties(this.cluster, { hidden: !live && !offers.cluster });
    setProperties(this.critical, { hidden: store.state !== "done", ariaPressed: String(view.critical) });
    setProperties(this.projector, { ariaPressed: String(projecting) });
  }

  updateSpeed(value, live) {
    const values = live ? [...new Set([...PACES, value])].sort((a, b) => b - a) : SPEEDS;
    const name = (one) => (live ? (one ? `${one} s a phase` : "Full speed") : `${one}× speed`);
    refill(this.speed, [values, value], () =>
      values.map((one) => h("option", { value: one, selected: one === value ? "" : null }, name(one))),
    );
  }
}
