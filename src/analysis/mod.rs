//! What a program or a trace implies.

mod explain;
mod hazards;
pub(crate) mod study;

pub(crate) use explain::{Cause, Delays, Explanation, Overhead, ScopeUse, Waiting, explain};
pub(crate) use hazards::hazards;
