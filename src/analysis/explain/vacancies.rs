//! When a core that would have suited a block had nothing to run.

use crate::trace::{BlockExecution, CoreKind, Interval, IntervalSet, Shape, TraceIndex};

pub(super) struct Vacancies<'a> {
    index: &'a TraceIndex<'a>,
    /// For each rank: when a cube core, a vector core, and a whole cluster had nothing to run.
    ranks: Vec<[IntervalSet; 3]>,
}

impl<'a> Vacancies<'a> {
    pub fn new(index: &'a TraceIndex<'a>) -> Vacancies<'a> {
        Vacancies { index, ranks: (0..index.trace.layout.ranks).map(|rank| of_rank(index, rank)).collect() }
    }

    /// When some other core or cluster could have taken this row's block at once.
    pub fn for_row(&self, row: &BlockExecution) -> &IntervalSet {
        let trace = self.index.trace;
        let task = &trace.tasks[row.task as usize];
        let pool = if task.parts.shape() == Shape::Mix { 2 } else { trace.layout.kind(row.core) as usize };
        &self.ranks[task.rank as usize][pool]
    }
}

fn of_rank(index: &TraceIndex, rank: u32) -> [IntervalSet; 3] {
    let layout = &index.trace.layout;
    let held = |core: u32| {
        index.turns(rank, core).map(|(row, previous)| {
            let posted = row.dispatch.unwrap_or(row.start).min(row.start);
            Interval { start: posted.max(previous.unwrap_or_default()), end: row.end }
        })
    };
    let [aic, aiv] = CoreKind::ALL
        .map(|kind| IntervalSet::at_least(layout.count(kind), layout.cores_of(kind).flat_map(held)).not());
    let mixes = |row: &BlockExecution| index.trace.tasks[row.task as usize].parts.shape() == Shape::Mix;
    if layout.unit.is_some() || !CoreKind::ALL.iter().any(|&kind| index.rows_on_kind(rank, kind).any(mixes)) {
        return [aic, aiv, IntervalSet::default()];
    }
    let cluster = |cluster| IntervalSet::union((0..3).flat_map(|part| held(layout.core(cluster, part))));
    let clusters = (0..layout.clusters).flat_map(|number| cluster(number).stretches().to_vec());
    [aic, aiv, IntervalSet::at_least(layout.clusters, clusters).not()]
}
