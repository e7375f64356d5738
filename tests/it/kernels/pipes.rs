//! Ascend's pipes, flags and FIFO, the HBM that cores share, and AMD's wait counts.

use serde_json::{Value, json};

use super::{aiv, finds, is_clean, makespan, scenario, takes};
use crate::support::{Sandbox, tickmesh, with_scenario};

/// `ideal` has a2a3's clock.
const CYCLE_NS: f64 = 1.0 / 1.85;

fn repeat(count: u32, steps: Value) -> Value {
    json!({ "for": "i", "to": count, "do": steps })
}

#[test]
fn pipes_overlap_and_each_works_in_order() {
    let work = |pipe: &str, time: &str| json!({ "work": time, "pipe": pipe });
    let (load, compute) = (work("mte2", "3us"), work("vector", "2us"));
    takes(&aiv(json!([repeat(4, json!([load, compute]))])), "", 4.0 * 3000.0);
    let flagged = json!([load, { "set_flag": "loaded" }, { "wait_flag": "loaded" }, compute]);
    takes(&aiv(json!([repeat(4, flagged)])), "", 4.0 * 3000.0 + 2000.0);
    let all = json!({ "pipe_barrier": "all" });
    takes(&aiv(json!([repeat(4, json!([load, all, compute, all]))])), "", 4.0 * 5000.0);
    // More than a pipe's queue holds.
    takes(&aiv(json!([repeat(2000, json!([work("mte2", "1ns")]))])), "", 2000.0);
}

#[test]
fn an_instruction_costs_its_head_its_repeats_and_its_tail() {
    let add = json!({ "vector": "add", "in": ["tile[0]", "tile[1]"], "out": "tile[0]" });
    // 2 KiB are 8 repeats. A second instruction finds the pipe full.
    takes(&aiv(json!([add])), "", (10.0 + 2.0 * 8.0 + 14.0) * CYCLE_NS);
    takes(&aiv(json!([add, add])), "", (10.0 + 2.0 * 16.0 + 14.0) * CYCLE_NS);
    for (dtype, cycles) in [("f16", 6.0 + 64.0), ("f32", 6.0 + 2.0 * 128.0)] {
        let buffer = |space: &str, dtype: &str| json!({ "shape": [64, 64], "dtype": dtype, "in": space });
        let buffers =
            json!({ "a": buffer("l0a", dtype), "b": buffer("l0b", dtype), "c": buffer("l0c", "f32") });
        let kernel =
            json!({ "on": "aic", "buffers": buffers, "body": [{ "matmul": ["a", "b"], "out": "c" }] });
        takes(&scenario("ideal", kernel), "", cycles * CYCLE_NS);
    }
}

#[test]
fn cores_share_the_bandwidth_of_hbm() {
    let rates = "--set paths.gm_to_ub=100GB/s --set memory.hbm=400GB/s";
    for (blocks, gb_per_s) in [(1, 100.0), (4, 100.0), (8, 50.0), (32, 12.5)] {
        let mut scenario = aiv(json!([{ "copy": "x[block]", "to": "tile[0]" }]));
        scenario["program"][0]["blocks"] = blocks.into();
        takes(&scenario, rates, 2048.0 / gb_per_s);
    }
}

#[test]
fn copies_in_a_row_pay_the_latency_once() {
    let flags = "--set memory.latency=1us --set paths.gm_to_ub=2GB/s --set paths.ub_to_gm=2GB/s";
    for copy in [json!({ "copy": "x[i]", "to": "tile[0]" }), json!({ "copy": "tile[0]", "to": "y[i]" })] {
        takes(&aiv(json!([repeat(4, json!([copy]))])), flags, 1000.0 + 4.0 * 1024.0);
        takes(&aiv(json!([repeat(4, json!([copy, { "pipe_barrier": "all" }]))])), flags, 4.0 * 2024.0);
    }
}

#[test]
fn l2_serves_a_region_again_until_it_is_pushed_out() {
    let loads =
        |rows: u32| aiv(json!([repeat(8, json!([{ "copy": format!("x[i % {rows}]"), "to": "tile[0]" }]))]));
    let flags = "--set memory.l2=6KiB --set memory.hbm=1GB/s --set paths.gm_to_ub=2GB/s";
    takes(&loads(2), flags, 2.0 * 2048.0 + 6.0 * 1024.0);
    takes(&loads(4), flags, 8.0 * 2048.0);
}

#[test]
fn stores_outrun_hbm_only_while_l2_has_room() {
    let flags = "--set memory.l2=4MiB --set memory.hbm=1GB/s --set paths.ub_to_gm=1000GB/s --json";
    let store = |mib: u32| {
        let buffers = json!({ "tile": { "shape": [64, 512], "dtype": "f32" } });
        let body = json!([repeat(8 * mib, json!([{ "copy": "tile", "to": "y" }]))]);
        let scenario = scenario("ideal", json!({ "on": "aiv", "buffers": buffers, "body": body }));
        makespan(with_scenario(&scenario, &format!("run s.json {flags}"))) / f64::from(1 << 20)
    };
    // HBM takes one unit for each MiB. When the kernel ends, L2 may still hold up to 4.
    assert!((store(4) - 0.004).abs() < 1e-6);
    assert!((36.0..=38.0).contains(&store(40)), "{}", store(40));
}

#[test]
fn a_race_between_pipes_names_both_sides_and_the_flag() {
    let (load, double) = (
        json!({ "copy": "x[0]", "to": "tile[0]" }),
        json!({ "vector": "mul", "in": "tile[0]", "scalar": 2, "out": "tile[1]" }),
    );
    let (set, wait) = (json!({ "set_flag": "loaded" }), json!({ "wait_flag": "loaded" }));
    let race = finds(&aiv(json!([load, double])), "read_before_copy", &["flag from `mte2` to `vector`"]);
    assert!(race["place"].as_str().unwrap().contains("body[1]"), "{race}");
    assert!(race["other_place"].as_str().unwrap().contains("body[0]"), "{race}");
    is_clean(&aiv(json!([load, set, wait, double])));
    finds(
        &aiv(json!([load, set, wait, double, load])),
        "slot_overwritten",
        &["flag from `vector` to `mte2`"],
    );
    finds(&aiv(json!([set, wait, wait])), "flag_deadlock", &["needs signal number 2 and has had 1"]);
}

#[test]
fn blocks_race_unless_their_stores_are_atomic_or_apart() {
    let store = |to: &str, atomic: bool| {
        let mut scenario = aiv(json!([{ "copy": "tile[0]", "to": to, "atomic": atomic }]));
        scenario["program"][0]["blocks"] = 2.into();
        scenario
    };
    finds(&store("y[0]", false), "data_race", &["of block 0", "of block 1"]);
    is_clean(&store("y[0]", true));
    is_clean(&store("y[block]", false));
}

/// The cube pushes `tiles` at once, and each vector core pops them and frees the first `freed`.
fn fifo(slots: u32, tiles: u32, freed: u32) -> Value {
    let buffers = json!({
        "product": { "shape": [16, 16], "dtype": "f32", "in": "l0c" },
        "half": { "shape": [8, 16], "dtype": "f32", "in": "ub" },
    });
    let pop =
        json!([{ "pop": "f", "to": "half" }, { "if": format!("i < {freed}"), "do": [{ "free": "f" }] }]);
    let roles = json!({
        "cube": { "on": "aic", "do": [repeat(tiles, json!([{ "push": "product", "to": "f" }]))] },
        "vector": { "on": "aiv", "do": [repeat(tiles, pop)] },
    });
    let fifos = json!({ "f": { "shape": [16, 16], "dtype": "f32", "slots": slots } });
    scenario("ideal", json!({ "on": "mix", "buffers": buffers, "fifos": fifos, "roles": roles }))
}

#[test]
fn a_fifo_grants_room_in_batches() {
    // Up to two slots make one batch, and more make two.
    for (slots, batch) in [(1, 1), (2, 2), (4, 2), (8, 4)] {
        is_clean(&fifo(slots, slots, 0));
        is_clean(&fifo(slots, slots + batch, batch));
        is_clean(&fifo(slots, 5 * slots, 5 * slots));
        let stuck = with_scenario(&fifo(slots, slots + 1, batch - 1), "run s.json");
        stuck.exits(1).says(&["flag_deadlock", "room in f"]);
    }
}

#[test]
fn a_wait_count_covers_one_waves_own_older_loads() {
    let waves = |pending: u32, sync: bool, row: &str| {
        let load = |stage: u32| json!({ "copy": "x[lane]", "to": format!("lds[{stage}, lane]"), "counter": "vmcnt" });
        let steps = json!([
            load(0), load(1),
            { "wait_count": pending, "counter": "vmcnt" },
            { "if": sync, "do": [{ "sync": "block" }] },
            { "work": "1ns", "in": format!("lds[{row}]") },
        ]);
        let buffers = json!({ "lds": { "stages": 2, "shape": [2, 512], "dtype": "f32" } });
        scenario(
            "mi300x",
            json!({ "on": "cu", "buffers": buffers, "roles": { "wave": { "lanes": 2, "do": steps } } }),
        )
    };
    is_clean(&waves(1, false, "0, lane"));
    finds(&waves(1, false, "1, lane"), "read_before_copy", &["`wait_count` 0 on `vmcnt`"]);
    finds(&waves(2, false, "0, lane"), "read_before_copy", &["`wait_count` 1 on `vmcnt`"]);
    finds(&waves(0, false, "0, 1 - lane"), "read_before_copy", &["`sync`"]);
    is_clean(&waves(1, true, "0, 1 - lane"));
}

/// pto-isa's `gemm_performance`. The larger sizes are in the accuracy report.
#[test]
fn gemm_is_within_a_tenth_of_the_measured_times() {
    for (n, us) in [(1536, 38.8), (3072, 206.7)] {
        let predicted = makespan(tickmesh(&format!("run gemm -p n={n} --json"))) / 1000.0;
        assert!((predicted / us - 1.0).abs() < 0.1, "n = {n}: {predicted} us");
    }
}

#[test]
fn a_lone_kernel_fills_its_picture() {
    let sandbox = Sandbox::new();
    // The kernel takes a few microseconds, and its dispatch is over before it starts.
    sandbox.run("run mix-tpush-tpop -o zoomed.svg").exits(0);
    sandbox.run("run mix-tpush-tpop -o whole.svg --window 0us..100us").exits(0);
    assert_eq!(
        ["zoomed.svg", "whole.svg"].map(|name| sandbox.read(name).contains("dispatch")),
        [false, true]
    );
}

#[test]
fn a_swimlane_opens_a_core_into_its_pipes_and_roles() {
    let sandbox = Sandbox::new();
    for (workload, parts) in [
        ("mix-tpush-tpop", &["MTE2", "CUBE", "VECTOR", "wait"][..]),
        (
            "tma-pipeline -p tiles=8 -p stages=2",
            &["SM 0", "producer", "consumer", "TMA", "full[0]", "empty[0]"],
        ),
    ] {
        sandbox.run(&format!("run {workload} -o lanes.svg")).exits(0);
        let picture = sandbox.read("lanes.svg");
        assert!(parts.iter().all(|part| picture.contains(part)), "{workload}");
    }
}
