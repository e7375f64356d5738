//! A Python graph of timed tasks, `after` edges and scopes, given straight to the library's builder.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList};
use tickmesh::{GraphBuilder, Operation, OperationId, Shape, Time};

use crate::error::raised;
use crate::tasks::{Row, TaskTable};

/// A kernel's name, the kind of core that it is on, and its own time.
pub(crate) type Kernel = (String, String, Option<String>);

pub(crate) struct PlainGraph<'a> {
    kernels: &'a [Kernel],
    tasks: &'a TaskTable,
    /// What the builder calls each task, once it has taken it.
    ids: Vec<Option<OperationId>>,
    parsed_times: HashMap<&'a str, Time>,
}

impl<'a> PlainGraph<'a> {
    pub fn new(kernels: &'a [Kernel], tasks: &'a TaskTable) -> PlainGraph<'a> {
        PlainGraph { kernels, tasks, ids: vec![None; tasks.rows.len()], parsed_times: HashMap::new() }
    }

    /// Adds steps, each of which is a task's number or a scope. Returns whether all of them were plain.
    pub fn add_steps(&mut self, steps: &Bound<'a, PyList>, graph: &mut GraphBuilder) -> PyResult<bool> {
        let py = steps.py();
        for step in steps {
            if step.is_exact_instance_of::<PyInt>() {
                let number: usize = step.extract()?;
                let row = &self.tasks.rows[number];
                let (Some(operation), Ok(place)) = (self.operation(py, row), row.place.to_str(py)) else {
                    return Ok(false);
                };
                self.ids[number] = Some(graph.at(place).add(operation).map_err(raised)?);
            } else {
                // The builder's limit on the depth of scopes also bounds this recursion.
                graph.at(step.getattr("place")?.extract()?).open_scope().map_err(raised)?;
                if !self.add_steps(step.get_item("scope")?.cast()?, graph)? {
                    return Ok(false);
                }
                graph.close_scope().map_err(raised)?;
            }
        }
        Ok(true)
    }

    fn operation(&mut self, py: Python<'a>, row: &'a Row) -> Option<Operation> {
        let (name, on, own_time) = self.kernels.get(row.kernel?)?;
        let text = row.time.extract::<Option<&str>>(py).ok()?.or(own_time.as_deref())?;
        let time = match self.parsed_times.get(text) {
            Some(&time) => time,
            None => *self.parsed_times.entry(text).or_insert(text.parse().ok()?),
        };
        let shape = match on.as_str() {
            "aic" => Shape::Aic,
            "mix" => Shape::Mix,
            "aiv" | "sm" | "cu" | "core" => Shape::Aiv,
            _ => return None,
        };
        let after = self.tasks.after(row).iter().map(|&producer| self.ids[producer]);
        let operation = Operation::kernel(name, shape, time).blocks(row.blocks.extract(py).ok()?);
        after.clone().all(|id| id.is_some()).then(|| operation.after(after.flatten()))
    }
}
