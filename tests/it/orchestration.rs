//! The orchestrator's recorded work in a replay, and the profiler's levels.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// One independent AIV task in ring 1. In microseconds: its submit's start and end, and its kernel's.
type Recorded = [u64; 4];

/// A capture on a counter of 50 MHz. Dispatch and finish are 1 us from the kernel's start and end.
fn capture(tasks: &[Recorded]) -> Sandbox {
    let ticks = |us: u64| 1000 + 50 * us;
    let (mut rows, mut scheduled, mut submits, mut listed) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, &[from, to, start, end]) in (0_u64..).zip(tasks) {
        let (id, core) = (1 << 32 | index, 24 + index);
        rows.push(json!([core, id, 1, ticks(start), ticks(end)]));
        scheduled.push(json!([core, 1, ticks(start - 1), ticks(end + 1)]));
        submits.push(
            json!({"submit_idx": index, "task_id": id, "start_cycles": ticks(from), "end_cycles": ticks(to)}),
        );
        listed.push(json!({"task_id": id, "kernel_ids": [-1, 0, -1]}));
    }
    let records = json!({
        "chip_swimlane_level": 2, "metadata": {"clock_freq_hz": 50_000_000, "num_cores": 72},
        "aicore_tasks": rows, "aicpu_tasks": scheduled, "aicpu_orchestrator_phases": [submits],
    });
    let model = json!({
        "version": 1, "extends": "base/a2a3", "scheduler": {"start": 0}, "orchestrator": {"submit": "1us"},
        "profiler": {"submit": "100ns"},
    });
    let sandbox = Sandbox::new();
    sandbox
        .write("run/chip_swimlane_records.json", records.to_string())
        .write("run/deps.json", json!({"tasks": listed, "edges": []}).to_string())
        .write("m.json", model.to_string());
    sandbox
}

/// Eight submits of 1 us, with 4 us of the program's own code between them.
fn steady() -> Vec<Recorded> {
    (0..8).map(|task| [5 * task, 5 * task + 1, 5 * task + 3, 5 * task + 103]).collect()
}

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("run {arguments} --runs 1 --json")).exits(0).json()
}

fn busy(sandbox: &Sandbox, arguments: &str) -> f64 {
    report(sandbox, arguments)["orchestrator"]["predicted_ns"].as_f64().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, slack: f64) {
    assert!((found - expected).abs() <= slack, "{found} is not within {slack} of {expected}");
}

#[test]
fn a_replay_takes_the_recorded_submits_and_the_code_between_them() {
    let sandbox = capture(&steady());
    let case = &sandbox.run("validate run --runs 1 --json").exits(0).json()["cases"][0];
    assert_eq!((&case["orchestrator"]["measured_ns"], &case["schedulers"]), (&json!(36_000.0), &Value::Null));
    assert_near(case["orchestrator"]["predicted_ns"].as_f64().unwrap(), 36_000.0, 1500.0);
    sandbox.run("validate run --runs 1").exits(0).says(&["busy time of", "36.00 us"]);
    sandbox.run("run run --runs 1").exits(0).says(&["busy time", "36.00 us measured", "taken for level 4"]);
    sandbox.run("import run -o s.json").exits(0);
    assert_eq!(report(&sandbox, "s.json")["digest"], report(&sandbox, "run")["digest"]);
}

#[test]
fn a_changed_cost_moves_a_recorded_submit_by_the_difference_or_says_that_it_cannot() {
    let sandbox = capture(&steady());
    let with = |flags: &str| busy(&sandbox, &format!("run -m m.json --set contention.transfer=0 {flags}"));
    let plain = with("");
    assert_near(with("--set orchestrator.submit=3us") - plain, 8.0 * 2000.0, 1.0);
    assert_near(with("--set orchestrator.submit=0.5us") - plain, 8.0 * -500.0, 1.0);
    assert_near(with("--set profiler.level=3") - plain, 8.0 * -100.0, 1.0);
    assert!(busy(&sandbox, "run -m m.json") > plain, "contention is added back");
    sandbox
        .run("run run --set orchestrator.tensor=9us")
        .exits(0)
        .says(&["`orchestrator.tensor` has no effect"]);
    sandbox.run("run run -m m.json").exits(0).says(&["the model's `orchestrator.submit` has no effect"]);
}

#[test]
fn a_pause_that_ends_with_a_result_becomes_a_wait_for_that_task() {
    // The last task ends at 138 and is seen at 139. A submit at 140 waited for it, and one at 190 did not.
    let with_submit_at = |at: u64| capture(&[steady(), vec![[at, at + 1, at + 3, at + 13]]].concat());
    let growth = |sandbox: &Sandbox, workload: &str| {
        let span =
            |flags| report(sandbox, &format!("{workload} -m m.json {flags}"))["orchestration_ns"].as_f64();
        span("--set kernels.*.scale=2").unwrap() - span("").unwrap()
    };
    let waited = with_submit_at(140);
    waited.run("import run -o s.json").exits(0).says(&["inferred", "r1t7"]);
    assert!(waited.read("s.json").contains(r#""await": "t[7]""#));
    for workload in ["run", "s.json"] {
        assert_near(growth(&waited, workload), 100_000.0, 5000.0);
    }
    assert_eq!(report(&waited, "run")["orchestrator"]["measured_ns"], 38_000.0);
    waited.run("run run --set runtime.serial=true").exits(1).says(&["tensor_wait_timeout", "for a result"]);

    let worked = with_submit_at(190);
    assert_near(growth(&worked, "run"), 0.0, 2000.0);
    assert_eq!(report(&worked, "run")["orchestrator"]["measured_ns"], 191_000.0);
}

#[test]
fn a_stall_is_not_taken_for_a_slow_submit() {
    // The eighth submit finds seven tasks in a window of 8, and ends when the first has been seen to finish.
    let mut tasks = steady();
    tasks[7] = [35, 106, 108, 208];
    let sandbox = capture(&tasks);
    sandbox.run("show run").exits(0).says(&["inferred", "1 submit stalled on a full ring"]);
    assert_eq!(report(&sandbox, "run")["orchestrator"]["measured_ns"], 36_000.0);

    let scope = json!({"scope": [{"submit": "k", "submit_time": "2us"}]});
    let scenario = json!({
        "version": 1, "kernels": {"k": {"on": "aiv", "time": "50us"}}, "program": [{"for": "i", "to": 12, "do": [scope]}],
    });
    sandbox.write("s.json", scenario.to_string());
    let free = "-m m.json --set contention.transfer=0";
    let stalled = report(&sandbox, &format!("s.json {free} --set rings.task_window=4 -o a.trace"));
    assert!(stalled["orchestration_ns"].as_f64() > Some(150_000.0));
    assert_near(busy(&sandbox, &format!("a.trace {free}")), 12.0 * 2000.0, 1.0);
}

#[test]
fn each_profiler_level_adds_its_own_costs() {
    let link = json!({"submit": "k", "id": "t", "after": "t?"});
    let chain = json!({
        "version": 1, "model": "ideal", "kernels": {"k": {"on": "aiv", "time": "10us"}},
        "set": {
            "profiler.start": "1us", "profiler.finish": "100ns", "profiler.phase": "10ns", "profiler.submit": "1ns",
        },
        "program": [{"for": "i", "to": 3, "do": [link]}],
    });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", chain.to_string());
    let run = |flags: &str| report(&sandbox, &format!("s.json {flags}"));
    // Each of the two hand-offs pays a start, a finish, and the record of the sweep that saw it.
    for (level, makespan) in [30_000.0, 32_000.0, 32_200.0, 32_220.0, 32_220.0].into_iter().enumerate() {
        let found = run(&format!("--set profiler.level={level}"));
        assert_eq!(found["makespan_ns"], makespan, "level {level}");
        assert_eq!(found["orchestration_ns"], if level == 4 { 3.0 } else { 0.0 });
    }
    assert_eq!(run("")["makespan_ns"], 30_000.0);
    // The core writes its record before it takes the next kernel.
    assert_eq!(run("--set profiler.level=1 --set profiler.record=4us")["makespan_ns"], 40_000.0);
    sandbox.run("run s.json --set profiler.level=5").exits(2).says(&["between 0 and 4"]);
}

#[test]
fn a_calibrated_file_with_no_profiler_section_does_not_pay_for_the_profiler_twice() {
    let sandbox = capture(&steady());
    let old = json!({"version": 1, "extends": "base/a2a3", "fitted_on": {"00": "a run"}});
    sandbox.write("old.json", old.to_string());
    let off = "run -m old.json --set profiler.level=0";
    assert_eq!(report(&sandbox, "run -m old.json")["digest"], report(&sandbox, off)["digest"]);
    sandbox.run(&format!("run {off}")).exits(0).says(&["`profiler.level` has no effect"]);
}
