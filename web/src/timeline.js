// The swimlane: which times and lines are on the screen, and what is selected.

import { byId, element, formatTime } from "./dom.js";
import { INK, Painter } from "./painter.js";
import { descend, linesOf, partition, plant, shownOn, visibleFor } from "./tree.js";

/** The shortest stretch that fills the screen, in nanoseconds. */
const CLOSEST = 1;

export class Timeline {
  /** @param {Run[]} runs */
  constructor(runs) {
    this.roots = plant(runs);
    this.whole = extent(this.roots);
    this.start = this.whole.start;
    this.length = this.whole.length;
    this.critical = true;
    /** @type {Map<Run, Uint8Array> | null} */
    this.lit = null;
    /** @type {Place[]} The selected task's blocks. */
    this.selected = [];
    /** @type {[Place, Place][]} */
    this.arrows = [];
    /** @type {Line[]} */
    this.lines = [];
    this.scroller = byId("scroller");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("lanes"));
    this.width = 1;
    this.height = 1;
    this.pending = false;
    /** @type {Painter | null} */
    this.painter = null;
    this.refold();
    new ResizeObserver(() => this.resize()).observe(this.scroller);
    this.scroller.addEventListener("scroll", () => this.relabel());
  }

  /** Lays the lines out again after a branch has been opened or closed. */
  refold() {
    this.lines = linesOf(this.roots);
    const last = this.lines[this.lines.length - 1];
    byId("sheet").style.height = `${last.top + last.height + 2}px`;
    this.resize();
  }

  resize() {
    this.width = Math.max(1, this.scroller.clientWidth - this.canvas.offsetLeft - 4);
    this.height = Math.min(this.scroller.clientHeight, byId("sheet").clientHeight);
    this.painter = new Painter(sized(this.canvas, this.width, this.height), this.width);
    this.relabel();
    this.draw();
  }

  /**
   * @param {number} start
   * @param {number} length
   */
  show(start, length) {
    this.length = Math.min(this.whole.length, Math.max(CLOSEST, length));
    this.start = Math.max(
      this.whole.start,
      Math.min(start, this.whole.start + this.whole.length - this.length),
    );
    this.redraw();
  }

  /**
   * @param {number} factor Above 1 to zoom in.
   * @param {number} x The pixel that stays where it is.
   */
  zoom(factor, x = this.width / 2) {
    const length = Math.min(this.whole.length, Math.max(CLOSEST, this.length / factor));
    this.show(this.timeAt(x) - (length * x) / this.width, length);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.timeAt(pixels), this.length);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x / this.width) * this.length;
  }

  /** @param {number} time */
  xOf(time) {
    return ((time - this.start) / this.length) * this.width;
  }

  /**
   * Opens, scrolls and zooms until a block can be seen.
   * @param {Place} place
   */
  reveal({ branch, start, end }) {
    for (let above = branch.parent; above; above = above.parent) above.open = true;
    this.refold();
    const y = this.yOf(branch);
    if (y < 10 || y > this.height - 10) this.scroller.scrollTop += y - this.height / 2;
    const length = Math.min(Math.max(this.length, (end - start) * 1.2), (end - start) * 40 || this.length);
    const hidden = start < this.start || end > this.start + this.length;
    if (hidden || length !== this.length) this.show((start + end - length) / 2, length);
  }

  /**
   * The middle of the line that stands for a branch, from the top of the canvas.
   * @param {Branch} branch
   */
  yOf(branch) {
    const shown = visibleFor(branch);
    const line = this.lines.find((line) => line.branch === shown) ?? this.lines[0];
    return line.top + line.height / 2 - this.scroller.scrollTop;
  }

  /**
   * The bar nearest to a point of the canvas, if one is within two pixels.
   * @param {number} x
   * @param {number} y
   */
  barAt(x, y) {
    const down = y + this.scroller.scrollTop;
    const line = this.lines[partition(this.lines, (line) => line.top + line.height <= down)];
    const time = this.timeAt(x);
    let [found, nearest] = [
      /** @type {{run: Run, bars: Bars, index: number} | null} */ (null),
      this.timeAt(x + 2) - time,
    ];
    for (const { levels, nested } of line ? shownOn(line) : []) {
      const level = Math.max(0, Math.floor(((down - line.top) / line.height) * levels.length));
      for (const bars of [nested, ...levels.slice(level, level + 1)]) {
        const next = partition(bars.end, (end) => end < time);
        for (const index of [next, next - 1]) {
          const distance = Math.max(0, bars.start[index] - time, time - bars.end[index]);
          if (distance < nearest) [found, nearest] = [{ run: line.branch.run, bars, index }, distance];
        }
      }
    }
    return found;
  }

  visibleLines() {
    const top = this.scroller.scrollTop;
    const first = partition(this.lines, (line) => line.top + line.height <= top);
    return this.lines.slice(
      first,
      partition(this.lines, (line) => line.top < top + this.height),
    );
  }

  /** Only the names that can be seen exist, since there may be tens of thousands. */
  relabel() {
    const names = this.visibleLines().flatMap((line) =>
      [line.group, line.branch].flatMap((branch) => (branch ? [this.nameOf(branch, line)] : [])),
    );
    byId("names").replaceChildren(...names);
    this.redraw();
  }

  /**
   * @param {Branch} branch
   * @param {Line} line
   */
  nameOf(branch, { top, height }) {
    const properties = { className: branch.kind, textContent: branch.name, title: branch.name };
    const name = element(branch.children.length ? "button" : "span", properties);
    Object.assign(name.style, { top: `${top}px`, lineHeight: `${height - 1}px` });
    if (branch.children.length) {
      name.ariaExpanded = String(branch.open);
      name.onclick = () => {
        branch.open = !branch.open;
        this.refold();
        this.scroller.focus({ preventScroll: true });
      };
    }
    return name;
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  draw() {
    if (!this.painter) return;
    const { context } = this.painter;
    const scene = {
      start: this.start,
      scale: this.width / this.length,
      lit: this.lit,
      critical: this.critical,
    };
    const [lines, top] = [this.visibleLines(), this.scroller.scrollTop];
    context.clearRect(0, 0, this.width, this.height);
    context.fillStyle = "#f4f6f9";
    for (const line of lines)
      if (shownOn(line).length) context.fillRect(0, line.top - top, this.width, line.height - 1);
    this.drawRuler(context);
    for (const line of lines) this.painter.line(line, line.top - top, scene);
    this.drawSelection(context);
    const [step, end] = [this.length / 1000, this.start + this.length];
    byId("range").textContent = `${formatTime(this.start, step)} to ${formatTime(end, step)}`;
  }

  /** @param {CanvasRenderingContext2D} grid */
  drawRuler(grid) {
    const ruler = sized(/** @type {HTMLCanvasElement} */ (byId("ruler")), this.width, 24);
    const least = (this.length * 90) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
    const size = Math.max(-this.start, this.start + this.length);
    ruler.font = "11px system-ui, sans-serif";
    ruler.fillStyle = "#626d7d";
    grid.fillStyle = "#d9dee6";
    const first = Math.ceil(this.start / step);
    for (let count = 0; count <= this.length / step; count++) {
      const time = (first + count) * step;
      const x = Math.round(this.xOf(time));
      grid.fillRect(x, 0, 1, this.height);
      ruler.fillRect(x, 8, 1, 16);
      ruler.fillText(formatTime(time, step, size), x + 4, 17);
    }
  }

  /** @param {CanvasRenderingContext2D} context */
  drawSelection(context) {
    /** @param {number} time Kept near the canvas, which cannot draw very far from it. */
    const near = (time) => Math.max(-1e4, Math.min(1e4, this.xOf(time)));
    context.lineWidth = 2;
    context.strokeStyle = "#d1242f";
    for (const { branch, start, end } of this.selected) {
      context.strokeRect(near(start) - 1, this.yOf(branch) - 8, near(end) - near(start) + 1, 15);
    }
    context.lineWidth = 1;
    context.strokeStyle = context.fillStyle = INK;
    for (const [from, to] of this.arrows) {
      const [x0, y0, x1, y1] = [near(from.end), this.yOf(from.branch), near(to.start), this.yOf(to.branch)];
      context.stroke(new Path2D(`M${x0} ${y0}C${x0 + 24} ${y0} ${x1 - 24} ${y1} ${x1 - 3} ${y1}`));
      context.fill(new Path2D(`M${x1} ${y1}l-7 -3.5v7z`));
    }
  }
}

/**
 * Clears a canvas, and gives it a size in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function sized(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * From the first bar's start to the last one's end.
 * @param {Branch[]} roots
 */
function extent(roots) {
  let [start, end] = [Infinity, -Infinity];
  for (const { lanes, kind } of descend(roots)) {
    for (const bars of kind === "lane" || kind === "core" ? lanes[0].levels : []) {
      start = Math.min(start, bars.start[0]);
      end = Math.max(end, bars.end[bars.end.length - 1]);
    }
  }
  return start < end ? { start, length: end - start } : { start: 0, length: 1000 };
}
