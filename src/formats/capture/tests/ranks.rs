//! Which ranks' folders make one run, and on what clock.

use super::*;

/// One kernel that starts at the cycle `start`. Its length tells the folders apart.
fn write_rank(folder: &Folder, path: &str, start: u64, length: u64) {
    let file = records(1, json!([[0, 0, 1, start, start + length]]), json!([]));
    folder.write(&format!("{path}/{RECORDS}"), &file.to_string());
    folder.write(
        &format!("{path}/deps.json"),
        &json!({"tasks": [listed(0, [0, -1, -1])], "edges": []}).to_string(),
    );
}

fn identity(run: u64, slot: u64, size: u64, program: &str) -> Value {
    json!({"run_id": run, "task_slot": slot, "group_size": size, "callable_digest": program})
}

/// The nth folder's kernel lasts n + 1 us.
fn identified(folders: &[(&str, Value)]) -> Folder {
    let folder = Folder::with(&[]);
    for ((path, identity), length) in folders.iter().zip(1..) {
        write_rank(&folder, path, 100, length);
        if !identity.is_null() {
            folder.write(&format!("{path}/dispatch_identity.json"), &identity.to_string());
        }
    }
    folder
}

/// Each run's kernel lengths, by rank.
fn lengths(folder: &Folder) -> Vec<Vec<u64>> {
    let of = |trace: &Trace| trace.rows.iter().map(|row| (row.end - row.start).ps() / 1_000_000).collect();
    folder.traces().iter().map(of).collect()
}

#[test]
fn ranks_launched_one_by_one_pair_within_their_run() {
    let folder = identified(&[
        ("rank0/d0", identity(1, 0, 1, "a")),
        ("rank0/d1", identity(1, 2, 1, "b")),
        ("rank0/d2", identity(2, 0, 1, "a")),
        ("rank1/d0", identity(1, 1, 1, "a")),
        ("rank1/d1", identity(1, 3, 1, "c")),
        ("rank1/d7", identity(2, 1, 1, "a")),
    ]);
    assert_eq!(lengths(&folder), [[1, 4], [2, 5], [3, 6]]);
    assert!(has_note(&folder.traces()[0], "taken as kernel time"));
}

#[test]
fn the_timing_pass_decides_where_every_rank_names_it() {
    let folder = identified(&[("rank0/d0", identity(1, 0, 1, "a")), ("rank1/d0", identity(1, 1, 1, "a"))]);
    folder.write("rank0/d0/dispatch_identity.timing.json", &identity(2, 0, 1, "a").to_string());
    assert_eq!(lengths(&folder), [[1, 2]]);
    folder.write("rank1/d0/dispatch_identity.timing.json", &identity(3, 1, 1, "a").to_string());
    assert_eq!(lengths(&folder), [[1], [2]]);
    assert!(has_note(&folder.traces()[0], "no capture in rank1 belongs to this launch"));
    folder.write("rank1/d0/dispatch_identity.timing.json", &identity(2, 1, 1, "b").to_string());
    folder.refuses(&["rank1", "different programs"]);
}

#[test]
fn unequally_many_launches_pair_by_program_or_not_at_all() {
    let launches = |extra: &str| {
        identified(&[
            ("rank0/d0", identity(1, 0, 1, extra)),
            ("rank0/d1", identity(1, 1, 1, "a")),
            ("rank1/d0", identity(1, 2, 1, "a")),
        ])
    };
    assert_eq!(lengths(&launches("b")), [vec![1], vec![2, 3]]);
    assert!(has_note(&launches("b").traces()[0], "this program has no capture in rank1"));
    assert_eq!(lengths(&launches("a")), [[1], [3], [2]]);
    assert!(has_note(&launches("a").traces()[0], "rank0 has 2 captures, rank1 has 1 capture"));
}

#[test]
fn a_missing_a_copied_or_an_unidentified_rank_is_named() {
    let member = identity(1, 5, 3, "a");
    let short = identified(&[("rank0/d0", member.clone()), ("rank2/d0", member.clone())]).trace();
    assert!(has_note(&short, "had 3 ranks") && has_note(&short, "come from rank0, rank2"));
    identified(&[("rank0/d0", member.clone()), ("rank0/d1", member.clone())]).refuses(&[
        "d0",
        "d1",
        "same launch",
    ]);
    let partly = identified(&[("rank0/d0", member.clone()), ("rank0/d1", member), ("rank1/d0", Value::Null)]);
    assert_eq!(lengths(&partly), [vec![1, 3], vec![2]]);
    assert!(
        has_note(&partly.traces()[0], "paired by the K") && has_note(&partly.traces()[1], "no d1 in rank1")
    );
}

#[test]
fn ranks_with_unequally_many_epochs_are_not_paired() {
    let folder = identified(&[("rank0/d0", Value::Null), ("rank1/d0", Value::Null)]);
    let twice = records(1, json!([[0, 0, 1, 10, 15, 0, 1], [0, 0, 1, 20, 26, 0, 2]]), json!([]));
    folder.write(&format!("rank0/d0/{RECORDS}"), &twice.to_string());
    assert_eq!(lengths(&folder), [[5], [6], [2]]);
    assert!(has_note(&folder.traces()[2], "rank0 has 2 runs, rank1 has 1 run"));
}

#[test]
fn names_are_borrowed_only_for_the_same_program() {
    for (program, name, note) in [("a", "gelu(t0)", "names are rank0's"), ("b", "func_0(t0)", "would fit")] {
        let folder =
            identified(&[("rank0/d0", identity(1, 0, 1, "a")), ("rank1/d0", identity(1, 1, 1, program))]);
        folder.write("rank0/d0/name_map.json", r#"{"callable_id_to_name": {"0": "gelu"}}"#);
        let trace = folder.trace();
        assert_eq!(labels(&trace), ["gelu(t0)", name]);
        assert!(has_note(&trace, "on rank 1: there is no name map") && has_note(&trace, note));
    }
}

#[test]
fn counters_are_one_clock_only_if_one_rank_covers_the_others() {
    // Rank 1 runs from 1,000 to 1,500, and rank 0 for 300.
    for (start, offset) in [(1_200, 200), (1_204, 204), (1_400, 0), (9_000_000, 0)] {
        let folder = Folder::with(&[]);
        write_rank(&folder, "rank0/d0", start, 300);
        write_rank(&folder, "rank1/d0", 1_000, 500);
        let trace = folder.trace();
        assert_eq!([trace.rows[0].start, trace.rows[1].start], [us(offset), us(0)]);
        assert!(has_note(&trace, if offset > 0 { "one clock" } else { "own zero" }));
    }
}

#[test]
fn one_ranks_folder_is_a_capture_too() {
    assert_eq!(lengths(&identified(&[("d0", Value::Null), ("d1", Value::Null)])), [[1], [2]]);
}
