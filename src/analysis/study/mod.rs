//! Questions that take many simulations: is it faster, what would help, how small can it be.

pub(crate) mod bench;
mod change;
pub(crate) mod compare;
mod experiment;
pub(crate) mod rings;
mod sample;
mod setup;
pub(crate) mod sweep;
pub(crate) mod variation;
pub(crate) mod what_if;

pub(crate) use change::{Change, Verdict, mean};
pub(crate) use experiment::{Experiment, Prepared, Setting};
pub(crate) use sample::{Metric, Sample, Seeds};
pub(crate) use setup::Replayed;

/// Called after each step of a long job, from any thread.
pub(crate) type Tick<'a> = &'a (dyn Fn() + Sync);
