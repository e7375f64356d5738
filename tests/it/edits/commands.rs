//! Edits in every command that takes settings, and `compare` with two workloads.

use serde_json::{Value, json};
use tickmesh::{Collective, GraphBuilder, Operation, RunOptions, Setup, Shape, Time, Workload};

use super::{scenario, vector};
use crate::support::Sandbox;

/// Holds `s.json`, whose two kernels take 50 us in a row, and `fast.json`, whose take 30 us.
fn sandbox() -> Sandbox {
    let pair = |time| {
        let program = json!([{"scope": [{"submit": "a", "out": "x"}, {"submit": "b.0", "in": "x"}]}]);
        let mut file = scenario(json!({"a": vector(time), "b.0": vector("10us")}), program);
        (file["model"], file["set"]) = (json!("ideal"), json!({"noise.kernel": 0}));
        file.to_string()
    };
    let sandbox = Sandbox::new();
    sandbox.write("s.json", pair("40us")).write("fast.json", pair("20us"));
    sandbox
}

fn sides_us(case: &Value) -> [f64; 2] {
    ["before_ns", "after_ns"].map(|key| case[key].as_f64().unwrap() / 1000.0)
}

#[test]
fn studies_take_edits_as_they_take_any_setting() {
    let sandbox = sandbox();
    let json = |command: &str| sandbox.run(&format!("{command} --json")).exits(0).json();
    let compared = json(
        "compare s.json --runs 2 --set kernels.a.scale=2 -a kernels.b.0.time=1us -b kernels.a.scale=0.5",
    );
    assert_eq!(sides_us(&compared["cases"][0]), [81.0, 30.0]);

    let swept = json("sweep s.json --vary kernels.a.blocks=1..4*2");
    let latencies: Vec<_> =
        swept["points"].as_array().unwrap().iter().map(|point| point["latency_ns"].as_f64()).collect();
    assert_eq!(latencies, [50_000.0, 30_000.0, 20_000.0].map(Some));

    assert_eq!(json("size-rings s.json --set kernels.*.repeat=3")["unlimited_latency_ns"], 150_000.0);
    assert_eq!(json("check s.json --set kernels.a.fuse=b.0")["checked"], "1 task with 2 regions");

    let case = json!({"workload": "s.json", "set": {"kernels.a.scale": 0.5}});
    sandbox.write("suite.json", json!({"version": 1, "cases": {"edited": case}}).to_string());
    sandbox.run("bench suite.json --runs 2 --save base.json").exits(0);
    let slower = sandbox
        .run("bench suite.json --baseline base.json --set kernels.a.scale=0.75 --json")
        .exits(1)
        .json();
    assert_eq!(sides_us(&slower["cases"][0]), [30.0, 40.0]);
}

#[test]
fn shards_of_sweeps_with_other_edits_do_not_merge() {
    let sandbox = sandbox();
    for (shard, scale) in [(0, "0.5"), (1, "0.6")] {
        sandbox.run(&format!("sweep s.json --vary cores.clusters=1,2 --set kernels.a.scale={scale} --shard {shard}/2 -o o.csv")).exits(0);
    }
    sandbox.run("sweep --merge o.csv.0-of-2.shard o.csv.1-of-2.shard").exits(2);
}

#[test]
fn an_edited_recording_is_a_change_and_no_error_of_the_model() {
    let sandbox = Sandbox::new();
    sandbox.run("run vector-example --runs 1 -o r.trace").exits(0);
    let edited = sandbox.run("run r.trace --json --set kernels.*.repeat=5").exits(0).json();
    assert_eq!(edited["changed"], json!(["kernels.*.repeat=5"]));
    let notes = edited["notes"].to_string();
    assert!(
        notes.contains("not the model's error")
            && !notes.contains("calibrate")
            && !notes.contains("trust no"),
        "{notes}"
    );
    sandbox.run("validate r.trace --set kernels.*.scale=0.5").exits(2).says(&["has no place here"]);
}

#[test]
fn two_workloads_are_compared_on_paired_seeds() {
    let sandbox = sandbox();
    let found = sandbox.run("compare s.json fast.json --runs 3 --json -o both.svg").exits(0).json();
    assert_eq!(
        [&found["before"], &found["after"], &found["cases"][0]["verdict"]],
        ["s.json", "fast.json", "faster"]
    );
    assert_eq!(sides_us(&found["cases"][0]), [50.0, 30.0]);
    assert!(sandbox.read("both.svg").contains("fast.json"));
    // With noise, only paired seeds make a workload exactly as fast as itself.
    let itself = sandbox.run("compare s.json s.json --runs 3 --json --set noise.kernel=0.1").exits(0).json();
    assert_eq!(itself["cases"][0]["interval_percent"], json!([0.0, 0.0]));
    sandbox.run("compare s.json fast.json s.json").exits(2).says(&["only two workloads"]);
}

#[test]
fn a_built_graph_on_streams_is_edited_across_its_ranks() {
    let mut graph = GraphBuilder::new("layer");
    graph.model("ideal").set("runtime.kind", "streams");
    let kernel = |name, us| Operation::kernel(name, Shape::Aiv, Time::from_us(us)).stream(0);
    let mut producers = Vec::new();
    for rank in 0..2 {
        graph.on_rank(rank).unwrap();
        graph.add(kernel("bias", 2).wait(producers.clone())).unwrap();
        producers.push(graph.add(kernel("relu", 8)).unwrap());
        graph.add(Operation::collective(Collective::Barrier, 0, 0..2).stream(0)).unwrap();
    }
    let workload: Workload = graph.build().unwrap().into();
    let run = |edits: &[(&str, &str)]| {
        let mut options = RunOptions::default();
        options.setup = edits.iter().fold(Setup::default(), |setup, (key, value)| setup.set(key, value));
        let prediction = tickmesh::run(&workload, &options).unwrap();
        (prediction.tasks(), prediction.makespan().us())
    };
    let (tasks, makespan) = run(&[]);
    // Rank 1 starts when rank 0 has run both kernels.
    let barrier = makespan - 20.0;
    assert_eq!(run(&[("kernels.*.scale", "0.5")]), (tasks, 10.0 + barrier));
    assert_eq!(run(&[("kernels.*.repeat", "3")]), (3 * tasks, 3.0 * makespan));
    let (fewer, fused) = run(&[("kernels.bias.fuse", "relu")]);
    assert!(fewer < tasks && fused == makespan);
}
