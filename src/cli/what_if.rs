//! `tickmesh what-if`

use serde_json::json;

use super::Status;
use super::input::Setup;
use super::study::{self, Answer, Runs, Tables};
use crate::analysis::study::what_if::what_if;
use crate::analysis::study::{Experiment, Seeds};
use crate::error::Result;
use crate::report::Page;
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
Examples:
  tickmesh what-if qwen3-decode -p layers=2
  tickmesh what-if captures/*/ -o search.md";

/// Rank the policies and settings that would make a workload faster, and find their best combination
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Built-in scenarios' names, scenario files, or captures or traces to replay
    #[arg(required = true, value_name = "WORKLOAD")]
    workloads: Vec<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        self.tables.check()?;
        let experiments = self
            .workloads
            .iter()
            .map(|workload| self.setup.experiment(workload, policies))
            .collect::<Result<Vec<_>>>()?;
        let (seeds, bar) = (self.runs.seeds(), study::counter());
        let (mut page, mut cases, mut failures) = (Page::default(), Vec::new(), Vec::new());
        page.heading("What would make it faster");
        page.text(format!(
            "Predictions by tickmesh what-if: each change's effect on latency over {} paired seeds. The interval covers the noise, not the model's error.",
            seeds.count
        ));
        for experiment in &experiments {
            let (name, model) = (experiment.name(), experiment.prepare()?.model);
            match what_if(experiment, seeds, &|| bar.inc(1))? {
                Ok(found) => {
                    page.heading(format!("{name} on {}: {}", model.name(), found.latency));
                    page.what_if(&found);
                    cases.push(json!({ "name": name, "model": model.name(), "what_if": found.json() }));
                }
                Err(diagnostics) => {
                    page.heading(format!("{name} on {} fails as it stands", model.name()));
                    page.diagnostics(&diagnostics);
                    failures.extend(diagnostics.into_iter().map(|found| found.with("workload", name)));
                }
            }
        }
        drop(bar);
        let answer =
            Answer { page, json: json!({ "seeds": seeds, "cases": cases, "diagnostics": failures }) };
        self.tables.write(&answer)?;
        answer.print(self.tables.json)?;
        Ok(Status::failed_if(!failures.is_empty()))
    }
}

/// The list that another command appends to its own report. None if the workload fails.
pub(super) fn briefly(experiment: &Experiment, seed: Option<u64>) -> Result<Option<Answer>> {
    let (seeds, bar) = (Seeds { first: seed.unwrap_or(0), count: 10 }, study::counter());
    Ok(what_if(experiment, seeds, &|| bar.inc(1))?.ok().map(|found| {
        let mut page = Page::default();
        page.what_if(&found);
        Answer { page, json: found.json() }
    }))
}
