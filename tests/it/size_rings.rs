//! `size-rings`.

use serde_json::{Value, json};

use crate::support::{tickmesh, with_scenario};

const KEYS: [&str; 3] = ["task_window", "heap", "dep_pool"];

#[test]
fn the_sizes_meet_their_goal_and_the_next_smaller_ones_do_not() {
    let workload = "tiled-matmul -p groups=12 -p depth=2";
    let found = tickmesh(&format!("size-rings {workload} --json")).exits(0).json();
    for (goal, deadline) in
        [("finishes", f64::MAX), ("costs_no_time", found["unlimited_latency_ns"].as_f64().unwrap())]
    {
        let meets = |sizes: &Value| {
            let flags = KEYS.map(|key| format!("--set rings.{key}={}", sizes[key])).join(" ");
            let output = tickmesh(&format!("run {workload} {flags} --json"));
            output.code == 0 && output.json()["latency_ns"].as_f64().unwrap() <= deadline
        };
        assert!(meets(&found[goal]));
        let smaller: [fn(u64) -> u64; 3] = [|window| window / 2, |heap| heap - 1024, |pool| pool - 1];
        for (key, smaller) in KEYS.into_iter().zip(smaller) {
            let mut sizes = found[goal].clone();
            sizes[key][1] = json!(smaller(sizes[key][1].as_u64().unwrap()));
            assert!(!meets(&sizes), "{goal}: {sizes}");
        }
    }
    // A scope has four tasks, and two blocks of 64 KiB.
    assert_eq!(found["finishes"]["task_window"], json!([4, 8, 4, 4]));
    assert_eq!(found["finishes"]["heap"], json!([1024, 131_072, 1024, 1024]));
    assert!(found["finishes"]["latency_ns"].as_f64() > found["costs_no_time"]["latency_ns"].as_f64());
}

#[test]
fn a_failure_that_no_ring_mends_is_reported() {
    let scenario = json!({ "version": 1, "program": [{ "abort": "no" }] });
    with_scenario(&scenario, "size-rings s.json").exits(1).says(&["explicit_orch_fatal"]);
}
