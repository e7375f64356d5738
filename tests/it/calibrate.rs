//! `calibrate` and `validate`, on traces that were simulated with known costs.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Stages of wide and narrow tasks, so that batches, fan-outs and pending slots all vary.
fn workload() -> Value {
    let kernels: serde_json::Map<_, _> =
        (0..4).map(|k| (format!("k{k}"), json!({ "on": if k % 2 == 0 { "aiv" } else { "aic" } }))).collect();
    let submit = |k: u32| {
        json!({ "submit": format!("k{k}"), "id": format!("t[l, 4 * j + {k}]"), "after": format!("t[l - 1, 0:(l + j + {k}) % 5]?"),
                "blocks": format!("1 + (l * 7 + j * 3 + {k}) % 4 * 3"), "time": format!("(4 + (l * 5 + j * 11 + block + {k}) % 13) * 1us") })
    };
    json!({
        "version": 1, "model": "known.json", "params": { "layers": 8 }, "kernels": kernels,
        "program": [{ "for": "l", "from": 1, "to": "layers + 1", "do": [{ "for": "j", "to": 3, "do": (0..4).map(submit).collect::<Vec<_>>() }] }],
    })
}

/// In nanoseconds, each far from the base model's.
const KNOWN: [(&str, f64); 18] = [
    ("cores.start", 1100.0),
    ("cores.cold_start", 3000.0),
    ("cores.pickup", 1300.0),
    ("orchestrator.start", 9000.0),
    ("orchestrator.submit", 800.0),
    ("orchestrator.cold_submit", 1200.0),
    ("orchestrator.edge", 250.0),
    ("scheduler.start", 20000.0),
    ("scheduler.pass", 400.0),
    ("scheduler.poll", 80.0),
    ("scheduler.complete", 700.0),
    ("scheduler.cold_core", 900.0),
    ("scheduler.contention", 150.0),
    ("scheduler.resolve", 600.0),
    ("scheduler.edge", 200.0),
    ("scheduler.ready", 500.0),
    ("scheduler.batch", 1000.0),
    ("scheduler.dispatch", 300.0),
];

/// Waits for cache lines vary from step to step, so only without them can each cost be found exactly.
fn recorded(flags: &str) -> Sandbox {
    recorded_with("0ns", flags)
}

/// Writes `base.json` with this transfer time, `known.json` over it, and a trace of that.
fn recorded_with(transfer: &str, flags: &str) -> Sandbox {
    let base = json!({ "version": 1, "extends": "base/a2a3", "contention": { "transfer": transfer } });
    let mut model = json!({ "version": 1, "extends": "base.json", "cores": { "clusters": 6 } });
    for (key, ns) in KNOWN {
        let (section, name) = key.split_once('.').unwrap();
        model[section][name] = json!(format!("{ns}ns"));
    }
    let sandbox = Sandbox::new();
    sandbox.write("base.json", base.to_string());
    sandbox.write("known.json", model.to_string()).write("s.json", workload().to_string());
    sandbox.run(&format!("run s.json -o a.trace {flags}")).exits(0);
    sandbox
}

fn nanoseconds(entry: &Value) -> f64 {
    let text = entry["value"].as_str().unwrap_or_else(|| panic!("not fitted: {entry}"));
    let (number, unit) = text.split_at(text.len() - 2);
    number.parse::<f64>().unwrap() * if unit == "us" { 1000.0 } else { 1.0 }
}

#[test]
fn known_costs_are_recovered_and_predict_another_run() {
    let sandbox = recorded("");
    let found = sandbox.run("calibrate a.trace -m base.json -o fit.json --json").exits(0).json();
    for (key, known) in KNOWN {
        let entry = &found["keys"][key];
        assert!((nanoseconds(entry) / known - 1.0).abs() < 0.05, "{key} is {known} ns: {entry}");
        assert!(entry["basis"] == "measured" && entry["samples"].as_u64() > Some(0));
        assert_eq!(entry["interval"].is_array(), entry["samples"] != 1, "one sample gives no interval");
    }
    assert!(found["undetermined"].as_array().unwrap().contains(&json!("scheduler.doorbell")));

    sandbox.run("run s.json -p layers=14 -o b.trace").exits(0);
    let cases = &sandbox
        .run("validate a.trace b.trace -m fit.json --runs 1 -o starts.svg --json")
        .exits(0)
        .json()["cases"];
    assert_eq!([&cases[0]["fitted"], &cases[1]["fitted"]], [true, false]);
    let ratio = cases[1]["predicted_ns"].as_f64().unwrap() / cases[1]["measured_ns"].as_f64().unwrap();
    // This schedule is chaotic: under the true model, 1 ns less for a poll moves it by 4.5%.
    assert!((ratio - 1.0).abs() < 0.06, "{ratio}");
    assert!(sandbox.read("starts.svg").contains("prediction"));
}

#[test]
fn waits_for_cache_lines_are_not_taken_for_costs() {
    // A hand-off moves about eight lines, which here take longer than its own costs.
    let sandbox = recorded_with("200ns", "");
    let keys = &sandbox.run("calibrate a.trace -m base.json -o fit.json --json").exits(0).json()["keys"];
    let hand_off =
        ["complete", "resolve", "edge", "ready", "batch", "dispatch"].map(|key| format!("scheduler.{key}"));
    let known: f64 =
        KNOWN.iter().filter(|(key, _)| hand_off.iter().any(|own| own == key)).map(|cost| cost.1).sum();
    let fitted: f64 = hand_off.iter().map(|key| nanoseconds(&keys[key])).sum();
    assert!((fitted / known - 1.0).abs() < 0.1, "{fitted} against {known}: {keys}");
    assert!((nanoseconds(&keys["orchestrator.edge"]) / 250.0 - 1.0).abs() < 0.05, "{keys}");
}

#[test]
fn conditions_are_detected() {
    let sandbox = recorded("-p layers=3 --set runtime.pending_slot=false --set runtime.serial=true");
    let keys = &sandbox.run("calibrate a.trace -m base.json -o fit.json --json").exits(0).json()["keys"];
    assert_eq!([&keys["runtime.pending_slot"]["value"], &keys["runtime.serial"]["value"]], [false, true]);
}

#[test]
fn a_replay_under_the_true_model_is_exact_and_a_wrong_one_says_where_it_parts() {
    let sandbox = recorded("-p layers=3");
    let case = |flags: &str| {
        sandbox.run(&format!("validate a.trace -m known.json --runs 1 --json {flags}")).exits(0).json()["cases"][0].take()
    };
    let exact = case("");
    let busy = |workload: &str| {
        sandbox.run(&format!("run {workload} -m known.json --json")).exits(0).json()["utilisation"].take()
    };
    assert!(!busy("a.trace").is_null() && busy("a.trace") == busy("s.json -p layers=3"));
    assert_eq!((&exact["predicted_ns"], &exact["parts_at"]), (&exact["measured_ns"], &Value::Null));
    let slow = case("--set scheduler.dispatch=3us");
    assert!(slow["error"].as_f64().unwrap() > 0.2 && slow["parts_at"]["task"].is_string(), "{slow}");
}

#[test]
fn the_base_model_is_never_overwritten() {
    let sandbox = recorded("-p layers=1");
    let before = sandbox.read("known.json");
    sandbox
        .run("calibrate a.trace -m known.json -o known.json")
        .exits(2)
        .says(&["known.json", "another name"]);
    assert_eq!(sandbox.read("known.json"), before);
}

#[test]
fn at_level_1_a_staged_row_is_no_evidence_of_a_slow_start() {
    let link = json!({ "submit": "k", "id": "t", "after": "t?", "early": "i % 3 > 0" });
    let chain = json!({ "version": 1, "kernels": { "k": { "on": "aiv", "time": "30us" } }, "program": [{ "for": "i", "to": 18, "do": [link] }] });
    let sandbox = Sandbox::new();
    sandbox
        .write("s.json", chain.to_string())
        .run("run s.json --set cores.start=2us --set cores.clusters=1 --set runtime.schedulers=1 -o a.trace")
        .exits(0);
    let mut file: Value = serde_json::from_str(&sandbox.read("a.trace")).unwrap();
    for row in file["trace"]["rows"].as_array_mut().unwrap() {
        (row["receive"], row["finish"]) = (row["dispatch"].take(), Value::Null);
    }
    let found = sandbox
        .write("a.trace", file.to_string())
        .run("calibrate a.trace -o fit.json --json")
        .exits(0)
        .json();
    assert_eq!(nanoseconds(&found["keys"]["cores.start"]), 2000.0);
    assert_eq!(found["keys"]["runtime.early_dispatch"]["value"], true);
}

#[test]
fn a_replay_says_when_its_orchestrator_is_far_off() {
    let (sandbox, note) = (Sandbox::new(), "the recorded orchestrator took");
    sandbox.run("run layered-dag -p tasks=2000 -o run.trace").exits(0);
    assert!(!sandbox.run("run run.trace").exits(0).stdout.contains(note));
    sandbox.run("run run.trace --set orchestrator.submit=5us").exits(0).says(&[note]);
}

#[test]
fn wiring_on_a_scheduler_is_detected_and_its_costs_stay_apart() {
    let sandbox = recorded("--set runtime.wiring=scheduler");
    let keys = &sandbox.run("calibrate a.trace -m base.json -o fit.json --json").exits(0).json()["keys"];
    assert_eq!(keys["runtime.wiring"]["value"], "scheduler");
    for (key, known) in KNOWN {
        assert!((nanoseconds(&keys[key]) / known - 1.0).abs() < 0.05, "{key} is {known} ns: {}", keys[key]);
    }
    sandbox.run("run s.json -p layers=2 -o b.trace").exits(0);
    let keys = &sandbox.run("calibrate b.trace -m fit.json -o back.json --json").exits(0).json()["keys"];
    assert_eq!(keys["runtime.wiring"]["value"], "orchestrator");
}

#[test]
fn the_profilers_costs_are_assumed_at_one_level_and_fitted_from_two() {
    let sandbox = recorded("--set profiler.level=2");
    let calibrate = |runs: &str| {
        sandbox.run(&format!("calibrate {runs} -m base.json -o fit.json --json")).exits(0).json()
    };
    let found = calibrate("a.trace");
    assert_eq!(
        found["assumed_profiler_costs"],
        json!(["profiler.start", "profiler.record", "profiler.finish"])
    );
    assert_eq!(nanoseconds(&found["keys"]["cores.pickup"]), 1300.0);
    assert_eq!(found["keys"]["profiler.fitted_level"]["value"], 2);

    let costs = [("profiler.start", 500.0), ("profiler.record", 900.0), ("profiler.finish", 400.0)];
    let flags: String = costs.iter().map(|(key, ns)| format!(" --set {key}={ns}ns")).collect();
    sandbox.run(&format!("run s.json --set profiler.level=2 {flags} -o on.trace")).exits(0);
    sandbox.run("run s.json -o off.trace").exits(0);
    let found = calibrate("on.trace off.trace");
    assert_eq!(found["assumed_profiler_costs"], json!([]));
    for (key, known) in costs.into_iter().chain([("cores.start", 1100.0), ("scheduler.complete", 700.0)]) {
        assert!(
            (nanoseconds(&found["keys"][key]) / known - 1.0).abs() < 0.05,
            "{key}: {}",
            found["keys"][key]
        );
    }
}

#[test]
fn the_tasks_that_carry_an_edge_between_ranks_are_not_paired_with_recorded_ones() {
    let program = json!([{ "submit": "k", "id": "t" }, { "submit": "k", "after": "t" }]);
    let chain = json!({ "version": 1, "ranks": 2, "kernels": { "k": { "on": "aic", "time": "500us" } }, "program": program });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", chain.to_string()).run("run s.json -o a.trace").exits(0);
    // An edge from rank 0's first task to rank 1's second holds nothing up.
    let mut file: Value = serde_json::from_str(&sandbox.read("a.trace")).unwrap();
    let tasks = file["trace"]["tasks"].as_array().unwrap();
    let from = tasks.iter().position(|task| task["rank"] == 0);
    let to = tasks.iter().rposition(|task| task["rank"] == 1);
    file["trace"]["edges"].as_array_mut().unwrap().push(json!({ "from": from, "to": to }));
    let found =
        sandbox.write("a.trace", file.to_string()).run("validate a.trace --runs 1 --json").exits(0).json();
    assert!(found["cases"][0]["worst_start_error_ns"].as_f64() < Some(100_000.0), "{found}");
}
