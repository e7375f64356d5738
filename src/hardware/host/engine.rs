//! A rank's engine: makes posted transfers in order, and watches the signals of deferred waits.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::ActorThread;
use super::data::Memory;
use crate::hardware::instruction::{Op, flag};
use crate::hardware::protocol::{Count, Event, EventKind, Queue};

pub(super) fn run(mut thread: ActorThread) -> Vec<Event> {
    let (machine, rank) = (thread.plan.machine, thread.rank);
    thread.start(0);
    loop {
        // This is read before the queue, because every post is queued before its task is complete.
        let is_over = thread.word(machine.unfinished(rank)).load(Acquire) == 0;
        if let Some(post) = thread.pop(Queue::Posts) {
            serve(&mut thread, post);
            thread.word(machine.served(rank)).fetch_add(1, AcqRel);
            thread.progress();
        } else if is_over {
            break;
        }
        thread.pop(Queue::Signals).into_iter().for_each(|wait| serve(&mut thread, wait));
        if !thread.spin() || thread.is_late() {
            thread.pop(Queue::Signals).into_iter().for_each(|wait| thread.report(EventKind::Stuck, wait));
            break;
        }
    }
    thread.log
}

fn serve(thread: &mut ActorThread, number: u32) {
    let instruction = &thread.plan.instructions[number as usize];
    let mut memory = Memory { tensors: &thread.shared.tensors, shared: &mut [] };
    if instruction.op != Op::WaitSignal {
        thread.perform(&mut memory, instruction);
    } else if !memory.has_signal(instruction) {
        thread.push(Queue::Signals, number);
        return;
    }
    let left = thread.word(thread.plan.machine.count(instruction.task, Count::Left));
    if instruction.has(flag::DEFERRED) && left.fetch_sub(1, AcqRel) == 1 {
        thread.push(Queue::Dummies, instruction.task);
    }
}
