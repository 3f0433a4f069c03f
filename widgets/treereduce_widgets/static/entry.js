// The two ways in: as an anywidget, and as a script in an output or a handout.
import { ClusterView } from "./cluster.js";
import { Dashboard } from "./dashboard.js";
import { Link, registry } from "./link.js";

const VIEWS = { run: Dashboard, cluster: ClusterView };

export function widget(style) {
  return {
    initialize({ model }) {
      const key = model.get("key");
      registry.links.set(key, new Link(model));
      registry.changes.dispatchEvent(new Event(key));
      return () => {
        registry.links.delete(key);
        registry.views.delete(key);
        registry.changes.dispatchEvent(new Event(key));
      };
    },
    render({ model, el }) {
      const view = new VIEWS[model.get("kind")](style, model.get("key"));
      view.awaitsFrames = true;
      if (view instanceof Dashboard) registry.views.set(model.get("key"), view);
      el.append(view.shell.host);
    },
  };
}

// Show packed data in place of the still picture before `script`. When this output has just replaced
// a live widget, that widget's view moves in, with its zoom, selection and link to the kernel.
export async function revive(script, style, kind, key, packed) {
  const still = script.previousElementSibling;
  const earlier = registry.views.get(key);
  registry.views.delete(key);
  const view = earlier ?? new VIEWS[kind](style, key);
  still.replaceWith(view.shell.host);
  if (earlier?.projecting) earlier.toggleProjector(true);
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  view.load(await new Response(json).json());
}
