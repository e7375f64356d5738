//! Built graphs, against scenarios that say the same.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Collective, GraphBuilder, Operation, TaskGraph};
use crate::engine::Time;
use crate::formats::WorkloadSource;
use crate::formats::scenario::Scenario;
use crate::sim::{self, Options, Outcome};
use crate::trace::Shape;

fn us(count: u64) -> Time {
    Time::from_us(count)
}

fn scenario(mut file: Value) -> WorkloadSource {
    file["version"] = 1.into();
    Scenario::parse("equal", &file.to_string()).unwrap().into()
}

fn imported(graph: &TaskGraph) -> WorkloadSource {
    Scenario::parse("imported", &WorkloadSource::from(graph.clone()).text().unwrap()).unwrap().into()
}

fn run(source: &WorkloadSource, seed: Option<u64>) -> Outcome {
    let model = source.model().unwrap();
    let options = Options { seed, trace: true, ..Options::default() };
    let outcome = sim::run(&source.compile(&model).unwrap(), &model, &options).unwrap();
    assert_eq!(outcome.diagnostics, []);
    outcome
}

#[track_caller]
fn assert_same_runs(graph: &TaskGraph, other: &WorkloadSource) {
    for seed in [None, Some(7)] {
        let [built, other] = [&graph.clone().into(), other].map(|source| run(source, seed));
        assert_eq!((built.digest, built.summary), (other.digest, other.summary), "seed {seed:?}");
    }
}

#[test]
fn a_graph_runs_as_the_scenario_that_says_the_same() {
    let mut graph = GraphBuilder::new("all");
    // The heap holds only two scopes' buffers, so retention decides when the third can start.
    graph.set("rings.heap", "8KiB").set("cores.clusters", "3");
    for (rank, round) in [(0, 0), (1, 0), (1, 1), (0, 1)] {
        graph.on_rank(rank).unwrap();
        if round > 0 {
            graph.next_round().unwrap();
        }
        let load = Operation::kernel("load", Shape::Aiv, us(1 + u64::from(rank + 2 * round)));
        let load = graph.add(load.early()).unwrap();
        for _ in 0..4 {
            graph.open_scope().unwrap();
            let buffer = graph.add(Operation::allocation(2000)).unwrap();
            let gemm = Operation::kernel_by_block("gemm", Shape::Aic, &[us(9), us(2), us(4)]);
            let gemm = graph.add(gemm.sync_start().heap(1).after([load])).unwrap();
            graph.open_scope().unwrap();
            let both = Operation::mix("both", &[us(3)], &[], &[us(1), us(5)]);
            let both = graph.add(both.wait([gemm]).retain([buffer])).unwrap();
            let join = graph.add(Operation::dummy("join").after([gemm, both])).unwrap();
            graph.add(Operation::kernel("all", Shape::Mix, us(2)).blocks(5).after([join])).unwrap();
            graph.close_scope().unwrap();
            graph.close_scope().unwrap();
        }
    }
    let graph = graph.build().unwrap();
    let tensor = |bytes: u32| json!({"x": {"shape": [bytes], "dtype": "u8"}});
    let equal = scenario(json!({
        "set": {"rings.heap": "8KiB", "cores.clusters": 3}, "ranks": 2, "rounds": 2,
        "kernels": {
            "load": {"on": "aiv", "time": "(1 + rank + 2 * round) * 1us"},
            "gemm": {"on": "aic", "time": ["9us", "2us", "4us"]},
            "both": {"on": "mix", "cores": ["aic", "aiv1"], "time": {"aic": "3us", "aiv1": ["1us", "5us"]}},
            "all": {"on": "mix", "time": "2us"},
        },
        "program": [
            {"submit": "load", "id": "load", "early": true},
            {"for": "i", "to": 4, "do": [{"scope": [
                {"alloc": tensor(2000), "id": "buffer"},
                {"submit": "gemm", "id": "gemm", "blocks": 3, "sync_start": true, "new": tensor(1), "after": "load"},
                {"scope": [
                    {"submit": "both", "id": "both", "blocks": 2, "wait": "gemm", "retain": "buffer"},
                    {"dummy": "join", "id": "join", "after": ["gemm", "both"]},
                    {"submit": "all", "blocks": 5, "after": "join"},
                ]},
            ]}]},
        ],
    }));
    assert_same_runs(&graph, &equal);
    assert_same_runs(&graph, &imported(&graph));
}

#[test]
fn a_collective_runs_as_a_kernel_that_posts_it() {
    let cases = [
        (Collective::AllReduce, 3 << 16, json!({"all_reduce": "x", "to": "y"})),
        (Collective::AllGather, 3 << 16, json!({"all_gather": "x[0]", "to": "y"})),
        (Collective::ReduceScatter, 3 << 16, json!({"reduce_scatter": "x", "to": "y[0]"})),
        (Collective::AllToAll, 3 << 16, json!({"all_to_all": "x", "to": "y"})),
        (Collective::Broadcast(2), 3 << 16, json!({"broadcast": "x", "to": "y", "root": 2})),
        (Collective::Barrier, 0, json!({"group_barrier": "most"})),
    ];
    for (model, (collective, bytes, mut step)) in ["a2a3", "h100"].into_iter().cycle().zip(cases) {
        let mut graph = GraphBuilder::new("collective");
        graph.model(model);
        for rank in [0, 2, 3] {
            graph.on_rank(rank).unwrap();
            let late = graph.add(Operation::kernel("work", Shape::Aiv, us(10 * u64::from(rank)))).unwrap();
            graph.add(Operation::collective(collective, bytes, [3, 0, 2]).after([late])).unwrap();
            let second = graph.add(Operation::collective(collective, bytes, [0, 2, 3])).unwrap();
            graph.add(Operation::kernel("work", Shape::Aiv, us(1)).after([second])).unwrap();
        }
        step["completion"] = "deferred".into();
        if bytes > 0 {
            step["domain"] = "most".into();
        }
        let tensor = json!({"shape": [3, 1 << 16], "dtype": "u8", "manual_dep": true});
        let equal = scenario(json!({
            "model": model, "ranks": 4, "tensors": {"x": tensor, "y": tensor},
            "domains": {"most": {"group": "-(rank == 1)"}},
            "kernels": {"work": {"on": "aiv"}, "post": {"on": "aiv", "body": [step]}},
            "program": [{"if": "rank != 1", "do": [
                {"submit": "work", "id": "late", "time": "rank * 10us"},
                {"submit": "post", "id": "first", "no_dep": ["x", "y"], "after": "late"},
                {"submit": "post", "id": "second", "no_dep": ["x", "y"], "wait": "first"},
                {"submit": "work", "time": "1us", "after": "second"},
            ]}],
        }));
        assert_same_runs(&graph.build().unwrap(), &equal);
    }
}

/// An operation's rank, stream, time in microseconds, scope depth, and a mask of its producers.
type Spec = (u32, Option<u32>, u64, usize, u16);

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn edges_between_ranks_and_streams_order_their_operations(
        specs in prop::collection::vec((0..3_u32, prop::option::of(0..2_u32), 1..60_u64, 0..3_usize, any::<u16>()), 1..14),
        model in prop::sample::select(vec!["a2a3", "h100"]),
    ) {
        let specs: Vec<Spec> = specs;
        let (mut graph, mut ids) = (GraphBuilder::new("random"), Vec::new());
        graph.model(model).set("cores.clusters", "3");
        let is_producer = |earlier: usize, mask: u16| mask >> earlier & mask >> (15 - earlier) & 1 == 1;
        for (index, &(rank, stream, time, depth, mask)) in specs.iter().enumerate() {
            let producers = (0..index).filter(|&earlier| is_producer(earlier, mask)).map(|earlier| ids[earlier]);
            let kernel = Operation::kernel(&index.to_string(), Shape::Aiv, us(time)).after(producers);
            graph.on_rank(rank).unwrap();
            (0..depth).for_each(|_| graph.open_scope().unwrap());
            ids.push(graph.add(stream.into_iter().fold(kernel, Operation::stream)).unwrap());
            (0..depth).for_each(|_| graph.close_scope().unwrap());
        }
        let graph = graph.build().unwrap();
        let trace = run(&graph.clone().into(), None).trace.unwrap();
        let row = |index: usize| {
            trace.rows.iter().find(|row| trace.kernel_name(&trace.tasks[row.task as usize]) == index.to_string()).unwrap()
        };
        for (later, &(rank, stream, _, _, mask)) in specs.iter().enumerate() {
            for (earlier, other) in specs[..later].iter().enumerate() {
                let shares_stream = stream.is_some() && (other.0, other.1) == (rank, stream);
                if shares_stream || is_producer(earlier, mask) {
                    prop_assert!(row(earlier).end <= row(later).start, "{earlier} and {later}");
                }
            }
        }
        assert_same_runs(&graph, &imported(&graph));
    }
}
