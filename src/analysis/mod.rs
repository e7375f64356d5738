//! What a program or a trace implies.

mod hazards;

pub(crate) use hazards::{Hazards, hazards};
