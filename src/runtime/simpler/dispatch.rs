//! From ready queues to cores: the order of dispatch stages, and which of them may run.

use super::SimplerRuntime;
use super::thread::Stage;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::policy::{self, Request};
use crate::trace::{Parts, Shape};
use crate::workload::TaskId;

/// Six stages each for the `sync_start` queues, the ordinary ones, and the same two of early tasks.
const STAGES: u8 = 24;

/// How many tasks each queue of a set holds.
#[derive(Default)]
pub(super) struct Queued {
    counts: [u32; Request::QUEUES],
    /// A bit for each queue that is not empty.
    filled: u8,
    /// And for each that has had a task with several blocks since it last was.
    wide: u8,
}

impl Queued {
    #[inline(always)]
    pub fn len(&self, queue: usize) -> u32 {
        self.counts[queue]
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    #[inline(always)]
    pub fn add(&mut self, queue: usize, blocks: u32) {
        self.counts[queue] += 1;
        self.filled |= 1 << queue;
        if blocks > 1 {
            self.wide |= 1 << queue;
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, queue: usize, count: u32) {
        self.counts[queue] -= count;
        if self.counts[queue] == 0 {
            self.filled ^= 1 << queue;
            self.wide &= self.filled;
        }
    }

    /// Whether each task of a queue is known to have one block left.
    #[inline(always)]
    pub fn has_only_singles(&self, queue: usize) -> bool {
        self.wide >> queue & 1 == 0
    }

    pub fn total(&self) -> u32 {
        self.counts.into_iter().sum()
    }

    pub fn longest(&self) -> u32 {
        self.counts.into_iter().fold(0, u32::max)
    }

    #[inline(always)]
    fn has(&self, shape: Shape) -> bool {
        self.filled & (1 << policy::queue(shape, false) | 1 << policy::queue(shape, true)) != 0
    }

    /// A bit for each of the set's twelve stages whose queue has a task.
    #[inline(always)]
    fn stages(&self, t: usize) -> u32 {
        FILLED_STAGES[t % 2][usize::from(self.filled) % (1 << Request::QUEUES)].into()
    }
}

/// The order of shapes within three stages. Odd threads take AIV first.
const SHAPES: [[Shape; 3]; 2] = [[Shape::Mix, Shape::Aic, Shape::Aiv], [Shape::Mix, Shape::Aiv, Shape::Aic]];

/// What each stage offers, on even threads and on odd ones.
static OFFERS: [[Offer; STAGES as usize]; 2] = {
    let mut all = [[Offer { shape: Shape::Mix, slots: Slots::Idle, sync_start: false, early: false }; _]; 2];
    let mut index = 0;
    while index < 2 * STAGES as usize {
        let (odd, stage) = (index % 2, index / 2);
        let (early, sync_start) = (stage >= 12, stage % 12 < 6);
        let slots = match stage % 6 {
            3.. => Slots::Pending,
            _ if early && sync_start => Slots::Any,
            _ => Slots::Idle,
        };
        all[odd][stage] = Offer { shape: SHAPES[odd][stage % 3], slots, sync_start, early };
        index += 1;
    }
    all
};

/// [`Queued::stages`] for each value of [`Queued::filled`]. A `sync_start` task takes no pending slot.
static FILLED_STAGES: [[u16; 1 << Request::QUEUES]; 2] = {
    let mut all = [[0; _]; 2];
    let mut index = 0;
    while index < (2 * 12) << Request::QUEUES {
        let (odd, stage, filled) = (index % 2, index / 2 % 12, index / 24);
        let Offer { shape, slots, sync_start, .. } = OFFERS[odd][stage];
        if filled >> policy::queue(shape, sync_start) & 1 == 1
            && !(sync_start && matches!(slots, Slots::Pending))
        {
            all[odd][filled] |= 1 << stage;
        }
        index += 1;
    }
    all
};

/// Which slots a block may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slots {
    Idle,
    Pending,
    Any,
}

/// One dispatch stage.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub shape: Shape,
    pub slots: Slots,
    pub sync_start: bool,
    pub early: bool,
}

impl SimplerRuntime<'_> {
    /// Hands a ready task to the policy, and returns what the policy spent.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        let task = &self.tasks[id];
        let queue = task.queue();
        self.ready.add(queue, task.blocks_left());
        self.version += 1;
        if self.policy.is_some() {
            return self.tell_policy(id, thread, env);
        }
        self.fifo[queue].push_back(id);
        Time::ZERO
    }

    #[inline(never)]
    fn tell_policy(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        let mut context = self.context(thread, env.clock.now);
        if let Some(policy) = &mut self.policy {
            policy.push(self.tasks[id].entry(id), &mut context);
        }
        context.pay(&mut env.meter, &env.model.policy)
    }

    /// Whether a queued task might find a place on this thread, or its drain can end.
    #[inline(always)]
    pub(super) fn may_dispatch(&self, t: usize) -> bool {
        if let Some(drain) = &self.drain {
            return !self.is_resolver(t) && self.has_room_for(drain);
        }
        let queued = if self.ready.is_empty() { &self.early } else { &self.ready };
        let has_place = |shape: Shape| {
            let thread = &self.threads[t];
            thread.idle[shape as usize].len() > 0 || thread.open[shape as usize].len() > 0
        };
        !queued.is_empty()
            && ((queued.has(Shape::Aiv) || queued.has(Shape::Mix)) && has_place(Shape::Aiv)
                || queued.has(Shape::Aic) && has_place(Shape::Aic))
    }

    /// Runs the first stage from `first` that dispatches anything, or else ends the pass.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, t: usize, first: u8, env: &mut Env) -> Time {
        if self.drain.is_some() && !self.is_resolver(t) {
            return self.join_drain(t, env);
        } else if self.may_dispatch(t)
            && let Some(cost) = self.run_stages(t, first, env)
        {
            return cost;
        } else if self.may_migrate(t)
            && let Some(cost) = self.migrate(t, env)
        {
            let thread = &mut self.threads[t];
            (thread.stage, thread.position.progressed) = (Stage::Published(STAGES), true);
            return cost;
        }
        self.end_pass(t, env)
    }

    #[inline(never)]
    fn run_stages(&mut self, t: usize, first: u8, env: &mut Env) -> Option<Time> {
        // Early staging waits until every ready queue is empty.
        let mut stages = if !self.ready.is_empty() {
            self.ready.stages(t)
        } else if env.model.runtime.early_when_idle
            && first < STAGES / 2
            && self.threads[t].position.progressed
        {
            return None;
        } else {
            self.early.stages(t) << (STAGES / 2)
        };
        stages &= u32::MAX.unbounded_shl(first.into());
        while stages != 0 {
            let stage = stages.trailing_zeros() as u8;
            stages &= stages - 1;
            let offer = OFFERS[t % 2][usize::from(stage)];
            if self.is_allowed(t, offer)
                && let Some(cost) = self.batch(t, offer, env)
            {
                let thread = &mut self.threads[t];
                (thread.stage, thread.position.progressed) = (Stage::Published(stage), true);
                return Some(cost);
            }
        }
        None
    }

    /// Whether the runtime's rules let a stage run.
    #[inline(always)]
    fn is_allowed(&self, t: usize, Offer { shape, slots, sync_start, early }: Offer) -> bool {
        let (queued, thread) = (if early { &self.early } else { &self.ready }, &self.threads[t]);
        let is_full = || thread.places(shape, slots).len() == 0;
        if shape != Shape::Mix
            && (is_full() && !sync_start || queued.len(policy::queue(Shape::Mix, sync_start)) > 0)
        {
            return false;
        }
        slots != Slots::Pending
            || (0..self.threads.len()).all(|peer| peer == t || !self.has_idle(peer, shape))
    }

    fn has_idle(&self, t: usize, shape: Shape) -> bool {
        match shape {
            Shape::Mix => self.free_clusters(t, Parts::ALL, Slots::Idle).next().is_some(),
            _ => self.threads[t].idle[shape as usize].len() > 0,
        }
    }

    /// A MIX block needs a slot on each of its cores, and takes an idle one where it can.
    pub(super) fn free_clusters(&self, t: usize, parts: Parts, slots: Slots) -> impl Iterator<Item = u32> {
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
}
