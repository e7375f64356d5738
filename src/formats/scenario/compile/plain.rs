//! Plain steps, compiled to what their spelt forms would give.

use std::ops::Range;

use super::Compiler;
use super::submit::by_block;
use crate::engine::Time;
use crate::formats::scenario::expr::Expr;
use crate::formats::scenario::file::Either;
use crate::formats::scenario::plain::{BlockTimes, ID, Plain, PlainSteps, PlainTask, Work};
use crate::formats::scenario::program::{Action, DepStep, Grid, Ids, Scope, SubmitStep, Timing, Variable};
use crate::formats::scenario::syntax::Subscript;
use crate::io::SourceSpan;
use crate::trace::Parts;

impl<'a> Compiler<'a> {
    /// `list` is the place of the list that holds the steps.
    pub(super) fn plain(&mut self, steps: PlainSteps<'a>, list: SourceSpan) {
        for (index, step) in steps.enumerate() {
            let place = self.program.places.index(list, index);
            let action = match step {
                Plain::Task(task) => Action::Submit(Box::new(self.plain_task(&task, place))),
                Plain::Scope(steps) => {
                    self.open(Scope { name: None, manual: false, place });
                    let list = self.key(place, "scope");
                    self.plain(steps, list);
                    Action::Close
                }
            };
            self.program.code.act(action);
        }
    }

    /// Only a range of ids can fail at run time, so nothing else gets a place of its own.
    fn plain_task(&mut self, task: &PlainTask<'a>, place: SourceSpan) -> SubmitStep {
        let (kind, name) = task.work.identity();
        let kernel = self.kernel_number(kind, name);
        let parts = self.program.kernels[kernel as usize].parts;
        let (grid, timing) = match &task.work {
            Work::Allocation => (Grid::Single { early: true }, Timing::None),
            &Work::Dummy { early, .. } => (Grid::Single { early }, Timing::None),
            &Work::Kernel { blocks: ..=1, early, ref time, .. } => {
                (Grid::Single { early }, timing(time, parts, place))
            }
            &Work::Kernel { blocks, sync_start, early, ref time, .. } => {
                let grid =
                    [blocks.into(), sync_start.into(), early.into()].map(|value| Expr::fixed(value, place));
                (Grid::Computed(Box::new(grid)), timing(time, parts, place))
            }
        };
        let mut deps = Vec::with_capacity(task.after.len() + task.wait.len());
        for (key, ranges, retain) in [("after", &task.after, true), ("wait", &task.wait, false)] {
            for nth in 0..ranges.len() {
                let ids = self.plain_ids(key, ranges, nth, place);
                deps.push(DepStep { ids, optional: false, wait: true, retain });
            }
        }
        SubmitStep {
            kind,
            kernel,
            parts,
            id: task.id.map(|id| self.plain_id(id, place)),
            regions: Box::default(),
            new: Box::default(),
            scalars: Box::default(),
            deps: deps.into(),
            grid,
            when: None,
            timing,
            place,
        }
    }

    fn plain_id(&mut self, id: u32, place: SourceSpan) -> Variable {
        Variable { name: self.symbol(ID), indices: Box::new([Expr::fixed(id.into(), place)]), place }
    }

    /// The nth of the ranges that a step lists under `key`.
    fn plain_ids(&mut self, key: &str, ranges: &[Range<u32>], nth: usize, step: SourceSpan) -> Ids {
        let Range { start, end } = ranges[nth];
        if start + 1 == end {
            Ids::One(self.plain_id(start, step))
        } else {
            let list = self.key(step, key);
            let place = if ranges.len() == 1 { list } else { self.program.places.index(list, nth) };
            let [start, end] = [start, end].map(|id| Some(Expr::fixed(id.into(), place)));
            Ids::Ranges(Variable {
                name: self.symbol(ID),
                indices: Box::new([Subscript::Range(start, end)]),
                place,
            })
        }
    }
}

fn timing(time: &Either<BlockTimes, Vec<(usize, BlockTimes)>>, parts: Parts, place: SourceSpan) -> Timing {
    let fixed = |time: &Time| Expr::fixed(time.ps().cast_signed(), place);
    let mut by_core: [Vec<Expr>; 3] = Default::default();
    let mut set = |part: usize, times: &BlockTimes| by_core[part] = times.iter().map(fixed).collect();
    match time {
        Either::Short(times) if times.len() == 1 => return Timing::Same(fixed(&times[0])),
        Either::Short(times) => parts.iter().for_each(|part| set(part, times)),
        Either::Object(cores) => cores.iter().for_each(|(part, times)| set(*part, times)),
    }
    by_block(parts, by_core)
}
