//! Where in its tensors a block copies. Blocks that differ in nothing else share a plan, but not these.

use std::rc::Rc;

use crate::device::kernels::block::Block;
use crate::model::Space;
use crate::workload::Inset;
use crate::workload::body::{Base, Operand, Operation};

/// For each copy of a tensor, core by core and in the order of the steps: the argument's position, and the slice of it.
pub(super) type Regions = Rc<[(usize, Inset)]>;

/// The operand of a step that the memory serves from a tensor, and the position of that argument.
#[inline]
pub(super) fn tensor_operand(operation: &Operation) -> Option<(usize, &Operand)> {
    let operand = match operation {
        Operation::Copy(copy) if copy.from.space != Space::Gm => &copy.to,
        Operation::Copy(copy) => &copy.from,
        Operation::Push(_, from) => from,
        _ => return None,
    };
    match operand.base {
        Base::Argument(argument) => Some((argument, operand)),
        Base::Buffer(_) => None,
    }
}

/// Walks a block's code for its regions alone. It is none if a step would fail, or if the regions do not have
/// the `sizes` of those in its plan.
pub(super) fn find(block: &Block, sizes: &[u64]) -> Option<Regions> {
    let mut regions = Vec::with_capacity(sizes.len());
    for mut lane in block.body.parts.iter().filter_map(|part| super::only_lane(block, part)) {
        while let Some(step) = lane.walker.next(&lane.role.code).ok()? {
            let Some((argument, operand)) = tensor_operand(&step.operation) else { continue };
            let whole = &block.call.args[argument].1;
            let mut slice = *whole;
            operand.narrow(&mut slice, &lane.walker.variables).ok()?;
            (slice.bytes() == *sizes.get(regions.len())?).then_some(())?;
            regions.push((argument, slice.inset_in(whole)));
        }
    }
    Some(regions.into())
}
