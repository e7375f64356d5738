//! The `--json` forms of `run` and `show`. Times are in nanoseconds.

use serde_json::{Map, Value, json};

use crate::engine::Time;
use crate::sim::{Runs, Spread};
use crate::trace::{CoreKind, PhaseKind, Summary, Trace};

pub(crate) fn prediction(name: &str, model: &str, runs: &Runs, recorded: Option<&Trace>) -> Value {
    let outcome = &runs.typical;
    let mut object = totals(name, model, &outcome.summary);
    object["latency_ns"] = runs.latency.median.ns().into();
    object["makespan_ns"] = runs.makespan.median.ns().into();
    object["digest"] = format!("{:016x}", outcome.digest).into();
    object["seed"] = runs.seed.into();
    object["runs"] = runs.count.into();
    if runs.count > 1 {
        let range = |spread: Spread| json!([spread.low.ns(), spread.high.ns()]);
        object["latency_range_ns"] = range(runs.latency);
        object["makespan_range_ns"] = range(runs.makespan);
    }
    if let Some(trace) = recorded {
        object["measured_makespan_ns"] = trace.makespan().unwrap_or_default().length().ns().into();
        object["notes"] = trace.notes.clone().into();
    }
    let back_pressure = outcome.back_pressure.iter().map(|pressure| {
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
    object["diagnostics"] = json!(outcome.diagnostics);
    object
}

pub(crate) fn recording(trace: &Trace) -> Value {
    let mut object = totals(&trace.name, &trace.origin.model, &Summary::of(trace));
    object["source"] = json!(trace.origin.source);
    object["notes"] = trace.notes.clone().into();
    object
}

fn totals(name: &str, model: &str, summary: &Summary) -> Value {
    let layout = &summary.layout;
    let kinds = [CoreKind::Aic, CoreKind::Aiv].into_iter().filter(|&kind| layout.count(kind) > 0);
    let utilisation: Map<_, _> =
        kinds.map(|kind| (layout.kind_name(kind).to_lowercase(), summary.utilisation(kind).into())).collect();
    let rings = summary
        .rings
        .iter()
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
        "utilisation": utilisation,
        "traffic": summary.traffic.as_ref().map(super::traffic::json),
        "rings": rings.collect::<Value>(),
    })
}
