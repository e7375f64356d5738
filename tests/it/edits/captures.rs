//! Edits that need the tensors of a timed capture, and `import` with edits.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Holds the capture `chip`: eight cube tasks of 100 us, each of which names all of a 1 GiB tensor. They run side
/// by side if they only read it, and one after another if they update it.
fn capture(role: &str) -> Sandbox {
    let is_chained = role == "INOUT";
    let row = |task: u64| {
        let start = 50 * (10 + if is_chained { 102 * task } else { 0 });
        json!([task, task, 1, start, start + 50 * 100])
    };
    let metadata = json!({"clock_freq_hz": 50_000_000, "num_cores": 72});
    let records = json!({"chip_swimlane_level": 1, "metadata": metadata, "aicore_tasks": Value::from_iter((0..8).map(row))});
    let arg = json!({"type": role, "tensor_id": 7, "dtype": "INT8", "shape": [1 << 30], "strides": [1]});
    let task = |task| json!({"task_id": task, "kernel_ids": [0, -1, -1], "args": [arg]});
    let edge = |task| json!({"pred": task - 1, "succ": task, "source": "tensormap", "flags": ["wait"]});
    let graph = json!({
        "tasks": Value::from_iter((0..8).map(task)),
        "edges": Value::from_iter((1..8).filter(|_| is_chained).map(edge)),
        "tensors": [{"tensor_id": 7, "buffer_addr": 4096, "dtype": "INT8", "buffer_numel": 1 << 30}],
    });
    let sandbox = Sandbox::new();
    sandbox
        .write("chip/chip_swimlane_records.json", records.to_string())
        .write("chip/deps.json", graph.to_string());
    sandbox
}

#[test]
fn slices_that_overstate_slow_no_replay_and_still_bound_its_gains() {
    let sandbox = capture("INPUT");
    let makespan_us = |edits: &str| {
        let command = format!("run chip --json --runs 1 {edits}");
        sandbox.run(&command).exits(0).json()["makespan_ns"].as_f64().unwrap() / 1000.0
    };
    let (plain, slices, wider) =
        (makespan_us(""), "--set kernels.*.bytes=slices", "--set kernels.*.blocks=3");
    assert!((makespan_us(slices) / plain - 1.0).abs() < 0.005);
    // The eight tasks took 98% of HBM for 100 us, so they cannot end in less than 98 us.
    assert!(makespan_us(wider) < plain / 2.0);
    assert!((98.0..plain + 5.0).contains(&makespan_us(&format!("{wider} {slices}"))));
    sandbox.run(&format!("run chip {slices}")).says(&["the slices of 8 tasks hold more than HBM can move"]);
}

#[test]
fn a_write_chain_is_found_in_a_timed_capture() {
    let found = capture("INOUT").run("what-if chip --runs 3 --json").exits(0).json();
    let chain = &found["cases"][0]["what_if"]["write_chains"][0];
    assert_eq!(chain["edges"], 7);
    assert!((690_000.0..760_000.0).contains(&chain["gain_ns"].as_f64().unwrap()), "{chain}");
}

#[test]
fn an_import_with_edits_runs_as_the_edited_capture_does() {
    let sandbox = capture("INOUT");
    let digest = |arguments: &str| {
        sandbox.run(&format!("run {arguments} --json --runs 1 --seed 2")).exits(0).json()["digest"].clone()
    };
    let settings = [
        "--set kernels.*.scale=0.7 --set kernels.*.blocks=5 --set cores.clusters=3",
        "--set kernels.*.repeat=3 --set kernels.*.no_dep=* --set kernels.*.bytes=slices",
    ];
    for set in settings {
        sandbox.run(&format!("import chip {set} -o edited.json")).exits(0);
        assert_eq!(digest("edited.json"), digest(&format!("chip {set}")), "{set}");
        assert_ne!(digest("edited.json"), digest("chip"), "{set}");
    }
    sandbox.run("import chip --set kernels.nope.scale=2 -o none.json").exits(2).says(&["no kernel matches"]);
    sandbox.run("import chip --set cores.clustrs=2 -o none.json").exits(2).says(&["`cores.clusters`"]);
    sandbox.run("import chip --set kernels.*.scale=2 -o none.csv").exits(2).says(&["takes no settings"]);
    assert!(sandbox.names().iter().all(|name| !name.starts_with("none")));
}
