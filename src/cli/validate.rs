//! `tickmesh validate`

use std::path::PathBuf;

use super::{Status, input, output};
use crate::analysis::validate;
use crate::error::Result;
use crate::model::{Model, Override};
use crate::report::{Page, accuracy, terminal};
use crate::trace::Diagnostic;

/// Replay recorded runs blind, and compare each prediction with what was measured
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickmesh validate run1/ run2/ --model mine.json -o starts.png")]
pub(super) struct Args {
    /// Captures, or .trace files
    #[arg(required = true)]
    traces: Vec<PathBuf>,
    /// A built-in model's name, or a model file [default: each run's own chip]
    #[arg(long, short, value_name = "MODEL")]
    model: Option<String>,
    /// Changes one model key
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = input::assignment)]
    sets: Vec<(String, String)>,
    /// How many seeds give the median and its range; 1 runs with no noise [default: 11 to 101, by size]
    #[arg(long, value_name = "N",  value_parser = clap::value_parser!(u64).range(1..=100_000))]
    runs: Option<u64>,
    /// Draws each task's predicted start against its measured one: .svg or .png
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.outputs.iter().try_for_each(|path| accuracy::check_path(path))?;
        let overrides: Vec<_> = self.sets.iter().map(|(key, value)| Override::flag(key, value)).collect();
        let traces = input::all_traces(&self.traces)?;
        let bar = output::progress(traces.iter().map(|trace| validate::simulations(trace, self.runs)).sum());
        let mut cases = Vec::new();
        for trace in &traces {
            let model = Model::load(self.model.as_deref().unwrap_or(input::own_model(trace)))?;
            cases.push(validate::validate(trace, &model, &overrides, self.runs, &|| bar.inc(1))?);
        }
        drop(bar);
        self.outputs.iter().try_for_each(|path| accuracy::write(path, &cases))?;
        let diagnostics: Vec<_> = cases.iter().flat_map(|case| case.diagnostics.clone()).collect();
        if self.json {
            output::print_json(&accuracy::json(&cases))?;
        } else {
            let mut page = Page::default();
            page.validations(&cases);
            page.partings(&cases);
            page.validation_notes(&cases);
            self.outputs.iter().for_each(|path| page.text(format!("wrote {}", path.display())));
            output::print(&(page.terminal() + &terminal::diagnostics(&diagnostics)))?;
        }
        Ok(Status::failed_if(diagnostics.iter().any(Diagnostic::is_error)))
    }
}
