//! `check` and `run` on TensileLite schedules.

use serde_json::{Value, json};

use crate::support::{Sandbox, with_scenario};

/// Two reads after MFMA 0, which MFMA 4 needs, and one wait.
fn schedule(wait_at: i64) -> Value {
    json!({
        "upstream_test": "an unknown key",
        "rules": ["local_read"],
        "tile_a": 2,
        "tile_b": 2,
        "num_mfma": 8,
        "schedule": [{ "row": "SYNC", "at": [wait_at] }, { "row": "LRA0", "at": [0] }, { "row": "LRB0", "at": [0] }],
        "sync": [{ "op": "wait", "dscnt": 0, "vlcnt": -1 }],
    })
}

#[test]
fn check_gives_the_verdict_and_the_indices() {
    let valid = with_scenario(&schedule(3), "check s.json --json").exits(0).json();
    assert_eq!((&valid["verdict"], &valid["diagnostics"]), (&json!("valid"), &json!([])));
    let late = &with_scenario(&schedule(4), "check s.json --json").exits(1).json()["diagnostics"][0];
    let expected = json!({ "kind": "guaranteed_late", "row": "LRA0", "issued_at": 0, "needed_at": 4, "guaranteed_at": 4, "loop": "main" });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(late[key], *value));
    with_scenario(&schedule(4), "check s.json").says(&["fix: add a wait with `dscnt` 0 at 3"]);
    with_scenario(&schedule(-2), "check s.json").exits(2).says(&["s.json:", "index -2"]);
}

#[test]
fn run_gives_cycles_and_stalls() {
    // The second read issues at cycle 8 and is back at 59. MFMAs 0 and 1 cover 32 of those.
    let report = with_scenario(&schedule(1), "run s.json --json").exits(0).json();
    assert_eq!(
        (&report["cycles_per_iteration"], &report["stall_cycles_per_iteration"]),
        (&json!(155.0), &json!(27.0))
    );
    assert!((report["makespan_ns"].as_f64().unwrap() - 4.0 * 155.0 / 2.1).abs() < 0.1);
    assert!(["latency_ns", "tasks", "digest", "diagnostics"].iter().all(|key| report.get(key).is_some()));
    let quick = with_scenario(&schedule(1), "run s.json --set wave.local_read=20cycles --json").json();
    assert_eq!(quick["cycles_per_iteration"], 128.0);
    with_scenario(&schedule(1), "run s.json --model a2a3").exits(2).says(&["wave.mfma", "mi300x"]);
    with_scenario(&schedule(4), "run s.json").exits(1).says(&["guaranteed_late", "cycles"]);
}

#[test]
fn run_draws_the_wave() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", schedule(1).to_string()).run("run s.json -o wave.svg").exits(0);
    assert!(sandbox.read("wave.svg").contains("local reads"));
}

#[test]
fn a_misspelt_key_gets_a_warning() {
    let mut file = schedule(3);
    (file["mfmaReorder"], file["sync"][0]["lgkmcnt"]) = (json!([7, 6, 5, 4, 3, 2, 1, 0]), json!(0));
    let warnings = [
        "`mfmaReorder` was ignored; did you mean `mfma_reorder`?",
        "`lgkmcnt` was ignored; did you mean `dscnt`?",
    ];
    with_scenario(&file, "check s.json").exits(0).says(&warnings);
}
