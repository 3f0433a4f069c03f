// The run in words: the narrator, each outage from fault to recovery, what the job printed, the summary.
import { button, capital, h, refill, seconds } from "./dom.js";
import { happened, started } from "./store.js";

const MOST_LINES = 200;

export class Narrator {
  constructor(dashboard) {
    this.dashboard = dashboard;
    this.headline = h("div.headline", { "aria-live": "polite" });
    this.outages = h("div.outages", { role: "list", "aria-label": "Outages" });
    this.log = h("div.log", { role: "group", "aria-label": "Story" }, h("div"));
    this.printed = h("div.printed");
  }

  update({ store, t }) {
    const count = started(store.lines, t);
    const waiting = store.at(t, "waiting");
    refill(this.headline, [count, waiting], () => {
      // Sentences of one moment belong together: a verdict, what it lost, and who takes over.
      const last = store.lines[count - 1];
      const together = (line) => line === last || (line.tone !== "plain" && last.start - line.start < 0.05);
      const lines = waiting
        ? [{ text: waiting, tone: "fault" }]
        : store.lines.slice(Math.max(0, count - 2), count).filter(together);
      this.headline.dataset.tone = lines.at(-1)?.tone;
      return lines.map(({ text }) => text).join(" ");
    });
    refill(this.log.firstChild, count, () =>
      store.lines.slice(Math.max(0, count - MOST_LINES), count).map((line) => this.entry(line)),
    );
    this.updateOutages(store, t);
    const prints = store.prints.filter(({ start }) => start <= t);
    refill(this.printed, prints.length, () =>
      prints.length
        ? [
            h("h4", {}, "Printed by the job"),
            h("pre", { tabindex: 0 }, prints.map(({ text }) => text).join("\n")),
          ]
        : [],
    );
  }

  entry({ start, text, tone }) {
    const entry = button([h("time", {}, seconds(start)), h("span", {}, text)], () =>
      this.dashboard.seek(start),
    );
    entry.dataset.tone = tone;
    return entry;
  }

  updateOutages(store, t) {
    const stories = store.outages
      .filter(({ story }) => Object.values(story).some(([when]) => when <= t))
      .slice(-MOST_LINES)
      .map(({ engine, story }) => [
        engine < 0 ? "Master" : capital(store.name(engine)),
        Object.entries(story).filter(([, [when]]) => happened(when, t)),
      ]);
    refill(this.outages, stories, () =>
      stories.map(([name, parts]) => {
        const chips = parts.map(([part, [, words]]) => h("span.chip", { "data-part": part }, words));
        return h("div.outage", { role: "listitem" }, h("b", {}, name), chips);
      }),
    );
  }
}

export class SummaryPanel {
  element = h("div");

  constructor(dashboard) {
    this.dashboard = dashboard;
    this.verdict = null;
  }

  async check() {
    this.verdict = await this.dashboard.shell.command("Check against run_inline", "check");
    this.dashboard.invalidate();
  }

  update({ store: { summary, state, error } }) {
    const offered = this.dashboard.offers.rerun && state === "done";
    refill(this.element, [summary, offered, this.verdict], () => {
      if (!summary) return h("p.hint", {}, "The summary comes when the run is over.");
      const total = Object.values(summary.phases).reduce((sum, time) => sum + time, 0);
      const shares = Object.entries(summary.phases).map(([phase, time]) => {
        const share = h("span", { title: `${phase} ${seconds(time)}` });
        Object.assign(share.style, { flexGrow: time / total, background: `var(--${phase})` });
        return share;
      });
      const checked = this.verdict
        ? h("p.checked", {}, this.verdict)
        : button("Check against run_inline", () => this.check());
      return [
        error && h("pre.error", {}, error),
        h("div.shares", {}, shares),
        h(
          "dl",
          {},
          summary.rows.map(([label, text]) => [h("dt", {}, label), h("dd", {}, text)]),
        ),
        summary.notes.map((note) => h("p.hint", {}, note)),
        offered && checked,
      ];
    });
  }
}

export function legend() {
  const swatch = (name, text = name, sign = "") =>
    h("span", {}, h(`i.${name}`, { "aria-hidden": "true" }, sign), text);
  return h("div.legend", {}, [
    ["receive", "map", "sort", "merge", "reduce", "send", "wait", "lost", "redone"].map((name) =>
      swatch(name),
    ),
    swatch("fault", "fault", "✕"),
    swatch("suspected", "suspected", "?"),
    swatch("dead", "dead", "†"),
    swatch("crown", "master, checkpoint", "◆"),
  ]);
}
