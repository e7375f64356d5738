//! What is to be run: operations and the edges between them, whatever file or program they came from.

pub(crate) mod graph;

pub(crate) use crate::formats::scenario::{
    Arg, Contents, Cursor, Dep, Deps, Dtype, Durations, MAX_AXES, MAX_ELEMENTS, Op, Overlap, Program,
    ProgramError, Role, Submit, TaskId, View, body,
};
