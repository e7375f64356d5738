//! The `--json` forms of `run` and `show`. Times are in nanoseconds.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::prediction::RunFacts;
use crate::engine::Time;
use crate::trace::{Diagnostic, PhaseKind, SharedState, Summary, Trace};

pub(crate) fn prediction(prediction: &RunFacts) -> Value {
    let (runs, outcome) = (prediction.runs, &prediction.runs.typical);
    let mut object = totals(prediction.name, prediction.model.name(), &outcome.summary);
    object["latency_ns"] = runs.latency.median.ns().into();
    object["makespan_ns"] = runs.makespan.median.ns().into();
    object["digest"] = format!("{:016x}", outcome.digest).into();
    object["seed"] = runs.seed.into();
    object["runs"] = runs.count.into();
    if let Some([latency, makespan]) = prediction.ranges().filter(|_| !outcome.failed()) {
        object["latency_range_ns"] = json!([latency.low.ns(), latency.high.ns()]);
        object["makespan_range_ns"] = json!([makespan.low.ns(), makespan.high.ns()]);
        object["range_runs"] = latency.runs.into();
    }
    if let Some([latency, makespan]) = prediction.likely_ranges() {
        object["likely_latency_ns"] = json!(latency.map(Time::ns));
        object["likely_makespan_ns"] = json!(makespan.map(Time::ns));
    }
    if let Some((trace, totals)) = prediction.recorded.zip(prediction.recorded_totals.as_ref()) {
        let makespan = trace.makespan().unwrap_or_default().length();
        object["measured_makespan_ns"] = makespan.ns().into();
        if trace.job.is_some() {
            object["measured_latency_ns"] = totals.latency.ns().into();
        }
        let busy = prediction.busy_times;
        object["orchestrator"] = busy.orchestrator.map(super::accuracy::busy_json).into();
        object["schedulers"] = busy.schedulers.map(super::accuracy::busy_json).into();
        object["changed"] = json!(prediction.departures);
        object["cpu_simulator"] = trace.origin.cpu_simulator.into();
    }
    object["notes"] = prediction.notes().into();
    let back_pressure =
        outcome.back_pressure.iter().filter(|_| !outcome.summary.fixed_scheduler).map(|pressure| {
            json!({
                "ring": pressure.ring,
                "resource": match pressure.kind {
                    PhaseKind::WindowStall => "task_window",
                    PhaseKind::HeapStall => "heap",
                    PhaseKind::PoolStall => "dep_pool",
                    _ => "tensor_map",
                },
                "stalls": pressure.stalls,
                "stalled_ns": pressure.stalled.ns(),
                "longest_ns": pressure.longest.ns(),
                "head": pressure.head.as_ref().map(|head| head.0.to_string()),
            })
        });
    object["back_pressure"] = back_pressure.collect();
    let [bulk, mapped] = outcome.summary.tma_copies;
    object["tma_copies"] = json!({ "1d": bulk, "tensor_map": mapped });
    object["assumed_costs"] = outcome.assumed_costs.clone().into();
    object["assumed_kernels"] = outcome.assumed_kernels.clone().into();
    let reliance = prediction.given.reliance.as_ref().map(|reliance| {
        json!({
            "latency_share": prediction.assumed_share(),
            "core_time_share": reliance.core_share,
            "latency_if_zero_ns": reliance.at_zero.map(Time::ns),
            "latency_if_doubled_ns": reliance.doubled.map(Time::ns),
        })
    });
    object["assumed_times"] = reliance.into();
    object["unmatched_times"] = prediction.given.unmatched.clone().into();
    object["borrowed_costs"] = prediction.borrowed_costs().into_iter().collect();
    with_diagnostics(object, &outcome.diagnostics)
}

pub(crate) fn recording(trace: &Trace) -> Value {
    let mut object = totals(&trace.name, &trace.origin.model, &Summary::of(trace));
    object["source"] = json!(trace.origin.source);
    object["cpu_simulator"] = trace.origin.cpu_simulator.into();
    object["inferred_edges"] = trace.edges.iter().filter(|edge| edge.inferred).count().into();
    object["notes"] = trace.notes.clone().into();
    with_diagnostics(object, &trace.diagnostics)
}

/// A run that failed has no latency or makespan, only a time at which it stopped.
fn with_diagnostics(mut object: Value, diagnostics: &[Diagnostic]) -> Value {
    let has_failed = diagnostics.iter().any(Diagnostic::is_error);
    object["failed"] = has_failed.into();
    object["diagnostics"] = json!(diagnostics);
    if has_failed {
        object["stopped_ns"] = object["latency_ns"].take();
        object["makespan_ns"] = Value::Null;
    }
    object
}

fn totals(name: &str, model: &str, summary: &Summary) -> Value {
    let waits = |waits: &BTreeMap<SharedState, Time>| -> Map<_, _> {
        waits.iter().map(|(state, wait)| (format!("{}_ns", state.name()), wait.ns().into())).collect()
    };
    let layout = &summary.layout;
    let shares = super::utilisation::shares(summary).into_iter();
    let utilisation: Map<_, _> = shares.map(|(name, share)| (name.to_lowercase(), share.into())).collect();
    let rings = summary
        .rings
        .iter()
        .filter(|_| !summary.fixed_scheduler)
        .map(|ring| json!({ "peak": ring.peak, "limit": ring.limit, "stalled_ns": ring.stalled.ns() }));
    json!({
        "name": name,
        "model": model,
        "ranks": layout.ranks,
        "tasks": summary.tasks,
        "rows": summary.rows,
        "edges": summary.edges,
        "latency_ns": summary.latency.ns(),
        "makespan_ns": summary.makespan.ns(),
        "orchestration_ns": summary.orchestration.map(Time::ns),
        "scalar_wait_ns": summary.scalar_wait.ns(),
        "scheduler_busy_ns": summary.scheduler_busy.map(Time::ns),
        "contention": {
            "orchestrator": waits(&summary.contention.orchestrator),
            "schedulers": waits(&summary.contention.schedulers),
        },
        "utilisation": utilisation,
        "traffic": summary.traffic.as_ref().map(super::traffic::json),
        "rings": rings.collect::<Value>(),
    })
}
