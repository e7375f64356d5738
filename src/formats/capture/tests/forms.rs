//! One run, written in each form: `matmul` on AIC 0, then `gelu` on AIV 1.

use super::*;
use crate::formats::capture::{is_capture, load};
use crate::trace::{Interval, PhaseKind};

const FIRST: u64 = 1 << 32;
const SECOND: u64 = FIRST + 1;

fn names() -> Value {
    json!({"level": 2, "orchestrator_name": null, "callable_id_to_name": {"0": "matmul", "1": "gelu"}})
}

fn deps() -> Value {
    json!({"tasks": [listed(FIRST, [0, -1, -1]), listed(SECOND, [-1, 1, -1])], "edges": [edge(FIRST, SECOND)]})
}

fn form_a() -> Value {
    let task = |id, kernel, core, kind, [dispatch, start, end, finish]: [f64; 4], fanout: &[u64]| {
        json!({"task_id": id, "func_id": kernel, "core_id": core, "core_type": kind, "ring_id": 1,
            "start_time_us": start, "end_time_us": end, "duration_us": end - start,
            "dispatch_time_us": dispatch, "finish_time_us": finish, "fanout": fanout})
    };
    let step = |phase, start, end| json!({"phase": phase, "submit_idx": 0, "task_id": FIRST, "start_time_us": start, "end_time_us": end});
    json!({
        "version": 2,
        "tasks": [
            task(SECOND, 1, 1, "aiv", [21.0, 23.0, 27.0, 28.0], &[]),
            task(FIRST, 0, 0, "aic", [5.0, 7.0, 17.0, 19.0], &[SECOND]),
        ],
        "aicpu_scheduler_phases": [[
            {"phase": "idle", "start_time_us": 1.0, "end_time_us": 4.0},
            {"phase": "dispatch", "start_time_us": 4.0, "end_time_us": 6.0, "tasks_processed": 1},
        ]],
        "aicpu_orchestrator_phases": [[step("orch_alloc", 0, 1), step("orch_fanin", 1, 2)]],
        "core_to_thread": [0, 0, 0],
    })
}

fn form_b() -> Value {
    let rows = json!([[0, FIRST, 1, 107, 117], [1, SECOND, 1, 123, 127]]);
    let mut file = records(1, rows, json!([[1, 1, 121, 128], [0, 1, 105, 119]]));
    file["aicpu_scheduler_phases"] = json!([[{"kind": "dispatch", "start_cycles": 104, "end_cycles": 106, "tasks_processed": 1, "pop_hit": 1}], []]);
    file["aicpu_orchestrator_phases"] =
        json!([[{"submit_idx": 0, "task_id": FIRST, "start_cycles": 100, "end_cycles": 102}]]);
    file
}

fn form_c() -> Value {
    let mut file =
        records(1, json!([[0, FIRST, 1, 107, 117, 1, 3], [1, SECOND, 1, 123, 127, 1, 3]]), json!([]));
    file["scheduler_tasks"] =
        json!({"producer": "aicpu", "records": [[0, 1, 105, 119, 3], [1, 1, 121, 128, 3]]});
    file["scheduler_records"] = json!({"streams": [{
        "platform": "a2a3", "scheduler_id": 0, "physical_core_id": null, "capture": {"dropped": 0, "truncated": false},
        "records": [{"start_cycles": 104, "end_cycles": 106, "run_epoch": 3, "kind": "dispatch",
            "tasks_processed": 1, "task_id": null}],
        "metrics": [{"record_index": 0, "pop_hit": 1}],
    }]});
    file["aicpu_orchestrator_phases"] = form_b()["aicpu_orchestrator_phases"].clone();
    file
}

fn merged(is_late: bool) -> Value {
    let [cores, scheduled, phases, submits] = if is_late { [4, 3, 2, 1] } else { [1, 2, 3, 4] };
    let process = |pid, name| json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
    let lane = |pid, tid, name| json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}});
    let bar = |pid, tid, name, ts: u64, dur: u64, args: Value| json!({"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": ts, "dur": dur, "args": args});
    let row = |tid, name, task: u64, start: u64, length: u64, [fanout, fanin]: [&str; 2]| {
        if is_late {
            let args = json!({"taskId": task, "fanout-hint": format!("1: {fanout}"), "fanin-hint": format!("1: {fanin}"),
                "kernel-duration-us": length, "local_setup_us": 1});
            bar(cores, tid, name, start - 1, length + 1, args)
        } else {
            bar(cores, tid, name, start, length, json!({"taskId": task, "fanout-hint": fanout}))
        }
    };
    json!({"traceEvents": [
        row(10000, "matmul_spmd(r1t0)", FIRST, 7, 10, ["[r1t1]", "[]"]),
        row(10010, "gelu(r1t1)", SECOND, 23, 4, ["[]", "[r1t0]"]),
        process(cores, if is_late { "Worker View" } else { "AICore View" }),
        process(scheduled, if is_late { "Scheduler View" } else { "AICPU View" }),
        process(phases, "AICPU Scheduler"),
        process(submits, "AICPU Orchestrator"),
        lane(cores, 10000, "AIC_0"),
        lane(cores, 10010, "AIV_1"),
        lane(phases, 3000, "Sched_0"),
        bar(scheduled, 10000, "matmul(r1t0)", 5, 14, json!({"taskId": FIRST, "dispatch-time-us": 5, "finish-time-us": 19})),
        bar(scheduled, 10011, "gelu(r1t1)", 21, 7, json!({"taskId": SECOND, "dispatch-time-us": 21, "finish-time-us": 28})),
        bar(phases, 3000, "dispatch(1)", 4, 2, json!({"phase": "dispatch", "tasks_processed": 1})),
        bar(submits, 4000, "submit(r1t0)", 0, 2, json!({"phase": "orch_submit", "submit_idx": 0, "task_id": FIRST})),
        {"ph": "C", "pid": phases, "name": "queues", "ts": 1, "args": {"AIC": 1}},
        {"ph": "s", "pid": cores, "tid": 10000, "name": "dependency", "id": 0, "ts": 17},
    ]})
}

#[track_caller]
fn assert_is_the_run(trace: &Trace) {
    assert_eq!(labels(trace), ["matmul(r1t0)", "gelu(r1t1)"]);
    assert_eq!(edges(trace), [(0, 1)]);
    let rows =
        trace.rows.iter().map(|row| (row.core, [row.dispatch, Some(row.start), Some(row.end), row.finish]));
    let expected =
        [(0, [5, 7, 17, 19]), (1, [21, 23, 27, 28])].map(|(core, at)| (core, at.map(|at| Some(us(at)))));
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    let phases: Vec<_> = trace
        .simpler
        .phases
        .iter()
        .map(|phase| (phase.thread, phase.kind, phase.start, phase.count))
        .collect();
    assert_eq!(phases, [(Some(0), PhaseKind::Dispatch, us(4), 1)]);
    assert_eq!(trace.tasks[0].submit, Some(Interval { start: us(0), end: us(2) }));
    assert_eq!((trace.layout.clusters, trace.layout.schedulers, &*trace.origin.model), (1, 1, "a2a3"));
}

#[test]
fn every_form_of_records_gives_the_same_run_under_any_name() {
    for form in [form_a(), form_b(), form_c(), merged(false), merged(true)] {
        for name in [RECORDS, "perf_swimlane_1.json.gz", "other.json"] {
            let folder =
                Folder::with(&[(name, &form), ("deps.json.gz", &deps()), ("name_map_x.json", &names())]);
            assert_is_the_run(&folder.trace());
            assert!(!has_note(&folder.trace(), "incomplete"));
            assert!(is_capture(&folder.0.path().join(name)));
            assert_is_the_run(&load(&folder.0.path().join(name)).unwrap()[0]);
        }
    }
}

#[test]
fn the_letter_case_of_names_does_not_matter() {
    let records = "Decode/DFX_Outputs/CHIP_SWIMLANE_RECORDS.JSON";
    let folder = Folder::with(&[
        (records, &form_b()),
        ("Decode/DFX_Outputs/Chip_Swimlane_Records.json.gz", &form_b()),
        ("Decode/DFX_Outputs/DEPS.JSON.GZ", &deps()),
        ("Decode/DFX_Outputs/Name_Map.Json", &names()),
    ]);
    for path in ["Decode", records] {
        let [trace] = load(&folder.0.path().join(path)).unwrap().try_into().unwrap();
        assert_is_the_run(&trace);
        assert_eq!((&*trace.name, has_note(&trace, "incomplete")), ("Decode", false));
    }
}

#[test]
fn every_form_of_the_graph_gives_the_same_run() {
    let d1 = json!({"version": 1, "edges": [[FIRST, SECOND]]});
    let d2 = json!({"version": 2, "tensors": [{"ndims": 1, "raw_shapes": [4]}], "edges": [edge(FIRST, SECOND)],
        "tasks": [{"task_id": FIRST.to_string()}, {"task_id": SECOND.to_string()}]});
    for deps in [d1, d2, deps()] {
        let folder = Folder::with(&[(RECORDS, &form_a()), ("graph.json", &deps), ("names.json", &names())]);
        assert_is_the_run(&folder.trace());
    }
}

#[test]
fn a_merged_file_is_enough_and_says_whether_its_graph_is() {
    for is_late in [false, true] {
        let trace = Folder::with(&[("dfx_outputs/merged_swimlane.json", &merged(is_late))]).trace();
        assert_is_the_run(&trace);
        assert_eq!(has_note(&trace, "graph incomplete"), !is_late);
        assert_eq!(trace.rows[0].receive, is_late.then_some(us(6)));
    }
}

#[test]
fn level_one_has_no_dispatch_or_finish() {
    let mut old = form_a();
    old["tasks"][1]["dispatch_time_us"] = 0.into();
    old["tasks"][1]["finish_time_us"] = 0.into();
    let row = &capture(&old, &deps()).trace().rows[0];
    assert_eq!((row.dispatch, row.finish), (None, None));
    let mut late = records(1, json!([[0, FIRST, 1, 5000, 6000, 300]]), json!([]));
    late["metadata"]["clock_freq_hz"] = 1_000_000_000.into();
    let trace = capture(&late, &deps()).trace();
    assert_eq!(
        (trace.rows[0].dispatch, trace.rows[0].start, &*trace.origin.model),
        (None, Time::from_ns(300), "a5")
    );
}

#[test]
fn epochs_split_a_file_into_runs_with_their_own_zeros() {
    let rows = json!([[0, FIRST, 1, 902, 905, 0, 0], [0, FIRST, 1, 102, 109, 0]]);
    let traces = capture(&records(1, rows, json!([[0, 1, 900, 906, 0], [0, 1, 101, 110]])), &deps()).traces();
    let runs: Vec<_> = traces.iter().map(|trace| (trace.rows[0].start, trace.rows[0].finish)).collect();
    assert_eq!(runs, [(us(1), Some(us(9))), (us(2), Some(us(6)))]);
}

#[test]
fn host_submits_give_their_order_but_not_their_clock() {
    let sub_task = 1 << 62 | 3 << 32 | 7_u64;
    let mut file = records(1, json!([[0, 0, 1, 500, 510], [1, sub_task, 1, 502, 503]]), json!([]));
    file["host_orchestrator_phases"] = json!([[
        {"submit_idx": 0, "task_id": sub_task, "start_host_ns": 20, "end_host_ns": 50},
        {"submit_idx": 1, "task_id": 0, "start_host_ns": 60, "end_host_ns": 70},
    ]]);
    let trace = Folder::with(&[(RECORDS, &file)]).trace();
    assert_eq!(labels(&trace), ["aiv(g3t7)", "aic(t0)"]);
    assert_eq!((trace.tasks[0].submit, trace.rows[1].start), (None, us(0)));
    assert_eq!(trace.origin.runtime.as_deref(), Some("host_build_graph"));
    assert!(has_note(&trace, "took 40 ns on its own clock"));
}

#[test]
fn ranks_are_matched_by_identity_and_otherwise_by_count() {
    let run = |length: u64| records(1, json!([[0, FIRST, 1, 100 * length, 101 * length]]), json!([]));
    let folder = Folder::with(&[]);
    let chips = [("rank0/d0", 1, 0), ("rank0/d1", 2, 1), ("Rank1/d0", 3, 1), ("Rank1/D1", 4, 0)];
    let lengths = |folder: &Folder| -> Vec<Vec<_>> {
        let rows = |trace: &Trace| {
            trace.rows.iter().map(|row| (trace.tasks[row.task as usize].rank, row.end)).collect()
        };
        folder.traces().iter().map(rows).collect()
    };
    chips
        .iter()
        .for_each(|(chip, length, _)| folder.write(&format!("{chip}/{RECORDS}"), &run(*length).to_string()));
    assert_eq!(lengths(&folder), [[(0, us(1)), (1, us(3))], [(0, us(2)), (1, us(4))]]);
    for (chip, _, slot) in chips {
        folder.write(
            &format!("{chip}/Dispatch_Identity.json"),
            &json!({"run_id": 9, "task_slot": slot}).to_string(),
        );
    }
    assert_eq!(lengths(&folder), [[(0, us(1)), (1, us(4))], [(0, us(2)), (1, us(3))]]);
    assert!(has_note(&folder.traces()[0], "own zero"));
}

#[test]
fn our_own_files_are_not_captures_even_when_broken() {
    let folder = Folder::with(&[]);
    for text in
        [r#"{"version": 1, "progam": []}"#, r#"{"version": 1, "tasks": [{"sub"#, "", r#"{"trace": {}}"#]
    {
        folder.write("s.json", text);
        assert!(!is_capture(&folder.0.path().join("s.json")), "{text}");
    }
    folder.refuses(&["not a capture"]);
}

#[test]
fn damage_is_reported_with_its_file_place_and_cause() {
    let folder = capture(&form_b(), &deps());
    folder.write("deps.json", &deps().to_string()[..9]);
    folder.refuses(&["deps.json:1:9", "truncated"]);
    let cases = [
        (json!([3, FIRST, 2, 1, 2]), "names core 3, and the chip has 3 cores"),
        (json!([0, FIRST, 2, 9, 8]), "ends before it starts"),
        (json!([0, FIRST, 1, 1, 2]), "two rows"),
        (json!([0, FIRST, 2, -1, 2]), "negative"),
        (json!([0, FIRST, 2]), "at least 5 integers"),
    ];
    for (row, cause) in cases {
        let mut file = form_b();
        file["aicore_tasks"][1] = row;
        capture(&file, &deps()).refuses(&[RECORDS, "(aicore_tasks[1])", cause]);
    }
    let mut file = form_b();
    file["aicore_tasks"][1][1] = FIRST.into();
    capture(&file, &deps()).refuses(&["deps.json", "r1t0 ran on AIV 1 and has no kernel for it"]);
    file["metadata"]["clock_freq_hz"] = 0.into();
    capture(&file, &deps()).refuses(&["metadata.clock_freq_hz"]);
}

#[test]
fn a_cut_at_any_point_is_an_error_and_never_a_panic() {
    let folder = capture(&form_c(), &deps());
    for text in [form_a(), form_c(), merged(true)].map(|form| form.to_string()) {
        for cut in (0..text.len()).step_by(23) {
            folder.write(RECORDS, &text[..cut]);
            folder.refuses(&[RECORDS, if cut == 0 { "empty" } else { "truncated" }]);
        }
    }
}
