// Building elements. Text only ever goes in as text nodes, so no name can become markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string[]} header
 * @param {string[][]} rows
 */
export function table(header, rows) {
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((textContent) => element(tag, { textContent })),
    );
  return element("table", {}, [row("th", header), ...rows.map((cells) => row("td", cells))]);
}

/** @param {string} colour */
export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

/**
 * A time in a readable unit, with digits enough to tell it from one `step` away.
 * @param {number} ns
 * @param {number} step
 * @param {number} size The time that chooses the unit.
 */
export function formatTime(ns, step = Math.abs(ns) / 1000, size = Math.abs(ns)) {
  if (ns === 0) return "0";
  const [scale, unit] =
    size >= 3e9 ? [1e9, "s"] : size >= 3e6 ? [1e6, "ms"] : size >= 1e3 ? [1e3, "us"] : [1, "ns"];
  const digits = Math.min(12, Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9)));
  return `${(ns / scale).toFixed(digits)} ${unit}`;
}
