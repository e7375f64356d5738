//! The JSON Schemas of tickmesh's own file formats.

use crate::analysis::study::bench::{Baseline, Suite};
use crate::{formats::scenario, model, trace};

/// One of tickmesh's own file formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// A workload.
    Scenario,
    /// A chip, its runtime and their costs.
    Model,
    /// The record of a run.
    Trace,
    /// The cases that [`bench`](crate::bench()) runs.
    Suite,
    /// The saved results of a suite.
    Baseline,
}

/// Gives the JSON Schema of a file format, as `tickmesh schema` does.
pub fn schema(format: FileFormat) -> serde_json::Value {
    match format {
        FileFormat::Scenario => scenario::file::schema(),
        FileFormat::Model => model::schema(),
        FileFormat::Trace => trace::schema(),
        FileFormat::Suite => schemars::schema_for!(Suite).to_value(),
        FileFormat::Baseline => schemars::schema_for!(Baseline).to_value(),
    }
}
