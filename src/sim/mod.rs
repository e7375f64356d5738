//! The simulator.

mod fabric;
mod meter;
