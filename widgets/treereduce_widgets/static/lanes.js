// Which lanes are on screen, and the column that names them and carries their fault buttons.
import { capital, clamp, h, refill, setProperties } from "./dom.js";
import { STRUCK, engineButtons } from "./faults.js";

export const PAGE = 48; // lanes on screen at once; a slider moves over the rest

// The geometry of the lanes from `first` on, sharing `room` pixels.
export function layoutRows(store, theme, first, room) {
  const from = clamp(first, 0, Math.max(0, store.order.length - PAGE));
  const lanes = store.order.slice(from, from + PAGE);
  const places = new Map(lanes.map(({ engine }, i) => [engine, i]));
  const pitchFor = (count) =>
    Math.floor(clamp(room / count, Math.max(15, theme.small * 1.12), theme.em * 3.6));
  const [head, pitch] = [Math.round(theme.small * 2), pitchFor(lanes.length)];
  return {
    ...{ lanes, first, head, pitch, pitchFor },
    has: (engine) => places.has(engine),
    top: (engine) => head + pitch * places.get(engine),
  };
}

// The word that says most about an engine at `t`, and its tone.
export function condition(store, t, engine) {
  const [verdict, truth, slow, role] = ["verdict", "truth", "slow", "role"].map((topic) =>
    store.at(t, topic, engine),
  );
  if (verdict === "dead" || verdict === "suspected") return [verdict, verdict];
  if (truth) return [STRUCK[truth], "fault"];
  if (slow) return [`${slow}× slower`, "fault"];
  if (store.at(t, "master") === engine) return ["master", "master"];
  if (store.at(t, "backups")?.includes(engine)) return ["backup", "backup"];
  return [role === "tracker" ? "" : (role ?? ""), role === "idle" ? "idle" : "plain"];
}

export class LaneHeads {
  constructor(shell) {
    this.shell = shell;
    this.element = h("div.heads");
  }

  update({ store, rows, theme, t, live }) {
    const roomy = rows.pitch >= theme.em * 2.5;
    const engines = rows.lanes.map(({ engine }) => engine);
    this.element.style.cssText = `padding-top:${rows.head}px;--pitch:${rows.pitch}px`;
    this.element.className = `heads ${roomy ? "roomy" : "tight"}${live ? " live" : ""}`;
    refill(this.element, [engines, live], () => {
      this.heads = rows.lanes.map((lane) => this.head(lane, live));
      return this.heads.map(({ element }) => element);
    });
    rows.lanes.forEach(({ engine, host }, i) => {
      const { element, badge, where, kill } = this.heads[i];
      const [word, tone] = condition(store, t, engine);
      setProperties(badge, { textContent: word, className: `badge ${tone}` });
      setProperties(where, { textContent: host });
      setProperties(element, { title: host, className: store.down(t, engine) ? "head down" : "head" });
      if (kill)
        setProperties(kill, {
          disabled: ["kill", "power_cut"].includes(store.at(Infinity, "truth", engine)),
        });
    });
  }

  head({ engine, name }, live) {
    const [badge, where] = [h("span"), h("span.host")];
    const { kill, more } = live && engine >= 0 ? engineButtons(this.shell, engine) : {};
    const label = h("div.who", {}, h("b", {}, capital(name)), h("div.facts", {}, badge, where));
    return { element: h("div", {}, label, kill, more), badge, where, kill };
  }
}
