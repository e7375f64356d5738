//! A deterministic discrete-event simulator of accelerator cores and their interconnect.
//!
//! A [`Scenario`] is a workload, and a [`Model`] is a chip with its runtime and their costs. Each is
//! built in or read from a JSON file. A [`Simulation`] of the two gives a [`Prediction`].
//!
//! ```
//! use tickmesh::{Scenario, Simulation};
//!
//! let scenario = Scenario::load("tiled-matmul")?.param("groups", "2");
//! let model = scenario.model()?.set("runtime.schedulers", "2")?;
//! let prediction = Simulation::new(&scenario, &model)?.run()?;
//!
//! assert!(prediction.diagnostics().is_empty());
//! println!("{} tasks in {}", prediction.tasks(), prediction.latency());
//! # Ok::<(), tickmesh::Error>(())
//! ```
//!
//! Bad input is an [`Error`]. A simulated system that hangs or fails is a [`Diagnostic`] in the
//! prediction.
//!
//! To try a scheduler of your own, implement [`Policy`] and add it to [`Policies`].
//! [`cli::main_with`] then gives your binary every command of `tickmesh`.

#![warn(missing_docs)]

mod analysis;
pub mod cli;
mod context;
mod device;
mod engine;
mod error;
mod formats;
mod hardware;
mod io;
mod model;
mod report;
mod runtime;
mod sim;
mod simulation;
mod trace;
mod workload;

pub use engine::Time;
pub use error::{Error, Result};
pub use formats::scenario::Scenario;
pub use model::Model;
pub use runtime::simpler::policy::{Context, Graph, Policies, Policy, Ready, Request};
pub use simulation::{Prediction, Simulation};
pub use trace::{Diagnostic, Shape};
