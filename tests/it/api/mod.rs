//! The library, as another crate uses it.

mod cancel;
mod commands;
mod errors;
mod policies;
mod released;

use tickmesh::{Context, Policy, Ready, Request, RunOptions, Scenario, Time, Trace, Workload};

/// Three kernels in a chain, of 10, 20 and 30 us, with two blocks each.
const CHAIN: &str = r#"{
    "version": 1,
    "model": "ideal",
    "kernels": { "step": { "on": "aiv", "time": "10us" } },
    "tensors": { "x": { "shape": [64], "dtype": "f32" } },
    "program": [
        { "for": "i", "to": 3, "do": [
            { "submit": "step", "blocks": 2, "time": "(i + 1) * 10us", "inout": ["x"] }
        ] }
    ]
}"#;

fn chain() -> Workload {
    Scenario::parse("chain", CHAIN).unwrap().into()
}

fn load(name: &str) -> Workload {
    Workload::load(name).unwrap()
}

/// The trace of a built-in scenario's run with no noise.
fn trace_of(name: &str) -> Trace {
    let mut options = RunOptions::default();
    (options.trace, options.brief) = (true, true);
    tickmesh::run(&load(name), &options).unwrap().trace().unwrap().clone()
}

/// A policy that hands out the newest task first, and pays `cost` for each task that it takes.
#[derive(Default)]
struct Stack {
    cost: Time,
    queues: [Vec<Ready>; Request::QUEUES],
}

impl Policy for Stack {
    fn push(&mut self, task: Ready, context: &mut Context) {
        context.spend(self.cost);
        self.queues[task.queue()].push(task);
    }

    fn pop(&mut self, request: &Request, _: &mut Context) -> Option<Ready> {
        self.queues[request.queue()].pop_if(|task| request.accepts(task))
    }
}
