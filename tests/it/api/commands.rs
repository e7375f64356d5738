//! Each call gives what its command prints, and its accessors give the values of its JSON.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};
use tickmesh::{Axis, GraphBuilder, Operation, Setting, Setup, Shape, Time, Verdict, View, Workload};

use super::{chain, load, trace_of};
use crate::support::{ROOT, Sandbox};

/// Asserts that a result is the command's text and JSON, and returns that JSON.
#[track_caller]
fn same_as(sandbox: &Sandbox, command: &str, result: &(impl Display + Serialize)) -> Value {
    assert_eq!(result.to_string(), sandbox.run(command).stdout);
    let printed = sandbox.run(&format!("{command} --json")).json();
    assert_eq!(json!(result), printed);
    printed
}

/// Asserts that each named field of a record has the value of that key.
macro_rules! assert_fields {
    ($record:expr, $object:expr, $($key:ident),+) => {
        $(assert_eq!(json!($record.$key), $object[stringify!($key)], stringify!($key));)+
    };
}

/// The same for accessors.
macro_rules! assert_accessors {
    ($result:expr, $object:expr, $($key:ident),+) => {
        $(assert_eq!(json!($result.$key()), $object[stringify!($key)], stringify!($key));)+
    };
}

#[test]
fn run_and_check_are_their_commands() {
    let (sandbox, schedule) = (Sandbox::new(), format!("{ROOT}/tests/saved/schedule.json"));
    let capture = format!("{ROOT}/tests/saved/captures/arrays");
    for name in ["vector-example", "faults/scope-deadlock", &capture, &schedule] {
        let run = tickmesh::run(&load(name), &Default::default()).unwrap();
        let object = same_as(&sandbox, &format!("run {name}"), &run);
        assert_accessors!(run, object, name, model, tasks, latency_ns, makespan_ns, latency_range_ns, seed);
        assert_accessors!(run, object, orchestration_ns, measured_makespan_ns, cycles_per_iteration);
        assert_accessors!(run, object, makespan_range_ns, assumed_costs, diagnostics);
        assert_eq!(run.failed(), name.starts_with("faults"), "{name}");

        let check = tickmesh::check(&load(name), &Default::default()).unwrap();
        let object = same_as(&sandbox, &format!("check {name}"), &check);
        assert_accessors!(check, object, name, checked, not_checked, diagnostics);
    }
}

#[test]
fn the_studies_are_their_commands() {
    let (sandbox, workloads) = (Sandbox::new(), [load("vector-example")]);
    let mut options = tickmesh::CompareOptions::default();
    (options.runs, options.after) = (3, vec![Setting::new("scheduler.dispatch", "20us")]);
    let comparison = tickmesh::compare(&workloads, &options).unwrap();
    let object = same_as(&sandbox, "compare vector-example --runs 3 -b scheduler.dispatch=20us", &comparison);
    let (case, object) = (&comparison.cases()[0], &object["cases"][0]);
    assert_fields!(case, object, name, verdict, before_ns, after_ns, change_percent, interval_percent, moved);
    assert_eq!(case.verdict, Some(Verdict::Slower));

    let mut options = tickmesh::WhatIfOptions::default();
    options.runs = 2;
    let found = tickmesh::what_if(&workloads, &options).unwrap();
    let object = same_as(&sandbox, "what-if vector-example --runs 2", &found);
    let (trial, object) = (&found.cases()[0].changes[0], &object["cases"][0]["what_if"]["changes"][0]);
    assert_fields!(trial, object, change, verdict, latency_ns, change_percent, interval_percent, beyond_chip);

    let mut options = tickmesh::SweepOptions::default();
    options.vary = vec![Axis::new("runtime.schedulers", 0..=2)];
    let sweep = tickmesh::sweep(&workloads[0], &options).unwrap();
    let object = same_as(&sandbox, "sweep vector-example --vary runtime.schedulers=0..2", &sweep);
    assert_eq!((sweep.points().len(), sweep.failed()), (3, 1));
    for (point, object) in sweep.points().zip(object["points"].as_array().unwrap()) {
        assert_fields!(point, object, status, message, tasks, latency_ns, latency_min_ns, latency_max_ns);
        assert_fields!(point, object, makespan_ns, orchestration_ns, ring_stall_ns);
    }

    let sizes = tickmesh::size_rings(&workloads[0], &Default::default()).unwrap();
    let object = same_as(&sandbox, "size-rings vector-example", &sizes);
    assert_accessors!(sizes, object, unlimited_latency_ns, notes);
    assert_fields!(sizes.finishes().unwrap(), object["finishes"], latency_ns, task_window, heap, dep_pool);

    sandbox.write("suite.json", r#"{ "version": 1, "cases": { "one": { "workload": "vector-example" } } }"#);
    let bench = tickmesh::bench(Some(&sandbox.path("suite.json")), &Default::default()).unwrap();
    let object = same_as(&sandbox, "bench suite.json", &bench);
    assert_fields!(bench.cases()[0], object["cases"][0], name, before_ns, after_ns);

    let listing = tickmesh::list(Some("tiled-matmul"), &Default::default()).unwrap();
    let object = same_as(&sandbox, "list tiled-matmul", &listing);
    let names = listing.entries().iter().map(|entry| &entry.name);
    assert!(names.eq(object["params"].as_object().unwrap().keys()));
}

#[test]
fn a_trace_in_memory_is_shown_imported_and_validated_as_its_file_is() {
    let (sandbox, trace) = (Sandbox::new(), trace_of("vector-example"));
    trace.write(sandbox.path("run.trace"), &View::default()).unwrap();
    let recordings = [Workload::from(trace)];

    let shown = tickmesh::show(&recordings[0], &Default::default()).unwrap();
    let object = same_as(&sandbox, "show run.trace", &shown);
    assert_accessors!(shown, object, name, tasks, latency_ns, makespan_ns);

    let imported = tickmesh::import(&recordings[0], &Default::default()).unwrap();
    assert_eq!(imported.scenario(), sandbox.run("import run.trace").stdout);

    let validation = tickmesh::validate(&recordings, &Default::default()).unwrap();
    let object = same_as(&sandbox, "validate run.trace", &validation);
    assert_accessors!(validation, object, mean_error, worst_error);
    let (case, object) = (&validation.cases()[0], &object["cases"][0]);
    assert_fields!(case, object, name, model, measured_ns, predicted_ns, predicted_range_ns, noiseless_ns);
    assert_fields!(case, object, error, counted, fitted, notes);
}

#[test]
fn a_trace_gives_its_tasks_and_executions() {
    let mut options = tickmesh::RunOptions::default();
    assert!(tickmesh::run(&chain(), &options).unwrap().trace().is_none());
    options.trace = true;
    let run = tickmesh::run(&chain(), &options).unwrap();
    let trace = run.trace().unwrap();
    assert!(trace.tasks().map(|task| (task.kernel, task.blocks)).eq([("step", 2); 3]));
    assert!(trace.edges().eq([(0, 1), (1, 2)]));

    // The model has no costs, so each kernel starts as the one before it ends.
    let mut executions: Vec<_> =
        trace.executions().map(|one| (one.task, one.block, one.start, one.end)).collect();
    executions.sort();
    let expected = [(0, 0, 10), (1, 10, 30), (2, 30, 60)].into_iter().flat_map(|(task, start, end)| {
        [0, 1].map(|block| (task, block, Time::from_us(start), Time::from_us(end)))
    });
    assert_eq!(executions, expected.collect::<Vec<_>>());
}

#[test]
fn a_built_graph_runs_and_is_swept() {
    let mut graph = GraphBuilder::new("pair");
    let first = graph.add(Operation::kernel("first", Shape::Aiv, Time::from_us(10)).blocks(4)).unwrap();
    graph.add(Operation::kernel("second", Shape::Aic, Time::from_us(5)).after([first])).unwrap();
    let workload = Workload::from(graph.build().unwrap());
    assert!(!tickmesh::check(&workload, &Default::default()).unwrap().failed());

    // A cluster has two vector cores, so one cluster runs the four blocks in two waves.
    let mut options = tickmesh::SweepOptions::default();
    (options.setup, options.vary) = (
        Setup::default().model("ideal").set("runtime.schedulers", "1"),
        vec![Axis::new("cores.clusters", [1, 2])],
    );
    let sweep = tickmesh::sweep(&workload, &options).unwrap();
    assert!(sweep.points().map(|point| point.makespan_ns).eq([Some(25_000.0), Some(15_000.0)]), "{sweep}");
}

#[test]
fn a_result_writes_the_files_that_its_command_does() {
    let (sandbox, mut view) = (Sandbox::new(), View::default());
    view.window = Some(Time::from_us(1)..Time::from_us(9));
    let mut options = tickmesh::RunOptions::default();
    (options.setup, options.trace) = (Setup::default().model("a5"), true);
    let run = tickmesh::run(&load("vector-example"), &options).unwrap();
    for extension in ["svg", "html", "json", "csv", "trace"] {
        run.write(sandbox.path(&format!("library.{extension}")), &view).unwrap();
        sandbox.run(&format!("run vector-example -m a5 --window 1us..9us -o command.{extension}")).exits(0);
        let [library, command] =
            ["library", "command"].map(|name| sandbox.read(&format!("{name}.{extension}")));
        assert!(library == command, "{extension}");
    }
}

#[test]
fn a_measurement_gives_each_run() {
    let mut options = tickmesh::MeasureOptions::default();
    options.runs = 3;
    let measured = tickmesh::measure(&load("vector-example"), tickmesh::Device::Host, &options).unwrap();
    assert_accessors!(measured, json!(measured), makespan_ns, makespans_ns, verified);
    assert_eq!(measured.makespan_ns(), Some(measured.makespans_ns()[1]));
}
