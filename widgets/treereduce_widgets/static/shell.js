// What the run's and the cluster's views share: an isolated root, the theme, and acknowledged clicks.
import { h, setText } from "./dom.js";
import { registry } from "./link.js";

const NOTICE_MS = 4000;
const UNDELIVERED =
  "the kernel has not answered. It may be gone, or this front end may hold clicks back while a cell runs.";

function pageIsDark() {
  const { dataset, classList } = document.body;
  if (dataset.jpThemeLight) return dataset.jpThemeLight === "false";
  if (dataset.vscodeThemeKind) return !dataset.vscodeThemeKind.includes("light");
  return classList.contains("vscode-dark") || matchMedia("(prefers-color-scheme: dark)").matches;
}

export class Shell {
  // `onChange` is called when the theme or the size changes; `onLink` when the kernel comes or goes.
  constructor(style, key, { onChange, onLink }) {
    this.key = key;
    this.onChange = onChange;
    this.chosenDark = null;
    this.notice = h("div.notice", { role: "status" });
    this.app = h("div.app", { tabindex: -1 });
    // The shadow root keeps JupyterLab's styles and MathJax out; the attribute keeps its shortcuts out.
    this.host = h("div.treereduce", { "data-lm-suppress-shortcuts": "true" });
    this.host.attachShadow({ mode: "open" }).append(h("style", {}, style), this.app);
    this.applyTheme();
    new ResizeObserver(onChange).observe(this.app);
    // The page outlives this view, so it may refer to the view only weakly.
    this.onLink = () => onLink(this.link);
    Shell.watchPage(new WeakRef(this), key);
    queueMicrotask(this.onLink);
  }

  static watchPage(view, key) {
    const retheme = () => view.deref()?.applyTheme();
    const attributeFilter = ["data-jp-theme-light", "data-vscode-theme-kind"];
    new MutationObserver(retheme).observe(document.body, { attributeFilter });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", retheme);
    registry.changes.addEventListener(key, () => view.deref()?.onLink());
  }

  get link() {
    return registry.links.get(this.key);
  }

  get dark() {
    return this.chosenDark ?? pageIsDark();
  }

  applyTheme(dark = this.chosenDark) {
    this.chosenDark = dark;
    this.app.classList.toggle("dark", this.dark);
    if ("treereduceHandout" in document.body.dataset) {
      document.documentElement.style.colorScheme = this.dark ? "dark" : "light";
    }
    queueMicrotask(this.onChange);
  }

  tell(text, tone) {
    setText(this.notice, text);
    this.notice.dataset.tone = tone;
    clearTimeout(this.noticeTimer);
    if (tone === "done") this.noticeTimer = setTimeout(() => this.tell("", "plain"), NOTICE_MS);
  }

  // Send a click and show what became of it. Gives the kernel's answer, or undefined if it was refused.
  async command(label, name, ...args) {
    this.tell(`${label}…`, "plain");
    try {
      if (!this.link) throw new Error("this view has no kernel.");
      const value = await this.link.ask(name, args, () => this.tell(`${label}: ${UNDELIVERED}`, "fault"));
      this.tell(`${label} ✓`, "done");
      return value;
    } catch (error) {
      this.tell(`${label}: ${error.message}`, "fault");
    }
  }
}
