//! What scheduler threads cost one another.

use crate::context::Env;
use crate::engine::Time;

pub(super) struct Contention {
    /// For each thread, when its latest handling of a finish ends.
    handling_until: Vec<Time>,
}

impl Contention {
    pub fn new(threads: usize) -> Contention {
        Contention { handling_until: vec![Time::ZERO; threads] }
    }

    /// Returns what the other threads add to a finish that would take `thread` `cost` on its own.
    #[inline]
    pub fn handle_finish(&mut self, thread: usize, cost: Time, env: &mut Env) -> Time {
        let each = env.model.scheduler.contention;
        if each.mean == Time::ZERO {
            return Time::ZERO;
        }
        let others = self.handling_until.iter().filter(|&&until| until > env.clock.now).count();
        let delay = env.meter.pay_each(each, others as u64);
        self.handling_until[thread] = env.clock.now + cost + delay;
        delay
    }
}
