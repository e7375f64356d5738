//! `tickmesh compare`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::input::{self, Setup};
use super::study::{self, Answer, Runs};
use super::{Status, output};
use crate::analysis::study::compare::{Case, Comparison, Criteria, Finding};
use crate::analysis::study::{Metric, Sample, Setting};
use crate::error::{Error, Result};
use crate::report::{self, Page, Panel, View, terminal};
use crate::runtime::simpler::policy::Policies;
use crate::trace::{Diagnostic, Layout, Source, Trace};

const EXAMPLES: &str = "\
A setting is model=MODEL, policy=POLICY, a model key or a parameter, with its value.

Examples:
  tickmesh compare qwen3-decode -p layers=2 -b policy=critical-path -o both.png
  tickmesh compare bgemm layered-dag -a model=a2a3 -b model=a5
  tickmesh compare dfx_outputs/ -b runtime.schedulers=2 -b runtime.pending_slot=false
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
        let sample = |traces: &[Trace]| match traces.iter().find(|trace| trace.failed()) {
            Some(failed) => Err(failed.diagnostics.clone()),
            None => Ok(Sample::recorded(traces)),
        };
        let mut samples = [sample(&before), sample(&after)];
        // A chip's run moves for reasons of its own, so a simulation's scatter cannot stand in for it.
        if [&before, &after].iter().any(|traces| traces[0].origin.source != Source::Simulated) {
            samples.iter_mut().flatten().for_each(|sample| sample.scatter = None);
        }
        let setups = [&before[0], &after[0]].map(|trace| (trace.origin.model.as_str(), &trace.layout));
        let notes = [&before[0], &after[0]].map(|trace| trace.notes.clone());
        let case = compared(&before[0].name, samples, notes, setups, |a, b| self.criteria().unpaired(a, b));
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
            let sample = |side: usize| Sample::explained(&pair[side], seeds[side], &|| bar.inc(1));
            let samples = [sample(0)?, sample(1)?];
            for side in (0..2).filter(|_| draw) {
                // A side that fails is drawn with the seed that failed.
                let failure =
                    samples[side].as_ref().err().and_then(|found| found.first()?.detail("seed")?.as_u64());
                traces.extend(pair[side].run(Some(failure.unwrap_or(seeds[side].first)), true)?.trace);
            }
            let layouts = pair.each_ref().map(|prepared| prepared.model.layout(prepared.program.ranks));
            let setups = [0, 1].map(|side| (pair[side].model.name(), &layouts[side]));
            let notes = pair.each_ref().map(|prepared| prepared.notes.clone());
            cases.push(compared(&pair[0].program.name, samples, notes, setups, |a, b| {
                self.criteria().paired(a, b)
            }));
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
                            "One run a side gives no interval, and so no verdict. Record several on each side, or simulate both with -a and -b.",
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

/// One workload's case. `setups` are each side's model and layout.
fn compared(
    name: &str,
    samples: [Result<Sample, Vec<Diagnostic>>; 2],
    mut notes: [Vec<String>; 2],
    setups: [(&str, &Layout); 2],
    judge: impl Fn(&Sample, &Sample) -> Comparison,
) -> Case {
    let mut failures = Vec::new();
    for ((sample, notes), side) in samples.iter().zip(&mut notes).zip(["before", "after"]) {
        match sample {
            Ok(sample) => notes.extend(sample.notes()),
            Err(found) => failures.extend(found.iter().map(|found| found.clone().with("side", side))),
        }
    }
    let finding = match &samples {
        [Ok(before), Ok(after)] => Finding::Compared(judge(before, after)),
        _ => Finding::Failed(failures),
    };
    let mut case = Case::new(name, finding);
    let [before, after] = setups.map(|(model, layout)| format!("{model} with {}", terminal::device(layout)));
    case.notes.extend((before != after).then(|| format!("before is {before}, and after is {after}")));
    case.with_notes(notes)
}
