// What src/report/html/data.rs writes. Times are nanoseconds on the page's axis.

interface Page {
  title: string;
  summary: string;
  failed: boolean;
  compared: boolean;
  axis: string;
  sections: Section[];
  caveats: string[];
  runs: Run[];
}

interface Section {
  title: string;
  header: string[];
  rows: string[][];
}

interface Run {
  title: string;
  facts: [string, string][];
  split: { paint: number; share: number }[];
  paints: { name: string; colour: string; ink: string }[];
  /** The paints to explain, in order. */
  legend: number[];
  names: string[];
  path: Lane;
  ranks: Rank[];
  tasks: Tasks;
  /** Producer and consumer. */
  edges: [number, number][];
}

interface Rank {
  name: string;
  runtime: Lane[];
  hosts: Lane[];
  streams: Lane[];
  clusters: { name: string; cores: { lane: Lane; parts: Lane[] }[] }[];
  fabric: Lane[];
}

interface Lane {
  name: string;
  /** Bars that overlap lie on different levels. */
  levels: Bars[];
  /** Drawn over the levels. */
  nested: Bars;
}

/** In time order. A bar without a task has -1. */
interface Bars {
  start: number[];
  end: number[];
  paint: number[];
  name: number[];
  task: number[];
}

interface Tasks {
  label: string[];
  /** An index into the run's names. */
  kernel: number[];
  rank: number[];
  critical: number[];
  /** Each task's instants, in the order of `stamps`. */
  times: (number | null)[][];
  stamps: string[];
}

// What the page builds from it.

/** A line of the timeline, which may fold the lines below it. */
interface Branch {
  name: string;
  run: Run;
  /** A `group` takes no line of its own while it is open. */
  kind: "title" | "heading" | "group" | "lane" | "core";
  /** What it shows: merged, if there are several. */
  lanes: Lane[];
  children: Branch[];
  parent: Branch | null;
  open: boolean;
}

interface Line {
  branch: Branch;
  /** The open group that starts here. */
  group: Branch | null;
  top: number;
  height: number;
}

interface TaskRef {
  run: Run;
  task: number;
}

/** Where a block ran. */
interface Place {
  branch: Branch;
  start: number;
  end: number;
}
