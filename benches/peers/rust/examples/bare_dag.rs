//! The least that any simulator must do: a binary heap of end times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tickmesh_peers::Scheduler;

fn main() {
    let mut scheduler = Scheduler::from_arguments();
    let (mut running, mut now, mut dispatched) = (BinaryHeap::new(), 0, 0_u32);
    loop {
        while let Some((task, duration)) = scheduler.dispatch() {
            dispatched += 1;
            running.push(Reverse((now + duration, dispatched, task)));
        }
        let Some(Reverse((end, _, task))) = running.pop() else { break };
        now = end;
        scheduler.retire(task, now);
    }
    scheduler.print();
}
