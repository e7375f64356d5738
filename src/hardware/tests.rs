//! Real runs on this machine's threads. They assert order, and never speed.

use serde_json::{Value, json};

use super::*;
use crate::scenario::Scenario;
use crate::trace::TaskKind;

fn run(scenario: &Value, keys: &[(&str, &str)], timeout: Time) -> Result<Measurement> {
    let device = Device::host();
    let model = keys.iter().try_fold(device.model()?, |model, (key, value)| model.set(key, value))?;
    let program = Scenario::parse("test", &scenario.to_string())?.compile(&model)?;
    measure(&program, &model, &device, Options { repeats: 1, timeout })
}

fn with_program(program: Value) -> Value {
    let mut scenario = json!({"version": 1, "kernels": {"work": {"on": "core", "time": "5us"}}});
    scenario["tensors"] = json!({"x": {"shape": [4], "dtype": "f32"}});
    scenario["program"] = program;
    scenario
}

fn refusal(program: Value) -> String {
    run(&with_program(program), &[("cores.clusters", "2")], Time::from_us(1000)).err().unwrap().to_string()
}

#[test]
fn every_block_runs_once_after_its_producers_and_alone_on_its_core() {
    let mut scenario = with_program(json!([
        {"alloc": {}, "id": "t[0]"},
        {"for": "i", "from": 1, "to": 16, "do": [
            {"submit": "work", "id": "t[i]", "after": "t[i / 3]", "blocks": "1 + i % 4", "sync_start": "i % 5 == 2", "when": "i % 7"},
        ]},
    ]));
    (scenario["ranks"], scenario["rounds"]) = (2.into(), 2.into());
    for (schedulers, pending) in [("1", "true"), ("2", "true"), ("2", "false")] {
        let keys =
            [("cores.clusters", "4"), ("runtime.schedulers", schedulers), ("runtime.pending_slot", pending)];
        let measured = run(&scenario, &keys, Time::from_us(60_000_000)).unwrap();
        assert_eq!(measured.diagnostics, []);
        let trace = measured.median();
        trace.check().unwrap();
        let kernels = trace.tasks.iter().filter(|task| task.kind == TaskKind::Kernel);
        assert_eq!(
            (trace.tasks.len(), trace.rows.len()),
            (2 * 33, kernels.map(|task| task.blocks as usize).sum())
        );
        for edge in &trace.edges {
            let done = trace.tasks[edge.from as usize].completed;
            assert!(done <= trace.tasks[edge.to as usize].completed);
            assert!(trace.rows.iter().filter(|row| row.task == edge.to).all(|row| done <= row.dispatch));
        }
        let mut rows: Vec<_> =
            trace.rows.iter().map(|row| (trace.tasks[row.task as usize].rank, row.core, row)).collect();
        rows.sort_by_key(|&(rank, core, row)| (rank, core, row.start));
        for (.., row) in &rows {
            let stamps = [row.dispatch, Some(row.start), Some(row.end - Time::from_us(5)), row.finish];
            assert!(stamps.is_sorted() && row.finish <= trace.tasks[row.task as usize].completed, "{row:?}");
        }
        for pair in rows.windows(2).filter(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1)) {
            let (first, next) = (pair[0].2, pair[1].2);
            assert!(first.end <= next.start && (pending == "true" || first.finish <= next.dispatch));
        }
    }
}

#[test]
fn a_run_ends_at_its_deadline() {
    let scenario = with_program(json!([{"submit": "work", "time": "30ms"}]));
    let measured = run(&scenario, &[("cores.clusters", "2")], Time::from_us(20_000)).unwrap();
    assert_eq!(measured.diagnostics[0].kind(), "device_timeout");
}

#[test]
fn what_a_device_cannot_run_is_refused_by_name() {
    assert!(refusal(json!([{"submit": "work", "out": "x"}, {"get": "x[0]"}])).contains("a `get` that waits"));
    assert!(refusal(json!([{"delay": "1us"}])).contains("`delay`"));
    assert!(
        refusal(json!([{"submit": "work", "blocks": 3, "sync_start": true}]))
            .contains("`sync_start` with 3 blocks")
    );
    assert!(refusal(json!([{"submit": "work", "time": "1s"}])).contains("raise --timeout"));
}
