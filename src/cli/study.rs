//! What the commands that run many simulations share.

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::input::Setup;
use super::output;
use crate::analysis::study::{Experiment, Replayed, Seeds};
use crate::error::{Error, Result};
use crate::io::write_whole;
use crate::model::Model;
use crate::report::{self, Page};
use crate::runtime::simpler::policy::Policies;
use crate::trace::Trace;

impl Setup {
    pub fn experiment(&self, workload: &str, policies: &Policies) -> Result<Experiment> {
        Ok(self.experiment_and_recording(workload, policies)?.0)
    }

    /// Also gives what a capture or a trace recorded, where the workload replays one.
    pub fn experiment_and_recording(
        &self,
        workload: &str,
        policies: &Policies,
    ) -> Result<(Experiment, Option<Trace>)> {
        let (scenario, recorded) = self.scenario(workload)?;
        let experiment = Experiment {
            scenario,
            replay: recorded.as_ref().map(Replayed::of),
            model: self.model.as_deref().map(Model::load).transpose()?,
            overrides: self.overrides().collect(),
            policies: policies.clone(),
        };
        Ok((experiment, recorded))
    }
}

/// The flags that choose seeds for a comparison.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct Runs {
    /// How many seeds each side runs
    #[arg(long, value_name = "N", default_value = "30", value_parser = clap::value_parser!(u32).range(2..=100_000))]
    runs: u32,
    /// The first seed
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
}

impl Runs {
    pub fn seeds(self) -> Seeds {
        Seeds { first: self.seed, count: self.runs }
    }
}

/// The flags that say where an [`Answer`] goes.
#[derive(clap::Args)]
pub(super) struct Tables {
    /// Writes the tables as Markdown (.md) or JSON (.json)
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,
}

impl Tables {
    pub fn check(&self) -> Result<()> {
        self.outputs.iter().try_for_each(|path| Answer::check(path))
    }

    pub fn write(&self, answer: &Answer) -> Result<()> {
        self.outputs.iter().try_for_each(|path| answer.write(path))
    }
}

/// `2` or `2%`.
pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=1000.0).contains(number))
        .ok_or("expected a percentage, as in `2` or `0.5%`")
}

/// For a search that cannot know its length.
pub(super) fn counter() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {pos} simulations")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    output::progress(0).with_style(style)
}

/// A result, for people and for programs.
pub(super) struct Answer {
    pub page: Page,
    pub json: Value,
}

impl Answer {
    pub fn takes(path: &Path) -> bool {
        has_extension(path, "md") || has_extension(path, "json")
    }

    /// Refuses what [`Answer::write`] would, before any time is spent.
    pub fn check(path: &Path) -> Result<()> {
        if Answer::takes(path) {
            report::check_folder(path)
        } else {
            Err(Error::new(path.display(), "the tables are written as .md or .json"))
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text =
            if has_extension(path, "md") { self.page.markdown() } else { format!("{:#}\n", self.json) };
        write_whole(path, |out| out.write_all(text.as_bytes()))
    }

    pub fn print(&self, json: bool) -> Result<()> {
        if json { output::print_json(&self.json) } else { output::print(&self.page.terminal()) }
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
