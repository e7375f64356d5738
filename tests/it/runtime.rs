//! Each mechanism of the runtime, on graphs small enough to work out by hand.
//!
//! Most start from `ideal` and give one or two costs a round value.

use serde_json::{Value, json};

use crate::support::{Sandbox, tickmesh, with_scenario};

fn scenario(program: Value) -> Value {
    json!({
        "version": 1,
        "model": "ideal",
        "tensors": {
            "x": { "shape": [8, 8], "dtype": "f32" },
            "flat": { "shape": [64], "dtype": "f32", "view_of": "x" },
            "quiet": { "shape": [8], "dtype": "f32", "manual_dep": true },
        },
        "kernels": { "c": { "on": "aic", "time": "10us" }, "v": { "on": "aiv", "time": "10us" }, "m": { "on": "mix", "time": "10us" } },
        "program": program,
    })
}

/// Runs a program, with each `key=value` of `sets` as a `--set`.
fn run(program: Value, sets: &str) -> Value {
    with_scenario(&scenario(program), &format!("run s.json --json {}", flags(sets))).exits(0).json()
}

fn flags(sets: &str) -> String {
    sets.split_whitespace().map(|set| format!("--set {set} ")).collect()
}

fn latency_us(program: Value, sets: &str) -> f64 {
    run(program, sets)["latency_ns"].as_f64().unwrap() / 1000.0
}

/// Each row's task, core and start in microseconds, in that order.
fn starts(program: Value, sets: &str) -> Vec<(u64, u64, f64)> {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.json", scenario(program).to_string())
        .run(&format!("run s.json -o s.trace {}", flags(sets)))
        .exits(0);
    let file: Value = serde_json::from_str(&sandbox.read("s.trace")).unwrap();
    let number = |row: &Value, key: &str| row[key].as_u64().unwrap();
    let rows = file["trace"]["rows"].as_array().unwrap().iter();
    let mut rows: Vec<_> = rows
        .map(|row| (number(row, "task"), number(row, "core"), number(row, "start") as f64 / 1e6))
        .collect();
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

#[test]
fn the_tensor_map_infers_edges_with_the_runtimes_omissions() {
    for (first, second, edges) in [
        (("out", "x[0:4]"), ("in", "x[3]"), 1),
        (("out", "x[0:4]"), ("in", "x[4:]"), 0),
        (("inout", "x[:, 0:4]"), ("inout", "x[:, 4:8]"), 0),
        (("inout", "x[:, 0:4]"), ("inout", "x[7, 3]"), 1),
        (("in", "x"), ("inout", "x"), 0),
        (("out", "x"), ("out", "x"), 0),
        (("out", "x"), ("no_dep", "x"), 0),
        (("out", "quiet"), ("in", "quiet"), 0),
        // A reshaped view is compared by extent, so it meets a column that it does not touch.
        (("out", "x[:, 0]"), ("in", "flat[1:8]"), 1),
        (("out", "x[1]"), ("in", "flat[0:8]"), 0),
    ] {
        let steps = json!([{ "submit": "v", first.0: first.1 }, { "submit": "v", second.0: second.1 }]);
        let result = run(steps.clone(), "");
        assert_eq!(
            (&result["edges"], &result["latency_ns"]),
            (&json!(edges), &json!(f64::from(edges + 1) * 1e4)),
            "{steps}"
        );
        assert_eq!(run(json!([{ "manual": true, "scope": steps }]), "")["edges"], 0);
    }
}

#[test]
fn an_update_erases_only_the_writers_that_it_covers() {
    let edges = |update: &str| {
        run(json!([{ "submit": "v", "out": "x[0:2]" }, { "submit": "v", "inout": update }, { "submit": "v", "in": "x" }]), "")["edges"].clone()
    };
    assert_eq!([edges("x[0:4]"), edges("x[1:4]")], [2, 3]);
}

#[test]
fn the_orchestrator_pays_for_each_submit_while_tasks_run() {
    let program = json!([{ "submit": "v", "out": "x" }, { "submit": "v", "in": "x" }, { "submit": "v" }]);
    let costs = "orchestrator.submit=4us orchestrator.tensor=1us orchestrator.edge=2us";
    assert_eq!(starts(program.clone(), costs), [(0, 24, 5.0), (1, 24, 15.0), (2, 25, 16.0)]);
    assert_eq!(latency_us(program, &format!("{costs} runtime.serial=true")), 16.0 + 20.0);
}

#[test]
fn a_scalar_read_waits_for_writers_and_a_write_for_their_holders_too() {
    let new = json!({ "p": { "shape": [1], "dtype": "i32" } });
    let around = |access: Value| json!([{ "submit": "v", "new": new }, { "submit": "v", "in": "p", "time": "5us" }, access, { "submit": "v" }]);
    assert_eq!(
        [json!({ "get": "x" }), json!({ "get": "p" }), json!({ "set": "p" })]
            .map(|access| latency_us(around(access), "")),
        [15.0, 20.0, 25.0]
    );
}

#[test]
fn dummies_and_false_predicates_relay_edges() {
    let program = json!([
        { "submit": "v", "id": "a" },
        { "dummy": "relay", "after": "a", "id": "b" },
        { "submit": "v", "after": "b", "id": "c", "when": false },
        { "submit": "v", "after": "c" },
    ]);
    assert_eq!(latency_us(program, "scheduler.dummy=3us"), 10.0 + 2.0 * 3.0 + 10.0);
}

#[test]
fn the_fan_out_walk_is_serial_and_takes_the_newest_consumer_first() {
    let program = json!([{ "submit": "c", "id": "a" }, { "for": "i", "to": 3, "do": [{ "submit": "v", "after": "a" }] }]);
    let ready = 10.0 + 2.0 + 4.0 + 3.0;
    assert_eq!(
        starts(program, "scheduler.complete=2us scheduler.resolve=4us scheduler.edge=1us")[1..],
        [(1, 26, ready), (2, 25, ready), (3, 24, ready)]
    );
}

#[test]
fn a_finish_is_seen_at_the_next_poll_of_its_core() {
    // Dispatched at 0, and then read at 1, 5, 9 and 13 us. The read itself takes 3 us.
    assert_eq!(
        latency_us(json!([{ "submit": "v" }]), "scheduler.start=1ps scheduler.pass=1us scheduler.poll=3us")
            .round(),
        16.0
    );
}

#[test]
fn a_batch_is_published_at_once_and_a_cold_core_starts_late() {
    let rows = starts(
        json!([{ "submit": "c", "blocks": 3 }]),
        "cores.clusters=2 scheduler.batch=1us scheduler.dispatch=2us cores.cold_start=7us",
    );
    assert_eq!(rows, [(0, 0, 12.0), (0, 0, 22.0 + 3.0), (0, 1, 12.0)]);
}

#[test]
fn a_pending_task_starts_by_itself_and_never_moves() {
    let program = json!([{ "submit": "c", "time": "100us" }, { "submit": "c" }, { "submit": "c" }]);
    let machine = "cores.clusters=2 cores.pickup=1us";
    assert_eq!(starts(program.clone(), &format!("{machine} runtime.pending_slot=true"))[2], (2, 0, 101.0));
    assert_eq!(starts(program, machine)[2], (2, 1, 10.0));
}

#[test]
fn a_waiting_mix_task_holds_back_the_single_core_ones() {
    let program = json!([{ "submit": "c" }, { "delay": "1us" }, { "submit": "m" }, { "submit": "v" }]);
    assert_eq!(
        starts(program, "cores.clusters=1"),
        [(0, 0, 0.0), (1, 0, 10.0), (1, 1, 10.0), (1, 2, 10.0), (2, 1, 20.0)]
    );
}

#[test]
fn a_sync_start_drain_stops_every_other_dispatch() {
    let program = |sync_start| json!([{ "submit": "c" }, { "delay": "1us" }, { "submit": "c", "blocks": 2, "sync_start": sync_start }, { "delay": "1us" }, { "submit": "v" }]);
    let machine = "cores.clusters=2 runtime.schedulers=2 scheduler.drain=3us";
    let times =
        |sync_start| starts(program(sync_start), machine).into_iter().map(|row| row.2).collect::<Vec<_>>();
    assert_eq!(times(true), [0.0, 13.0, 13.0, 13.0]);
    assert_eq!(times(false), [0.0, 10.0, 1.0, 2.0]);
}

/// `dispatch_shape` in simpler's scheduler_dispatch.cpp.
#[test]
fn sync_start_tasks_share_a_batch_and_are_published_one_by_one() {
    let gang = json!({ "submit": "v", "blocks": 2, "sync_start": true });
    let costs = "scheduler.start=1us scheduler.batch=4us scheduler.dispatch=1us scheduler.barrier=500ns";
    let times = |clusters: u32| -> Vec<f64> {
        let rows = starts(json!([gang, gang, gang]), &format!("cores.clusters={clusters} {costs}"));
        rows.into_iter().step_by(2).map(|row| row.2).collect()
    };
    // The batch is paid for once. Each task then pays for its two blocks, and each later one for a barrier.
    assert_eq!(times(3), [7.0, 9.5, 12.0]);
    // With four cores, the third task drains until the first has ended at 17 us.
    assert_eq!(times(2), [7.0, 9.5, 17.0 + 4.0 + 2.0]);
}

#[test]
fn early_dispatch_hides_the_dispatch_behind_the_producer() {
    let program =
        |early| json!([{ "submit": "c", "id": "a", "early": early }, { "submit": "v", "after": "a" }]);
    let costs = "runtime.early_dispatch=true scheduler.dispatch=4us scheduler.doorbell=1us cores.gate=500ns";
    assert_eq!(
        [true, false].map(|early| latency_us(program(early), costs)),
        [14.0 + 1.5 + 10.0, 14.0 + 14.0]
    );
}

#[test]
fn one_held_task_holds_every_later_slot() {
    // The window admits three. The short tasks are done at once, but sit behind the long one.
    let program = json!([{ "for": "i", "to": 4, "do": [{ "scope": [{ "submit": "v", "time": "if(i == 0, 50us, 1us)" }] }] }]);
    let result = run(program, "rings.task_window=4");
    assert_eq!(result["latency_ns"], 51e3);
    assert_eq!(
        result["back_pressure"],
        json!([{ "ring": 1, "resource": "task_window", "stalls": 1, "stalled_ns": 50e3, "longest_ns": 50e3, "head": "r1t0" }])
    );
}

#[test]
fn a_consumer_holds_its_producers_heap_until_a_scheduler_releases_it() {
    let new = json!({ "p": { "shape": [1024], "dtype": "u8" } });
    let program = json!([{ "for": "i", "to": 2, "do": [{ "scope": [{ "submit": "v", "new": new }, { "submit": "v", "in": "p" }] }] }]);
    assert_eq!(latency_us(program, "rings.heap=1KiB scheduler.release=5us"), 20.0 + 5.0 + 20.0);
}

#[test]
fn a_lagging_watermark_is_made_exact_after_10_ms() {
    let program = json!([{ "scope": [{ "submit": "v" }] }, { "scope": [{ "for": "i", "to": 3, "do": [{ "submit": "v" }] }] }]);
    assert_eq!(
        ["1", "16"].map(|every| latency_us(
            program.clone(),
            &format!("rings.task_window=4 rings.publish_every={every}")
        )),
        [20.0, 10_010.0]
    );
}

#[test]
fn the_host_builds_the_whole_graph_before_anything_runs() {
    let program = json!([{ "submit": "v", "out": "x" }, { "submit": "v", "out": "x", "time": "15us" }, { "submit": "v", "in": "x" }]);
    // Two threads share the scan of three tasks. The last task is looked at once, for its newest producer.
    let costs = "runtime.kind=host_build_graph host.submit=2us host.upload=20us host.boot_scan=1us scheduler.edge=3us";
    assert_eq!(latency_us(program, costs), 6.0 + 20.0 + 2.0 + 15.0 + 3.0 + 10.0);
}

#[test]
fn rounds_follow_each_other_and_ranks_run_side_by_side() {
    for kind in ["tmr", "hbg"] {
        let file = scenario(json!([{ "submit": "v", "inout": "x", "time": "(1 + rank + round) * 1us" }]));
        let result = with_scenario(
            &file,
            &format!("run s.json -p ranks=2 -p rounds=3 --set runtime.kind={kind} --json"),
        )
        .exits(0)
        .json();
        assert_eq!((&result["tasks"], &result["latency_ns"]), (&json!(6), &json!(2e3 + 3e3 + 4e3)));
    }
}

#[test]
fn the_ideal_model_is_a_list_schedule() {
    // An independent heap-and-queue loop gives 1,481 us for this graph on 72 cores.
    let result = tickmesh("run layered-dag --model ideal --set cores.clusters=36 -p tasks=10000 --json")
        .exits(0)
        .json();
    assert!((result["makespan_ns"].as_f64().unwrap() / 1481e3 - 1.0).abs() < 0.005, "{result}");
}

#[test]
fn built_in_scenarios_have_their_published_task_counts() {
    let times = "--model ideal --json";
    for (workload, tasks) in [
        ("vector-example", 5),
        ("bgemm -p n=64", 128),
        ("alternating-matmul-add", 1000),
        ("paged-attention -p batch=4", 65_792 / 64),
        ("paged-attention -p batch=1 -p heads=64 -p page_size=64", 32_832 / 64),
        ("paged-attention-unroll -p batch=16", 1280 / 16),
        ("paged-attention-batch -p batch=16", 4112 / 16),
        ("paged-attention-small-ring", 258),
        // A prologue of five, an epilogue of one, and two allocations beside each layer's 277.
        ("qwen3-decode -p layers=2", 6 + 2 * 279),
    ] {
        assert_eq!(
            tickmesh(&format!("run {workload} {times}")).exits(0).json()["tasks"],
            tasks,
            "{workload}"
        );
    }
}

#[test]
fn two_processes_write_the_same_bytes() {
    let outputs = ["a.svg", "a.png", "a.json", "a.csv", "a.trace"];
    let run = |seed: u32| {
        let sandbox = Sandbox::new();
        let summary = sandbox
            .run(&format!(
                "run tiled-matmul -p groups=4 --runs 3 --seed {seed} --json -o {}",
                outputs.join(" -o ")
            ))
            .exits(0);
        (summary.stdout, outputs.map(|name| std::fs::read(sandbox.path(name)).unwrap()))
    };
    assert!(run(1) == run(1));
    assert_ne!(run(1).0, run(7).0);
}

#[test]
fn a_block_takes_its_own_time_on_whichever_core_it_lands() {
    for time in [json!(["1us", "7us"]), json!("1us + block * 6us"), json!({ "aiv": ["1us", "7us"] })] {
        for sets in ["cores.clusters=1", "cores.clusters=2"] {
            assert_eq!(
                latency_us(json!([{ "submit": "v", "blocks": 2, "time": time }]), sets),
                7.0,
                "{time}"
            );
        }
    }
}
