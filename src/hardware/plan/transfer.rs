//! The instructions of steps that reach other ranks, whose tensors lie in the same memory.

use super::body::UnrolledLane;
use super::data::{plain_copy, refuse_f8};
use super::{Builder, refusal};
use crate::engine::Time;
use crate::hardware::instruction::{Instruction, Op, REPLACE, Region, flag};
use crate::trace::Transfer;
use crate::workload::ProgramError;
use crate::workload::body::CompiledStep;
use crate::workload::body::fabric::{Ending, FabricOp, Mover, Reduction, Symmetric, TransferOp, Via};

impl<'p> Builder<'p> {
    pub(super) fn fabric(
        &mut self,
        lane: &UnrolledLane,
        operation: &FabricOp,
        step: &'p CompiledStep,
    ) -> Result<(), ProgramError> {
        let variables = &lane.walker.variables;
        let refuse = |why| Err(refusal(step.place, &format!("`{}`", step.label), why));
        let (instruction, mover, ending) = match operation {
            FabricOp::Transfer(transfer) => {
                (self.transfer(lane, transfer, step)?, transfer.via.engine, transfer.ending)
            }
            FabricOp::Notify(notify) => {
                let (_, counter) = self.reach(lane, &notify.counter, Some(&notify.via), step)?;
                let function = if notify.sets { REPLACE } else { Reduction::Add as u8 };
                let signal = on_counter(Op::Notify, counter, notify.value.value(variables)?, step)?;
                let ending = if notify.via.engine == Mover::Core { Ending::Sync } else { Ending::None };
                (Instruction { function, ..signal }, notify.via.engine, ending)
            }
            FabricOp::WaitSignal { counter, at_least, ending } => {
                let (_, counter) = self.reach(lane, counter, None, step)?;
                (on_counter(Op::WaitSignal, counter, at_least.value(variables)?, step)?, Mover::Core, *ending)
            }
            FabricOp::Flush => return self.emit(Instruction::new(Op::Flush), step),
            FabricOp::Collective(_) => {
                return refuse("a collective's time is its library's; write it with `put` and `notify`");
            }
            _ => return refuse("logical endpoints need sm_100 and several GPUs"),
        };
        let is_posted = mover != Mover::Core || ending != Ending::Sync;
        let instruction = Instruction { task: lane.task, ..instruction };
        self.emit(
            instruction.with(flag::POSTED, is_posted).with(flag::DEFERRED, ending == Ending::Deferred),
            step,
        )?;
        if is_posted && ending == Ending::Sync {
            self.emit(Instruction::new(Op::Flush), step)?;
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        lane: &UnrolledLane,
        transfer: &TransferOp,
        step: &CompiledStep,
    ) -> Result<Instruction, ProgramError> {
        let view = lane.view(&transfer.local)?;
        let local = self.region(lane, &transfer.local, &view)?;
        let (peer, remote) = self.reach(lane, &transfer.remote, Some(&transfer.via), step)?;
        if (local.dtype, local.elements) != (remote.dtype, remote.elements) {
            return Err(ProgramError::new(
                step.place,
                "a transfer's two regions must agree in size and `dtype`",
            ));
        }
        let (mut to, mut from) = ((peer, remote), (lane.rank, local));
        if transfer.is_get {
            std::mem::swap(&mut to, &mut from);
        }
        let labels = &mut self.plan.trace.labels;
        let label = labels.iter().position(|label| *label == step.label).unwrap_or_else(|| {
            labels.push(step.label.clone());
            labels.len() - 1
        });
        let count = self.plan.transfers.len() as u32;
        self.plan.transfers.push(Transfer {
            label: label as u32,
            task: Some(lane.task),
            from_rank: from.0,
            to_rank: to.0,
            bytes: view.bytes(),
            start: Time::ZERO,
            end: Time::ZERO,
        });
        let copy =
            plain_copy(to.1, from.1, transfer.reduce.map_or(REPLACE, |reduce| reduce as u8), step.place)?;
        Ok(Instruction { count, ..copy }.with(flag::TRANSFER, true))
    }

    /// The rank that a step goes to, and the region there.
    fn reach(
        &mut self,
        lane: &UnrolledLane,
        region: &Symmetric,
        via: Option<&Via>,
        step: &CompiledStep,
    ) -> Result<(u32, Region), ProgramError> {
        let (own, variables, program) = (lane.rank, &lane.walker.variables, self.program);
        let peer = via.map_or(Ok(own), |via| via.peer(own, program.ranks, variables))?;
        let view = region.view(variables)?;
        if peer != own && !program.domains.iter().any(|domain| domain.opens(view.buffer, own, peer)) {
            let why =
                format!("no window of ranks {own} and {peer} holds `{}`", program.symbol(region.tensor));
            return Err(refusal(step.place, &format!("`{}`", step.label), &why));
        }
        Ok((peer, self.tensors.region(peer, &view, region.place)?))
    }
}

fn on_counter(op: Op, counter: Region, value: i64, step: &CompiledStep) -> Result<Instruction, ProgramError> {
    if counter.elements != 1 {
        return Err(ProgramError::new(
            step.place,
            format!("a counter is one element, and this has {}", counter.elements),
        ));
    }
    refuse_f8(&[counter], step.place)?;
    let regions = [counter, Region::default(), Region::default()];
    Ok(Instruction { value: value as f64, regions, ..Instruction::new(op) })
}
