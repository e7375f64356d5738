//! Which of the runtime's mechanisms a set-up used. A profiler can turn some of them off.

use super::Fit;
use super::timeline::{CoreTurn, Timeline};
use crate::analysis::replay::Replay;
use crate::engine::Time;
use crate::error::Result;
use crate::trace::{Source, Trace};

/// A mechanism counts as off only if a replay with it on uses it this often and the trace never.
const TELLING: usize = 3;
/// An orchestrator that runs beside the schedulers is often this many tasks ahead when the schedulers start.
const FEW_TASKS: usize = 16;

/// How many of a run's rows used a mechanism, given whether the recording has dispatch stamps.
type Count<'a> = &'a dyn Fn(&Timeline, bool) -> usize;

/// A device's model holds for the cores that it was measured with.
pub(super) fn layout(traces: &[Trace], fit: &mut Fit) {
    let is_whole_device = |trace: &&Trace| trace.origin.source == Source::Measured && trace.layout.ranks == 1;
    if let Some(Trace { layout, origin, .. }) =
        traces.iter().find(is_whole_device).filter(|trace| trace.layout.schedulers > 0)
    {
        let device = origin.device.as_deref().unwrap_or("the device");
        fit.condition("cores.clusters", layout.clusters, device);
        fit.condition("runtime.schedulers", layout.schedulers, device);
    }
}

pub(super) fn detect(timelines: &[Timeline], replays: &[Replay], fit: &mut Fit) -> Result<()> {
    // Without dispatch stamps, only a pending row can follow its predecessor this closely.
    let pickup = ["cores.pickup", "profiler.start", "profiler.record"];
    let close = pickup.into_iter().filter_map(|key| fit.base.cost(key)).sum::<Time>() * 3;
    let pending = |timeline: &Timeline, stamps: bool| {
        let is_pending = |run: &&CoreTurn| {
            run.previous.is_some_and(|previous| {
                if stamps {
                    run.row.dispatch < previous.finish
                } else {
                    run.row.start - previous.end < close.max(Time(1))
                }
            })
        };
        timeline.runs.iter().filter(is_pending).count()
    };
    let gated = |timeline: &Timeline, stamps: bool| {
        timeline
            .trace
            .rows
            .iter()
            .filter(|row| if stamps { timeline.is_gated(row) } else { timeline.came_early(row) })
            .count()
    };
    let mechanisms: [(&str, &str, Count); 2] = [
        ("runtime.pending_slot", "waited in a pending slot", &pending),
        ("runtime.early_dispatch", "were staged early", &gated),
    ];
    for (key, what, count) in mechanisms {
        let seen: usize = timelines.iter().map(|timeline| count(timeline, timeline.has_stamps())).sum();
        if seen > 0 {
            fit.condition(key, true, &format!("{seen} rows {what}"));
            continue;
        }
        let (model, mut expected) = (fit.model().set(key, "true")?, 0);
        for (replay, timeline) in replays.iter().zip(timelines) {
            let simulated = replay.run(&replay.model(&model)?, None)?;
            expected += count(&Timeline::new(&simulated), timeline.has_stamps());
        }
        if expected >= TELLING {
            fit.condition(key, false, &format!("no rows {what}, where a replay has {expected}"));
        }
    }
    if fit.has("runtime.serial") { Ok(()) } else { serial(timelines, replays, fit) }
}

/// Whether orchestration ended first, where no submit was recorded.
fn serial(timelines: &[Timeline], replays: &[Replay], fit: &mut Fit) -> Result<()> {
    let model = fit.model();
    let overlapped = model.set("runtime.serial", "false")?.set("scheduler.start", "0")?;
    for (replay, timeline) in
        replays.iter().zip(timelines).filter(|(_, timeline)| timeline.trace.layout.ranks == 1)
    {
        let (recorded, simulated) = (timeline.trace, replay.run(&replay.model(&overlapped)?, None)?);
        let [began, replay_began] =
            [recorded, &simulated].map(|trace| trace.makespan().unwrap_or_default().start);
        let tasks = recorded.task_spans().into_iter().zip(&simulated.tasks).enumerate();
        let mut late_ones = tasks.skip((recorded.tasks.len() / 2).max(FEW_TASKS));
        let outran = late_ones.find(|(_, (span, task))| {
            span.zip(task.submit)
                .is_some_and(|(span, submit)| (span.start - began) * 8 < submit.end - replay_began)
        });
        if let Some((index, _)) = outran {
            let evidence =
                format!("task {} of {} was among the first to run", index + 1, recorded.tasks.len());
            fit.condition("runtime.serial", true, &evidence);
            return Ok(());
        }
    }
    // A small graph never waits for its orchestrator, so its timing cannot decide, and the other
    // settings must.
    if fit.has("runtime.early_dispatch") && !model.runtime.early_dispatch && !model.runtime.pending_slot {
        fit.condition(
            "runtime.serial",
            true,
            "inferred: no pending slots and no early dispatch mean the PMU, whose captures orchestrate first",
        );
    }
    Ok(())
}
