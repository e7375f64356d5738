//! The order of submission, from what a capture states and what its ids and edges imply.
//!
//! No time is consulted, so the order cannot leak into a replay when anything ran.

use super::deps::{Graph, Link};
use super::fields::Id;
use super::run::{HOST_BUILD_GRAPH, Run};
use super::serials::Serials;
use crate::trace::{Edge, Groups, RINGS, task_label};

/// Every task of a run, in submit order.
pub(super) struct Order {
    pub ids: Vec<Id>,
    index: Serials,
    /// Distinct, forward, and sorted by consumer.
    pub edges: Vec<Edge>,
    /// The forward edges that retain their producer and do not wait for it.
    pub holds: Vec<Edge>,
    /// Whether the capture stated an order at all.
    pub is_stated: bool,
}

impl Order {
    /// Where a task that the run or its graph names stands in `ids`.
    pub fn index(&self, id: Id) -> u32 {
        self.index.get((), id.0).expect("every id that a file names is ordered")
    }
}

#[derive(Default)]
struct Nodes {
    ids: Vec<Id>,
    index: Serials,
}

impl Nodes {
    fn of(ids: impl Iterator<Item = Id>) -> Nodes {
        let mut nodes = Nodes::default();
        ids.for_each(|id| _ = nodes.add(id));
        nodes
    }

    fn add(&mut self, id: Id) -> u32 {
        *self.index.slot((), id.0).get_or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }

    /// A ring counts from 0, so an id that nothing names is an allocation that nothing used.
    /// If most of a ring's ids would be such gaps, its ids are not consecutive, and no gap is filled.
    fn fill_gaps(&mut self) {
        for ring in 0..RINGS as u64 {
            let locals = self.ids.iter().filter(|id| id.0 >> 32 == ring).map(|id| u64::from(id.0 as u32));
            let (known, end) =
                locals.fold((0, 0), |(known, end), local| (known + 1, u64::max(end, local + 1)));
            if end - known <= self.ids.len() as u64 {
                (0..end).for_each(|local| _ = self.add(Id(ring << 32 | local)));
            }
        }
    }
}

/// `known` is a fuller order than the capture states. Fails with the tasks of a cycle, in words.
pub(super) fn order(run: &Run, graph: Option<&Graph>, known: Option<&[Id]>) -> Result<Order, String> {
    let mut nodes = known.map_or_else(|| stated(run, graph), |ids| Nodes::of(ids.iter().copied()));
    let stated = nodes.ids.len() as u32;
    let (mut edges, mut holds) = (Vec::new(), Vec::new());
    let links = graph.iter().flat_map(|graph| &graph.edges).copied();
    let hints = run.edges.iter().filter(|_| graph.is_none()).map(|&(pred, succ)| Link::unflagged(pred, succ));
    for link in links.chain(hints) {
        let edge = Edge::new(nodes.add(link.pred), nodes.add(link.succ));
        edges.extend(link.waits.then_some(edge));
        holds.extend(link.retains.then_some(edge));
    }
    let timed = run.rows.iter().map(|row| row.task).chain(run.dummies.iter().map(|dummy| dummy.0));
    timed.chain(run.submits.iter().map(|submit| submit.task)).for_each(|id| _ = nodes.add(id));
    if graph.is_some_and(|graph| !graph.tasks().is_empty())
        && run.runtime.as_deref() != Some(HOST_BUILD_GRAPH)
    {
        nodes.fill_gaps();
    }
    let preferred = preferred(&nodes.ids, stated, &edges);
    let (order, cycle) = after_producers(&nodes.ids, &preferred, &edges);
    if let Some(cycle) = cycle {
        return Err(describe(&cycle));
    }
    let ids: Vec<Id> = order.iter().map(|&node| nodes.ids[node as usize]).collect();
    let mut position = vec![0; ids.len()];
    (0..).zip(&order).for_each(|(at, &node)| position[node as usize] = at);
    nodes.index.values_mut().for_each(|node| *node = position[*node as usize]);
    let producers = |edges: &[Edge]| {
        let moved = edges.iter().map(|edge| (position[edge.to as usize], position[edge.from as usize]));
        Groups::new(ids.len(), moved).sorted_by(|&producer| producer)
    };
    let (awaited, held) = (producers(&edges), producers(&holds));
    edges.clear();
    holds.clear();
    for to in 0..ids.len() as u32 {
        // The runtime joins the flags of all the edges between two tasks.
        let edge = |&from: &u32| Edge::data(from, to, held.get(to).binary_search(&from).is_ok());
        edges.extend(awaited.get(to).iter().map(edge));
        let only_held =
            held.get(to).iter().filter(|&from| *from < to && awaited.get(to).binary_search(from).is_err());
        holds.extend(only_held.map(|&from| Edge::new(from, to)));
    }
    edges.dedup();
    holds.dedup();
    Ok(Order { ids, index: nodes.index, edges, holds, is_stated: stated > 0 })
}

/// Submit records also order the allocations, so they are preferred to the graph's list unless some are
/// missing.
fn stated(run: &Run, graph: Option<&Graph>) -> Nodes {
    let mut submits: Vec<_> = run.submits.iter().collect();
    submits.sort_by_key(|submit| submit.index);
    let nodes = Nodes::of(submits.iter().map(|submit| submit.task));
    let listed = graph.map_or(&[][..], Graph::tasks);
    if listed.iter().all(|task| nodes.index.get((), task.task_id.0).is_some()) {
        nodes
    } else {
        Nodes::of(listed.iter().map(|task| task.task_id))
    }
}

/// The tasks whose order the capture states, in that order.
pub(super) fn stated_ids(run: &Run, graph: &Graph) -> Vec<Id> {
    stated(run, Some(graph)).ids
}

/// Keeps the first `stated` nodes in order. Any other goes just before the first task that needs
/// it or follows it in its ring. Deeper rings lead, since they use what shallower ones made.
fn preferred(ids: &[Id], stated: u32, edges: &[Edge]) -> Vec<u32> {
    let ring = |node: u32| ids[node as usize].0 >> 32;
    let mut by_id: Vec<u32> = (0..ids.len() as u32).collect();
    by_id.sort_unstable_by_key(|&node| (std::cmp::Reverse(ring(node)), ids[node as usize]));
    let neighbours = by_id.windows(2).filter(|pair| ring(pair[0]) == ring(pair[1]));
    let neighbours = neighbours.map(|pair| Edge::new(pair[0], pair[1]));
    let hints: Vec<Edge> =
        neighbours.chain(edges.iter().copied()).filter(|edge| edge.from >= stated).collect();
    let roots: Vec<u32> = (0..stated).chain(by_id).collect();
    after_producers(ids, &roots, &hints).0
}

/// Lists nodes as `roots` does, but each after its producers. Also gives the first cycle it met.
fn after_producers(ids: &[Id], roots: &[u32], edges: &[Edge]) -> (Vec<u32>, Option<Vec<Id>>) {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let producers = Groups::new(ids.len(), edges.iter().map(|edge| (edge.to, edge.from)))
        .sorted_by(|&producer| ids[producer as usize]);
    let mut visited = vec![0_u32; ids.len()];
    let (mut marks, mut order, mut path, mut cycle) =
        (vec![Mark::New; ids.len()], Vec::new(), Vec::new(), None);
    for &root in roots {
        path.extend((marks[root as usize] == Mark::New).then_some(root));
        while let Some(&node) = path.last() {
            marks[node as usize] = Mark::Open;
            let Some(&producer) = producers.get(node).get(visited[node as usize] as usize) else {
                marks[node as usize] = Mark::Done;
                order.extend(path.pop());
                continue;
            };
            visited[node as usize] += 1;
            match marks[producer as usize] {
                Mark::New => path.push(producer),
                Mark::Open if cycle.is_none() => {
                    let members = path.iter().skip_while(|&&member| member != producer);
                    cycle = Some(members.map(|&member| ids[member as usize]).collect());
                }
                _ => {}
            }
        }
    }
    (order, cycle)
}

fn describe(cycle: &[Id]) -> String {
    const SHOWN: usize = 8;
    let mut labels: Vec<String> = cycle.iter().take(SHOWN).map(|id| task_label(id.0)).collect();
    labels.extend((cycle.len() > SHOWN).then(|| format!("{} more in turn", cycle.len() - SHOWN)));
    labels.push(labels[0].clone());
    format!("the graph has a cycle: {} waits for {}", labels[0], labels[1..].join(", which waits for "))
}
