//! Capacity errors and hangs: each is named, and the size that it suggests works.

use serde_json::{Value, json};

use crate::support::{tickmesh, with_scenario};

fn scenario(program: Value) -> Value {
    json!({
        "version": 1,
        "tensors": { "x": { "shape": [400], "dtype": "f32" } },
        "kernels": { "v": { "on": "aiv", "time": "200us" } },
        "program": program,
    })
}

fn repeat(count: u32, step: Value) -> Value {
    json!({ "for": "i", "to": count, "do": [step] })
}

#[track_caller]
fn failure(program: &Value, flags: &str) -> Value {
    with_scenario(&scenario(program.clone()), &format!("run s.json --json {flags}")).exits(1).json()["diagnostics"][0].clone()
}

/// https://github.com/hw-native-sys/simpler/pull/277
#[test]
fn a_scope_that_outgrows_the_window_is_a_structural_deadlock() {
    let run = |window: u32| {
        tickmesh(&format!("run alternating-matmul-add -p pairs=100 --set rings.task_window={window} --json"))
    };
    let diagnostic = &run(32).exits(1).json()["diagnostics"][0];
    for (key, value) in [
        ("kind", json!("scope_deadlock")),
        ("ring", json!(0)),
        ("scope", json!("program")),
        ("scope_tasks", json!(31)),
        ("head", json!("t0")),
        ("size_needed", json!(256)),
    ] {
        assert_eq!(diagnostic[key], value, "{key}");
    }
    run(128).exits(1);
    run(256).exits(0);
    tickmesh("run faults/scope-deadlock")
        .exits(1)
        .says(&["scope `batch`", "--set rings.task_window=32,128,32,32"]);
    tickmesh("run faults/scope-deadlock -p per_scope=16").exits(0);
}

/// https://github.com/hw-native-sys/simpler/pull/1086
#[test]
fn a_full_window_is_back_pressure_if_its_head_can_retire_and_deadlock_if_not() {
    let step = json!({ "scope": [{ "submit": "v", "inout": "x", "new": { "p": { "shape": [256], "dtype": "f32" } } }] });
    let flags = "--set rings.task_window=16 --set rings.heap=40KiB";
    let ahead = scenario(json!([repeat(40, step.clone())]));
    let result = with_scenario(&ahead, &format!("run s.json --json {flags}")).exits(0).json();
    let pressure = result["back_pressure"].as_array().unwrap();
    assert_eq!(
        (pressure.len(), &pressure[0]["resource"], &pressure[0]["stalls"]),
        (1, &json!("task_window"), &json!(40 - 15))
    );
    assert_eq!(result["diagnostics"], json!([]));
    with_scenario(&ahead, &format!("run s.json {flags}")).says(&["task window full", "behind r1t0"]);

    // Depths 3 and 4 share a ring, so the outer scope's one task pins all that follow.
    let pinned = json!([{ "scope": [{ "scope": [{ "name": "outer", "scope": [{ "submit": "v" }, repeat(40, step)] }] }] }]);
    let diagnostic = failure(&pinned, flags);
    assert_eq!(
        [&diagnostic["kind"], &diagnostic["scope"], &diagnostic["head"]],
        ["flow_control_deadlock", "outer", "r3t0"]
    );
    assert_eq!(diagnostic["size_needed"], 64);
}

/// https://github.com/hw-native-sys/simpler/issues/2256
#[test]
fn a_drain_that_blocks_its_own_doorbell_is_a_livelock() {
    let cycle = ["sync_start_livelock", "gang t21", "4 cores", "gated task t20", "doorbell", "drain"];
    tickmesh("run faults/sync-start-livelock").exits(1).says(&cycle);
    tickmesh("run faults/sync-start-livelock --set runtime.control_before_drain=true").exits(0);
}

#[test]
fn each_capacity_error_has_its_name_and_a_fix_that_works() {
    let block = json!({ "submit": "v", "new": { "p": { "shape": [768], "dtype": "f32" } } });
    let chain = json!([repeat(100, json!({ "submit": "v", "inout": "x" }))]);
    let wide =
        json!([repeat(200, json!({ "submit": "v", "id": "t[i]" })), { "submit": "v", "after": "t[0:200]" }]);
    let writers = json!([repeat(20, json!({ "submit": "v", "out": "x[i]" }))]);
    let host = "--set runtime.kind=host_build_graph";
    for (kind, program, flags, needed) in [
        ("heap_ring_deadlock", json!([repeat(5, block.clone())]), "--set rings.heap=8KiB", 15 * 1024),
        ("heap_ring_deadlock", json!([block]), "--set rings.heap=2KiB --model a5", 3 * 1024),
        (
            "heap_ring_deadlock",
            json!([repeat(4, json!({ "scope": [block, block, block] }))]),
            "--set rings.heap=8KiB",
            12 * 1024,
        ),
        ("dep_pool_overflow", chain.clone(), "--set rings.dep_pool=10", 99),
        ("dep_pool_overflow", wide, "--set rings.spill_pool=10", 200 - 64),
        ("tensormap_overflow", writers.clone(), "--set rings.tensor_map=10", 20),
        ("tensormap_overflow", writers.clone(), &format!("{host} --set rings.tensor_map=10"), 20),
        (
            "flow_control_deadlock",
            json!([repeat(9, json!({ "scope": [block] }))]),
            &format!("{host} --set rings.task_window=8"),
            16,
        ),
        (
            "heap_ring_deadlock",
            json!([repeat(9, json!({ "scope": [block] }))]),
            &format!("{host} --set rings.heap=8KiB"),
            27 * 1024,
        ),
        ("ready_queue_overflow", writers, &format!("{host} --set rings.ready_queue=8"), 32),
    ] {
        let diagnostic = failure(&program, flags);
        assert_eq!(
            (&diagnostic["kind"], &diagnostic["size_needed"]),
            (&json!(kind), &json!(needed)),
            "{diagnostic}"
        );
        let fix = diagnostic["fix"].as_str().unwrap().split(", or").next().unwrap();
        with_scenario(&scenario(program), &format!("run s.json {flags} {fix}")).exits(0);
    }
}

#[test]
fn calls_that_the_runtime_refuses_fail_under_its_names() {
    let deep = (0..64).fold(json!({ "submit": "v" }), |inner, _| json!({ "scope": [inner] }));
    let host = "--set runtime.kind=host_build_graph";
    for (kind, program, flags) in [
        ("invalid_args", json!([{ "manual": true, "scope": [{ "scope": [] }] }]), ""),
        ("invalid_args", json!([deep]), ""),
        ("invalid_args", json!([{ "submit": "v", "in": vec!["x"; 33] }]), ""),
        ("require_sync_start_invalid", json!([{ "submit": "v", "blocks": 49, "sync_start": true }]), ""),
        ("explicit_orch_fatal", json!([{ "abort": "bad shape" }]), ""),
        ("tensor_wait_timeout", json!([{ "submit": "v", "out": "x" }, { "get": "x[0]" }]), host),
        (
            "dep_pool_overflow",
            json!([repeat(129, json!({ "submit": "v", "id": "t[i]" })), { "dummy": "d", "after": "t[0:129]" }]),
            host,
        ),
        (
            "flow_control_deadlock",
            json!([repeat(9, json!({ "scope": [{ "submit": "v" }] }))]),
            "--set runtime.serial=true --set rings.task_window=8",
        ),
    ] {
        let diagnostic = failure(&program, flags);
        assert_eq!(diagnostic["kind"], kind, "{diagnostic}");
        assert!(diagnostic["place"].as_str().unwrap().starts_with("s.json:"));
    }
}

#[test]
fn a_wait_past_the_real_runtimes_timer_is_a_warning() {
    let slow = scenario(json!([repeat(4, json!({ "scope": [{ "submit": "v", "time": "1s" }] }))]));
    with_scenario(&slow, "run s.json --set rings.task_window=4")
        .exits(0)
        .says(&["warning[runtime_timeout]", "500.00 ms"]);
}
