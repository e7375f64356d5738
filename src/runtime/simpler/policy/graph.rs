//! What a policy may know before a run, as a compiler would.

use crate::engine::Time;
use crate::workload::Program;
use crate::workload::graph;

/// One rank's whole task graph. Looking at it takes memory for every task.
#[derive(Debug)]
pub struct Graph<'a> {
    pub(crate) program: &'a Program,
    pub(crate) rank: u32,
}

impl Graph<'_> {
    /// The name of each kernel, in the order of [`Ready::kernel`](super::Ready::kernel).
    pub fn kernel_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.program.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// For each task by [`Ready::order`](super::Ready::order), the longest chain of kernel times
    /// from its start to the end of the graph. The times are the scenario's, with no noise. A
    /// kernel whose body decides its time counts as a nanosecond.
    pub fn remaining_paths(&self) -> Vec<Time> {
        let (mut times, mut edges) = (Vec::new(), Vec::new());
        // The run itself reports a mistake in the program, when it gets there.
        let _ = graph::walk(self.program, self.rank, |step| {
            if let (crate::workload::Op::Submit, submit) = (step.op, step.submit) {
                let rows =
                    (0..submit.blocks).flat_map(|block| submit.parts.iter().map(move |part| (block, part)));
                let longest =
                    rows.map(|(block, part)| submit.durations.get(block, part).max(Time::from_ns(1))).max();
                times.push(longest.unwrap_or_default());
                let waits = step.deps.iter().filter(|dep| dep.wait);
                edges.extend(waits.map(|dep| (step.index_of(dep.producer), step.index)));
            }
            Ok(())
        });
        let mut paths = times.clone();
        for (from, to) in edges.into_iter().rev().map(|(from, to)| (from as usize, to as usize)) {
            paths[from] = paths[from].max(times[from] + paths[to]);
        }
        paths
    }
}
