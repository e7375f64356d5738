//! Time, the order of events, and random streams. Knows no hardware.

mod agenda;
mod random;
mod time;
pub(crate) mod units;

pub(crate) use agenda::Agenda;
pub(crate) use random::{Stream, mix};
pub(crate) use time::Hertz;
pub use time::Time;
