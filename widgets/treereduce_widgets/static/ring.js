// The Pastry ring as a picture: a button for each node, in the order of the ids, and a route among them.
import { clamp, h, refill, setProperties } from "./dom.js";
import { Painter } from "./paint.js";

const IDS = 2 ** 32; // a trace keeps the first 32 bits of an id
const SIZE_EM = 23;
const NODE_EM = 1.9;

// Maps a share of the ring to a share of the circle. Random ids crowd, so each pair of neighbours is
// given `gap` at least. Between two neighbours the map is even, so a key still lies nearest to its node.
function spreader(shares, gap) {
  const evenness = Math.min(1, shares.length * gap);
  const knots = [shares.at(-1) - 1, ...shares, shares[0] + 1];
  return (share) => {
    const next = knots.findIndex((knot) => knot > share);
    const place = next - 1.5 + (share - knots[next - 1]) / (knots[next] - knots[next - 1]);
    return (1 - evenness) * share + (evenness * place) / shares.length;
  };
}

export class RingPicture {
  constructor(onChoose) {
    this.onChoose = onChoose;
    this.painter = new Painter({ role: "img", "aria-label": "The Pastry ring" });
    this.buttons = h("div");
    this.element = h("div.ring", {}, this.painter.canvas, this.buttons);
  }

  // `nodes` are [engine, id] by id. `hops` are those of the route so far, and `tables` the chosen node's.
  draw({ theme, store, t }, { nodes, key, hops, holders, tables }) {
    const { painter } = this;
    const width = Math.round(theme.em * SIZE_EM);
    const [middle, radius] = [width / 2, width / 2 - theme.em * 2.9];
    const node = clamp((2 * Math.PI * radius) / nodes.length / 1.1, 4, theme.em * NODE_EM);
    const share = (id) => parseInt(id, 16) / IDS;
    const spread = spreader(
      nodes.map(([, id]) => share(id)),
      (node * 1.45) / (2 * Math.PI * radius),
    );
    const point = (id, reach = radius) => {
      const angle = 2 * Math.PI * (spread(share(id)) - spread(0));
      return [middle + reach * Math.sin(angle), middle - reach * Math.cos(angle)];
    };
    const places = new Map(nodes.map(([engine, id]) => [engine, point(id)]));

    painter.begin(theme, width, width);
    painter.stroke(theme.rule, 3, (ctx) => ctx.arc(middle, middle, radius, 0, 7));
    const mark = (id, label, colour, look) => {
      painter.line(...point(id, radius - 4), ...point(id, radius + theme.em * 1.3), colour, 2);
      look(label, ...point(id, radius + theme.em * 1.9));
    };
    mark("0", "id 0", theme.rule, (...at) => painter.text(...at, theme.muted, { align: "center" }));
    if (key)
      mark(key, "key", theme.alarm, (...at) => painter.pill(...at, theme.alarm, theme.paper, "center"));
    for (const [, other] of tables.rows.flat()) {
      if (places.has(other))
        painter.line(...places.get(tables.engine), ...places.get(other), theme.muted, 1, { dash: [3, 3] });
    }
    hops.slice(1).forEach((engine, i) => {
      if (places.has(hops[i]) && places.has(engine))
        this.drawHop(i + 1, places.get(hops[i]), places.get(engine), middle, node / 2);
    });

    refill(this.buttons, nodes, () =>
      nodes.map(([engine]) =>
        h(
          "button",
          {
            type: "button",
            "aria-label": `Tables of engine ${engine}`,
            onclick: () => this.onChoose(engine),
          },
          String(engine),
        ),
      ),
    );
    nodes.forEach(([engine], i) => {
      const [button, [x, y]] = [this.buttons.children[i], places.get(engine)];
      const looks = {
        leaf: tables.leaves.includes(engine),
        holder: holders.includes(engine),
        gone: store.down(t, engine),
        bare: node < theme.small * 1.3,
      };
      const className = Object.keys(looks).filter((name) => looks[name]);
      setProperties(button, {
        className: className.join(" "),
        ariaPressed: String(engine === tables.engine),
      });
      button.style.cssText = `left:${x}px;top:${y}px;--node:${node}px`;
    });
  }

  // An arrow that bows towards the middle, so that a hop to a neighbour shows too.
  drawHop(number, [x0, y0], [x1, y1], middle, clearance) {
    const { painter } = this;
    const { theme } = painter;
    const [xm, ym] = [(x0 + x1) / 2, (y0 + y1) / 2];
    const pull = Math.min(0.7, (theme.em * 5) / (Math.hypot(middle - xm, middle - ym) || 1));
    const [cx, cy] = [xm + (middle - xm) * pull, ym + (middle - ym) * pull];
    const angle = Math.atan2(y1 - cy, x1 - cx);
    const short = (by) => [x1 - by * Math.cos(angle), y1 - by * Math.sin(angle)];
    const curve = (ctx) => (ctx.moveTo(x0, y0), ctx.quadraticCurveTo(cx, cy, ...short(clearance + 9)));
    painter.stroke(theme.accent, 3, curve);
    painter.tip(...short(clearance + 1), angle, 13, theme.accent);
    painter.pill(String(number), (xm + cx) / 2, (ym + cy) / 2, theme.accent, theme.paper, "center");
  }
}
