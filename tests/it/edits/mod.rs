//! Edits to a workload, the bandwidth that timed kernels share, and the ranking of kernels.

mod bandwidth;
mod by_hand;
mod captures;
mod commands;
mod random;
mod ranking;
mod refusals;

use serde_json::{Value, json};

use crate::support::with_scenario;

/// A scenario on the default model.
fn scenario(kernels: Value, program: Value) -> Value {
    let tensor = json!({"shape": [64, 256], "dtype": "f32"});
    json!({"version": 1, "tensors": {"x": tensor, "y": tensor}, "kernels": kernels, "program": program})
}

fn vector(time: &str) -> Value {
    json!({"on": "aiv", "time": time})
}

/// The result of one run, with more arguments.
#[track_caller]
fn run(scenario: &Value, arguments: &str) -> Value {
    with_scenario(scenario, &format!("run s.json --json --runs 1 {arguments}")).exits(0).json()
}

#[track_caller]
fn makespan_us(scenario: &Value, arguments: &str) -> f64 {
    run(scenario, arguments)["makespan_ns"].as_f64().unwrap() / 1000.0
}
