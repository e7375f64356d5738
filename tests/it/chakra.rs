//! Chakra execution traces. They are encoded here by hand, so that the reader's own messages are not the reference.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use crate::support::{Output, Sandbox};

/// A byte takes a nanosecond and a hop a microsecond, and nothing else takes time.
const PLAIN: &str =
    "--model ideal --set links.topology=ring --set links.bandwidth=1GB/s --set links.latency=1us";
const ALL_REDUCE: u64 = 0;
const ALL_GATHER: u64 = 2;

fn varint(value: u64) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn delimited(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

fn bytes(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), delimited(bytes.as_ref())].concat()
}

#[derive(Clone)]
struct Node(Vec<u8>);

impl Node {
    fn new(id: u64, name: &str, node_type: u64, after: &[u64]) -> Node {
        let packed: Vec<u8> = after.iter().flat_map(|&id| varint(id)).collect();
        Node([number(1, id), bytes(2, name), number(3, node_type), bytes(5, packed)].concat())
    }

    fn with(self, field: Vec<u8>) -> Node {
        Node([self.0, field].concat())
    }

    fn lasting(self, us: u64) -> Node {
        self.with(number(7, us))
    }

    fn attribute(self, name: &str, value: Vec<u8>) -> Node {
        self.with(bytes(10, [bytes(1, name), value].concat()))
    }

    fn int64(self, name: &str, value: u64) -> Node {
        self.attribute(name, number(9, value))
    }

    fn in_group(self, name: &str) -> Node {
        self.attribute("pg_name", bytes(29, name))
    }

    fn on_host(self) -> Node {
        self.attribute("is_cpu_op", number(27, 1))
    }
}

fn kernel(id: u64, us: u64, after: &[u64]) -> Node {
    Node::new(id, &format!("k{id}"), 4, after).lasting(us)
}

fn collective(id: u64, comm_type: u64, size: u64, after: &[u64]) -> Node {
    Node::new(id, "exchange", 7, after).int64("comm_type", comm_type).attribute("comm_size", number(13, size))
}

fn send(id: u64, to: u64, size: u64, after: &[u64]) -> Node {
    Node::new(id, "send", 5, after).attribute("comm_dst", number(7, to)).int64("comm_size", size)
}

fn receive(id: u64, from: u64, size: u64, after: &[u64]) -> Node {
    // A sint32 is stored as twice its value.
    Node::new(id, "receive", 6, after).attribute("comm_src", number(15, 2 * from)).int64("comm_size", size)
}

fn file(nodes: &[Node]) -> Vec<u8> {
    let nodes = nodes.iter().flat_map(|node| delimited(&node.0));
    delimited(&bytes(1, "0.0.4")).into_iter().chain(nodes).collect()
}

/// A sandbox whose folder `job` has a file for each rank.
fn job(ranks: u64, nodes: impl Fn(u64) -> Vec<Node>) -> Sandbox {
    let sandbox = Sandbox::new();
    for rank in 0..ranks {
        sandbox.write(&format!("job/step.{rank}.et"), file(&nodes(rank)));
    }
    sandbox
}

/// The latency, to the nanosecond: shared rates round down, which can add picoseconds.
fn us(output: Output) -> f64 {
    output.exits(0).json()["latency_ns"].as_f64().unwrap().round() / 1e3
}

fn latency(sandbox: &Sandbox, flags: &str) -> f64 {
    us(sandbox.run(&format!("run job {PLAIN} --json {flags}")))
}

#[test]
fn a_ring_takes_its_closed_form() {
    assert_eq!(latency(&job(4, |_| vec![collective(0, ALL_REDUCE, 16_000, &[])]), ""), 6.0 * (4.0 + 1.0));
    // An all-gather's size is one rank's input.
    assert_eq!(latency(&job(4, |_| vec![collective(0, ALL_GATHER, 16_000, &[])]), ""), 3.0 * (16.0 + 1.0));
}

#[test]
fn a_send_does_not_wait_for_its_receive() {
    let step = |rank, id, after: &[u64]| {
        [
            send(id, (rank + 1) % 3, 4000, after),
            receive(id + 1, (rank + 2) % 3, 4000, &[id]),
            kernel(id + 2, 7, &[id + 1]),
        ]
    };
    let ring = job(3, |rank| [step(rank, 0, &[]), step(rank, 3, &[2])].concat());
    assert_eq!(latency(&ring, ""), 2.0 * (4.0 + 1.0 + 7.0));
    // What follows a receive waits for the receive's own dependencies too.
    let late = job(2, |rank| match rank {
        0 => vec![send(0, 1, 4000, &[])],
        _ => vec![kernel(0, 50, &[]).on_host(), receive(1, 0, 4000, &[0]), kernel(2, 7, &[1])],
    });
    assert_eq!(latency(&late, ""), 57.0);
}

#[test]
fn a_node_that_is_ready_goes_before_a_lower_id_that_is_not() {
    // Node 3 fills the time of the all-reduce. In the order of ids the job would take 10 + 30 + 5 + 25 us.
    let nodes = [
        kernel(0, 10, &[]),
        collective(1, ALL_REDUCE, 16_000, &[0]),
        kernel(2, 5, &[1]),
        kernel(3, 20, &[0]),
    ];
    assert_eq!(latency(&job(4, |_| nodes.to_vec()), ""), 45.0);
    // The host and each recorded stream run side by side, and a dependency may have a higher id.
    let nodes = [kernel(0, 10, &[9]), kernel(1, 10, &[9]).int64("stream", 7), kernel(9, 3, &[]).on_host()];
    assert_eq!(latency(&job(1, |_| nodes.to_vec()), ""), 13.0);
    assert_eq!(latency(&job(1, |_| nodes.to_vec()), "--set host.scale=2 --set kernels.k0.time=20us"), 26.0);
}

#[test]
fn control_dependencies_count_unless_they_dangle_or_make_a_cycle() {
    let controlled = |node: Node, id| node.with(number(4, id));
    let host = kernel(0, 10, &[]).on_host();
    assert_eq!(
        latency(&job(1, |_| vec![controlled(host.clone(), 99), controlled(kernel(1, 5, &[]), 0)]), ""),
        15.0
    );
    let cyclic = job(1, |_| vec![controlled(host.clone(), 1), kernel(1, 5, &[0])]);
    assert_eq!(us(cyclic.run(&format!("run job {PLAIN} --json")).says(&["make a cycle"])), 15.0);
}

#[test]
fn groups_come_from_metadata_or_a_file_or_their_use() {
    let call = |rank: u64| collective(1, ALL_REDUCE, 16_000, &[]).in_group(["1", "2"][rank as usize / 2]);
    let in_pairs = 2.0 * (8.0 + 1.0);
    let used = job(4, |rank| vec![call(rank)]);
    assert_eq!(us(used.run(&format!("run job {PLAIN} --json")).says(&["the ranks that name it"])), in_pairs);
    used.write("job/system.json", r#"{"endpoint-delay": 10}"#)
        .write("job/groups.json", r#"{"1": [0, 1], "2": [3, 2]}"#);
    assert_eq!(latency(&used, ""), in_pairs);
    used.write("job/groups.json", r#"{"1": [0, 1]}"#)
        .run("run job")
        .exits(2)
        .says(&["`2` is not in", "groups.json"]);
    used.write("job/groups.json", r#"{"1": [0, 1], "2": "x"}"#)
        .run("run job")
        .exits(2)
        .says(&["groups.json:1"]);

    // The list is cut short, as PyTorch cuts a long one. A group with no ranks has everyone.
    let values = r#"['[{"pg_name": "5", "ranks": [], "group_size": 4}, {"pg_name": "6", "ra']"#;
    let metadata = Node::new(0, "groups", 1, &[]).with(bytes(8, bytes(1, values)));
    let nodes = [metadata, collective(1, ALL_REDUCE, 16_000, &[0]).in_group("5")];
    assert_eq!(latency(&job(4, |_| nodes.to_vec()), ""), 30.0);
    job(3, |_| nodes.to_vec()).run("run job").exits(2).says(&["without the file of rank 3"]);
}

#[test]
fn a_recorded_collective_takes_the_shortest_of_its_members_times() {
    // Rank 0 came 40 us early, and its 46 us were mostly waiting.
    let recorded = job(2, |rank| {
        vec![kernel(0, 10 + 40 * rank, &[]), collective(1, ALL_REDUCE, 16_000, &[0]).lasting(46 - 40 * rank)]
    });
    assert_eq!(latency(&recorded, ""), 56.0);
    assert_eq!(latency(&recorded, "--set kernels.k0.scale=0.5"), 31.0);
    assert_eq!(latency(&recorded, "--set collectives.simulated=true"), 50.0 + 2.0 * 9.0);
    assert_eq!(latency(&recorded, "-p ranks=4"), 50.0 + 6.0 * 5.0);
}

#[test]
fn a_node_with_only_its_operations_takes_the_longer_of_two_bounds() {
    let node = |bytes| {
        vec![Node::new(0, "gemm", 4, &[]).int64("num_ops", 9_890_000_000).int64("tensor_size", bytes)]
    };
    assert_eq!(latency(&job(1, |_| node(4000)), "--set memory.hbm=1GB/s"), 10.0);
    assert_eq!(latency(&job(1, |_| node(25_000)), "--set memory.hbm=1GB/s"), 25.0);
    job(1, |_| node(4000)).run("run job").exits(0).says(&["989 TFLOP/s"]);
}

#[test]
fn a_job_is_found_by_its_folder_its_prefix_or_any_of_its_files() {
    let nodes = [collective(0, ALL_REDUCE, 16_000, &[])];
    let (sandbox, mut zipped) = (job(3, |_| nodes.to_vec()), GzEncoder::new(Vec::new(), Compression::fast()));
    zipped.write_all(&file(&nodes)).unwrap();
    sandbox
        .write("job/step.3.ET.gz", zipped.finish().unwrap())
        .write("job/zero_2024.et", file(&[kernel(0, 4, &[])]));
    for (path, expected) in
        [("job", 30.0), ("job/step", 30.0), ("job/step.2.et", 30.0), ("job/zero_2024.et", 4.0)]
    {
        assert_eq!(us(sandbox.run(&format!("run {path} {PLAIN} --json"))), expected, "{path}");
    }
    sandbox.run("run job").says(&["holds 2 jobs", "zero_2024.et"]);
}

#[test]
fn every_command_takes_a_job_or_says_why_not() {
    let sandbox = job(2, |_| {
        vec![kernel(0, 9, &[]).on_host(), kernel(1, 80, &[0]), collective(2, ALL_REDUCE, 1 << 20, &[1])]
    });
    for command in [
        "run job -o a.trace -o a.png -o a.html -o a.csv -o a.json",
        "show a.trace",
        "check job",
        "bench job --runs 2",
        "what-if job",
        "sweep job --vary links.bandwidth=10GB/s,100GB/s --runs 2",
    ] {
        sandbox.run(command).exits(0);
    }
    sandbox.run("show job").exits(0).says(&["these times are simulated"]);
    let compared: Value = sandbox.run("compare job -b kernels.k1.scale=0.5 --runs 4 --json").exits(0).json();
    assert_eq!(compared["cases"][0]["verdict"], "faster");
    for command in ["validate job", "calibrate job -o m.json", "import job"] {
        sandbox.run(command).exits(2).says(&["does not say when its nodes ran"]);
    }
    sandbox.run("run job -p ranks=4").exits(2).says(&["a rank for each file"]);
}

#[test]
fn a_job_that_makes_no_sense_is_refused_with_its_file_and_node() {
    let reduce = |id, size, after: &[u64]| collective(id, ALL_REDUCE, size, after);
    let crossed = |peer| vec![receive(0, peer, 8, &[]), send(1, peer, 8, &[0])];
    for (first, second, words) in [
        (vec![kernel(0, 1, &[7])], vec![], "depends on node 7"),
        (vec![kernel(0, 1, &[1]), kernel(1, 1, &[0])], vec![], "depends on itself, through node 1"),
        (vec![kernel(0, 1, &[]), kernel(0, 2, &[])], vec![], "same id"),
        (vec![kernel(0, u64::MAX, &[])], vec![], "13 days"),
        (vec![Node::new(0, "odd", 8, &[])], vec![], "its type is 8"),
        (vec![collective(0, 12, 8, &[])], vec![], "`comm_type` is 12"),
        (vec![reduce(0, u64::MAX, &[])], vec![], "1 TiB"),
        (vec![reduce(0, 8, &[])], vec![], "the other ranks' files"),
        (vec![reduce(0, 8, &[]), reduce(1, 8, &[])], vec![reduce(0, 8, &[])], "rank 1 has only 1"),
        (vec![reduce(0, 8, &[])], vec![reduce(0, 16, &[])], "another `comm_size`"),
        (vec![send(0, 1, 8, &[])], vec![receive(0, 0, 16, &[])], "rank 1 has no receive of 8 B"),
        (vec![send(0, 5, 8, &[])], vec![], "that rank has no file"),
        (crossed(1), crossed(0), "would hang"),
    ] {
        let ranks = 1 + u64::from(!second.is_empty());
        let sandbox = job(ranks, |rank| if rank == 0 { first.clone() } else { second.clone() });
        sandbox.run("run job").exits(2).says(&[".et: node ", words]);
    }
}

#[test]
fn a_damaged_file_never_panics() {
    let whole =
        file(&[kernel(0, 5, &[]), collective(1, ALL_REDUCE, 64, &[0]).lasting(3), send(2, 1, 8, &[1])]);
    let sandbox = Sandbox::new();
    sandbox
        .write("a.0.et", &whole[..whole.len() - 3])
        .run("run a.0.et")
        .exits(2)
        .says(&["cut short at byte"]);
    sandbox.write("a.0.et", "").run("run a.0.et").exits(2).says(&["a.0.et", "not a Chakra trace"]);
    for at in (0..whole.len()).step_by(3) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << (at % 8);
        let output = sandbox.write("a.0.et", damaged).run("run a.0.et --model ideal --runs 1");
        assert!(
            output.code == 0 || output.code == 2 && output.stderr.contains("a.0.et"),
            "{at}: {}",
            output.stderr
        );
    }
}

#[test]
fn a_damaged_file_of_groups_is_named_whatever_it_is_called() {
    let sandbox =
        job(4, |rank| vec![collective(0, ALL_REDUCE, 16_000, &[]).in_group(["0", "1"][rank as usize / 2])]);
    sandbox.write("job/system.json", r#"{"scheduling-policy": "LIFO"}"#);
    for damaged in ["", r#"{"0": [0, 1], "1": [2,"#, r#"{"0": ["0", "1"], "1": ["2", "3"]}"#] {
        sandbox
            .write("job/step.json", damaged)
            .run("run job")
            .exits(2)
            .says(&["step.json", "the job's groups"]);
    }
    // Each pair passes half of the buffer twice.
    sandbox.write("job/step.json", r#"{"0": [0, 1], "1": [2, 3]}"#).write("job/other.json", "{");
    assert_eq!(latency(&sandbox, ""), 2.0 * (8.0 + 1.0));
}

#[test]
fn collectives_on_the_fabric_change_with_its_links_and_not_by_a_factor() {
    let sandbox = job(4, |_| vec![collective(0, ALL_REDUCE, 16_000, &[])]);
    sandbox.run("compare job -b collectives.scale=0.5").exits(2).says(&["`links.bandwidth`"]);
    // Each of six steps goes from 5 us to 3 us.
    let output = sandbox.run(&format!("what-if job {PLAIN} --runs 2")).exits(0);
    let row = output.stdout.lines().find(|line| line.contains("links twice as fast"));
    assert!(row.is_some_and(|row| row.contains("-40.00%")), "{}", output.stdout);
}

#[test]
fn a_collective_with_no_duration_among_timed_ones_is_noted() {
    let nodes = [collective(0, ALL_REDUCE, 16_000, &[]).lasting(40), collective(1, ALL_REDUCE, 16_000, &[0])];
    let output = job(2, |_| nodes.to_vec()).run(&format!("run job {PLAIN} --json"));
    assert_eq!(us(output.says(&["the others take no time"])), 40.0);
}
