//! The graphs of built-in scenarios, against the programs that they follow.

use super::*;
use crate::scenario::Scenario;
use crate::trace::TaskKind;

/// The figures are those that simpler records for its own example, of 40 layers.
#[test]
fn qwen3_has_the_tasks_edges_and_heap_of_simplers_example() {
    let scenario = Scenario::load("qwen3-decode").unwrap().param("bodies", "false");
    let program = scenario.compile(&scenario.model().unwrap()).unwrap();
    let (mut tasks, mut heap) = ([0; RINGS], [0; RINGS]);
    let (mut blocks, mut edges, mut entries) = (Vec::new(), Vec::new(), 0);
    let mut is_manual = vec![false];
    let count = |step: &Step| {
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
