//! Builds a graph, compares a policy of its own with `fifo`, and draws both swimlanes.
//!
//! ```sh
//! cargo run --example compare_policies -- lanes.png
//! ```

use tickmesh::{CompareOptions, Context, GraphBuilder, Operation, Policies, Policy, Ready, Request};
use tickmesh::{Setting, Setup, Shape, Time, Workload};

/// Of the ready tasks, the longest goes first.
#[derive(Default)]
struct LongestFirst([Vec<Ready>; Request::QUEUES]);

impl Policy for LongestFirst {
    fn push(&mut self, task: Ready, _: &mut Context) {
        let queue = &mut self.0[task.queue()];
        queue.insert(queue.partition_point(|other| other.time() < task.time()), task);
    }

    fn pop(&mut self, request: &Request, _: &mut Context) -> Option<Ready> {
        self.0[request.queue()].pop_if(|longest| request.accepts(longest))
    }
}

/// Builds a load, then many short tiles with one long tile among them, and then a store.
fn graph() -> tickmesh::Result<Workload> {
    let kernel = |name, us| Operation::kernel(name, Shape::Aiv, Time::from_us(us));
    let mut graph = GraphBuilder::new("one-long-tile");
    let load = graph.add(kernel("load", 100))?;
    let mut tiles = Vec::new();
    for index in 0..25 {
        let tile = if index == 8 { kernel("long tile", 200) } else { kernel("short tile", 40) };
        tiles.push(graph.add(tile.after([load]))?);
    }
    graph.add(kernel("store", 30).after(tiles))?;
    Ok(graph.build()?.into())
}

fn main() -> tickmesh::Result<()> {
    let policies = Policies::default().with("longest-first", LongestFirst::default);
    let mut options = CompareOptions::default();
    options.setup = Setup::default().policies(policies).set("cores.clusters", "3");
    options.before = vec![Setting::new("policy", "fifo")];
    options.after = vec![Setting::new("policy", "longest-first")];
    options.outputs = vec![std::env::args().nth(1).unwrap_or("lanes.png".to_owned()).into()];

    let comparison = tickmesh::compare(&[graph()?], &options)?;
    print!("{comparison}");
    Ok(())
}
