//! The job as one graph. An activity is a node, or the nodes that several ranks run together.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smallvec::{SmallVec, smallvec};

use super::groups::Groups;
use super::rank::{Kind, Node, Rank, Transfer};
use crate::engine::Time;
use crate::engine::units::size;
use crate::error::Result;
use crate::trace::CollectiveKind;

/// A node, by its rank's place among the job's files and its own among that rank's nodes.
#[derive(Clone, Copy)]
pub(super) struct NodeRef {
    pub rank: usize,
    pub node: usize,
}

/// What runs one activity at a time. Ranks are given by their places among the job's files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Queue {
    Host(usize),
    Compute(usize, Option<i64>),
    Memory(usize),
    /// Sends and receives whose other end is not known.
    Unmatched(usize),
    /// An index into the job's groups.
    Group(usize),
    Pair {
        from: usize,
        to: usize,
    },
}

pub(super) struct Activity {
    /// A message has its send and then its receive.
    pub members: SmallVec<[NodeRef; 2]>,
    /// One with none takes no time, and only passes its dependencies on.
    pub queue: Option<Queue>,
    /// The shortest of its members' durations, as the others include waiting.
    pub time: Time,
    /// What a collective or a message moves. The size is the whole buffer's, as nccl-tests counts it.
    pub exchange: Option<(CollectiveKind, u64)>,
    pub producers: Vec<usize>,
}

/// A process group, with each member's collectives in the order of their ids.
pub(super) struct Group {
    pub name: String,
    pub ranks: Vec<u32>,
    calls: BTreeMap<usize, Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Activities {
    pub all: Vec<Activity>,
    pub groups: Vec<Group>,
    /// How many ranks the job had, with a file or not.
    pub world: u32,
    /// Whether its communication takes recorded times. If not, it is simulated on the model's fabric.
    pub is_recorded: bool,
    pub notes: BTreeSet<&'static str>,
    /// By rank and node, the activity that a dependency on that node waits for.
    of_node: Vec<Vec<usize>>,
}

/// The receives that no send has matched yet, by sender, receiver, tag and size.
type Receives = BTreeMap<(u32, u32, i64, u64), VecDeque<NodeRef>>;

impl Activity {
    /// Whether its `nth` member is the receiving end of a message. That waits for nothing, as a message leaves
    /// without waiting for its receive, which is an activity of its own.
    pub fn is_receiver(&self, nth: usize) -> bool {
        nth == 1 && matches!(self.queue, Some(Queue::Pair { .. }))
    }
}

impl NodeRef {
    pub fn get(self, ranks: &[Rank]) -> &Node {
        &ranks[self.rank].nodes[self.node]
    }
}

fn nodes_of(ranks: &[Rank]) -> impl Iterator<Item = (NodeRef, &Node)> {
    let ranks = ranks.iter().enumerate();
    ranks.flat_map(|(rank, own)| {
        own.nodes.iter().enumerate().map(move |(node, own)| (NodeRef { rank, node }, own))
    })
}

fn has_file(ranks: &[Rank], number: u32) -> bool {
    ranks.binary_search_by_key(&number, |rank| rank.number).is_ok()
}

impl Activities {
    pub fn new(ranks: &[Rank], groups: &mut Groups) -> Result<Activities> {
        let mut communication = nodes_of(ranks)
            .filter(|(_, node)| {
                matches!(node.kind, Kind::Collective { .. } | Kind::Send(_) | Kind::Receive(_))
            })
            .peekable();
        let first = communication.peek().map(|&(at, _)| at);
        let is_recorded = first.is_none() || communication.any(|(_, node)| node.time > Time::ZERO);
        let absent = (0..groups.world).find(|&number| !has_file(ranks, number));
        if let (Some(at), Some(absent), false) = (first, absent, is_recorded) {
            let cause =
                format!("it has no duration, and cannot be simulated without the file of rank {absent}");
            return Err(ranks[at.rank].error(at.node, cause));
        }
        let of_node = ranks.iter().map(|rank| vec![0; rank.nodes.len()]).collect();
        let mut job = Activities { world: groups.world, is_recorded, of_node, ..Activities::default() };
        job.add_nodes(ranks, groups)?;
        (0..job.groups.len()).try_for_each(|group| job.add_collectives(group, ranks))?;
        if groups.is_inferred {
            job.notes.insert(
                "no metadata and no JSON file beside the trace lists the ranks of its groups, so each is taken to \
                 have the ranks that name it",
            );
        }
        let is_free =
            |own: &Activity| own.time == Time::ZERO && own.exchange.is_some_and(|(_, bytes)| bytes > 0);
        if is_recorded && job.all.iter().any(is_free) {
            job.notes.insert(
                "only some of its collectives and messages have durations, and the others take no time; \
                 `--set collectives.simulated=true` with a `--model` simulates them all",
            );
        }
        for activity in &mut job.all {
            let awaiting = if activity.is_receiver(1) { 1 } else { activity.members.len() };
            for member in &activity.members[..awaiting] {
                let producers = member.get(ranks).producers.iter();
                activity.producers.extend(producers.map(|&node| job.of_node[member.rank][node]));
            }
        }
        Ok(job)
    }

    fn add(
        &mut self,
        members: SmallVec<[NodeRef; 2]>,
        queue: Option<Queue>,
        ranks: &[Rank],
    ) -> &mut Activity {
        members.iter().for_each(|member| self.of_node[member.rank][member.node] = self.all.len());
        let times = members.iter().map(|member| member.get(ranks).time);
        let time = times.filter(|&time| time > Time::ZERO && queue.is_some()).min().unwrap_or_default();
        self.all.push(Activity { members, queue, time, exchange: None, producers: Vec::new() });
        self.all.last_mut().expect("one was just added")
    }

    /// Adds every node but the collectives, which it sorts into their groups.
    fn add_nodes(&mut self, ranks: &[Rank], groups: &mut Groups) -> Result<()> {
        let mut receives = Receives::new();
        for (at, node) in nodes_of(ranks) {
            if let Kind::Receive(Transfer { peer: Some(from), tag, bytes }) = node.kind {
                receives.entry((from, ranks[at.rank].number, tag, bytes)).or_default().push_back(at);
            }
        }
        let (mut by_name, mut by_members) = (BTreeMap::new(), BTreeMap::new());
        for (at, node) in nodes_of(ranks) {
            let rank = &ranks[at.rank];
            let queue = match &node.kind {
                Kind::Marker => None,
                Kind::Host => Some(Queue::Host(at.rank)),
                &Kind::Kernel { stream } | &Kind::Estimated { stream, .. } => {
                    Some(Queue::Compute(at.rank, stream))
                }
                Kind::Memory => Some(Queue::Memory(at.rank)),
                Kind::Collective { group: name, .. } => {
                    let group = match by_name.get(&(at.rank, name)) {
                        Some(&known) => known,
                        None => {
                            let members =
                                groups.members(rank, name).map_err(|cause| rank.error(at.node, cause))?;
                            *by_members.entry((name, members.clone())).or_insert_with(|| {
                                self.groups.push(Group {
                                    name: name.clone(),
                                    ranks: members,
                                    calls: BTreeMap::new(),
                                });
                                self.groups.len() - 1
                            })
                        }
                    };
                    by_name.insert((at.rank, name), group);
                    self.groups[group].calls.entry(at.rank).or_default().push(at.node);
                    continue;
                }
                &Kind::Send(Transfer { peer: Some(to), tag, bytes }) if to != rank.number => {
                    match receives.get_mut(&(rank.number, to, tag, bytes)).and_then(VecDeque::pop_front) {
                        Some(receive) => self.add_message(at, receive, bytes, ranks),
                        None => self.add_unmatched(at, ranks)?,
                    }
                    continue;
                }
                Kind::Receive(Transfer { peer: Some(from), .. }) if *from != rank.number => continue,
                // A rank's message to itself moves nothing.
                Kind::Send(Transfer { peer: Some(_), .. })
                | Kind::Receive(Transfer { peer: Some(_), .. }) => None,
                Kind::Send(_) | Kind::Receive(_) => {
                    self.add_unmatched(at, ranks)?;
                    continue;
                }
            };
            self.add(smallvec![at], queue, ranks);
        }
        receives.retain(|&(from, to, ..), _| from != to);
        receives.into_values().flatten().try_for_each(|receive| self.add_unmatched(receive, ranks))
    }

    fn add_message(&mut self, send: NodeRef, receive: NodeRef, bytes: u64, ranks: &[Rank]) {
        let (message, queue) = (self.all.len(), Queue::Pair { from: send.rank, to: receive.rank });
        self.add(smallvec![send, receive], Some(queue), ranks).exchange =
            Some((CollectiveKind::SendReceive, bytes));
        self.add(smallvec![receive], None, ranks).producers.push(message);
    }

    /// Adds a send or a receive that has no other end, which is no fault if that was not recorded.
    fn add_unmatched(&mut self, at: NodeRef, ranks: &[Rank]) -> Result<()> {
        let (transfer, key, other) = match at.get(ranks).kind {
            Kind::Send(transfer) => (transfer, "comm_dst", "receive"),
            Kind::Receive(transfer) => (transfer, "comm_src", "send"),
            _ => unreachable!("only sends and receives have another end"),
        };
        let cause = match transfer {
            Transfer { peer: Some(peer), tag, bytes } if has_file(ranks, peer) => {
                format!("rank {peer} has no {other} of {} with tag {tag} to match it", size(bytes))
            }
            _ if self.is_recorded => {
                self.notes.insert(
                    "a send or a receive with no known other end keeps its duration, waiting included",
                );
                self.add(smallvec![at], Some(Queue::Unmatched(at.rank)), ranks);
                return Ok(());
            }
            Transfer { peer: Some(peer), .. } => format!("its `{key}` is {peer}, and that rank has no file"),
            Transfer { peer: None, .. } => format!("it has no `{key}` and no duration"),
        };
        Err(ranks[at.rank].error(at.node, cause))
    }

    /// Joins the members' first collectives in a group, then their second ones, and so on.
    fn add_collectives(&mut self, index: usize, ranks: &[Rank]) -> Result<()> {
        let (calls, group) = (std::mem::take(&mut self.groups[index].calls), &self.groups[index]);
        let (&busiest, most) =
            calls.iter().max_by_key(|(_, own)| own.len()).expect("a group is made by a call");
        let place = |number: &u32| ranks.binary_search_by_key(number, |rank| rank.number).ok();
        for rank in group.ranks.iter().filter_map(place) {
            let made = calls.get(&rank).map_or(0, Vec::len);
            if let Some(&node) = most.get(made) {
                let (number, absent) = (made + 1, ranks[rank].number);
                let cause =
                    format!("it is collective {number} of its group, and rank {absent} has only {made}");
                return Err(ranks[busiest].error(node, cause));
            }
        }
        let count = group.ranks.len() as u64;
        // The fabric knows a group only by its ranks, so groups of the same ranks keep one order.
        let first_alike = self.groups.iter().position(|other| other.ranks == group.ranks).unwrap_or(index);
        if ranks.len() == 1 && group.name.is_empty() && !self.is_recorded {
            let cause = "it has no duration, and cannot be simulated with one rank; put the other ranks' files beside it";
            return Err(ranks[busiest].error(most[0], cause));
        }
        for nth in 0..most.len() {
            let members: SmallVec<_> =
                calls.iter().map(|(&rank, own)| NodeRef { rank, node: own[nth] }).collect();
            let (kind, input) = agreed(&members, ranks)?;
            let bytes = if kind == CollectiveKind::AllGather { input.saturating_mul(count) } else { input };
            let queue = (count > 1 || self.is_recorded).then_some(Queue::Group(first_alike));
            self.add(members, queue, ranks).exchange = Some((kind, bytes));
        }
        Ok(())
    }
}

/// The kind of a collective, and the largest of its members' inputs.
fn agreed(members: &[NodeRef], ranks: &[Rank]) -> Result<(CollectiveKind, u64)> {
    let call = |member: &NodeRef| match member.get(ranks).kind {
        Kind::Collective { kind, bytes, .. } => (kind, bytes),
        _ => unreachable!("a group holds only collectives"),
    };
    let (first, (kind, bytes)) = (members[0], call(&members[0]));
    // The inputs of the other kinds may be uneven.
    let differs =
        |own: (CollectiveKind, u64)| own.0 != kind || kind == CollectiveKind::AllReduce && own.1 != bytes;
    if let Some(other) = members.iter().find(|member| differs(call(member))) {
        let key = if call(other).0 == kind { "comm_size" } else { "comm_type" };
        let (number, title) = (ranks[first.rank].number, first.get(ranks).title());
        let cause = format!("it is matched with rank {number}'s {title}, which has another `{key}`");
        return Err(ranks[other.rank].error(other.node, cause));
    }
    Ok((kind, members.iter().map(|member| call(member).1).max().unwrap_or(bytes)))
}
