//! Suggesting a repair. Each candidate is tried on a copy, so what is suggested is known to work.

use super::file::SYNC;
use super::rules::{Failure, Issued, LOOPS, Unrolled};
use super::{Counter, Loop, Op, Schedule, TableRow};

pub(super) struct Fix {
    pub words: String,
    pub mended: Schedule,
}

impl Unrolled<'_> {
    /// Chooses the edit that makes this read safe and leaves the fewest others unsafe. Ties go to the
    /// mildest.
    pub fn fix(&self, failure: &Failure) -> Option<Fix> {
        let candidates =
            [self.retune_tail(failure), self.tighten(failure), self.insert(failure), self.hoist(failure)];
        let tried = candidates.into_iter().flatten().filter_map(|fix| {
            let mended = Unrolled::new(&fix.mended);
            let left = mended.failures();
            let is_mended = left.iter().all(|other| mended.identity(other) != self.identity(failure));
            is_mended.then_some((left.len(), fix))
        });
        let (left, fix) = tried.min_by_key(|(left, _)| *left)?;
        let more = if left == 0 { "" } else { "; then check again, as other reads fail too" };
        Some(Fix { words: fix.words + more, ..fix })
    }

    /// Names a failing read in a way that no edit changes.
    fn identity(&self, failure: &Failure) -> (usize, Op, Option<usize>) {
        let Issued { lap, instruction } = self.all[failure.read];
        (lap, instruction.op, instruction.entry.map(|(_, place)| place))
    }

    fn edit(&self, words: String, change: impl FnOnce(&mut Schedule)) -> Fix {
        let mut mended = self.schedule.clone();
        change(&mut mended);
        Fix { words, mended }
    }

    /// A failure that only the tail loops have comes from the reads that they drop.
    fn retune_tail(&self, failure: &Failure) -> Vec<Fix> {
        let loads = self
            .all
            .iter()
            .filter(|issued| issued.lap == 0 && issued.instruction.op.counter() == Some(Counter::Global));
        let loads = loads.count() as u32;
        match (failure.counter, LOOPS[self.all[failure.consumer].lap]) {
            (Counter::Local, Loop::NoLocalLoad) => vec![self.edit(
                "set `nll_zero_dscnt`: the NLL loop drops LRA1 and LRB1, which its `dscnt` waits count on".to_owned(),
                |schedule| schedule.nll_zero_dscnt = true,
            )],
            (Counter::Global, Loop::NoGlobalLoad) => vec![self.edit(
                format!("set `ngl_shift` and `nll_shift` to {loads}, the loads per iteration that the tail loops drop"),
                |schedule| (schedule.ngl_shift, schedule.nll_shift) = (loads, loads),
            )],
            _ => Vec::new(),
        }
    }

    /// The counts with which a wait before `at` would cover the read: the loosest, and then zero.
    fn counts(&self, failure: &Failure, at: usize) -> [u32; 2] {
        let between = self.all.get(failure.read + 1..at).unwrap_or_default();
        [
            between.iter().filter(|issued| issued.instruction.op.counter() == Some(failure.counter)).count()
                as u32,
            0,
        ]
    }

    /// Lowers the count of the last wait that comes soon enough.
    fn tighten(&self, failure: &Failure) -> Vec<Fix> {
        let op = |at: usize| self.all[at].instruction.op;
        let last_barrier = (failure.read..failure.consumer).rfind(|&at| op(at) == Op::Barrier);
        let deadline =
            if failure.counter == Counter::Global { last_barrier.unwrap_or(0) } else { failure.consumer };
        let Some(at) = (failure.read..deadline).rfind(|&at| matches!(op(at), Op::Wait(_))) else {
            return Vec::new();
        };
        let wait = self.all[at].instruction;
        let fix = |count| {
            let (row, place) = wait.entry?;
            let words = format!(
                "set `{}` to {count} in the wait at {} (`sync` item {place})",
                failure.counter.name(),
                wait.index
            );
            Some(self.edit(words, |schedule| {
                if let Op::Wait(counts) = &mut schedule.rows[row].entries[place].1 {
                    counts[failure.counter as usize] = Some(count);
                }
            }))
        };
        self.counts(failure, at).into_iter().filter_map(fix).collect()
    }

    /// Adds a barrier, a wait or both, as late as they can be.
    fn insert(&self, failure: &Failure) -> Vec<Fix> {
        let needed = self.all[failure.consumer].instruction.index;
        let before = if needed > 0 { needed - 1 } else { -1 };
        let shared = failure.counter == Counter::Global;
        let mut additions = Vec::from_iter(shared.then(|| ("a barrier".to_owned(), vec![Op::Barrier])));
        for count in self.counts(failure, failure.consumer) {
            let words = format!(
                "a wait with `{}` {count}{}",
                failure.counter.name(),
                if shared { " and then a barrier" } else { "" }
            );
            additions.push((
                words,
                [Op::wait_on(failure.counter, count)]
                    .into_iter()
                    .chain(shared.then_some(Op::Barrier))
                    .collect(),
            ));
        }
        let indices = [needed, before, if needed > 0 { before } else { self.schedule.mfmas - 1 }];
        let at = |(words, ops): &(String, Vec<Op>), index| {
            self.edit(format!("add {words} at {index}"), |schedule| schedule.add_sync(index, ops))
        };
        additions.iter().flat_map(|addition| indices.map(|index| at(addition, index))).collect()
    }

    /// No wait helps a read that is issued too close to its user, or after it.
    fn hoist(&self, failure: &Failure) -> Vec<Fix> {
        let (read, needed) =
            (self.all[failure.read].instruction, self.all[failure.consumer].instruction.index);
        let Some((row, place)) = read.entry.filter(|_| failure.counter == Counter::Local && needed > 0)
        else {
            return Vec::new();
        };
        let earliest = place
            .checked_sub(1)
            .map_or(-1, |before| self.schedule.rows[row].entries[before].0)
            .min(needed - 2);
        let words = format!("move that {} to {earliest}", self.row_name(failure.read));
        let moved = self.edit(words, |schedule| schedule.rows[row].entries[place].0 = earliest);
        let mut waited = Fix {
            words: format!("{}, and add a wait with `dscnt` 0 at {}", moved.words, needed - 1),
            mended: moved.mended.clone(),
        };
        waited.mended.add_sync(needed - 1, &[Op::wait_on(Counter::Local, 0)]);
        vec![moved, waited]
    }
}

impl Schedule {
    fn add_sync(&mut self, index: i64, ops: &[Op]) {
        let row = self.rows.iter().position(|row| row.name == SYNC).unwrap_or_else(|| {
            self.rows.insert(0, TableRow { name: SYNC.to_owned(), entries: Vec::new() });
            0
        });
        let entries = &mut self.rows[row].entries;
        let after = entries.partition_point(|entry| entry.0 <= index);
        entries.splice(after..after, ops.iter().map(|&op| (index, op)));
    }
}
