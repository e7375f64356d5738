//! An edit gives the same schedule as the same change made by hand.

use serde_json::{Value, json};

use super::{makespan_us, run, scenario, vector};
use crate::support::{Sandbox, tickmesh};

/// Compares the digests and the orchestrator's time, with no noise and with some.
#[track_caller]
fn assert_same(original: &Value, edits: &str, by_hand: &Value) {
    for seed in ["", "--seed 3"] {
        let figures =
            |found: Value| ["digest", "orchestration_ns", "edges", "rings"].map(|key| found[key].clone());
        let expected = figures(run(by_hand, seed));
        assert_eq!(figures(run(original, &format!("{edits} {seed}"))), expected, "{edits} {seed}");
        assert_ne!(figures(run(original, seed)), expected, "{edits} changes nothing");
    }
}

type HandEdit = Box<dyn Fn(&mut Value)>;

fn layer() -> Value {
    let kernels =
        json!({"load": vector("3us"), "norm": vector("5us"), "gemm": {"on": "aic", "time": "20us"}});
    let steps = json!([
        {"submit": "load", "id": "a", "blocks": 2, "time": ["3us", "4us"]},
        {"submit": "norm", "id": "b", "after": "a", "blocks": 2},
        {"submit": "gemm", "id": "c", "after": "b", "blocks": 20, "time": "20us + block * 100ns"},
        {"submit": "gemm", "id": "d", "after": "b", "blocks": 20},
    ]);
    scenario(kernels, json!([{"scope": steps}]))
}

/// A recording of `layer`, the scenario that `import` makes of it, and that scenario's steps changed by hand.
#[test]
fn each_edit_of_a_recording_is_that_change_in_its_imported_scenario() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", layer().to_string()).run("run s.json --runs 1 -o r.trace").exits(0);
    let imported = sandbox.run("import r.trace").exits(0).json();
    let each_gemm = |key: &'static str, values: [Value; 2]| -> HandEdit {
        Box::new(move |file| {
            (2..4).for_each(|at| file["program"][0]["scope"][at][key] = values[at - 2].clone())
        })
    };
    let halves: Vec<String> = (0..20).map(|block| format!("{}ns", 10_000 + 50 * block)).collect();
    let cases: Vec<(&str, HandEdit)> = vec![
        ("gemm.scale=0.5", each_gemm("time", [json!(halves), json!("10us")])),
        ("g*.time=12us", each_gemm("time", [json!("12us"), json!("12us")])),
        ("gemm.sync_start=true", each_gemm("sync_start", [json!(true), json!(true)])),
        ("gemm.bytes=40MB", each_gemm("bytes", [json!("40MB"), json!("40MB")])),
        ("norm.early=true", Box::new(|file| file["program"][0]["scope"][1]["early"] = json!(true))),
        // The tasks have 419 us and 400 us of work.
        (
            "gemm.blocks=50",
            Box::new(move |file| {
                each_gemm("blocks", [json!(50), json!(50)])(file);
                each_gemm("time", [json!("8380ns"), json!("8us")])(file);
            }),
        ),
        (
            "load.fuse=norm",
            Box::new(|file| {
                let steps = file["program"][0]["scope"].as_array_mut().unwrap();
                steps.remove(0);
                steps[0] =
                    json!({"submit": "norm", "id": steps[0]["id"], "blocks": 2, "time": ["8us", "9us"]});
            }),
        ),
        (
            "*.repeat=3",
            Box::new(|file| {
                let steps = &mut file["program"][0]["scope"];
                (steps[2]["id"], steps[3]["id"]) = (json!("c"), json!("d"));
                steps[0]["wait"] = json!(["c?", "d?"]);
                file["program"] = json!([{"for": "i", "to": 3, "do": file["program"]}]);
            }),
        ),
    ];
    for (edit, change) in cases {
        let mut by_hand = imported.clone();
        change(&mut by_hand);
        sandbox.write("hand.json", by_hand.to_string());
        let digest = |what: &str| {
            sandbox.run(&format!("run {what} --json --runs 1 --seed 1")).exits(0).json()["digest"].clone()
        };
        let expected = digest("hand.json");
        assert_eq!(digest(&format!("r.trace --set kernels.{edit}")), expected, "{edit}");
        assert_ne!(digest("r.trace"), expected, "{edit} changes nothing");
    }
}

#[test]
fn half_the_time_for_every_kernel_halves_the_makespan_on_ideal() {
    let makespan = |arguments: &str| {
        tickmesh(&format!("run {arguments} --model ideal --json --runs 1")).exits(0).json()["makespan_ns"]
            .as_f64()
            .unwrap()
    };
    // The last two have bodies, whose flows of bytes end on whole picoseconds.
    let workloads =
        ["layered-dag -p tasks=300", "qwen3-decode -p layers=1 -p bodies=false", "gemm", "mix-tpush-tpop"];
    for workload in workloads {
        let ratio = makespan(&format!("{workload} --set kernels.*.scale=0.5")) / makespan(workload);
        assert!((ratio - 0.5).abs() < 0.001, "{workload}: {ratio}");
    }
}

#[test]
fn edits_combine_whatever_the_order_of_their_flags() {
    let one = scenario(json!({"k": vector("96us")}), json!([{"submit": "k"}]));
    let makespan = |edits: &[&str]| {
        let flags: String = edits.iter().map(|edit| format!(" --set kernels.{edit}")).collect();
        makespan_us(&one, &format!("--model ideal{flags}"))
    };
    // The chip has 48 vector cores.
    assert_eq!(makespan(&["k.blocks=48"]), 2.0);
    assert_eq!(makespan(&["k.blocks=64"]), 3.0);
    assert_eq!(makespan(&["k.time=12us", "k.blocks=48"]), 12.0);
    assert_eq!(makespan(&["k.scale=0.5", "k.blocks=48", "k.time=12us"]), 6.0);
    assert_eq!(makespan(&["k.scale=0.5", "*.scale=0.5"]), 24.0);
    assert_eq!(makespan(&["k.scale=0.5", "k.scale=0.25"]), 24.0);
    assert_eq!(makespan(&["k.repeat=3", "k.scale=0.5"]), 144.0);
}

#[test]
fn a_fusion_keeps_tensors_and_puts_off_the_producers_other_consumers() {
    let kernels =
        json!({"a": vector("4us"), "b": vector("6us"), "side": vector("1us"), "ab": vector("10us")});
    let new = json!({"t": {"shape": [256], "dtype": "f32"}});
    let looped =
        |steps: Value| scenario(kernels.clone(), json!([{"for": "i", "to": 4, "do": [{"scope": steps}]}]));
    let original = looped(json!([
        {"submit": "a", "in": "x[i]", "new": new},
        {"submit": "side", "in": "t"},
        {"submit": "b", "in": "t", "inout": "y"},
    ]));
    let fused = |time: &str| {
        looped(
            json!([{"submit": "ab", "in": "x[i]", "inout": "y", "new": new, "time": time}, {"submit": "side", "in": "t"}]),
        )
    };
    assert_same(&original, "--set kernels.a.fuse=b", &fused("10us"));
    assert_same(&original, "--set kernels.a+b.scale=0.8 --set kernels.a.fuse=b", &fused("8us"));
    assert_same(&original, "--set kernels.a.fuse=b --set kernels.[ab]*.scale=0.5", &fused("5us"));
}

#[test]
fn a_fusion_of_several_tasks_spreads_the_work_of_the_narrower_side() {
    let kernels = json!({"part": vector("6us"), "sum": vector("8us")});
    let parts = json!({"for": "i", "to": 4, "do": [{"submit": "part", "id": "p[i]"}]});
    let original = scenario(kernels.clone(), json!([parts, {"submit": "sum", "after": "p[0:4]"}]));
    let by_hand = scenario(kernels, json!([{"submit": "sum", "blocks": 4, "time": "6us + 8us / 4"}]));
    assert_same(&original, "--set kernels.part.fuse=sum", &by_hand);
}

#[test]
fn a_layer_between_two_kernels_repeats_with_tensors_of_its_own() {
    let kernels =
        json!({"embed": vector("2us"), "up": vector("4us"), "down": vector("6us"), "head": vector("1us")});
    let model = |layers: u32| {
        let layer = json!({"scope": [
            {"submit": "up", "in": "x", "new": {"h": {"shape": [4096], "dtype": "f32"}}, "wait": "last?"},
            {"scope": [{"submit": "down", "in": "h", "inout": "x", "id": "last"}]},
        ]});
        let program = json!([{"submit": "embed", "out": "x"}, {"for": "l", "to": layers, "do": [layer]}, {"submit": "head", "in": "x"}]);
        scenario(kernels.clone(), program)
    };
    assert_same(&model(1), "--set kernels.up,down.repeat=5", &model(5));
}

#[test]
fn a_layer_that_starts_and_ends_inside_scopes_leaves_their_other_kernels_out() {
    let kernels =
        json!({"embed": vector("2us"), "up": vector("4us"), "down": vector("6us"), "head": vector("1us")});
    let [embed, head] = ["embed", "head"].map(|name| json!({"submit": name, "inout": "x"}));
    let up = json!({"submit": "up", "inout": "x", "wait": "last?"});
    let down = json!({"submit": "down", "inout": "x", "id": "last"});
    let scopes = |lists: Value| {
        let scopes = lists.as_array().unwrap().iter().map(|steps| json!({"scope": steps}));
        scenario(kernels.clone(), scopes.collect())
    };
    let twice = scopes(json!([[embed, up], [down], [up], [down, head]]));
    assert_same(&scopes(json!([[embed, up], [down, head]])), "--set kernels.up,down.repeat=2", &twice);
}

#[test]
fn a_wide_layer_is_joined_to_its_copy_by_a_dummy() {
    let wide =
        scenario(json!({"k": vector("5us")}), json!([{"for": "i", "to": 40, "do": [{"submit": "k"}]}]));
    let repeated = run(&wide, "--model ideal --set kernels.k.repeat=3");
    assert_eq!((&repeated["tasks"], &repeated["makespan_ns"]), (&json!(3 * 40 + 2), &json!(15_000.0)));
}

#[test]
fn without_its_write_chain_a_kernel_still_follows_the_writer_and_precedes_the_reader() {
    let kernels = json!({"zero": vector("30us"), "scatter": vector("50us"), "gather": vector("5us")});
    let program = |scatter: Value, after: Value| {
        let scatters = json!({"for": "i", "to": 8, "do": [scatter]});
        let steps = json!([{"submit": "zero", "out": "x", "id": "z"}, scatters, {"submit": "gather", "in": "x", "wait": after}]);
        scenario(kernels.clone(), steps)
    };
    let chained = program(json!({"submit": "scatter", "inout": "x"}), json!([]));
    let repaired =
        program(json!({"submit": "scatter", "no_dep": "x", "wait": "z", "id": "s[i]"}), json!("s[0:8]"));
    assert_same(&chained, "--set kernels.scatter.no_dep=x", &repaired);
    assert_eq!(makespan_us(&chained, "--model ideal --set kernels.scatter.no_dep=x"), 30.0 + 50.0 + 5.0);
}

#[test]
fn a_body_takes_a_time_or_other_blocks_as_its_submit_would() {
    let kernels = json!({"k": {"on": "aiv", "body": [{"work": "48us / blocks"}]}});
    let with = |step: Value| scenario(kernels.clone(), json!([step]));
    let original = with(json!({"submit": "k", "blocks": 2}));
    assert_same(&original, "--set kernels.k.blocks=6", &with(json!({"submit": "k", "blocks": 6})));
    assert_same(
        &original,
        "--set kernels.k.time=7us",
        &with(json!({"submit": "k", "blocks": 2, "time": "7us"})),
    );
    assert_eq!(
        makespan_us(&original, "--model ideal --set kernels.k.scale=0.25 --set kernels.k.repeat=2"),
        12.0
    );
}
