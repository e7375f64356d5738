// Draws lines of bars. Each level is first reduced to one row of pixels, so a frame costs one pass
// over the visible bars however many of them share a pixel.

import { partition, shownOn } from "./tree.js";

const FONT = "11px system-ui, sans-serif";
export const INK = "#1f2733";

/**
 * @typedef {object} Scene
 * @property {number} start The time at the left edge.
 * @property {number} scale Pixels to a nanosecond.
 * @property {Map<Run, Uint8Array> | null} lit The tasks that are not dimmed.
 * @property {boolean} critical Whether to outline the critical path.
 */

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width In CSS pixels.
   */
  constructor(context, width) {
    this.context = context;
    this.width = width;
    this.busy = new Float32Array(width);
    this.best = new Float32Array(width);
    this.paint = new Int32Array(width);
    this.strip = new OffscreenCanvas(width, 1);
    this.row = new ImageData(width, 1);
    this.pixels = new Uint32Array(this.row.data.buffer);
    /** @type {Map<Run, number[]>} Each paint as a pixel's low three bytes. */
    this.colours = new Map();
  }

  /**
   * @param {Line} line
   * @param {number} top
   * @param {Scene} scene
   */
  line(line, top, scene) {
    const [lanes, { run }, height] = [shownOn(line), line.branch, line.height - 1];
    if (lanes.length > 1) {
      const levels = lanes.flatMap((lane) => lane.levels);
      this.fill(run, levels, lanes.length, top, height, scene);
    } else if (lanes.length === 1) {
      const { levels, nested } = lanes[0];
      const each = height / levels.length;
      levels.forEach((bars, level) => {
        this.fill(run, [bars], 1, top + level * each, each, scene);
        this.label(run, bars, top + level * each, each, scene);
      });
      this.fill(run, [nested], 1, top, height, scene);
      this.label(run, nested, top, height, scene);
    }
    if (scene.critical && line.branch.kind !== "lane" && lanes[0] !== run.path) {
      for (const lane of lanes) for (const bars of lane.levels) this.outline(run, bars, top, height, scene);
    }
  }

  /**
   * Calls `visit` with each visible bar's index and edges.
   * @param {Bars} bars
   * @param {Scene} scene
   * @param {(index: number, left: number, right: number) => void} visit
   */
  each(bars, { start, scale }, visit) {
    for (let index = partition(bars.end, (end) => end < start); index < bars.start.length; index++) {
      const left = (bars.start[index] - start) * scale;
      if (left >= this.width) break;
      visit(index, Math.max(0, left), Math.min(this.width, (bars.end[index] - start) * scale));
    }
  }

  /**
   * A pixel takes the paint of one of its bars, by a lot that is weighted by length, and is as
   * opaque as its lanes are busy.
   * @param {Run} run
   * @param {Bars[]} levels
   * @param {number} lanes
   * @param {number} top
   * @param {number} height
   * @param {Scene} scene
   */
  fill(run, levels, lanes, top, height, scene) {
    const { busy, best, paint } = this;
    const lit = scene.lit?.get(run);
    let any = false;
    busy.fill(0);
    best.fill(0);
    for (const bars of levels) {
      this.each(bars, scene, (index, left, right) => {
        const task = bars.task[index];
        const weight = 1 / ((Math.imul(index + task + 1, 0x9e3779b1) >>> 20) + 1);
        const bonus = lit?.[task] ? 2 : 0;
        const edge = right - left >= 4 ? Math.round(right) - 1 : right;
        for (let x = Math.floor(left); x === Math.floor(left) || x < edge; x++) {
          const share = Math.max(1e-6, Math.min(edge, x + 1) - Math.max(left, x));
          busy[x] += share;
          if (bonus + share * weight > best[x]) {
            best[x] = bonus + share * weight;
            paint[x] = bars.paint[index];
          }
        }
        any = true;
      });
    }
    if (any) this.blit(run, lanes, Boolean(lit), top, height);
  }

  /**
   * @param {Run} run
   * @param {number} lanes
   * @param {boolean} dimmed
   * @param {number} top
   * @param {number} height
   */
  blit(run, lanes, dimmed, top, height) {
    const { busy, best, paint, pixels, strip, context } = this;
    const colours = this.colours.get(run) ?? run.paints.map(({ colour }) => toPixel(colour));
    this.colours.set(run, colours);
    for (let x = 0; x < this.width; x++) {
      const opacity = dimmed ? (best[x] >= 2 ? 1 : 0.14) : Math.min(1, 0.3 + (0.8 * busy[x]) / lanes);
      pixels[x] = busy[x] ? ((opacity * 255) << 24) | colours[paint[x]] : 0;
    }
    strip.getContext("2d", { willReadFrequently: true })?.putImageData(this.row, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(strip, 0, Math.round(top), this.width, Math.max(1, Math.round(height)));
  }

  /**
   * @param {Run} run
   * @param {Bars} bars
   * @param {number} top
   * @param {number} height
   * @param {Scene} scene
   */
  label(run, bars, top, height, scene) {
    const [context, lit] = [this.context, scene.lit?.get(run)];
    if (height < 9) return;
    context.font = FONT;
    context.textBaseline = "middle";
    this.each(bars, scene, (index, left, right) => {
      if (right - left < 24 || (lit && !lit[bars.task[index]])) return;
      const name = run.names[bars.name[index]];
      const fits = Math.floor((name.length * (right - left - 7)) / context.measureText(name).width);
      if (fits < Math.min(name.length, 6)) return;
      context.fillStyle = run.paints[bars.paint[index]].ink;
      context.fillText(
        fits < name.length ? `${name.slice(0, fits - 2)}…` : name,
        left + 3,
        top + height / 2 + 0.5,
      );
    });
  }

  /**
   * @param {Run} run
   * @param {Bars} bars
   * @param {number} top
   * @param {number} height
   * @param {Scene} scene
   */
  outline(run, bars, top, height, scene) {
    let reached = -1;
    this.context.strokeStyle = INK;
    this.context.lineWidth = 1.5;
    this.each(bars, scene, (index, left, right) => {
      if (!run.tasks.critical[bars.task[index]] || right < reached + 1) return;
      this.context.strokeRect(left, top + 0.75, Math.max(0.5, right - left - 1), height - 1.5);
      reached = right;
    });
  }
}

/** @param {string} colour Such as `#3f7fd0`. */
function toPixel(colour) {
  const rgb = parseInt(colour.slice(1), 16);
  return ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);
}
