//! Every size and setting that is printed is legal, and works when pasted.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tickmesh::{Model, Scenario, Simulation};

use crate::support::{tickmesh, with_scenario};

const POLICIES: [&str; 5] = ["fifo", "critical-path", "local", "stealing", "migrate"];

/// One step of a random program.
#[derive(Clone, Debug)]
struct Step {
    /// How many scopes are open around it.
    depth: usize,
    /// Whether the innermost of those is a new one.
    starts_scope: bool,
    is_allocation: bool,
    heap_kib: u32,
    time_us: u32,
    /// How far back each producer is, and whether the task also holds it.
    producers: Vec<(usize, bool)>,
}

/// Long enough for a ring to retire over 64 tasks, so that its pool must reclaim.
fn program() -> impl Strategy<Value = Vec<Step>> {
    let of_style = |(usual_depth, allocations): (usize, f64)| {
        let depth = prop_oneof![12 => Just(usual_depth), 1 => 0usize..6];
        let producer = (prop_oneof![8 => 1usize..6, 1 => 1usize..90], any::<bool>());
        let time_us = prop_oneof![8 => 0u32..4, 1 => 20u32..200];
        let flags = (prop::bool::weighted(0.3), prop::bool::weighted(allocations));
        let step = (depth, flags, 0u32..6, time_us, prop::collection::vec(producer, 0..4)).prop_map(
            |(depth, (starts_scope, is_allocation), heap_kib, time_us, producers)| Step {
                depth,
                starts_scope,
                is_allocation,
                heap_kib,
                time_us,
                producers,
            },
        );
        prop::collection::vec(step, 1..220)
    };
    (1usize..5, select(&[0.0, 0.0, 0.02, 0.2][..])).prop_flat_map(of_style)
}

fn scenario(steps: &[Step], rounds: u32) -> Value {
    let mut open: Vec<Vec<Value>> = vec![Vec::new()];
    let close = |open: &mut Vec<Vec<Value>>, depth: usize| {
        while open.len() > depth + 1 {
            let scope = open.pop().unwrap();
            open.last_mut().unwrap().push(json!({ "scope": scope }));
        }
    };
    for (index, step) in steps.iter().enumerate() {
        close(&mut open, step.depth.saturating_sub(step.starts_scope.into()));
        open.resize(step.depth + 1, Vec::new());
        let tensor = |kib: u32| json!({ format!("x{index}"): { "shape": [kib * 1024], "dtype": "u8" } });
        let producers = |holds: bool| -> Vec<String> {
            let own = step.producers.iter().filter(|producer| producer.1 == holds);
            own.filter_map(|producer| Some(format!("t[{}]", index.checked_sub(producer.0)?))).collect()
        };
        let mut task = json!({ "alloc": tensor(step.heap_kib + 1) });
        if !step.is_allocation {
            let (kernel, time) = (["cube", "vector"][index % 2], format!("{}us", step.time_us));
            task =
                json!({ "submit": kernel, "time": time, "after": producers(true), "wait": producers(false) });
            if step.heap_kib > 0 {
                task["new"] = tensor(step.heap_kib);
            }
        }
        task["id"] = format!("t[{index}]").into();
        open.last_mut().unwrap().push(task);
    }
    close(&mut open, 0);
    json!({
        "version": 1,
        "rounds": rounds,
        "kernels": { "cube": { "on": "aic" }, "vector": { "on": "aiv" } },
        "program": open[0],
    })
}

fn with_settings<'a>(model: &Model, settings: impl IntoIterator<Item = &'a str>) -> Model {
    settings.into_iter().fold(model.clone(), |model, setting| {
        let (key, value) = setting.split_once('=').unwrap();
        model.set(key, value).unwrap()
    })
}

/// The settings among the flags that a diagnostic's fix starts with.
fn pasted(fix: &str) -> Vec<&str> {
    fix.split(", or").next().unwrap().split(' ').filter(|&word| word != "--set").collect()
}

/// Schedules far from the one that the advice was found on: wild kernel times, and either the
/// orchestrator or the schedulers far ahead.
fn assert_finishes_on_any_schedule(scenario: &Scenario, model: &Model) {
    let paces = [
        "noise.kernel=0.03",
        "noise.kernel=1.5 cores.clusters=2",
        "noise.kernel=1 orchestrator.submit=9us scheduler.start=0",
        "noise.kernel=1 scheduler.start=2ms runtime.wiring=scheduler",
    ];
    for (pace, first_seed) in paces.into_iter().zip((0..).step_by(10)) {
        let paced = with_settings(model, pace.split(' '));
        for (policy, seed) in POLICIES.into_iter().zip(first_seed..) {
            let model = paced.set("runtime.policy", policy).unwrap();
            let prediction = Simulation::new(scenario, &model).unwrap().run_seeded(seed).unwrap();
            assert_eq!(prediction.diagnostics(), [], "{pace}, policy {policy}, seed {seed}");
        }
    }
}

/// simpler's own bounds, from `runtime_maker.cpp`.
fn assert_legal(sizes: &Value) {
    let all = |key: &str| sizes[key].as_array().into_iter().flatten().map(|size| size.as_u64().unwrap());
    assert!(all("task_window").all(|window| window >= 4 && window.is_power_of_two()), "{sizes}");
    assert!(all("heap").all(|heap| heap >= 1024) && all("dep_pool").all(|pool| pool >= 4), "{sizes}");
}

fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn the_sizes_from_size_rings_finish_on_any_schedule(steps in program(), chip in select(&["a2a3", "a5"][..])) {
        let file = scenario(&steps, 1);
        let found = with_scenario(&file, &format!("size-rings s.json --model {chip} --json")).exits(0).json();
        let scenario = Scenario::parse("random", &file.to_string()).unwrap();
        for sizes in [&found["finishes"], &found["costs_no_time"]] {
            assert_legal(sizes);
            let settings = sizes["set"].as_array().unwrap().iter().map(|setting| setting.as_str().unwrap());
            assert_finishes_on_any_schedule(&scenario, &with_settings(&Model::load(chip).unwrap(), settings));
        }
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn the_fix_of_a_ring_deadlock_finishes_on_any_schedule(
        steps in program(),
        rounds in 1u32..3,
        chip in select(&["a2a3", "a2a3", "a5"][..]),
        mode in prop_oneof![6 => Just("runtime.kind=tmr"), 1 => Just("runtime.serial=true"), 1 => Just("runtime.kind=hbg")],
        window in select(&["rings.task_window=4", "rings.task_window=1024"][..]),
    ) {
        let scenario = Scenario::parse("random", &scenario(&steps, rounds).to_string()).unwrap();
        let tiny = with_settings(&Model::load(chip).unwrap(), [mode, window, "rings.heap=1KiB", "rings.dep_pool=4"]);
        let stuck = Simulation::new(&scenario, &tiny).unwrap().run().unwrap();
        prop_assume!(!stuck.diagnostics().is_empty());
        let diagnostic = json!(stuck.diagnostics()[0]);
        let fix = diagnostic["fix"].as_str().unwrap();
        assert_finishes_on_any_schedule(&scenario, &with_settings(&tiny, pasted(fix)));
    }
}

/// The figures are the verdicts of simpler at 6ebaf77 on its own examples: the least size that finished.
#[test]
fn rings_deadlock_and_are_sized_as_in_the_real_runtime() {
    let attention =
        "paged-attention -p bodies=false -p batch=1 -p context=128 -p head_size=16 -p page_size=16";
    for (workload, key, ring, least, step) in [
        ("bgemm -p bodies=false -p n=60", "heap", 1, 768 * 1024, 1024),
        ("bgemm -p bodies=false -p n=60", "task_window", 1, 8, 4),
        ("vector-example", "heap", 1, 192 * 1024, 1024),
        ("vector-example", "dep_pool", 1, 6, 1),
        (attention, "heap", 2, 8192, 1024),
        (attention, "dep_pool", 2, 40, 1),
        ("qwen3-decode -p bodies=false", "heap", 2, 9_145_344, 1024),
        ("qwen3-decode -p bodies=false", "dep_pool", 2, 3403, 1),
    ] {
        let mut sizes = [if key == "heap" { 256 << 20 } else { 16384 }; 4];
        sizes[ring] = least - step;
        let flag = format!("--set rings.{key}={}", sizes.map(|size: u64| size.to_string()).join(","));
        let stuck = tickmesh(&format!("run {workload} {flag} --json")).exits(1).json();
        assert_eq!(stuck["diagnostics"][0]["size_needed"], least, "{workload} {flag}");
    }
}

fn scopes_of_three_blocks() -> Value {
    let task = json!({ "submit": "k", "new": { "p": { "shape": [4096], "dtype": "u8" } } });
    json!({
        "version": 1,
        "kernels": { "k": { "on": "aiv", "time": "1us" } },
        "program": [{ "for": "i", "to": 3, "do": [{ "scope": [task, task, task] }] }],
    })
}

#[test]
fn a_fix_gives_every_size_that_the_whole_program_needs() {
    // Nothing retires before orchestration ends, so the ring holds nine tasks of 4 KiB.
    let flags = "--set runtime.serial=true --set rings.heap=10KiB --set rings.task_window=8";
    let stuck =
        with_scenario(&scopes_of_three_blocks(), &format!("run s.json {flags} --json")).exits(1).json();
    let diagnostic = &stuck["diagnostics"][0];
    assert_eq!(diagnostic["size_needed"], 36 * 1024);
    assert_eq!(
        pasted(diagnostic["fix"].as_str().unwrap()),
        ["rings.task_window=8,16,8,8", "rings.heap=10KiB,36KiB,10KiB,10KiB"]
    );
}

#[test]
fn a_fix_covers_the_rank_that_needs_most() {
    let mut file = scopes_of_three_blocks();
    file["ranks"] = 3.into();
    file["program"] = json!([{ "for": "i", "to": "4 + 8 * rank", "do": [{ "submit": "k" }] }]);
    let stuck = with_scenario(&file, "run s.json --set rings.task_window=4 --json").exits(1).json();
    assert_eq!(stuck["diagnostics"][0]["size_needed"], 32);
}

#[test]
fn a_size_that_the_chip_refuses_is_never_advised() {
    let file = json!({
        "version": 1,
        "kernels": { "k": { "on": "aiv", "time": "1us" } },
        "program": [{ "for": "i", "to": 9000, "do": [{ "submit": "k" }] }],
    });
    let run = |model: &str| {
        let command = format!("run s.json --model {model} --set runtime.kind=hbg --json");
        with_scenario(&file, &command).exits(1).json()["diagnostics"][0].take()
    };
    let diagnostic = run("a2a3");
    assert!(
        diagnostic["message"].as_str().unwrap().contains("a ready queue of at most 8,192"),
        "{diagnostic}"
    );
    assert!(!diagnostic["fix"].as_str().unwrap().contains("--set"), "{diagnostic}");
    assert_eq!(pasted(run("ideal")["fix"].as_str().unwrap()), ["rings.ready_queue=16384"]);
}

#[test]
fn one_setting_sizes_both_pools_as_in_the_real_runtime() {
    // Allocations take no dependency entry, but the 136 edges past the 64th all spill.
    let file = json!({
        "version": 1,
        "kernels": { "k": { "on": "aiv", "time": "1us" } },
        "program": [
            { "for": "i", "to": 200, "do": [{ "alloc": { "x": { "shape": [1], "dtype": "u8" } }, "id": "t[i]" }] },
            { "submit": "k", "after": "t[0:200]" },
        ],
    });
    let found = with_scenario(&file, "size-rings s.json --json").exits(0).json();
    assert_eq!(found["finishes"]["dep_pool"][0], 136);
    with_scenario(&file, "run s.json --set rings.dep_pool=135").exits(1).says(&["rings.dep_pool=136,"]);
}

#[test]
fn what_if_lists_apart_what_the_chip_lacks() {
    // Dispatch is all that limits this, so one more thread would be the best change.
    let flags = "alternating-matmul-add -p pairs=50 --set scheduler.dispatch=100us --runs 10";
    let found = |more: &str| {
        tickmesh(&format!("what-if {flags} {more} --json")).exits(0).json()["cases"][0]["what_if"].take()
    };
    let is_in_best = |found: &Value, setting: &str| {
        found["best"]["set"].as_array().is_some_and(|set| set.contains(&json!(setting)))
    };
    let full = found("");
    let more =
        full["changes"].as_array().unwrap().iter().find(|change| change["set"][0] == "runtime.schedulers=4");
    assert!(more.unwrap()["beyond_chip"].as_str().unwrap().contains("room for 3 schedulers"));
    assert!(!is_in_best(&full, "runtime.schedulers=4"), "{full}");
    assert!(is_in_best(&found("--set runtime.schedulers=2"), "runtime.schedulers=3"));
    tickmesh(&format!("what-if {flags}")).exits(0).says(&["not on this chip"]);

    let gpu = tickmesh("what-if tma-pipeline -p tiles=2 --runs 2 --json").exits(0).json();
    assert_eq!(gpu["cases"][0]["what_if"]["best"], Value::Null);
}
