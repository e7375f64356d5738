//! Time, the order of events, shared bandwidth, shared cache lines, random streams and tables of ids.
//! Nothing here knows any hardware.

mod agenda;
pub(crate) mod flows;
pub(crate) mod lines;
mod noise;
mod random;
pub(crate) mod slab;
mod time;
pub(crate) mod units;

pub(crate) use agenda::{Agenda, EventQueue, Precedence};
pub(crate) use noise::{Noise, NoisyTime};
pub(crate) use random::{Stream, mix};
pub(crate) use time::Hertz;
pub use time::Time;
