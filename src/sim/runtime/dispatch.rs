//! From ready queues to cores: the order of dispatch stages, and one batch.

use super::Runtime;
use super::task::State;
use super::thread::Stage;
use crate::engine::Time;
use crate::scenario::TaskId;
use crate::sim::policy::{self, Context, Policy, Ready, Request};
use crate::sim::world::Env;
use crate::trace::{Parts, PhaseKind, Shape};

/// Six stages each for the `sync_start` queues, the ordinary ones, and the same two of early tasks.
const STAGES: u8 = 24;
const MIX_PARTS: [Parts; 4] = [Parts(0b011), Parts(0b101), Parts(0b110), Parts::ALL];

/// How many tasks each queue of a set holds.
#[derive(Default)]
pub(super) struct Queued {
    counts: [u32; Request::QUEUES],
    pub total: u32,
    /// A bit for each queue that is not empty.
    filled: u8,
}

impl Queued {
    #[inline]
    pub fn len(&self, queue: usize) -> u32 {
        self.counts[queue]
    }

    #[inline]
    pub fn add(&mut self, queue: usize) {
        self.counts[queue] += 1;
        self.total += 1;
        self.filled |= 1 << queue;
    }

    #[inline]
    pub fn remove(&mut self, queue: usize) {
        self.counts[queue] -= 1;
        self.total -= 1;
        self.filled &= !(u8::from(self.counts[queue] == 0) << queue);
    }

    pub fn longest(&self) -> u32 {
        self.counts.into_iter().fold(0, u32::max)
    }

    #[inline]
    fn has(&self, shape: Shape) -> bool {
        self.filled & (1 << policy::queue(shape, false) | 1 << policy::queue(shape, true)) != 0
    }

    /// A bit for each of the set's twelve stages whose queue has a task. Odd threads take AIV first.
    #[inline]
    fn stages(&self, t: usize) -> u32 {
        let (aic, aiv) = if t.is_multiple_of(2) { (1, 2) } else { (2, 1) };
        let six = |sync_start: bool| {
            let has = |shape: Shape| u32::from(self.filled >> policy::queue(shape, sync_start) & 1);
            (has(Shape::Mix) | has(Shape::Aic) << aic | has(Shape::Aiv) << aiv) * 0b1001
        };
        six(true) | six(false) << 6
    }
}

/// Which slots a block may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slots {
    Idle,
    Pending,
    Any,
}

/// One dispatch stage.
#[derive(Clone, Copy)]
struct Offer {
    shape: Shape,
    slots: Slots,
    sync_start: bool,
    early: bool,
}

/// What a thread has in hand between popping a batch and publishing it.
#[derive(Default)]
pub(super) struct Batch {
    /// Popped tasks. After the claims, those that found no place, which go back on publishing.
    popped: Vec<Ready>,
    /// A task, its block, and the core or the cluster that it takes.
    claims: Vec<(TaskId, u32, u32)>,
    /// Tasks whose last block is in the batch.
    pub exhausted: Vec<TaskId>,
    early: bool,
}

impl Runtime<'_> {
    /// Hands a ready task to the policy, and returns what the policy spent.
    #[inline]
    pub(super) fn enqueue(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        let (entry, mut context) = (self.tasks[id].entry(id), self.context(thread));
        self.ready.add(entry.queue());
        self.policy.push(entry, &mut context);
        self.version += 1;
        context.pay(&mut env.meter, &env.model.policy)
    }

    /// Whether a queued task might find a place on this thread, or its drain can end.
    #[inline(always)]
    pub(super) fn may_dispatch(&self, t: usize) -> bool {
        if let Some(drain) = &self.drain {
            return !self.is_resolver(t) && self.has_room_for(drain);
        }
        let queued = if self.ready.total > 0 { &self.ready } else { &self.early };
        let thread = &self.threads[t];
        let [aic, aiv] = [0, 1].map(|kind| thread.idle[kind].len() + thread.open[kind].len() > 0);
        queued.total > 0
            && (aiv && (queued.has(Shape::Aiv) || queued.has(Shape::Mix)) || aic && queued.has(Shape::Aic))
    }

    /// Runs the first stage from `first` that dispatches anything, or else ends the pass.
    #[inline]
    pub(super) fn dispatch(&mut self, t: usize, first: u8, env: &mut Env) -> Time {
        if self.drain.is_some() && !self.is_resolver(t) {
            return self.join_drain(t, env);
        }
        let holds_back = env.model.runtime.early_when_idle
            && self.ready.total == 0
            && first < STAGES / 2
            && self.threads[t].position.progressed;
        if self.may_dispatch(t) && !holds_back {
            // Early staging waits until every ready queue is empty.
            let stages = if self.ready.total > 0 {
                self.ready.stages(t)
            } else {
                self.early.stages(t) << (STAGES / 2)
            };
            let mut stages = stages & u32::MAX.unbounded_shl(first.into());
            while stages != 0 {
                let stage = stages.trailing_zeros() as u8;
                stages &= stages - 1;
                if let Some(cost) = self.offer(t, stage).and_then(|offer| self.batch(t, offer, env)) {
                    let thread = &mut self.threads[t];
                    (thread.stage, thread.position.progressed) = (Stage::Published(stage), true);
                    return cost;
                }
            }
        }
        if self.may_migrate(t)
            && let Some(cost) = self.migrate(t, env)
        {
            let thread = &mut self.threads[t];
            (thread.stage, thread.position.progressed) = (Stage::Published(STAGES), true);
            return cost;
        }
        self.end_pass(t, env)
    }

    /// What a stage offers, unless the runtime's rules skip it.
    #[inline]
    fn offer(&self, t: usize, stage: u8) -> Option<Offer> {
        let (early, sync_start, pending) = (stage >= STAGES / 2, stage % 12 < 6, stage % 6 >= 3);
        let shape = match stage % 3 {
            0 => Shape::Mix,
            position if (usize::from(position) + t) % 2 == 1 => Shape::Aic,
            _ => Shape::Aiv,
        };
        let queued = if early { &self.early } else { &self.ready };
        let thread = &self.threads[t];
        let is_full =
            || (if pending { &thread.open } else { &thread.idle })[shape as usize].len() == 0 && !sync_start;
        if shape != Shape::Mix && (is_full() || queued.len(policy::queue(Shape::Mix, sync_start)) > 0) {
            return None;
        }
        let slots = match (pending, sync_start) {
            (true, true) => return None,
            (true, false) if (0..self.threads.len()).any(|peer| peer != t && self.has_idle(peer, shape)) => {
                return None;
            }
            (true, false) => Slots::Pending,
            (false, true) if early => Slots::Any,
            (false, _) => Slots::Idle,
        };
        Some(Offer { shape, slots, sync_start, early })
    }

    fn has_idle(&self, t: usize, shape: Shape) -> bool {
        match shape {
            Shape::Mix => self.free_clusters(t, Parts::ALL, Slots::Idle).next().is_some(),
            _ => self.threads[t].idle[shape as usize].len() > 0,
        }
    }

    /// A MIX block needs a slot on each of its cores, and takes an idle one where it can.
    fn free_clusters(&self, t: usize, parts: Parts, slots: Slots) -> impl Iterator<Item = u32> {
        let is_free = move |core: u32| {
            self.cores[core as usize].is_idle()
                || (slots != Slots::Idle && self.cores[core as usize].is_open())
        };
        self.threads[t]
            .clusters
            .iter()
            .copied()
            .filter(move |&cluster| parts.iter().all(|part| is_free(self.layout.core(cluster, part))))
    }

    /// How many blocks that use `parts` a thread has places for.
    #[inline]
    pub(super) fn room(&self, t: usize, parts: Parts, slots: Slots) -> u32 {
        let (thread, shape) = (&self.threads[t], parts.shape());
        match (shape, slots) {
            (Shape::Mix, _) => self.free_clusters(t, parts, slots).count() as u32,
            (_, Slots::Idle) => thread.idle[shape as usize].len(),
            (_, Slots::Pending) => thread.open[shape as usize].len(),
            (_, Slots::Any) => thread.idle[shape as usize].len() + thread.open[shape as usize].len(),
        }
    }

    /// Lists those places, less the ones that the batch in hand has claimed. For a policy that takes
    /// the lowest, the first `needed` are enough.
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
    fn batch(&mut self, t: usize, offer: Offer, env: &mut Env) -> Option<Time> {
        let mut context = self.context(Some(t));
        let mut popped = std::mem::take(&mut self.threads[t].batch.popped);
        self.pop(t, offer, &mut popped, &mut context, env);
        let Some(first) = popped.first() else {
            self.threads[t].batch.popped = popped;
            return None;
        };
        self.version += 1;
        if offer.sync_start && self.room(t, first.parts, offer.slots) < first.blocks {
            self.start_drain(first.id, offer.slots);
            return Some(context.pay(&mut env.meter, &env.model.policy));
        }
        let mut free = std::mem::take(&mut self.scratch);
        let (mut listed, needed) = (None, popped.iter().map(|entry| entry.blocks as usize).sum());
        popped.retain(|entry| {
            if listed.replace(entry.parts) != Some(entry.parts) {
                self.list_places(t, entry.parts, offer.slots, needed, &mut free);
            }
            let is_left_over = free.is_empty();
            if !is_left_over && self.claim(t, entry, &mut free, &mut context, env) {
                context.spent += self.put_back(t, entry.id, offer.early, env);
            }
            is_left_over
        });
        self.scratch = free;
        self.threads[t].batch.popped = popped;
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
        let (policy, queued): (&mut dyn Policy, _) = match offer.early {
            true => (&mut self.candidates, &mut self.early),
            false => (&mut *self.policy, &mut self.ready),
        };
        // A `sync_start` task is published on its own.
        while queued.len(queue) > 0 && (popped.is_empty() || !offer.sync_start) {
            let fits = fitting(popped.len());
            let request = Request { queue, pending: offer.slots == Slots::Pending, fits };
            let Some(entry) = (fits != 0).then(|| policy.pop(&request, context)).flatten() else { return };
            if !request.accepts(&entry) {
                let cause =
                    format!("gave {} for a request that does not accept it", self.name(entry.id, env));
                return self.blame_policy(&cause, env);
            }
            queued.remove(queue);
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
            let choice = if self.takes_lowest { 0 } else { self.policy.place(entry, free, context) };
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
        let (mut free, mut context) = (Vec::new(), self.context(Some(t)));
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
        let together = env.model.runtime.batch_publish;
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
                        self.post(self.layout.core(place, part), id, block, env.now + cost, early, env)
                    });
                }
                _ => self.post(place, id, block, env.now + cost, early, env),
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
    #[inline]
    pub(super) fn published(&mut self, t: usize, stage: u8, env: &mut Env) -> Time {
        let mut cost = Time::ZERO;
        if !self.threads[t].batch.popped.is_empty() {
            for entry in std::mem::take(&mut self.threads[t].batch.popped) {
                cost += self.put_back(t, entry.id, self.threads[t].batch.early, env);
            }
        }
        while let Some(id) = self.threads[t].batch.exhausted.pop() {
            cost += match self.tasks.get(id) {
                Some(task) if task.is_gated => self.open_gates(id, env),
                Some(task) if task.early => self.launch(id, env),
                _ => Time::ZERO,
            };
        }
        if cost == Time::ZERO {
            return self.dispatch(t, stage, env);
        }
        self.threads[t].stage = Stage::Dispatch(stage);
        self.work(t, PhaseKind::Other, cost, 0, env)
    }
}
