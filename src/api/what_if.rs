//! Ranking the changes that would make a workload faster.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::answer::{Answer, check_table_path, impl_result, write_tables};
use super::gains::{KernelGain, WriteChain};
use super::setup::{Setup, comparison_seeds};
use super::workload::{Workload, check_any};
use crate::analysis::explain;
use crate::analysis::study::priorities::priorities;
use crate::analysis::study::uncertainty::Robustness;
use crate::analysis::study::what_if as study;
use crate::analysis::study::{Experiment, Seeds, Setting, VaryCosts, Verdict};
use crate::error::Result;
use crate::model::{Model, RuntimeKind};
use crate::report::{self, Page};

/// How many seeds judge each change when the ranking is only an appendix to a run.
const BRIEF_RUNS: u32 = 10;

/// How [`what_if`] judges each change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WhatIfOptions {
    /// The model and the settings that each change starts from.
    pub setup: Setup,
    /// How many seeds judge each change. The default is 30.
    pub runs: u32,
    /// The first seed.
    pub seed: u64,
    /// Whether each helpful change is tried with other values for the costs that are not exactly known.
    pub vary_costs: VaryCosts,
    /// The files to write the tables to, as `.md` or `.json`.
    pub outputs: Vec<PathBuf>,
}

impl Default for WhatIfOptions {
    fn default() -> WhatIfOptions {
        WhatIfOptions {
            setup: Setup::default(),
            runs: 30,
            seed: 0,
            vary_costs: VaryCosts::Auto,
            outputs: Vec::new(),
        }
    }
}

/// What [`what_if`] found. It has failed if a workload fails with nothing changed.
#[derive(Clone, Debug)]
pub struct WhatIf {
    answer: Answer,
    page: Page,
    cases: Vec<WhatIfCase>,
}

/// The changes that were tried on one workload.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WhatIfCase {
    /// The workload's name.
    pub name: String,
    /// The mean latency with nothing changed.
    pub latency_ns: f64,
    /// Each change, the most helpful first.
    pub changes: Vec<Trial>,
    /// The best combination of the changes that are mere settings, if any of them helps.
    pub best: Option<Trial>,
    /// What each kernel would gain if it were 20% faster, the largest gain first.
    pub kernels: Vec<KernelGain>,
    /// The inferred edges that cost time by making tasks run one after another, the most costly first.
    pub write_chains: Vec<WriteChain>,
    /// The caveats that a reader of these figures must be given.
    pub notes: Vec<String>,
}

/// One change, and its simulated effect. A change that makes the workload fail has no figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// The change, in words.
    pub change: String,
    /// The settings that make it.
    pub set: Vec<Setting>,
    /// How it compares with no change.
    pub verdict: Option<Verdict>,
    /// The mean latency with it.
    pub latency_ns: Option<f64>,
    /// By how much it is slower.
    pub change_percent: Option<f64>,
    /// The 95% interval of that figure.
    pub interval_percent: Option<[f64; 2]>,
    /// Whether the verdict survives the uncertainty of the costs. It is none if that was not tried.
    pub robust: Option<bool>,
    /// The keys that were found to overturn the verdict, alone or together.
    pub rests_on: Vec<String>,
    /// The least and the greatest change that other values of the costs gave.
    pub varied_percent: Option<[f64; 2]>,
    /// The kind of the failure that it leads to, if it does.
    pub failure: Option<String>,
    /// Why the chip does not accept it, if it does not.
    pub beyond_chip: Option<String>,
}

impl_result!(WhatIf);

impl WhatIf {
    /// One case for each workload that finishes with nothing changed.
    pub fn cases(&self) -> &[WhatIfCase] {
        &self.cases
    }

    /// The tables as Markdown.
    pub fn markdown(&self) -> String {
        self.page.markdown()
    }
}

impl WhatIfCase {
    /// Ranks the workload's kernels too, and describes all that was tried on `page` and as JSON.
    fn complete(
        experiment: &Experiment,
        found: &study::WhatIf,
        seeds: Seeds,
        page: &mut Page,
    ) -> Result<(WhatIfCase, Value)> {
        let (priorities, mut json) = (priorities(experiment, seeds)?, found.json());
        page.what_if(found);
        page.priorities(&priorities);
        report::priorities::add_json(&mut json, &priorities);
        let case = WhatIfCase {
            name: experiment.name().to_owned(),
            latency_ns: found.latency.ns(),
            changes: found.trials.iter().map(Trial::of).collect(),
            best: found.best.as_ref().map(Trial::of),
            kernels: priorities.kernels.iter().map(KernelGain::of).collect(),
            write_chains: priorities.chains.iter().map(WriteChain::of).collect(),
            notes: [found.notes.clone(), priorities.notes].concat(),
        };
        Ok((case, json))
    }
}

impl Trial {
    fn of(trial @ study::Trial { idea, result }: &study::Trial) -> Trial {
        let effect = result.as_ref().ok();
        Trial {
            change: idea.name.clone(),
            set: idea.settings.clone(),
            verdict: effect.map(|effect| effect.verdict),
            latency_ns: effect.map(|effect| effect.after.ns()),
            change_percent: effect.map(|effect| effect.change.percent),
            interval_percent: effect.and_then(|effect| effect.change.interval),
            robust: trial.robustness().map(|found| found.is_robust),
            rests_on: trial.robustness().map(Robustness::rests_on).unwrap_or_default(),
            varied_percent: trial.robustness().map(|found| found.range),
            failure: result.as_ref().err().cloned(),
            beyond_chip: idea.beyond_chip.clone(),
        }
    }
}

/// Ranks the policies, settings and kernels that would make each workload faster, as `tickmesh what-if` does.
pub fn what_if(workloads: &[Workload], options: &WhatIfOptions) -> Result<WhatIf> {
    check_any(workloads)?;
    options.outputs.iter().try_for_each(|path| check_table_path(path))?;
    let seeds = comparison_seeds(options.seed, options.runs)?;
    let experiments =
        workloads.iter().map(|workload| workload.experiment(&options.setup)).collect::<Result<Vec<_>>>()?;
    let mut page = Page::default();
    page.heading("What would make it faster");
    page.text(format!(
        "Predictions by tickmesh what-if: each change's effect on latency over {} paired seeds, unless a note says \
         otherwise. The interval covers the noise. A verdict is robust if it also survives other values of the \
         uncertain costs.",
        seeds.count
    ));
    let (mut cases, mut objects, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for experiment in &experiments {
        options.setup.runner.control.begin("simulating each change", None)?;
        let (name, model) = (experiment.name(), experiment.resolved_model()?);
        match study::what_if(experiment, seeds, options.vary_costs)? {
            Ok(found) => {
                page.heading(format!("{name} on {}: {}", model.name(), found.latency));
                pace(experiment, &model)?.into_iter().for_each(|sentence| page.text(sentence));
                let (case, json) = WhatIfCase::complete(experiment, &found, seeds, &mut page)?;
                objects.push(json!({ "name": name, "model": model.name(), "what_if": json }));
                cases.push(case);
            }
            Err(diagnostics) => {
                page.heading(format!("{name} on {} fails as it stands", model.name()));
                page.diagnostics(&diagnostics);
                failures.extend(diagnostics.into_iter().map(|found| found.with("workload", name)));
            }
        }
    }
    let json = json!({ "seeds": seeds, "cases": objects, "diagnostics": failures });
    options.outputs.iter().try_for_each(|path| write_tables(path, &page, &json))?;
    Ok(WhatIf { answer: Answer::new(page.terminal(), json, failures), page, cases })
}

/// What sets the pace of a stream workload with nothing changed.
fn pace(experiment: &Experiment, model: &Model) -> Result<Option<String>> {
    if model.runtime.kind != RuntimeKind::Streams {
        return Ok(None);
    }
    let trace = experiment.prepare()?.partly_traced(0)?.trace;
    Ok(trace.and_then(|trace| report::pace::sentence(&explain(&trace))))
}

/// The ranking that a run appends to its own report.
pub(super) struct Ranking {
    pub case: WhatIfCase,
    pub text: String,
    pub json: Value,
}

/// Ranks the changes over a few seeds. It gives nothing if one of those seeds fails with nothing changed.
pub(super) fn briefly(
    experiment: &Experiment,
    seed: Option<u64>,
    vary: VaryCosts,
) -> Result<Option<Ranking>> {
    experiment.runner.control.begin("simulating each change", None)?;
    let seeds = Seeds { first: seed.unwrap_or(0), count: BRIEF_RUNS };
    let Ok(found) = study::what_if(experiment, seeds, vary)? else { return Ok(None) };
    let mut page = Page::default();
    let (case, json) = WhatIfCase::complete(experiment, &found, seeds, &mut page)?;
    Ok(Some(Ranking { case, text: page.terminal(), json }))
}
