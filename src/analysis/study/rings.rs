//! The smallest rings that finish under every schedule, and the smallest that cost no time.

use serde_json::{Value, json};

use super::{Change, Experiment, Prepared, Seeds, Setting};
use crate::engine::Time;
use crate::error::{Error, Result};
use crate::model::{Capacity, Override};
use crate::sim::Outcome;
use crate::sim::sizing::{self, Release, Sizes};
use crate::trace::{Diagnostic, RINGS, RingLevel};

/// What the runtime lets its user choose for each ring.
const CHOSEN: [Capacity; 3] = [Capacity::TaskWindow, Capacity::Heap, Capacity::DepPool];

/// The noisy schedules that all sizes are tried on.
const SEEDS: Seeds = Seeds { first: 0, count: 10 };

/// With noise, a slowdown that is surely below this many percent counts as no slowdown.
const NEGLIGIBLE_PERCENT: f64 = 0.5;

/// Half of the 500 ms after which the real runtime gives up on a full ring.
const LONGEST_STALL: Time = Time::from_us(250_000);

/// Sizes that meet a goal together, and their latency with no noise.
pub(crate) struct Fit {
    pub sizes: Sizes,
    pub latency: Time,
}

pub(crate) struct RingSizes {
    /// The run with the largest rings that the chip accepts.
    pub unlimited: Outcome,
    /// The capacities that the workload says enough about to be sized.
    pub sized: Vec<Capacity>,
    pub finishing: Fit,
    pub free: Fit,
    /// Which capacities are not sized, and which assumptions the sizes need.
    pub notes: Vec<String>,
}

impl RingSizes {
    /// The values of `--set` that give a fit's sizes.
    pub fn settings(&self, fit: &Fit) -> Vec<Setting> {
        self.sized
            .iter()
            .map(|&capacity| Setting::new(capacity.key(), capacity.value(fit.sizes[capacity])))
            .collect()
    }

    /// Gives a fit as JSON, in which a capacity that is not sized is null.
    pub fn json(&self, fit: &Fit) -> Value {
        let settings: Vec<_> = self.settings(fit).iter().map(Setting::to_string).collect();
        let mut object = json!({ "latency_ns": fit.latency.ns(), "set": settings });
        for capacity in CHOSEN {
            object[capacity.name()] = json!(self.sized.contains(&capacity).then(|| fit.sizes[capacity]));
        }
        object
    }
}

/// How much of a capacity a ring's level takes.
pub(crate) fn amount_in(level: RingLevel, capacity: Capacity) -> u64 {
    match capacity {
        Capacity::TaskWindow => level.tasks.into(),
        Capacity::Heap => level.heap,
        _ => level.deps.into(),
    }
}

/// The latency with the largest rings that the chip accepts. It is none if the run then fails.
pub(crate) fn unlimited_latency(prepared: &Prepared, seed: Option<u64>) -> Result<Option<Time>> {
    let mut largest = Sizes::default();
    for capacity in CHOSEN {
        largest[capacity] = [*prepared.model.legal_sizes(capacity).end(); RINGS];
    }
    let outcome = Search { prepared, sized: &CHOSEN }.run(&largest, seed)?;
    Ok((!outcome.failed()).then_some(outcome.summary.latency))
}

/// Finds both sets of sizes. `tolerance` is the share of the latency that still counts as no cost. A
/// workload that fails whatever its rings gives its diagnostics.
pub(crate) fn size_rings(
    experiment: &Experiment,
    tolerance: f64,
) -> Result<Result<RingSizes, Vec<Diagnostic>>> {
    let prepared = experiment.prepare()?;
    prepared.model.require_simpler("sizing rings")?;
    if prepared.model.chip.fixed_scheduler == Some(true) {
        let cause = "this chip schedules its blocks in hardware, so it has no rings to size";
        return Err(Error::new(prepared.model.name(), cause));
    }
    prepared.lower()?;
    let release = if experiment.replay.is_some_and(|replay| !replay.has_scopes) {
        Release::WithShallowerTask
    } else {
        Release::WithScope
    };
    let needed = sizing::needs(&prepared.program, &prepared.model, release, u64::MAX)?.unwrap_or_default();
    let (sized, mut notes) = what_can_be_sized(experiment, &prepared, &needed);
    let search = Search { prepared: &prepared, sized: &sized };
    let (mut floor, mut largest) = (Sizes::default(), Sizes::default());
    for &capacity in &sized {
        let legal = prepared.model.legal_sizes(capacity);
        floor[capacity] = needed[capacity].map(|size| size.clamp(*legal.start(), *legal.end()));
        largest[capacity] = [*legal.end(); RINGS];
    }

    let unlimited = search.run(&largest, None)?;
    let noisy = SEEDS.map(|seed| search.run(&largest, Some(seed)))?;
    let all_runs = || [&unlimited].into_iter().chain(&noisy);
    if let Some(failed) = all_runs().find(|outcome| outcome.failure_on_chip().is_some()) {
        return Ok(Err(failed.diagnostics.clone()));
    }
    if all_runs()
        .flat_map(|outcome| &outcome.diagnostics)
        .any(|found| found.kind() == "tensor_outlives_scope")
    {
        let whole = sizing::needs(&prepared.program, &prepared.model, Release::WithRound, u64::MAX)?;
        floor[Capacity::Heap] = whole.unwrap_or_default()[Capacity::Heap].map(|size| size.max(1024));
        notes.push(
            "A tensor is used after its scope has closed, which is safe only while no heap wraps. So the heaps \
             hold all that is ever allocated."
                .to_owned(),
        );
    }
    // No ring is likely to need more than it was seen to hold.
    let mut peaks = floor;
    for (ring, used) in all_runs().flat_map(|outcome| outcome.summary.rings.iter().enumerate()) {
        for &capacity in &sized {
            let slots = amount_in(used.peak, capacity) + u64::from(capacity == Capacity::TaskWindow);
            let size = size_at(capacity, step_of(capacity, slots)).min(largest[capacity][ring]);
            peaks[capacity][ring] = peaks[capacity][ring].max(size);
        }
    }
    let noisy: Vec<Time> = noisy.iter().map(|outcome| outcome.summary.latency).collect();
    let free = Goal {
        deadline: unlimited.summary.latency.scaled(1.0 + tolerance).max(unlimited.summary.latency),
        noisy: Some((&noisy, NEGLIGIBLE_PERCENT.max(100.0 * tolerance))),
    };
    let finishing = search.fit(floor, peaks, largest, Goal { deadline: Time::NEVER, noisy: None })?;
    let free = search.fit(floor, peaks, largest, free)?;
    Ok(Ok(RingSizes { unlimited, sized, finishing, free, notes }))
}

fn what_can_be_sized(
    experiment: &Experiment,
    prepared: &Prepared,
    needed: &Sizes,
) -> (Vec<Capacity>, Vec<String>) {
    let (mut sized, mut notes) = (vec![Capacity::TaskWindow], Vec::new());
    if let Some(replay) = experiment.replay.filter(|replay| !replay.has_heap) {
        notes.push("The recording does not say what it allocated, so no heap is advised.");
        notes.extend((!replay.has_scopes).then_some(
            "Nor does it say where its scopes closed. The sizes hold for the longest scopes that its order of \
             tasks allows.",
        ));
    } else if needed[Capacity::Heap] == [0; RINGS] {
        notes.push("The workload allocates no tensor, so no heap is advised.");
    } else {
        sized.push(Capacity::Heap);
    }
    if experiment.replay.is_some_and(|replay| !replay.has_every_edge) {
        notes.push("Its graph may lack edges, so no dependency pool is advised.");
    } else {
        sized.push(Capacity::DepPool);
    }
    if prepared.program.communicates() {
        notes.push(
            "Its kernels may wait for one another, which no edge shows. For such waits the sizes have only been \
             tried, with no noise and on 10 seeds.",
        );
    }
    (sized, notes.into_iter().map(str::to_owned).chain(prepared.notes.clone()).collect())
}

/// The size at one step of the search. Task windows go by powers of two, and heaps by whole KiB.
fn size_at(capacity: Capacity, step: u64) -> u64 {
    match capacity {
        Capacity::TaskWindow => 1 << step,
        Capacity::Heap => 1024 * step,
        _ => step,
    }
}

/// The first step whose size is at least `size`.
fn step_of(capacity: Capacity, size: u64) -> u64 {
    match capacity {
        Capacity::TaskWindow => size.next_power_of_two().ilog2().into(),
        Capacity::Heap => size.div_ceil(1024),
        _ => size,
    }
}

/// What sizes must achieve, besides finishing on every schedule that is tried.
#[derive(Clone, Copy)]
struct Goal<'a> {
    /// The latest end with no noise.
    deadline: Time,
    /// The latency of each of [`SEEDS`] with unlimited rings, and the percentage by which the sizes
    /// may be slower than that.
    noisy: Option<(&'a [Time], f64)>,
}

/// Whether a run finishes, with no stall near enough to the real runtime's timer for another to pass it.
fn finishes_safely(outcome: &Outcome) -> bool {
    outcome.failure_on_chip().is_none()
        && outcome.back_pressure.iter().all(|stalls| stalls.longest < LONGEST_STALL)
}

struct Search<'a> {
    prepared: &'a Prepared,
    sized: &'a [Capacity],
}

impl Search<'_> {
    fn run(&self, sizes: &Sizes, seed: Option<u64>) -> Result<Outcome> {
        self.prepared.control().advance();
        let overrides = self
            .sized
            .iter()
            .map(|&capacity| Override::flag(capacity.key(), &capacity.value(sizes[capacity])));
        self.prepared.with_model(self.prepared.model.set_all(overrides)?).trial(seed)
    }

    fn meets_without_noise(&self, sizes: &Sizes, goal: Goal) -> Result<bool> {
        let outcome = self.run(sizes, None)?;
        Ok(finishes_safely(&outcome) && outcome.summary.latency <= goal.deadline)
    }

    fn meets(&self, sizes: &Sizes, goal: Goal) -> Result<bool> {
        if !self.meets_without_noise(sizes, goal)? {
            return Ok(false);
        }
        let latencies = SEEDS.map(|seed| {
            let outcome = self.run(sizes, Some(seed))?;
            Ok(finishes_safely(&outcome).then_some(outcome.summary.latency))
        })?;
        let Some(latencies) = latencies.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
        Ok(goal.noisy.is_none_or(|(unlimited, percent)| {
            Change::paired(unlimited, &latencies).interval.is_some_and(|[_, high]| high <= percent)
        }))
    }

    /// Finds small sizes that meet the goal, none below `floor`. The `largest` are known to meet it.
    ///
    /// Most trials take only the run with no noise. If their result does not hold under noise, the
    /// search goes on upwards from it, with every seed.
    fn fit(&self, floor: Sizes, likely: Sizes, largest: Sizes, goal: Goal) -> Result<Fit> {
        let mut sizes = floor;
        if !self.meets(&sizes, goal)? {
            let start = if self.meets(&likely, goal)? { likely } else { largest };
            sizes = self.shrink(start, &floor, |sizes| self.meets_without_noise(sizes, goal))?;
            if !self.meets(&sizes, goal)? {
                sizes = self.shrink(start, &sizes, |sizes| self.meets(sizes, goal))?;
            }
        }
        Ok(Fit { sizes, latency: self.run(&sizes, None)?.summary.latency })
    }

    /// Shrinks one size at a time, and goes round again, since shrinking one can free another.
    fn shrink(
        &self,
        mut sizes: Sizes,
        floor: &Sizes,
        works: impl Fn(&Sizes) -> Result<bool>,
    ) -> Result<Sizes> {
        for round in 0.. {
            let before = sizes;
            for (&capacity, ring) in
                self.sized.iter().flat_map(|capacity| (0..RINGS).map(move |ring| (capacity, ring)))
            {
                let lowest = step_of(capacity, floor[capacity][ring]);
                let good = step_of(capacity, sizes[capacity][ring]) - lowest;
                let guess = if round == 0 { 0 } else { good.saturating_sub(1) };
                let above = least(guess, good, |above| {
                    let mut trial = sizes;
                    trial[capacity][ring] = size_at(capacity, lowest + above);
                    works(&trial)
                })?;
                if above < good {
                    sizes[capacity][ring] = size_at(capacity, lowest + above);
                }
            }
            if sizes == before {
                break;
            }
        }
        Ok(sizes)
    }
}

/// Finds a step that `works` while the one below does not. It tries `guess`, and then bisects; `good` is
/// known to work.
fn least(guess: u64, mut good: u64, mut works: impl FnMut(u64) -> Result<bool>) -> Result<u64> {
    let (mut lowest, mut step) = (0, guess);
    while lowest < good {
        if works(step)? {
            good = step;
        } else {
            lowest = step + 1;
        }
        // While the range spans orders of magnitude, its geometric middle finds a small answer sooner.
        let is_wide = good / 8 > lowest;
        step = if is_wide { lowest.max(1).isqrt() * good.isqrt() } else { lowest + (good - lowest) / 2 };
        step = step.max(lowest).min(good.saturating_sub(1));
    }
    Ok(good)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_any_boundary_from_any_guess() {
        for (boundary, guess) in (0..40).flat_map(|boundary| [0, 7, 39].map(|guess| (boundary, guess))) {
            let mut trials = 0;
            let works = |step| {
                trials += 1;
                Ok(step >= boundary)
            };
            assert_eq!(least(guess, 1 << 40, works), Ok(boundary));
            assert!(trials <= 13, "{trials}");
        }
    }
}
