//! The messages of each algorithm, worked out a step at a time.
//!
//! A member runs one or two lanes. A lane takes its steps in order: it waits for the step's
//! messages, works on them, and sends. Data larger than the protocol's buffers goes in pieces.

use crate::model::collective::Algorithm;
use crate::scenario::body::fabric::Pattern;

/// One collective's schedule.
#[derive(Debug)]
pub(super) struct Plan {
    pattern: Pattern,
    shape: Shape,
    members: u32,
    root: u32,
    /// How many pieces the data goes in, and the bytes of each. The last is padded.
    pieces: u64,
    piece: u64,
}

#[derive(Debug)]
enum Shape {
    /// Every member sends at every step, and a piece takes `hops` steps.
    Rounds { hops: u64, target: Target },
    /// Lane `m` carries member m's data towards the root, and lane `members + m` away from it.
    Tree(Vec<Node>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Next,
    /// The member one further on at each hop.
    Shifting,
    Everyone,
    Switch,
}

#[derive(Clone, Debug, Default)]
struct Node {
    parent: Option<u32>,
    children: Vec<u32>,
    /// The members of its subtree, itself included.
    size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Send {
    Lane {
        lane: u32,
        step: u64,
        bytes: u64,
    },
    /// When the switch has every member's `up`, each member's `step` gets its message.
    Switch {
        step: u64,
        up: u64,
        down: u64,
    },
}

/// What a plan is made for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job<'a> {
    pub pattern: Pattern,
    /// The whole buffer, as nccl-tests counts it.
    pub bytes: u64,
    /// Each member's node.
    pub nodes: &'a [u32],
    pub root: u32,
}

impl Plan {
    /// `buffer` is what a member can send in one step, and `least` is what fills its channels.
    pub fn new(job: Job, algorithm: Algorithm, buffer: u64, least: u64) -> Plan {
        let members = job.nodes.len() as u64;
        let shape = Shape::of(job, algorithm);
        let segment = job.bytes.div_ceil(members);
        let (total, most) = match &shape {
            Shape::Rounds { target: Target::Everyone, .. } => (segment, buffer / (members - 1).max(1)),
            Shape::Rounds { target: Target::Switch, .. } if job.pattern == Pattern::Broadcast => {
                (job.bytes, buffer)
            }
            Shape::Rounds { .. } => (segment, buffer),
            Shape::Tree(nodes) => {
                let scattered = matches!(job.pattern, Pattern::AllGather | Pattern::ReduceScatter);
                // A pipeline needs several pieces for each of its stages to stay full.
                let most = (job.bytes / (4 * depth(nodes) - 3).max(1) as u64).max(least).min(buffer);
                if scattered { (segment, most / members) } else { (job.bytes, most) }
            }
        };
        let pieces = total.div_ceil(most.max(1)).max(1);
        Plan {
            pattern: job.pattern,
            shape,
            members: members as u32,
            root: job.root,
            pieces,
            piece: total.div_ceil(pieces),
        }
    }

    pub fn lanes(&self) -> u32 {
        self.members * if matches!(self.shape, Shape::Tree(_)) { 2 } else { 1 }
    }

    #[inline]
    pub fn member(&self, lane: u32) -> u32 {
        if lane < self.members { lane } else { lane - self.members }
    }

    /// How many peers a member sends to at once.
    pub fn fan_out(&self) -> u64 {
        match self.shape {
            Shape::Rounds { target: Target::Everyone, .. } => u64::from(self.members) - 1,
            _ => 1,
        }
    }

    /// The bytes that a member takes on in a typical step.
    pub fn step_bytes(&self) -> u64 {
        match (&self.shape, self.pattern) {
            (Shape::Tree(_), Pattern::AllGather | Pattern::ReduceScatter) => {
                self.piece * u64::from(self.members)
            }
            (Shape::Rounds { target: Target::Switch, .. }, _) => {
                self.switched(true).0.max(self.switched(true).1)
            }
            _ => self.piece * self.fan_out(),
        }
    }

    /// No fewer than the messages that it sends.
    pub fn messages(&self) -> u64 {
        let hops = match self.shape {
            Shape::Rounds { hops, .. } => hops * self.fan_out(),
            Shape::Tree(_) => 2,
        };
        self.pieces.saturating_mul(hops * u64::from(self.members))
    }

    /// How many messages a lane's step waits for; none after its last step.
    #[inline]
    pub fn inputs(&self, lane: u32, index: u64) -> Option<u32> {
        match &self.shape {
            _ if self.members == 1 => (lane == 0 && index == 0).then_some(0),
            Shape::Rounds { .. } if index == 0 => Some(0),
            Shape::Rounds { hops, .. } => (index <= self.pieces * hops).then_some(self.fan_out() as u32),
            Shape::Tree(_) if index >= self.pieces => None,
            Shape::Tree(nodes) => match (lane < self.members, &nodes[self.member(lane) as usize]) {
                (false, node) => node.parent.map(|_| 1),
                (true, node) if self.pattern.has_root() => node.parent.is_none().then_some(0),
                (true, node) => Some(node.children.len() as u32),
            },
        }
    }

    /// Puts a step's messages in `sends`, and returns the bytes that it copies or reduces.
    #[inline]
    pub fn step(&self, lane: u32, index: u64, sends: &mut Vec<Send>) -> u64 {
        sends.clear();
        match &self.shape {
            _ if self.members == 1 => self.pieces * self.piece,
            &Shape::Rounds { hops, .. } if index == self.pieces * hops => self.step_bytes(),
            &Shape::Rounds { hops, target } => self.round(lane, index, hops, target, sends),
            Shape::Tree(nodes) => self.tree(nodes, lane, index, sends),
        }
    }

    #[inline]
    fn round(&self, lane: u32, index: u64, hops: u64, target: Target, sends: &mut Vec<Send>) -> u64 {
        let bytes = self.step_bytes();
        let hop = if index < hops { index } else { index % hops };
        let to = |ahead: u32| {
            let lane = if lane + ahead < self.members { lane + ahead } else { lane + ahead - self.members };
            Send::Lane { lane, step: index + 1, bytes: self.piece }
        };
        match target {
            Target::Next => sends.push(to(1)),
            Target::Shifting => sends.push(to(1 + hop as u32)),
            Target::Everyone => sends.extend((1..self.members).map(to)),
            Target::Switch => {
                let (up, down) = self.switched(lane == self.root);
                sends.push(Send::Switch { step: index + 1, up, down });
            }
        }
        // A piece's first send shares the channels with the last receive of the piece before.
        // The switch's channels have warps set aside for that receive.
        let closing = if hop == 0 && index > 0 && target != Target::Switch { bytes } else { 0 };
        let own = if hop == 0 && self.pattern == Pattern::AllToAll { self.piece } else { 0 };
        bytes + closing + own
    }

    /// The bytes of one piece to and from the switch.
    fn switched(&self, is_root: bool) -> (u64, u64) {
        let whole = self.piece * u64::from(self.members);
        match self.pattern {
            Pattern::AllGather => (self.piece, whole),
            Pattern::ReduceScatter => (whole, self.piece),
            Pattern::Broadcast if is_root => (self.piece, 0),
            Pattern::Broadcast => (0, self.piece),
            _ => (whole + self.piece, whole + self.piece),
        }
    }

    fn tree(&self, nodes: &[Node], lane: u32, step: u64, sends: &mut Vec<Send>) -> u64 {
        let (node, upward) = (&nodes[self.member(lane) as usize], lane < self.members);
        // What crosses the edge above `node`: only its subtree's segments in one of the directions.
        let bytes = |node: &Node, upward: bool| match (self.pattern, upward) {
            (Pattern::AllGather, true) | (Pattern::ReduceScatter, false) => self.piece * node.size,
            _ => self.step_bytes(),
        };
        match (upward, node.parent) {
            (true, Some(lane)) => sends.push(Send::Lane { lane, step, bytes: bytes(node, true) }),
            // The root turns the data round in its upward lane.
            _ => sends.extend(node.children.iter().map(|&child| Send::Lane {
                lane: self.members + child,
                step,
                bytes: bytes(&nodes[child as usize], false),
            })),
        }
        bytes(node, upward)
    }
}

impl Shape {
    fn of(job: Job, algorithm: Algorithm) -> Shape {
        let (members, root) = (job.nodes.len() as u32, job.root);
        let phases = if job.pattern == Pattern::AllReduce { 2 } else { 1 };
        let around = |target| Shape::Rounds { hops: phases * (u64::from(members) - 1), target };
        let order: Vec<u32> = (root..members).chain(0..root).collect();
        match (algorithm, job.pattern) {
            (Algorithm::InSwitch, _) => Shape::Rounds { hops: 1, target: Target::Switch },
            (Algorithm::Tree, _) => {
                let mut chains: Vec<&[u32]> =
                    order.chunk_by(|&a, &b| job.nodes[a as usize] == job.nodes[b as usize]).collect();
                if chains.len() == 1 {
                    chains = order.chunks(1).collect();
                }
                Shape::tree(&chains, 2)
            }
            (Algorithm::Direct, Pattern::Broadcast | Pattern::SendReceive) => {
                Shape::tree(&order.chunks(1).collect::<Vec<_>>(), order.len())
            }
            (Algorithm::Direct, _) => Shape::Rounds { hops: phases, target: Target::Everyone },
            (_, Pattern::Broadcast | Pattern::SendReceive) => Shape::tree(&[&order], 1),
            (_, Pattern::AllToAll) => around(Target::Shifting),
            _ => around(Target::Next),
        }
    }

    /// Chains whose heads form a tree with so many children each.
    fn tree(chains: &[&[u32]], children: usize) -> Shape {
        let mut nodes =
            vec![Node { size: 1, ..Node::default() }; chains.iter().map(|chain| chain.len()).sum()];
        for (index, chain) in chains.iter().enumerate().rev() {
            let above = index.checked_sub(1).map(|before| (chains[before / children][0], chain[0]));
            for (parent, child) in chain.windows(2).rev().map(|pair| (pair[0], pair[1])).chain(above) {
                nodes[child as usize].parent = Some(parent);
                nodes[parent as usize].size += nodes[child as usize].size;
                nodes[parent as usize].children.push(child);
            }
        }
        Shape::Tree(nodes)
    }
}

/// The edges from the root to the farthest leaf.
fn depth(nodes: &[Node]) -> i64 {
    let leaves = nodes.iter().filter(|node| node.children.is_empty());
    let above = |leaf: &Node| std::iter::successors(leaf.parent, |&up| nodes[up as usize].parent).count();
    leaves.map(above).max().unwrap_or(0) as i64
}
