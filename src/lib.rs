//! A deterministic discrete-event simulator of accelerator cores and their interconnect.

#![warn(missing_docs)]

mod analysis;
mod capture;
pub mod cli;
mod engine;
mod error;
mod graph;
mod hardware;
mod io;
mod model;
mod report;
mod scenario;
mod sim;
mod simulation;
mod trace;
mod waitcnt;

pub use engine::Time;
pub use error::{Error, Result};
pub use model::Model;
pub use scenario::Scenario;
pub use sim::policy::{Context, Graph, Policies, Policy, Ready, Request};
pub use simulation::{Prediction, Simulation};
pub use trace::{Diagnostic, Shape};
