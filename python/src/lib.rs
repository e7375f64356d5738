//! `tickmesh._native`: the library's calls, for the Python package to build on.
//!
//! A result crosses as its text and its JSON, so a key that the library adds needs no change here.

#[path = "../../src/allocator.rs"]
mod allocator;
mod answer;
mod calls;
mod columns;
mod error;
mod options;
mod plain_graph;
mod policy;
mod tasks;
mod worker;
mod workload;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// Runs the command line on these words, and gives its exit status.
#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    if words.iter().any(|word| word == "--json") {
        allocator::refuse_in_json();
    }
    let code = py.detach(|| tickmesh::cli::main_from(&words, &Default::default()));
    (0..u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(u8::MAX)
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        answer::{Answer, Trace},
        calls::{call, schema},
        main,
        policy::{Context, Ready, Request, built_in_policies},
        tasks::{Task, TaskTable},
        workload::Workload,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
