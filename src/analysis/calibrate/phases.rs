//! The work that only the schedulers' phase records show: wiring, releases and dummies.

use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use super::{Finding, Fit, regression};
use crate::engine::units::counted;
use crate::model::{RuntimeKind, Wiring};
use crate::trace::{Phase, PhaseKind, Source, Trace};

/// Finds who joins a task to its producers.
pub(super) fn detect_wiring(timelines: &[Timeline], fit: &mut Fit) {
    let phases: usize = timelines.iter().map(|timeline| timeline.wirings.len()).sum();
    if timelines.iter().any(|timeline| timeline.trace.layout.wiring_thread) {
        fit.condition(
            "runtime.wiring",
            Wiring::Thread.to_string(),
            "the runs have a thread that owns no cores",
        );
    } else if phases > 0 {
        let evidence = format!("the schedulers have {}", counted(phases as u64, "`wire` phase"));
        fit.condition("runtime.wiring", Wiring::Scheduler.to_string(), &evidence);
    } else if timelines.iter().any(|timeline| would_show_wiring(timeline.trace)) {
        let evidence = "the schedulers' phases are recorded, and none is `wire`";
        fit.condition("runtime.wiring", Wiring::Orchestrator.to_string(), evidence);
    }
}

fn would_show_wiring(trace: &Trace) -> bool {
    let is_hosted = trace.origin.runtime == Some(RuntimeKind::HostBuildGraph.to_string());
    !is_hosted
        && trace.origin.source != Source::Measured
        && !trace.edges.is_empty()
        && of_kind(trace, PhaseKind::Dispatch).next().is_some()
}

/// Each phase's picoseconds, and how many times it paid a cost.
type Samples = Vec<(f64, f64)>;

pub(super) fn findings(timelines: &[Timeline]) -> impl Iterator<Item = Finding> {
    let find = |key, evidence, samples: fn(&Timeline) -> Samples| {
        let estimate = regression::ratio(&timelines.iter().flat_map(samples).collect::<Samples>())?;
        Some(Finding { key, estimate, evidence })
    };
    [
        find("orchestrator.edge", "time in `wire` phases, over the edges wired", wirings),
        find("scheduler.release", "time in `release` phases, over the edges that hold a producer", releases),
        find("scheduler.dummy", "time in `dummy` phases, over the dummies", dummies),
    ]
    .into_iter()
    .flatten()
}

fn of_kind(trace: &Trace, kind: PhaseKind) -> impl Iterator<Item = &Phase> + Clone {
    trace.simpler.phases.iter().filter(move |phase| phase.kind == kind)
}

fn length(phase: &Phase) -> f64 {
    (phase.end - phase.start).0 as f64
}

/// The model has no cost for wiring a task as such, so its edges carry that too.
fn wirings(timeline: &Timeline) -> Samples {
    let edges = |tasks: &[u32]| tasks.iter().map(|&task| timeline.index.producers(task).len()).sum::<usize>();
    timeline.wirings.iter().map(|(phase, tasks)| (length(phase), edges(tasks) as f64)).collect()
}

/// A record does not count the holds that it dropped, so each gets an equal share.
fn releases(timeline: &Timeline) -> Samples {
    let phases = of_kind(timeline.trace, PhaseKind::Release);
    let holds = timeline.trace.edges.iter().filter(|edge| !edge.wait_only).count();
    let share = holds as f64 / phases.clone().count() as f64;
    phases.map(|phase| (length(phase), share)).collect()
}

/// A dummy's fan-out walk lies inside a captured phase, and follows a simulated one.
fn dummies(timeline: &Timeline) -> Samples {
    let walks = of_kind(timeline.trace, PhaseKind::Resolve);
    let walks: FxHashMap<_, _> =
        walks.map(|walk| ((walk.rank, walk.thread, walk.start.0), length(walk))).collect();
    let whole =
        |phase: &Phase| length(phase) + walks.get(&(phase.rank, phase.thread, phase.end.0)).unwrap_or(&0.0);
    of_kind(timeline.trace, PhaseKind::Dummy).map(|phase| (whole(phase), phase.count.into())).collect()
}
