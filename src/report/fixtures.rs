//! Small traces for the tests of every output.

use crate::engine::Time;
use crate::trace::{BlockExecution, Edge, Interval, Layout, Parts, Task, Trace};

pub const HOSTILE: &str = "</script><b>&\"=1+1";

pub fn us(start: u64, end: u64) -> Interval {
    Interval { start: Time::from_us(start), end: Time::from_us(end) }
}

/// One task of each kernel on core 0, each after the last. Task n runs from 10n + 2 to 10n + 10 us.
pub fn chain(kernels: &[&str]) -> Trace {
    let mut trace = Trace {
        name: "chain".to_owned(),
        layout: Layout { ranks: 1, clusters: 24, schedulers: 3, ..Layout::default() },
        kernels: kernels.iter().map(|&name| name.to_owned()).collect(),
        ..Trace::default()
    };
    for task in 0..kernels.len() as u32 {
        let id = u64::from(task);
        let Interval { start, end } = us(10 * id + 2, 10 * id + 10);
        let submit = Some(us(id, id + 1));
        trace.tasks.push(Task { id, kernel: task, parts: Parts::AIC, blocks: 1, submit, ..Task::default() });
        trace.rows.push(BlockExecution { task, start, end, ..BlockExecution::default() });
        trace.edges.extend(task.checked_sub(1).map(|from| Edge::new(from, task)));
    }
    trace
}
