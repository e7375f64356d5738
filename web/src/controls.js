// The mouse, the keyboard and the toolbar.

import { byId, formatTime } from "./dom.js";
import { findTasks, select, taskName } from "./tasks.js";
import { setOpen } from "./tree.js";

/** @typedef {import("./timeline.js").Timeline} Controlled */

/** @param {Controlled} timeline */
export function bindPointer(timeline) {
  const { canvas, scroller } = timeline;
  let dragged = 0;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragged = 0;
  };
  canvas.onpointermove = (event) => {
    if (!event.buttons) return showTip(timeline, event);
    byId("tip").hidden = true;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    scroller.scrollTop -= event.movementY;
    timeline.pan(-event.movementX);
  };
  canvas.onpointerleave = () => (byId("tip").hidden = true);
  canvas.onclick = (event) => {
    if (dragged > 3) return;
    const bar = timeline.barAt(event.offsetX, event.offsetY);
    const task = bar?.bars.task[bar.index] ?? -1;
    select(timeline, bar && task >= 0 ? { run: bar.run, task } : null);
  };
  canvas.ondblclick = (event) => timeline.zoom(4, event.offsetX);
  canvas.onwheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      timeline.zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), event.offsetX);
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(event.deltaX || event.deltaY);
    } else {
      return;
    }
    event.preventDefault();
  };
}

/**
 * @param {Controlled} timeline
 * @param {PointerEvent} event
 */
function showTip(timeline, event) {
  const [tip, bar] = [byId("tip"), timeline.barAt(event.offsetX, event.offsetY)];
  tip.hidden = !bar;
  if (!bar) return;
  const { run, bars, index } = bar;
  const [name, task] = [run.names[bars.name[index]], bars.task[index]];
  const paint = run.paints[bars.paint[index]].name;
  const owner = task >= 0 ? taskName(run, task) : "";
  const own = task >= 0 && bars.name[index] === run.tasks.kernel[task];
  const parts = [
    paint !== name && paint,
    !own && name,
    owner,
    formatTime(bars.end[index] - bars.start[index]),
  ];
  tip.textContent = parts.filter(Boolean).join(" · ");
  const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20);
  Object.assign(tip.style, { left: `${left}px`, top: `${event.clientY + 16}px` });
}

/** @param {Controlled} timeline */
export function bindTools(timeline) {
  const zoomIn = () => timeline.zoom(2);
  const zoomOut = () => timeline.zoom(1 / 2);
  const fit = () => timeline.zoom(0);
  /** @param {boolean} open */
  const fold = (open) => () => {
    setOpen(timeline.roots, ["heading", "group", "core"], open);
    timeline.refold();
  };
  const buttons = { "zoom-in": zoomIn, "zoom-out": zoomOut, fit, fold: fold(false), unfold: fold(true) };
  for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;
  const critical = /** @type {HTMLInputElement} */ (byId("critical"));
  critical.onchange = () => {
    timeline.critical = critical.checked;
    timeline.redraw();
  };
  /** @type {Record<string, (() => void) | undefined>} */
  const keys = {
    w: zoomIn,
    s: zoomOut,
    a: () => timeline.pan(-timeline.width / 8),
    d: () => timeline.pan(timeline.width / 8),
    f: fit,
    escape: () => select(timeline, null),
  };
  document.onkeydown = (event) => {
    const plain = !event.ctrlKey && !event.metaKey && !event.altKey;
    if (plain && event.target !== byId("search")) keys[event.key.toLowerCase()]?.();
  };
}

/**
 * Typing dims the other tasks. Enter goes to the next match, and with Shift to the one before.
 * @param {Controlled} timeline
 * @param {Run[]} runs
 */
export function bindSearch(timeline, runs) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  let [matches, current] = [/** @type {TaskRef[]} */ ([]), -1];
  search.oninput = () => {
    const text = search.value.trim();
    const lit = new Map(runs.map((run) => [run, new Uint8Array(run.tasks.label.length)]));
    [matches, current] = [text ? findTasks(runs, text) : [], -1];
    for (const { run, task } of matches) lit.get(run)?.fill(1, task, task + 1);
    timeline.lit = text ? lit : null;
    timeline.redraw();
    byId("matches").textContent = text && `${matches.length.toLocaleString("en")} found`;
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    current = event.shiftKey ? (current > 0 ? current : matches.length) - 1 : (current + 1) % matches.length;
    select(timeline, matches[current], true);
    byId("matches").textContent = `${current + 1} of ${matches.length.toLocaleString("en")}`;
  };
}
