//! The scheduler's choices: which ready task goes next, and onto which core.

mod fifo;

use crate::engine::Time;
use crate::scenario::TaskId;
use crate::trace::{Parts, Shape};
pub(crate) use fifo::Fifo;

/// Keeps one rank's ready tasks, and decides which of them a scheduler thread takes.
///
/// The runtime does the rest: polling, the order of dispatch stages, pending slots, drains and
/// early dispatch. A policy must be deterministic, and a [`Policy::pop`] that returns nothing must
/// change nothing, because the simulator skips passes that would only repeat such a call.
pub trait Policy {
    /// What reports and errors call it.
    fn name(&self) -> &str;

    /// Takes a task that became ready, or one that comes back with blocks left.
    fn push(&mut self, task: Ready, context: &mut Context);

    /// Gives up a task that `request` [accepts](Request::accepts), or declines.
    fn pop(&mut self, request: &Request, context: &mut Context) -> Option<Ready>;

    /// Picks an index into `free`: the asking thread's free cores, lowest first, or its clusters
    /// for a MIX task. The list is never empty.
    fn place(&mut self, task: &Ready, free: &[u32], context: &mut Context) -> usize {
        let _ = (task, free, context);
        0
    }
}

/// A task that can run. It cannot be copied, so a policy cannot hand it out twice.
#[derive(Debug)]
pub struct Ready {
    pub(crate) id: TaskId,
    pub(crate) order: u32,
    pub(crate) parts: Parts,
    pub(crate) sync_start: bool,
    pub(crate) blocks: u32,
    pub(crate) time: Time,
}

impl Ready {
    /// Its position in its rank's order of submission.
    pub fn order(&self) -> u32 {
        self.order
    }

    /// The cores that each of its blocks needs.
    pub fn shape(&self) -> Shape {
        self.parts.shape()
    }

    /// Its blocks that are still to be dispatched.
    pub fn blocks(&self) -> u32 {
        self.blocks
    }

    /// How long its next block will run; zero where a kernel body decides that.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Its queue, below [`Request::QUEUES`]. Each shape has two: `sync_start` tasks wait apart.
    pub fn queue(&self) -> usize {
        queue(self.shape(), self.sync_start)
    }
}

pub(crate) fn queue(shape: Shape, sync_start: bool) -> usize {
    shape as usize + 3 * usize::from(sync_start)
}

/// A thread's offer of free places.
#[derive(Debug)]
pub struct Request {
    pub(crate) queue: usize,
    pub(crate) pending: bool,
    /// A bit for each value of [`Parts`] that still has room.
    pub(crate) fits: u8,
}

impl Request {
    /// How many queues there are.
    pub const QUEUES: usize = 6;

    /// The queue that it asks from, as [`Ready::queue`] numbers them.
    pub fn queue(&self) -> usize {
        self.queue
    }

    /// Whether the places are pending slots of busy cores.
    pub fn is_pending(&self) -> bool {
        self.pending
    }

    /// Whether the task belongs to this queue and fits the free cores.
    pub fn accepts(&self, task: &Ready) -> bool {
        task.queue() == self.queue && self.fits >> task.parts.0 & 1 == 1
    }
}

/// Who is calling a policy, and the time that the call takes.
#[derive(Debug)]
pub struct Context {
    pub(crate) thread: Option<usize>,
    pub(crate) threads: usize,
    pub(crate) spent: Time,
}

impl Context {
    /// The calling scheduler thread; none for the orchestrator and the resolver.
    pub fn thread(&self) -> Option<usize> {
        self.thread
    }

    /// How many threads own cores.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Charges the caller for work beyond a FIFO's. A dispatch that finds no task is free.
    pub fn spend(&mut self, time: Time) {
        self.spent += time;
    }
}
