//! A call that cannot give its result says why, and where.

use serde_json::json;
use tickmesh::{CompareOptions, Error, ErrorKind, RunOptions, Setup, View, Workload};

use super::{chain, load};
use crate::support::{ROOT, Sandbox};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, place: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.place()), (kind, place), "{error}");
}

#[test]
fn an_error_is_the_object_that_the_command_prints() {
    let mut options = RunOptions::default();
    options.setup = Setup::default().set("runtime.schedulrs", "2");
    let error = tickmesh::run(&load("vector-example"), &options).unwrap_err();
    assert_eq!((error.kind(), error.place()), (ErrorKind::BadInput, "--set runtime.schedulrs=2"));
    assert!(error.cause().ends_with("did you mean `runtime.schedulers`?"), "{error}");
    let printed = Sandbox::new().run("run vector-example --set runtime.schedulrs=2 --json").exits(2).json();
    assert_eq!(printed, json!({ "error": error }));
    assert_eq!(printed["error"]["kind"], "bad_input");
}

#[test]
fn too_many_cores_and_too_long_a_run_are_limits() {
    let sandbox = Sandbox::new();
    let delays = json!([{ "for": "i", "to": 60, "do": [{ "delay": "86400s" }] }]);
    sandbox.write("long.json", json!({ "version": 1, "program": delays }).to_string());
    sandbox.write("wide.json", json!({ "version": 1, "ranks": 1024, "program": [] }).to_string());
    for (command, cause) in [
        ("run long.json --json", "53 days"),
        ("run wide.json --model ideal --set cores.clusters=1024 --json", "3,145,728 cores"),
    ] {
        assert_eq!(sandbox.run(command).exits(2).says(&[cause]).json()["error"]["kind"], "limit");
    }
}

#[test]
fn a_limit_a_missing_file_and_a_missing_device_have_their_own_kinds() {
    let (sandbox, mut options) = (Sandbox::new(), tickmesh::SweepOptions::default());
    // The limit is a million points.
    options.vary = vec![tickmesh::Axis::new("a", 0..1000), tickmesh::Axis::new("b", 0..1001)];
    assert_refused(tickmesh::sweep(&chain(), &options), ErrorKind::Limit, "--vary");
    assert_refused(Workload::load_recording("absent".as_ref()), ErrorKind::Io, "absent");
    let command = "measure vector-example --device cuda --json";
    let printed = sandbox.run_with(&[("CUDA_VISIBLE_DEVICES", "")], command).exits(3).json();
    assert_eq!(printed["error"]["kind"], "no_device");
}

#[test]
fn a_diagnostic_gives_the_place_the_fix_and_the_details_of_its_json() {
    let run = tickmesh::run(&load("faults/scope-deadlock"), &Default::default()).unwrap();
    let (found, object) = (&run.diagnostics()[0], &json!(run)["diagnostics"][0]);
    assert_eq!(found.kind(), "scope_deadlock");
    assert_eq!(
        [object["place"].as_str().unwrap(), object["fix"].as_str().unwrap()].map(Some),
        [found.place(), found.fix()]
    );
    assert_eq!(found.details()["ring"], object["ring"]);
}

#[test]
fn options_that_no_flag_could_give_are_refused() {
    use ErrorKind::BadInput;
    let mut options = RunOptions::default();
    options.runs = Some(0);
    assert_refused(tickmesh::run(&chain(), &options), BadInput, "runs");

    let mut options = CompareOptions::default();
    assert_refused(tickmesh::compare(&[], &options), BadInput, "workloads");
    options.runs = 1;
    assert_refused(tickmesh::compare(&[chain()], &options), BadInput, "runs");
    options.threshold_percent = f64::NAN;
    assert_refused(tickmesh::compare(&[chain()], &options), BadInput, "threshold_percent");

    assert_refused(tickmesh::sweep(&chain(), &Default::default()), BadInput, "--vary");
    assert_refused(tickmesh::merge(&[], &Default::default()), BadInput, "shards");
    assert_refused(tickmesh::calibrate(&[], "m.json".as_ref(), &Default::default()), BadInput, "workloads");
    assert_refused(tickmesh::validate(&[chain()], &Default::default()), BadInput, "chain");
    let capture = load(&format!("{ROOT}/tests/saved/captures/arrays"));
    assert_refused(tickmesh::show(&capture.epoch(0), &Default::default()), BadInput, "--epoch");
    let schedule = format!("{ROOT}/tests/saved/schedule.json");
    assert_refused(tickmesh::size_rings(&load(&schedule), &Default::default()), BadInput, &schedule);

    let untraced = tickmesh::run(&chain(), &Default::default()).unwrap();
    assert_refused(untraced.write("lanes.svg", &View::default()), BadInput, "lanes.svg");
}
