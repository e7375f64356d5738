//! The sizes that a capacity error advises. They are legal on the chip, and have been run.

use super::sizing::{Release, Sizes, needs};
use crate::context::Env;
use crate::error::{Error, Result};
use crate::model::{Capacity, Model, Override};
use crate::runtime::simpler::timeout::failure_on_chip;

/// The diagnostics that a larger size can mend.
const KINDS: [&str; 6] = [
    "scope_deadlock",
    "flow_control_deadlock",
    "heap_ring_deadlock",
    "dep_pool_overflow",
    "tensormap_overflow",
    "ready_queue_overflow",
];

/// A larger program would keep an error message waiting.
const MAX_TASKS: u64 = 2_000_000;

pub(crate) enum Remedy {
    /// No ring is to blame with the sizes `advised`, which are the model's own raised to those `needed`.
    Larger {
        needed: Box<Sizes>,
        advised: Box<Sizes>,
        /// The kind of another failure, if the run still does not finish.
        next_failure: Option<String>,
    },
    /// The run fails with the largest sizes that the chip accepts, and needs these.
    BeyondChip(Box<Sizes>),
    /// The rings are not the cause, or no sizes were sought.
    None,
    /// The program is too long to be sized for an error message.
    TooLong,
}

impl Remedy {
    /// Seeks sizes for a run that has failed.
    pub fn find(env: &Env) -> Remedy {
        if env.settings.skip_advice {
            return Remedy::None;
        }
        // A mistake further on in the scenario is reported once a run gets that far.
        Remedy::try_sizes(env).unwrap_or(Remedy::None)
    }

    fn try_sizes(&Env { program, model, trials, .. }: &Env) -> Result<Remedy> {
        let failure = |sizes: &Sizes| -> Result<Option<String>> {
            let overrides = changes(model, sizes).into_iter().map(|(key, value)| Override::flag(key, &value));
            let found = trials.run(&model.set_all(overrides)?, false);
            let found = found.ok_or_else(|| Error::new(&program.name, "it has a mistake further on"))?;
            Ok(failure_on_chip(&found).map(|failure| failure.kind().to_owned()))
        };
        let Some(needed) = needs(program, model, Release::WithScope, MAX_TASKS)? else {
            return Ok(Remedy::TooLong);
        };
        let larger = |needed: Sizes, next_failure| Remedy::Larger {
            needed: Box::new(needed),
            advised: Box::new(enlarged(model, &needed)),
            next_failure,
        };
        let advised = enlarged(model, &needed);
        let is_change = !changes(model, &advised).is_empty();
        if is_change && failure(&advised)?.is_none() {
            return Ok(larger(needed, None));
        }
        // A task may wait for a later one, or hold its ring for longer than the runtime's timer.
        let whole = needs(program, model, Release::WithRound, u64::MAX)?.unwrap_or(needed);
        Ok(match failure(&enlarged(model, &whole))? {
            None => larger(whole, None),
            Some(kind) if KINDS.contains(&kind.as_str()) && !beyond_chip(model, &whole).is_empty() => {
                Remedy::BeyondChip(Box::new(whole))
            }
            Some(kind) if is_change => larger(needed, Some(kind)),
            Some(_) => Remedy::None,
        })
    }
}

/// The capacities of which more is `needed` than the chip accepts.
pub(crate) fn beyond_chip(model: &Model, needed: &Sizes) -> Vec<Capacity> {
    let is_beyond =
        |&capacity: &Capacity| needed[capacity].iter().any(|size| size > model.legal_sizes(capacity).end());
    Capacity::ALL.into_iter().filter(is_beyond).collect()
}

/// The model's sizes, each raised to what is `needed` as far as the chip allows.
fn enlarged(model: &Model, needed: &Sizes) -> Sizes {
    let mut sizes = Sizes::default();
    for capacity in Capacity::ALL {
        let (own, legal) = (model.sizes(capacity), model.legal_sizes(capacity));
        let raised = std::array::from_fn(|ring| own[ring].max(needed[capacity][ring].min(*legal.end())));
        // One value states all four rings, so the other three must be legal too.
        sizes[capacity] = if raised == own { own } else { raised.map(|size| size.max(*legal.start())) };
    }
    sizes
}

/// The model keys and values that turn the model's sizes into these.
pub(crate) fn changes(model: &Model, sizes: &Sizes) -> Vec<(&'static str, String)> {
    let changed = Capacity::ALL.into_iter().filter(|&capacity| sizes[capacity] != model.sizes(capacity));
    changed.map(|capacity| (capacity.key(), capacity.value(sizes[capacity]))).collect()
}
