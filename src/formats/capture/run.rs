//! One run as a timing file records it, whatever the file's form.

use std::collections::BTreeSet;

use super::cores::Cores;
use super::fields::{Id, word};
use crate::engine::Hertz;
use crate::trace::PhaseKind;

/// An instant on the file's own clock. Files in microseconds are read as picoseconds.
pub(super) type Tick = i64;

pub(super) const PICOSECONDS: Hertz = Hertz(1_000_000_000_000);

pub(super) fn from_us(microseconds: f64) -> Tick {
    (microseconds * 1e6).round() as Tick
}

#[derive(Default)]
pub(super) struct Run {
    /// None where the file is in microseconds, and so counts from upstream's zero already.
    pub clock: Option<Hertz>,
    /// The earliest stamp of a record that is not kept.
    pub earliest: Option<Tick>,
    pub cores: Cores,
    pub platform: Option<String>,
    pub runtime: Option<String>,
    /// The profiler's level, as the file states it.
    pub stated_level: Option<u32>,
    /// Whether the file lists the cores' threads in its metadata, as it does from level 3.
    pub lists_threads: bool,
    pub rows: Vec<CoreRow>,
    /// The names that [`Kernel::Named`] refers to.
    pub names: Vec<String>,
    pub phases: Vec<ThreadPhase>,
    pub submits: Vec<Submit>,
    /// When a scheduler completed each task that ran on no core.
    pub dummies: Vec<(Id, Tick)>,
    /// Producers and consumers, where the timing file names any.
    pub edges: Vec<(Id, Id)>,
    /// Whether those edges were copied from the whole graph.
    pub edges_complete: bool,
    pub notes: Vec<String>,
    /// Kinds of phase that upstream has never written.
    pub unknown_kinds: BTreeSet<String>,
}

pub(super) struct CoreRow {
    pub task: Id,
    /// The core, as the file numbers it.
    pub core: u32,
    /// The row's position among its core's dispatches.
    pub turn: i64,
    pub kernel: Option<Kernel>,
    pub dispatch: Option<Tick>,
    pub receive: Option<Tick>,
    pub start: Tick,
    pub end: Tick,
    pub finish: Option<Tick>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    Id(i64),
    Named(u32),
}

pub(super) struct ThreadPhase {
    /// None for the orchestrator.
    pub thread: Option<u16>,
    pub kind: PhaseKind,
    pub start: Tick,
    pub end: Tick,
    pub count: u32,
}

/// A submit or an allocation, or one step of it.
pub(super) struct Submit {
    pub task: Id,
    pub index: u64,
    /// None where it was timed on the host's clock.
    pub span: Option<(Tick, Tick)>,
}

pub(super) const HOST_BUILD_GRAPH: &str = "host_build_graph";
pub(super) const RUNTIMES: [&str; 2] = [HOST_BUILD_GRAPH, "tensormap_and_ringbuffer"];

impl Run {
    pub fn saw(&mut self, stamp: Tick) {
        if stamp != 0 {
            self.earliest = Some(self.earliest.map_or(stamp, |earliest| earliest.min(stamp)));
        }
    }

    /// Adds a scheduler's record under upstream's name for it. Idling is not kept.
    pub fn phase(
        &mut self,
        thread: u16,
        name: &str,
        (start, end): (Tick, Tick),
        count: u32,
        task: Option<Id>,
    ) {
        self.saw(start);
        let kind = match &*word(name) {
            "complete" => PhaseKind::Complete,
            "dispatch" => PhaseKind::Dispatch,
            "release" => PhaseKind::Release,
            "dummy" => PhaseKind::Dummy,
            "wire" => PhaseKind::Wire,
            "drain" => PhaseKind::Drain,
            "async_poll" => PhaseKind::AsyncPoll,
            "early_dispatch" | "prestage" => PhaseKind::EarlyDispatch,
            "resolve" | "resolve_standalone" | "fanout" => PhaseKind::Resolve,
            "dummy_task" | "predicated_skip" => return self.dummies.extend(task.map(|task| (task, end))),
            "idle" | "poll" | "drain_prepare" | "drain_publish" => return,
            "graph_prepare" | "scan" | "early_ready" => PhaseKind::Other,
            unknown => {
                self.unknown_kinds.insert(unknown.to_owned());
                PhaseKind::Other
            }
        };
        self.phases.push(ThreadPhase { thread: Some(thread), kind, start, end, count });
    }

    /// Adds an orchestrator's record. Closing a scope belongs to no task.
    pub fn submit(&mut self, step: &str, task: Option<Id>, index: u64, span: Option<(Tick, Tick)>) {
        match (task.filter(|&task| task != Id::NONE && word(step) != "orch_scope_end"), span) {
            (Some(task), _) => self.submits.push(Submit { task, index, span }),
            (None, Some((start, end))) => {
                self.phases.push(ThreadPhase { thread: None, kind: PhaseKind::Other, start, end, count: 0 });
            }
            (None, None) => {}
        }
    }

    /// The stated level, or the lowest that writes all that the file has, if that is higher. People cut
    /// records out of a large file and lower its level to match.
    pub fn profiler_level(&self) -> Option<u32> {
        let has_phases = self.lists_threads || self.phases.iter().any(|phase| phase.thread.is_some());
        let signs = [
            !self.rows.is_empty(),
            self.rows.iter().any(|row| row.finish.is_some()),
            has_phases,
            self.submits.iter().any(|submit| submit.span.is_some()),
        ];
        let shown = (1..).zip(signs).filter(|&(_, is_seen)| is_seen).map(|(level, _)| level).max()?;
        Some(shown.max(self.stated_level.unwrap_or(0)))
    }

    /// Its notes, and one for each word in the file that means nothing here.
    pub fn all_notes(&self) -> Vec<String> {
        const SHOWN: usize = 4;
        let mut notes = self.notes.clone();
        if let Some((stated, level)) = self.stated_level.zip(self.profiler_level()).filter(|(a, b)| a != b) {
            notes.push(format!(
                "the file says profiler level {stated}, and is taken for level {level} by its records"
            ));
        }
        if !self.unknown_kinds.is_empty() {
            let kinds: Vec<String> =
                self.unknown_kinds.iter().take(SHOWN).map(|kind| format!("`{kind}`")).collect();
            notes.push(format!(
                "scheduler phases of an unknown kind, such as {}, count as other work",
                kinds.join(", ")
            ));
        }
        if let Some(runtime) = self.runtime.as_deref().filter(|runtime| !RUNTIMES.contains(runtime)) {
            notes.push(format!("the runtime `{runtime}` is unknown, so a replay uses the model's own"));
        }
        let is_known = |platform: &&str| platform.starts_with("a2a3") || platform.starts_with("a5");
        if let Some(platform) = self.platform.as_deref().filter(|platform| !is_known(platform)) {
            notes.push(format!("the platform `{platform}` is unknown, and is taken for a2a3"));
        }
        notes
    }

    /// Upstream's zero: the earliest stamp of any stream.
    pub fn zero(&self) -> Tick {
        let rows = self.rows.iter().flat_map(|row| [Some(row.start), row.dispatch, row.receive]).flatten();
        let submits = self.submits.iter().filter_map(|submit| Some(submit.span?.0));
        let others = self.phases.iter().map(|phase| phase.start).chain(submits).filter(|&stamp| stamp != 0);
        rows.chain(others).chain(self.earliest).chain(self.clock.is_none().then_some(0)).min().unwrap_or(0)
    }
}
