//! The scheduler's choices: which ready task goes next, and onto which core.

mod critical_path;
mod fifo;
mod graph;
mod local;
mod registry;

use std::sync::Arc;

use crate::context::meter::Meter;
use crate::engine::Time;
use crate::model::PolicyCosts;
use crate::trace::{Parts, Shape};
use crate::workload::TaskId;
pub(crate) use fifo::Fifo;
use fifo::Migrating;
pub use graph::Graph;
pub use registry::Policies;

/// Keeps one rank's ready tasks, and decides which of them a scheduler thread takes.
///
/// The runtime does the rest: polling, the order of dispatch stages, pending slots, drains and
/// early dispatch. A policy must be deterministic, and a [`Policy::pop`] that returns nothing must
/// change nothing, because the simulator skips passes that would only repeat such a call.
pub trait Policy {
    /// Called once, before the first task.
    fn plan(&mut self, graph: &Graph) {
        let _ = graph;
    }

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

    /// Whether a thread with idle cores and nothing to dispatch takes over the block that has been
    /// pending longest on a busy core, at the cost of `policy.migrate`. It is asked once.
    fn migrates(&self) -> bool {
        false
    }
}

/// A task that can run. It cannot be copied, so a policy cannot hand it out twice.
#[derive(Debug)]
pub struct Ready {
    pub(crate) id: TaskId,
    pub(crate) order: u32,
    pub(crate) kernel: u32,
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

    /// The index of its kernel in [`Graph::kernel_names`], which is the same on every rank and in
    /// every run of one workload. [`Context::kernel_name`] gives the name.
    pub fn kernel(&self) -> usize {
        self.kernel as usize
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
    #[inline]
    pub fn queue(&self) -> usize {
        queue(self.shape(), self.sync_start)
    }
}

#[inline]
pub(crate) const fn queue(shape: Shape, sync_start: bool) -> usize {
    shape as usize + 3 * sync_start as usize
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

/// What the built-in policies do beyond a FIFO, each priced by its own model key.
#[derive(Clone, Copy)]
enum Work {
    Compare,
    Spill,
    Steal,
}

/// Who is calling a policy, and the time that the call takes.
#[derive(Debug)]
pub struct Context {
    pub(crate) thread: Option<usize>,
    pub(crate) threads: usize,
    pub(crate) now: Time,
    pub(crate) kernel_names: Arc<[String]>,
    pub(crate) spent: Time,
    /// How many the calling thread owns.
    pub(crate) clusters: usize,
    /// How often each kind of [`Work`] is still to be paid for.
    pub(crate) owed: [u32; 3],
}

impl Context {
    /// The calling scheduler thread; none for the orchestrator and the resolver.
    pub fn thread(&self) -> Option<usize> {
        self.thread
    }

    /// The simulated time of the call. The clock may choose which task [`Policy::pop`] gives, but not
    /// whether it gives one: a thread that was declined asks again only when something else changes.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The name of a task's kernel.
    pub fn kernel_name(&self, task: &Ready) -> &str {
        self.kernel_names.get(task.kernel()).map_or("", String::as_str)
    }

    /// How many threads own cores.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many blocks of this shape the calling thread's cores can run at once.
    pub fn places(&self, shape: Shape) -> usize {
        self.clusters * if shape == Shape::Aiv { 2 } else { 1 }
    }

    fn charge(&mut self, work: Work, count: u32) {
        self.owed[work as usize] += count;
    }

    /// All that the calls took.
    #[inline]
    pub(crate) fn pay(&self, meter: &mut Meter, costs: &PolicyCosts) -> Time {
        if self.owed == [0; 3] {
            return self.spent;
        }
        let work = [costs.compare, costs.spill, costs.steal].into_iter().zip(self.owed);
        self.spent + work.map(|(cost, count)| meter.pay_each(cost, count.into())).sum()
    }

    /// Charges the caller for work beyond a FIFO's. A dispatch that finds no task is free.
    pub fn spend(&mut self, time: Time) {
        self.spent += time;
    }
}
