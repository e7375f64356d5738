//! The parts of a replay beside the recorded ones. Their errors can cancel in the makespan.

use crate::engine::Time;
use crate::sim::Runs;
use crate::trace::{Summary, Trace};

/// One kind of thread's time at work, summed over threads and ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Busy {
    pub measured: Time,
    pub predicted: Time,
}

/// Each is none where the run did not record it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BusyTimes {
    pub orchestrator: Option<Busy>,
    pub schedulers: Option<Busy>,
}

impl BusyTimes {
    /// `totals` are the recorded run's. A replay that kept no trace can give only its schedulers' time.
    pub fn of(recorded: &Trace, totals: &Summary, replays: &Runs) -> BusyTimes {
        let pair = |measured: Option<Time>, predicted: Option<Time>| {
            Some(Busy { measured: measured.filter(|&time| time > Time::ZERO)?, predicted: predicted? })
        };
        BusyTimes {
            orchestrator: pair(
                recorded.orchestrator_busy(),
                replays.typical.trace.as_ref().and_then(Trace::orchestrator_busy),
            ),
            schedulers: pair(totals.scheduler_busy, replays.scheduler_busy),
        }
    }

    /// The parts that were recorded, by name.
    pub fn named(self) -> impl Iterator<Item = (&'static str, Busy)> {
        let parts = [("orchestrator", self.orchestrator), ("schedulers", self.schedulers)];
        parts.into_iter().filter_map(|(name, busy)| Some((name, busy?)))
    }
}

impl Busy {
    pub fn error(self) -> f64 {
        self.predicted.error_from(self.measured)
    }
}
