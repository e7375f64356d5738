//! Explanations of simulated runs.

use serde_json::{Value, json};

use crate::support::{tickmesh, with_scenario};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// A cause's share of the latency.
fn share(arguments: &str, cause: &str) -> f64 {
    let result = tickmesh(&format!("run {arguments} --explain --json")).exits(0).json();
    number(&result["explanation"]["latency"][cause]) / number(&result["latency_ns"])
}

#[test]
fn the_parts_sum_to_the_latency_and_to_the_makespan() {
    for workload in
        ["vector-example --seed 3", "qwen3-decode -p layers=2", "layered-dag -p tasks=2000 --model ideal"]
    {
        let result = tickmesh(&format!("run {workload} --explain --json")).exits(0).json();
        for total in ["latency", "makespan"] {
            let ps = |value: &Value| (number(value) * 1e3).round() as u64;
            let parts = result["explanation"][total]
                .as_object()
                .unwrap()
                .iter()
                .filter(|(key, _)| *key != "total_ns");
            assert_eq!(
                parts.map(|(_, part)| ps(part)).sum::<u64>(),
                ps(&result[format!("{total}_ns")]),
                "{workload}"
            );
        }
    }
}

#[test]
fn the_bottleneck_that_is_planted_is_the_one_that_is_blamed() {
    let dag = "layered-dag -p tasks=2048 -p width=8";
    assert!(share(&format!("{dag} --model ideal"), "kernels_ns") == 1.0);
    assert!(share(&format!("{dag} --model ideal --set cores.clusters=1"), "core_wait_ns") > 0.5);
    assert!(share(&format!("{dag} --set orchestrator.submit=50us"), "orchestration_ns") > 0.9);
    assert!(share(&format!("{dag} --set scheduler.dispatch=50us"), "scheduler_delay_ns") > 0.8);
}

#[test]
fn a_small_ring_is_blamed_only_if_a_larger_one_would_help() {
    let scenario = json!({
        "version": 1,
        "model": "ideal",
        "kernels": {"k": {"on": "aic", "time": "10us"}},
        "program": [{"for": "i", "to": 240, "do": [{"scope": [{"submit": "k"}]}]}],
    });
    let stalls = |window: u32| {
        let result = with_scenario(
            &scenario,
            &format!("run s.json --set rings.task_window={window} --explain --json"),
        )
        .json();
        assert!(
            number(&result["explanation"]["scopes"][0]["stalled_ns"])
                + number(&result["explanation"]["scopes"][1]["stalled_ns"])
                > 0.0
        );
        (number(&result["latency_ns"]), number(&result["explanation"]["latency"]["ring_stalls_ns"]))
    };
    assert_eq!(stalls(64), (100e3, 0.0));
    let (latency, stalled) = stalls(8);
    assert_eq!(stalled, latency - 10e3);
}

/// https://github.com/hw-native-sys/simpler/issues/2279
#[test]
fn a_block_is_stranded_behind_a_long_one_unless_there_are_no_pending_slots() {
    let scenario = json!({
        "version": 1,
        "kernels": {"long": {"on": "mix", "time": "400us"}, "short": {"on": "mix", "time": "40us"}},
        "program": [{"submit": "long"}, {"for": "i", "to": 3, "do": [{"submit": "short"}]}],
    });
    let run = |pending: bool| {
        let flags = "--set cores.clusters=2 --set runtime.schedulers=1";
        with_scenario(
            &scenario,
            &format!("run s.json {flags} --set runtime.pending_slot={pending} --explain --json"),
        )
        .exits(0)
        .json()
    };
    let (stranded, queued) = (run(true), run(false));
    // The other cluster is free from about 80 us until the long block ends at about 400 us.
    assert!(
        (310e3..=320e3).contains(&number(&stranded["explanation"]["latency"]["stranded_ns"])),
        "{stranded}"
    );
    assert_eq!(stranded["explanation"]["waiting"]["stranded_rows"], 3);
    assert!(number(&stranded["explanation"]["waiting"]["stranded_ns"]) > 3.0 * 310e3);
    assert_eq!(queued["explanation"]["waiting"]["stranded_ns"], 0.0);
    assert!(number(&queued["explanation"]["waiting"]["queued_ns"]) > 3.0 * 40e3);
    assert!(number(&stranded["makespan_ns"]) > number(&queued["makespan_ns"]) + 35e3);
}

#[test]
fn a_run_is_explained_unasked_while_it_is_small_and_just_as_its_full_trace_is() {
    let explanation = |flags: &str| {
        tickmesh(&format!("run layered-dag {flags} --json")).exits(0).json()["explanation"].take()
    };
    let small = "-p tasks=2000 --set rings.task_window=512 --seed 1";
    let unasked = explanation(small);
    assert!(number(&unasked["latency"]["total_ns"]) > 0.0);
    assert_eq!(unasked, explanation(&format!("{small} -o full.csv")));
    tickmesh("run layered-dag -p tasks=21000 --model ideal").exits(0).says(&["`--explain` gives"]);
}
