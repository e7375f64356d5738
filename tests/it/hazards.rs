//! `check` between tasks.

use serde_json::{Value, json};

use crate::support::{tickmesh, with_scenario};

fn scenario(program: Value) -> Value {
    json!({
        "version": 1,
        "tensors": {
            "x": { "shape": [8, 8], "dtype": "f32" },
            "flat": { "shape": [64], "dtype": "f32", "view_of": "x" },
            "y": { "shape": [8], "dtype": "f32" },
        },
        "kernels": { "a": { "on": "aiv", "time": "1us" }, "b": { "on": "aic", "time": "2us" } },
        "program": program,
    })
}

fn found(scenario: &Value) -> Vec<Value> {
    let output = with_scenario(scenario, "check s.json --json");
    let diagnostics = output.json()["diagnostics"].as_array().unwrap().clone();
    output.exits(diagnostics.iter().any(|found| found["severity"] == "error").into());
    diagnostics
}

#[track_caller]
fn finds(program: Value, kinds: &[&str]) -> Vec<Value> {
    let found = found(&scenario(program));
    assert_eq!(found.iter().map(|found| &found["kind"]).collect::<Vec<_>>(), kinds, "{found:#?}");
    found
}

/// <https://github.com/hw-native-sys/simpler/issues/1306>
#[test]
fn a_graph_with_no_regions_is_not_called_free_of_races() {
    tickmesh("check layered-dag -p tasks=10")
        .exits(0)
        .says(&["races between tasks, since none names a region"]);
    assert!(!tickmesh("check vector-example").exits(0).stdout.contains("races between tasks"));
}

#[test]
fn a_missing_write_after_read_edge_runs_but_does_not_check() {
    tickmesh("run faults/write-after-read").exits(0);
    let report = tickmesh("check faults/write-after-read --json").exits(1).json();
    let [race] = &report["diagnostics"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&race["kind"], &race["count"]), (&json!("write_after_read"), &json!(3)));
    assert_eq!((&race["first"]["task"], &race["second"]["task"]), (&json!("t1"), &json!("t2")));
    assert_eq!(race["bytes"], 128 * 128 * 4);
    tickmesh("check faults/write-after-read").says(&["`reduce` (t1) -> `update` (t2)", "Not checked"]);
    let repaired = tickmesh("check faults/write-after-read -p repaired=true --json").exits(0).json();
    assert_eq!(repaired["diagnostics"], json!([]));
}

#[test]
fn promoting_the_read_also_mends_it() {
    finds(json!([{ "submit": "a", "in": "x" }, { "submit": "b", "inout": "x" }]), &["write_after_read"]);
    finds(json!([{ "submit": "a", "inout": "x" }, { "submit": "b", "inout": "x" }]), &[]);
}

/// <https://github.com/hw-native-sys/pypto-lib/issues/481>
#[test]
fn two_views_race_on_the_bytes_that_they_share() {
    let program = |range| json!([{ "submit": "a", "in": "x[0:8, 2:4]" }, { "submit": "b", "out": format!("flat[{range}]") }]);
    // Elements 3, 10 and 11 are in both.
    assert_eq!(finds(program("3:12"), &["write_after_read"])[0]["bytes"], 12);
    finds(program("4:10"), &[]);
}

#[test]
fn out_waits_for_no_earlier_write() {
    let program =
        |rows| json!([{ "submit": "a", "inout": "x[0:4]" }, { "submit": "b", "out": format!("x[{rows}]") }]);
    assert!(finds(program("3:8"), &["write_after_write"])[0]["fix"].as_str().unwrap().contains("`inout`"));
    finds(program("4:8"), &[]);
}

#[test]
fn a_dummy_relays_order_and_a_hold_does_not() {
    let program = |key: &str| {
        json!([
            { "submit": "a", "id": "reader", "in": "x" },
            { "dummy": "fence", "id": "fence", key: "reader" },
            { "submit": "b", "out": "x", "after": "fence" },
        ])
    };
    finds(program("wait"), &[]);
    finds(program("retain"), &["write_after_read"]);
}

#[test]
fn a_blocking_read_orders_all_that_follows() {
    let program =
        |step| json!([{ "submit": "a", "in": "x", "out": "y[0]" }, step, { "submit": "b", "out": "x" }]);
    finds(program(json!({ "get": "y[0]" })), &[]);
    finds(program(json!({ "get": "y[1]" })), &["write_after_read"]);
}

#[test]
fn a_scalar_write_waits_only_for_readers_that_hold_the_producer() {
    let new = json!({ "t": { "shape": [8], "dtype": "f32" } });
    finds(json!([{ "submit": "a", "new": new }, { "submit": "b", "in": "t" }, { "set": "t[0]" }]), &[]);
    finds(
        json!([{ "submit": "a", "out": "y" }, { "submit": "b", "in": "y" }, { "set": "y[0]" }]),
        &["write_after_read"],
    );
}

#[test]
fn rounds_do_not_overlap() {
    let mut scenario = scenario(json!([{ "submit": "a", "out": "x" }, { "submit": "b", "in": "x" }]));
    scenario["rounds"] = json!(3);
    scenario["ranks"] = json!(2);
    assert_eq!(found(&scenario), Vec::<Value>::new());
}

#[test]
fn updates_commute_with_each_other_alone() {
    let program = |after| {
        json!([
            { "for": "k", "to": 4, "do": [{ "submit": "b", "id": "part[k]", "no_dep": "x" }] },
            { "submit": "a", "in": "x", "after": after },
        ])
    };
    finds(program("part[0:4]"), &[]);
    assert_eq!(finds(program("part[0:3]"), &["read_after_write"])[0]["first"]["task"], "t3");
}

#[test]
fn a_tensor_does_not_outlive_its_scope() {
    let (make, read) = (
        json!({ "submit": "a", "new": { "t": { "shape": [8], "dtype": "f32" } } }),
        json!({ "submit": "b", "in": "t" }),
    );
    finds(json!([{ "scope": [make] }, read]), &["use_after_scope"]);
    finds(json!([make, { "scope": [read] }]), &[]);
}

#[test]
fn a_manual_scope_must_hold_what_it_uses() {
    let program = |times: u32, key: &str| {
        json!([{ "for": "i", "to": times, "do": [{ "manual": true, "scope": [
            { "submit": "a", "id": "maker", "new": { "t": { "shape": [8], "dtype": "f32" } } },
            { "submit": "b", "id": "user", "in": "t", "wait": "maker" },
            { "dummy": "end", "wait": "user", key: "maker" },
        ]}]}])
    };
    finds(program(2, "after"), &[]);
    finds(program(1, "wait"), &[]);
    let mut unheld = program(2, "retain");
    unheld[0]["do"][0]["scope"].as_array_mut().unwrap().pop();
    finds(unheld, &["unheld_tensor"]);
}

#[test]
fn deleting_any_one_edge_of_a_diamond_is_caught() {
    let steps = json!([
        { "submit": "a", "id": "top", "out": "x" },
        { "submit": "a", "id": "left", "in": "x[0:4]", "out": "y[0:4]", "after": ["top"] },
        { "submit": "b", "id": "right", "in": "x[4:8]", "out": "y[4:8]", "after": ["top"] },
        { "submit": "b", "in": "y", "after": ["left", "right"] },
    ]);
    finds(json!([{ "scope": steps, "manual": true }]), &[]);
    for (step, edge) in [(1, 0), (2, 0), (3, 0), (3, 1)] {
        let mut steps = steps.clone();
        steps[step]["after"].as_array_mut().unwrap().remove(edge);
        finds(json!([{ "scope": steps, "manual": true }]), &["read_after_write"]);
    }
}

#[test]
fn a_hang_is_found_too() {
    let mut scenario = scenario(json!([{ "scope": [{ "for": "i", "to": 8, "do": [{ "submit": "a" }] }] }]));
    scenario["set"] = json!({ "rings.task_window": 4 });
    assert_eq!(found(&scenario)[0]["kind"], "scope_deadlock");
}
