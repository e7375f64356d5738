//! A run as a trace for ui.perfetto.dev, with dependency arrows and counters.

mod events;
mod lanes;
mod pieces;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::item::{Item, LaneGroup, LaneId, first_and_last_runs};
use super::levels::Levels;
use super::palette::Paint;
use crate::trace::{CoreKind, EdgeKind, Phase, PhaseKind, RingLevel, Trace, TrackKind, Transfer};
use events::{Events, Quoted, TrackId, nanos};
use lanes::{Bars, Run};
use pieces::Pieces;

/// The groups of tracks that each rank has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Process {
    Runtime,
    Cores,
    /// Each row from its dispatch until the scheduler notices its end.
    Slots,
    Fabric,
}

impl Process {
    fn pid(self, rank: u32) -> u32 {
        4 * rank + self as u32 + 1
    }

    fn of(group: LaneGroup) -> Process {
        match group {
            LaneGroup::Runtime => Process::Runtime,
            LaneGroup::Streams | LaneGroup::Cores => Process::Cores,
            LaneGroup::Fabric => Process::Fabric,
        }
    }

    fn name(self, trace: &Trace) -> &'static str {
        match self {
            Process::Runtime if trace.has_fixed_scheduler() => "Host",
            Process::Runtime => "Runtime",
            Process::Cores if trace.layout.clusters == 0 => "Device",
            Process::Cores => "Cores",
            Process::Slots => "Dispatch to finish",
            Process::Fabric => "Engines and links",
        }
    }
}

/// One thread serialises the events while this one writes them: a long run makes a gigabyte.
pub(super) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    pieces::relay(out, |pieces| serialise(trace, pieces))
}

fn serialise(trace: &Trace, out: Pieces) -> io::Result<()> {
    let mut about = json!({"workload": trace.name, "origin": trace.origin, "notes": trace.notes});
    if !trace.diagnostics.is_empty() {
        about["diagnostics"] = json!(trace.diagnostics);
    }
    let mut export = Export {
        trace,
        events: Events::new(out, &about),
        kernels: trace.kernels.iter().map(|name| Quoted::new(name)).collect(),
        labels: trace.labels.iter().map(|name| Quoted::new(name)).collect(),
        phases: BTreeMap::new(),
        threads: 0,
        row_threads: vec![0; trace.rows.len()],
        execution_threads: vec![0; trace.executions.len()],
        transfer_threads: vec![0; trace.transfers.len()],
    };
    export.name_processes()?;
    export.failure()?;
    export.lanes()?;
    export.dependencies()?;
    export.arrivals()?;
    export.ring_counters()?;
    export.core_counters()?;
    export.events.finish()
}

struct Export<'a> {
    trace: &'a Trace,
    events: Events,
    kernels: Vec<Quoted>,
    labels: Vec<Quoted>,
    phases: BTreeMap<PhaseKind, Quoted>,
    threads: u32,
    /// The track that each row, execution and transfer was put on, for the arrows.
    row_threads: Vec<u32>,
    execution_threads: Vec<u32>,
    transfer_threads: Vec<u32>,
}

impl Export<'_> {
    fn name_processes(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let has_links =
            trace.tracks.iter().any(|track| matches!(track.kind, TrackKind::Engine | TrackKind::Link));
        let slots = (trace.layout.clusters > 0).then_some(Process::Slots);
        let fabric = (has_links || !trace.transfers.is_empty()).then_some(Process::Fabric);
        for process in [Process::Runtime, Process::Cores].into_iter().chain(slots).chain(fabric) {
            for rank in 0..trace.layout.ranks {
                let name = match trace.layout.ranks {
                    1 => process.name(trace).to_owned(),
                    _ => format!("Rank {rank}: {}", process.name(trace)),
                };
                self.events.name("process", TrackId { pid: process.pid(rank), tid: 0 }, &name)?;
            }
        }
        Ok(())
    }

    fn thread(&mut self, pid: u32, name: &str) -> io::Result<TrackId> {
        self.threads += 1;
        let thread = TrackId { pid, tid: self.threads };
        self.events.name("thread", thread, name)?;
        Ok(thread)
    }

    /// Perfetto hides a file's own data in a side page, so a failure also gets the top track.
    fn failure(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let Some(failure) = trace.failure() else { return Ok(()) };
        let end = Item::all(trace).map(|item| item.interval(trace).end).max().unwrap_or_default();
        let on = self.thread(Process::Runtime.pid(0), "the run failed")?;
        self.events.slice(on, "failure", &Quoted::new(&failure.to_string()), (0, nanos(end)), None)?.close();
        Ok(())
    }

    fn lanes(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for ((rank, lane), bars) in lanes::lanes(trace) {
            let process = Process::of(lane.group(trace));
            let name = match (lane, lane.core(trace)) {
                (LaneId::Track(_), Some(core)) => {
                    format!("{} {}", trace.layout.core_name(core), lane.name(trace))
                }
                _ => lane.name(trace),
            };
            match bars {
                Bars::Items(items) => {
                    let bars = items.iter().map(|&item| {
                        let at = item.interval(trace);
                        let nested = matches!(item, Item::Phase(_)) && item.paint(trace).is_nested();
                        ((nanos(at.start), nanos(at.end)), nested, item)
                    });
                    self.lane(process.pid(rank), &name, bars, Self::item)?;
                }
                Bars::Runs(runs) => {
                    let ran = runs.iter().map(|run| (run.ran, false, run));
                    self.lane(process.pid(rank), &name, ran, Self::kernel)?;
                    let held = runs.iter().filter_map(|run| Some((run.held?, false, run)));
                    self.lane(Process::Slots.pid(rank), &name, held, Self::slot)?;
                }
            }
        }
        Ok(())
    }

    /// Perfetto drops a slice that partly overlaps another, so those go to tracks of their own.
    /// A bar is its times, whether it may nest in another, and what `slice` needs to write it.
    fn lane<T>(
        &mut self,
        pid: u32,
        name: &str,
        mut bars: impl Iterator<Item = ((u64, u64), bool, T)> + Clone,
        slice: impl Fn(&mut Self, TrackId, (u64, u64), T) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut threads, mut tracks) = (Vec::new(), Levels::default());
        let write = |((start, end), nested, bar)| {
            let track = tracks.place(start, end, nested);
            if track == threads.len() {
                let name = if track == 0 { name.to_owned() } else { format!("{name} ({})", track + 1) };
                threads.push(self.thread(pid, &name)?);
            }
            slice(self, threads[track], (start, end), bar)
        };
        let key = |&((start, end), nested, _): &((u64, u64), bool, T)| (start, nested, Reverse(end));
        // A simulated lane is mostly in order already, and then needs no copy.
        if bars.clone().map(|bar| key(&bar)).is_sorted() {
            return bars.try_for_each(write);
        }
        let mut bars: Vec<_> = bars.collect();
        bars.sort_by_key(key);
        bars.into_iter().try_for_each(write)
    }

    fn kernel(&mut self, on: TrackId, time: (u64, u64), run: &Run) -> io::Result<()> {
        self.row_threads[run.row as usize] = on.tid;
        let name = &self.kernels[run.kernel as usize];
        self.events.slice(on, "kernel", name, time, Some(run.task))?.arg("block", run.block).close();
        Ok(())
    }

    fn slot(&mut self, on: TrackId, time: (u64, u64), run: &Run) -> io::Result<()> {
        self.events.slice(on, "slot", &self.kernels[run.kernel as usize], time, Some(run.task))?.close();
        Ok(())
    }

    fn item(&mut self, on: TrackId, time: (u64, u64), item: Item) -> io::Result<()> {
        let (trace, events) = (self.trace, &mut self.events);
        let task = item.task(trace).map(|task| trace.tasks[task as usize].id);
        let slice = match item {
            Item::Submit(index) => {
                let name = &self.kernels[trace.tasks[index as usize].kernel as usize];
                events.slice(on, item.paint(trace).name(trace), name, time, task)?
            }
            Item::Execution(index) => {
                self.execution_threads[index as usize] = on.tid;
                let name = &self.kernels
                    [trace.tasks[trace.executions[index as usize].task as usize].kernel as usize];
                let category = match item.paint(trace) {
                    Paint::Kernel(_) => "kernel",
                    paint => paint.name(trace),
                };
                events.slice(on, category, name, time, task)?
            }
            Item::Span(index) => {
                let name = &self.labels[trace.spans[index as usize].label as usize];
                events.slice(on, item.paint(trace).name(trace), name, time, task)?
            }
            Item::Phase(index) => {
                let Phase { kind, count, .. } = trace.simpler.phases[index as usize];
                let name = self.phases.entry(kind).or_insert_with(|| Quoted::new(item.name(trace)));
                let slice = events.slice(on, "phase", name, time, task)?;
                match kind.is_ring_stall() {
                    true if trace.has_fixed_scheduler() => slice,
                    true => slice.arg("ring", count),
                    false => slice.arg("count", count),
                }
            }
            Item::Transfer(index) => {
                self.transfer_threads[index as usize] = on.tid;
                let Transfer { label, bytes, to_rank, .. } = trace.transfers[index as usize];
                events.slice(on, "transfer", &self.labels[label as usize], time, task)?;
                events.arg("bytes", bytes).arg("to_rank", to_rank)
            }
            Item::Row(_) => unreachable!("a core's lane holds runs"),
        };
        slice.close();
        Ok(())
    }

    /// Draws an arrow from each producer's last run to its consumer's first. A task that did not run
    /// passes on the arrow of its latest producer.
    fn dependencies(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let runs = first_and_last_runs(trace);
        let mut last: Vec<Option<Item>> = runs.iter().map(|runs| runs.map(|(_, last)| last)).collect();
        let mut relays: Vec<_> = trace
            .edges
            .iter()
            .filter(|edge| edge.is_dependency() && runs[edge.to as usize].is_none())
            .collect();
        relays.sort_by_key(|edge| edge.to);
        for edge in relays {
            let (from, to) = (edge.from as usize, edge.to as usize);
            last[to] = last[to].into_iter().chain(last[from]).max_by_key(|run| run.interval(trace).end);
        }
        for edge in trace.edges.iter().filter(|edge| edge.kind != EdgeKind::StreamOrder) {
            let (Some(from), Some((to, _))) = (last[edge.from as usize], runs[edge.to as usize]) else {
                continue;
            };
            let (from, mut arrival) = (self.middle(from), self.middle(to));
            // A blocking call or a collective's member starts before what it waits for.
            if matches!(edge.kind, EdgeKind::Event | EdgeKind::Collective)
                && from.1 <= nanos(to.interval(trace).end)
            {
                arrival.1 = arrival.1.max(from.1);
            }
            self.events.arrow(edge.kind.name(), from, arrival)?;
        }
        Ok(())
    }

    /// The middle of a run's slice. An arrow attaches there, since the ends may be shared with neighbours.
    fn middle(&self, run: Item) -> (TrackId, u64) {
        let ((rank, lane), time) = (run.place(self.trace), run.interval(self.trace));
        let tid = match run {
            Item::Row(row) => self.row_threads[row as usize],
            Item::Execution(execution) => self.execution_threads[execution as usize],
            _ => unreachable!("a task runs as rows or as an execution"),
        };
        let pid = Process::of(lane.group(self.trace)).pid(rank);
        (TrackId { pid, tid }, nanos(time.start).midpoint(nanos(time.end)))
    }

    /// An instant on the receiving rank for each transfer, and an arrow to it.
    fn arrivals(&mut self) -> io::Result<()> {
        let mut threads: FxHashMap<u32, TrackId> = FxHashMap::default();
        for (index, transfer) in self.trace.transfers.iter().enumerate() {
            let to = match threads.get(&transfer.to_rank) {
                Some(&thread) => thread,
                None => self.thread(Process::Fabric.pid(transfer.to_rank), "arrivals")?,
            };
            threads.insert(transfer.to_rank, to);
            let (start, end) = (nanos(transfer.start), nanos(transfer.end));
            self.events.slice(to, "arrival", &self.labels[transfer.label as usize], (end, end), None)?;
            self.events.arg("from_rank", transfer.from_rank).close();
            let from =
                TrackId { pid: Process::Fabric.pid(transfer.from_rank), tid: self.transfer_threads[index] };
            self.events.arrow("transfer", (from, start.midpoint(end)), (to, end))?;
        }
        Ok(())
    }

    fn ring_counters(&mut self) -> io::Result<()> {
        let mut rings: FxHashMap<(u16, u8), (String, RingLevel)> = FxHashMap::default();
        for sample in &self.trace.simpler.ring_samples {
            let fresh = || (format!("ring {}", sample.ring), RingLevel::default());
            let (name, level) = rings.entry((sample.rank, sample.ring)).or_insert_with(fresh);
            if std::mem::replace(level, sample.level) != sample.level {
                let on = TrackId { pid: Process::Runtime.pid(sample.rank.into()), tid: 0 };
                self.events.counter(on, name, nanos(sample.at))?;
                self.events.arg("tasks", level.tasks).arg("heap bytes", level.heap);
                self.events.arg("dependencies", level.deps).close();
            }
        }
        Ok(())
    }

    fn core_counters(&mut self) -> io::Result<()> {
        let Trace { rows, tasks, layout, .. } = self.trace;
        // Each start or end is one integer, which sorts quickest: twice its time, plus one for an end.
        let mut counters: BTreeMap<(u32, CoreKind), Vec<u64>> = BTreeMap::new();
        for row in rows {
            let changes = counters.entry((tasks[row.task as usize].rank, layout.kind(row.core))).or_default();
            changes.extend([2 * nanos(row.start), 2 * nanos(row.end.max(row.start)) + 1]);
        }
        for ((rank, kind), mut changes) in counters {
            let on = TrackId { pid: Process::Cores.pid(rank), tid: 0 };
            let name = if layout.unit.is_some() { "cores" } else { layout.kind_name(kind) };
            changes.sort_unstable();
            let mut busy = 0_u64;
            for instant in changes.chunk_by(|a, b| a / 2 == b / 2) {
                let ends: u64 = instant.iter().map(|change| change % 2).sum();
                let starts = instant.len() as u64 - ends;
                if starts != ends {
                    busy = busy + starts - ends;
                    self.events.counter(on, name, instant[0] / 2)?.arg("busy", busy).close();
                }
            }
        }
        Ok(())
    }
}
