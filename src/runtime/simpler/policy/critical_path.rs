//! Priority by the longest chain of kernels that still depends on a task.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::graph::Graph;
use super::interface::{Context, Policy, Ready, Request, Work};
use crate::engine::Time;

/// The priorities are a compiler's hints, so only keeping the queues sorted costs time.
#[derive(Default)]
pub(super) struct CriticalPath {
    paths: Vec<Time>,
    queues: [BTreeMap<(Reverse<Time>, u32), Ready>; Request::QUEUES],
}

/// Pays for one sift through a binary heap of `length` tasks.
fn sift(length: usize, context: &mut Context) {
    context.charge(Work::Compare, length.max(1).ilog2());
}

impl Policy for CriticalPath {
    fn plan(&mut self, graph: &Graph) {
        self.paths = graph.remaining_paths();
    }

    fn push(&mut self, task: Ready, context: &mut Context) {
        let path = self.paths.get(task.order as usize).copied().unwrap_or_default();
        let queue = &mut self.queues[task.queue()];
        queue.insert((Reverse(path), task.order), task);
        sift(queue.len(), context);
    }

    fn pop(&mut self, request: &Request, context: &mut Context) -> Option<Ready> {
        let queue = &mut self.queues[request.queue()];
        let first = queue.first_entry().filter(|first| request.accepts(first.get()))?.remove();
        sift(queue.len() + 1, context);
        Some(first)
    }
}
