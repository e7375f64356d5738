//! The simulator.

mod fabric;
pub(crate) mod meter;
