//! Telling whether a change is faster.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::answer::{Answer, has_extension, impl_result, is_table_path, write_tables};
use super::case::{self, Case};
use super::setup::{Setup, check_percent, comparison_seeds};
use super::trace::Trace;
use super::view::{Drawing, View};
use super::workload::{Workload, check_any};
use crate::analysis::explain;
use crate::analysis::study::compare::{self as study, Criteria, Finding};
use crate::analysis::study::uncertainty::{Robustness, Varied};
use crate::analysis::study::{Metric, Prepared, Sample, Seeds, Setting, VaryCosts};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::model::{RuntimeKind, SetUp};
use crate::report::{self, Page, Preface, terminal};
use crate::trace::{self, Diagnostic, Layout, Source, Summary};

/// What [`compare`] compares, and how it judges.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The model and the changes that both sides share.
    pub setup: Setup,
    /// The settings of the first side alone.
    pub before: Vec<Setting>,
    /// The settings of the second side alone.
    pub after: Vec<Setting>,
    /// How many seeds each side runs. The default is 30.
    pub runs: u32,
    /// The first seed.
    pub seed: u64,
    /// Gives the second side other seeds than the first, as separate runs on a chip would have.
    pub unpaired: bool,
    /// The time that is compared.
    pub metric: Metric,
    /// The smallest change that is called faster or slower. The default is 0.5.
    pub threshold_percent: f64,
    /// Whether the verdict is tried with other values for the costs that are not exactly known.
    pub vary_costs: VaryCosts,
    /// Keeps a trace of each side, which needs a single workload. A picture among the outputs implies this.
    pub trace: bool,
    /// The files to write, as [`Comparison::write`] does. Their paths are checked before the runs.
    pub outputs: Vec<PathBuf>,
}

impl Default for CompareOptions {
    fn default() -> CompareOptions {
        CompareOptions {
            setup: Setup::default(),
            before: Vec::new(),
            after: Vec::new(),
            runs: 30,
            seed: 0,
            unpaired: false,
            metric: Metric::Latency,
            threshold_percent: 0.5,
            vary_costs: VaryCosts::Auto,
            trace: false,
            outputs: Vec::new(),
        }
    }
}

/// What [`compare`] found. It has failed if a side of any case did; a slower side is no failure.
#[derive(Clone, Debug)]
pub struct Comparison {
    answer: Answer,
    page: Page,
    drawing: Drawing,
    cases: Vec<Case>,
}

impl_result!(Comparison);

impl Comparison {
    /// One case for each workload, or a single one for two workloads with no settings.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// A run of the first side and one of the second, if traces were kept.
    pub fn traces(&self) -> Option<[Trace; 2]> {
        let [(_, before), (_, after)] = &self.drawing.runs[..] else { return None };
        Some([Trace(Arc::clone(before)), Trace(Arc::clone(after))])
    }

    /// The tables as Markdown.
    pub fn markdown(&self) -> String {
        self.page.markdown()
    }

    /// Writes the tables (`.md`, `.json`), or both swimlanes on one axis (`.svg`, `.png`, `.html`).
    pub fn write(&self, path: impl AsRef<Path>, view: &View) -> Result<()> {
        self.write_path(path.as_ref(), view)
    }

    fn write_path(&self, path: &Path, view: &View) -> Result<()> {
        check_output(path)?;
        if is_table_path(path) {
            write_tables(path, &self.page, &self.answer.json)
        } else {
            self.drawing.write(path, view)
        }
    }
}

/// Runs each workload under two sets of settings and judges the difference, as `tickmesh compare` does.
///
/// With two workloads and no settings, it compares the second with the first: on paired seeds, or as they were
/// recorded if both are recordings.
pub fn compare(workloads: &[Workload], options: &CompareOptions) -> Result<Comparison> {
    check_any(workloads)?;
    check_percent("threshold_percent", options.threshold_percent)?;
    options.outputs.iter().try_for_each(|path| check_output(path))?;
    let sides = match workloads {
        [before, after] if before.is_recording() && after.is_recording() && !options.has_settings() => {
            recorded([before, after], options)?
        }
        _ => simulated(workloads, options)?,
    };
    options.setup.runner.control.begin("writing the files", None)?;
    let comparison = sides.describe(options);
    options.outputs.iter().try_for_each(|path| comparison.write_path(path, &View::default()))?;
    Ok(comparison)
}

fn check_output(path: &Path) -> Result<()> {
    if ["md", "json", "svg", "png", "html"].iter().any(|extension| has_extension(path, extension)) {
        return report::check_folder(path);
    }
    Err(Error::new(path.display(), "a comparison is written as .md, .json, .svg, .png or .html"))
}

impl CompareOptions {
    fn has_settings(&self) -> bool {
        !self.before.is_empty() || !self.after.is_empty()
    }

    fn criteria(&self) -> Criteria {
        Criteria { metric: self.metric, threshold: self.threshold_percent }
    }
}

/// What the runs of both sides gave.
struct Sides {
    cases: Vec<study::Case>,
    titles: [String; 2],
    /// A run of each side, or nothing if none is to be drawn.
    traces: Vec<Arc<trace::Trace>>,
    /// The first side's seeds. Recordings have none.
    seeds: Option<Seeds>,
    /// Whether a recording holds more runs than the one in `traces`.
    has_undrawn_recordings: bool,
}

/// One side of one case.
struct Side {
    /// What its runs measured, or why one of them failed.
    sample: Result<Sample, Vec<Diagnostic>>,
    notes: Vec<String>,
    /// Its model and its cores, in words.
    machine: String,
}

/// A run on streams uses no cores, and so has no `layout` to speak of.
fn machine(model: &str, layout: Option<&Layout>) -> String {
    layout
        .map_or(format!("{model} on streams"), |layout| format!("{model} with {}", terminal::device(layout)))
}

fn recorded(workloads: [&Workload; 2], options: &CompareOptions) -> Result<Sides> {
    let setup = &options.setup;
    let has_changes = !setup.params.is_empty() || !setup.overrides().is_empty() || !setup.times.is_empty();
    if setup.model.is_some() || has_changes {
        let cause = "recorded runs take no model, parameters or kernel times; to replay them, give each side's with -a and -b";
        return Err(Error::new("compare", cause));
    }
    let runs = [workloads[0].recorded_runs()?, workloads[1].recorded_runs()?];
    let lacks_submits = |run: &&Arc<trace::Trace>| !run.failed() && Summary::of(run).orchestration.is_none();
    if options.metric == Metric::Orchestration
        && let Some(run) = runs.iter().flat_map(|runs| runs.iter()).find(lacks_submits)
    {
        return Err(Error::new(
            &run.name,
            "it records no submits, so it has no orchestration time to compare",
        ));
    }
    // A chip's run varies for reasons of its own, so the scatter of a simulation cannot stand in for it.
    let are_simulated = runs.iter().all(|runs| runs[0].origin.source == Source::Simulated);
    let sides = runs.map(|runs| {
        let sample = match runs.iter().find(|run| run.failed()) {
            Some(failed) => Err(failed.diagnostics.clone()),
            None => {
                let sample = Sample::recorded(runs);
                Ok(if are_simulated { sample } else { Sample { scatter: None, ..sample } })
            }
        };
        Side {
            sample,
            notes: median_step(&runs[0]).into_iter().chain(runs[0].notes.clone()).collect(),
            machine: machine(
                &runs[0].origin.model,
                Some(&runs[0].layout).filter(|layout| layout.clusters > 0),
            ),
        }
    });
    Ok(Sides {
        cases: vec![judge(&runs[0][0].name, sides, &|before, after| {
            options.criteria().unpaired(before, after)
        })],
        titles: workloads.map(|workload| workload.given_as().to_owned()),
        traces: runs.iter().map(|runs| Arc::clone(&runs[0])).collect(),
        seeds: None,
        has_undrawn_recordings: runs.iter().any(|runs| runs.len() > 1),
    })
}

/// Two PyTorch traces may hold different numbers of steps, so their lengths alone can mislead.
fn median_step(run: &trace::Trace) -> Option<String> {
    let explanation = run.job.as_ref().map(|_| explain(run))?;
    let steps = counted(explanation.steps.len() as u64, "step");
    Some(format!("it has {steps}, and the median one takes {}", explanation.median_step()?))
}

fn simulated(workloads: &[Workload], options: &CompareOptions) -> Result<Sides> {
    let picture = options.outputs.iter().find(|path| !is_table_path(path));
    let keeps_traces = options.trace || picture.is_some();
    let is_one_pair = workloads.len() == 2 && !options.has_settings();
    if workloads.len() > 1 && keeps_traces && !is_one_pair {
        let place = picture.map_or("trace".to_owned(), |path| path.display().to_string());
        return Err(Error::new(place, "a picture shows one workload, and several are given"));
    }
    if workloads.len() > 2 && !options.has_settings() {
        let cause = "say what differs with -a or -b; or give only two workloads, to compare the second with the first";
        return Err(Error::new("compare", cause));
    }
    let first = comparison_seeds(options.seed, options.runs)?;
    let seeds = [first, if options.unpaired { first.next() } else { first }];
    // Every workload is checked before any is run.
    let mut pairs = Vec::new();
    for case in workloads.chunks(if is_one_pair { 2 } else { 1 }) {
        let before = case[0].experiment(&options.setup)?;
        let after =
            case.get(1).map_or_else(|| Ok(before.clone()), |other| other.experiment(&options.setup))?;
        pairs.push([before.with(&options.before)?.prepare()?, after.with(&options.after)?.prepare()?]);
    }
    options
        .setup
        .runner
        .control
        .begin("simulating", Some(2 * pairs.len() as u64 * u64::from(first.count)))?;
    let (mut cases, mut traces) = (Vec::new(), Vec::new());
    let mut paid = Vec::new();
    for pair in &pairs {
        let sides = [simulate_side(&pair[0], seeds[0])?, simulate_side(&pair[1], seeds[1])?];
        paid.push(sides.each_ref().map(|side| side.sample.as_ref().map(|sample| sample.paid.clone()).ok()));
        for index in (0..2).filter(|_| keeps_traces) {
            let seed = sides[index].failed_seed().unwrap_or(seeds[index].first);
            traces.extend(pair[index].run(Some(seed), true)?.trace.map(Arc::new));
        }
        cases.push(judge(&pair[0].program.name, sides, &|before, after| {
            options.criteria().paired(before, after)
        }));
    }
    options.setup.runner.control.begin("varying the costs", None)?;
    for ((case, pair), paid) in cases.iter_mut().zip(&pairs).zip(&paid) {
        if let (Finding::Compared(difference), [Some(before), Some(after)]) = (&mut case.finding, paid) {
            let question = options.criteria().question(difference, first, options.vary_costs);
            difference.robustness =
                question.answer([&Varied::new(&pair[0], before), &Varied::new(&pair[1], after)])?;
            case.notes.extend(Robustness::note(difference.robustness.as_ref(), options.vary_costs));
        }
    }
    let mut titles = [("before", &options.before), ("after", &options.after)].map(|(side, settings)| {
        if settings.is_empty() { side.to_owned() } else { format!("{side} ({})", Setting::join(settings)) }
    });
    if is_one_pair {
        titles = [0, 1].map(|side| workloads[side].given_as().to_owned());
    }
    Ok(Sides { cases, titles, traces, seeds: Some(first), has_undrawn_recordings: false })
}

fn simulate_side(prepared: &Prepared, seeds: Seeds) -> Result<Side> {
    let sample = Sample::explained(prepared, seeds)?;
    let borrowed = sample.iter().flat_map(|sample| &sample.borrowed);
    let mut notes: Vec<_> = prepared.notes.iter().chain(borrowed).cloned().collect();
    if prepared.footing.set_up == SetUp::Other {
        let note = "the capture is of another set-up than the model was fitted on, as under the PMU, so trust no \
                    verdict until `tickmesh calibrate` has fitted a model to it";
        notes.push(note.to_owned());
    }
    let model = &prepared.model;
    let layout = (model.runtime.kind != RuntimeKind::Streams).then(|| model.layout(prepared.program.ranks));
    Ok(Side { sample, notes, machine: machine(model.name(), layout.as_ref()) })
}

impl Side {
    /// The seed that failed, if one did. That is the run to draw.
    fn failed_seed(&self) -> Option<u64> {
        self.sample.as_ref().err()?.first()?.detail("seed")?.as_u64()
    }
}

/// Makes one workload's case. `method` compares the samples, if both sides finished.
fn judge(
    name: &str,
    mut sides: [Side; 2],
    method: &dyn Fn(&Sample, &Sample) -> study::Difference,
) -> study::Case {
    let mut failures = Vec::new();
    for (side, title) in sides.iter_mut().zip(["before", "after"]) {
        match &side.sample {
            Ok(sample) => side.notes.extend(sample.notes()),
            Err(found) => failures.extend(found.iter().map(|found| found.clone().with("side", title))),
        }
    }
    let [before, after] = sides;
    let finding = match (&before.sample, &after.sample) {
        (Ok(before), Ok(after)) => Finding::Compared(method(before, after)),
        _ => Finding::Failed(failures),
    };
    let mut case = study::Case::new(name, finding);
    if before.machine != after.machine {
        case.notes.push(format!("before is {}, and after is {}", before.machine, after.machine));
    }
    case.with_notes([before.notes, after.notes])
}

impl Sides {
    fn describe(self, options: &CompareOptions) -> Comparison {
        let (page, diagnostics) = (self.page(options), case::diagnostics(&self.cases));
        let json = json!({
            "before": self.titles[0],
            "after": self.titles[1],
            "metric": options.metric,
            "threshold_percent": options.threshold_percent,
            "seeds": self.seeds,
            "cases": self.cases.iter().map(study::Case::json).collect::<Value>(),
            "diagnostics": diagnostics,
        });
        let answer = Answer::new(page.terminal(), json, diagnostics);
        let preface = Preface { verdict: page.clone(), drawn: self.drawn(), ..Preface::default() };
        let drawing = Drawing {
            runs: self.titles.into_iter().zip(self.traces).collect(),
            summary: String::new(),
            preface,
        };
        Comparison { answer, page, drawing, cases: self.cases.iter().map(Case::of).collect() }
    }

    /// Says why the figures of the drawn runs are not the verdict's.
    fn drawn(&self) -> Option<String> {
        let is_judged = self.cases.iter().all(|case| case.difference().is_some());
        match self.seeds {
            Some(Seeds { count, .. }) if is_judged => Some(format!(
                "The verdict compares means over {count} seeds. The figures and lanes below are of each side's first \
                 seed alone, so they differ from those means."
            )),
            None if is_judged && self.has_undrawn_recordings => Some(
                "The verdict compares the means of all recorded runs. The figures and lanes below are of each side's \
                 first run alone."
                    .to_owned(),
            ),
            _ => None,
        }
    }

    fn page(&self, options: &CompareOptions) -> Page {
        let [before, after] = &self.titles;
        let metric = options.metric.name();
        let pairing = if options.unpaired { "unpaired" } else { "paired" };
        let over = self
            .seeds
            .map_or("as recorded".to_owned(), |seeds| format!("over {} {pairing} seeds", seeds.count));
        let mut page = Page::default();
        page.heading(format!("Mean {metric} {over}, {before} against {after}"));
        page.cases(&self.cases);
        for case in &self.cases {
            if let Finding::Compared(comparison) = &case.finding
                && (self.cases.len() == 1 || comparison.moved().is_some())
            {
                page.components(&case.name, comparison);
                if comparison.change.interval.is_none() {
                    page.text(
                        "One run a side gives no interval, and so no verdict. Record several on each side, or \
                         simulate both with -a and -b.",
                    );
                }
            }
        }
        page
    }
}
