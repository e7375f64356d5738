//! Graphs with no timings, and the kernel times that users give them.

use serde_json::{Value, json};
use tickmesh::{RunOptions, Setup, Workload};

use crate::support::{ROOT, Sandbox};

const STATS: &str = "mlp/scope_stats/scope_stats.jsonl";

/// With the sample's times, a layer is its norm, the slower projection, `silu_mul`, a `down_proj` and the
/// assumed `residual_add`: 6 + 140 + 9 + 75 + 10 us.
const LAYER_NS: f64 = 240e3;

/// A folder with the sample graph in `mlp`, and its times in `times.csv`.
fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -R '{ROOT}/examples/mlp' . && mv mlp/times.csv .")).exits(0);
    sandbox
}

fn ideal(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("run {arguments} --model ideal --runs 1 --json")).exits(0).json()
}

fn change_graph(sandbox: &Sandbox, change: impl FnOnce(&mut Value)) {
    let mut graph = serde_json::from_str(&sandbox.read("mlp/deps.json")).unwrap();
    change(&mut graph);
    sandbox.write("mlp/deps.json", graph.to_string());
}

#[test]
fn a_result_says_which_times_are_assumed_and_what_rests_on_them() {
    let sandbox = sample();
    let found = ideal(&sandbox, "mlp --times times.csv");
    assert_eq!((&found["tasks"], &found["makespan_ns"]), (&json!(16), &json!(2.0 * LAYER_NS)));
    assert_eq!(found["assumed_kernels"], json!(["residual_add"]));
    let assumed = &found["assumed_times"];
    assert_eq!([&assumed["latency_if_zero_ns"], &assumed["latency_if_doubled_ns"]], [460e3, 500e3]);
    assert_eq!(assumed["latency_share"], 20.0 / 480.0);
    assert_eq!(assumed["core_time_share"], 40.0 / (24.0 + 1680.0 + 1440.0 + 144.0 + 1200.0 + 40.0));
    sandbox
        .run("run mlp --times times.csv --model ideal")
        .exits(0)
        .says(&["residual_add", "4% of the latency"]);

    let bare = ideal(&sandbox, "mlp");
    assert_eq!((&bare["makespan_ns"], &bare["assumed_times"]["latency_share"]), (&json!(100e3), &json!(1.0)));
    let edited = ideal(&sandbox, "mlp --times times.csv --set kernels.residual_add.time=1us");
    assert_eq!((&edited["assumed_kernels"], &edited["assumed_times"]), (&json!([]), &Value::Null));
}

#[test]
fn every_command_takes_a_graph_and_those_that_need_a_run_say_so() {
    let sandbox = sample();
    for command in [
        "check mlp",
        "size-rings mlp",
        "compare mlp -b runtime.schedulers=2 --runs 2",
        "compare mlp mlp/deps.json --runs 2",
        "what-if mlp --runs 2",
        "sweep mlp --vary runtime.schedulers=1,2",
    ] {
        sandbox.run(&format!("{command} --times times.csv")).exits(0).says(&["is assumed to take 10"]);
    }
    for command in ["show mlp", "validate mlp", "calibrate mlp -o chip.json"] {
        sandbox.run(command).exits(2).says(&["deps.json", "no timing records", "tickmesh run"]);
    }
    let mut options = RunOptions::default();
    options.setup = Setup::default().model("ideal").times(sandbox.path("times.csv"));
    let workload = Workload::load(sandbox.path("mlp").to_str().unwrap()).unwrap();
    let prediction = tickmesh::run(&workload, &options).unwrap();
    assert_eq!(prediction.makespan_ns(), Some(2.0 * LAYER_NS));
    assert_eq!(
        (prediction.assumed_kernels(), prediction.assumed_share()),
        (&["residual_add".to_owned()][..], Some(20.0 / 480.0))
    );
}

#[test]
fn the_graph_may_be_given_in_any_of_its_forms() {
    let sandbox = sample();
    let digest = |path: &str| ideal(&sandbox, &format!("{path} --times times.csv"))["digest"].take();
    let expected = digest("mlp");
    assert_eq!(digest("mlp/deps.json"), expected);
    sandbox.shell("mkdir run && mv mlp run/dfx_outputs && gzip -r run/dfx_outputs").exits(0);
    assert_eq!([digest("run"), digest("run/dfx_outputs/deps.json.gz")], [expected.clone(), expected]);
    sandbox
        .shell("for r in 0 1; do mkdir -p two/rank$r && cp -R run/dfx_outputs two/rank$r/d0; done")
        .exits(0);
    let ranks = ideal(&sandbox, "two --times times.csv");
    assert_eq!((&ranks["tasks"], &ranks["makespan_ns"]), (&json!(32), &json!(2.0 * LAYER_NS)));
    sandbox.run("import two --times times.csv -o two.json").exits(0);
    assert_eq!(ideal(&sandbox, "two.json")["digest"], ranks["digest"]);
}

#[test]
fn an_imported_graph_runs_as_the_graph_does() {
    let sandbox = sample();
    let scenario = sandbox.run("import mlp --times times.csv").exits(0).json();
    let layer = &scenario["program"][1];
    assert_eq!(
        (&layer["name"], &scenario["kernels"]["residual_add"]["assumed"]),
        (&json!("mlp.cpp:21"), &json!(true))
    );
    // The second half of `down_proj`: columns 2048 on, of the second layer's weights and of the allocation.
    assert_eq!(layer["scope"][6]["in"][1], "tensor3[11008:22016, 2048:4096]");
    assert_eq!(layer["scope"][6]["out"], "tensor9[0:16, 2048:4096]");
    assert!(layer["scope"][7]["wait"].is_null(), "the tensor map infers those edges");
    sandbox.write("mlp.json", scenario.to_string());
    let digest = |workload: &str| {
        sandbox.run(&format!("run {workload} --seed 3 --runs 1 --json")).exits(0).json()["digest"].take()
    };
    assert_eq!(digest("mlp.json"), digest("mlp --times times.csv"));
}

/// A scope has 8 tasks, and blocks of 128, 128, 344, 344 and 344 KiB: 1,288 KiB. Below 1,416 KiB the second
/// scope's first block wraps, and that scope cannot end short of the old tail.
#[test]
fn ring_sizes_follow_the_recorded_scopes_and_blocks() {
    let sandbox = sample();
    let run = |set: &str| sandbox.run(&format!("run mlp --runs 1 --set rings.{set}"));
    run("task_window=8").exits(1).says(&["scope_deadlock", "mlp.cpp:21"]);
    run("task_window=16").exits(0);
    let sizes = sandbox.run("size-rings mlp --json").exits(0).json()["finishes"].take();
    assert_eq!((&sizes["task_window"][1], &sizes["heap"][1]), (&json!(16), &json!(1416 * 1024)));
    run("heap=1415KiB").exits(1).says(&["heap_ring_deadlock"]);
    run("heap=1416KiB").exits(0);

    sandbox.shell("rm -r mlp/scope_stats mlp/name_map.json").exits(0);
    let sizes =
        sandbox.run("size-rings mlp --json").exits(0).says(&["no heap is advised"]).json()["finishes"].take();
    assert_eq!((&sizes["task_window"][1], &sizes["heap"]), (&json!(32), &Value::Null));
    assert_eq!(ideal(&sandbox, "mlp")["assumed_kernels"][0], "func_0");
}

#[test]
fn a_capture_gains_its_scope_statistics_and_survives_bad_ones() {
    let sandbox = sample();
    let graph: Value = serde_json::from_str(&sandbox.read("mlp/deps.json")).unwrap();
    let mut rows = Vec::new();
    for task in graph["tasks"].as_array().unwrap() {
        let core = if task["kernel_ids"][0] == -1 { 24 } else { 0 };
        for _ in 0..task["block_num"].as_u64().unwrap() {
            rows.push(json!([
                core,
                task["task_id"],
                rows.len() + 1,
                100 * rows.len() + 50,
                100 * rows.len() + 100
            ]));
        }
    }
    let metadata = json!({"clock_freq_hz": 50_000_000, "num_cores": 72});
    let records = json!({"chip_swimlane_level": 1, "metadata": metadata, "aicore_tasks": rows});
    sandbox.write("mlp/chip_swimlane_records.json", records.to_string());
    assert_eq!(sandbox.run("size-rings mlp --json").exits(0).json()["finishes"]["heap"][1], 1416 * 1024);
    // Every block took 1 us, and the table leaves that to `residual_add` alone.
    let found = ideal(&sandbox, "mlp --times times.csv");
    assert_eq!(
        (&found["makespan_ns"], &found["changed"][1]),
        (&json!(462e3), &json!("the kernel times of times.csv"))
    );
    sandbox.write(STATS, "{").run("size-rings mlp").exits(0).says(&["no heap is advised"]);
    sandbox.run("run mlp").exits(0).says(&["scope statistics are not used", "truncated"]);
}

#[test]
fn times_come_from_several_files_and_stray_names_are_reported() {
    let sandbox = sample();
    let mut utf16 = vec![0xff, 0xfe];
    utf16.extend(
        "KERNEL;Time (us)\r\nGate_Proj;130,5\r\nresidual_ad;1\r\n".encode_utf16().flat_map(u16::to_le_bytes),
    );
    let found = ideal(sandbox.write("more.csv", utf16), "mlp --times times.csv --times more.csv");
    assert_eq!((&found["makespan_ns"], &found["unmatched_times"]), (&json!(461e3), &json!(["residual_ad"])));
    assert!(found["notes"].to_string().contains("`residual_ad` (did you mean `residual_add`?)"));
    sandbox.write("twice.csv", "kernel,time\nup_proj,1us\nup_proj,2us\n");
    sandbox.run("run mlp --times twice.csv").exits(2).says(&["twice.csv:3", "line 2"]);
    sandbox.run("run mlp --times mlp").exits(2).says(&["records no kernel's time"]);

    sandbox.run("run mlp --times times.csv --set kernels.*.scale=0.5 -o half.trace").exits(0);
    assert_eq!(ideal(&sandbox, "mlp --times half.trace")["makespan_ns"], LAYER_NS);
    sandbox.run("import mlp -o mlp.json").exits(0);
    assert_eq!(ideal(&sandbox, "mlp.json --times times.csv")["makespan_ns"], 2.0 * LAYER_NS);
    let compared = sandbox
        .run("compare mlp --times times.csv -b times=half.trace -m ideal --runs 2 --json")
        .exits(0)
        .json();
    assert_eq!(compared["cases"][0]["verdict"], "faster");
}

#[test]
fn times_from_a_run_of_another_shape_or_chip_are_flagged() {
    let sandbox = sample();
    sandbox.run("run mlp --times times.csv --set kernels.up_proj.blocks=5 -m a5 -o other.trace").exits(0);
    let words =
        ["another number of blocks there", ": up_proj", "kernel times are from a5, and the model is of a2a3"];
    sandbox.run("run mlp --times other.trace --runs 1").exits(0).says(&words);

    // A graph from before `block_num` takes a kernel's blocks only from a run that has the same tasks.
    let executions = |trace: &str| {
        sandbox.run(&format!("run mlp --times {trace} --runs 1 -o rows.csv")).exits(0);
        sandbox.read("rows.csv").lines().filter(|line| line.contains(",gate_proj,")).count()
    };
    sandbox.run("run mlp --set kernels.*.repeat=2 -o longer.trace").exits(0);
    change_graph(&sandbox, |graph| {
        graph["tasks"].as_array_mut().unwrap().iter_mut().for_each(|task| task["block_num"] = Value::Null);
    });
    assert_eq!([executions("other.trace"), executions("longer.trace")], [24, 2]);
}

#[test]
fn the_table_of_times_reads_back_and_keeps_names_as_text() {
    let sandbox = sample();
    sandbox.write(
        "mlp/name_map.json",
        json!({"callable_id_to_name": {"0": "=norm, \"rms\"", "1": "gate_proj"}}).to_string(),
    );
    sandbox.run("import mlp --times times.csv -o table.csv").exits(0);
    let table = sandbox.read("table.csv");
    assert!(
        table.starts_with(
            "kernel,time,cores,tasks,blocks\n\"'=norm, \"\"rms\"\"\",,aiv,2,8\ngate_proj,140us,aic,2,24\n"
        ),
        "{table}"
    );
    let found = ideal(sandbox.write("table.csv", table.replace(",,", ",1us,")), "mlp --times table.csv");
    assert_eq!((&found["makespan_ns"], &found["assumed_kernels"]), (&json!(288e3), &json!([])));
}

#[test]
fn letter_case_counts_only_between_two_kernels() {
    let sandbox = sample();
    let names = json!({"callable_id_to_name": {"0": "norm", "1": "Norm", "2": "up", "3": "UP"}});
    sandbox
        .write("mlp/name_map.json", names.to_string())
        .write("t.csv", "kernel,time\nNORM,5us\nnorm,3us\nup,7us\n");
    sandbox.run("import mlp --times t.csv -o table.csv").exits(0);
    let table = sandbox.read("table.csv");
    for row in ["\nnorm,3us,", "\nNorm,5us,", "\nup,7us,", "\nUP,,"] {
        assert!(table.contains(row), "{table}");
    }
}

#[test]
fn a_mix_kernel_takes_a_time_for_each_kind_of_core() {
    let sandbox = Sandbox::new();
    let task = json!({"task_id": 0, "kernel_ids": [0, 1, 1], "block_num": 1});
    sandbox
        .write("g/deps.json", json!({"tasks": [task], "edges": []}).to_string())
        .write("g/name_map.json", json!({"callable_id_to_name": {"0": "qk_aic", "1": "qk_aiv"}}).to_string())
        .write("t.csv", "kernel,time\nqk,9us\nqk_aiv,4us\n");
    let times = sandbox.run("import g --times t.csv").exits(0).json()["program"][0]["time"].take();
    assert_eq!(times, json!({"aic": "9us", "aiv0": "4us", "aiv1": "4us"}));
}

#[test]
fn suites_and_baselines_name_their_times() {
    let sandbox = sample();
    let case = json!({"workload": "../mlp", "model": "ideal", "times": ["../times.csv"]});
    sandbox
        .write("ci/suite.json", json!({"version": 1, "cases": {"mlp": case}}).to_string())
        .write("add.csv", "kernel,time\nresidual_add,30us\n");
    sandbox
        .run("bench ci/suite.json --times add.csv --runs 2 --save ci/base.json")
        .exits(0)
        .says(&["times.csv gives the times of 5", "add.csv gives the times of 1"]);
    assert!(sandbox.read("ci/base.json").contains(r#""times": ["../add.csv"]"#));
    sandbox
        .shell("cd ci && tickmesh bench suite.json --baseline base.json")
        .exits(0)
        .says(&["no change", "add.csv"]);
    sandbox
        .write("add.csv", "kernel,time\nresidual_add,60us\n")
        .run("bench ci/suite.json --baseline ci/base.json")
        .exits(1);
}

#[test]
fn only_the_recorded_edges_order_tasks() {
    let sandbox = sample();
    // Without the edges through `x` the layers are independent, so `x` must have been `manual_dep`.
    change_graph(&sandbox, |graph| {
        graph["edges"].as_array_mut().unwrap().retain(|edge| edge["tensor_id"] != "1")
    });
    let scenario = sandbox.run("import mlp").exits(0).json();
    assert_eq!(
        [&scenario["tensors"]["tensor0"]["manual_dep"], &scenario["tensors"]["tensor4"]["manual_dep"]],
        [&json!(true), &Value::Null]
    );
    assert!(ideal(&sandbox, "mlp")["makespan_ns"].as_f64() < Some(100e3));

    change_graph(&sandbox, |graph| graph["edges"][0]["flags"] = json!(["retain"]));
    assert_eq!(sandbox.run("import mlp").exits(0).json()["program"][0]["scope"][2]["retain"], "t[1]");
}

#[test]
fn an_overlap_that_nothing_orders_is_only_a_warning() {
    let sandbox = sample();
    sandbox.run("check mlp").exits(0).says(&["no errors in 16 tasks"]);
    change_graph(&sandbox, |graph| graph["tasks"][5]["args"][2]["start_offset"] = json!("2047"));
    sandbox.run("check mlp").exits(0).says(&["warning[write_after_write]", "may race on 32 B"]);
}

#[test]
fn files_that_are_damaged_or_do_not_fit_are_refused_with_the_cause() {
    let stats = sample().read(STATS);
    let lines: Vec<&str> = stats.lines().collect();
    for (text, words) in [
        (lines[..4].join("\n"), ["scope_stats.jsonl", "3 records of 6"]),
        ([&lines[..2], &lines[3..]].concat().join("\n"), ["scope_stats.jsonl:3", "a line is missing"]),
        (
            stats.replace("\"task_window_end\": 16", "\"task_window_end\": 12"),
            ["not of the graph's run", "r1t12"],
        ),
        (stats.replace("\"fatal\": false", "\"fatal\": true"), ["fatal error", "only a part"]),
        (stats.replacen("\"heap_end\": 0", "\"heap_end\": \"\"", 1), ["scope_stats.jsonl:2:", "heap_end"]),
    ] {
        sample().write(STATS, text).run("run mlp").exits(2).says(&words);
    }
    let dropped = stats.replace("\"dropped\": 0", "\"dropped\": 2");
    sample()
        .write(STATS, dropped)
        .run("size-rings mlp")
        .exits(0)
        .says(&["dropped 2 records", "no heap is advised"]);

    let damages: [(&str, Value, &str); 5] = [
        ("/tasks/1/kernel_ids", Value::Null, "(tasks[1]): no `kernel_ids`"),
        ("/tasks/1/block_num", json!(1 << 30), "(tasks[1]): it has 1,073,741,824 blocks"),
        ("/tasks/1/args/0/strides", json!([1]), "(tasks[1].args[0]): `shape` and `strides`"),
        ("/edges/0/pred", json!("4294967300"), "the graph has a cycle"),
        ("/tasks", json!([]), "no list of tasks"),
    ];
    for (pointer, value, message) in damages {
        let sandbox = sample();
        change_graph(&sandbox, |graph| *graph.pointer_mut(pointer).unwrap() = value);
        sandbox.run("run mlp").exits(2).says(&["deps.json", message]);
    }
    let sandbox = sample();
    sandbox.write("mlp/deps.json", &sandbox.read("mlp/deps.json")[..900]);
    sandbox.run("run mlp/deps.json").exits(2).says(&["deps.json:", "truncated"]);
}
