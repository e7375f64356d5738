//! What a device is given and what it gives back. `cuda/device/protocol.h` declares the same types.
//!
//! Everything that changes during a run is a 64-bit word of one array, which [`Machine`] lays out.

/// Words in a cache line. Words that different cores write lie in different lines.
const LINE: u32 = 16;
const OFFERS: u32 = 5 * LINE;
const QUEUE_ENDS: u32 = OFFERS + 64;
const MAILBOXES: u32 = QUEUE_ENDS + 2 * LINE * Queue::COUNT;

pub(super) const MAX_WORKERS_EACH: u32 = 256;
pub(super) const DUMMIES_PER_PASS: u32 = 8;
/// Posted in place of a block, it ends a worker.
pub(super) const STOP: u32 = u32::MAX;

/// A rank's first-in, first-out queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Queue {
    Ordinary,
    SyncStart,
    /// Tasks that need only to be completed: dummies, and those whose deferred conditions now hold.
    Dummies,
    /// Instructions for the engine.
    Posts,
    /// Posted waits for signals that the engine will look at again.
    Signals,
}

impl Queue {
    const COUNT: u32 = 5;
}

/// A number and a value in one word, so that a reader sees both or neither. Zero is no entry.
pub(super) fn entry(number: u64, value: u32) -> u64 {
    (number + 1) << 32 | u64::from(value)
}

/// The value of `word`, if it is the entry with this number.
pub(super) fn entry_value(word: u64, number: u64) -> Option<u32> {
    (word >> 32 == number + 1).then_some(word as u32)
}

/// The size of a run. Counts are for each rank.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Machine {
    pub ranks: u32,
    pub schedulers: u32,
    pub workers: u32,
    /// 1 if any lane posts a transfer, and otherwise 0.
    pub engines: u32,
    /// The slots of a queue: a power of two, and enough for all that can be in it at once.
    pub capacity: u32,
    pub pending_slot: u32,
    pub control_before_drain: u32,
}

/// A task's four words.
#[derive(Clone, Copy)]
pub(super) enum Count {
    /// Producers that are not complete.
    Waiting,
    /// Blocks that have not been seen to end, and deferred conditions that do not hold yet.
    Left,
    /// Blocks that a scheduler has taken.
    Claimed,
    /// Arrivals at its `sync` steps.
    Met,
}

impl Machine {
    /// The threads or thread blocks that run it.
    pub fn actors(&self) -> u32 {
        self.ranks * (self.schedulers + self.workers + self.engines)
    }

    fn word(&self, rank: u32, offset: u32) -> usize {
        let words = MAILBOXES + 2 * LINE * self.workers + Queue::COUNT * self.capacity;
        rank as usize * words as usize + offset as usize
    }

    /// How many of a rank's tasks are not complete.
    pub fn unfinished(&self, rank: u32) -> usize {
        self.word(rank, 0)
    }

    /// One more than the task that is draining, or 0.
    pub fn drain(&self, rank: u32) -> usize {
        self.word(rank, LINE)
    }

    /// A bit for each scheduler that has an idle worker.
    pub fn idlers(&self, rank: u32) -> usize {
        self.word(rank, 2 * LINE)
    }

    /// Set by an actor that gives up, so that the others need not wait for the deadline.
    pub fn halt(&self) -> usize {
        self.word(0, 3 * LINE)
    }

    /// How many posts the engine has dealt with.
    pub fn served(&self, rank: u32) -> usize {
        self.word(rank, 4 * LINE)
    }

    /// An entry: the draining task, and how many idle workers a scheduler has for it.
    pub fn offer(&self, rank: u32, thread: u32) -> usize {
        self.word(rank, OFFERS + thread)
    }

    pub fn head(&self, rank: u32, queue: Queue) -> usize {
        self.word(rank, QUEUE_ENDS + 2 * LINE * queue as u32)
    }

    pub fn tail(&self, rank: u32, queue: Queue) -> usize {
        self.head(rank, queue) + LINE as usize
    }

    /// Holds the entry with this position in a queue.
    pub fn slot(&self, rank: u32, queue: Queue, position: u64) -> usize {
        let first = MAILBOXES + 2 * LINE * self.workers + queue as u32 * self.capacity;
        self.word(rank, first + (position as u32 & (self.capacity - 1)))
    }

    /// Holds the entry for a worker's nth block. Two alternate: the running and the pending slot.
    pub fn mailbox(&self, rank: u32, worker: u32, nth: u64) -> usize {
        self.word(rank, MAILBOXES + 2 * LINE * worker + (nth & 1) as u32)
    }

    /// A worker writes `2n + 1` here as it takes its nth block, and `2n + 2` when that has ended.
    pub fn progress(&self, rank: u32, worker: u32) -> usize {
        self.mailbox(rank, worker, 0) + LINE as usize
    }

    pub fn count(&self, task: u32, count: Count) -> usize {
        self.word(self.ranks, 0) + 4 * task as usize + count as usize
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct TaskEntry {
    pub queue: Queue,
    pub first_block: u32,
    pub blocks: u32,
    /// Its consumers are listed newest first.
    pub first_consumer: u32,
    pub consumers: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct BlockEntry {
    /// How long a timed kernel spins.
    pub nanoseconds: u64,
    pub task: u32,
    /// Where the plan's `setups` list each lane's first instruction, then each barrier's arrivals.
    pub setup: u32,
    /// 0 for a timed kernel.
    pub lanes: u32,
    pub barriers: u32,
}

/// What an event's `subject` is, and what its times mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EventKind {
    /// A scheduler's first pass. The earliest is the run's zero.
    Begin = 1,
    /// A block, from its dispatch until its end was seen. The `actor` is its worker.
    Served,
    /// A block, from start to end, on the worker that is its `actor`.
    Ran,
    /// A task's completion and fan-out walk.
    Resolve,
    /// One of the plan's transfers.
    Moved,
    /// An instruction at which a lane or an engine was when the run was stopped.
    Stuck,
    /// A wait whose own `timeout` passed.
    GaveUp,
    /// The rest are phases of a scheduler, whose subject is a count, but for `Dummy` the task.
    Complete,
    Dispatch,
    Dummy,
    Drain,
}

impl EventKind {
    pub fn from_number(number: u16) -> Option<EventKind> {
        use EventKind::*;
        [Begin, Served, Ran, Resolve, Moved, Stuck, GaveUp, Complete, Dispatch, Dummy, Drain]
            .into_iter()
            .find(|&kind| kind as u16 == number)
    }
}

/// Times are nanoseconds on the device's clock. All zeros is no event.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Event {
    pub start: u64,
    pub end: u64,
    pub subject: u32,
    pub kind: u16,
    /// A scheduler or a worker, counted over all ranks. For the kinds from `Moved` to `GaveUp`, a rank.
    pub actor: u16,
}
