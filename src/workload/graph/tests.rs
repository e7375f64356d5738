//! The tensor map against a scan of all entries, and built-in graphs against the programs that they follow.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::formats::scenario::Scenario;
use crate::trace::TaskKind;
use crate::workload::{Overlap, Role, View};

fn submits(tensors: Value, steps: Value) -> Vec<Submit> {
    let text = json!({ "version": 1, "tensors": tensors, "program": steps }).to_string();
    let scenario = Scenario::parse("test", &text).unwrap();
    let program = scenario.compile(&scenario.model().unwrap()).unwrap();
    let (mut cursor, mut submits) = (Cursor::new(&program, 0), Vec::new());
    while let Some(op) = cursor.next().unwrap() {
        if matches!(op, Op::Submit) {
            submits.push(cursor.submit.clone());
        }
    }
    submits
}

/// Tasks on two rings that use random boxes of one buffer, under several shapes and element types.
fn random_submits(below: &mut impl FnMut(u32) -> u32) -> Vec<Submit> {
    let shapes: [(&str, &[u32], &str); 7] = [
        ("grid", &[12, 20], "f32"),
        ("top", &[5, 20], "f32"),
        ("flat", &[240], "f32"),
        ("halves", &[12, 40], "f16"),
        ("cube", &[4, 1, 6, 10], "f32"),
        ("six", &[2, 3, 2, 2, 5, 2], "f32"),
        ("scalar", &[], "f32"),
    ];
    let mut tensors = json!({});
    for (name, shape, dtype) in shapes {
        tensors[name] =
            json!({ "shape": shape, "dtype": dtype, "view_of": (name != "grid").then_some("grid") });
    }
    let in_use = 1 + below(shapes.len() as u32);
    let mut steps = Vec::new();
    for _ in 0..150 {
        let (name, shape, _) = shapes[below(in_use) as usize];
        let mut region = name.to_owned();
        for &size in shape {
            let start = below(size);
            region += &match below(4) {
                0 => "[:]".to_owned(),
                1 => format!("[{start}:{}]", start + 1 + below(size - start)),
                _ => format!("[{start}]"),
            };
        }
        let role = ["in", "inout", "out"][below(3) as usize];
        let step = json!({ "dummy": "d", role: region });
        steps.push(if below(2) == 0 { json!({ "scope": [step] }) } else { step });
    }
    submits(tensors, steps.into())
}

#[test]
fn the_tensor_map_agrees_with_a_scan_of_every_entry() {
    for seed in 0..100 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut below = |bound: u32| random.next_u32() % bound;
        let (mut map, mut entries) = (TensorMap::default(), Vec::<(TaskId, View)>::new());
        let mut watermarks = [0; RINGS];
        for mut submit in random_submits(&mut below) {
            let (id, arg) = (submit.id, submit.args[0]);
            let mut expected = Vec::new();
            if arg.role != Role::Out {
                entries.retain(|(writer, written)| {
                    let overlap = arg.view.overlap(written);
                    if overlap != Overlap::None {
                        expected.push(Dep { producer: *writer, wait: true, retain: false });
                    }
                    arg.role != Role::InOut || overlap != Overlap::Covers
                });
            }
            if arg.role != Role::In {
                entries.push((id, arg.view));
            }
            expected.sort_by_key(|dep| dep.producer);
            map.add_producers(&mut submit, true);
            map.record(&submit, true);
            assert_eq!(*submit.deps, *expected, "seed {seed}, task {id}");

            // Low seeds retire so often that the map runs empty.
            if below(1 + seed as u32 / 2) == 0 {
                let watermark = &mut watermarks[id.ring()];
                *watermark += below(id.local() + 2 - *watermark);
                map.retire(watermarks);
                entries.retain(|(writer, _)| writer.local() >= watermarks[writer.ring()]);
            }
            assert_eq!(map.len(), entries.len(), "seed {seed}, task {id}");
        }
    }
}

/// With 4,096 entries a balanced tree has 12 levels, and a search looks at both children on each.
#[test]
fn a_search_looks_at_few_nodes_however_the_tensor_is_cut() {
    for (shape, written, read) in [
        (json!([4096, 64]), "x[i]", "x[i]"),
        (json!([64, 4096]), "x[:, i]", "x[:, i]"),
        (json!([64, 4096]), "x[:, i * 1237 % 4096]", "x[7, i]"),
        (json!([8, 4096, 8]), "x[:, i]", "x[:, i]"),
        (json!([8, 8, 8192]), "x[:, :, 2 * i]", "x[:, :, 2 * i:2 * i + 2]"),
        (
            json!([192, 320]),
            "x[i / 64 * 3:i / 64 * 3 + 3, i % 64 * 5:i % 64 * 5 + 5]",
            "x[i / 64 * 3, i % 64 * 5]",
        ),
        (json!([4096, 4096]), "x[i:, i]", "x[i:, i]"),
        (json!([4096, 4096]), "x[i, i]", "x[:, i]"),
        (json!([4096, 4096]), "x[i, i]", "x[i]"),
        (json!([4096, 64]), "x[i]", "flat[64 * i]"),
    ] {
        let tensors = json!({
            "x": { "shape": shape, "dtype": "u8" },
            "flat": { "shape": [4096 * 64], "dtype": "u8", "view_of": read.starts_with("flat").then_some("x") },
        });
        let step = json!({ "dummy": "d", "in": [written, read] });
        let tasks = submits(tensors, json!([{ "for": "i", "to": 4096, "do": [step] }]));
        let mut index = RegionIndex::default();
        for task in &tasks {
            index.insert(&task.args[0].view, ());
        }
        for task in &tasks {
            let mut found = 0;
            let looked_at = index.search(&task.args[1].view, |_, _, _| found += 1);
            assert!(found == 1 && looked_at <= 2 * 25, "{written}, {read}: {found} among {looked_at}");
        }
    }
}

/// The figures are those that simpler records for its own example, of 40 layers.
#[test]
fn qwen3_has_the_tasks_edges_and_heap_of_simplers_example() {
    let scenario = Scenario::load("qwen3-decode").unwrap().param("bodies", "false");
    let program = scenario.compile(&scenario.model().unwrap()).unwrap();
    let (mut tasks, mut heap) = ([0; RINGS], [0; RINGS]);
    let (mut blocks, mut edges, mut entries) = (Vec::new(), Vec::new(), 0);
    let mut is_manual = vec![false];
    let count = |step: &Visit| {
        let submit = step.submit;
        match step.op {
            Op::Open(scope) => is_manual.push(program.scopes[scope as usize].manual),
            Op::Close => drop(is_manual.pop()),
            _ => {
                tasks[submit.id.ring()] += 1;
                heap[submit.id.ring()] += submit.heap;
                if submit.kind == TaskKind::Allocation {
                    blocks.push(submit.heap / 1024);
                }
                if is_manual.last() == Some(&false) {
                    entries += submit.recorded;
                }
                edges.extend(step.deps.iter().map(|dep| (*dep, submit.id)));
            }
        }
        Ok(())
    };
    walk(&program, 0, count).unwrap();

    assert_eq!(tasks, [0, 3, 3 + 3 * 40, 276 * 40]);
    assert_eq!(heap, [0, 66_653_184, 40 * 5090 * 1024, 0]);
    assert_eq!(blocks[1..], [1249, 3841].repeat(40));
    assert_eq!((edges.len(), entries), (23_605, 83));

    // Only the last copy's edge from the last layer comes from the tensor map, and so holds nothing.
    edges.retain(|(dep, _)| !(dep.wait && dep.retain));
    let last_layer = Dep { producer: TaskId::new(2, 121), wait: true, retain: false };
    assert_eq!(edges, [(last_layer, TaskId::new(2, 122))]);
}
