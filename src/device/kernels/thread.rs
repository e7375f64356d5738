//! One thread of a kernel, which is whatever works in order: one lane of a role, or one pipe.

use std::collections::VecDeque;

use super::block::Block;
use super::clock::{Epoch, VectorClock};
use super::counter::Counter;
use super::ids::{CoreId, ThreadId};
use super::order::{CopyJob, Issue, Order};
use super::turns::Ticket;
use super::usage::Waiter;
use crate::engine::Time;
use crate::workload::body::{Body, CompiledStep, Phase, Pipe, Reach, Role, Walker};

pub(super) struct KernelThread<'p> {
    pub core: CoreId,
    /// A role has `Pipe::Scalar`.
    pub pipe: Pipe,
    /// Only a role has a lane.
    pub lane: Option<Box<RoleLane<'p>>>,
    pub state: State<'p>,
    pub orders: VecDeque<Order<'p>>,
    /// How many orders it has taken.
    pub taken: u64,
    /// A copy that it has taken, and that waits for its turn at the memory.
    pub departing: Option<(Box<CopyJob<'p>>, Issue<'p>)>,
    /// Whether its last instruction ran straight into this one, so that its pipeline is full.
    pub is_streaming: bool,
    /// When it last ended a copy.
    pub copied_until: Time,
    pub clock: VectorClock,
    /// Its number in vector clocks. The next two stand for those of its accesses that each kind of fence covers.
    pub agent: u32,
    pub scale: Scale,
    /// Whether its body is one of which plans can be made.
    pub is_plannable: bool,
}

impl KernelThread<'_> {
    /// How long it takes over a step that costs `time`.
    #[inline]
    pub fn takes(&self, time: Time) -> Time {
        self.scale.takes(time)
    }
}

/// The `scale` of a kernel's body.
#[derive(Clone, Copy)]
pub(super) struct Scale(pub Option<f64>);

impl Scale {
    /// How long a step takes that costs `time`.
    #[inline]
    pub fn takes(self, time: Time) -> Time {
        self.0.map_or(time, |scale| time.scaled(scale).min(Time::LIMIT))
    }

    /// How much shared bandwidth it takes to move `bytes`.
    #[inline]
    pub fn moves(self, bytes: u64) -> u64 {
        self.0.map_or(bytes, |scale| (bytes as f64 * scale + 0.5) as u64)
    }
}

#[derive(Clone, Copy)]
pub(super) enum State<'p> {
    Ready,
    /// The thread works until an event wakes it.
    Busy,
    Blocked(Blocked<'p>),
    /// The thread is a pipe with no orders, or a role that has finished.
    Idle,
}

#[derive(Clone, Copy)]
pub(super) struct Blocked<'p> {
    pub wait: Wait,
    pub step: &'p CompiledStep,
    pub since: Time,
}

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Flag {
        part: usize,
        number: usize,
    },
    /// One pipe must drain, or all of them.
    Pipes(Option<Pipe>),
    /// A pipe must have taken more than so many orders.
    Queue {
        pipe: ThreadId,
        taken: u64,
    },
    Barrier {
        number: usize,
        phase: Phase<u32>,
        deadline: Time,
        passed: Option<usize>,
    },
    /// A counter's groups up to `through` must have landed, or with `read` have read their sources.
    Count {
        counter: usize,
        through: u32,
        read: bool,
    },
    /// All lanes within reach must arrive at a `sync`. The last of them wakes the others.
    Sync(Reach),
    /// The named barrier with this id must complete. Its last arrival wakes the thread.
    Named(usize),
    /// This phase of the cluster's barrier must complete.
    Cluster(u32),
    /// The tensor cores must finish a group of products. An event wakes the thread.
    Products,
    /// A step between ranks must get far enough. That step resumes the thread.
    Remote,
}

impl Wait {
    /// How the explanation names this wait. A pipe has no `role`. The stages of a ring count as one barrier.
    pub fn waiter<'p>(self, role: Option<&'p Role>, pipe: Pipe, body: &Body) -> Waiter<'p> {
        let lanes = role.map_or(1, |role| role.lanes * role.parts.count());
        Waiter {
            role: role.map_or(pipe.name(), |role| &role.name),
            on: match self {
                Wait::Named(_) => "named barriers".to_owned(),
                _ => self.name(body).split('[').next().unwrap_or_default().to_owned(),
            },
            lanes: f64::from(lanes) / f64::from(body.parts.count()),
        }
    }

    /// What a swimlane or a message calls the thing that is waited for.
    pub fn name(self, body: &Body) -> String {
        match self {
            Wait::Flag { number, .. } => body.flag_name(number),
            Wait::Barrier { number, .. } => body.barrier_name(number),
            Wait::Count { counter, .. } => body.counters[counter].clone(),
            Wait::Pipes(_) | Wait::Queue { .. } => "pipes".to_owned(),
            Wait::Remote => "another rank".to_owned(),
            Wait::Sync(_) => "sync".to_owned(),
            Wait::Named(id) => format!("named barrier {id}"),
            Wait::Cluster(_) => "cluster barrier".to_owned(),
            Wait::Products => "wgmma".to_owned(),
        }
    }
}

/// One run through a role's code.
pub(super) struct RoleLane<'p> {
    pub role: &'p Role,
    /// The role's position in the body.
    pub index: usize,
    pub number: u32,
    pub walker: Walker,
    /// Whether it has paid for its next step.
    pub has_fetched: bool,
    /// Counters are made as they are first used.
    pub counters: Vec<Counter>,
    pub fifos: Vec<FifoCounts>,
    pub products: Products,
    /// The phase of the cluster's barrier at which it has arrived, and for which it has yet to wait.
    pub cluster_phase: Option<u32>,
    /// While it takes no step but plain arrivals, the event of the first of them.
    pub first_arrival: Option<Epoch>,
}

/// A role's asynchronous products. They finish in order.
#[derive(Default)]
pub(super) struct Products {
    /// When the latest is done, unless other roles hold up a `wgmma`.
    pub end: Time,
    /// The latest `wgmma`.
    pub last: Option<Ticket>,
    /// The last product of each of the newest `wgmma` groups. Those before them are done already.
    pub groups: VecDeque<Ticket>,
    /// Whether the role has had a `wgmma_fence`.
    pub is_fenced: bool,
}

impl<'p> RoleLane<'p> {
    pub fn new(block: &Block<'p>, index: usize, number: u32) -> RoleLane<'p> {
        let body = block.body;
        RoleLane {
            role: &body.roles[index],
            index,
            number,
            walker: body.walker(&block.call, block.rank, block.number, number),
            has_fetched: false,
            counters: Vec::new(),
            fifos: vec![FifoCounts::default(); body.fifos.len()],
            products: Products::default(),
            cluster_phase: None,
            first_arrival: None,
        }
    }
}

/// What one role has done with one FIFO.
#[derive(Clone, Copy, Default)]
pub(super) struct FifoCounts {
    pub pushed: u32,
    pub popped: u32,
    pub freed: u32,
}
