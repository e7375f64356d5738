//! The task graph that a program describes, by the runtime's rules of dependency inference.

mod regions;
mod tensor_map;
#[cfg(test)]
mod tests;

use crate::error::Result;
use crate::trace::RINGS;
use crate::workload::{Cursor, Dep, Op, Program, Submit, TaskId};
pub(crate) use regions::{Handle, RegionIndex};
pub(crate) use tensor_map::TensorMap;

/// What [`walk`] shows of one call that a rank's orchestrator makes.
pub(crate) struct Visit<'a> {
    pub op: Op<'a>,
    pub round: u32,
    /// The task of an [`Op::Submit`], or the argument of an [`Op::Access`].
    pub submit: &'a Submit,
    /// Its distinct producers, explicit and inferred.
    pub deps: &'a [Dep],
    /// How many tasks the rank has submitted before this step.
    pub index: u32,
    order: &'a [Vec<u32>; RINGS],
}

impl Visit<'_> {
    /// A task's position in the rank's order of submission.
    pub fn index_of(&self, task: TaskId) -> u32 {
        self.order[task.ring()][task.local() as usize]
    }
}

/// Visits every step of one rank with no clock. Nothing retires, so these are all the edges that
/// any schedule can have: the runtime leaves one out only when its producer is already done.
pub(crate) fn walk(program: &Program, rank: u32, mut visit: impl FnMut(&Visit) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(program, rank);
    let mut order: [Vec<u32>; RINGS] = Default::default();
    let (mut manual, mut index) = (vec![false], 0);
    loop {
        let mut map = TensorMap::default();
        while let Some(op) = cursor.next().map_err(|error| program.error(error))? {
            let round = cursor.round();
            let submit = &mut cursor.submit;
            let inferred = manual.last() == Some(&false);
            match op {
                Op::Submit => {
                    map.add_producers(submit, inferred);
                    map.record(submit, inferred);
                    order[submit.id.ring()].push(index);
                }
                Op::Access { .. } => map.add_writers(submit),
                Op::Open(scope) => manual.push(program.scopes[scope as usize].manual),
                Op::Close => drop(manual.pop()),
                Op::Delay(_) | Op::Abort(..) => {}
            }
            let deps = if matches!(op, Op::Submit | Op::Access { .. }) { &*submit.deps } else { &[] };
            visit(&Visit { op, round, submit, deps, index, order: &order })?;
            match op {
                Op::Submit => index += 1,
                Op::Abort(..) => return Ok(()),
                _ => {}
            }
        }
        if !cursor.next_round() {
            return Ok(());
        }
    }
}
