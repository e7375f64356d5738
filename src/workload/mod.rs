//! What is to be run: operations and the edges between them, whatever file or program they came from.
//!
//! A [`Program`] is a workload that has been checked against a model. Its operations are either a
//! script, which is interpreted as it runs, or a list for each rank. A [`Cursor`] reads both.

pub(crate) mod body;
mod builder;
pub(crate) mod contents;
mod cursor;
pub(crate) mod domain;
pub(crate) mod edit;
mod error;
pub(crate) mod expr;
pub(crate) mod flow;
pub(crate) mod graph;
mod interpreter;
mod list;
mod lower;
pub(crate) mod program;
pub(crate) mod script;
pub(crate) mod streams;
mod submit;
mod symbol;
mod table;
mod task_edit;
mod view;

pub(crate) use builder::signals;
pub use builder::{Collective, GraphBuilder, Operation, OperationId, TaskGraph};
pub(crate) use contents::MAX_ELEMENTS;
pub(crate) use cursor::Cursor;
pub(crate) use error::ProgramError;
pub(crate) use lower::POLL_PERIOD;
pub(crate) use program::{Contents, Program};
pub(crate) use submit::{Arg, Dep, Deps, Durations, Op, OwnTime, Role, Submit, TaskId};
pub(crate) use symbol::Symbol;
pub(crate) use task_edit::SliceLimits;
pub(crate) use view::{Axis, Dtype, Inset, MAX_AXES, Overlap, View};
