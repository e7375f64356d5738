// The lanes of each run as a tree that folds by rank, cluster and core.

const HEIGHTS = { title: 30, heading: 22, group: 15, lane: 17, core: 15 };
/** Ranks, and then cores, start open if the timeline has no more lines than this. */
const FEW = { ranks: 170, cores: 60 };

/**
 * @param {Run} run
 * @param {Branch["kind"]} kind
 * @param {string} name
 * @param {Lane[]} lanes
 * @param {Branch[]} children
 */
function branch(run, kind, name, lanes, children = []) {
  /** @type {Branch} */
  const made = { run, kind, name, lanes, children, parent: null, open: kind !== "core" };
  for (const child of children) child.parent = made;
  return made;
}

/**
 * @param {Run} run
 * @param {Rank} rank
 */
function rankBranches(run, rank) {
  /** @param {Lane} lane */
  const leaf = (lane) => branch(run, "lane", lane.name, [lane]);
  const clusters = rank.clusters.flatMap(({ name, cores }) => {
    const members = cores.map(({ lane, parts }) => branch(run, "core", lane.name, [lane], parts.map(leaf)));
    const lanes = cores.map(({ lane }) => lane);
    return name ? [branch(run, "group", name, lanes, members)] : members;
  });
  const above = [...rank.runtime, ...rank.hosts, ...rank.streams];
  return [...above.map(leaf), ...clusters, ...rank.fabric.map(leaf)];
}

/**
 * @param {Run[]} runs
 * @returns {Branch[]}
 */
export function plant(runs) {
  const roots = runs.flatMap((run) => {
    const ranks = run.ranks.flatMap((rank) => {
      const cores = rank.clusters.flatMap((cluster) => cluster.cores.map(({ lane }) => lane));
      const device = [...rank.streams, ...cores];
      const members = rankBranches(run, rank);
      return rank.name
        ? [branch(run, "heading", rank.name, device.length ? device : rank.fabric, members)]
        : members;
    });
    const members = [branch(run, "lane", run.path.name, [run.path]), ...ranks];
    return runs.length > 1 ? [branch(run, "title", run.title, [run.path], members)] : members;
  });
  if (linesOf(roots).length > FEW.ranks) setOpen(roots, ["heading"], false);
  if (runs.length > 1 && linesOf(roots).length > FEW.cores) setOpen(roots, ["group"], false);
  setOpen(roots, ["core"], true);
  if (linesOf(roots).length > FEW.cores) setOpen(roots, ["core"], false);
  return roots;
}

/**
 * @param {Branch[]} branches
 * @returns {Generator<Branch>}
 */
export function* descend(branches) {
  for (const each of branches) {
    yield each;
    yield* descend(each.children);
  }
}

/**
 * @param {Branch[]} roots
 * @param {Branch["kind"][]} kinds
 * @param {boolean} open
 */
export function setOpen(roots, kinds, open) {
  for (const each of descend(roots)) if (kinds.includes(each.kind)) each.open = open;
}

/**
 * The lines that are not folded away, from the top.
 * @param {Branch[]} roots
 */
export function linesOf(roots) {
  /** @type {Line[]} */
  const lines = [];
  /** @type {(branch: Branch, group: Branch | null) => void} */
  const visit = (branch, group) => {
    const merged = branch.kind === "group" && branch.open;
    if (!merged) {
      const depth =
        branch.kind === "lane" ? Math.min(4, Math.max(1, branch.lanes[0].levels.length * 0.6)) : 1;
      lines.push({ branch, group, top: 0, height: HEIGHTS[branch.kind] * depth });
    }
    if (branch.open)
      branch.children.forEach((child, index) => visit(child, merged && !index ? branch : null));
  };
  for (const root of roots) visit(root, null);
  const stretch = lines.length <= 16 ? 1.7 : 1;
  let top = 2;
  for (const line of lines) {
    line.top = top + (line.group ? 2 : 0);
    line.height = Math.round(line.height * stretch);
    top = line.top + line.height;
  }
  return lines;
}

/**
 * The lanes that a line draws: none for an open heading.
 * @param {Line} line
 */
export function shownOn({ branch }) {
  return branch.open && (branch.kind === "title" || branch.kind === "heading") ? [] : branch.lanes;
}

/**
 * The branch that stands for this one on the screen.
 * @param {Branch} branch
 */
export function visibleFor(branch) {
  let shown = branch;
  for (let above = branch.parent; above; above = above.parent) if (!above.open) shown = above;
  return shown;
}

/**
 * How many leading items pass a test that is true and then false.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} passes
 */
export function partition(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
