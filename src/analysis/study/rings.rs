//! The smallest rings that finish, and the smallest that cost no time.

use serde_json::json;

use super::{Experiment, Setting, Tick};
use crate::engine::{Time, units};
use crate::error::Result;
use crate::sim::Outcome;
use crate::trace::{Diagnostic, RINGS, RingLevel};

/// One of the three things that each ring has. Its sizes are numbered steps, from 0 for the least.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Window,
    Heap,
    Pool,
}

impl Resource {
    pub const ALL: [Resource; 3] = [Resource::Window, Resource::Heap, Resource::Pool];

    pub fn key(self) -> &'static str {
        ["task_window", "heap", "dep_pool"][self as usize]
    }

    pub fn of(self, level: RingLevel) -> u64 {
        [level.tasks.into(), level.heap, level.deps.into()][self as usize]
    }

    /// Windows are powers of two, and heap blocks are whole KiB.
    fn size(self, step: u64) -> u64 {
        match self {
            Resource::Window => 4 << step,
            Resource::Heap => 1024 * (step + 1),
            Resource::Pool => step + 1,
        }
    }

    /// The first step that holds `amount`.
    fn step(self, amount: u64) -> u64 {
        match self {
            Resource::Window => u64::from((amount + 1).next_power_of_two().ilog2()).saturating_sub(2),
            Resource::Heap => amount.div_ceil(1024).saturating_sub(1),
            Resource::Pool => amount.saturating_sub(1),
        }
    }

    /// The most that a model allows.
    fn last_step(self) -> u64 {
        [28, (1 << 40) - 1, (1 << 30) - 1][self as usize]
    }
}

/// A step for each resource and ring.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sizes([[u64; RINGS]; 3]);

impl Sizes {
    pub fn get(&self, resource: Resource) -> [u64; RINGS] {
        self.0[resource as usize].map(|step| resource.size(step))
    }

    /// The values of `--set` that give them.
    pub fn settings(&self) -> [Setting; 3] {
        Resource::ALL.map(|resource| {
            let text = |size: u64| {
                if resource == Resource::Heap { units::exact_size(size) } else { size.to_string() }
            };
            Setting::new(&format!("rings.{}", resource.key()), self.get(resource).map(text).join(","))
        })
    }
}

/// Sizes that meet a goal together, and that no longer do if any one is a step smaller.
pub(crate) struct Fit {
    pub sizes: Sizes,
    pub latency: Time,
}

impl Fit {
    pub fn json(&self) -> serde_json::Value {
        let mut object = json!({ "latency_ns": self.latency.ns(), "set": self.sizes.settings().map(|setting| setting.to_string()) });
        Resource::ALL
            .into_iter()
            .for_each(|resource| object[resource.key()] = json!(self.sizes.get(resource)));
        object
    }
}

pub(crate) struct RingSizes {
    /// The run with rings so large that they never fill.
    pub unlimited: Outcome,
    pub finishing: Fit,
    pub free: Fit,
}

struct Search<'a> {
    experiment: &'a Experiment,
    tick: Tick<'a>,
}

/// `tolerance` is the share of the latency that still counts as no cost. A workload that fails
/// whatever its rings gives its diagnostics.
pub(crate) fn size_rings(
    experiment: &Experiment,
    tolerance: f64,
    tick: Tick,
) -> Result<Result<RingSizes, Vec<Diagnostic>>> {
    let search = Search { experiment, tick };
    let largest = Sizes(Resource::ALL.map(|resource| [resource.last_step(); RINGS]));
    let unlimited = search.run(largest)?;
    if unlimited.failed() {
        return Ok(Err(unlimited.diagnostics));
    }
    let peak = |ring: usize| unlimited.summary.rings.get(ring).map(|ring| ring.peak).unwrap_or_default();
    let peaks = Sizes(
        Resource::ALL.map(|resource| std::array::from_fn(|ring| resource.step(resource.of(peak(ring))))),
    );
    let deadline = unlimited.summary.latency.scaled(1.0 + tolerance).max(unlimited.summary.latency);
    let (finishing, free) = rayon::join(
        || search.fit(largest, Sizes([[0; RINGS]; 3]), Time::NEVER),
        || search.fit(largest, peaks, deadline),
    );
    Ok(Ok(RingSizes { unlimited, finishing: finishing?, free: free? }))
}

impl Search<'_> {
    fn run(&self, sizes: Sizes) -> Result<Outcome> {
        (self.tick)();
        self.experiment.with(&sizes.settings())?.prepare()?.run(None, false)
    }

    /// Shrinks one size at a time, and goes round again, since shrinking one can free another.
    fn fit(&self, mut sizes: Sizes, mut guesses: Sizes, deadline: Time) -> Result<Fit> {
        loop {
            let before = sizes;
            for (resource, ring) in
                (0..Resource::ALL.len()).flat_map(|resource| (0..RINGS).map(move |ring| (resource, ring)))
            {
                let least = least(guesses.0[resource][ring], sizes.0[resource][ring], |step| {
                    let mut trial = sizes;
                    trial.0[resource][ring] = step;
                    self.run(trial).map(|outcome| !outcome.failed() && outcome.summary.latency <= deadline)
                })?;
                (sizes.0[resource][ring], guesses.0[resource][ring]) = (least, least.saturating_sub(1));
            }
            if sizes == before {
                return Ok(Fit { sizes, latency: self.run(sizes)?.summary.latency });
            }
        }
    }
}

/// A step that `works` while the one below does not. It doubles up from `guess` and then bisects;
/// `good` is known to work.
fn least(guess: u64, mut good: u64, mut works: impl FnMut(u64) -> Result<bool>) -> Result<u64> {
    let (mut lowest, mut step) = (0, guess);
    while lowest < good {
        if works(step)? {
            good = step;
        } else {
            lowest = step + 1;
        }
        let middle = lowest + (good - lowest) / 2;
        step = if lowest > guess { middle.min(2 * lowest) } else { middle };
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
            assert!(trials <= 12, "{trials}");
        }
    }
}
