//! `tickmesh run`

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Status;
use super::activity::Activity;
use super::dump::Dumps;
use super::input::Setup;
use super::output::{self, Files};
use crate::analysis::study::variation::{FEWEST_RUNS, Variation};
use crate::error::Result;
use crate::formats::waitcnt::Schedule;
use crate::report::prediction::Prediction;
use crate::report::{Panel, explanation, json, terminal};
use crate::runtime::simpler::policy::Policies;
use crate::sim::{self, Options, Runs};

/// A larger run is explained only when asked, so that its memory stays flat.
const OUTLINE_RECORDS: usize = 100_000;

const EXAMPLES: &str = "\
Examples:
  tickmesh run bgemm -o lanes.png
  tickmesh run dfx_outputs/ -o lanes.svg --window 100us..250us
  tickmesh run paged-attention --set runtime.kind=host_build_graph --set rings.task_window=131072 --set rings.heap=4GiB
  tickmesh run graph.json -p groups=8 --model a5 --runs 30 --json";

/// Predict a workload's latency, and draw its swimlane
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture or trace to replay, or a TensileLite schedule
    workload: String,
    #[command(flatten)]
    setup: Setup,
    /// Adds the model's noise, drawn from this seed [default: no noise]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs this many seeds, and reports medians and the median run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: Option<u64>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    dumps: Dumps,
    /// Explains a run of any size, and adds overhead metrics, waiting times and ring use by scope
    #[arg(long)]
    explain: bool,
    /// Also ranks the changes that would make it faster, by simulating each
    #[arg(long)]
    what_if: bool,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        self.files.check()?;
        if let Some(schedule) = Schedule::open(Path::new(&self.workload))? {
            self.dumps.refuse("a wait-count schedule has no tensors")?;
            return super::schedule::run(&schedule, &self.setup, self.seed, &self.files, self.json);
        }
        let activity = Activity::new("reading the workload");
        let (experiment, recorded) = self.setup.experiment_and_recording(&self.workload, policies)?;
        let prepared = experiment.prepare()?;
        let (program, model) = (&prepared.program, &prepared.model);
        let count = self.runs.unwrap_or(1);
        let options = Options {
            trace: self.files.any(),
            outline: Some(if self.explain { usize::MAX } else { OUTLINE_RECORDS }),
            dump: self.dumps.tensors(program)?,
            progress: activity.progress(),
            ..prepared.options(self.seed.or((count > 1).then_some(0)))
        };
        activity.now("simulating");
        let done = AtomicU64::new(0);
        let tick = |count: u64| activity.now(format!("{} of {count} runs", 1 + done.fetch_add(1, Relaxed)));
        let mut runs = sim::repeat(program, model, &options, count, || tick(count))?;
        done.store(0, Relaxed);
        let variation = self
            .further_runs(&runs)
            .map(|count| Variation::measure(&prepared, count, &|| tick(count.into())))
            .transpose()?;
        if let Some(trace) = &mut runs.typical.trace {
            trace.scatter = variation.as_ref().and_then(Variation::scatter);
        }
        activity.now("explaining the run, and writing its files");
        let measured = recorded.as_ref().map(|trace| Panel { title: "measured", trace });
        let predicted = runs.typical.trace.as_ref().map(|trace| Panel { title: "predicted", trace });
        let panels: Vec<_> = measured.into_iter().chain(predicted).collect();
        let departures = if recorded.is_some() { experiment.departures()? } else { Vec::new() };
        let prediction = Prediction {
            name: recorded.as_ref().map_or(&program.name, |trace| &trace.name),
            model,
            runs: &runs,
            variation: variation.as_ref().filter(|_| count == 1),
            recorded: recorded.as_ref(),
            departures: &departures,
            setup_notes: &prepared.notes,
        };
        let summary = terminal::prediction(&prediction);
        let written = self.files.write(&panels, &summary, runs.typical.failed())?;
        let written = written + &self.dumps.write(program, &runs.typical.tensors)?;
        // After a failure the diagnosis is what matters, so it stays last.
        let is_small = predicted.is_some_and(|panel| panel.trace.rows.len() <= OUTLINE_RECORDS);
        let is_explained = self.explain || is_small && !runs.typical.failed();
        let explained = if is_explained { explanation::of(&panels) } else { Vec::new() };
        drop(activity);
        let is_asked = self.what_if && !runs.typical.failed();
        let what_if = if is_asked { super::what_if::briefly(&experiment, self.seed)? } else { None };
        if self.json {
            let mut object = json::prediction(&prediction);
            object["explanation"] = serde_json::json!(explained.last().map(|(_, predicted)| predicted));
            if let [(_, measured), _] = &explained[..] {
                object["measured_explanation"] = serde_json::json!(measured);
            }
            what_if.into_iter().for_each(|answer| object["what_if"] = answer.json);
            output::print_json(&object)?;
        } else {
            let what_if = what_if.map_or(String::new(), |answer| format!("\n{}", answer.page.terminal()));
            let explanation = match is_explained || runs.typical.failed() {
                true => explanation::terminal(&explained, self.explain),
                false => "\n  `--explain` gives the critical path of a run this large.\n".to_owned(),
            };
            output::print(&(summary + &explanation + &what_if + &written))?;
        }
        Ok(Status::failed_if(runs.typical.failed()))
    }

    /// How many more runs to take, to see how far this one's times can move.
    fn further_runs(&self, runs: &Runs) -> Option<u32> {
        // `compare` can judge a trace only with its scatter, so a trace gets one at any size.
        let for_trace = self.files.has_trace().then_some(FEWEST_RUNS);
        let is_wanted = (runs.count == 1 || for_trace.is_some()) && !runs.typical.failed();
        Variation::affordable_runs(&runs.typical).or(for_trace).filter(|_| is_wanted)
    }
}
