// Building elements. Text only ever enters the page as text nodes, so nothing of the user's is markup.

export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

export function button(text, onclick, name) {
  return h("button", { type: "button", onclick, "aria-label": name }, text);
}

export function select(name, options, onchange) {
  const element = h("select", { "aria-label": name, onchange: () => onchange(element.value) });
  setOptions(element, options);
  return element;
}

export function setOptions(element, options) {
  fill(
    element,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

// These two write only what differs, because they run many times a second.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setProperties(element, properties) {
  for (const [name, value] of Object.entries(properties)) if (element[name] !== value) element[name] = value;
}

// Rebuild an element's children only when `signature` changes, so focus and selection survive.
export function refill(element, signature, build) {
  const text = JSON.stringify(signature);
  if (element.signature === text) return;
  element.signature = text;
  fill(element, build());
}

// A menu under `anchor`. Items are [text, action, accessible name]. Escape or a click elsewhere closes it.
export function openMenu(anchor, items) {
  const choose = (action) => () => {
    menu.hidePopover();
    action();
  };
  const entries = items.map(([text, action, name]) => button(text, choose(action), name));
  const menu = h("div.menu", { popover: "auto", role: "group", "aria-label": anchor.ariaLabel }, entries);
  menu.addEventListener("toggle", (event) => event.newState === "closed" && menu.remove());
  menu.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    entries.at((entries.indexOf(event.target) + step) % entries.length).focus();
  });
  anchor.closest(".app").append(menu);
  menu.showPopover();
  const at = anchor.getBoundingClientRect();
  menu.style.left = `${Math.max(0, Math.min(at.left, innerWidth - menu.offsetWidth - 8))}px`;
  menu.style.top = `${Math.max(0, Math.min(at.bottom + 4, innerHeight - menu.offsetHeight - 8))}px`;
  entries[0].focus();
}

export function menuButton(text, items, name) {
  const element = button(text, () => openMenu(element, items()), name ?? text);
  element.classList.add("opens");
  element.ariaHasPopup = "true";
  return element;
}

export function download(name, blob) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const thousands = (number) => number.toLocaleString("en");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function seconds(value) {
  if (value >= 0.9995) return `${value.toFixed(1)} s`;
  return `${(value * 1000).toFixed(value >= 0.01 || value === 0 ? 0 : 1)} ms`;
}

export function size(bytes) {
  const [factor, unit] =
    [
      [1e9, "GB"],
      [1e6, "MB"],
      [1e3, "kB"],
    ].find(([least]) => bytes >= least) ?? [];
  return factor ? `${(bytes / factor).toFixed(1)} ${unit}` : `${bytes} B`;
}
