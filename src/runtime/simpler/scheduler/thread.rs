//! A scheduler thread's loop. Each pass polls the busy cores, does any deferred work, dispatches,
//! and drops its holds if it has done nothing else.

use super::batch::Batch;
use super::completion::Completions;
use super::migrate;
use super::stages::{self, DispatchStage};
use super::wiring::WiringBatch;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::build::GraphBuild;
use crate::runtime::simpler::contention::Queue;
use crate::runtime::simpler::cores::Slots;
use crate::runtime::simpler::policy::Request;
use crate::runtime::simpler::queues::Drain;
use crate::runtime::simpler::shared::Shared;
use crate::trace::{PhaseKind, Shape};
use crate::workload::TaskId;

const DUMMIES_PER_PASS: u8 = 8;

/// The number of a dispatch stage that comes after all that there are.
const AFTER_ALL_STAGES: u8 = u8::MAX;

/// The turn in a sweep that comes after every core's.
const AFTER_ALL_CORES: u32 = u32::MAX;

/// What a thread does in its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// Reads its next busy core, or goes on to the queues if it has read them all.
    Poll,
    /// Wires a task, or completes one that no poll of its own has reported.
    DeferredWork,
    /// Ends the wiring of a task, which it has paid for.
    EndWiring,
    /// Completes another dummy, of which this pass may take `left` more.
    Dummies {
        left: u8,
    },
    /// Tries the dispatch stages from this one on.
    Dispatch {
        stage: u8,
    },
    /// Follows up a batch that it has paid for, and then tries the same stage again.
    Published {
        stage: u8,
    },
    /// Waits for the other threads at the barrier of a drain.
    AtBarrier,
    EndPass,
    /// Completes a task, or hands it to the resolver. This step and the next two interrupt a pass.
    Complete,
    /// Tells one of that task's consumers.
    WalkFanOut,
    /// Drops the holds that it has listed, which it has paid for.
    Release,
}

/// How far a thread has come in the polls of its pass.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass {
    /// The next poll reads the first busy core from this position of the sweep on.
    pub turn: u32,
    /// Whether the pass has done anything so far.
    pub has_progressed: bool,
}

pub(crate) struct SchedulerThread {
    index: usize,
    /// The resolver and the wiring thread own none.
    owns_cores: bool,
    /// Whether it does what the orchestrator defers.
    wires: bool,
    wiring: WiringBatch,
    /// Whether it completes tasks. Where there is a resolver, no other thread does.
    completes_tasks: bool,
    step: Step,
    /// Where it goes on with a pass that it has interrupted.
    resume: Step,
    pub pass: Pass,
    /// The version of the queues in which a pass last found nothing, unless a core has changed since.
    fruitless_version: Option<u64>,
    /// While the profiler's `complete` phase is open: the turn that follows the sweep's latest finish.
    open_phase: Option<u32>,
    completions: Completions,
    /// The stages for the ready queues, and then as many for early dispatch.
    stages: Vec<DispatchStage>,
    /// For each queue, a bit for each of `stages` that serves it or its early twin.
    stages_of_queue: [u32; Request::QUEUES],
    batch: Batch,
}

impl SchedulerThread {
    pub fn new(index: usize, shared: &Shared) -> SchedulerThread {
        let layout = &shared.cores.layout;
        let owns_cores = index < usize::from(layout.schedulers);
        let stages = [stages::in_order(index, false), stages::in_order(index, true)].concat();
        let mut stages_of_queue = [0; Request::QUEUES];
        for (number, stage) in stages.iter().enumerate() {
            stages_of_queue[stage.queue] |= 1 << number;
        }
        SchedulerThread {
            index,
            owns_cores,
            wires: if layout.wiring_thread { !owns_cores } else { index == 0 },
            wiring: WiringBatch::default(),
            completes_tasks: owns_cores != layout.resolver,
            step: Step::Poll,
            resume: Step::Poll,
            pass: Pass::default(),
            fruitless_version: None,
            open_phase: None,
            completions: Completions::new(index),
            stages,
            stages_of_queue,
            batch: Batch::new(index, shared),
        }
    }

    /// Whether its next step is a poll of a core, or the look at the queues that follows the last poll.
    #[inline]
    pub fn is_polling(&self) -> bool {
        self.step == Step::Poll
    }

    /// Whether it has come to the barrier of a drain, where [`super::Scheduler::meet`] must be called.
    #[inline]
    pub fn is_at_barrier(&self) -> bool {
        self.step == Step::AtBarrier
    }

    /// Takes one step, and returns its cost.
    #[inline(always)]
    pub fn step(&mut self, shared: &mut Shared, build: &dyn GraphBuild, env: &mut Env) -> Time {
        match self.step {
            Step::Poll => self.poll(shared, env),
            Step::DeferredWork => self.do_deferred_work(shared, env),
            Step::EndWiring => self.end_wiring(shared, build, env),
            Step::Dummies { left } => self.complete_dummy(left, shared, env),
            Step::Dispatch { stage } => self.dispatch(stage, shared, env),
            Step::Published { stage } => self.follow_up(stage, shared, env),
            Step::AtBarrier => Time::NEVER,
            Step::EndPass => self.end_pass(shared, env),
            Step::Complete if !self.completes_tasks => {
                let wait = self.completions.hand_over_next(shared, env);
                self.resume_pass();
                wait
            }
            Step::Complete => {
                self.step = Step::WalkFanOut;
                let cost = self.completions.complete_next(shared, build, env);
                if cost == Time::ZERO {
                    return self.walk_fan_out(shared, build, env);
                }
                // A walk with nobody to tell changes nothing that another thread sees, so it needs no step.
                if self.completions.has_told_all() && !shared.holds[self.index].is_full() {
                    self.completions.record_walk(env.clock.now + cost, shared, env);
                    self.resume_pass();
                }
                cost
            }
            Step::WalkFanOut => self.walk_fan_out(shared, build, env),
            Step::Release => {
                // The newest holds go first, so the watermark can move only as the release ends.
                let wait = shared.release_holds(self.index, env);
                shared.record_work(self.index, PhaseKind::Release, wait, 0, env);
                self.resume_pass();
                wait
            }
        }
    }

    #[inline(always)]
    fn poll(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        let owned = shared.cores.owned_by(self.index);
        let Some(turn) = owned.states.polled_from(self.pass.turn).next() else {
            if self.open_phase.is_some() {
                return self.close_phase(shared, env);
            }
            if shared.queues.is_paused {
                return self.end_pass(shared, env);
            }
            if self.has_wiring(shared) {
                self.wiring.begin_pass(shared);
            }
            return self.do_deferred_work(shared, env);
        };
        self.pass.turn = turn + 1;
        let poll = env.model.scheduler.poll;
        env.meter.note(poll.key);
        if owned.next_events[turn as usize] > env.clock.now {
            return poll.mean;
        }
        let core = owned.sweep[turn as usize];
        let ended = shared.cores.read(core, env);
        self.fruitless_version = None;
        if shared.queues.drain.is_some() {
            // The drain may have waited for the slot that this poll found free.
            shared.queues.note_change();
        }
        if ended[0].is_none() {
            return poll.mean;
        }
        if env.model.profiler.records_phases() {
            self.record_idle_polls(turn, shared, env);
            self.open_phase = Some(turn + 1);
        }
        let is_first_of_pass = !std::mem::replace(&mut self.pass.has_progressed, true);
        let cost = self.completions.handle_finishes(core, ended, is_first_of_pass, shared, env);
        self.resume = Step::Poll;
        self.resume_pass();
        cost
    }

    /// The profiler's `complete` phase spans the whole of a sweep that finds a finish. So the polls that
    /// have found nothing since the last one, up to `turn`, count as work too.
    fn record_idle_polls(&self, turn: u32, shared: &Shared, env: &mut Env) {
        let polled = shared.cores.owned_by(self.index).states.polled_from(self.open_phase.unwrap_or(0));
        let time = env.model.scheduler.poll.mean * polled.take_while(|&polled| polled < turn).count() as u64;
        env.recorder.work(shared.rank, self.index, PhaseKind::Complete, env.clock.now - time, time, 0);
    }

    /// Ends a sweep that has found a finish, and pays for the profiler's record of it.
    #[cold]
    fn close_phase(&mut self, shared: &Shared, env: &mut Env) -> Time {
        self.record_idle_polls(AFTER_ALL_CORES, shared, env);
        (self.open_phase, self.pass.turn) = (None, AFTER_ALL_CORES);
        let cost = env.meter.pay(env.model.profiler.phase);
        shared.record_work(self.index, PhaseKind::Complete, cost, 0, env);
        cost
    }

    #[inline(always)]
    fn walk_fan_out(&mut self, shared: &mut Shared, build: &dyn GraphBuild, env: &mut Env) -> Time {
        let cost = self.completions.tell_next_consumer(shared, build, env);
        if self.completions.has_told_all() {
            if shared.holds[self.index].is_full() {
                return cost + self.begin_release(cost, shared, env);
            }
            self.resume_pass();
        }
        cost
    }

    /// Goes on to the next task to complete, or else back to the pass.
    fn resume_pass(&mut self) {
        self.step = if self.completions.has_task() { Step::Complete } else { self.resume };
    }

    fn has_wiring(&self, shared: &Shared) -> bool {
        self.wires && !shared.queues.unwired.is_empty()
    }

    /// Whether a dummy waits that this thread may complete. A drain stops all but the resolver.
    fn has_dummy(&self, shared: &Shared, env: &Env) -> bool {
        let queues = &shared.queues;
        !queues.dummies.is_empty()
            && self.completes_tasks
            && (queues.drain.is_none() || !self.owns_cores || env.model.runtime.control_before_drain)
    }

    #[inline]
    fn has_deferred_work(&self, shared: &Shared, env: &Env) -> bool {
        let has_finished_task = !shared.queues.unresolved.is_empty() || shared.queues.wait_list.has_met();
        !self.wiring.is_empty() || (self.completes_tasks && has_finished_task) || self.has_dummy(shared, env)
    }

    /// Takes on one piece of deferred work, or goes on to dispatch if there is none.
    #[inline]
    fn do_deferred_work(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        if !self.has_deferred_work(shared, env) {
            return self.dispatch(0, shared, env);
        }
        self.pass.has_progressed = true;
        let (kind, cost) = if !self.wiring.is_empty() {
            self.wiring.take_one();
            self.step = Step::EndWiring;
            (PhaseKind::Wire, self.begin_wiring(shared, env))
        } else if let Some((task, from)) = shared.queues.unresolved.pop_front() {
            self.interrupt_to_complete(task, Step::DeferredWork);
            (PhaseKind::Resolve, shared.contention.take_over(Some(from), self.index, env.clock.now))
        } else if let Some((task, conditions)) = shared.queues.wait_list.pop_met() {
            self.interrupt_to_complete(task, Step::DeferredWork);
            (PhaseKind::AsyncPoll, env.meter.pay_each(env.model.scheduler.async_poll, conditions))
        } else {
            return self.complete_dummy(DUMMIES_PER_PASS, shared, env);
        };
        shared.record_work(self.index, kind, cost, 1, env);
        cost
    }

    /// Returns the cost of the oldest work that the orchestrator has deferred.
    fn begin_wiring(&self, shared: &mut Shared, env: &Env) -> Time {
        let work = &mut shared.queues.unwired[0];
        let (cost, slots) = (work.cost, std::mem::take(&mut work.slots));
        let wait = shared.contention.take_over(None, self.index, env.clock.now);
        cost + wait
            + slots.into_iter().map(|id| shared.update_slot(id, Some(self.index), env.clock.now)).sum()
    }

    /// Resolves the extra edge on which a task has waited to be wired.
    fn end_wiring(&mut self, shared: &mut Shared, build: &dyn GraphBuild, env: &mut Env) -> Time {
        let wired = shared.queues.unwired.pop_front().expect("only one thread takes unwired tasks");
        self.step = Step::DeferredWork;
        let cost =
            wired.task.map_or(Time::ZERO, |task| build.resolve_edge(task, false, self.index, shared, env));
        shared.record_work(self.index, PhaseKind::Wire, cost, 0, env);
        cost
    }

    fn complete_dummy(&mut self, left: u8, shared: &mut Shared, env: &mut Env) -> Time {
        if left > 0
            && self.has_dummy(shared, env)
            && let Some(dummy) = shared.queues.dummies.pop_front()
        {
            self.interrupt_to_complete(dummy, Step::Dummies { left: left - 1 });
            let wait = shared.contention.pop(Queue::Dummies, Some(self.index), env.clock.now);
            let cost = wait + env.meter.pay(env.model.scheduler.dummy);
            shared.record_work(self.index, PhaseKind::Dummy, cost, 1, env);
            return cost;
        }
        self.dispatch(0, shared, env)
    }

    fn interrupt_to_complete(&mut self, task: TaskId, resume: Step) {
        self.completions.push(task);
        self.step = Step::Complete;
        self.resume = resume;
    }

    /// Whether a queued task might fit this thread's cores, or a drain can end.
    #[inline(always)]
    fn may_dispatch(&self, shared: &Shared) -> bool {
        let Shared { queues, cores, tasks, .. } = shared;
        if let Some(drain) = &queues.drain {
            return self.owns_cores && drain.can_end(tasks, cores);
        }
        let lengths = queues.lengths(queues.ready.lengths.is_empty());
        let has_free = |shape| cores.free_cores(self.index, shape, Slots::Any) > 0;
        // Every MIX block needs an AIV.
        !lengths.is_empty()
            && ((lengths.has(Shape::Aiv) || lengths.has(Shape::Mix)) && has_free(Shape::Aiv)
                || lengths.has(Shape::Aic) && has_free(Shape::Aic))
    }

    /// Runs the first stage from `first` on that dispatches anything, or else ends the pass.
    #[inline(always)]
    fn dispatch(&mut self, first: u8, shared: &mut Shared, env: &mut Env) -> Time {
        if self.may_dispatch(shared) {
            if let Some(drain) = &mut shared.queues.drain {
                drain.arrivals.push((self.index, env.clock.now));
                self.step = Step::AtBarrier;
                return Time::NEVER;
            }
            if let Some(cost) = self.run_stages(first.into(), shared, env) {
                return cost;
            }
        }
        if shared.queues.ready.awaits_flush(self.index) {
            return self.flush(first, shared, env);
        }
        if migrate::is_possible(self.index, shared)
            && let Some(cost) = migrate::take_over(self.index, &mut self.batch, shared, env)
        {
            self.has_published(AFTER_ALL_STAGES);
            return cost;
        }
        self.end_pass(shared, env)
    }

    #[inline(never)]
    fn run_stages(&mut self, first: usize, shared: &mut Shared, env: &mut Env) -> Option<Time> {
        let first_early = self.stages.len() / 2;
        // Early dispatch waits until every ready queue is empty.
        let is_early = shared.queues.ready.lengths.is_empty();
        let allowed = if !is_early {
            first..first_early
        } else if env.model.runtime.early_when_idle && first < first_early && self.pass.has_progressed {
            return None;
        } else {
            first.max(first_early)..self.stages.len()
        };
        // Most queues are empty, so only the stages of the others are looked at.
        let mut queues = shared.queues.lengths(is_early).filled();
        let mut numbers = 0;
        while queues != 0 {
            numbers |= self.stages_of_queue[queues.trailing_zeros() as usize];
            queues &= queues - 1;
        }
        numbers &= u32::MAX.unbounded_shl(allowed.start as u32) & !(u32::MAX << allowed.end);
        while numbers != 0 {
            let number = numbers.trailing_zeros() as usize;
            numbers &= numbers - 1;
            let stage = self.stages[number];
            if stage.slots == Slots::Pending && shared.queues.ready.awaits_flush(self.index) {
                return None;
            }
            if stage.may_run(self.index, shared, env)
                && let Some(cost) = self.batch.dispatch(stage, shared, env)
            {
                self.has_published(number as u8);
                return Some(cost);
            }
        }
        None
    }

    /// Has the policy share the tasks that it kept for this thread, and then goes on from `stage`.
    fn flush(&mut self, stage: u8, shared: &mut Shared, env: &mut Env) -> Time {
        let cost = shared.queues.ready.flush(self.index, &mut shared.contention, env);
        shared.queues.note_change();
        self.step = Step::Dispatch { stage };
        shared.record_work(self.index, PhaseKind::Other, cost, 0, env);
        cost
    }

    fn has_published(&mut self, stage: u8) {
        self.step = Step::Published { stage };
        self.pass.has_progressed = true;
    }

    #[inline]
    fn follow_up(&mut self, stage: u8, shared: &mut Shared, env: &mut Env) -> Time {
        let cost = self.batch.follow_up(shared, env);
        if cost == Time::ZERO {
            return self.dispatch(stage, shared, env);
        }
        self.step = Step::Dispatch { stage };
        shared.record_work(self.index, PhaseKind::Other, cost, 0, env);
        cost
    }

    /// Leaves the barrier of a drain, which takes `barrier`, and fills its own cores. Returns the cost.
    pub(super) fn leave_barrier(
        &mut self,
        drain: &Drain,
        barrier: Time,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Time {
        self.has_published(AFTER_ALL_STAGES);
        self.batch.fill(drain.task, drain.slots, barrier, shared, env)
    }

    #[inline]
    fn end_pass(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        if !self.pass.has_progressed {
            if !shared.holds[self.index].is_empty() {
                self.pass.has_progressed = true;
                self.resume = Step::EndPass;
                return self.begin_release(Time::ZERO, shared, env);
            }
            self.fruitless_version = Some(shared.queues.version());
        }
        let costs = &env.model.scheduler;
        let mut cost = costs.pass.mean;
        if self.pass.has_progressed {
            cost += env.meter.pay(costs.busy_pass);
            cost += shared.cores.owned_by(self.index).pay_for_load(costs.loaded_pass, env);
        }
        self.step = Step::Poll;
        self.pass = Pass::default();
        cost
    }

    /// Starts to drop the listed holds after `delay`, and returns how long that takes.
    fn begin_release(&mut self, delay: Time, shared: &Shared, env: &mut Env) -> Time {
        self.step = Step::Release;
        let holds = shared.holds[self.index].len();
        let cost = env.meter.pay_each(env.model.scheduler.release, holds.into());
        env.recorder.work(shared.rank, self.index, PhaseKind::Release, env.clock.now + delay, cost, holds);
        cost
    }

    /// Whether the part of a pass that follows the polls might do anything. It may err towards yes.
    #[inline(always)]
    pub fn may_have_work(&self, shared: &Shared, env: &Env) -> bool {
        if !shared.holds[self.index].is_empty()
            || self.open_phase.is_some()
            || shared.queues.ready.awaits_flush(self.index)
        {
            return true;
        }
        // A pass that has done work ends with a cost of its own, so it is not skipped like an idle one.
        let costs = &env.model.scheduler;
        if self.pass.has_progressed && costs.busy_pass.mean + costs.loaded_pass.mean > Time::ZERO {
            return true;
        }
        if shared.queues.is_paused {
            return false;
        }
        // A pass that puts off the wiring counts towards the one that does it.
        if self.has_wiring(shared) {
            return true;
        }
        if self.fruitless_version == Some(shared.queues.version()) {
            return false;
        }
        self.may_dispatch(shared)
            || self.has_deferred_work(shared, env)
            || migrate::is_possible(self.index, shared)
    }
}
