//! What a replay takes from a trace, and what it must not.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::engine::Time;
use crate::formats::WorkloadSource;
use crate::formats::scenario::Scenario;
use crate::sim;
use crate::trace::{BlockExecution, Edge, Layout, Parts, Task, TaskKind};
use crate::workload::graph;
use crate::workload::{Op, Submit};

/// A task's ring, its kernels, its blocks' lengths and a mask of its producers.
type Spec = (u64, [i32; 3], Vec<u64>, u16);

fn specs() -> impl Strategy<Value = Vec<Spec>> {
    let kernels = prop::sample::select(vec![[0, -1, -1], [-1, 1, -1], [2, 3, 3], [-1, 3, 3], [2, 3, -1]]);
    prop::collection::vec((0..4_u64, kernels, prop::collection::vec(1..500_u64, 1..5), any::<u16>()), 1..12)
}

/// Dispatches block after block, with the nth dispatch `pauses[n]` after the one before.
fn invent(specs: &[Spec], pauses: &[u64], first_cluster: u32) -> Folder {
    let layout = Layout { clusters: 3, ..Layout::default() };
    let (mut counts, mut ids, mut now, mut turn) = ([0; 4], Vec::new(), 0, 0);
    let (mut tasks, mut links, mut rows, mut scheduled) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (ring, kernels, lengths, producers) in specs {
        let task = id(*ring, counts[*ring as usize]);
        counts[*ring as usize] += 1;
        tasks.push(listed(task, *kernels));
        links.extend(ids.iter().enumerate().filter(|(at, _)| producers >> at & 1 == 1).map(|(at, &pred)| {
            match (at + lengths.len()) % 3 {
                0 => edge(pred, task),
                _ => json!({"pred": pred, "succ": task, "flags": ["wait"]}),
            }
        }));
        ids.push(task);
        for length in lengths {
            turn += 1;
            now += pauses[turn % pauses.len()];
            for part in (0..3).filter(|&part| kernels[part] >= 0) {
                let core = layout.core((first_cluster + turn as u32) % 3, part);
                let start = now + pauses[(turn + part) % pauses.len()];
                rows.push(json!([core, task, turn, start, start + length + part as u64]));
                scheduled.push(json!([core, turn, now, start + 600]));
            }
        }
    }
    let mut file = records(3, rows.into(), scheduled.into());
    file["metadata"]["clock_freq_hz"] = 1_850_000_000.into();
    capture(&file, &json!({"tasks": tasks, "edges": links}))
}

/// Runs a trace's replay and the text of it, and compares what they submit with the trace.
fn assert_replays(trace: &Trace) -> Scenario {
    let (made, read) = (WorkloadSource::replay(trace).unwrap(), imported(trace));
    assert_eq!(calls(&made, trace), calls(&read.clone().into(), trace));
    read
}

fn imported(trace: &Trace) -> Scenario {
    Scenario::parse("replay", &WorkloadSource::replay(trace).unwrap().text().unwrap()).unwrap()
}

/// The orchestrator's calls, in words, once they are seen to match the trace.
fn calls(replay: &WorkloadSource, trace: &Trace) -> Vec<String> {
    let program = replay.compile(&replay.model().unwrap()).unwrap();
    let mut calls: Vec<String> =
        (0..program.scopes.len() as u32).map(|scope| program.scope_name(scope)).collect();
    calls.push(format!("{:?}", program.kernels));
    let (mut submits, mut found) = (Vec::new(), Vec::new());
    for rank in 0..program.ranks {
        let first = submits.len() as u32;
        let visit = |step: &graph::Visit| {
            calls.push(format!("{:?}", step.op));
            if let Op::Submit = step.op {
                let Submit { kernel, sync_start, early, heap, place, .. } = step.submit;
                calls.push(format!(
                    "{}: {:?}",
                    program.places.trail(*place),
                    (kernel, sync_start, early, heap)
                ));
                submits.push(step.submit.clone());
                found.extend(step.deps.iter().map(|dep| {
                    Edge::data(first + step.index_of(dep.producer), first + step.index, dep.retain)
                }));
            }
            Ok(())
        };
        graph::walk(&program, rank, visit).unwrap();
    }
    found.sort_by_key(|edge| (edge.to, edge.from));
    assert_eq!(found, trace.edges);
    let submitted = submits.iter().map(|submit| (submit.id.wide(), submit.kind, submit.parts, submit.blocks));
    assert!(submitted.eq(trace.tasks.iter().map(|task| (task.id, task.kind, task.parts, task.blocks))));
    for row in &trace.rows {
        let submit = &submits[row.task as usize];
        let part = if submit.parts == Parts::AIV { 1 } else { trace.layout.part(row.core) };
        assert_eq!(submit.durations.get(row.block, part), row.end - row.start);
    }
    calls
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_replay_has_the_graph_and_durations_but_not_when_or_where(
        specs in specs(),
        pauses in prop::array::uniform2(prop::collection::vec(1..100_000_u64, 1..9)),
    ) {
        let replay = assert_replays(&invent(&specs, &pauses[0], 0).trace());
        let moved = imported(&invent(&specs, &pauses[1], 1).trace());
        prop_assert_eq!(replay.text(), moved.text());
    }
}

#[test]
fn the_layout_is_set_where_it_was_recorded() {
    let set = |threads: Value| {
        let mut file = records(4, json!([[0, 0, 1, 1, 2]]), json!([]));
        file["metadata"]["core_to_thread"] = threads;
        json!(imported(&Folder::with(&[(RECORDS, &file)]).trace()).file().set)
    };
    assert_eq!(set(json!([])), json!({"cores.clusters": 4, "profiler.level": 2}));
    for (threads, ownership) in [([0, 1, 0, 1], "interleaved"), ([0, 0, 1, 1], "contiguous")] {
        let expected = json!({"cores.clusters": 4, "runtime.schedulers": 2, "runtime.ownership": ownership, "profiler.level": 3});
        assert_eq!(set(json!(threads)), expected);
    }
}

#[test]
fn each_rank_replays_its_own_tasks() {
    let run = |core: u32| records(1, json!([[core, 0, 1, 1, 2 + core]]), json!([]));
    let (first, second) = (format!("rank0/d0/{RECORDS}"), format!("rank1/d0/{RECORDS}"));
    assert_replays(&Folder::with(&[(&first, &run(0)), (&second, &run(2))]).trace());
}

#[test]
fn dummies_allocations_and_flags_replay_as_their_text_does() {
    let task = |local, kind, kernel| Task { id: id(1, local), kind, kernel, blocks: 1, ..Task::default() };
    let work =
        Task { parts: Parts::AIV, blocks: 2, sync_start: true, early: true, ..task(2, TaskKind::Kernel, 2) };
    let trace = Trace {
        layout: Layout { ranks: 1, clusters: 1, ..Layout::default() },
        kernels: ["alloc", "relay", "work"].map(String::from).into(),
        tasks: vec![
            task(0, TaskKind::Allocation, 0),
            Task { early: true, ..task(1, TaskKind::Dummy, 1) },
            work,
            task(3, TaskKind::Dummy, 2),
        ],
        edges: [(0, 1), (0, 2), (1, 2), (0, 3), (2, 3)].map(|(from, to)| Edge::new(from, to)).into(),
        ..Trace::default()
    };
    assert_replays(&trace);
}

#[test]
fn a_block_with_no_row_takes_the_mean_of_the_others() {
    let mut task = listed(0, [0, -1, -1]);
    task["block_num"] = 3.into();
    let file = records(1, json!([[0, 0, 1, 1, 3], [0, 0, 2, 4, 10]]), json!([]));
    let trace = capture(&file, &json!({"tasks": [task], "edges": []})).trace();
    assert!(has_note(&trace, "rows of 1 task do not match"));
    assert!(assert_replays(&trace).text().contains(r#""blocks": 3, "time": ["2us", "6us", "4us"]"#));
}

#[test]
fn a_long_run_closes_its_scopes_and_enlarges_the_ring_that_cannot_drain() {
    let task = |ring, local| Task { id: id(ring, local), parts: Parts::AIC, blocks: 1, ..Task::default() };
    let trace = Trace {
        layout: Layout { ranks: 1, clusters: 1, ..Layout::default() },
        kernels: vec!["work".into()],
        tasks: (0..2).flat_map(|ring| (0..16_384).map(move |local| task(ring, local))).collect(),
        rows: vec![BlockExecution::default()],
        ..Trace::default()
    };
    let replay = imported(&trace);
    assert_eq!(replay.model().unwrap().rings.task_window, [32_768, 16_384, 16_384, 16_384]);
    let scopes: Vec<usize> =
        replay.file().program.iter().filter_map(|step| Some(step.scope.as_ref()?.len())).collect();
    assert_eq!(scopes, [1024; 16]);
}

fn simulate(workload: &WorkloadSource) -> sim::Outcome {
    let (model, options) = (workload.model().unwrap(), sim::Options { trace: true, ..Default::default() });
    sim::run(&workload.compile(&model).unwrap(), &model, &options).unwrap()
}

#[test]
fn the_replay_of_a_simulated_run_of_several_rounds_is_that_run() {
    let task =
        json!({"submit": "work", "id": "t", "after": "t?", "time": "(9 + rank * 20 + round + i) * 1us"});
    let file = json!({
        "version": 1, "ranks": 2, "rounds": 3, "kernels": {"work": {"on": "aic"}},
        "program": [{"scope": [{"for": "i", "to": 3, "do": [task]}]}],
    });
    let original = simulate(&Scenario::parse("rounds", &file.to_string()).unwrap().into());
    let trace = original.trace.as_ref().unwrap();
    assert_eq!(simulate(&WorkloadSource::replay(trace).unwrap()).digest, original.digest);
    assert_eq!(simulate(&imported(trace).into()).digest, original.digest);
}

#[test]
fn a_replay_keeps_an_edge_between_ranks() {
    let task = |rank| Task { rank, kernel: rank, parts: Parts::AIC, blocks: 1, ..Task::default() };
    let row = |task| BlockExecution { task, end: Time::from_us(500), ..BlockExecution::default() };
    let trace = Trace {
        layout: Layout { ranks: 2, clusters: 4, ..Layout::default() },
        kernels: ["notify", "consume"].map(String::from).into(),
        tasks: vec![task(0), task(1)],
        edges: vec![Edge::new(0, 1)],
        rows: vec![row(0), row(1)],
        ..Trace::default()
    };
    let outcome = simulate(&WorkloadSource::replay(&trace).unwrap());
    assert_eq!(simulate(&imported(&trace).into()).digest, outcome.digest);
    let replayed = outcome.trace.unwrap();
    let [producer, consumer] = ["notify", "consume"].map(|name| {
        replayed
            .rows
            .iter()
            .find(|row| replayed.kernel_name(&replayed.tasks[row.task as usize]) == name)
            .unwrap()
    });
    assert!(producer.end < consumer.start);
}
