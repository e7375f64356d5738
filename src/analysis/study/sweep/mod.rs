//! Running a workload at every point of a grid.

mod grid;
mod journal;
mod leader;
mod plan;
mod run;

pub(crate) use grid::Grid;
pub use grid::{Axis, Shard};
pub(crate) use journal::{Journal, merge};
pub(crate) use leader::Leader;
pub(crate) use plan::{Plan, Point, Results, Totals};
