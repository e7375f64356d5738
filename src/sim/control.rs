//! The handle through which a caller follows a long call and cancels it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::{Error, ErrorKind, Result};

/// Follows a long call and cancels it, from any thread. Its clones all refer to the same call.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    is_cancelled: AtomicBool,
    progress: Mutex<Progress>,
}

/// How far a call has come. It prints as one short line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What the call is doing, in words for people. It is empty until the call starts.
    pub stage: &'static str,
    /// How many steps of this stage have ended. A step is a run, or a point of a sweep.
    pub done: u64,
    /// How many steps this stage has. A search cannot know that.
    pub total: Option<u64>,
    /// How many tasks had been submitted in the simulation that reported last.
    pub tasks: u64,
    /// The time which that simulation had reached.
    pub simulated: Time,
}

impl Control {
    /// Makes the call end soon, with an error of the kind [`ErrorKind::Cancelled`]. Every later call
    /// that is given this handle ends that way too.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Whether [`Control::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed)
    }

    /// How far the call has come at this moment.
    pub fn progress(&self) -> Progress {
        *self.lock()
    }

    /// Fails if the call has been cancelled.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new("tickmesh", "the call was cancelled").with_kind(ErrorKind::Cancelled));
        }
        Ok(())
    }

    /// Starts a stage of `total` steps, unless the call has been cancelled.
    pub(crate) fn begin(&self, stage: &'static str, total: Option<u64>) -> Result<()> {
        *self.lock() = Progress { stage, total, ..Progress::default() };
        self.check()
    }

    /// Adds steps that could not be foreseen to the stage's total.
    pub(crate) fn extend(&self, steps: u64) {
        if let Some(total) = &mut self.lock().total {
            *total += steps;
        }
    }

    /// Counts one step as ended.
    pub(crate) fn advance(&self) {
        self.lock().done += 1;
    }

    /// Notes how far a simulation has come, and fails if it must stop.
    pub(super) fn observe(&self, tasks: u64, simulated: Time) -> Result<()> {
        let mut progress = self.lock();
        (progress.tasks, progress.simulated) = (tasks, simulated);
        self.check()
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Progress { stage, done, total, tasks, simulated } = *self;
        match total {
            Some(total) if total > 1 => write!(f, "{stage}, {done} of {total} done"),
            None if done > 0 => write!(f, "{stage}, {done} done"),
            _ if tasks > 0 => write!(f, "simulated {simulated}, with {} submitted", counted(tasks, "task")),
            _ => f.write_str(stage),
        }
    }
}
