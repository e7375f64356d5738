//! The times within a block, as a graph: each pipe or role is a *strand* of nodes, which may wait for other strands'.

use crate::engine::Time;
use crate::workload::body::Pipe;

/// A pipe or the role of one of a block's cores.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Strand(u8);

impl Strand {
    const PER_CORE: usize = 8;
    pub const COUNT: usize = 3 * Strand::PER_CORE;

    #[inline]
    pub fn of(part: usize, pipe: Pipe) -> Strand {
        Strand((part * Strand::PER_CORE) as u8 + pipe as u8)
    }

    #[inline]
    pub fn index(self) -> usize {
        // The remainder changes nothing, but spares each use a check of its bounds.
        usize::from(self.0) % u32::BITS as usize
    }

    #[inline]
    pub fn part(self) -> usize {
        self.index() / Strand::PER_CORE
    }

    #[inline]
    pub fn pipe(self) -> Pipe {
        Pipe::ALL.get(self.index() % Strand::PER_CORE).copied().unwrap_or(Pipe::Scalar)
    }
}

/// A node of a graph. The first of each strand stands for the start of its core.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct NodeId {
    pub strand: Strand,
    pub position: u32,
}

/// A strand waits until another node is over, and then does one thing.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub awaited: NodeId,
    /// The step under which its wait is reported, counted from 1. It is 0 for a wait that is not reported.
    pub counted_in: u16,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Take(Time),
    /// Wakes for this signal of a FIFO, if it really waited.
    Wake(u64),
    /// Makes the plan's copy with this number, whose end only an event can tell.
    Copy(usize),
    /// Makes the plan's copy with this number, which shares nothing with other blocks.
    SlotCopy(usize),
    /// The role and all its pipes are done.
    End,
}

/// A [`Node`] in half the memory, with the position of what it waits for counted over all strands.
#[derive(Clone, Copy)]
struct Packed {
    awaited: u32,
    awaited_strand: Strand,
    kind: Kind,
    counted_in: u16,
    value: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Take,
    Wake,
    Copy,
    SlotCopy,
    End,
    /// The strand has no more nodes.
    Stop,
}

/// A value for each strand.
type ByStrand<T> = [T; u32::BITS as usize];

pub(super) struct Graph {
    /// Strand after strand.
    nodes: Vec<Packed>,
    firsts: ByStrand<u32>,
    /// A bit for each strand that has nodes.
    strands: u32,
}

impl Graph {
    /// Takes the nodes of each strand that has any. It is none if their times pass the limit of a run, so that no sum
    /// of times in a graph can overflow.
    pub fn new<'a>(strands: impl Iterator<Item = (Strand, &'a [Node])> + Clone) -> Option<Graph> {
        let (mut firsts, mut count, mut bits) = (ByStrand::default(), 0, 0);
        for (strand, nodes) in strands.clone() {
            firsts[strand.index()] = count;
            count += nodes.len() as u32 + 1;
            bits |= 1 << strand.index();
        }
        let (mut packed, mut total) = (Vec::with_capacity(count as usize), Time::ZERO);
        for (strand, nodes) in strands {
            packed.extend(nodes.iter().map(|&Node { awaited, counted_in, action }| {
                let (kind, value) = match action {
                    Action::Take(time) => {
                        total += time;
                        (Kind::Take, time.ps())
                    }
                    Action::Wake(signal) => (Kind::Wake, signal),
                    Action::Copy(copy) => (Kind::Copy, copy as u64),
                    Action::SlotCopy(copy) => (Kind::SlotCopy, copy as u64),
                    Action::End => (Kind::End, 0),
                };
                let (awaited, awaited_strand) =
                    (firsts[awaited.strand.index()] + awaited.position, awaited.strand);
                Packed { awaited, awaited_strand, kind, counted_in, value }
            }));
            let awaited = firsts[strand.index()];
            packed.push(Packed {
                awaited,
                awaited_strand: strand,
                kind: Kind::Stop,
                counted_in: 0,
                value: 0,
            });
        }
        (total <= Time::LIMIT).then_some(Graph { nodes: packed, firsts, strands: bits })
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..])
    }

    /// Whether every strand comes to its end, as none waits for itself through others.
    pub fn finishes(&self, sums: usize) -> bool {
        let (mut progress, mut around) = (Progress::default(), Timeless(Vec::new()));
        progress.restart(self, sums);
        (0..Strand::COUNT / Strand::PER_CORE).for_each(|part| progress.start(self, part, Time::ZERO));
        while progress.ready != 0 {
            progress.advance(self, &mut around);
            around.0.drain(..).for_each(|strand| progress.land(strand, Time::ZERO));
        }
        progress.waiters.iter().all(|&waiters| waiters == 0)
    }
}

/// What a graph cannot tell by itself.
pub(super) trait Surroundings {
    /// The cost of waking for a FIFO's signal.
    fn waking(&mut self, signal: u64) -> Time;
    /// How long an [`Action::SlotCopy`] takes.
    fn slot_copy(&mut self, strand: Strand, copy: usize, start: Time, times: Times) -> Time;
    /// Hears that a strand comes to an [`Action::Copy`] or to its core's end.
    fn reach(&mut self, strand: Strand, at: Time);
}

/// Surroundings in which nothing takes time. They list the strands that have come to a copy.
struct Timeless(Vec<Strand>);

impl Surroundings for Timeless {
    fn waking(&mut self, _: u64) -> Time {
        Time::ZERO
    }

    fn slot_copy(&mut self, _: Strand, _: usize, _: Time, _: Times) -> Time {
        Time::ZERO
    }

    fn reach(&mut self, strand: Strand, _: Time) {
        if strand.pipe() != Pipe::Scalar {
            self.0.push(strand);
        }
    }
}

/// When each node is over, or [`Time::NEVER`] if that is not known yet.
#[derive(Clone, Copy)]
pub(super) struct Times<'a> {
    graph: &'a Graph,
    times: &'a [Time],
}

impl Times<'_> {
    #[inline]
    pub fn of(self, node: NodeId) -> Time {
        self.times[(self.graph.firsts[node.strand.index()] + node.position) as usize]
    }
}

/// How far one block has come through a graph.
#[derive(Default)]
pub(super) struct Progress {
    times: Vec<Time>,
    /// Each strand's first node that it has not reached.
    next: ByStrand<u32>,
    /// For each strand, a bit for each other that waits for one of its nodes.
    waiters: ByStrand<u32>,
    /// The node for which each of those waits.
    awaited: ByStrand<u32>,
    /// A bit for each strand that is able to go on.
    ready: u32,
    sums: Vec<Time>,
}

impl Progress {
    /// Goes back to before the start of a graph whose waits are counted in so many sums.
    pub fn restart(&mut self, graph: &Graph, sums: usize) {
        self.times.clear();
        self.times.resize(graph.len(), Time::NEVER);
        self.sums.clear();
        self.sums.resize(sums + 1, Time::ZERO);
    }

    /// Starts the strands of one core.
    pub fn start(&mut self, graph: &Graph, part: usize, now: Time) {
        let mut strands = graph.strands & ((1 << Strand::PER_CORE) - 1) << (part * Strand::PER_CORE);
        while strands != 0 {
            let strand = Strand(strands.trailing_zeros() as u8);
            strands &= strands - 1;
            self.next[strand.index()] = graph.firsts[strand.index()] + 1;
            self.land(strand, now);
        }
    }

    /// Ends the node at which a strand stands.
    #[inline]
    pub fn land(&mut self, strand: Strand, now: Time) {
        self.times[self.next[strand.index()] as usize - 1] = now;
        self.ready |= 1 << strand.index();
    }

    /// The number of the copy at which a strand stands.
    #[inline]
    pub fn copy_of(&self, graph: &Graph, strand: Strand) -> usize {
        graph.nodes[self.next[strand.index()] as usize - 1].value as usize
    }

    #[inline]
    pub fn times<'a>(&'a self, graph: &'a Graph) -> Times<'a> {
        Times { graph, times: &self.times }
    }

    /// The time that has been waited, by `counted_in` from 1 on.
    pub fn waited(&self) -> &[Time] {
        &self.sums[1..]
    }

    /// Takes each strand as far as its times are known.
    #[inline]
    pub fn advance(&mut self, graph: &Graph, around: &mut impl Surroundings) {
        let (nodes, mut ready) = (&graph.nodes[..], std::mem::take(&mut self.ready));
        let times = &mut self.times[..nodes.len()];
        while ready != 0 {
            let strand = Strand(ready.trailing_zeros() as u8);
            ready &= ready - 1;
            let mut next = self.next[strand.index()] as usize;
            let mut at = times[next - 1];
            loop {
                let node = &nodes[next];
                let awaited = times[node.awaited as usize];
                if awaited == Time::NEVER {
                    self.waiters[node.awaited_strand.index()] |= 1 << strand.index();
                    self.awaited[strand.index()] = node.awaited;
                    break;
                }
                let mut start = at.max(awaited);
                if node.kind == Kind::Wake && start > at {
                    start = (start + around.waking(node.value)).within_reach();
                }
                // The waits that are not reported share the first sum, which spares a branch. That one may wrap.
                let sum = &mut self.sums[usize::from(node.counted_in)];
                sum.0 = sum.0.wrapping_add(start.0 - at.0);
                at = match node.kind {
                    Kind::Take => Time(start.0 + node.value),
                    Kind::Wake => start,
                    Kind::SlotCopy => {
                        let time =
                            around.slot_copy(strand, node.value as usize, start, Times { graph, times });
                        (start + time).within_reach()
                    }
                    Kind::Copy | Kind::End => {
                        around.reach(strand, start);
                        next += 1;
                        break;
                    }
                    Kind::Stop => break,
                };
                times[next] = at;
                next += 1;
            }
            self.next[strand.index()] = next as u32;
            let mut waiters = self.waiters[strand.index()];
            while waiters != 0 {
                let waiter = Strand(waiters.trailing_zeros() as u8).index();
                waiters &= waiters - 1;
                let is_over = u32::from(times[self.awaited[waiter] as usize] != Time::NEVER) << waiter;
                self.waiters[strand.index()] ^= is_over;
                ready |= is_over;
            }
        }
    }
}
