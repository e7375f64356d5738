//! Which kernel to work on: what each would gain if it were faster, by simulation on paired seeds.
//!
//! The critical path cannot tell. A kernel that is off it may hold the cores that the path waits for, and one
//! that is on it may have another path close behind.

use std::sync::Mutex;

use super::gain::{Gain, Reference};
use super::{Experiment, Seeds, Setting, bandwidth, holders};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::error::Result;
use crate::sim::{self, Options, map_in_parallel};
use crate::workload::Program;
use crate::workload::edit::{Edit, listed};

/// The time of a kernel that is 20% faster.
const FASTER: f64 = 0.8;

/// The simulated steps that the ranking may take for each seed that was asked for. With 30 seeds that is
/// some ten seconds of one core.
const STEPS_PER_SEED: u64 = 2_000_000;
/// Whatever the budget, this many kernels are simulated, on at least this many seeds.
const FEWEST_KERNELS: usize = 12;
const FIRST_SEEDS: usize = 10;
/// How many traced runs choose those kernels.
const TRACED_RUNS: u32 = 6;

pub(crate) struct KernelGain {
    pub name: String,
    pub tasks: u64,
    pub gain: Gain,
    /// The edit that makes it faster.
    pub setting: Setting,
}

/// A kernel, and what is known of it so far.
struct Candidate<'a> {
    kernel: u32,
    name: &'a str,
    tasks: u64,
    /// The nanoseconds that it would save if the schedule kept its order.
    estimate: f64,
    /// The latency on each seed from the first, or none if that run failed.
    latencies: Vec<Option<Time>>,
}

/// Every kernel that has a task, the largest gain first, and the caveats of that list.
pub(super) fn rank(experiment: &Experiment, reference: &Reference) -> Result<(Vec<KernelGain>, Vec<String>)> {
    let runs = STEPS_PER_SEED * u64::from(reference.seeds.count) / reference.steps.max(1);
    rank_within(runs as usize, experiment, reference)
}

fn rank_within(
    runs: usize,
    experiment: &Experiment,
    reference: &Reference,
) -> Result<(Vec<KernelGain>, Vec<String>)> {
    let (program, proceed) = (&reference.prepared.program, || experiment.runner.control.check());
    let used = (0..).zip(&program.kernels).zip(program.survey(&proceed)?).filter(|(_, used)| used.tasks > 0);
    let mut candidates: Vec<Candidate> = used
        .map(|((kernel, own), used)| Candidate {
            kernel,
            name: &own.name,
            tasks: used.tasks,
            estimate: 0.0,
            latencies: Vec::new(),
        })
        .collect();
    Trials { experiment, reference, programs: Mutex::default() }.within_budget(runs, &mut candidates)?;

    // The simulated kernels show how much of an estimate comes true.
    let both =
        candidates.iter().filter_map(|candidate| Some((candidate.gain(reference)?.ns, candidate.estimate)));
    let (simulated, estimated) = both.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    let share = (simulated / estimated.max(1.0)).clamp(0.0, 1.0);
    let describe = |candidate: &Candidate| KernelGain {
        name: candidate.name.to_owned(),
        tasks: candidate.tasks,
        gain: candidate.gain(reference).unwrap_or(Gain::estimated(share * candidate.estimate)),
        setting: Setting::new(&Edit::key(candidate.name, "scale"), FASTER),
    };
    let mut gains: Vec<KernelGain> = candidates.iter().map(describe).collect();
    gains.sort_by(|a, b| b.gain.ns.total_cmp(&a.gain.ns).then_with(|| a.name.cmp(&b.name)));

    let free = bandwidth::free_bandwidth("a faster kernel", program, &reference.prepared.model, &proceed)?;
    Ok((gains, free.into_iter().chain(caveats(&candidates, program)).collect()))
}

fn caveats(candidates: &[Candidate], program: &Program) -> Vec<String> {
    let count = |test: &dyn Fn(&Candidate) -> bool| candidates.iter().filter(|own| test(own)).count() as u64;
    let mut notes = Vec::new();
    let assumed = count(&|candidate| program.kernels[candidate.kernel as usize].assumed);
    if assumed > 0 {
        notes.push(format!("the ranking rests on the assumed times of {}", counted(assumed, "kernel")));
    }
    let estimated = count(&|candidate| candidate.latencies.is_empty());
    if estimated > 0 {
        notes.push(format!(
            "the workload is long, so the gains of {} are estimated from how long each holds up the critical path \
             or its cores, and only the {} that do so longest were simulated",
            counted(estimated, "kernel"),
            candidates.len() as u64 - estimated
        ));
    }
    let failing = listed(candidates.iter().filter(|own| own.latencies.contains(&None)).map(|own| own.name));
    if !failing.is_empty() {
        notes.push(format!("some runs do not finish with a faster {failing}, and the gains leave those out"));
    }
    notes
}

impl Candidate<'_> {
    fn gain(&self, reference: &Reference) -> Option<Gain> {
        reference.gain(
            self.latencies.iter().enumerate().filter_map(|(position, &latency)| Some((position, latency?))),
        )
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
    /// Runs every kernel on every seed, if the budget allows. Otherwise two thirds of it go to a few seeds of the
    /// kernels with the largest estimates, and the rest to the best of those. A seed or two for every kernel would
    /// rank only noise.
    fn within_budget(&self, runs: usize, candidates: &mut [Candidate]) -> Result<()> {
        let Reference { prepared, seeds, .. } = self.reference;
        let (all, first) = (seeds.count as usize, FIRST_SEEDS.min(seeds.count as usize));
        let budget = runs.max(FEWEST_KERNELS * first * 3 / 2);
        if candidates.len() * all <= budget {
            return self.run(candidates, all);
        }
        let held = holders::mean_times(prepared, Seeds { count: seeds.count.min(TRACED_RUNS), ..*seeds })?;
        for candidate in candidates.iter_mut() {
            candidate.estimate = (1.0 - FASTER) * held.get(candidate.name).unwrap_or(&0.0);
        }
        candidates.sort_by(|a, b| b.estimate.total_cmp(&a.estimate));
        let count = candidates.len().min(budget * 2 / 3 / first);
        let chosen = &mut candidates[..count];
        self.run(chosen, first)?;
        let gain = |candidate: &Candidate| candidate.gain(self.reference).map_or(0.0, |gain| gain.ns);
        chosen.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        let best = (budget - count * first).checked_div(all - first).unwrap_or(0);
        self.run(&mut chosen[..best.min(count)], all)
    }

    /// Runs each candidate on those of the first `seeds` that it lacks.
    fn run(&self, candidates: &mut [Candidate], seeds: usize) -> Result<()> {
        let missing = |(index, own): (usize, &Candidate)| {
            (own.latencies.len()..seeds).map(move |position| (index, position))
        };
        let runs: Vec<(usize, usize)> = candidates.iter().enumerate().flat_map(missing).collect();
        self.experiment.runner.control.extend(runs.len() as u64);
        let latencies = map_in_parallel(runs.len(), &|run| {
            let (index, position) = runs[run];
            self.latency(candidates[index].kernel, self.reference.seeds.first.wrapping_add(position as u64))
        })?;
        runs.iter()
            .zip(latencies)
            .for_each(|(&(index, _), latency)| candidates[index].latencies.push(latency));
        Ok(())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::formats::scenario::Scenario;
    use crate::model::Model;

    #[test]
    fn on_a_small_budget_a_holder_of_cores_is_simulated_and_the_lesser_kernels_are_estimated() {
        // `hog` keeps the only cube core from a chain whose kernel n takes n microseconds.
        let (mut kernels, mut program) =
            (json!({"hog": {"on": "aic", "time": "1ms"}}), vec![json!({"submit": "hog"})]);
        for n in 1..=30 {
            kernels[format!("k{n}")] = json!({"on": "aic", "time": format!("{n}us")});
            program.push(json!({"submit": format!("k{n}"), "id": "last", "after": "last?"}));
        }
        let set = json!({"cores.clusters": 1, "noise.kernel": 0});
        let file = json!({"version": 1, "set": set, "kernels": kernels, "program": program});
        let experiment = Experiment {
            source: Scenario::parse("chain", &file.to_string()).unwrap().into(),
            replay: None,
            times: Default::default(),
            model: Some(Model::load("ideal").unwrap()),
            overrides: Vec::new(),
            runner: Default::default(),
        };
        let reference =
            Reference::new(experiment.prepare().unwrap(), Seeds { first: 0, count: 12 }).unwrap().unwrap();
        let (gains, notes) = rank_within(0, &experiment, &reference).unwrap();

        let times = [1000].into_iter().chain((1..=30).rev());
        for (position, (found, us)) in gains.iter().zip(times).enumerate() {
            assert!((found.gain.ns / (200.0 * f64::from(us)) - 1.0).abs() < 0.01, "{}", found.name);
            assert_eq!(found.gain.seeds, if position < FEWEST_KERNELS { 12 } else { 0 }, "{}", found.name);
        }
        assert!(gains.len() == 31 && notes.concat().contains("19 kernels are estimated"));
    }
}
