// Real data: what went into and came out of the chosen bar or arrow, and one key's value up the tree.
import { button, h, refill, seconds, size, thousands } from "./dom.js";
import { describe } from "./gantt.js";
import { WORK, happened } from "./store.js";

const MOST_INPUTS = 4;
const MOST_FOLLOWED = 64;
const REASONS = {
  redo: (cause) => `Redone: the first attempt was lost with ${cause}.`,
  adopt: (cause) => `Taken on from ${cause}, which never started it.`,
  steal: (cause) => `Stolen from ${cause}, which had more to do.`,
  backup: (cause) => `A backup task, started because ${cause} was slow.`,
  redundant: () => "A redundant copy of a rank's work.",
};

function sample(title, items, count, bytes) {
  const amounts = [count != null && `${thousands(count)} in all`, bytes != null && size(bytes)].filter(
    Boolean,
  );
  const rows = items?.map((item) =>
    h(
      "tr",
      {},
      [item].flat().map((text) => h("td", {}, String(text))),
    ),
  );
  const body = rows?.length ? h("table", {}, rows) : h("p.hint", {}, items ? "nothing" : "no sample");
  return h("div.sample", {}, h("b", {}, title), h("span.hint", {}, amounts.join(", ")), body);
}

// What a step gave, from the last of its bars that had ended by `t`.
function resultOf(store, step, t) {
  const bar = store.attempt(step, t).findLast((one) => happened(one.end, t));
  const [, keys, bytes] = store.changesOf("result", step).find(({ value }) => value)?.value ?? [];
  return sample(store.run.steps[step][2], bar?.after, keys ?? bar?.count, bytes);
}

function flow(store, bar, t) {
  const bars = store.attempt(bar.step, t, bar);
  const previous = bars[bars.indexOf(bar) - 1];
  const sources = store.run.steps[bar.step][3].filter((step) => step >= 0);
  const over = happened(bar.end, t);
  let inputs = [sample("in", (over && bar.before) || previous?.after, previous?.count, previous?.bytes)];
  if (!previous && sources.length)
    inputs = sources.slice(0, MOST_INPUTS).map((step) => resultOf(store, step, bar.start));
  const more =
    !previous && sources.length > MOST_INPUTS && h("div.sign", {}, `+ ${sources.length - MOST_INPUTS} more`);
  const output = over ? sample("out", bar.after, bar.count, bar.bytes) : h("p.hint", {}, "still running");
  return [
    inputs.map((input, i) => [i > 0 && h("div.sign", {}, "+"), input]),
    more,
    h("div.sign", {}, "→"),
    output,
  ];
}

function remarks(store, row, t) {
  const over = happened(row.end, t);
  const added = over && row.busy != null ? row.end - row.start - row.busy : 0;
  const paced = store.at(row.start, "pace") || store.at(row.end, "paused");
  return [
    row.phase &&
      Object.hasOwn(REASONS, row.why) &&
      REASONS[row.why](row.cause === null ? "another engine" : store.name(row.cause)),
    happened(row.lost, t) && `Lost at ${seconds(row.lost)}.`,
    over && row.abandoned && "Withdrawn before it finished.",
    paced && added > 0.001 && `Real work: ${seconds(row.busy)}. The other ${seconds(added)} is added delay.`,
    row.critical && "On the critical path.",
  ]
    .filter(Boolean)
    .join(" ");
}

export class Inspector {
  element = h("div", { "aria-live": "polite" });

  update({ store, selected: row, t }) {
    const shown = row && row.start <= t;
    refill(this.element, shown ? [row, happened(row.end, t), happened(row.lost, t)] : null, () => {
      if (!shown)
        return h("p.hint", {}, "Click a bar, an arrow or a part of the tree to see the data in it.");
      const data = WORK.has(row.phase)
        ? flow(store, row, t)
        : row.step !== null && resultOf(store, row.step, row.start);
      const title = happened(row.end, t)
        ? describe(store, row, t)
        : describe(store, row, t).replace(/, [\d.]+ m?s$/, "");
      return [h("h4", {}, title), h("p.hint", {}, remarks(store, row, t)), h("div.flow", {}, data)];
    });
  }
}

// Each step's value for the key, as far as the samples in the trace happen to hold it.
function fromSamples(store, key) {
  const reads = (text) => text === key || text === `'${key}'` || text === `"${key}"`;
  return store.run.steps.map((_, step) => {
    const pairs = store.attempt(step, Infinity).at(-1)?.after;
    return pairs?.find((pair) => Array.isArray(pair) && reads(pair[0]))?.[1] ?? null;
  });
}

export class KeyFollower {
  constructor(dashboard) {
    this.dashboard = dashboard;
    this.input = h("input", {
      type: "text",
      "aria-label": "Key to follow",
      placeholder: "a key, such as: the",
    });
    this.input.addEventListener("keydown", (event) => event.key === "Enter" && this.follow());
    this.list = h("div");
    this.element = h(
      "div",
      {},
      h(
        "div.row",
        {},
        this.input,
        button("Follow", () => this.follow()),
      ),
      this.list,
    );
  }

  async follow() {
    const { dashboard } = this;
    const key = this.input.value;
    const values =
      key && dashboard.offers.rerun && (await dashboard.shell.command(`Follow ${key}`, "follow", key));
    dashboard.followed = key ? { key, values: values || [], exact: Boolean(values) } : null;
    dashboard.invalidate();
  }

  update({ store, followed, t }) {
    if (followed && !followed.exact) followed.values = fromSamples(store, followed.key);
    const steps = followed?.values.flatMap((value, step) =>
      value !== null && store.at(t, "result", step) ? [step] : [],
    );
    refill(this.list, [followed?.key, followed?.exact, steps], () => {
      if (!followed) return h("p.hint", {}, "Type a key to see its value at every node of the tree.");
      const { key, values, exact } = followed;
      const source = exact
        ? "Worked out again in the kernel, by the same plan: the engines do not keep their partials."
        : "From the samples in the trace, which hold only a few keys of each step.";
      const rows = steps.slice(-MOST_FOLLOWED).map((step) => {
        const [, node, name, inputs] = store.run.steps[step];
        const parts = inputs
          .filter((input) => input >= 0)
          .map((input) => values[input] ?? (exact ? "none" : "?"));
        const sum = parts.length > 1 && parts.length <= MOST_INPUTS ? `${parts.join(" and ")} → ` : "";
        const cells = [`rank ${store.run.nodes[node][0]}`, name, [sum, h("b", {}, values[step])]];
        return h(
          "tr",
          {},
          cells.map((cell) => h("td", {}, cell)),
        );
      });
      const none = h("p", {}, `“${key}” is in no ${exact ? "partial" : "sample"} so far.`);
      return [h("p.hint", {}, source), rows.length ? h("table.followed", {}, rows) : none];
    });
  }
}
