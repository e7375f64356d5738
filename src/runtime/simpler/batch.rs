//! One batch: tasks leave a queue, claim places, and reach their cores.

use super::SimplerRuntime;
use super::dispatch::{Offer, Slots};
use super::task::State;
use super::thread::Stage;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::policy::{self, Context, Policy, Ready, Request};
use crate::trace::{Parts, PhaseKind, Shape};
use crate::workload::TaskId;

const MIX_PARTS: [Parts; 4] = [Parts(0b011), Parts(0b101), Parts(0b110), Parts::ALL];

/// What a thread has in hand between popping a batch and publishing it.
#[derive(Default)]
pub(super) struct Batch {
    /// Popped tasks. After the claims, those that found no place, which go back on publishing.
    popped: Vec<Ready>,
    /// A task, its block, and the core or the cluster that it takes.
    claims: Vec<(TaskId, u32, u32)>,
    /// Tasks whose last block is in the batch. Any that is neither gated nor `early` may be left out.
    exhausted: Vec<TaskId>,
    early: bool,
    /// Whether it is published task by task, as one with `sync_start` tasks always is.
    is_sync_start: bool,
    /// Whether the first task left in `popped` lacks places for its `sync_start`, and so starts a drain.
    needs_drain: bool,
}

impl SimplerRuntime<'_> {
    /// Lists a thread's places for blocks that use `parts`, less those that its batch has claimed.
    /// For a policy that takes the lowest, the first `needed` are enough.
    #[inline]
    fn list_places(&self, t: usize, parts: Parts, slots: Slots, needed: usize, free: &mut Vec<u32>) {
        let needed = if self.takes_lowest { needed } else { usize::MAX };
        let (thread, shape) = (&self.threads[t], parts.shape());
        free.clear();
        if shape == Shape::Mix {
            let is_claimed = |cluster: &u32| thread.batch.claims.iter().any(|claim| claim.2 == *cluster);
            return free.extend(self.free_clusters(t, parts, slots).filter(|cluster| !is_claimed(cluster)));
        }
        if slots != Slots::Pending {
            thread.idle[shape as usize].from(0).take(needed).for_each(|core| free.push(core));
        }
        if slots != Slots::Idle {
            thread.open[shape as usize].from(0).take(needed).for_each(|core| free.push(core));
        }
    }

    /// Pops as many tasks as the thread has places, and posts their blocks. None if it pops nothing.
    #[inline(always)]
    pub(super) fn batch(&mut self, t: usize, offer: Offer, env: &mut Env) -> Option<Time> {
        let is_plain = offer.shape != Shape::Mix
            && !offer.sync_start
            && !offer.early
            && self.policy.is_none()
            && env.model.runtime.batch_publish
            && self.ready.has_only_singles(policy::queue(offer.shape, false));
        #[cfg(test)]
        let is_plain = is_plain && !env.settings.naive;
        if is_plain { Some(self.plain_batch(t, offer, env)) } else { self.any_batch(t, offer, env) }
    }

    /// A short cut for the commonest batch: the oldest tasks, of one core each, take the lowest
    /// places. Its size, and so its cost, is known before any task is popped.
    #[inline(always)]
    fn plain_batch(&mut self, t: usize, Offer { shape, slots, .. }: Offer, env: &mut Env) -> Time {
        let queue = policy::queue(shape, false);
        let count = self.threads[t].places(shape, slots).len().min(self.ready.len(queue));
        let costs = &env.model.scheduler;
        let cost = env.meter.pay(costs.batch) + env.meter.pay(costs.dispatch) * count.into();
        self.ready.remove(queue, count);
        self.version += 1;
        for _ in 0..count {
            let thread = &mut self.threads[t];
            let (Some(core), Some(id)) = (thread.places(shape, slots).first(), self.fifo[queue].pop_front())
            else {
                break;
            };
            let task = &mut self.tasks[id];
            let block = std::mem::replace(&mut task.next_block, task.blocks);
            if task.early || task.is_gated {
                thread.batch.exhausted.push(id);
            }
            self.post(core, id, block, env.clock.now + cost, false, env);
        }
        self.work(t, PhaseKind::Dispatch, cost, count, env)
    }

    #[inline(never)]
    fn any_batch(&mut self, t: usize, offer: Offer, env: &mut Env) -> Option<Time> {
        let mut context = self.context(Some(t), env.clock.now);
        let mut popped = std::mem::take(&mut self.threads[t].batch.popped);
        self.pop(t, offer, &mut popped, &mut context, env);
        let Some(first) = popped.first() else {
            self.threads[t].batch.popped = popped;
            return None;
        };
        self.version += 1;
        if offer.sync_start && self.room(t, first.parts, offer.slots) < first.blocks {
            self.start_drain(popped.remove(0).id, offer.slots);
            let batch = &mut self.threads[t].batch;
            (batch.popped, batch.early) = (popped, offer.early);
            return Some(context.pay(&mut env.meter, &env.model.policy));
        }
        let mut free = std::mem::take(&mut self.scratch);
        let (mut listed, needed) = (None, popped.iter().map(|entry| entry.blocks as usize).sum());
        let mut needs_drain = false;
        popped.retain(|entry| {
            if listed.replace(entry.parts) != Some(entry.parts) {
                self.list_places(t, entry.parts, offer.slots, needed, &mut free);
            }
            needs_drain |= offer.sync_start && free.len() < entry.blocks as usize;
            let is_left_over = free.is_empty() || needs_drain;
            if !is_left_over && self.claim(t, entry, &mut free, &mut context, env) {
                context.spent += self.put_back(t, entry.id, offer.early, env);
            }
            is_left_over
        });
        self.scratch = free;
        let batch = &mut self.threads[t].batch;
        (batch.popped, batch.is_sync_start, batch.needs_drain) = (popped, offer.sync_start, needs_drain);
        let spent = context.pay(&mut env.meter, &env.model.policy);
        Some(self.publish_batch(t, offer.early, spent, env))
    }

    #[inline]
    fn pop(&mut self, t: usize, offer: Offer, popped: &mut Vec<Ready>, context: &mut Context, env: &mut Env) {
        // Which kinds of block still have room, once so many tasks are popped.
        let single = if offer.shape == Shape::Aic { Parts::AIC } else { Parts::AIV };
        let mix = (offer.shape == Shape::Mix)
            .then(|| MIX_PARTS.map(|parts| (parts, self.room(t, parts, offer.slots))));
        let room = self.room(t, single, offer.slots);
        let fitting = |taken: usize| {
            let bit = |(parts, room): (Parts, u32)| u8::from(room as usize > taken) << parts.0;
            mix.map_or(bit((single, room)), |mix| mix.into_iter().map(bit).sum())
        };
        let queue = policy::queue(offer.shape, offer.sync_start);
        let queued = if offer.early { &mut self.early } else { &mut self.ready };
        // An early `sync_start` task is staged on its own.
        while queued.len(queue) > 0 && (popped.is_empty() || !(offer.sync_start && offer.early)) {
            let fits = fitting(popped.len());
            let request = Request { queue, pending: offer.slots == Slots::Pending, fits };
            let entry = match &mut self.policy {
                _ if fits == 0 => None,
                _ if offer.early => self.candidates.pop(&request, context),
                Some(policy) => policy.pop(&request, context),
                None => {
                    let entry = |id: TaskId| self.tasks[id].entry(id);
                    self.fifo[queue].pop_front_if(|id| request.accepts(&entry(*id))).map(entry)
                }
            };
            let Some(entry) = entry else { return };
            if !request.accepts(&entry) {
                let cause =
                    format!("gave {} for a request that does not accept it", self.name(entry.id, env));
                return self.blame_policy(&cause, env);
            }
            queued.remove(queue, 1);
            if offer.early {
                self.tasks[entry.id].is_candidate = false;
            }
            popped.push(entry);
        }
    }

    /// Claims a task's blocks for as many of the free places as it needs. True if blocks remain.
    #[inline]
    fn claim(
        &mut self,
        t: usize,
        entry: &Ready,
        free: &mut Vec<u32>,
        context: &mut Context,
        env: &mut Env,
    ) -> bool {
        let (task, batch) = (&mut self.tasks[entry.id], &mut self.threads[t].batch);
        while task.blocks_left() > 0 && !free.is_empty() {
            let policy = self.policy.as_mut().filter(|_| !self.takes_lowest);
            let choice = policy.map_or(0, |policy| policy.place(entry, free, context));
            if choice >= free.len() {
                self.blame_policy(&format!("chose place {choice} of a list of {}", free.len()), env);
                return false;
            }
            batch.claims.push((entry.id, task.next_block, free.remove(choice)));
            task.next_block += 1;
        }
        if task.blocks_left() == 0 {
            batch.exhausted.push(entry.id);
        }
        task.blocks_left() > 0
    }

    /// Claims and posts as much of a draining task as one thread has places for.
    pub(super) fn fill(&mut self, t: usize, id: TaskId, slots: Slots, delay: Time, env: &mut Env) -> Time {
        let (mut free, mut context) = (Vec::new(), self.context(Some(t), env.clock.now));
        if self.tasks[id].blocks_left() > 0 {
            let entry = self.tasks[id].entry(id);
            self.list_places(t, entry.parts, slots, usize::MAX, &mut free);
            self.claim(t, &entry, &mut free, &mut context, env);
        }
        let spent = context.pay(&mut env.meter, &env.model.policy);
        self.publish_batch(t, slots == Slots::Any, delay + spent, env)
    }

    /// Posts a block that was taken back from other cores on this thread's first idle place.
    pub(super) fn repost(&mut self, t: usize, id: TaskId, block: u32, delay: Time, env: &mut Env) -> Time {
        let mut free = Vec::new();
        self.list_places(t, self.tasks[id].parts, Slots::Idle, 1, &mut free);
        self.threads[t].batch.claims.push((id, block, free[0]));
        self.publish_batch(t, false, delay, env)
    }

    /// Posts the claimed blocks. They reach their cores when their batch, or their task, is paid for.
    #[inline]
    fn publish_batch(&mut self, t: usize, early: bool, extra: Time, env: &mut Env) -> Time {
        let mut claims = std::mem::take(&mut self.threads[t].batch.claims);
        let rows: u32 = claims.iter().map(|claim| self.tasks[claim.0].parts.count()).sum();
        let costs = &env.model.scheduler;
        let is_sync_start = std::mem::take(&mut self.threads[t].batch.is_sync_start);
        let together = env.model.runtime.batch_publish && !is_sync_start;
        let mut cost = extra + env.meter.pay_each(costs.batch, rows.min(1).into());
        if together {
            cost += env.meter.pay_each(costs.dispatch, rows.into());
        }
        for (index, &(id, block, place)) in claims.iter().enumerate() {
            if !together && (index == 0 || claims[index - 1].0 != id) {
                let blocks = claims[index..].iter().take_while(|claim| claim.0 == id).count() as u64;
                cost += env.meter.pay_each(costs.dispatch, blocks * u64::from(self.tasks[id].parts.count()));
                cost += env.meter.pay_each(costs.barrier, index.min(1) as u64);
            }
            let task = &mut self.tasks[id];
            task.is_gated |= early;
            match task.parts {
                parts if parts.shape() == Shape::Mix => {
                    parts.iter().for_each(|part| {
                        self.post(self.layout.core(place, part), id, block, env.clock.now + cost, early, env)
                    });
                }
                _ => self.post(place, id, block, env.clock.now + cost, early, env),
            }
        }
        claims.clear();
        let batch = &mut self.threads[t].batch;
        (batch.claims, batch.early) = (claims, early);
        self.work(t, if early { PhaseKind::EarlyDispatch } else { PhaseKind::Dispatch }, cost, rows, env)
    }

    /// Returns a task with blocks left to the back of the queue that it came from.
    fn put_back(&mut self, t: usize, id: TaskId, early: bool, env: &mut Env) -> Time {
        if !early {
            return self.enqueue(id, Some(t), env);
        }
        // One that became ready meanwhile has gone to the ready queue by itself.
        if self.tasks.get(id).is_some_and(|task| task.state == State::Waiting) {
            self.offer_early(id);
        }
        Time::ZERO
    }

    /// What follows a batch: tasks that found no place go back, and launched ones tell their consumers.
    #[inline(always)]
    pub(super) fn published(&mut self, t: usize, stage: u8, env: &mut Env) -> Time {
        let batch = &self.threads[t].batch;
        let is_done = batch.popped.is_empty() && batch.exhausted.is_empty();
        let cost = if is_done { Time::ZERO } else { self.follow_up(t, env) };
        if cost == Time::ZERO {
            return self.dispatch(t, stage, env);
        }
        self.threads[t].stage = Stage::Dispatch(stage);
        self.work(t, PhaseKind::Other, cost, 0, env)
    }

    #[inline(never)]
    fn follow_up(&mut self, t: usize, env: &mut Env) -> Time {
        let mut cost = Time::ZERO;
        let mut left_over = std::mem::take(&mut self.threads[t].batch.popped).into_iter();
        // Another thread may have begun a drain while this batch was being paid for.
        if std::mem::take(&mut self.threads[t].batch.needs_drain)
            && self.drain.is_none()
            && let Some(entry) = left_over.next()
        {
            self.start_drain(entry.id, Slots::Idle);
            self.version += 1;
        }
        for entry in left_over {
            cost += self.put_back(t, entry.id, self.threads[t].batch.early, env);
        }
        while let Some(id) = self.threads[t].batch.exhausted.pop() {
            cost += match self.tasks.get(id) {
                Some(task) if task.is_gated => self.open_gates(id, env),
                Some(task) if task.early => self.launch(id, env),
                _ => Time::ZERO,
            };
        }
        cost
    }
}
