// Finding tasks, and showing one with its dependencies.

import { byId, element, formatTime, table } from "./dom.js";
import { descend } from "./tree.js";

/** The most blocks, producers or consumers that are listed and drawn. */
const MOST = 128;
const HELP = [
  "Click a bar for its task and dependencies.",
  "Drag to pan. Ctrl and the wheel, or a pinch, zooms; so do W and S, and A and D pan.",
  "Click a rank, a cluster or a core to fold or open it.",
];

/**
 * Every task whose kernel's name holds `text`, or whose own name is `text`.
 * @param {Run[]} runs
 * @param {string} text
 * @returns {TaskRef[]}
 */
export function findTasks(runs, text) {
  const wanted = text.toLowerCase();
  return runs.flatMap((run) => {
    const named = run.names.map((name) => name.toLowerCase().includes(wanted));
    const { label, kernel } = run.tasks;
    return label.flatMap((label, task) => (label === wanted || named[kernel[task]] ? [{ run, task }] : []));
  });
}

/**
 * Fills the details pane and marks the task on the timeline.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {TaskRef | null} chosen
 * @param {boolean} reveal Whether to bring it into view.
 */
export function select(timeline, chosen, reveal = false) {
  timeline.selected = timeline.arrows = [];
  timeline.redraw();
  if (!chosen) return byId("details").replaceChildren(...HELP.map((line) => element("p", {}, [line])));
  const { run, task } = chosen;
  const producers = run.edges.filter(([, to]) => to === task).map(([from]) => from);
  const consumers = run.edges.filter(([from]) => from === task).map(([, to]) => to);
  const places = placesOf(timeline.roots, run, [
    task,
    ...producers.slice(0, MOST),
    ...consumers.slice(0, MOST),
  ]);
  /** @type {(from: number, to: number) => [Place, Place][]} */
  const arrow = (from, to) => {
    const [left, right] = [places.get(from) ?? [], places.get(to) ?? []];
    return left.length && right.length ? [[left.reduce((a, b) => (b.end > a.end ? b : a)), right[0]]] : [];
  };
  const own = places.get(task) ?? [];
  timeline.selected = own.slice(0, MOST);
  timeline.arrows = [
    ...producers.flatMap((from) => arrow(from, task)),
    ...consumers.flatMap((to) => arrow(task, to)),
  ];
  if (reveal && own.length) timeline.reveal(own[0]);
  /** @type {(title: string, tasks: number[]) => HTMLElement[]} */
  const links = (title, tasks) => [
    element("h3", {}, [`${title}: ${tasks.length}${tasks.length > MOST ? `, the first ${MOST}` : ""}`]),
    ...tasks.slice(0, MOST).map((other) => {
      const onclick = () => select(timeline, { run, task: other }, true);
      return element("button", { onclick }, [taskName(run, other)]);
    }),
  ];
  byId("details").replaceChildren(
    ...describe(chosen, own),
    ...links("Producers", producers),
    ...links("Consumers", consumers),
  );
}

/**
 * @param {Run} run
 * @param {number} task
 */
export function taskName({ names, tasks }, task) {
  return `${names[tasks.kernel[task]]} ${tasks.label[task]}`;
}

/**
 * @param {TaskRef} chosen
 * @param {Place[]} places
 */
function describe({ run, task }, places) {
  const { stamps, times, rank, critical } = run.tasks;
  const cores = [...new Set(places.map((place) => place.branch.name))];
  const facts = [
    run.ranks.some((each) => each.name) && `rank ${rank[task]}`,
    cores.length > 3 ? `${cores.length} cores` : cores.join(", ") || "on no core",
    places.length === 1
      ? formatTime(places[0].end - places[0].start)
      : places.length && `${places.length} rows`,
    critical[task] && "on the critical path",
  ];
  let previous = NaN;
  const rows = times[task].flatMap((time, index) => {
    if (time === null) return [];
    const since = time - previous;
    previous = time;
    return [
      [
        stamps[index],
        formatTime(time, 10),
        since ? `${since > 0 ? "+" : ""}${formatTime(since, Math.abs(since) / 100)}` : "",
      ],
    ];
  });
  return [
    element("h2", {}, [taskName(run, task)]),
    element("p", {}, [facts.filter(Boolean).join(" · ")]),
    table([], rows),
  ];
}

/**
 * Where each of `tasks` ran, the earliest block first.
 * @param {Branch[]} roots
 * @param {Run} run
 * @param {number[]} tasks
 */
function placesOf(roots, run, tasks) {
  const places = new Map(tasks.map((task) => [task, /** @type {Place[]} */ ([])]));
  const tracks = new Set(run.ranks.flatMap((rank) => [...rank.hosts, ...rank.streams]));
  for (const branch of descend(roots)) {
    const runsTasks = branch.kind === "core" || (branch.kind === "lane" && tracks.has(branch.lanes[0]));
    for (const { start, end, task } of runsTasks && branch.run === run ? branch.lanes[0].levels : []) {
      task.forEach((task, index) => places.get(task)?.push({ branch, start: start[index], end: end[index] }));
    }
  }
  for (const each of places.values()) each.sort((a, b) => a.start - b.start);
  return places;
}
