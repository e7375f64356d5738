//! The tasks of a Python `Graph`. They are kept here, as an object for each would be most of the time that a large
//! graph takes: to make it, to read it back, and for the garbage collector to visit it again and again.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::error::bad_input;

/// One task's values, as they were given. They are those of JSON and never change, so they can form no cycle.
pub(crate) struct Row {
    /// A step that is no submit has no kernel.
    pub kernel: Option<usize>,
    pub time: Py<PyAny>,
    pub blocks: Py<PyAny>,
    pub place: Py<PyString>,
    other_keys: Py<PyAny>,
    /// Its part of the table's `producers`.
    after: Range<usize>,
}

/// A graph's tasks, numbered in the order in which they were added.
#[pyclass(module = "tickmesh._native")]
#[derive(Default)]
pub(crate) struct TaskTable {
    pub rows: Vec<Row>,
    /// The `after` of every task, end to end.
    #[pyo3(get)]
    producers: Vec<usize>,
}

/// A step of a program, for later ones to name in `after`, `wait` or `retain`.
#[pyclass(frozen, module = "tickmesh")]
pub(crate) struct Task {
    table: Py<TaskTable>,
    number: usize,
}

impl TaskTable {
    pub fn after(&self, row: &Row) -> &[usize] {
        &self.producers[row.after.clone()]
    }
}

#[pymethods]
impl TaskTable {
    #[new]
    fn new() -> TaskTable {
        TaskTable::default()
    }

    fn __len__(&self) -> usize {
        self.rows.len()
    }

    /// The number of one of its own tasks. Anything else is refused at `place`.
    fn number(table: &Bound<Self>, task: &Bound<PyAny>, place: &Bound<PyString>) -> PyResult<usize> {
        match task.cast_exact::<Task>().map(Bound::get) {
            Ok(own) if own.table.is(table) => Ok(own.number),
            _ => Err(bad_input(
                place,
                format!("expected tasks of this graph, which `submit` returns, and not {task:?}"),
            )),
        }
    }

    /// Adds a task, and appends its number to `steps`.
    #[expect(clippy::too_many_arguments, reason = "an object that held them would cost as much as the call")]
    fn add(
        table: &Bound<Self>,
        steps: &Bound<PyList>,
        kernel: Option<usize>,
        time: Py<PyAny>,
        blocks: Py<PyAny>,
        after: &Bound<PyList>,
        other_keys: Py<PyAny>,
        place: Bound<PyString>,
    ) -> PyResult<Task> {
        let mut producers = Vec::with_capacity(after.len());
        for task in after {
            producers.push(TaskTable::number(table, &task, &place)?);
        }
        let mut own = table.borrow_mut();
        let (number, start) = (own.rows.len(), own.producers.len());
        own.producers.extend(producers);
        let after = start..own.producers.len();
        own.rows.push(Row { kernel, time, blocks, place: place.unbind(), other_keys, after });
        steps.append(number)?;
        Ok(Task { table: table.clone().unbind(), number })
    }

    /// What `add` was given for a task, with numbers in `after`.
    fn row<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyAny>> {
        let row @ Row { kernel, time, blocks, other_keys, place, .. } = &self.rows[number];
        Ok((kernel, time, blocks, self.after(row), other_keys, place).into_pyobject(py)?.into_any())
    }

    fn __deepcopy__(&self, memo: &Bound<PyAny>) -> TaskTable {
        let py = memo.py();
        let copy = |row: &Row| Row {
            kernel: row.kernel,
            time: row.time.clone_ref(py),
            blocks: row.blocks.clone_ref(py),
            place: row.place.clone_ref(py),
            other_keys: row.other_keys.clone_ref(py),
            after: row.after.clone(),
        };
        TaskTable { rows: self.rows.iter().map(copy).collect(), producers: self.producers.clone() }
    }
}

#[pymethods]
impl Task {
    /// The line that errors and diagnostics give for it, as `file:line`.
    #[getter]
    fn place(&self, py: Python) -> Py<PyString> {
        self.table.borrow(py).rows[self.number].place.clone_ref(py)
    }

    #[setter]
    fn set_place(&self, py: Python, place: Py<PyString>) {
        self.table.borrow_mut(py).rows[self.number].place = place;
    }

    fn __repr__(&self, py: Python) -> String {
        format!("<tickmesh.Task {} from {}>", self.number, self.place(py))
    }

    /// The same task in the copy of its graph.
    fn __deepcopy__(&self, memo: &Bound<PyAny>) -> PyResult<Task> {
        let table = memo.py().import("copy")?.call_method1("deepcopy", (&self.table, memo))?;
        Ok(Task { table: table.cast_into::<TaskTable>()?.unbind(), number: self.number })
    }
}
