//! Files that were edited, mixed up or cut short: the clean result, or the cause.

use super::*;
use crate::formats::capture::{is_capture, load};
use crate::trace::PhaseKind;

/// Four tasks, one after another on core 0.
fn chain() -> Value {
    let rows = (0..4).map(|task| json!([0, task, task + 1, 10 * task + 12, 10 * task + 15]));
    let scheduled = (0..4).map(|task| json!([0, task + 1, 10 * task + 11, 10 * task + 16]));
    records(1, rows.collect(), scheduled.collect())
}

fn graph(tasks: std::ops::Range<u64>, edges: Value) -> Value {
    json!({"tasks": tasks.map(|task| listed(task, [0, -1, -1])).collect::<Value>(), "edges": edges})
}

fn flagged(pred: u64, succ: u64, flags: &[&str]) -> Value {
    json!({"pred": pred, "succ": succ, "flags": flags})
}

fn clean_graph() -> Value {
    graph(0..4, json!([edge(0, 1)]))
}

#[test]
fn a_sound_capture_has_no_note() {
    assert_eq!(capture(&chain(), &clean_graph()).trace().notes, [""; 0]);
}

#[test]
fn a_producer_is_held_where_any_edge_to_it_retains_or_has_no_flags() {
    let links = json!([
        flagged(0, 1, &["wait"]),
        flagged(0, 2, &["wait", "retain"]),
        flagged(1, 2, &["wait"]),
        flagged(1, 2, &["retain"]),
        edge(1, 3),
        flagged(2, 3, &["wait"]),
    ]);
    let trace = capture(&chain(), &graph(0..4, links)).trace();
    let found: Vec<_> = trace.edges.iter().map(|edge| (edge.from, edge.to, edge.wait_only)).collect();
    assert_eq!(found, [(0, 1, true), (0, 2, false), (1, 2, false), (1, 3, false), (2, 3, true)]);
}

#[test]
fn case_and_spaces_in_a_word_change_nothing() {
    let read = |spell: fn(&str) -> String| {
        let mut file = chain();
        file["metadata"]["core_types"] = json!(["aic", "aiv", "aiv"].map(spell));
        file["metadata"]["runtime"] = spell("host_build_graph").into();
        let phase = |kind| json!({"kind": spell(kind), "start_cycles": 1, "end_cycles": 2});
        let phases = ["wire", "early_dispatch", "idle"].map(phase);
        file["scheduler_records"] = json!({"streams": [{"platform": spell("a5"), "records": phases}]});
        let mut deps = graph(
            0..4,
            json!([flagged(0, 1, &[&spell("wait")]), flagged(1, 2, &[&spell("retain"), "wait"])]),
        );
        deps["runtime"] = spell("host_build_graph").into();
        capture(&file, &deps).trace()
    };
    let clean = read(str::to_owned);
    assert_eq!(
        clean.simpler.phases.iter().map(|phase| phase.kind).collect::<Vec<_>>(),
        [PhaseKind::Wire, PhaseKind::EarlyDispatch]
    );
    assert_eq!((edges(&clean), &*clean.origin.model), (vec![(0, 1), (1, 2)], "a5"));
    assert_eq!(read(str::to_uppercase), clean);
    assert_eq!(read(|word| format!(" {} ", word.replace('_', " "))), clean);
}

#[test]
fn an_unknown_word_is_named() {
    let with_flags = |flags: &[&str]| capture(&chain(), &graph(0..4, json!([flagged(0, 1, flags)])));
    with_flags(&["wiat"]).refuses(&["deps.json", "edges[0]", "unknown edge flag `wiat`"]);
    let trace = with_flags(&["wait", "soon"]).trace();
    assert!(trace.edges.len() == 1 && has_note(&trace, "unknown flag"));
    let mut file = chain();
    file["metadata"]["runtime"] = "fork".into();
    file["metadata"]["platform"] = "a9".into();
    file["aicpu_scheduler_phases"] = json!([[{"kind": "steal", "start_cycles": 1, "end_cycles": 2}]]);
    let trace = capture(&file, &clean_graph()).trace();
    assert!(["`fork`", "`a9`", "`steal`"].iter().all(|word| has_note(&trace, word)), "{:?}", trace.notes);
}

#[test]
fn a_graph_that_is_empty_or_of_another_run_is_named() {
    capture(&chain(), &graph(0..0, json!([]))).refuses(&["deps.json", "lists 0 of the 4 tasks", "empty"]);
    capture(&chain(), &graph(3..9, json!([]))).refuses(&[
        "deps.json",
        "lists 1 of the 4 tasks",
        "another run",
    ]);
    let mut hosted = clean_graph();
    hosted["runtime"] = "host_build_graph".into();
    let mut file = chain();
    file["metadata"]["runtime"] = "tensormap_and_ringbuffer".into();
    for (deps, note) in [
        (graph(0..3, json!([edge(0, 1)])), "does not list 1 task"),
        (graph(0..6, json!([edge(0, 1)])), "2 tasks with a kernel but no rows"),
        (graph(0..4, json!([])), "no edge that waits"),
        (json!({"version": 1, "edges": []}), "no edge that waits"),
        (
            graph(0..4, json!([edge(0, 1), edge(3, 2)])),
            "break 1 of its 2 edges, as t2 started before t3 ended",
        ),
        (hosted, "its runtime is host_build_graph"),
    ] {
        assert!(has_note(&capture(&file, &deps).trace(), note), "{note}");
    }
}

#[test]
fn upstreams_own_name_wins_over_a_copy_and_nothing_else_is_guessed() {
    let names = |name: &str| json!({"callable_id_to_name": {"0": name}});
    let (file, deps, other) = (chain(), clean_graph(), graph(0..4, json!([edge(2, 3)])));
    let with = |more: &[(&str, &Value)]| Folder::with(&[&[(RECORDS, &file)], more].concat());
    assert_eq!(edges(&with(&[("deps.json", &deps), ("deps.old.json", &other)]).trace()), [(0, 1)]);
    with(&[("deps.a.json", &deps), ("deps.b.json", &other)]).refuses(&["deps.a.json", "deps.b.json"]);
    for (first, second, kernel, is_noted) in [
        ("name_map.json", "old", "new", true),
        ("name_map_a.json", "old", "func_0", true),
        ("name_map_a.json", "new", "new", false),
    ] {
        let trace =
            with(&[("deps.json", &deps), (first, &names("new")), ("name_map_old.json", &names(second))])
                .trace();
        assert_eq!((&*trace.kernels[0], has_note(&trace, "name_map_old.json")), (kernel, is_noted));
    }
}

#[test]
fn every_sign_of_lost_records_gets_a_note() {
    let noted = |edit: &dyn Fn(&mut Value)| {
        let mut file = chain();
        edit(&mut file);
        capture(&file, &clean_graph()).trace().notes.join("\n")
    };
    let metadata = |key: &str, value: Value| noted(&|file| file["metadata"][key] = value.clone());
    let complete = json!({"status": "Complete", "expected_records": 4, "recorded_records": 4, "error": null});
    assert_eq!(metadata("host_capture", complete), "");
    assert!(
        metadata("host_capture", json!({"dropped_records": 2, "error": "full"}))
            .contains("dropped 2 records on the host (full)")
    );
    assert!(
        metadata("host_capture", json!({"expected_records": 4, "recorded_records": 3}))
            .contains("dropped 1 record")
    );
    assert!(metadata("host_capture", json!({"status": "incomplete"})).contains("completely"));
    assert_eq!(metadata("collection", json!({"processing_complete": true, "unpublished_loss": 0})), "");
    assert!(metadata("collection", json!({"unpublished_loss": 7})).contains("`unpublished_loss` is 7"));
    assert!(
        noted(&|file| file["aicpu_tasks"][0][1] = 9.into()).contains("no core row matches 1 scheduler row")
    );
    let stream = json!({"streams": [{"capture": {"dropped": 1}}]});
    assert!(noted(&|file| file["scheduler_records"] = stream.clone()).contains("dropped scheduler records"));
}

#[test]
fn the_cpu_simulator_is_known_by_two_signs() {
    for (clusters, [head, length, tail], is_simulator, is_noted) in [
        (24, [1, 5, 2], false, false),
        (8, [1, 5, 2], false, true),
        (24, [1, 5, 300], false, true),
        (24, [1, 50_000, 2], false, true),
        (8, [1, 50_000, 2], true, true),
        (8, [90, 5, 2], true, true),
        (24, [90, 5, 300], true, true),
    ] {
        let (start, end) = (1 + head, 1 + head + length);
        let file = records(clusters, json!([[0, 0, 1, start, end]]), json!([[0, 1, 1, end + tail]]));
        let trace = Folder::with(&[(RECORDS, &file)]).trace();
        assert_eq!((trace.origin.cpu_simulator, has_note(&trace, "CPU simulator")), (is_simulator, is_noted));
    }
}

#[test]
fn a_graph_or_a_name_map_stands_for_its_capture_and_settles_a_conflict() {
    let folder = capture(&chain(), &clean_graph());
    folder.write("deps.b.json", &graph(0..4, json!([edge(2, 3)])).to_string());
    folder.write("name_map_a.json", r#"{"callable_id_to_name": {"0": "first"}}"#);
    folder.write("name_map_b.json", r#"{"callable_id_to_name": {"0": "second"}}"#);
    for (name, links, kernel) in [
        ("deps.json", (0, 1), "func_0"),
        ("deps.b.json", (2, 3), "func_0"),
        ("name_map_b.json", (0, 1), "second"),
    ] {
        let path = folder.0.path().join(name);
        let [trace] = load(&path).unwrap().try_into().unwrap();
        assert!(is_capture(&path));
        assert_eq!((trace.rows.len(), edges(&trace), &*trace.kernels[0]), (4, vec![links], kernel));
    }
}
