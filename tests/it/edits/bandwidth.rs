//! Timed kernels that state their bytes.

use serde_json::{Value, json};
use tickmesh::{GraphBuilder, Operation, RunOptions, Shape, Time};

use super::{makespan_us, run, scenario, vector};
use crate::support::{Sandbox, with_scenario};

/// There are 48 vector cores, and HBM moves 1 MB in a microsecond.
const IDEAL: &str = "--model ideal --set memory.hbm=1TB/s";

fn reader(blocks: u32, bytes: &str) -> Value {
    scenario(
        json!({"k": {"on": "aiv", "time": "10us", "bytes": bytes}}),
        json!([{"submit": "k", "blocks": blocks}]),
    )
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 0.001, "{found} is not {expected}");
}

#[test]
fn blocks_take_their_own_time_until_they_ask_for_more_than_hbm_gives() {
    for (blocks, expected) in [(1, 10.0), (10, 10.0), (11, 11.0), (40, 40.0), (96, 96.0)] {
        assert_near(makespan_us(&reader(blocks, "blocks * 1MB"), IDEAL), expected);
    }
    assert_near(makespan_us(&reader(40, "40MB"), "--model ideal --set memory.hbm=2TB/s"), 20.0);
}

#[test]
fn a_kernel_that_asks_for_little_keeps_its_pace_beside_one_that_asks_for_much() {
    let kernels = json!({
        "light": {"on": "aiv", "time": "10us", "bytes": "1MB"},
        "heavy": {"on": "aiv", "time": "1us", "bytes": "30MB"},
        "after": vector("100us"),
    });
    let both = |awaited| {
        let tasks = json!([{"submit": "light", "id": "light"}, {"submit": "heavy", "id": "heavy"}, {"submit": "after", "after": awaited}]);
        makespan_us(&scenario(kernels.clone(), tasks), IDEAL) - 100.0
    };
    assert_near(both("light"), 10.0);
    assert_near(both("heavy"), 31.0);
}

#[test]
fn bytes_that_fit_leave_the_schedule_as_it_was() {
    let program = json!([{"for": "i", "to": 200, "do": [{"submit": "k", "blocks": 3, "id": "t[i % 20]", "after": "t[i % 20]?"}]}]);
    let plain = scenario(json!({"k": vector("10us")}), program);
    assert_eq!(run(&plain, "--set kernels.k.bytes=600KB")["digest"], run(&plain, "")["digest"]);
}

#[test]
fn a_recorded_time_is_not_slowed_twice() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.json", reader(40, "40MB").to_string())
        .run(&format!("run s.json {IDEAL} --runs 1 -o r.trace"))
        .exits(0);
    let makespan = |edits: &str| {
        sandbox.run(&format!("run r.trace {IDEAL} --json --runs 1 {edits}")).json()["makespan_ns"]
            .as_f64()
            .unwrap()
    };
    assert_near(makespan("") / 1000.0, 40.0);
    assert_near(makespan("--set kernels.k.bytes=40MB") / 1000.0, 40.0);
    // More blocks look like a gain only while bandwidth is free.
    assert_near(makespan("--set kernels.k.blocks=48") / 1000.0, 40.0 * 40.0 / 48.0);
    assert_near(makespan("--set kernels.k.blocks=48 --set kernels.k.bytes=40MB") / 1000.0, 40.0);
}

#[test]
fn slices_give_the_bytes_and_an_update_counts_twice() {
    let sliced =
        scenario(json!({"k": vector("1ns")}), json!([{"submit": "k", "in": "x[0:10]", "inout": "y"}]));
    let bytes = f64::from((10 + 2 * 64) * 256 * 4);
    assert_near(makespan_us(&sliced, &format!("{IDEAL} --set kernels.k.bytes=slices")), bytes / 1e6);
}

#[test]
fn kernels_on_two_streams_share_bandwidth() {
    let makespan = |bytes: u64| {
        let mut graph = GraphBuilder::new("pair");
        graph.model("ideal").set("runtime.kind", "streams").set("memory.hbm", "1TB/s");
        for stream in 0..2 {
            graph
                .add(Operation::kernel("copy", Shape::Aiv, Time::from_us(10)).bytes(bytes).stream(stream))
                .unwrap();
        }
        tickmesh::run(&graph.build().unwrap().into(), &RunOptions::default()).unwrap().makespan().us()
    };
    assert_near(makespan(4_000_000), 10.0);
    assert_near(makespan(8_000_000), 16.0);
}

#[test]
fn a_result_says_when_it_takes_bandwidth_to_be_free() {
    let says = |workload: &Value, arguments: &str| {
        with_scenario(workload, arguments).exits(0).stdout.contains("assumes that memory bandwidth is free")
    };
    let (free, sharing) = (reader(4, "0"), reader(4, "1MB"));
    let commands = [
        "run s.json --set cores.clusters=48",
        "run s.json --set kernels.k.blocks=8",
        "compare s.json --runs 2 -b kernels.k.scale=0.8",
        "sweep s.json --vary cores.clusters=12,48",
        "what-if s.json --runs 2",
    ];
    for command in commands {
        assert_eq!([says(&free, command), says(&sharing, command)], [true, false], "{command}");
    }
    assert!(!says(&free, "run s.json --set cores.clusters=12 --set kernels.k.scale=2"));
}

#[test]
fn only_a_timed_kernel_states_bytes() {
    let body = scenario(
        json!({"k": {"on": "aiv", "body": [{"work": "1us"}]}}),
        json!([{"submit": "k", "bytes": 8}]),
    );
    with_scenario(&body, "run s.json").exits(2).says(&["moves its own"]);
    with_scenario(&reader(1, "-1"), "run s.json").exits(2).says(&["`bytes`"]);
    let refusal = GraphBuilder::new("g").add(Operation::dummy("d").bytes(1)).unwrap_err();
    assert_eq!(refusal.cause(), "only a kernel states its `bytes`");
}
