//! How many values a run would keep, worked out before it makes any.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::engine::units::count;
use crate::io::SourceSpan;
use crate::workload::body::fabric::FabricOp;
use crate::workload::body::{Base, Call, Operand, Operation};
use crate::workload::graph;
use crate::workload::{Durations, MAX_ELEMENTS, Op, Program, ProgramError, View};

/// How many steps of kernels are looked through. What comes later is refused when it is reached.
const MAX_STEPS: u64 = 1 << 22;

/// How many elements the whole of a region's tensor or buffer has.
pub(super) fn whole_length(view: &View) -> u64 {
    view.axes().iter().map(|axis| u64::from(axis.size)).product()
}

pub(super) fn too_many(name: &str, place: SourceSpan) -> ProgramError {
    let limit = count(MAX_ELEMENTS);
    let cause = format!(
        "with `{name}`, the run keeps more than the limit of {limit} values; make it smaller, or drop `init`, `expect` and `--dump`"
    );
    ProgramError::limit(place, cause)
}

/// Refuses a run whose tensors hold too many values: those that are given, expected or `dumped`,
/// and those that kernels move.
pub(super) fn check(program: &Program, dumped: &[usize]) -> Result<(), ProgramError> {
    let lengths = program.tensors.iter().map(|tensor| u128::from(whole_length(&tensor.view)));
    if lengths.sum::<u128>() * u128::from(program.ranks) <= MAX_ELEMENTS.into() {
        return Ok(());
    }
    let mut named: Vec<_> = dumped.iter().map(|&tensor| (tensor, SourceSpan::ROOT)).collect();
    for contents in program.init.iter().chain(&program.expect) {
        named
            .extend([&contents.tensor].into_iter().chain(&contents.inputs).map(|&one| (one, contents.place)));
    }
    let mut footprint = Footprint { lengths: FxHashMap::default(), total: 0, steps: MAX_STEPS, excess: None };
    for rank in 0..program.ranks {
        for &(tensor, place) in &named {
            let tensor = &program.tensors[tensor];
            footprint.add(rank, program.symbol(tensor.name), &tensor.view, place);
        }
    }
    for rank in 0..program.ranks {
        if footprint.excess.is_some() || footprint.steps == 0 {
            break;
        }
        // The run reports an error in the program, when it gets there.
        let _ = graph::walk(program, rank, |step| {
            if let (Op::Submit, Durations::Body(call)) = (step.op, &step.submit.durations) {
                footprint.add_task(program, rank, call);
            }
            Ok(())
        });
    }
    footprint.excess.map_or(Ok(()), Err)
}

struct Footprint {
    /// By rank and buffer.
    lengths: FxHashMap<(u32, u64), u64>,
    total: u64,
    /// How many more steps the search may look at.
    steps: u64,
    /// The first use that passed the limit.
    excess: Option<ProgramError>,
}

impl Footprint {
    fn add(&mut self, rank: u32, name: &str, view: &View, place: SourceSpan) {
        let length = self.lengths.entry((rank, view.buffer)).or_default();
        let more = whole_length(view).saturating_sub(*length);
        *length += more;
        self.total = self.total.saturating_add(more);
        if self.total > MAX_ELEMENTS {
            self.excess.get_or_insert_with(|| too_many(name, place));
        }
    }

    fn add_task(&mut self, program: &Program, rank: u32, call: &Call) {
        let body = &program.bodies[call.body as usize];
        for block in 0..call.blocks {
            if self.steps == 0 {
                return;
            }
            for role in &body.roles {
                for lane in 0..role.lanes * role.parts.count() {
                    let mut walker = body.walker(call, rank, block, lane);
                    while let (1.., Ok(Some(step))) = (self.steps, walker.next(&role.code)) {
                        self.steps -= 1;
                        walker.worked();
                        for operand in moved(&step.operation) {
                            if let Base::Argument(index) = operand.base {
                                let (name, view) = &call.args[index];
                                self.add(rank, program.symbol(*name), view, step.place);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The regions of its own rank whose values a step moves.
fn moved(operation: &Operation) -> SmallVec<[&Operand; 2]> {
    match operation {
        Operation::Copy(copy) => smallvec![&copy.from, &copy.to],
        Operation::Fabric(operation) => match &**operation {
            FabricOp::Transfer(transfer) => smallvec![&transfer.local],
            FabricOp::Collective(call) => call.input.iter().chain(&call.output).collect(),
            _ => SmallVec::new(),
        },
        _ => SmallVec::new(),
    }
}
