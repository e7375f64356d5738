//! Which kernel to work on: what each would gain if it were faster, by simulation on paired seeds.
//!
//! The critical path cannot tell. A kernel that is off it may hold the cores that the path waits for, and one
//! that is on it may have another path close behind.

use std::sync::Mutex;

use super::change::log_deviation;
use super::gain::{Gain, Reference};
use super::{Experiment, Setting, bandwidth};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::Result;
use crate::sim::{self, Options, map_in_parallel};
use crate::workload::Program;
use crate::workload::edit::{Edit, listed};

/// The time of a kernel that is 20% faster.
const FASTER: f64 = 0.8;

/// The simulated steps that the ranking may take for each seed that was asked for. With 30 seeds that is
/// about twenty seconds of one core.
const STEPS_PER_SEED: u64 = 5_000_000;
/// Whatever the budget, each kernel gets this many seeds, and this many kernels can get them all.
const FEWEST_SEEDS: usize = 2;
const FINALISTS: usize = 8;

pub(crate) struct KernelGain {
    pub name: String,
    pub tasks: u64,
    pub gain: Gain,
    /// The edit that was tried.
    pub setting: Setting,
}

/// A kernel, and the runs that it has had so far.
struct Candidate {
    kernel: u32,
    tasks: u64,
    /// The position of its first seed. The kernels start on different seeds, so that one lucky run with no
    /// change does not count against them all.
    first: usize,
    /// The latency on each seed from there, or none if that run failed.
    latencies: Vec<Option<Time>>,
}

/// Every kernel that has a task, the largest gain first, and the caveats of that list.
pub(super) fn rank(experiment: &Experiment, reference: &Reference) -> Result<(Vec<KernelGain>, Vec<String>)> {
    let (program, seeds) = (&reference.prepared.program, reference.latencies.len());
    let proceed = || experiment.runner.control.check();
    let used = (0..).zip(program.survey(&proceed)?).filter(|(_, used)| used.tasks > 0);
    let mut candidates: Vec<Candidate> = (0..)
        .zip(used)
        .map(|(nth, (kernel, used))| Candidate {
            kernel,
            tasks: used.tasks,
            first: nth * FEWEST_SEEDS,
            latencies: Vec::new(),
        })
        .collect();
    let affordable = (STEPS_PER_SEED * seeds as u64 / reference.steps.max(1)) as usize;
    let mut runs_left = affordable.max(candidates.len() * FEWEST_SEEDS + FINALISTS * seeds);
    let trials = Trials { experiment, reference, programs: Mutex::default() };
    let at_first = if candidates.len() * seeds <= runs_left { seeds } else { FEWEST_SEEDS };
    let mut wanted: Vec<(usize, usize)> = (0..candidates.len()).map(|index| (index, at_first)).collect();
    while !wanted.is_empty() && runs_left > 0 {
        runs_left = runs_left.saturating_sub(trials.run(&mut candidates, &wanted)?);
        wanted = most_promising(&candidates, reference);
    }

    let name = |candidate: &Candidate| program.kernels[candidate.kernel as usize].name.as_str();
    let describe = |candidate: &Candidate| {
        Some(KernelGain {
            name: name(candidate).to_owned(),
            tasks: candidate.tasks,
            gain: candidate.gain(reference)?,
            setting: Setting::new(&Edit::key(name(candidate), "scale"), FASTER),
        })
    };
    let mut gains: Vec<KernelGain> = candidates.iter().filter_map(describe).collect();
    gains.sort_by(|a, b| b.gain.ns.total_cmp(&a.gain.ns).then_with(|| a.name.cmp(&b.name)));

    let mut notes = Vec::from_iter(bandwidth::free_bandwidth(
        "a faster kernel",
        program,
        &reference.prepared.model,
        &proceed,
    )?);
    let assumed =
        candidates.iter().filter(|candidate| program.kernels[candidate.kernel as usize].assumed).count();
    if assumed > 0 {
        notes
            .push(format!("the ranking rests on the assumed times of {}", counted(assumed as u64, "kernel")));
    }
    let failing = listed(candidates.iter().filter(|candidate| candidate.latencies.contains(&None)).map(name));
    if !failing.is_empty() {
        notes.push(format!("some runs do not finish with a faster {failing}, and the gains leave those out"));
    }
    Ok((gains, notes))
}

/// The kernels whose gain may be largest, each with twice as many seeds as it has had, up to all of them.
fn most_promising(candidates: &[Candidate], reference: &Reference) -> Vec<(usize, usize)> {
    let seeds = reference.latencies.len();
    // A few seeds say too little about their own noise, so that of the runs with no change stands in for it.
    let noise = reference.mean().ns() * log_deviation(&reference.latencies);
    let hope = |candidate: &Candidate| {
        Some(candidate.gain(reference)?.ns + noise / libm::sqrt(candidate.latencies.len() as f64))
    };
    let open = candidates.iter().enumerate().filter(|(_, candidate)| candidate.latencies.len() < seeds);
    let mut open: Vec<(usize, f64)> =
        open.filter_map(|(index, candidate)| Some((index, hope(candidate)?))).collect();
    open.sort_by(|a, b| b.1.total_cmp(&a.1));
    open.truncate(FINALISTS);
    open.into_iter().map(|(index, _)| (index, seeds.min(2 * candidates[index].latencies.len()))).collect()
}

impl Candidate {
    fn gain(&self, reference: &Reference) -> Option<Gain> {
        let runs =
            (self.first..).zip(&self.latencies).filter_map(|(position, &latency)| Some((position, latency?)));
        reference.gain(runs)
    }
}

/// Runs with one kernel faster.
struct Trials<'a> {
    experiment: &'a Experiment,
    reference: &'a Reference,
    /// The programs that no thread is using. Each is compiled and lowered once, and edited for each run.
    programs: Mutex<Vec<Program>>,
}

impl Trials<'_> {
    /// Gives each of the `wanted` candidates so many seeds in all, and returns how many runs that took.
    fn run(&self, candidates: &mut [Candidate], wanted: &[(usize, usize)]) -> Result<usize> {
        let missing = |&(index, seeds): &(usize, usize)| {
            (candidates[index].latencies.len()..seeds).map(move |nth| (index, nth))
        };
        let runs: Vec<(usize, usize)> = wanted.iter().flat_map(missing).collect();
        self.experiment.runner.control.extend(runs.len() as u64);
        let latencies = map_in_parallel(runs.len(), &|run| {
            let (index, nth) = runs[run];
            self.latency(candidates[index].kernel, self.reference.seed(candidates[index].first + nth))
        })?;
        for (&(index, _), latency) in runs.iter().zip(latencies) {
            candidates[index].latencies.push(latency);
        }
        Ok(runs.len())
    }

    fn latency(&self, kernel: u32, seed: u64) -> Result<Option<Time>> {
        let (prepared, idle) = (&self.reference.prepared, || self.programs.lock().expect("no holder panics"));
        let spare = idle().pop();
        let mut program = spare
            .map_or_else(|| self.experiment.edited_program(&prepared.model).map(|edited| edited.0), Ok)?;
        program.lower(&|| prepared.control().check())?;
        let options = Options { skip_advice: true, ..prepared.options(Some(seed)) };
        let outcome = program
            .with_kernel_scaled(kernel, FASTER, |program| sim::run(program, &prepared.model, &options))?;
        idle().push(program);
        prepared.control().advance();
        Ok((!outcome.failed()).then_some(outcome.summary.latency))
    }
}
