//! A scheduling policy of your own, with the whole `tickmesh` command line around it.
//!
//! ```sh
//! cargo run --release --example longest_first -- compare layered-dag -p tasks=2000 -b policy=longest-first
//! cargo run --release --example longest_first -- bench --baseline reports/baseline.json --policy longest-first
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;

use tickmesh::{Context, Policies, Policy, Ready, Request, Time};

/// Our guess at what keeping a queue sorted adds to each push.
const INSERT: Time = Time::from_ns(60);

/// Of the ready tasks, the longest goes first. Submission order breaks ties.
#[derive(Default)]
struct LongestFirst {
    queues: [BTreeMap<(Reverse<Time>, u32), Ready>; Request::QUEUES],
}

impl Policy for LongestFirst {
    fn push(&mut self, task: Ready, context: &mut Context) {
        context.spend(INSERT);
        self.queues[task.queue()].insert((Reverse(task.time()), task.order()), task);
    }

    fn pop(&mut self, request: &Request, _: &mut Context) -> Option<Ready> {
        let longest = self.queues[request.queue()].first_entry()?;
        request.accepts(longest.get()).then(|| longest.remove())
    }
}

fn main() -> ExitCode {
    tickmesh::cli::main_with(&Policies::default().with("longest-first", LongestFirst::default))
}
