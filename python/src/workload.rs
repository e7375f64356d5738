//! Workloads: loaded, written by the Python builder, or taken from a trace.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyList;
use tickmesh::{GraphBuilder, Scenario};

use crate::answer::Trace;
use crate::error::raised;
use crate::plain_graph::{Kernel, PlainGraph};
use crate::tasks::TaskTable;
use crate::worker::detached;

/// Anything that can be run, checked or replayed.
#[pyclass(frozen, module = "tickmesh._native")]
pub(crate) struct Workload(pub tickmesh::Workload);

#[pymethods]
impl Workload {
    #[staticmethod]
    fn load(py: Python, name_or_path: String) -> PyResult<Workload> {
        detached(py, move || tickmesh::Workload::load(&name_or_path)).map(Workload)
    }

    #[staticmethod]
    fn load_recording(py: Python, path: PathBuf) -> PyResult<Workload> {
        detached(py, move || tickmesh::Workload::load_recording(&path)).map(Workload)
    }

    /// Reads a scenario or a wait-count schedule. For a scenario, `origins` may give the user's own place for each line.
    #[staticmethod]
    fn parse(py: Python, name: String, text: String, origins: Option<Vec<String>>) -> PyResult<Workload> {
        let parse = move || match origins {
            Some(origins) => Scenario::parse_generated(&name, &text, origins).map(Into::into),
            None => tickmesh::Workload::parse(&name, &text),
        };
        detached(py, parse).map(Workload)
    }

    /// Builds a graph of timed tasks with explicit edges, which is much quicker than reading it as a scenario.
    /// It gives nothing if any value needs the scenario's reader, to work it out or to say what is wrong with it.
    #[staticmethod]
    fn of_plain_graph(
        name: &str,
        place: &str,
        model: Option<&str>,
        sets: Vec<(String, String)>,
        kernels: Vec<Kernel>,
        tasks: &TaskTable,
        steps: Bound<PyList>,
    ) -> PyResult<Option<Workload>> {
        let mut graph = GraphBuilder::new_at(name, place);
        graph.at(place);
        model.map(|model| graph.model(model));
        for (key, value) in &sets {
            graph.set(key, value);
        }
        if !PlainGraph::new(&kernels, tasks).add_steps(&steps, &mut graph)? {
            return Ok(None);
        }
        Ok(Some(Workload(graph.build().map_err(raised)?.into())))
    }

    #[staticmethod]
    fn of_trace(trace: &Trace) -> Workload {
        Workload(trace.0.clone().into())
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    fn epoch(&self, epoch: u64) -> Workload {
        Workload(self.0.clone().epoch(epoch))
    }
}
