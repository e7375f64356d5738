//! A run as a trace for ui.perfetto.dev, with dependency arrows and counters.

mod events;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::mpsc::{self, SyncSender};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::item::{Item, Lane, by_lane};
use super::levels::Levels;
use crate::trace::{CoreKind, Interval, RingLevel, Trace, task_label};
use events::{Events, Thread, nanos};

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

    fn name(self) -> &'static str {
        ["Runtime", "Cores", "Dispatch to finish", "Engines and links"][self as usize]
    }
}

/// One thread spells the events while this one writes them: a long run makes a gigabyte.
pub(super) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let (sender, pieces) = mpsc::sync_channel(8);
    std::thread::scope(|scope| {
        let spelling = scope.spawn(|| spell(trace, sender));
        pieces.into_iter().try_for_each(|piece| out.write_all(&piece))?;
        spelling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn spell(trace: &Trace, out: SyncSender<Vec<u8>>) -> io::Result<()> {
    let about = json!({"workload": trace.name, "origin": trace.origin, "notes": trace.notes});
    let mut export = Export {
        trace,
        events: Events::new(out, &about),
        threads: 0,
        row_threads: vec![0; trace.rows.len()],
        transfer_threads: vec![0; trace.transfers.len()],
    };
    export.name_processes()?;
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
    threads: u32,
    /// Where each row and transfer was put, for the arrows.
    row_threads: Vec<u32>,
    transfer_threads: Vec<u32>,
}

impl Export<'_> {
    fn name_processes(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let fabric = !trace.transfers.is_empty() || trace.tracks.iter().any(|track| track.core.is_none());
        let processes = [Process::Runtime, Process::Cores, Process::Slots].into_iter();
        for process in processes.chain(fabric.then_some(Process::Fabric)) {
            for rank in 0..trace.layout.ranks {
                let name = match trace.layout.ranks {
                    1 => process.name().to_owned(),
                    _ => format!("Rank {rank}: {}", process.name()),
                };
                self.events.name("process", Thread { pid: process.pid(rank), tid: 0 }, &name)?;
            }
        }
        Ok(())
    }

    fn thread(&mut self, pid: u32, name: &str) -> io::Result<Thread> {
        self.threads += 1;
        let thread = Thread { pid, tid: self.threads };
        self.events.name("thread", thread, name)?;
        Ok(thread)
    }

    fn lanes(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for ((rank, lane), items) in by_lane(trace, Item::all(trace)) {
            let (process, name) = match (lane, lane.core(trace)) {
                (Lane::Orchestrator | Lane::Thread(_), _) => (Process::Runtime, lane.name(trace)),
                (Lane::Track(_), Some(core)) => {
                    (Process::Cores, format!("{} {}", trace.layout.core_name(core), lane.name(trace)))
                }
                (_, Some(_)) => (Process::Cores, lane.name(trace)),
                (_, None) => (Process::Fabric, lane.name(trace)),
            };
            self.lane(rank, process, &name, items.iter().map(|&item| (item.interval(trace), item)))?;
            let held = items.iter().filter_map(|&item| {
                let Item::Row(row) = item else { return None };
                let row = &trace.rows[row as usize];
                Some((Interval { start: row.dispatch?, end: row.finish?.max(row.dispatch?) }, item))
            });
            self.lane(rank, Process::Slots, &name, held)?;
        }
        Ok(())
    }

    /// Perfetto drops a slice that partly overlaps another, so those go to tracks of their own.
    fn lane(
        &mut self,
        rank: u32,
        process: Process,
        name: &str,
        bars: impl Iterator<Item = (Interval, Item)>,
    ) -> io::Result<()> {
        let is_nested = |item| matches!(item, Item::Phase(_)) && item.paint(self.trace).is_nested();
        let mut bars: Vec<_> =
            bars.map(|(at, item)| (nanos(at.start), is_nested(item), nanos(at.end), item)).collect();
        bars.sort_by_key(|&(start, nested, end, _)| (start, nested, Reverse(end)));
        let mut threads: Vec<Thread> = Vec::new();
        let mut tracks = Levels::default();
        let trace = self.trace;
        for bars in bars.chunks(64) {
            // A lane's tasks lie far apart in memory. Looking several up at once overlaps the cache misses.
            let look_up =
                |item: Item| (item.name(trace), item.task(trace).map(|task| trace.tasks[task as usize].id));
            let names: Vec<_> = bars.iter().map(|bar| look_up(bar.3)).collect();
            for (&(start, nested, end, item), names) in bars.iter().zip(names) {
                let track = tracks.place(start, end, nested);
                if track == threads.len() {
                    let name = if track == 0 { name.to_owned() } else { format!("{name} ({})", track + 1) };
                    threads.push(self.thread(process.pid(rank), &name)?);
                }
                self.slice(threads[track], process, item, names, start..end)?;
            }
        }
        Ok(())
    }

    fn slice(
        &mut self,
        on: Thread,
        process: Process,
        item: Item,
        (name, task): (&str, Option<u64>),
        time: Range<u64>,
    ) -> io::Result<()> {
        let trace = self.trace;
        let category = match item {
            Item::Row(_) if process == Process::Slots => "slot",
            Item::Row(_) => "kernel",
            Item::Phase(_) => "phase",
            Item::Transfer(_) => "transfer",
            Item::Submit(_) | Item::Span(_) => item.paint(trace).name(trace),
        };
        self.events.slice(on, category, name, time.start, time.end)?;
        if let Some(task) = task {
            self.events.arg("task", task_label(task))?;
        }
        match item {
            Item::Row(row) if process == Process::Cores => {
                self.row_threads[row as usize] = on.tid;
                self.events.arg("block", trace.rows[row as usize].block)?;
            }
            Item::Phase(phase) => {
                let phase = &trace.phases[phase as usize];
                self.events.arg(if phase.kind.is_ring_stall() { "ring" } else { "count" }, phase.count)?;
            }
            Item::Transfer(transfer) => {
                self.transfer_threads[transfer as usize] = on.tid;
                self.events.arg("bytes", trace.transfers[transfer as usize].bytes)?;
                self.events.arg("to_rank", trace.transfers[transfer as usize].to_rank)?;
            }
            _ => {}
        }
        self.events.close();
        Ok(())
    }

    /// From each producer's last row to its consumer's first. A task that ran on no core passes
    /// on the arrow of its latest producer.
    fn dependencies(&mut self) -> io::Result<()> {
        let Trace { rows, tasks, edges, .. } = self.trace;
        let start = |row: &u32| rows[*row as usize].start;
        let end = |row: &u32| rows[*row as usize].end;
        let (mut first, mut last) = (vec![None; tasks.len()], vec![None; tasks.len()]);
        for (index, row) in (0..).zip(rows) {
            let task = row.task as usize;
            first[task] = first[task].into_iter().chain([index]).min_by_key(start);
            last[task] = last[task].into_iter().chain([index]).max_by_key(end);
        }
        let mut relays: Vec<_> = edges.iter().filter(|edge| first[edge.to as usize].is_none()).collect();
        relays.sort_by_key(|edge| edge.to);
        for edge in relays {
            let (from, to) = (edge.from as usize, edge.to as usize);
            last[to] = last[to].into_iter().chain(last[from]).max_by_key(end);
        }
        // The middle of a slice, since its ends may be shared with its neighbours.
        let middle = |index: u32| {
            let row = &rows[index as usize];
            let pid = Process::Cores.pid(tasks[row.task as usize].rank);
            (Thread { pid, tid: self.row_threads[index as usize] }, nanos(row.start).midpoint(nanos(row.end)))
        };
        for edge in edges {
            if let (Some(from), Some(to)) = (last[edge.from as usize], first[edge.to as usize]) {
                self.events.arrow("dependency", middle(from), middle(to))?;
            }
        }
        Ok(())
    }

    /// An instant on the receiving rank for each transfer, and an arrow to it.
    fn arrivals(&mut self) -> io::Result<()> {
        let mut threads: FxHashMap<u32, Thread> = FxHashMap::default();
        for (index, transfer) in self.trace.transfers.iter().enumerate() {
            let to = match threads.get(&transfer.to_rank) {
                Some(&thread) => thread,
                None => self.thread(Process::Fabric.pid(transfer.to_rank), "arrivals")?,
            };
            threads.insert(transfer.to_rank, to);
            let (start, end) = (nanos(transfer.start), nanos(transfer.end));
            self.events.slice(to, "arrival", &self.trace.labels[transfer.label as usize], end, end)?;
            self.events.arg("from_rank", transfer.from_rank)?;
            self.events.close();
            let from =
                Thread { pid: Process::Fabric.pid(transfer.from_rank), tid: self.transfer_threads[index] };
            self.events.arrow("transfer", (from, start.midpoint(end)), (to, end))?;
        }
        Ok(())
    }

    fn ring_counters(&mut self) -> io::Result<()> {
        let mut rings: FxHashMap<(u16, u8), (String, RingLevel)> = FxHashMap::default();
        for sample in &self.trace.ring_samples {
            let fresh = || (format!("ring {}", sample.ring), RingLevel::default());
            let (name, level) = rings.entry((sample.rank, sample.ring)).or_insert_with(fresh);
            if std::mem::replace(level, sample.level) != sample.level {
                let on = Thread { pid: Process::Runtime.pid(sample.rank.into()), tid: 0 };
                self.events.counter(on, name, nanos(sample.at))?;
                self.events.arg("tasks", level.tasks)?;
                self.events.arg("heap bytes", level.heap)?;
                self.events.arg("dependencies", level.deps)?;
                self.events.close();
            }
        }
        Ok(())
    }

    fn core_counters(&mut self) -> io::Result<()> {
        let Trace { rows, tasks, layout, .. } = self.trace;
        let mut changes: Vec<(u32, CoreKind, u64, i8)> = Vec::with_capacity(2 * rows.len());
        for row in rows {
            let (rank, kind) = (tasks[row.task as usize].rank, layout.kind(row.core));
            changes.extend([(rank, kind, nanos(row.start), 1), (rank, kind, nanos(row.end), -1)]);
        }
        changes.sort_unstable();
        // Every start has its end, so the count is back at zero when the next counter begins.
        let mut busy = 0;
        for instant in changes.chunk_by(|a, b| (a.0, a.1, a.2) == (b.0, b.1, b.2)) {
            let (rank, kind, at, _) = instant[0];
            let change: i64 = instant.iter().map(|change| i64::from(change.3)).sum();
            busy += change;
            if change != 0 {
                let name = if layout.unit.is_some() { "cores" } else { layout.kind_name(kind) };
                self.events.counter(Thread { pid: Process::Cores.pid(rank), tid: 0 }, name, at)?;
                self.events.arg("busy", busy)?;
                self.events.close();
            }
        }
        Ok(())
    }
}
