//! One batch: a thread pops tasks, claims free cores for their blocks, and publishes the blocks.

use super::free_list::FreeList;
use super::stages::DispatchStage;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::contention::Queue;
use crate::runtime::simpler::cores::{Cores, Slot, Slots};
use crate::runtime::simpler::policy::{Context, Ready, Request};
use crate::runtime::simpler::queues::ReadyQueues;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::task::State;
use crate::trace::{Parts, PhaseKind, Shape};
use crate::workload::TaskId;

/// The sets of cores that a MIX task can use.
const MIX_PARTS: [Parts; 4] = [Parts(0b011), Parts(0b101), Parts(0b110), Parts::ALL];

/// For how many blocks a thread has room in one stage, by the cores of a cluster that they use.
enum Rooms {
    OneCore(Parts, usize),
    /// In the order of [`MIX_PARTS`].
    Mix([usize; MIX_PARTS.len()]),
}

impl Rooms {
    #[inline(always)]
    fn new(thread: usize, stage: DispatchStage, cores: &Cores) -> Rooms {
        let parts = match stage.shape {
            Shape::Aic => Parts::AIC,
            Shape::Aiv => Parts::AIV,
            Shape::Mix => {
                return Rooms::Mix(MIX_PARTS.map(|parts| cores.room(thread, parts, stage.slots) as usize));
            }
        };
        Rooms::OneCore(parts, cores.free_cores(thread, stage.shape, stage.slots) as usize)
    }

    /// The request for a further task, where each of those `popped` so far counts for one block.
    #[inline(always)]
    fn request(&self, stage: DispatchStage, popped: usize) -> Request {
        let mut request = Request::new(stage.queue, stage.slots == Slots::Pending);
        let mut offer = |parts, room| {
            if room > popped {
                request.allow(parts);
            }
        };
        match *self {
            Rooms::OneCore(parts, room) => offer(parts, room),
            Rooms::Mix(rooms) => (0..rooms.len()).for_each(|index| offer(MIX_PARTS[index], rooms[index])),
        }
        request
    }
}

/// A block that has been given a core, or a cluster if its task is MIX.
#[derive(Clone, Copy)]
struct Claim {
    task: TaskId,
    block: u32,
    parts: Parts,
    target: u32,
}

/// What a thread has in hand from popping a batch until it has paid for it. The lists are reused.
pub(super) struct Batch {
    thread: usize,
    /// Adds up what the policy spends on the batch, and the waits for its tasks' lines.
    context: Context,
    popped: Vec<Ready>,
    /// How many blocks those tasks have left.
    blocks: usize,
    free: FreeList,
    claims: Vec<Claim>,
    /// Whether the blocks are staged behind a gate.
    is_early: bool,
    /// How many of their kernels are new to the thread.
    cold_kernels: u64,
    /// For each kernel up to the highest that the thread has dispatched, whether it has.
    is_warm: Vec<bool>,
    /// The popped tasks that found no free core, which go back when the batch is paid for.
    left_over: Vec<TaskId>,
    /// Whether the first of those is a `sync_start` task, which then starts a drain.
    needs_drain: bool,
    /// The tasks whose last block is in the batch, and which then have gates to open or consumers to tell.
    to_launch: Vec<TaskId>,
}

impl Batch {
    pub fn new(thread: usize, shared: &Shared) -> Batch {
        Batch {
            thread,
            context: shared.queues.ready.new_context(thread),
            popped: Vec::new(),
            blocks: 0,
            free: FreeList::default(),
            claims: Vec::new(),
            is_early: false,
            cold_kernels: 0,
            is_warm: Vec::new(),
            left_over: Vec::new(),
            needs_drain: false,
            to_launch: Vec::new(),
        }
    }

    /// Pops as many tasks as the thread has room for, and posts their blocks. Returns the cost, or
    /// none if no task was popped.
    #[inline]
    pub fn dispatch(&mut self, stage: DispatchStage, shared: &mut Shared, env: &mut Env) -> Option<Time> {
        self.begin(stage.early, env);
        self.pop(stage, shared, env);
        let first = self.popped.first()?;
        if stage.sync_start && shared.cores.room(self.thread, first.parts, stage.slots) < first.blocks {
            shared.queues.start_drain(first.id, stage.slots);
            self.left_over.extend(self.popped[1..].iter().map(|task| task.id));
            return Some(self.pay_policy(shared, env));
        }
        let requeueing = self.claim_popped(stage, shared, env);
        let together = env.model.runtime.batch_publish && !stage.sync_start;
        Some(self.publish(requeueing, together, shared, env))
    }

    /// Posts as many blocks of a draining task as the thread has room for, after `delay`.
    pub fn fill(
        &mut self,
        id: TaskId,
        slots: Slots,
        delay: Time,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Time {
        self.begin(slots == Slots::Any, env);
        let task = &shared.tasks[id];
        if task.blocks_left() > 0 {
            self.popped.push(task.entry());
            self.list_free(task.parts, slots, usize::MAX, shared);
            self.claim_blocks(0, shared, env);
        }
        self.publish(delay, env.model.runtime.batch_publish, shared, env)
    }

    /// Posts a block that was taken back from busy cores on the thread's first idle ones, after `delay`.
    pub fn repost(
        &mut self,
        task: TaskId,
        block: u32,
        delay: Time,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Time {
        self.begin(false, env);
        let parts = shared.tasks[task].parts;
        self.list_free(parts, Slots::Idle, 1, shared);
        self.claims.push(Claim { task, block, parts, target: self.free.take(0) });
        self.publish(delay, env.model.runtime.batch_publish, shared, env)
    }

    fn begin(&mut self, is_early: bool, env: &Env) {
        self.context.restart(env.clock.now);
        self.popped.clear();
        self.blocks = 0;
        self.claims.clear();
        self.is_early = is_early;
    }

    #[inline(always)]
    fn pay_policy(&self, shared: &mut Shared, env: &mut Env) -> Time {
        ReadyQueues::pay(&self.context, Some(self.thread), &mut shared.contention, env)
    }

    fn pop(&mut self, stage: DispatchStage, shared: &mut Shared, env: &mut Env) {
        let rooms = Rooms::new(self.thread, stage, &shared.cores);
        while shared.queues.lengths(stage.early).of(stage.queue) > 0 {
            let request = rooms.request(stage, self.popped.len());
            let task = if request.allows_nothing() {
                None
            } else if stage.early {
                shared.queues.early.pop(&request, &mut shared.tasks)
            } else {
                shared.queues.ready.pop(
                    &request,
                    &mut self.context,
                    &shared.tasks,
                    &mut shared.contention,
                    env,
                )
            };
            let Some(task) = task else { break };
            if stage.early {
                let queue = Queue::Early(stage.queue);
                self.context.spend(shared.contention.pop(queue, Some(self.thread), env.clock.now));
            }
            self.blocks += task.blocks as usize;
            self.popped.push(task);
            // An early `sync_start` task is staged on its own.
            if stage.sync_start && stage.early {
                break;
            }
        }
    }

    /// Claims free cores for the popped tasks in order. Returns the cost of queueing again those that
    /// got room for only some of their blocks.
    fn claim_popped(&mut self, stage: DispatchStage, shared: &mut Shared, env: &mut Env) -> Time {
        let limit = if shared.queues.ready.takes_lowest() { self.blocks } else { usize::MAX };
        let mut cost = Time::ZERO;
        for index in 0..self.popped.len() {
            let Ready { id, parts, blocks, .. } = self.popped[index];
            if index == 0 || self.popped[index - 1].parts != parts {
                self.list_free(parts, stage.slots, limit, shared);
            }
            let room = self.free.remaining().len();
            self.needs_drain |= stage.sync_start && room < blocks as usize;
            if room == 0 || self.needs_drain {
                self.left_over.push(id);
            } else if self.claim_blocks(index, shared, env) {
                cost += self.put_back(id, shared, env);
            }
        }
        cost
    }

    #[inline(always)]
    fn list_free(&mut self, parts: Parts, slots: Slots, limit: usize, shared: &Shared) {
        match parts.shape() {
            Shape::Mix => {
                let is_claimed = |cluster| self.claims.iter().any(|claim| claim.target == cluster);
                self.free.list_clusters(self.thread, parts, slots, is_claimed, &shared.cores);
            }
            shape => self.free.list_cores(self.thread, shape, slots, limit, &shared.cores),
        }
    }

    /// Claims free cores for the blocks of a popped task. Returns whether it ran out of them first.
    #[inline(always)]
    fn claim_blocks(&mut self, popped: usize, shared: &mut Shared, env: &mut Env) -> bool {
        let entry = &self.popped[popped];
        let task = &mut shared.tasks[entry.id];
        let kernel = task.kernel as usize;
        if self.is_warm.get(kernel) != Some(&true) {
            self.is_warm.resize(self.is_warm.len().max(kernel + 1), false);
            self.is_warm[kernel] = true;
            self.cold_kernels += 1;
        }
        self.context.spend(shared.contention.update_slot(&mut task.line, Some(self.thread), env.clock.now));
        while task.blocks_left() > 0 {
            let free = self.free.remaining();
            if free.is_empty() {
                return true;
            }
            let Some(choice) = shared.queues.ready.place(entry, free, &mut self.context, env) else {
                return false;
            };
            let target = self.free.take(choice);
            self.claims.push(Claim { task: task.id, block: task.next_block, parts: task.parts, target });
            task.next_block += 1;
            task.is_gated |= self.is_early;
        }
        if task.is_gated || task.early {
            self.to_launch.push(task.id);
        }
        false
    }

    /// Posts the claimed blocks after `delay`, and returns the whole cost. The cores see the blocks
    /// `together` when the batch is paid for, or else task by task with a barrier between.
    #[inline(always)]
    fn publish(&mut self, delay: Time, together: bool, shared: &mut Shared, env: &mut Env) -> Time {
        let costs = &env.model.scheduler;
        let mut cost = delay + self.pay_policy(shared, env);
        cost += env.meter.pay_each(costs.cold_kernel, std::mem::take(&mut self.cold_kernels));
        let (mut posted, mut rest) = (0, &self.claims[..]);
        while let Some(first) = rest.first() {
            let (mut tasks, mut posts, mut length) = (1, first.parts.count(), 1);
            while let Some(claim) = rest.get(length).filter(|claim| together || claim.task == first.task) {
                tasks += u64::from(claim.task != rest[length - 1].task);
                posts += claim.parts.count();
                length += 1;
            }
            let group;
            (group, rest) = rest.split_at(length);
            cost += env.meter.pay(if posted == 0 { costs.batch } else { costs.barrier });
            cost += env.meter.pay_each(costs.task, tasks);
            cost += env.meter.pay_each(costs.dispatch, posts.into());
            posted += posts;
            for claim in group {
                let slot = Slot::new(claim.task, claim.block, env.clock.now + cost, self.is_early);
                post(claim, slot, shared, env);
            }
        }
        cost += env.meter.pay(env.model.profiler.phase);
        let kind = if self.is_early { PhaseKind::EarlyDispatch } else { PhaseKind::Dispatch };
        shared.record_work(self.thread, kind, cost, posted, env);
        cost
    }

    /// Does what follows once the batch is paid for, and returns the cost. The tasks that found no
    /// room go back, and those that are now wholly under way tell their consumers.
    #[inline]
    pub fn follow_up(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        let mut cost = Time::ZERO;
        for index in 0..self.left_over.len() {
            let id = self.left_over[index];
            // Another thread may have begun a drain while this batch was being paid for.
            if self.needs_drain && shared.queues.drain.is_none() {
                shared.queues.start_drain(id, Slots::Idle);
            } else {
                cost += self.put_back(id, shared, env);
            }
            self.needs_drain = false;
        }
        self.left_over.clear();
        while let Some(id) = self.to_launch.pop() {
            cost += match shared.tasks.get(id) {
                Some(task) if task.is_gated => shared.open_gates(id, env),
                Some(_) => shared.launch(id, env),
                None => Time::ZERO,
            };
        }
        cost
    }

    /// Returns a task with blocks left to the back of the queue that it came from.
    fn put_back(&self, id: TaskId, shared: &mut Shared, env: &mut Env) -> Time {
        if !self.is_early {
            return shared.queues.ready.push(
                &shared.tasks[id],
                Some(self.thread),
                &mut shared.contention,
                env,
            );
        }
        // A candidate that became ready meanwhile has gone to the ready queue by itself.
        if shared.tasks.get(id).is_some_and(|task| task.state == State::Waiting) {
            shared.queues.early.offer(&mut shared.tasks[id]);
            let queue = Queue::Early(shared.tasks[id].queue());
            return shared.contention.push(queue, Some(self.thread), env.clock.now);
        }
        Time::ZERO
    }
}

/// Gives a block to its core, or to each of its cores in a cluster.
#[inline(always)]
fn post(claim: &Claim, slot: Slot, shared: &mut Shared, env: &mut Env) {
    if claim.parts.shape() == Shape::Mix {
        post_on_cluster(claim, slot, shared, env);
    } else {
        shared.cores.post(claim.target, slot, &shared.tasks, env);
    }
}

#[inline(never)]
fn post_on_cluster(claim: &Claim, slot: Slot, shared: &mut Shared, env: &mut Env) {
    for part in claim.parts.iter() {
        let core = shared.cores.layout.core(claim.target, part);
        shared.cores.post(core, slot, &shared.tasks, env);
    }
}
