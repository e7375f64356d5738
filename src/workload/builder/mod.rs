//! Building a workload from code, one operation at a time.

mod collectives;
mod graph_builder;
mod operation;
pub(crate) mod signals;
mod task_graph;
#[cfg(test)]
mod tests;

pub use graph_builder::GraphBuilder;
pub use operation::{Collective, Operation, OperationId};
pub use task_graph::TaskGraph;
