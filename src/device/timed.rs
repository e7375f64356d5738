//! Timed kernels that state their bytes, and so share HBM with everything else that uses it.
//!
//! A block asks for its bytes evenly over its time, and ends when it has had both. So sharing adds nothing
//! to a time until the rank asks for more than HBM gives, and a time that was measured beside other kernels
//! is not slowed by them twice.

use super::flow::{Flow, TransferId};
use super::uncore::Uncore;
use crate::context::Env;
use crate::context::commands::{Completion, Reply, Token, Transfer};
use crate::engine::slab::Slab;
use crate::engine::{EventQueue, Time};

/// A block's rate is rounded up to this many bits, which is within 2%, so that a run has few distinct routes.
const RATE_BITS: u32 = 7;

#[derive(Default)]
pub(super) struct TimedBlocks {
    running: Slab<TransferId, Running>,
    events: EventQueue<Event>,
}

struct Running {
    transfer: Transfer,
    token: Token,
    /// It waits for its time and for its flow. This counts those that have not ended.
    legs: u8,
}

#[derive(Clone, Copy)]
enum Event {
    Start(TransferId),
    TimeUp(TransferId),
}

impl TimedBlocks {
    pub fn add(&mut self, transfer: Transfer, token: Token) {
        let start = transfer.start;
        let id = self.running.insert(Running { transfer, token, legs: 1 });
        self.events.push(start, Event::Start(id));
    }

    /// The time of the next event, or [`Time::NEVER`].
    #[inline]
    pub fn next_time(&self) -> Time {
        self.events.next_time()
    }

    /// Takes the event that is due, and returns what a runtime must hear of it.
    #[inline(never)]
    pub fn run_due_event(&mut self, uncore: &mut Uncore, env: &mut Env) -> Option<Reply> {
        match self.events.pop(env.clock.now)? {
            Event::Start(id) => {
                self.start(id, uncore, env);
                None
            }
            Event::TimeUp(id) => self.end_leg(id),
        }
    }

    fn start(&mut self, id: TransferId, uncore: &mut Uncore, env: &mut Env) {
        let (running, now) = (&mut self.running[id], env.clock.now);
        let Transfer { rank, time, bytes, .. } = running.transfer;
        self.events.push(now + time, Event::TimeUp(id));
        if let Some((hbm, rate)) = uncore.memories[rank as usize].hbm().zip(env.model.memory.hbm) {
            env.meter.note(rate.key);
            running.legs += 1;
            let route = uncore.flows.route(&[hbm], own_rate(bytes, time));
            uncore.flows.start(now, route, bytes, Flow::Transfer(id));
        }
    }

    /// Counts off a block's time or its flow. After both, the block has ended.
    pub fn end_leg(&mut self, id: TransferId) -> Option<Reply> {
        self.running[id].legs -= 1;
        if self.running[id].legs > 0 {
            return None;
        }
        let Running { transfer, token, .. } = self.running.remove(id)?;
        Some(Reply { rank: transfer.rank, token, completion: Completion::Ended })
    }
}

/// The bytes per second that move `bytes` within `time`. A block that takes no time has no such limit.
fn own_rate(bytes: u64, time: Time) -> Option<u64> {
    let ps = Some(u128::from(time.ps())).filter(|&ps| ps > 0)?;
    let rate = u64::try_from((u128::from(bytes) * 1_000_000_000_000).div_ceil(ps)).ok()?.max(1);
    rate.checked_next_multiple_of(1 << (rate.ilog2() + 1).saturating_sub(RATE_BITS))
}
