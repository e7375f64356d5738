//! The orchestrator's work on each task: its recorded time, less its waits.

use super::{Groups, Interval, Phase, PhaseKind, Source, Trace};
use crate::engine::Time;

/// What the orchestrator did from the end of one submit to the end of the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OrchestratorWork {
    /// The program's own code, up to the submit or to a wait before it.
    pub code: Time,
    /// The task whose result it then waited for.
    pub awaited: Option<u32>,
    /// All that followed, without stalls on full rings.
    pub submit: Time,
}

impl Trace {
    /// The orchestrator's work on each task whose submit was recorded.
    ///
    /// A task with no record between two that have one gets no time, as the later one's holds it.
    pub fn orchestrator_work(&self) -> Vec<Option<OrchestratorWork>> {
        let ranks = self.layout.ranks as usize;
        let tasks =
            Groups::new(ranks, self.tasks.iter().enumerate().map(|(index, task)| (task.rank, index as u32)));
        let mut waits = vec![Vec::new(); ranks];
        for phase in self.simpler.phases.iter().filter(|phase| phase.thread.is_none()) {
            if phase.kind == PhaseKind::ScalarWait || phase.kind.is_ring_stall() {
                waits[phase.rank as usize].push(*phase);
            }
        }
        // A capture begins with its first submit, and a simulation with the orchestrator's start-up.
        let first_submit = self.tasks.iter().filter_map(|task| Some(task.submit?.start)).min();
        let start_up = first_submit.filter(|_| self.origin.source == Source::Simulated).unwrap_or_default();
        let mut work = vec![None; self.tasks.len()];
        for (rank, waits) in (0..).zip(&mut waits) {
            waits.sort_by_key(|wait| wait.start);
            self.work_of_rank(rank, tasks.get(rank), waits, start_up, &mut work);
        }
        work
    }

    /// The sum of that work on all ranks, if any submit was recorded.
    pub fn orchestrator_busy(&self) -> Option<Time> {
        self.orchestrator_work()
            .into_iter()
            .flatten()
            .map(|work| work.code + work.submit)
            .reduce(|a, b| a + b)
    }

    fn work_of_rank(
        &self,
        rank: u32,
        tasks: &[u32],
        mut waits: &[Phase],
        start_up: Time,
        work: &mut [Option<OrchestratorWork>],
    ) {
        let completed = |&task: &u32| Some((self.tasks[task as usize].completed?, task));
        let mut completions: Vec<(Time, u32)> = Vec::new();
        if waits.iter().any(|wait| wait.kind == PhaseKind::ScalarWait) {
            completions.extend(tasks.iter().filter_map(completed));
            completions.sort_unstable();
        }
        let rounds = self.simpler.rounds.iter().filter(|round| round.rank == rank);
        let mut round_ends = rounds.map(|round| round.submitted).peekable();
        // The position and the end of the latest recorded submit, and the latest completion so far.
        let (mut previous, mut all_done) = (None::<(usize, Time)>, Time::ZERO);
        for (position, &index) in tasks.iter().enumerate() {
            let task = &self.tasks[index as usize];
            while round_ends.next_if(|&submitted| submitted <= index).is_some() {
                previous = previous.map(|(position, end)| (position, end.max(all_done)));
            }
            all_done = all_done.max(task.completed.unwrap_or_default());
            let Some(submit) = task.submit else { continue };
            let (last, since) = previous.unwrap_or((position, submit.start - start_up));
            for &unrecorded in tasks[last..position].iter().skip(1) {
                work[unrecorded as usize] = Some(OrchestratorWork::default());
            }
            let (own, later) = waits.split_at(waits.partition_point(|wait| wait.start < submit.end));
            let last_wait = own.iter().rfind(|wait| wait.kind == PhaseKind::ScalarWait);
            let awaited = last_wait.and_then(|wait| {
                let done = &completions[..completions.partition_point(|&(at, _)| at <= wait.end)];
                let during = done.iter().rev().take_while(|&&(at, _)| at >= wait.start);
                during.map(|&(_, task)| task).find(|&task| task < index)
            });
            let split = last_wait.map_or(submit.start, |wait| wait.start).max(since);
            let [code, rest] = [(since, split), (split, submit.end)].map(|(start, end)| {
                Interval { start, end }.length()
                    - own.iter().map(|wait| wait.end.min(end) - wait.start.max(start)).sum()
            });
            work[index as usize] = Some(OrchestratorWork { code, awaited, submit: rest });
            (previous, waits) = (Some((position, submit.end.max(since))), later);
        }
    }
}
