//! `tickmesh compare`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::input::{self, Setup};
use super::study::{self, Answer, Runs};
use super::{Status, output};
use crate::analysis::study::compare::{Case, Criteria, Finding};
use crate::analysis::study::{Metric, Sample, Setting};
use crate::error::{Error, Result};
use crate::report::{self, Page, Panel, View};
use crate::sim::policy::Policies;
use crate::trace::Trace;

const EXAMPLES: &str = "\
A setting is model=MODEL, policy=POLICY, a model key or a parameter, with its value.

Examples:
  tickmesh compare qwen3-decode -p layers=2 -b policy=critical-path -o both.png
  tickmesh compare bgemm layered-dag -a model=a2a3 -b model=a5
  tickmesh compare dfx_outputs/ -b runtime.schedulers=4 -b runtime.pending_slot=false
  tickmesh compare before.trace after.trace";

/// Tell whether a change is faster, across paired seeds, or compare two recorded runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Workloads to run on both sides; or two traces or captures, with no settings, to compare as recorded
    #[arg(required = true, value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// A setting for the first side alone
    #[arg(short = 'a', long, value_name = "KEY=VALUE")]
    before: Vec<Setting>,
    /// A setting for the second side alone
    #[arg(short = 'b', long, value_name = "KEY=VALUE")]
    after: Vec<Setting>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    runs: Runs,
    /// Gives the second side other seeds than the first, as separate runs on a chip would have
    #[arg(long)]
    unpaired: bool,
    /// What to compare
    #[arg(long, value_enum, default_value = "latency")]
    metric: Metric,
    /// The smallest change that is called faster or slower
    #[arg(long, value_name = "PERCENT", default_value = "0.5", value_parser = study::percent)]
    threshold: f64,
    /// Writes the tables (.md, .json), or one workload's two swimlanes on one axis (.svg, .png, .html)
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

/// The cases, and each side's title and a trace of it to draw.
type Compared = (Vec<Case>, [String; 2], Vec<Trace>);

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        let (tables, pictures): (Vec<_>, Vec<_>) = self.outputs.iter().partition(|path| Answer::takes(path));
        tables.iter().try_for_each(|path| Answer::check(path))?;
        pictures.iter().try_for_each(|path| self.check_picture(path))?;
        let (cases, titles, traces) = if self.is_recorded() {
            self.recorded()?
        } else {
            self.simulated(policies, !pictures.is_empty())?
        };
        let panels: Vec<_> =
            titles.iter().zip(&traces).map(|(title, trace)| Panel { title, trace }).collect();
        let answer = self.answer(&cases, &titles);
        tables.iter().try_for_each(|path| answer.write(path))?;
        let failed = cases.iter().any(|case| !case.diagnostics().is_empty());
        let view = View { summary: answer.page.terminal(), failed, compared: true, ..View::default() };
        pictures.iter().try_for_each(|path| report::write(path, &panels, &view))?;
        answer.print(self.json)?;
        Ok(Status::failed_if(failed))
    }

    fn is_recorded(&self) -> bool {
        let are_recordings = self.workloads.len() == 2
            && self.workloads.iter().all(|name| input::is_recording(Path::new(name)));
        are_recordings && self.before.is_empty() && self.after.is_empty()
    }

    fn check_picture(&self, path: &Path) -> Result<()> {
        if !["svg", "png", "html"].iter().any(|extension| study::has_extension(path, extension)) {
            Err(Error::new(path.display(), "a comparison is written as .md, .json, .svg, .png or .html"))
        } else if self.workloads.len() > 1 && !self.is_recorded() {
            Err(Error::new(path.display(), "a picture shows one workload, and several are given"))
        } else {
            report::check_folder(path)
        }
    }

    fn criteria(&self) -> Criteria {
        Criteria { metric: self.metric, threshold: self.threshold }
    }

    fn recorded(&self) -> Result<Compared> {
        if self.setup.model.is_some()
            || !self.setup.params.is_empty()
            || self.setup.overrides().next().is_some()
        {
            return Err(Error::new(
                "compare",
                "recorded runs take no model or parameters; to replay them, give each side's with -a and -b",
            ));
        }
        let titles = [0, 1].map(|side| self.workloads[side].clone());
        let [before, after] = titles.each_ref().map(|path| input::traces(Path::new(path)));
        let (mut before, mut after) = (before?, after?);
        let case = Case {
            name: before[0].name.clone(),
            finding: Finding::Compared(self.criteria().recorded(&before, &after)),
        };
        Ok((vec![case], titles, vec![before.swap_remove(0), after.swap_remove(0)]))
    }

    fn simulated(&self, policies: &Policies, draw: bool) -> Result<Compared> {
        if self.before.is_empty() && self.after.is_empty() && self.workloads.len() > 1 {
            return Err(Error::new(
                "compare",
                "say what differs with -a or -b; or give two traces, which `run -o FILE.trace` writes",
            ));
        }
        let first = self.runs.seeds();
        let seeds = [first, if self.unpaired { first.next() } else { first }];
        let mut sides = Vec::new();
        for workload in &self.workloads {
            let experiment = self.setup.experiment(workload, policies)?;
            sides.push([experiment.with(&self.before)?.prepare()?, experiment.with(&self.after)?.prepare()?]);
        }
        let bar = output::progress(2 * sides.len() as u64 * u64::from(first.count));
        let (mut cases, mut traces) = (Vec::new(), Vec::new());
        for pair in &sides {
            let mut samples = Vec::new();
            for ((prepared, seeds), side) in pair.iter().zip(seeds).zip(["before", "after"]) {
                let sample = Sample::explained(prepared, seeds, &|| bar.inc(1))?;
                samples.push(
                    sample.map_err(|found| found.into_iter().map(|found| found.with("side", side)).collect()),
                );
                if draw {
                    traces.extend(prepared.run(Some(seeds.first), true)?.trace);
                }
            }
            let compared = samples
                .into_iter()
                .collect::<Result<Vec<_>, _>>()
                .map(|both| self.criteria().paired(&both[0], &both[1]));
            cases.push(Case {
                name: pair[0].program.name.clone(),
                finding: compared.map_or_else(Finding::Failed, Finding::Compared),
            });
        }
        let title = |side: &str, settings: &[Setting]| {
            if settings.is_empty() {
                side.to_owned()
            } else {
                format!("{side} ({})", Setting::join(settings))
            }
        };
        Ok((cases, [title("before", &self.before), title("after", &self.after)], traces))
    }

    fn answer(&self, cases: &[Case], [before, after]: &[String; 2]) -> Answer {
        let seeds = (!self.is_recorded()).then(|| self.runs.seeds());
        let pairing = if self.unpaired { "unpaired" } else { "paired" };
        let over =
            seeds.map_or("as recorded".to_owned(), |seeds| format!("over {} {pairing} seeds", seeds.count));
        let mut page = Page::default();
        page.heading(format!(
            "Mean {} {over}, {before} against {after}",
            json!(self.metric).as_str().unwrap_or_default()
        ));
        page.cases(cases);
        for case in cases {
            match &case.finding {
                Finding::Compared(comparison) if cases.len() == 1 || comparison.moved().is_some() => {
                    page.components(&case.name, comparison);
                    if comparison.change.interval.is_none() {
                        page.text(
                            "One noisy run gives no interval. Record several on each side for a verdict.",
                        );
                    }
                }
                _ => {}
            }
        }
        let json = json!({
            "before": before,
            "after": after,
            "metric": self.metric,
            "threshold_percent": self.threshold,
            "seeds": seeds,
            "cases": cases.iter().map(Case::json).collect::<Value>(),
            "diagnostics": cases.iter().flat_map(Case::diagnostics).collect::<Vec<_>>(),
        });
        Answer { page, json }
    }
}
