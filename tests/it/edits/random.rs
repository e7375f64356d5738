//! Edits that rearrange a random program lose no work and no order, or else are refused.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tickmesh::{CheckOptions, RunOptions, Scenario, Setup, Workload};

use super::{scenario, vector};

/// A task: its kernel, the rows of `x` that it updates, how far back a further producer is, and its scopes.
type RandomTask = (usize, (u32, u32), usize, u8);

/// Every task updates its rows, so the program has no race.
fn workload(tasks: &[RandomTask]) -> Workload {
    let step = |(index, &(kernel, (row, rows), back, depth)): (usize, &RandomTask)| {
        let name = ["a", "b", "c"][kernel];
        let after = Value::from_iter(index.checked_sub(back).map(|earlier| format!("t[{earlier}]")));
        let region = format!("x[{row}:{}]", row + rows);
        let task = json!({"submit": name, "inout": region, "id": format!("t[{index}]"), "after": after});
        (0..depth).fold(task, |inner, _| json!({"scope": [inner]}))
    };
    let kernels = json!({"a": vector("1us"), "b": vector("2us"), "c": vector("4us")});
    let file = scenario(kernels, tasks.iter().enumerate().map(step).collect());
    Scenario::parse("random", &file.to_string()).unwrap().into()
}

/// The microseconds that all cores spend in kernels.
fn work(workload: &Workload, setup: Setup) -> tickmesh::Result<f64> {
    let mut options = RunOptions::default();
    (options.setup, options.trace, options.brief) = (setup, true, true);
    let prediction = tickmesh::run(workload, &options)?;
    assert!(!prediction.failed(), "{prediction}");
    Ok(prediction.trace().unwrap().executions().map(|row| row.end.us() - row.start.us()).sum())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 60, ..ProptestConfig::default() })]

    #[test]
    fn a_rearranged_program_keeps_its_work_and_has_no_race(
        tasks in prop::collection::vec((0..3usize, (0..8u32, 1..3u32), 1..12usize, 0..3u8), 2..12),
    ) {
        let (workload, ideal) = (workload(&tasks), Setup::default().model("ideal"));
        let whole = work(&workload, ideal.clone()).unwrap();
        if let Some(first) = tasks.iter().position(|task| task.0 == 0) {
            let layer = &tasks[first..=tasks.iter().rposition(|task| task.0 == 0).unwrap()];
            let more: f64 = layer.iter().map(|task| f64::from(1 << task.0)).sum();
            let found = work(&workload, ideal.clone().set("kernels.a.repeat", "2")).unwrap();
            assert!((found - whole - more).abs() < 0.001, "{found}");
        }
        for (key, value, copies) in [("a.fuse", "b", 1.0), ("*.fuse", "c", 1.0), ("*.repeat", "3", 3.0), ("a.no_dep", "x", 1.0)] {
            let mut options = CheckOptions::default();
            options.setup = ideal.clone().set(&format!("kernels.{key}"), value);
            match work(&workload, options.setup.clone()) {
                Ok(found) => assert!((found - copies * whole).abs() < 0.001, "{key}: {found}"),
                Err(refusal) => {
                    assert!(refusal.place().contains(key) && copies == 1.0, "{refusal}");
                    continue;
                }
            }
            // Without their chain, tasks of `a` race with one another, but never with another kernel.
            for race in tickmesh::check(&workload, &options).unwrap().diagnostics().iter().filter(|found| found.is_error()) {
                let is_own = key == "a.no_dep" && !race.message().contains("`b`") && !race.message().contains("`c`");
                assert!(is_own, "{key}: {race}");
            }
        }
    }
}
