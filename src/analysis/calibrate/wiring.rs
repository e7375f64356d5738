//! Who joins a task to its producers, and what an edge costs where a scheduler does.

use super::Fit;
use super::regression::Estimate;
use super::timeline::Timeline;
use crate::engine::units::counted;
use crate::model::{RuntimeKind, Wiring};
use crate::trace::{PhaseKind, Source, Trace};

pub(super) fn fit(timelines: &[Timeline], fit: &mut Fit) {
    // Each phase's picoseconds, and the edges that it wired.
    let mut samples = Vec::new();
    for timeline in timelines {
        for (phase, tasks) in &timeline.wirings {
            let edges: usize = tasks.iter().map(|&task| timeline.index.producers(task).len()).sum();
            samples.push(((phase.end - phase.start).0 as f64, edges as f64));
        }
    }
    if !samples.is_empty() {
        let evidence = format!("the schedulers have {}", counted(samples.len() as u64, "`wire` phase"));
        fit.condition("runtime.wiring", Wiring::Scheduler.to_string(), &evidence);
        fit.measured("orchestrator.edge", per_edge(&samples), "time in `wire` phases, over the edges wired");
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
        && trace.simpler.phases.iter().any(|phase| phase.kind == PhaseKind::Dispatch)
}

/// A ratio of totals, so that a replay gives the thread as much work as it had. The model has no cost
/// for wiring a task as such, so its edges carry that too.
fn per_edge(samples: &[(f64, f64)]) -> Option<Estimate> {
    let (time, edges) = samples.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    if time == 0.0 || edges == 0.0 {
        return None;
    }
    let (value, count) = (time / edges, samples.len() as f64);
    let squares: f64 =
        samples.iter().map(|(time, edges)| (time - value * edges) * (time - value * edges)).sum();
    let deviation = libm::sqrt(squares / (count - 1.0).max(1.0));
    Some(Estimate {
        value,
        margin: 1.96 * deviation * libm::sqrt(count) / edges,
        spread: deviation * count / time,
        samples: samples.len(),
    })
}
