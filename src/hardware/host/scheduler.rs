//! A scheduler: polls its busy workers in turn, completes tasks, and dispatches ready ones.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::{ActorThread, SETTLE_NS};
use crate::hardware::protocol::{
    Count, DUMMIES_PER_PASS, Event, EventKind, Machine, Queue, STOP, entry, entry_value,
};

/// A worker as its scheduler knows it.
#[derive(Clone, Copy, Default)]
struct Worker {
    number: u32,
    /// How many blocks it was given, and how many were seen to end.
    posted: u64,
    done: u64,
    /// Whether it was seen to take its running block.
    acked: bool,
    /// Its two slots: each block, with the time of its dispatch.
    slots: [(u32, u64); 2],
}

impl Worker {
    /// Whether it can take a block in its running slot, or else in its pending one.
    fn has_room(&self, pending: bool) -> bool {
        self.posted - self.done == u64::from(pending) && (self.acked || !pending)
    }
}

struct Scheduler<'a> {
    thread: ActorThread<'a>,
    machine: Machine,
    number: u32,
    workers: Vec<Worker>,
    /// The batch in hand: its tasks, and each of its blocks with a position in `workers`.
    popped: Vec<u32>,
    claims: Vec<(usize, u32)>,
    /// Whether it last told the other schedulers that it has an idle worker.
    has_idle: bool,
    /// The end of its last phase, until it polls again. The next phase starts there, leaving no gap.
    reached: Option<u64>,
}

pub(super) fn run(thread: ActorThread, number: u32) -> Vec<Event> {
    let (machine, layout) = (thread.plan.machine, &thread.plan.trace.layout);
    let owned = (0..machine.workers).filter(|&worker| layout.owner(worker) == Some(number as u16));
    let workers: Vec<Worker> = owned.map(|number| Worker { number, ..Worker::default() }).collect();
    let (popped, claims) = (Vec::with_capacity(workers.len()), Vec::with_capacity(workers.len()));
    let mut scheduler =
        Scheduler { thread, machine, number, workers, popped, claims, has_idle: false, reached: None };
    scheduler.thread.start(SETTLE_NS);
    scheduler.phase(EventKind::Begin, 0, scheduler.thread.now());
    let unfinished = scheduler.thread.word(machine.unfinished(scheduler.thread.rank));
    while unfinished.load(Acquire) > 0 {
        if scheduler.pass() {
            scheduler.thread.progress();
        } else if !scheduler.thread.spin() {
            return scheduler.thread.log;
        }
    }
    (0..scheduler.workers.len()).for_each(|worker| scheduler.post(worker, STOP, 0));
    scheduler.thread.log
}

impl<'a> Scheduler<'a> {
    /// Whether it did anything.
    fn pass(&mut self) -> bool {
        let mut progressed = false;
        self.reached = None;
        for worker in 0..self.workers.len() {
            progressed |= self.poll(worker);
        }
        let drain = self.thread.word(self.machine.drain(self.thread.rank)).load(Acquire);
        if drain == 0 || self.machine.control_before_drain != 0 {
            progressed |= self.complete_dummies();
        }
        if drain != 0 {
            return self.join_drain(drain) || progressed;
        }
        progressed |= self.dispatch_together();
        if self.thread.word(self.machine.drain(self.thread.rank)).load(Acquire) != 0 {
            return true;
        }
        while self.dispatch(false) {
            progressed = true;
        }
        while self.may_fill_pending() && self.dispatch(true) {
            progressed = true;
        }
        progressed
    }

    /// Records a phase that ends now, and returns the time.
    fn phase(&mut self, kind: EventKind, subject: u32, start: u64) -> u64 {
        let end = self.thread.now();
        self.thread.record(
            kind,
            self.thread.rank * self.machine.schedulers + self.number,
            subject,
            start,
            end,
        );
        *self.reached.insert(end)
    }

    fn phase_start(&self) -> u64 {
        self.reached.unwrap_or_else(|| self.thread.now())
    }

    fn count(&self, task: u32, count: Count) -> &'a AtomicU64 {
        self.thread.word(self.machine.count(task, count))
    }

    fn poll(&mut self, position: usize) -> bool {
        let worker = &mut self.workers[position];
        if worker.posted == worker.done {
            return false;
        }
        self.reached = None;
        let progress = self.thread.word(self.machine.progress(self.thread.rank, worker.number)).load(Acquire);
        // With a block pending, the end of the running one shows only when the next is taken.
        if progress.is_multiple_of(2) && progress / 2 < worker.posted {
            return false;
        }
        let (before, ended) = (*worker, worker.done..progress / 2);
        (worker.done, worker.acked) = (ended.end, progress % 2 == 1);
        if ended.is_empty() {
            return false;
        }
        let (finish, actor) = (self.thread.now(), self.thread.rank * self.machine.workers + before.number);
        let mut finished = [None; 2];
        for (nth, finished) in ended.clone().zip(&mut finished) {
            let (block, dispatch) = before.slots[nth as usize % 2];
            self.thread.record(EventKind::Served, actor, block, dispatch, finish);
            let task = self.thread.plan.blocks[block as usize].task;
            *finished = (self.count(task, Count::Left).fetch_sub(1, AcqRel) == 1).then_some(task);
        }
        let now = self.phase(EventKind::Complete, ended.count() as u32, finish);
        finished.into_iter().flatten().fold(now, |now, task| self.resolve(task, now));
        true
    }

    /// Completes a task, and queues the consumers that waited only for it.
    fn resolve(&mut self, task: u32, start: u64) -> u64 {
        let plan = self.thread.plan;
        let entry = plan.tasks[task as usize];
        for &consumer in &plan.consumers[entry.first_consumer as usize..][..entry.consumers as usize] {
            if self.count(consumer, Count::Waiting).fetch_sub(1, AcqRel) == 1 {
                self.thread.push(plan.tasks[consumer as usize].queue, consumer);
            }
        }
        self.thread.word(self.machine.unfinished(self.thread.rank)).fetch_sub(1, AcqRel);
        self.phase(EventKind::Resolve, task, start)
    }

    fn complete_dummies(&mut self) -> bool {
        for done in 0..DUMMIES_PER_PASS {
            let Some(task) = self.thread.pop(Queue::Dummies) else { return done > 0 };
            let now = self.phase(EventKind::Dummy, task, self.phase_start());
            self.resolve(task, now);
        }
        true
    }

    fn room(&self, pending: bool) -> u32 {
        self.workers.iter().filter(|worker| worker.has_room(pending)).count() as u32
    }

    /// Pending slots wait while another scheduler has an idle worker.
    fn may_fill_pending(&mut self) -> bool {
        let idlers = self.thread.word(self.machine.idlers(self.thread.rank));
        let (own, has_idle) = (1 << self.number, self.room(false) > 0);
        if std::mem::replace(&mut self.has_idle, has_idle) != has_idle {
            idlers.fetch_xor(own, AcqRel);
        }
        self.machine.pending_slot != 0 && idlers.load(Acquire) & !own == 0
    }

    /// Pops as many tasks as it has free slots, and posts their blocks as one batch.
    fn dispatch(&mut self, pending: bool) -> bool {
        let room = self.room(pending) as usize;
        let Some(first) = (room > 0).then(|| self.thread.pop(Queue::Ordinary)).flatten() else {
            return false;
        };
        let (start, mut popped) = (self.phase_start(), std::mem::take(&mut self.popped));
        popped.push(first);
        popped.extend(std::iter::from_fn(|| self.thread.pop(Queue::Ordinary)).take(room - 1));
        popped.retain(|&task| self.claim(task, pending) < self.thread.plan.tasks[task as usize].blocks);
        for task in popped.drain(..) {
            self.thread.push(Queue::Ordinary, task);
        }
        self.popped = popped;
        self.publish(start)
    }

    /// Gives a task's blocks the free slots that the batch has left. Returns how many are now taken.
    fn claim(&mut self, task: u32, pending: bool) -> u32 {
        let entry = self.thread.plan.tasks[task as usize];
        let claimed = self.count(task, Count::Claimed);
        let mut taken = claimed.load(Acquire) as u32;
        for position in self.claims.last().map_or(0, |last| last.0 + 1)..self.workers.len() {
            if taken < entry.blocks && self.workers[position].has_room(pending) {
                taken = claimed.fetch_add(1, AcqRel) as u32 + 1;
                self.claims
                    .extend((taken <= entry.blocks).then_some((position, entry.first_block + taken - 1)));
            }
        }
        taken
    }

    fn publish(&mut self, start: u64) -> bool {
        let rows = self.claims.len();
        if rows > 0 {
            let now = self.phase(EventKind::Dispatch, rows as u32, start);
            (0..rows).for_each(|row| self.post(self.claims[row].0, self.claims[row].1, now));
            self.claims.clear();
        }
        rows > 0
    }

    fn post(&mut self, position: usize, block: u32, now: u64) {
        let worker = &mut self.workers[position];
        let mailbox = self.machine.mailbox(self.thread.rank, worker.number, worker.posted);
        self.thread.word(mailbox).store(entry(worker.posted, block), Release);
        worker.slots[worker.posted as usize % 2] = (block, now);
        worker.posted += 1;
    }

    /// Starts `sync_start` tasks on its own workers, or starts a drain for one that needs more.
    fn dispatch_together(&mut self) -> bool {
        let mut progressed = false;
        while let Some(task) = (self.room(false) > 0).then(|| self.thread.pop(Queue::SyncStart)).flatten() {
            if self.room(false) < self.thread.plan.tasks[task as usize].blocks {
                let drain = self.thread.word(self.machine.drain(self.thread.rank));
                if drain.compare_exchange(0, u64::from(task) + 1, AcqRel, Acquire).is_err() {
                    self.thread.push(Queue::SyncStart, task);
                }
                return true;
            }
            let start = self.phase_start();
            self.claim(task, false);
            progressed = self.publish(start);
        }
        progressed
    }

    /// Offers its idle workers, and fills them once all offers together are enough.
    fn join_drain(&mut self, drain: u64) -> bool {
        let (task, rank) = (drain - 1, self.thread.rank);
        let offer = |thread| self.thread.word(self.machine.offer(rank, thread));
        let offered = |thread| entry_value(offer(thread).load(Acquire), task).unwrap_or(0);
        // An offer stands after it is filled, so that the others still see enough.
        offer(self.number).store(entry(task, offered(self.number).max(self.room(false))), Release);
        let blocks = self.thread.plan.tasks[task as usize].blocks;
        if (0..self.machine.schedulers).map(offered).sum::<u32>() < blocks {
            return false;
        }
        let start = self.phase_start();
        if self.claim(task as u32, false) >= blocks {
            // Another scheduler may have ended this drain already and begun the next, which must be
            // left alone.
            self.thread.word(self.machine.drain(rank)).compare_exchange(drain, 0, AcqRel, Acquire).ok();
        }
        let now = if self.claims.is_empty() { start } else { self.phase(EventKind::Drain, 1, start) };
        self.publish(now)
    }
}
