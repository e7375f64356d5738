//! Properties of every schedule, on random graphs and machines.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Options, Outcome, run};
use crate::engine::Time;
use crate::formats::scenario::Scenario;
use crate::model::{Model, Override};
use crate::trace::{CoreKind, Summary, TaskKind, Trace};

const KERNELS: [&str; 5] = ["cube", "vector", "vector", "mix", "pair"];

#[derive(Clone, Debug)]
struct Task {
    /// Past the kernels, a dummy.
    kernel: usize,
    time_ns: u64,
    blocks: u32,
    sync_start: bool,
    early: bool,
    /// How far back each producer is.
    after: Vec<usize>,
    heap_kib: u32,
    ends_scope: bool,
}

fn task() -> impl Strategy<Value = Task> {
    let blocks = prop_oneof![3 => Just(1u32), 2 => 2u32..12];
    let flags = (prop::bool::weighted(0.2), prop::bool::weighted(0.7), prop::bool::weighted(0.3));
    // Round times make ties common, and ties are where skipping could go wrong.
    let time_ns = prop_oneof![(0u64..8).prop_map(|n| n * 500), 1u64..6000];
    (0..=KERNELS.len(), time_ns, blocks, flags, prop::collection::vec(1usize..9, 0..4), 0u32..4).prop_map(
        |(kernel, time_ns, blocks, (sync_start, early, ends_scope), after, heap_kib)| Task {
            kernel,
            time_ns,
            blocks,
            sync_start,
            early,
            after,
            heap_kib,
            ends_scope,
        },
    )
}

/// Each task's producers, by position.
fn producers(tasks: &[Task]) -> Vec<Vec<usize>> {
    tasks
        .iter()
        .enumerate()
        .map(|(index, task)| task.after.iter().filter_map(|&back| index.checked_sub(back)).collect())
        .collect()
}

fn scenario(tasks: &[Task], clusters: u32) -> Scenario {
    let mut scopes: Vec<Vec<Value>> = vec![Vec::new()];
    for (index, (task, producers)) in tasks.iter().zip(producers(tasks)).enumerate() {
        let after: Vec<String> = producers.iter().map(|producer| format!("t[{producer}]")).collect();
        let mut step = match KERNELS.get(task.kernel) {
            None => json!({ "dummy": "relay" }),
            Some(kernel) => json!({
                "submit": kernel,
                "time": format!("{}ns + block * 100ns", task.time_ns),
                "blocks": if task.sync_start { task.blocks.min(clusters) } else { task.blocks },
                "sync_start": task.sync_start,
                "early": task.early,
            }),
        };
        (step["id"], step["after"]) = (format!("t[{index}]").into(), after.into());
        if task.heap_kib > 0 && task.kernel < KERNELS.len() {
            step["new"] = json!({ "x": { "shape": [task.heap_kib * 1024], "dtype": "u8" } });
        }
        let scope = scopes.last_mut().unwrap();
        scope.push(step);
        if task.ends_scope || scope.len() == 3 {
            scopes.push(Vec::new());
        }
    }
    let file = json!({
        "version": 1,
        "kernels": { "cube": { "on": "aic" }, "vector": { "on": "aiv" }, "mix": { "on": "mix" }, "pair": { "on": "mix", "cores": ["aic", "aiv1"] } },
        "program": scopes.into_iter().map(|steps| json!({ "scope": steps })).collect::<Value>(),
    });
    Scenario::parse("random", &file.to_string()).unwrap()
}

fn machine() -> impl Strategy<Value = Model> {
    let pick = |key: &'static str, values: &'static [&'static str]| {
        prop::sample::select(values).prop_map(move |value| Override::flag(key, value))
    };
    let keys = vec![
        pick("cores.clusters", &["1", "2", "3", "5"]),
        pick("runtime.schedulers", &["1", "2", "3"]),
        pick("runtime.kind", &["tmr", "tmr", "tmr", "hbg"]),
        pick("runtime.policy", &["fifo", "fifo", "critical-path", "local", "stealing", "migrate", "migrate"]),
        pick("runtime.wiring", &["orchestrator", "orchestrator", "scheduler"]),
        pick("runtime.batch_publish", &["true", "true", "false"]),
        pick("runtime.early_when_idle", &["false", "false", "true"]),
        pick("runtime.resolver", &["true", "false"]),
        pick("runtime.pending_slot", &["true", "true", "false"]),
        pick("rings.task_window", &["4", "8", "64"]),
        pick("rings.heap", &["12KiB", "1MiB"]),
        pick("rings.publish_every", &["1", "1", "1", "2"]),
        pick("scheduler.start", &["0", "5us"]),
        pick("scheduler.poll", &["0", "100ns", "100ns", "70ns"]),
        pick("scheduler.pass", &["100ns", "115ns", "500ns"]),
    ];
    (prop::sample::select(&["a2a3", "a2a3", "ideal"][..]), keys).prop_map(|(base, mut keys)| {
        keys.push(Override::flag("runtime.early_dispatch", "true"));
        let model = Model::load(base).unwrap().set_all(keys).unwrap();
        // The host reclaims nothing, so its ring must hold the whole graph.
        let roomy = [Override::flag("rings.task_window", "64"), Override::flag("rings.heap", "1MiB")];
        if model.runtime.kind == crate::model::RuntimeKind::HostBuildGraph {
            model.set_all(roomy).unwrap()
        } else {
            model
        }
    })
}

fn simulate(tasks: &[Task], model: &Model, options: Options) -> Outcome {
    let program = scenario(tasks, model.cores.clusters).compile(model).unwrap();
    let outcome = run(&program, model, &Options { trace: true, ..options }).unwrap();
    assert_eq!(outcome.diagnostics, []);
    outcome
}

/// No task starts before its producers end, and the makespan is at least the longest path.
fn check_edges(trace: &Trace, producers: &[Vec<usize>]) {
    let spans = trace.task_spans();
    let (mut done, mut path) = (vec![Time::ZERO; spans.len()], vec![Time::ZERO; spans.len()]);
    for (index, span) in spans.iter().enumerate() {
        let latest = |times: &[Time]| {
            producers[index].iter().map(|&producer| times[producer]).max().unwrap_or_default()
        };
        assert!(span.is_none_or(|span| span.start >= latest(&done)), "task {index} starts too soon");
        done[index] = span.map_or(latest(&done), |span| span.end);
        let longest =
            trace.rows.iter().filter(|row| row.task as usize == index).map(|row| row.end - row.start).max();
        path[index] = latest(&path) + longest.unwrap_or_default();
    }
    assert!(trace.makespan().unwrap_or_default().length() >= path.into_iter().max().unwrap_or_default());
}

/// Every block runs once, no core runs two at a time, and the makespan is at least the work.
fn check_cores(trace: &Trace) {
    let mut rows: Vec<_> = trace.rows.iter().collect();
    rows.sort_by_key(|row| (row.core, row.start, row.end));
    assert!(rows.windows(2).all(|pair| pair[0].core != pair[1].core || pair[0].end <= pair[1].start));
    for (index, task) in trace.tasks.iter().enumerate().filter(|(_, task)| task.kind == TaskKind::Kernel) {
        let own = rows.iter().filter(|row| row.task as usize == index);
        let mut blocks: Vec<u32> = own.clone().map(|row| row.block).collect();
        blocks.sort_unstable();
        assert_eq!(
            blocks,
            (0..task.blocks).flat_map(|block| vec![block; task.parts.count() as usize]).collect::<Vec<_>>()
        );
        let mut cores: Vec<u32> = own.map(|row| row.core).collect();
        cores.dedup();
        assert!(!task.sync_start || cores.len() == blocks.len(), "a gang's blocks each have their own cores");
    }
    let summary = Summary::of(trace);
    assert!(summary.utilisation(CoreKind::Aic) <= 1.0 && summary.utilisation(CoreKind::Aiv) <= 1.0);
}

fn check_rings(trace: &Trace) {
    for sample in &trace.ring_samples {
        let (level, limit) = (sample.level, trace.ring_limits[usize::from(sample.ring)]);
        assert!(level.tasks < limit.tasks && level.heap <= limit.heap && level.deps <= limit.deps);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_schedule_is_legal(tasks in prop::collection::vec(task(), 1..40), model in machine(), seed in prop::option::of(0u64..9)) {
        let outcome = simulate(&tasks, &model, Options { seed, ..Options::default() });
        let trace = outcome.trace.unwrap();
        assert_eq!(trace.check(), Ok(()));
        check_edges(&trace, &producers(&tasks));
        check_cores(&trace);
        check_rings(&trace);
        let (kept, recorded) = (outcome.summary, Summary::of(&trace));
        assert_eq!((kept.latency, kept.makespan, kept.rings), (recorded.latency, recorded.makespan, recorded.rings));
    }

    #[test]
    fn skipped_polling_equals_naive_polling(tasks in prop::collection::vec(task(), 1..30), model in machine(), seed in prop::option::of(0u64..9)) {
        // A lagging ring can wait 10 ms for its request, which is too many polls to take one by one.
        let model = model.set("rings.publish_every", "1").unwrap();
        let [skipped, naive] = [false, true].map(|naive| simulate(&tasks, &model, Options { seed, naive, ..Options::default() }));
        assert_eq!(skipped.digest, naive.digest);
        assert_eq!(skipped.trace, naive.trace);
    }
}
