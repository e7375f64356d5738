//! All that differs between simpler's two runtimes, in the order of a task's life.

use crate::context::Env;
use crate::engine::Time;
use crate::model::Model;
use crate::runtime::simpler::rings::Ring;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::stall::Blocked;
use crate::runtime::simpler::task::TaskTable;
use crate::workload::{Submit, TaskId};

/// How long each kind of thread takes to reach its first step.
pub(crate) struct StartUp {
    pub orchestrator: Time,
    pub schedulers: Time,
}

/// How a graph is admitted, wired, resolved and reclaimed. A method that returns a time returns its cost.
pub(crate) trait GraphBuild {
    fn start_up(&self, env: &mut Env) -> StartUp;

    /// Whether the scheduler threads wait until each round is wholly submitted.
    fn pauses_schedulers(&self, model: &Model) -> bool;

    fn dispatches_early(&self, model: &Model) -> bool;

    /// The ring that serves a scope of this depth.
    fn ring_at(&self, depth: usize) -> usize;

    /// Takes note of a task that has just been given its slot.
    fn admit(&mut self, submit: &Submit, tasks: &mut TaskTable);

    /// Stores the task's edges and arguments, of which the tensor map has handled `mapped`.
    fn store(
        &mut self,
        submit: &Submit,
        mapped: u32,
        ring: &mut Ring,
        env: &mut Env,
    ) -> Result<Time, Blocked>;

    /// Links a kernel or a dummy to its producers.
    fn wire(
        &mut self,
        submit: &Submit,
        ring: usize,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Result<Time, Blocked>;

    /// Records a submit for the chip's profiler, if that sees submits.
    fn profile_submit(&self, env: &mut Env) -> Time;

    /// Reads or writes one value of a tensor.
    fn access_scalar(&self, env: &mut Env) -> Time;

    /// Sends a wholly submitted round to the device, unless it is there already.
    fn upload(&self, shared: &mut Shared, env: &mut Env) -> Time;

    /// Sets going the tasks of an uploaded round that are not going already.
    fn boot(&mut self, shared: &mut Shared, env: &mut Env);

    /// Tells a consumer that a producer has completed, which it may have counted as launched before.
    fn resolve_edge(
        &self,
        consumer: TaskId,
        was_launched: bool,
        thread: usize,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Time;

    /// Lets go of what a task that `thread` has completed no longer needs.
    fn release_task(&self, task: TaskId, thread: usize, shared: &mut Shared, env: &mut Env) -> Time;

    /// Begins to close a scope with this many tasks.
    fn close_scope(&self, tasks: u32, env: &mut Env) -> Time;

    /// Lets go of the tasks of a scope that has closed.
    fn release_scope(&self, tasks: &[TaskId], ring: usize, shared: &mut Shared, env: &mut Env) -> Time;

    /// Why no task ever gives back its slot and its heap block, if none does.
    fn why_nothing_is_reclaimed(&self) -> Option<&'static str>;

    /// Why a task cannot run while the program does, if it cannot, to follow its name.
    fn why_nothing_runs_yet(&self) -> Option<&'static str>;
}
