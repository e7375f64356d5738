//! `tickmesh schema`

use super::{Status, output};
use crate::analysis::study::bench::{Baseline, Suite};
use crate::error::Result;
use crate::{formats::scenario, model, trace};

/// Print the JSON Schema of one of tickmesh's file formats
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickmesh schema scenario > scenario.schema.json")]
pub(super) struct Args {
    #[arg(value_enum, default_value = "scenario")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Scenario,
    Model,
    Trace,
    Suite,
    Baseline,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        output::print_json(&match self.format {
            Format::Scenario => scenario::file::schema(),
            Format::Model => model::schema(),
            Format::Trace => trace::schema(),
            Format::Suite => schemars::schema_for!(Suite).to_value(),
            Format::Baseline => schemars::schema_for!(Baseline).to_value(),
        })?;
        Ok(Status::Fine)
    }
}
