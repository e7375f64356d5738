//! `what-if` ranks the kernels, and points at write chains.

use serde_json::{Value, json};

use super::{scenario, vector};
use crate::support::{Sandbox, with_scenario};

fn what_if(workload: &Value, arguments: &str) -> Value {
    with_scenario(workload, &format!("what-if s.json --json {arguments}")).exits(0).json()["cases"][0]["what_if"].take()
}

fn gain_us(entry: &Value) -> f64 {
    entry["gain_ns"].as_f64().unwrap() / 1000.0
}

#[test]
fn a_gain_is_what_the_schedule_gives_and_not_a_share_of_the_critical_path() {
    // `long` is on the critical path, but `rival` is 5 us behind it. `idle` has time to spare.
    let kernels = json!({"long": vector("100us"), "rival": vector("95us"), "idle": vector("10us"), "last": vector("50us")});
    let program = json!([
        {"submit": "long", "id": "a"}, {"submit": "rival", "id": "b"}, {"submit": "idle"},
        {"dummy": "join", "id": "c", "after": ["a", "b"]}, {"submit": "last", "after": "c"},
    ]);
    let found = what_if(&scenario(kernels, program), "--model ideal --set noise.kernel=0 --runs 5");
    let expected = [("last", 10.0, false), ("long", 5.0, false), ("idle", 0.0, true), ("rival", 0.0, true)];
    assert_eq!(found["kernels"].as_array().unwrap().len(), expected.len());
    for (entry, (name, gain, is_noise)) in found["kernels"].as_array().unwrap().iter().zip(expected) {
        assert_eq!((&entry["name"], &entry["within_noise"]), (&json!(name), &json!(is_noise)));
        assert!((gain_us(entry) - gain).abs() < 0.2, "{entry}");
    }
}

#[test]
fn a_kernel_that_only_holds_the_cores_is_ranked_and_its_edit_gives_its_gain() {
    let kernels = json!({"hog": vector("100us"), "work": {"on": "aiv", "body": [{"work": "10us"}]}});
    let workload =
        scenario(kernels, json!([{"submit": "hog", "blocks": 48}, {"submit": "work", "blocks": 48}]));
    let found = what_if(&workload, "--runs 4");
    for (entry, name) in found["kernels"].as_array().unwrap().iter().zip(["hog", "work"]) {
        assert_eq!(entry["name"], name);
        let command = format!("compare s.json --json --runs 4 -b {}", entry["set"][0].as_str().unwrap());
        let compared = with_scenario(&workload, &command).exits(0).json();
        assert_eq!(compared["cases"][0]["change_percent"], entry["change_percent"]);
    }
}

#[test]
fn a_write_chain_is_named_with_its_tried_gain_only_where_it_costs_time() {
    let chain = |last: &str| {
        let scatters = json!({"for": "i", "to": 16, "do": [{"submit": "scatter", "inout": "x"}]});
        let kernels = json!({"scatter": vector("50us"), "other": vector(last)});
        scenario(kernels, json!([scatters, {"submit": "other"}]))
    };
    let arguments = "--model ideal --set noise.kernel=0 --runs 3";
    let found = what_if(&chain("1us"), arguments);
    let [entry] = &found["write_chains"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        [&entry["kernel"], &entry["tensors"], &entry["edges"]],
        [&json!("scatter"), &json!(["x"]), &json!(15)]
    );
    assert!((gain_us(entry) - 15.0 * 50.0).abs() < 1.0, "{entry}");
    assert_eq!(what_if(&chain("900us"), arguments)["write_chains"], json!([]));

    let words =
        ["`x`", "15 inferred edges", "16.0 times as fast", "kernels.scatter.no_dep=x", "may be needed"];
    with_scenario(&chain("1us"), &format!("what-if s.json {arguments}")).exits(0).says(&words);
}

#[test]
fn the_ranking_does_not_depend_on_the_threads() {
    let ranked = |threads| {
        Sandbox::new()
            .run_with(&[("RAYON_NUM_THREADS", threads)], "what-if vector-example --runs 3 --json")
            .exits(0)
            .stdout
    };
    assert_eq!(ranked("1"), ranked("3"));
}
