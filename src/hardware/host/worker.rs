//! A worker: takes blocks from its mailbox, one after another.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::ActorThread;
use super::body::Core;
use crate::hardware::protocol::{Event, EventKind, STOP, entry_value};

pub(super) fn run(mut thread: ActorThread, worker: u32) -> Vec<Event> {
    let machine = thread.plan.machine;
    let (actor, progress) =
        (thread.rank * machine.workers + worker, thread.word(machine.progress(thread.rank, worker)));
    let mut core = Core::new(thread.plan);
    thread.start(0);
    for nth in 0.. {
        let Some(block) = receive(&mut thread, worker, nth) else { break };
        if machine.pending_slot != 0 {
            progress.store(2 * nth + 1, Release);
        }
        let entry = thread.plan.blocks[block as usize];
        let start = thread.now();
        let is_whole = entry.lanes == 0 || core.run(&mut thread, &entry);
        let end = busy_until(&thread, start.saturating_add(entry.nanoseconds));
        thread.record(EventKind::Ran, actor, block, start, end);
        if !is_whole || end >= thread.deadline {
            break;
        }
        progress.store(2 * nth + 2, Release);
    }
    thread.log
}

fn receive(thread: &mut ActorThread, worker: u32, nth: u64) -> Option<u32> {
    let mailbox = thread.word(thread.plan.machine.mailbox(thread.rank, worker, nth));
    thread.progress();
    loop {
        match entry_value(mailbox.load(Acquire), nth) {
            Some(block) => return (block != STOP).then_some(block),
            None if thread.spin() => {}
            None => return None,
        }
    }
}

/// Spins until `end` or the deadline, and returns the time.
fn busy_until(thread: &ActorThread, end: u64) -> u64 {
    loop {
        let now = thread.now();
        if now >= end.min(thread.deadline) {
            return now;
        } else if thread.shared.is_crowded {
            std::thread::yield_now();
        }
    }
}
