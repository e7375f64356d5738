//! The simulator.

mod meter;
