//! The graph, the blocks and the layout that a capture implies.

use super::*;

const CUBE: [i32; 3] = [0, -1, -1];

/// One row for each task, one after another on core 0.
fn serial(tasks: &[u64]) -> Value {
    let rows = tasks.iter().zip(1..).map(|(task, turn)| json!([0, task, turn, 10 * turn, 10 * turn + 5]));
    records(1, rows.collect(), json!([]))
}

#[test]
fn allocations_go_where_they_were_submitted() {
    let tasks = [id(2, 0), id(1, 2), id(2, 1)];
    let deps = json!({
        "tasks": tasks.map(|task| listed(task, CUBE)),
        "edges": [edge(id(1, 0), id(2, 0)), edge(id(1, 3), id(2, 1))],
    });
    let mut file = serial(&tasks);
    let inferred =
        ["alloc(r1t0)", "func_0(r2t0)", "alloc(r1t1)", "func_0(r1t2)", "alloc(r1t3)", "func_0(r2t1)"];
    assert_eq!(labels(&capture(&file, &deps).trace()), inferred);
    let submits = [id(1, 0), id(1, 1), id(2, 0), id(1, 2), id(1, 3), id(2, 1)].into_iter().zip(1..);
    let submits = submits
        .map(|(task, at)| json!({"submit_idx": at, "task_id": task, "start_cycles": at, "end_cycles": at}));
    file["aicpu_orchestrator_phases"] = json!([submits.collect::<Value>()]);
    assert_eq!(labels(&capture(&file, &deps).trace())[..3], ["alloc(r1t0)", "alloc(r1t1)", "func_0(r2t0)"]);
}

#[test]
fn only_distinct_wait_edges_are_kept_and_dummies_relay_them() {
    let flagged = |pred: u64, succ: u64, flag: &str| json!({"pred": pred, "succ": succ, "flags": [flag]});
    let deps = json!({
        "tasks": [listed(0, CUBE), listed(1, [-1; 3]), listed(2, CUBE)],
        "edges": [edge(0, 1), edge(0, 1), flagged(1, 2, "wait"), flagged(0, 2, "retain")],
    });
    let trace = capture(&serial(&[0, 2]), &deps).trace();
    assert_eq!(labels(&trace), ["func_0(t0)", "dummy(t1)", "func_0(t2)"]);
    assert_eq!(edges(&trace), [(0, 1), (1, 2)]);
}

#[test]
fn a_cycle_is_named_and_a_backward_edge_alone_is_not_one() {
    let deps =
        |edges: Value| json!({"tasks": [listed(0, CUBE), listed(1, CUBE), listed(2, CUBE)], "edges": edges});
    let trace = capture(&serial(&[0, 1, 2]), &deps(json!([[2, 0]]))).trace();
    assert_eq!(labels(&trace), ["func_0(t2)", "func_0(t0)", "func_0(t1)"]);
    capture(&serial(&[0, 1, 2]), &deps(json!([[0, 1], [1, 2], [2, 0]])))
        .refuses(&["deps.json", "cycle: t0 waits for t2, which waits for t1, which waits for t0"]);
}

/// <https://github.com/hw-native-sys/simpler/issues/599>
#[test]
fn a_swimlane_that_omits_edges_yields_to_the_graph_or_says_so() {
    let task = |task: u64| {
        json!({"task_id": task, "core_id": 0, "core_type": "aic", "start_time_us": task, "end_time_us": task + 1,
            "fanout": if (48..64).contains(&task) { vec![64] } else { vec![] }})
    };
    let swimlane = json!({"version": 1, "tasks": (0..=64).map(task).collect::<Value>()});
    let alone = Folder::with(&[("perf_swimlane_0.json", &swimlane)]).trace();
    assert_eq!((alone.edges.len(), has_note(&alone, "graph incomplete")), (16, true));
    let deps =
        json!({"version": 1, "edges": (0..64).map(|producer| json!([producer, 64])).collect::<Value>()});
    let joined = capture(&swimlane, &deps).trace();
    assert_eq!((joined.edges.len(), has_note(&joined, "graph incomplete")), (64, false));
}

#[test]
fn mix_rows_pair_by_cluster_and_dispatch_order_and_not_by_start() {
    // Cluster 0 runs two waves. Its second cube row starts before cluster 1's only vector row.
    let rows = json!([
        [0, 0, 1, 10, 11],
        [0, 0, 2, 12, 14],
        [2, 0, 1, 10, 20],
        [2, 0, 2, 21, 25],
        [1, 0, 1, 11, 15],
        [4, 0, 1, 30, 31],
    ]);
    let scheduled =
        json!([[0, 1, 1, 40], [2, 1, 1, 40], [1, 1, 2, 40], [4, 1, 2, 40], [0, 2, 3, 40], [2, 2, 3, 40]]);
    let names = json!({"callable_id_to_name": {"0": "attend_aic", "1": "attend_aiv"}});
    let folder =
        capture(&records(2, rows, scheduled), &json!({"tasks": [listed(0, [0, 1, -1])], "edges": []}));
    folder.write("name_map.json", &names.to_string());
    let trace = folder.trace();
    let blocks: Vec<_> = trace.rows.iter().map(|row| (row.core, row.block)).collect();
    assert_eq!(blocks, [(0, 0), (0, 2), (1, 1), (2, 0), (2, 2), (4, 1)]);
    assert_eq!((labels(&trace), trace.tasks[0].blocks), (vec!["attend(t0)".to_owned()], 3));
}

#[test]
fn the_cores_that_were_used_bound_the_number_of_clusters() {
    let clusters = |cube: u32, vector: u32| {
        let task = |task, core, kind| json!({"task_id": task, "core_id": core, "core_type": kind, "start_time_us": 1, "end_time_us": 2});
        let file = json!({"tasks": [task(0, cube, "aic"), task(1, vector, "aiv")]});
        Folder::with(&[(RECORDS, &file)]).trace().layout.clusters
    };
    assert_eq!([clusters(3, 26), clusters(3, 36), clusters(25, 30), clusters(1, 4)], [24, 36, 28, 4]);
}

#[test]
fn clusters_that_no_scheduler_owned_are_left_out() {
    let mut file = records(3, json!([[5, 0, 1, 1, 2]]), json!([]));
    file["metadata"]["core_to_thread"] = json!([0, 1, -1, 0, 0, 1, 1, -1, -1]);
    let trace = Folder::with(&[(RECORDS, &file)]).trace();
    assert_eq!((trace.layout.clusters, trace.layout.owner(trace.rows[0].core)), (2, Some(1)));
}
