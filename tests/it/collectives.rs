//! Collectives, and matched sends and receives.

use serde_json::{Value, json};

use crate::support::{Output, tickmesh, with_scenario};

/// A byte takes a nanosecond and a hop a microsecond, and nothing else takes time.
const PLAIN: &str = "--model ideal --set links.bandwidth=1GB/s --set links.latency=1us";
const SWITCH: &str = "--set links.topology=switch --set in_switch.setup=0 --set in_switch.step=0 \
    --set in_switch.payload=100 --set in_switch.channels=1 --set in_switch.channel_share=1MiB \
    --set in_switch.chunk=1MiB";
const NODES: &str = "--set network.ranks_per_node=2 --set network.bandwidth=1GB/s --set network.latency=10us";

/// The makespan, to the nanosecond: shared rates round down, which can add picoseconds.
fn us(output: Output) -> f64 {
    output.exits(0).json()["makespan_ns"].as_f64().unwrap().round() / 1e3
}

fn makespan(arguments: &str) -> f64 {
    us(tickmesh(&format!("run {arguments} --json")))
}

/// Every rank runs `body`. `x` holds `10 * rank + index`, and `y` starts as zeros.
fn scenario(ranks: u32, [x, y]: [u32; 2], body: Value) -> Value {
    json!({
        "version": 1, "model": "h100", "ranks": ranks,
        "tensors": { "x": { "shape": [x], "dtype": "f32" }, "y": { "shape": [y], "dtype": "f32" } },
        "init": { "x": "10 * rank + index" },
        "kernels": { "k": { "on": "core", "body": body } },
        "program": [{ "submit": "k", "inout": ["x", "y"] }]
    })
}

#[test]
fn each_algorithm_takes_the_time_of_its_messages() {
    // The buffer takes 16 us on a link, and a rank's share of it 4 us.
    let (mesh, ring) = ("", "--set links.topology=ring");
    for (name, algorithm, links, expected) in [
        ("all-reduce", "ring", ring, 6 * (4 + 1)),
        ("all-gather", "ring", ring, 3 * (4 + 1)),
        ("reduce-scatter", "ring", ring, 3 * (4 + 1)),
        ("broadcast", "ring", ring, 3 * (16 + 1)),
        ("all-to-all", "ring", SWITCH, 3 * (4 + 1)),
        ("all-reduce", "direct", mesh, 2 * (4 + 1)),
        ("all-reduce", "direct", SWITCH, 2 * (3 * 4 + 1)),
        ("all-to-all", "direct", mesh, 4 + 1),
        ("broadcast", "direct", SWITCH, 3 * 16 + 1),
        ("broadcast", "tree", mesh, 2 * (16 + 1)),
        ("all-reduce", "tree", mesh, 4 * (8 + 1)),
        ("all-gather", "tree", mesh, (4 + 1) + (8 + 1) + 2 * (16 + 1)),
        ("all-reduce", "in_switch", SWITCH, (16 + 1 + 4) + (4 + 1 + 16)),
        ("all-gather", "in_switch", SWITCH, 4 + 1 + 16),
        ("broadcast", "in_switch", SWITCH, 16 + 1 + 16),
    ] {
        let flags =
            format!("-p ranks=4 -p bytes=16000 {PLAIN} {links} --set collectives.algorithm={algorithm}");
        assert_eq!(makespan(&format!("{name} {flags}")), f64::from(expected), "{name} by {algorithm}");
    }
}

#[test]
fn a_protocol_adds_its_flags_steps_and_copies() {
    let time = |keys: &str| {
        let keys: String = keys.split(' ').map(|key| format!(" --set {key}")).collect();
        makespan(&format!("all-gather -p ranks=2 -p bytes=16000 {PLAIN}{keys}"))
    };
    assert_eq!(time("simple.payload=50"), 16.0 + 1.0);
    assert_eq!(time("collectives.launch=2us simple.setup=3us simple.step=5us"), 2.0 + 3.0 + 8.0 + 1.0 + 5.0);
    // Two channels of 0.25 GB/s send the share, and then store the one that arrives.
    assert_eq!(time("simple.channel_bandwidth=250MB/s simple.channel_share=4000"), 16.0 + 1.0 + 16.0);
    assert_eq!(time("simple.channels=1 simple.chunk=4000"), 2.0 * (4.0 + 1.0));
}

#[test]
fn auto_follows_nccls_choices() {
    // On 8 H100s NCCL takes a ring with LL up to 1 MiB and the switch from 2 MiB (nccl-tests issue 309).
    for (size, keys) in [
        ("-p bytes=1MiB", "collectives.algorithm=ring --set collectives.protocol=ll"),
        ("-p bytes=2MiB", "collectives.algorithm=in_switch"),
        ("-p bytes=1GiB -p ranks=4", "collectives.algorithm=ring --set collectives.protocol=simple"),
    ] {
        assert_eq!(
            makespan(&format!("all-reduce {size}")),
            makespan(&format!("all-reduce {size} --set {keys}"))
        );
    }
}

#[test]
fn h100_is_near_published_times() {
    // From ai-dynamo/aiconfigurator and, with 4 or 6 ranks, waynehacking8/nccl-collectives-bench.
    for (arguments, measured) in [
        ("all-reduce -p ranks=2 -p bytes=64KiB", 7.29),
        ("all-reduce -p ranks=2 -p bytes=32MiB", 143.55),
        ("all-reduce -p bytes=1KiB", 15.6),
        ("all-reduce -p bytes=512MiB", 2111.06),
        ("all-gather -p bytes=8MiB", 44.86),
        ("all-to-all -p bytes=4MiB", 26.2),
        ("all-gather -p ranks=4 -p bytes=128MiB", 349.92),
        ("all-reduce -p ranks=6 -p bytes=1GiB --set collectives.algorithm=ring", 4987.58),
    ] {
        let predicted = makespan(arguments);
        assert!((predicted / measured - 1.0).abs() < 0.08, "{arguments}: {predicted}");
    }
}

#[test]
fn the_ring_benchmark_has_its_closed_form() {
    for ranks in [2.0, 4.0, 7.0, 64.0] {
        let expected = 8.0 * (ranks - 1.0) * (0.5 + 262_144.0 / ranks / 53_687.091_2);
        let found = makespan(&format!("ring-benchmark -p ranks={ranks}"));
        assert!((found / expected - 1.0).abs() < 2e-4, "{ranks}: {found}");
    }
}

#[test]
fn values_arrive_within_each_group() {
    // Even and odd ranks form two groups of three.
    for (mut step, sizes, expected) in [
        (json!({ "all_reduce": "x" }), [3, 3], "60 + 30 * (rank % 2) + 3 * index"),
        (json!({ "all_reduce": "x", "reduce": "max" }), [3, 3], "40 + 10 * (rank % 2) + index"),
        (json!({ "reduce_scatter": "x" }), [6, 2], "60 + 30 * (rank % 2) + 3 * (rank / 2 * 2 + index)"),
        (json!({ "all_gather": "x" }), [2, 6], "10 * (index / 2 * 2 + rank % 2) + index % 2"),
        (json!({ "all_to_all": "x" }), [3, 3], "10 * (2 * index + rank % 2) + rank / 2"),
        (json!({ "broadcast": "x", "root": "2 + rank % 2" }), [3, 3], "20 + 10 * (rank % 2) + index"),
    ] {
        (step["to"], step["domain"]) = ("y".into(), "parity".into());
        let mut scenario = scenario(6, sizes, json!([step]));
        scenario["domains"] = json!({ "parity": { "group": "rank % 2" } });
        scenario["expect"] = json!({ "y": expected });
        with_scenario(&scenario, "check s.json").exits(0);
        scenario["expect"] = json!({ "y": format!("{expected} + 1") });
        with_scenario(&scenario, "run s.json").exits(1).says(&["wrong_value"]);
    }
}

#[test]
fn a_group_has_only_its_own_network_ports() {
    let body = json!([
        { "if": "rank == 0", "do": [{ "send": "x", "peer": 2 }] },
        { "if": "rank == 2", "do": [{ "recv": "y", "peer": 0 }] }
    ]);
    let output =
        with_scenario(&scenario(4, [4000, 4000], body), &format!("run s.json {PLAIN} {NODES} --json"));
    assert_eq!(us(output), 2.0 * 16.0 + 10.0);
}

#[test]
fn a_barrier_waits_for_its_last_member() {
    for (ranks, hops) in [(4, 1.0), (31, 8.0)] {
        let body = json!([{ "work": "if(rank == 2, 50us, 1us)" }, { "group_barrier": "world" }]);
        let output = with_scenario(&scenario(ranks, [1, 1], body), &format!("run s.json {PLAIN} --json"));
        assert_eq!(us(output), 50.0 + hops);
    }
}

#[test]
fn a_slow_link_holds_the_whole_ring_back() {
    let flags = "-p ranks=4 -p bytes=16000 --set collectives.algorithm=ring --set inject.slow_link=1-2:10";
    assert_eq!(makespan(&format!("all-gather {PLAIN} {flags}")), 3.0 * 40.0 + 1.0);
}

/// https://github.com/astra-sim/astra-sim/pull/383
#[test]
fn receives_match_in_posting_order_and_an_unmatched_one_is_named() {
    let post = |verb: &str, region: &str| json!({ verb: region, "peer": "1 - rank", "completion": "none" });
    let body = json!([post("recv", "y[2:4]"), post("recv", "y[0:2]"), post("send", "x[0:2]"), post("send", "x[2:4]"), { "flush": true }]);
    let mut swap = scenario(2, [4, 4], body);
    swap["expect"] = json!({ "y": "10 * (1 - rank) + (index + 2) % 4" });
    with_scenario(&swap, "check s.json").exits(0);

    tickmesh("check faults/unmatched-receive -p repaired=true").exits(0);
    let found = &tickmesh("run faults/unmatched-receive --json").exits(1).json()["diagnostics"][0];
    let fields = ["kind", "rank", "peer", "tag", "bytes"].map(|key| found[key].clone());
    assert_eq!(json!(fields), json!(["unmatched_receive", 3, 1, 7, 2 << 20]));
}

/// https://github.com/astra-sim/astra-sim/issues/339
#[test]
fn groups_match_apart_and_an_absent_member_is_named() {
    tickmesh("check faults/absent-member -p repaired=true").exits(0);
    let found = &tickmesh("run faults/absent-member --json")
        .exits(1)
        .says(&["rank 6 waits in its all-gather"])
        .json()["diagnostics"][0];
    let fields = ["kind", "domain", "group", "absent"].map(|key| found[key].clone());
    assert_eq!(json!(fields), json!(["absent_member", "upper", [4, 5, 6, 7], [6]]));
}

/// https://github.com/astra-sim/astra-sim/issues/207
#[test]
fn the_topology_and_the_bandwidth_make_a_difference() {
    let time = |keys: &str| makespan(&format!("all-to-all -p ranks=5 -p bytes=20000 {PLAIN} {keys}"));
    // A share takes 4 us. A ring's link carries three, and the last of them has two hops.
    let times = ["mesh", "ring", "switch"].map(|wiring| time(&format!("--set links.topology={wiring}")));
    assert_eq!(times, [4.0 + 1.0, 3.0 * 4.0 + 2.0, 4.0 * 4.0 + 1.0]);
    assert_eq!(time("--set links.bandwidth=500MB/s"), 8.0 + 1.0);
    let ring = tickmesh("run ring-benchmark -p ranks=4 --json").exits(0).json();
    let carried: Vec<_> =
        ring["traffic"]["links"].as_array().unwrap().iter().map(|link| &link["bytes"]).collect();
    assert_eq!(carried, [&json!(2 * 3 * (1 << 20) / 4); 4]);
    for (bytes, part) in [("0", "must be from 1"), ("large", "`large`")] {
        tickmesh(&format!("run all-reduce -p bytes={bytes}")).exits(2).says(&[part]);
    }
}

#[test]
fn calls_that_cannot_work_say_why() {
    let swap = json!([{ "send": "x", "peer": "1 - rank" }, { "recv": "y", "peer": "1 - rank" }]);
    for (body, code, part) in [
        (swap, 1, "has no `recv` to match it; rank 1 waits in its send of 16 B to rank 0"),
        (
            json!([{ "all_reduce": "x[:1 + rank]" }]),
            1,
            "all-reduce of 8 bytes is matched with rank 0's all-reduce of 4",
        ),
        (
            json!([{ "broadcast": "x", "root": "rank" }]),
            1,
            "from rank 1 is matched with rank 0's broadcast from rank 0",
        ),
        (json!([{ "all_to_all": "x", "to": "y", "algorithm": "tree" }]), 1, "no `tree` algorithm"),
        (json!([{ "all_gather": "x", "to": "y" }]), 2, "`x` has 4 elements and `y` has 4, in a group of 2"),
        (json!([{ "broadcast": "x", "root": 2 }]), 2, "`root`"),
    ] {
        with_scenario(&scenario(2, [4, 4], body), "run s.json").exits(code).says(&[part]);
    }
    for (arguments, part) in [
        ("all-reduce --model a2a3 --set collectives.algorithm=in_switch", "has no switch"),
        ("all-reduce -p ranks=12 --set collectives.algorithm=in_switch", "as many of the group in each"),
        ("all-gather -p ranks=16 --set collectives.algorithm=in_switch", "in one node"),
    ] {
        tickmesh(&format!("run {arguments}")).exits(1).says(&[part]);
    }
}

#[test]
fn reducing_tile_by_tile_hides_communication() {
    tickmesh("check tensor-parallel-ffn -p ranks=3 -p tiles=2 -p overlap=true").exits(0);
    let time = |overlap| {
        makespan(&format!(
            "tensor-parallel-ffn -p tiles=4 -p overlap={overlap} --model ideal --set cores.clusters=1"
        ))
    };
    assert!(time(true) < time(false));
}

#[test]
fn a_hot_expert_lengthens_the_layer() {
    tickmesh("check expert-dispatch-combine -p ranks=3 -p tokens=8 -p hot=2").exits(0);
    // Rank 0 gets 4/7 of each rank's rows in place of 1/4.
    let time = |hot| makespan(&format!("expert-dispatch-combine -p ranks=4 -p hot={hot} --model ideal"));
    let ratio = time(4) / time(1);
    assert!((2.0..16.0 / 7.0 * 1.01).contains(&ratio), "{ratio}");
}

#[test]
fn a_limit_of_the_simulator_is_bad_input_with_its_place() {
    tickmesh("run all-to-all -p ranks=1025").exits(2).says(&["kernels.all_to_all.body[0]", "limit is 1,024"]);
    tickmesh("run all-gather -p bytes=64GiB --set simple.chunk=16")
        .exits(2)
        .says(&["kernels.all_gather.body[0]", "messages, and the limit is 268,435,456"]);
    // `input` and `result` just fit, and the tensor that a kernel copies does not.
    tickmesh("run deferred-notify -p ranks=4096")
        .exits(2)
        .says(&["`mailbox`", "limit of 134,217,728 values"]);
}
