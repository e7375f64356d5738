//! The protocol between schedulers and workers.

use serde_json::{Value, json};

use super::{DEVICES, measure, timed};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// Asserts that every block ran once, for its time, after its producers, and alone on its core.
fn check_order(trace: &Value, has_pending_slot: bool) {
    let [tasks, edges, rows] = ["tasks", "edges", "rows"].map(|key| trace[key].as_array().unwrap());
    let completed = |task: &Value| number(&tasks[number(task) as usize]["completed"]);
    for (index, task) in tasks.iter().enumerate() {
        let own: Vec<&Value> = rows.iter().filter(|row| row["task"] == index).collect();
        let blocks = if task["kind"] == "kernel" { number(&task["blocks"]) } else { 0 };
        assert!(own.iter().map(|row| number(&row["block"])).eq(0..blocks), "{task}");
    }
    for edge in edges {
        let done = completed(&edge["from"]);
        assert!(done <= completed(&edge["to"]));
        assert!(
            rows.iter().filter(|row| row["task"] == edge["to"]).all(|row| done <= number(&row["dispatch"]))
        );
    }
    let mut runs = Vec::new();
    for row in rows {
        let [dispatch, start, end, finish] =
            ["dispatch", "start", "end", "finish"].map(|key| number(&row[key]));
        assert!(
            [dispatch, start, end - 2_000_000].is_sorted()
                && [end, finish, completed(&row["task"])].is_sorted()
        );
        let core = (number(&tasks[number(&row["task"]) as usize]["rank"]), number(&row["core"]));
        runs.push((core, start, end, dispatch, finish));
    }
    runs.sort_unstable();
    for pair in runs.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let ((_, _, end, _, finish), (_, start, _, dispatch, _)) = (pair[0], pair[1]);
        assert!(end <= start && (has_pending_slot || finish <= dispatch));
    }
}

#[test]
fn every_block_runs_once_and_in_order_whatever_the_interleaving() {
    let mut scenario = timed(json!([
        {"alloc": {}, "id": "t[0]"},
        {"for": "i", "from": 1, "to": 24, "do": [{
            "submit": "work", "id": "t[i]", "after": ["t[i / 3]", "t[i / 5]"],
            "blocks": "1 + i % 4", "sync_start": "i % 5 == 2", "when": "i % 7",
        }]},
    ]));
    (scenario["ranks"], scenario["rounds"]) = (2.into(), 2.into());
    for (device, seeds) in DEVICES.into_iter().zip([4, 24]) {
        for seed in 0..seeds {
            let (schedulers, pending) = (1 + seed % 2, seed % 4 < 3);
            let flags = format!(
                "--set cores.clusters=4 --set runtime.schedulers={schedulers} --set runtime.pending_slot={pending} --timeout 60s"
            );
            let (output, trace) = measure(&scenario, device, &flags, seed);
            // Each round has 24 tasks, and a dummy lies between the two.
            assert_eq!(output.exits(0).json()["tasks"], 2 * (2 * 24 + 1));
            check_order(&trace, pending);
        }
    }
}

#[test]
fn a_busy_worker_gets_its_next_block_in_the_pending_slot() {
    let scenario = timed(json!([{"submit": "work", "blocks": 8, "time": "20us"}]));
    let (_, trace) = measure(&scenario, "cuda", "--set cores.clusters=1", 0);
    let rows = trace["rows"].as_array().unwrap();
    assert!(
        rows.len() == 8 && rows.windows(2).all(|pair| number(&pair[1]["dispatch"]) < number(&pair[0]["end"]))
    );
}

#[test]
fn a_run_ends_at_its_deadline() {
    let scenario = timed(json!([{"submit": "work", "time": "300us"}]));
    for device in DEVICES {
        let (output, _) = measure(&scenario, device, "--set cores.clusters=4 --timeout 100us", 0);
        assert_eq!(output.exits(1).json()["diagnostics"][0]["kind"], "device_timeout");
    }
}
