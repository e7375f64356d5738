//! `tickmesh schema`

use super::output::Reply;
use crate::FileFormat;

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
    pub fn run(self) -> Reply {
        let schema = crate::schema(match self.format {
            Format::Scenario => FileFormat::Scenario,
            Format::Model => FileFormat::Model,
            Format::Trace => FileFormat::Trace,
            Format::Suite => FileFormat::Suite,
            Format::Baseline => FileFormat::Baseline,
        });
        Reply::text(format!("{schema:#}\n"))
    }
}
