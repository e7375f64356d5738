//! Fitting by simulation, for the costs that a trace does not record.
//!
//! Matching makespans alone lets one error hide another. So a replay must also match each task's
//! wait after its producers, and its span, and a cost pays for straying from the base model.

use rayon::prelude::*;

use super::Fit;
use super::regression::Estimate;
use super::timeline::Timeline;
use crate::analysis::replay::Replay;
use crate::engine::Time;
use crate::error::Result;
use crate::model::{Model, Override};

/// Costs that move together keep the search from chasing what the data cannot tell apart.
const GROUPS: &[&[&str]] = &[
    &["scheduler.complete"],
    &["scheduler.contention"],
    &["scheduler.dispatch"],
    &["scheduler.batch"],
    &["scheduler.resolve"],
    &["scheduler.edge"],
    &["scheduler.cold_start"],
    &["scheduler.cold_core"],
    &["cores.gate"],
    &["orchestrator.submit", "orchestrator.edge", "orchestrator.alloc"],
    &["orchestrator.cold_submit"],
    &["scheduler.start"],
];
/// Factors of e by which a step moves a cost, coarse to fine.
const STEPS: [f64; 5] = [0.8, 0.4, 0.2, 0.1, 0.05];
/// The search descends once with orchestration overlapped and once with it serial.
pub(crate) const STAGES: u64 = 2 * STEPS.len() as u64;
/// Rows simulated for one trial, over all seeds. Seeds smooth out the schedule's chaos.
const ROWS_PER_TRIAL: usize = 8_000;
/// The misses that each cost one unit of loss: a task's wait or span off by this share, the
/// makespan off by this share, and a cost off its base by this factor of e.
const TASK_MISS: f64 = 0.3;
const MAKESPAN_MISS: f64 = 0.015;
const PRIOR_WIDTH: f64 = 1.0;
/// Half a chi-squared of one degree of freedom at 95%.
const INTERVAL_LOSS: f64 = 1.92;

/// A run's makespan, and each task's wait after its producers and its span.
struct Profile {
    makespan: f64,
    times: Vec<f64>,
}

impl Profile {
    fn of(timeline: &Timeline) -> Profile {
        let whole = timeline.trace.makespan().unwrap_or_default();
        let spans = timeline.trace.task_spans().into_iter().zip(&timeline.ended);
        let times = spans.filter_map(|(span, ended)| {
            span.map(|span| [span.start - ended.unwrap_or(whole.start), span.length()])
        });
        Profile {
            makespan: whole.length().0 as f64,
            times: times.flatten().map(|time| time.0 as f64).collect(),
        }
    }
}

/// How badly replays match: the tasks alone, and with the makespans and the prior.
struct Loss {
    tasks: f64,
    total: f64,
}

struct Search<'a> {
    replays: &'a [Replay],
    measured: Vec<Profile>,
    models: Vec<Model>,
    /// Each free group's keys, with their times before the search.
    groups: Vec<Vec<(&'static str, Time)>>,
    seeds: u64,
    /// Added to both sides of a comparison, so that the tiniest times do not rule it.
    cushion: f64,
}

pub(super) fn fit(
    timelines: &[Timeline],
    replays: &[Replay],
    fit: &mut Fit,
    progress: &(dyn Fn() + Sync),
) -> Result<()> {
    let model = fit.model();
    let free = |keys: &&[&'static str]| {
        let unknown = keys.iter().filter(|key| !fit.has(key));
        unknown
            .filter_map(|&key| Some((key, model.cost(key).filter(|&time| time > Time::ZERO)?)))
            .collect::<Vec<_>>()
    };
    let rows: usize = timelines.iter().map(|timeline| timeline.trace.rows.len()).sum();
    let mut search = Search {
        replays,
        measured: timelines.iter().map(Profile::of).collect(),
        models: replays.iter().map(|replay| replay.model(&model)).collect::<Result<_>>()?,
        groups: GROUPS.iter().map(free).filter(|group| !group.is_empty()).collect(),
        seeds: (ROWS_PER_TRIAL / rows.max(1)).min(12) as u64,
        cushion: 2.0 * (model.scheduler.batch.mean + model.cores.start.mean).0.max(50_000) as f64,
    };
    let origin = vec![0.0; search.groups.len()];
    let (mut best, loss) = search.descend(origin.clone(), progress)?;
    if !fit.has("runtime.serial") && !model.runtime.serial {
        let overlapped = std::mem::take(&mut search.models);
        search.models =
            overlapped.iter().map(|model| model.set("runtime.serial", "true")).collect::<Result<_>>()?;
        match search.descend(origin, progress)? {
            (point, serial) if serial < loss => {
                best = point;
                fit.condition(
                    "runtime.serial",
                    true,
                    "replays match better if orchestration ends before the first dispatch",
                );
            }
            _ => search.models = overlapped,
        }
    }
    for (index, group) in search.groups.iter().enumerate() {
        let Some(reach) = search.reach(&best, index)? else { continue };
        for &(key, time) in group {
            let value = time.0 as f64 * libm::exp(best[index]);
            let spread = model.entry(key).and_then(|entry| entry.spread).unwrap_or_default();
            let samples = search.measured.iter().map(|profile| profile.times.len() / 2).sum();
            fit.simulated(key, Estimate { value, margin: value * libm::tanh(reach), spread, samples });
        }
    }
    Ok(())
}

impl Search<'_> {
    /// Moves one group at a time while that helps, in ever smaller steps.
    fn descend(&self, mut point: Vec<f64>, progress: &(dyn Fn() + Sync)) -> Result<(Vec<f64>, f64)> {
        let mut loss = self.loss(&point)?.total;
        for step in STEPS {
            for _ in 0..4 {
                let before = loss;
                for (index, sign) in (0..point.len()).flat_map(|index| [(index, 1.0), (index, -1.0)]) {
                    let trial = moved(&point, index, sign * step);
                    let found = self.loss(&trial)?.total;
                    if found < loss - 0.05 {
                        (point, loss) = (trial, found);
                    }
                }
                if loss == before {
                    break;
                }
            }
            progress();
        }
        Ok((point, loss))
    }

    /// The factor of e by which a group can move before the tasks match clearly worse. The makespan
    /// is left out, as any other cost could make up for it. None if the data leave the group free.
    fn reach(&self, best: &[f64], index: usize) -> Result<Option<f64>> {
        // The loss is jagged at a small scale, so its curvature is taken over a wide step.
        let step = STEPS[1];
        let at = |by: f64| self.loss(&moved(best, index, by)).map(|loss| loss.tasks);
        let rise = (at(step)? + at(-step)?) / 2.0 - at(0.0)?;
        let reach = step * libm::sqrt(INTERVAL_LOSS / rise.max(1e-9));
        // One that the search had to move is needed, however loosely it is pinned.
        Ok((reach < PRIOR_WIDTH || best[index] != 0.0).then_some(reach.min(PRIOR_WIDTH)))
    }

    fn loss(&self, point: &[f64]) -> Result<Loss> {
        let changes = self.groups.iter().zip(point).flat_map(|(group, &power)| {
            group.iter().map(move |&(key, time)| {
                Override::flag(key, &format!("{}ps", time.scaled(libm::exp(power)).0))
            })
        });
        let prior = point.iter().map(|power| (power / PRIOR_WIDTH) * (power / PRIOR_WIDTH) / 2.0).sum();
        let mut loss = Loss { tasks: 0.0, total: prior };
        for ((replay, model), measured) in self.replays.iter().zip(&self.models).zip(&self.measured) {
            let model = model.set_all(changes.clone())?;
            let profile = |seed: u64| {
                replay.run(&model, seed.checked_sub(1)).map(|trace| Profile::of(&Timeline::new(&trace)))
            };
            let profiles = (0..=self.seeds).into_par_iter().map(profile).collect::<Result<Vec<_>>>()?;
            let miss = self.miss(&profiles, measured);
            loss = Loss { tasks: loss.tasks + miss.tasks, total: loss.total + miss.total };
        }
        Ok(loss)
    }

    /// `profiles` starts with the run that has no noise.
    fn miss(&self, profiles: &[Profile], measured: &Profile) -> Loss {
        let mean =
            |time: &dyn Fn(&Profile) -> f64| profiles.iter().map(time).sum::<f64>() / profiles.len() as f64;
        let ratio =
            |predicted: f64, measured: f64| libm::log((predicted + self.cushion) / (measured + self.cushion));
        let task = |(index, &time): (usize, &f64)| {
            let miss = ratio(mean(&|profile| profile.times.get(index).copied().unwrap_or_default()), time)
                / TASK_MISS;
            // Grows slowly for a task that merely took another's turn in a queue.
            libm::log1p(miss * miss / 2.0)
        };
        let makespan =
            |predicted: f64| libm::pow(ratio(predicted, measured.makespan) / MAKESPAN_MISS, 2.0) / 4.0;
        // The tasks of one run are far from independent, so a long run counts as a few dozen.
        let tasks = measured.times.iter().enumerate().map(task).sum::<f64>()
            * (64.0 / measured.times.len() as f64).min(1.0);
        Loss {
            tasks,
            total: tasks + makespan(mean(&|profile| profile.makespan)) + makespan(profiles[0].makespan),
        }
    }
}

fn moved(point: &[f64], index: usize, by: f64) -> Vec<f64> {
    let mut point = point.to_vec();
    point[index] += by;
    point
}
