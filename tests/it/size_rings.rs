//! `size-rings`.

use serde_json::{Value, json};

use crate::support::{Sandbox, tickmesh, with_scenario};

fn flags(sizes: &Value) -> String {
    let given = ["task_window", "heap", "dep_pool"].into_iter().filter(|&key| !sizes[key].is_null());
    given.map(|key| format!("--set rings.{key}={} ", sizes[key])).collect()
}

#[test]
fn the_sizes_meet_their_goal_and_a_smaller_window_or_heap_deadlocks() {
    let workload = "tiled-matmul -p groups=12 -p depth=2";
    let found = tickmesh(&format!("size-rings {workload} --json")).exits(0).json();
    let run = |sizes: &Value| tickmesh(&format!("run {workload} {} --json", flags(sizes)));
    // A scope has four tasks and two blocks of 64 KiB, and a third block's room is lost when the heap wraps.
    assert_eq!(found["finishes"]["task_window"], json!([4, 8, 4, 4]));
    assert_eq!(found["finishes"]["heap"], json!([1024, 3 * 65536, 1024, 1024]));
    // No ring retires 64 tasks, so no entry comes back: 12 scopes of three edges.
    assert_eq!(found["finishes"]["dep_pool"], json!([4, 36, 4, 4]));
    let slowest = run(&found["finishes"]).exits(0).json()["latency_ns"].as_f64();
    let free = run(&found["costs_no_time"]).exits(0).json()["latency_ns"].as_f64();
    assert!(slowest > free && free <= found["unlimited_latency_ns"].as_f64());
    for (key, smaller) in [("task_window", 4), ("heap", 3 * 65536 - 1024)] {
        let mut sizes = found["finishes"].clone();
        sizes[key][1] = json!(smaller);
        run(&sizes).exits(1);
    }
}

#[test]
fn a_failure_that_no_ring_mends_is_reported() {
    let scenario = json!({ "version": 1, "program": [{ "abort": "no" }] });
    with_scenario(&scenario, "size-rings s.json").exits(1).says(&["explicit_orch_fatal"]);
}

#[test]
fn a_wait_past_the_real_runtimes_timer_is_not_finishing() {
    // `head` keeps its ring for 1.3 s, so all eight buffers behind it must fit at once.
    let fill = json!({ "submit": "quick", "new": { "t": { "shape": ["1MiB"], "dtype": "u8" } } });
    let scenario = json!({
        "version": 1,
        "kernels": { "slow": { "on": "aic", "time": "1300ms" }, "quick": { "on": "aiv", "time": "2us" } },
        "program": [
            { "submit": "slow", "id": "slow" },
            { "scope": [{ "dummy": "head", "id": "h" }, { "submit": "quick", "after": ["h", "slow"] }] },
            { "for": "i", "to": 8, "do": [{ "scope": [fill] }] },
        ],
    });
    let sizes = &with_scenario(&scenario, "size-rings s.json --json").exits(0).json()["finishes"];
    assert_eq!((&sizes["heap"][1], &sizes["task_window"][1]), (&json!(8 << 20), &json!(16)));
    let run = with_scenario(&scenario, &format!("run s.json {} --json", flags(sizes))).exits(0).json();
    assert_eq!(run["diagnostics"], json!([]));
}

#[test]
fn nothing_is_advised_that_a_recording_does_not_hold() {
    let sandbox = Sandbox::with_saved_files();
    let sizes =
        |path: &str| sandbox.run(&format!("size-rings {path} --json")).exits(0).json()["finishes"].take();
    let with_graph = sizes("captures/arrays");
    assert!(with_graph["heap"].is_null() && with_graph["dep_pool"].is_array(), "{with_graph}");
    assert!(!with_graph["set"].to_string().contains("heap"));
    sandbox.run("size-rings captures/arrays").says(&["no heap is advised"]);
    assert!(sizes("captures/merged")["dep_pool"].is_null(), "a swimlane alone omits edges");
}

#[test]
fn a_recordings_window_holds_the_longest_scope_that_it_can_have_had() {
    // The replay closes a scope every 1,024 tasks, and the recorded program never did.
    let scenario = json!({
        "version": 1,
        "model": "ideal",
        "kernels": { "k": { "on": "aiv", "time": "1us" } },
        "program": [{ "scope": [{ "for": "i", "to": 2100, "do": [{ "submit": "k" }] }] }],
    });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string()).run("run s.json -o s.trace").exits(0);
    let found = sandbox.run("size-rings s.trace --json").exits(0).json();
    assert_eq!(found["finishes"]["task_window"], json!([4, 4096, 4, 4]));
}

#[test]
fn a_heap_that_would_wrap_over_a_tensor_in_use_is_not_advised() {
    let make = json!({ "submit": "k", "new": { "t[i]": { "shape": [4096], "dtype": "u8" } } });
    let scenario = json!({
        "version": 1,
        "kernels": { "k": { "on": "aiv", "time": "1us" } },
        "program": [{ "for": "i", "to": 10, "do": [{ "scope": [make] }] }, { "submit": "k", "in": "t[0]" }],
    });
    let found = with_scenario(&scenario, "size-rings s.json --json").exits(0).json();
    assert_eq!(found["finishes"]["heap"][1], 10 * 4096);
}

#[test]
fn a_chip_with_no_rings_gets_no_sizes() {
    tickmesh("size-rings tma-elementwise-add -m h100").exits(2).says(&["h100: ", "no rings to size"]);
}

#[test]
fn stalls_that_cost_no_time_are_not_left_to_look_like_a_loss() {
    let run = |after: &[&str]| {
        let scenario = json!({
            "version": 1, "model": "ideal", "set": {"rings.task_window": 4, "cores.clusters": 8},
            "kernels": {"k": {"on": "aic", "time": "10us"}}, "tensors": {"x": {"shape": [8], "dtype": "f32"}},
            "program": [{"for": "i", "to": 8, "do": [{"scope": [{"submit": "k", "inout": after}]}]}],
        });
        with_scenario(&scenario, "run s.json").exits(0).says(&["back-pressure"])
    };
    // A chain of eight takes 80 us however many are submitted ahead, and eight that are free could all run at once.
    run(&["x"]).says(&["with rings that never fill, the latency is 80.00 us"]);
    assert!(!run(&[]).stdout.contains("cost less than they seem"));
}
