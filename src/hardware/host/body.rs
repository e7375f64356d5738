//! A block's lanes, taking turns on their worker's thread. A CPU has no TMA: such a copy is made
//! as it is issued.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::data::Memory;
use super::{ActorThread, SHARED_BYTES};
use crate::hardware::instruction::{Instruction, MAX_LANES, Op, flag};
use crate::hardware::plan::Plan;
use crate::hardware::protocol::{BlockEntry, Count, EventKind, Queue};

const STEPS_PER_LOOK: u32 = 64;

/// A worker's own memory.
#[derive(Default)]
pub(super) struct Core {
    shared: Vec<u8>,
    barriers: Vec<Barrier>,
    meetings: [u32; 1 + MAX_LANES as usize],
    lanes: Vec<LaneState>,
}

#[derive(Clone, Copy, Default)]
struct LaneState {
    next: u32,
    /// Set once the lane has begun that instruction. It holds the time if the instruction needs one.
    since: Option<u64>,
    /// The engine has done its posts once it has served this many.
    posted: u64,
}

#[derive(Clone, Copy)]
struct Barrier {
    parity: u32,
    expected: i64,
    pending: i64,
    bytes: i64,
}

impl Barrier {
    fn new(arrivals: u32) -> Barrier {
        Barrier { parity: 0, expected: arrivals.into(), pending: arrivals.into(), bytes: 0 }
    }

    fn count_off(&mut self, arrivals: u32, bytes: u32) {
        (self.pending, self.bytes) = (self.pending - i64::from(arrivals), self.bytes - i64::from(bytes));
        if (self.pending, self.bytes) == (0, 0) {
            (self.parity, self.pending) = (1 - self.parity, self.expected);
        }
    }
}

impl Core {
    /// Touches the memory's pages, so that no page fault falls inside the run.
    pub fn new(plan: &Plan) -> Core {
        let bytes = if plan.instructions.is_empty() { 0 } else { SHARED_BYTES as usize };
        Core { shared: vec![u8::MAX; bytes], ..Core::default() }
    }

    /// False if the run was stopped first.
    pub fn run(&mut self, thread: &mut ActorThread, block: &BlockEntry) -> bool {
        let plan = thread.plan;
        let (starts, arrivals) = plan.setups[block.setup as usize..].split_at(block.lanes as usize);
        self.barriers.clear();
        self.barriers.extend(arrivals[..block.barriers as usize].iter().copied().map(Barrier::new));
        self.meetings.fill(0);
        let mut lanes = std::mem::take(&mut self.lanes);
        lanes.extend(starts.iter().map(|&next| LaneState { next, ..LaneState::default() }));
        while !lanes.is_empty() {
            let (mut progressed, mut is_late) = (false, false);
            lanes.retain_mut(|lane| {
                while !is_late && self.step(thread, lane, &plan.instructions[lane.next as usize]) {
                    (lane.next, lane.since, progressed) = (lane.next + 1, None, true);
                    is_late = lane.next.is_multiple_of(STEPS_PER_LOOK) && thread.is_late();
                }
                plan.instructions[lane.next as usize].op != Op::End
            });
            if progressed && !is_late {
                thread.progress();
            } else if is_late || (!lanes.is_empty() && !thread.spin()) {
                lanes.iter().for_each(|lane| thread.report(EventKind::Stuck, lane.next));
                return false;
            }
        }
        self.lanes = lanes;
        true
    }

    /// False while the lane must wait.
    fn step(&mut self, thread: &mut ActorThread, lane: &mut LaneState, instruction: &Instruction) -> bool {
        let &Instruction { count, value, task, barrier, .. } = instruction;
        let (machine, barrier) = (&thread.plan.machine, usize::from(barrier));
        let mut memory = Memory { tensors: &thread.shared.tensors, shared: &mut self.shared };
        let mut has_taken = |nanoseconds: f64| {
            let now = thread.now();
            (now - *lane.since.get_or_insert(now)) as f64 >= nanoseconds
        };
        match instruction.op {
            _ if instruction.has(flag::POSTED) => lane.posted = thread.push(Queue::Posts, lane.next) + 1,
            Op::End => return false,
            Op::Copy | Op::Vector | Op::Matmul | Op::Store | Op::Notify => {
                thread.perform(&mut memory, instruction)
            }
            Op::Load => {
                memory.perform(instruction);
                self.barriers[barrier].count_off(0, count);
            }
            Op::Spin => return has_taken(value),
            Op::Commit | Op::WaitGroup | Op::Fence => {}
            Op::Init => self.barriers[barrier] = Barrier::new(count),
            Op::Arrive => {
                let barrier = &mut self.barriers[barrier];
                barrier.bytes += value as i64;
                barrier.expected -= if instruction.has(flag::DROP) { count.into() } else { 0 };
                barrier.count_off(count, 0);
            }
            Op::ExpectTx => self.barriers[barrier].bytes += i64::from(count),
            Op::CompleteTx => self.barriers[barrier].count_off(0, count),
            Op::Wait if self.barriers[barrier].parity != count => {}
            Op::Wait => {
                let gives_up = instruction.has(flag::TIMED) && has_taken(value);
                if gives_up && thread.word(machine.halt()).load(Acquire) == 0 {
                    thread.word(machine.halt()).store(1, Release);
                    thread.report(EventKind::GaveUp, lane.next);
                }
                return false;
            }
            Op::Meet => {
                self.meetings[barrier] += u32::from(lane.since.replace(0).is_none());
                return self.meetings[barrier] >= count;
            }
            Op::MeetTask => {
                let met = thread.word(machine.count(task, Count::Met));
                if lane.since.replace(0).is_none() {
                    met.fetch_add(1, AcqRel);
                }
                return met.load(Acquire) >= count.into();
            }
            Op::WaitSignal => return memory.has_signal(instruction),
            Op::Flush => return thread.word(machine.served(thread.rank)).load(Acquire) >= lane.posted,
        }
        true
    }
}

impl ActorThread<'_> {
    /// Does an instruction's work on memory, and times it if it is a transfer.
    pub(super) fn perform(&mut self, memory: &mut Memory, instruction: &Instruction) {
        let start = instruction.has(flag::TRANSFER).then(|| self.now());
        memory.perform(instruction);
        if let Some(start) = start {
            self.record(EventKind::Moved, self.rank, instruction.count, start, self.now());
        }
    }

    /// Logs the instruction that this actor had reached when the run went wrong.
    pub(super) fn report(&mut self, kind: EventKind, instruction: u32) {
        let now = self.now();
        self.record(kind, self.rank, instruction, now, now);
    }
}
