//! A trace, indexed for the questions that an explanation asks.

use super::cover::Cover;
use crate::engine::Time;
use crate::trace::{BlockExecution, CoreKind, Interval, Shape, Trace};

pub(super) const KINDS: [CoreKind; 2] = [CoreKind::Aic, CoreKind::Aiv];

/// Numbers sorted into groups, in one allocation.
pub(super) struct Groups {
    starts: Vec<u32>,
    members: Vec<u32>,
}

impl Groups {
    /// From pairs of group and member. Members keep their order.
    pub fn new(groups: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Groups {
        let mut starts = vec![0; groups + 2];
        pairs.clone().for_each(|(group, _)| starts[group as usize + 2] += 1);
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut members = vec![0; starts[groups + 1] as usize];
        for (group, member) in pairs {
            let next = &mut starts[group as usize + 1];
            members[*next as usize] = member;
            *next += 1;
        }
        Groups { starts, members }
    }

    pub fn of(&self, group: u32) -> &[u32] {
        &self.members[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }

    /// Orders the members of each group.
    pub fn sorted_by<K: Ord>(mut self, key: impl Fn(usize) -> K) -> Groups {
        for ends in self.starts.windows(2) {
            self.members[ends[0] as usize..ends[1] as usize].sort_by_key(|&member| key(member as usize));
        }
        self
    }
}

pub(super) struct Schedule<'a> {
    pub trace: &'a Trace,
    /// By task.
    pub producers: Groups,
    /// In order of their blocks.
    by_task: Groups,
    /// By rank and core, in time order.
    by_core: Groups,
    /// By rank, in time order.
    rounds: Groups,
    /// When each task had been handed over and its producers were known to be done.
    pub ready: Vec<Time>,
    /// When each task was known to be done; none if it never was.
    pub known: Vec<Option<Time>>,
    /// For each rank, when a core or a cluster that suits each [`Shape`] had nothing to run.
    vacant: Vec<[Cover; 3]>,
}

impl<'a> Schedule<'a> {
    pub fn new(trace: &'a Trace) -> Schedule<'a> {
        let Trace { tasks, rows, rounds, layout, .. } = trace;
        let numbered = rows.iter().zip(0..);
        let lane = |row: &BlockExecution| tasks[row.task as usize].rank * layout.cores() + row.core;
        let lanes = layout.ranks as usize * layout.cores() as usize;
        let mut schedule = Schedule {
            trace,
            producers: Groups::new(tasks.len(), trace.edges.iter().map(|edge| (edge.to, edge.from))),
            by_task: Groups::new(tasks.len(), numbered.clone().map(|(row, index)| (row.task, index)))
                .sorted_by(|row| rows[row].block),
            by_core: Groups::new(lanes, numbered.map(|(row, index)| (lane(row), index)))
                .sorted_by(|row| (rows[row].start, rows[row].end)),
            rounds: Groups::new(layout.ranks as usize, rounds.iter().map(|round| round.rank).zip(0..)),
            ready: Vec::with_capacity(tasks.len()),
            known: Vec::with_capacity(tasks.len()),
            vacant: Vec::new(),
        };
        for (index, task) in (0..).zip(tasks) {
            let producers = schedule.producers.of(index).iter().filter_map(|&from| schedule.released(from));
            let ready = producers.chain(schedule.handed_over(index)).max().unwrap_or_default();
            let noticed =
                schedule.rows_of(index).map(|row| row.finish.unwrap_or_default().max(row.end)).max();
            schedule.ready.push(ready);
            schedule.known.push(noticed.max(task.completed));
        }
        schedule.vacant = (0..layout.ranks).map(|rank| schedule.vacancies(rank)).collect();
        schedule
    }

    /// A task's round, as an index into the trace's, if rounds were recorded.
    pub fn round_of(&self, task: u32) -> Option<usize> {
        let rounds = self.rounds.of(self.trace.tasks[task as usize].rank);
        let earlier = rounds.partition_point(|&round| self.trace.rounds[round as usize].submitted <= task);
        rounds.get(earlier).map(|&round| round as usize)
    }

    /// When the orchestrator let the schedulers have a task: as its submit ended, or its whole round's.
    pub fn handed_over(&self, task: u32) -> Option<Time> {
        let submitted = self.trace.tasks[task as usize].submit.map(|submit| submit.end);
        let round = self.round_of(task).map(|round| &self.trace.rounds[round]);
        submitted.max(round.filter(|round| round.serial).map(|round| round.orchestrated))
    }

    /// When a task stopped holding up its consumers. One with no times of its own takes none.
    pub fn released(&self, task: u32) -> Option<Time> {
        let ready = Some(self.ready[task as usize]).filter(|&ready| ready > Time::ZERO);
        self.known[task as usize].or(ready)
    }

    pub fn rows_of(&self, task: u32) -> impl Iterator<Item = &'a BlockExecution> + Clone {
        self.by_task.of(task).iter().map(|&row| &self.trace.rows[row as usize])
    }

    /// The rows of a row's block, itself among them.
    pub fn block_of(&self, row: &BlockExecution) -> impl Iterator<Item = &'a BlockExecution> {
        let (own, rows, block) = (self.by_task.of(row.task), &self.trace.rows, row.block);
        let first = own.partition_point(|&other| rows[other as usize].block < block);
        own[first..].iter().map(|&other| &rows[other as usize]).take_while(move |other| other.block == block)
    }

    pub fn rank(&self, row: &BlockExecution) -> u32 {
        self.trace.tasks[row.task as usize].rank
    }

    pub fn cores(&self, kind: CoreKind) -> std::ops::Range<u32> {
        let layout = &self.trace.layout;
        if kind == CoreKind::Aic { 0..layout.clusters } else { layout.clusters..layout.cores() }
    }

    fn lane(&self, rank: u32, core: u32) -> &[u32] {
        self.by_core.of(rank * self.trace.layout.cores() + core)
    }

    /// A core's rows, each with the end of the one before it.
    pub fn turns(&self, rank: u32, core: u32) -> impl Iterator<Item = (&'a BlockExecution, Option<Time>)> {
        let rows = self.lane(rank, core).iter().map(|&row| &self.trace.rows[row as usize]);
        rows.scan(None, |previous, row| Some((row, previous.replace(row.end))))
    }

    /// The rows of every core of a kind.
    pub fn pool(&self, rank: u32, kind: CoreKind) -> impl Iterator<Item = &'a BlockExecution> {
        self.cores(kind).flat_map(move |core| self.turns(rank, core).map(|(row, _)| row))
    }

    /// A core's rows that started before `instant`, the latest first.
    pub fn before(&self, rank: u32, core: u32, instant: Time) -> impl Iterator<Item = &'a BlockExecution> {
        let (lane, rows) = (self.lane(rank, core), &self.trace.rows);
        let begun = lane.partition_point(|&row| rows[row as usize].start < instant);
        lane[..begun].iter().rev().map(|&row| &rows[row as usize])
    }

    /// When some other place could have taken this row's block at once.
    pub fn vacant_for(&self, row: &BlockExecution) -> &Cover {
        let task = &self.trace.tasks[row.task as usize];
        let pool =
            if task.parts.shape() == Shape::Mix { 2 } else { self.trace.layout.kind(row.core) as usize };
        &self.vacant[task.rank as usize][pool]
    }

    fn vacancies(&self, rank: u32) -> [Cover; 3] {
        let layout = &self.trace.layout;
        let held = |core: u32| {
            self.turns(rank, core).map(|(row, previous)| {
                let posted = row.dispatch.unwrap_or(row.start).min(row.start);
                Interval { start: posted.max(previous.unwrap_or_default()), end: row.end }
            })
        };
        let [aic, aiv] =
            KINDS.map(|kind| Cover::at_least(layout.count(kind), self.cores(kind).flat_map(held)).not());
        let mixes = |row: &BlockExecution| self.trace.tasks[row.task as usize].parts.shape() == Shape::Mix;
        if layout.unit.is_some() || !KINDS.iter().any(|&kind| self.pool(rank, kind).any(mixes)) {
            return [aic, aiv, Cover::default()];
        }
        let cluster = |cluster| Cover::any((0..3).flat_map(|part| held(layout.core(cluster, part))));
        let clusters = (0..layout.clusters).flat_map(|index| cluster(index).stretches().to_vec());
        [aic, aiv, Cover::at_least(layout.clusters, clusters).not()]
    }
}
