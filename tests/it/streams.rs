//! The stream runtime. Each expected time is worked out from launches, kernels and one collective.

use serde_json::{Value, json};
use tickmesh::{
    Collective, GraphBuilder, Operation, Prediction, RunOptions, Setup, Shape, Time, View, Workload,
};

use crate::support::{Sandbox, tickmesh, with_scenario};

/// `h100`'s `orchestrator.submit`.
const LAUNCH: Time = Time::from_ns(2100);

fn us(count: u64) -> Time {
    Time::from_us(count)
}

fn kernel(name: &str, time: u64) -> Operation {
    Operation::kernel(name, Shape::Aic, us(time))
}

fn all_reduce() -> Operation {
    Operation::collective(Collective::AllReduce, 1 << 20, [0, 1])
}

/// The time of [`all_reduce`] when a kernel's body calls it on the simpler runtime.
fn all_reduce_time() -> Time {
    let mut options = RunOptions::default();
    (options.brief, options.setup) = (true, Setup::default().param("ranks", "2").param("bytes", "1MiB"));
    tickmesh::run(&Workload::load("all-reduce").unwrap(), &options).unwrap().makespan()
}

/// On an H100 with no gaps, so that only launches, kernels and collectives take time.
fn builder() -> GraphBuilder {
    let mut graph = GraphBuilder::new("streams");
    graph.model("h100").set("runtime.kind", "streams");
    for gap in ["streams.start", "streams.gap", "streams.event", "streams.sync"] {
        graph.set(gap, "0");
    }
    graph
}

fn workload(graph: GraphBuilder) -> Workload {
    graph.build().unwrap().into()
}

fn run_with(graph: GraphBuilder, setup: Setup, seed: Option<u64>) -> Prediction {
    let mut options = RunOptions::default();
    (options.trace, options.setup, options.seed) = (true, setup, seed);
    tickmesh::run(&workload(graph), &options).unwrap()
}

fn run(graph: GraphBuilder) -> Prediction {
    run_with(graph, Setup::default(), None)
}

fn json_of(prediction: &Prediction) -> Value {
    serde_json::to_value(prediction).unwrap()
}

/// When the last operation of this name ended on a rank.
fn end_of(prediction: &Prediction, rank: u32, name: &str) -> Time {
    let tasks = prediction.trace().unwrap().tasks().filter(|task| task.rank == rank && task.kernel == name);
    tasks.last().unwrap().completed.unwrap()
}

/// On each rank: a kernel of the given time, the all-reduce, and a kernel of 10 us.
fn training_step(backward: [u64; 2]) -> GraphBuilder {
    let mut graph = builder();
    for (rank, time) in (0..).zip(backward) {
        graph.on_rank(rank).unwrap();
        for operation in [kernel("backward", time), all_reduce(), kernel("update", 10)] {
            graph.add(operation).unwrap();
        }
    }
    graph
}

#[test]
fn an_all_reduce_between_kernels_takes_its_time_in_the_built_in_scenario() {
    let prediction = run(training_step([30, 30]));
    assert_eq!(prediction.diagnostics(), []);
    assert_eq!(prediction.notes(), [""; 0]);
    // The later launches are hidden behind the first kernel.
    assert_eq!(prediction.latency(), LAUNCH + us(30) + all_reduce_time() + us(10));
    assert_eq!(prediction.makespan(), us(30) + all_reduce_time() + us(10));
}

#[test]
fn a_collective_on_a_second_stream_overlaps_a_kernel() {
    let collective = all_reduce_time();
    for other_work in [5, 200] {
        let mut graph = builder();
        for rank in 0..2 {
            graph.on_rank(rank).unwrap();
            let gradients = graph.add(kernel("last layer", 30)).unwrap();
            let reduced = graph.add(all_reduce().stream(1).after([gradients])).unwrap();
            graph.add(kernel("first layer", other_work)).unwrap();
            graph.add(kernel("update", 10).after([reduced])).unwrap();
        }
        assert_eq!(run(graph).latency(), LAUNCH + us(30) + collective.max(us(other_work)) + us(10));
    }
}

#[test]
fn a_late_rank_holds_up_the_other() {
    let on_time = LAUNCH + us(30) + all_reduce_time() + us(10);
    let slow = run(training_step([30, 80]));
    let late = run_with(training_step([30, 30]), Setup::default().set("inject.late_rank", "1:50us"), None);
    for prediction in [slow, late] {
        assert_eq!(end_of(&prediction, 0, "backward"), LAUNCH + us(30));
        assert_eq!([0, 1].map(|rank| end_of(&prediction, rank, "update")), [on_time + us(50); 2]);
        assert!(prediction.to_string().contains("rank 1 (50.00 us)"), "{prediction}");
    }
}

#[test]
fn an_edge_between_ranks_holds_whichever_end_is_launched_first() {
    for (producer, consumer, late) in [(0, 1, 0), (0, 1, 1), (1, 0, 0), (1, 0, 1)] {
        let mut graph = builder();
        graph.on_rank(producer).unwrap();
        let produced = graph.add(kernel("produce", 20)).unwrap();
        graph.on_rank(consumer).unwrap();
        graph.add(kernel("consume", 7).wait([produced])).unwrap();
        let prediction =
            run_with(graph, Setup::default().set("inject.late_rank", &format!("{late}:50us")), None);
        let awaited = if late == producer { us(20) } else { Time::ZERO };
        assert_eq!(prediction.latency(), us(50) + LAUNCH + awaited + us(7));
    }
}

#[test]
fn a_kernel_takes_its_longest_block_and_a_dummy_only_its_launch() {
    let mut graph = builder();
    graph.add(Operation::dummy("first")).unwrap();
    let memory = graph.add(Operation::allocation(1024)).unwrap();
    graph.add(Operation::kernel_by_block("uneven", Shape::Aic, &[3, 9, 4].map(us)).after([memory])).unwrap();
    graph.add(Operation::dummy("last")).unwrap();
    let prediction = run_with(graph, Setup::default().set("orchestrator.alloc", "1us"), None);
    assert_eq!(prediction.latency(), LAUNCH * 2 + us(1) + us(9));
}

#[test]
fn a_kernel_with_more_blocks_than_cores_gets_a_warning() {
    for (blocks, expected) in [(132, None), (133, Some("blocks_exceed_cores"))] {
        let mut graph = builder();
        graph.add(kernel("wide", 5).blocks(blocks)).unwrap();
        assert_eq!(run(graph).diagnostics().first().map(|found| found.kind()), expected);
    }
}

#[test]
fn a_round_is_launched_once_every_stream_has_emptied() {
    let mut graph = builder();
    graph.add(kernel("long", 40).stream(1)).unwrap();
    graph.add(kernel("short", 1)).unwrap();
    graph.next_round().unwrap();
    graph.add(kernel("short", 1)).unwrap();
    assert_eq!(run(graph).latency(), LAUNCH + us(40) + LAUNCH + us(1));
}

#[test]
fn a_seed_decides_the_kernels_noise() {
    let latency =
        |seed| run_with(training_step([30, 30]), Setup::default().set("noise.kernel", "0.2"), seed).latency();
    assert_eq!(latency(None), run(training_step([30, 30])).latency());
    assert_eq!(latency(Some(1)), latency(Some(1)));
    assert_ne!(latency(Some(1)), latency(Some(2)));
}

#[test]
fn a_hang_names_what_each_stream_waits_for() {
    let mut graph = builder();
    graph.add(all_reduce()).unwrap();
    let (behind, line) = (graph.add(kernel("behind", 1)).unwrap(), line!());
    graph.on_rank(1).unwrap();
    graph.add(kernel("ahead", 1).wait([behind])).unwrap();
    graph.add(all_reduce()).unwrap();
    let prediction = run(graph);
    assert!(prediction.failed());
    let kinds: Vec<_> = prediction.diagnostics().iter().map(|found| found.kind()).collect();
    assert_eq!(kinds, ["absent_member", "stream_blocked", "stream_blocked"]);
    let message = prediction.diagnostics()[2].message();
    let wait = format!("`ahead` on stream 0 waits for `behind` of rank 0 ({}:{line}:", file!());
    assert!(message.contains(&wait), "{message}");

    let sandbox = Sandbox::new();
    prediction.write(sandbox.path("hang.trace"), &View::default()).unwrap();
    sandbox.run("show hang.trace -o hang.svg").says(&["stream_blocked"]);
}

#[test]
fn its_trace_saves_reopens_and_draws() {
    let (sandbox, prediction) = (Sandbox::new(), run(training_step([30, 80])));
    prediction.write(sandbox.path("step.trace"), &View::default()).unwrap();
    let shown = sandbox.run("show step.trace --json").exits(0).json();
    assert_eq!(shown["latency_ns"], json_of(&prediction)["latency_ns"]);
    let text =
        sandbox.run("show step.trace -o step.svg -o step.png -o step.html -o step.csv").exits(0).stdout;
    for word in ["ring", "scheduler"] {
        assert!(!text.contains(word) && !prediction.to_string().contains(word), "{text}\n{prediction}");
    }
    let picture = sandbox.read("step.svg");
    for label in ["host", "stream 0", "backward", "all_reduce", "update"] {
        assert!(picture.contains(label), "{label}");
    }
}

#[test]
fn a_scenario_runs_on_one_stream() {
    let scenario = json!({
        "version": 1, "model": "h100", "kernels": { "work": { "on": "core", "time": "10us" } },
        "program": [{ "delay": "4us" }, { "submit": "work" }, { "submit": "work" }],
    });
    let report = with_scenario(&scenario, "run s.json --set runtime.kind=streams --json").exits(0).json();
    // `h100` starts work 1.7 us after its launch, and leaves 1.4 us between kernels.
    assert_eq!(report["latency_ns"].as_f64(), Some(4000.0 + 2100.0 + 1700.0 + 1400.0 + 2.0 * 10_000.0));
}

/// Two ranks whose launches take 1 us and whose kernel `k` takes 10 us, with no other cost.
fn on_streams(program: Value) -> Value {
    json!({
        "version": 1, "model": "ideal", "ranks": 2, "set": { "runtime.kind": "streams", "orchestrator.submit": "1us" },
        "kernels": { "k": { "on": "aic", "time": "10us" } }, "program": program,
    })
}

fn latency_us(program: Value, flags: &str) -> f64 {
    let report =
        with_scenario(&on_streams(program), &format!("run s.json --runs 1 --json {flags}")).exits(0).json();
    report["latency_ns"].as_f64().unwrap() / 1000.0
}

#[test]
fn a_blocking_call_waits_for_what_it_names() {
    // The kernels end at 11 and 21 us on stream 0, and at 13 us on stream 1.
    for (call, returns) in [
        (json!({ "synchronize": "device" }), 21.0),
        (json!({ "synchronize": "stream", "stream": 1 }), 13.0),
        (json!({ "synchronize": "event", "after": "first" }), 11.0),
    ] {
        let program = json!([
            { "submit": "k", "id": "first" }, { "submit": "k" }, { "submit": "k", "stream": 1 }, call, { "delay": "100us" },
        ]);
        assert_eq!(latency_us(program, "--set streams.sync=3us"), returns + 3.0 + 100.0);
    }
}

#[test]
fn an_event_between_streams_has_its_cost() {
    let program = json!([{ "submit": "k", "id": "first" }, { "submit": "k", "stream": 1, "after": "first" }]);
    assert_eq!(latency_us(program, "--set streams.event=2us"), 23.0);
}

#[test]
fn a_full_launch_queue_holds_the_host() {
    let program = json!([{ "for": "i", "to": 4, "do": [{ "submit": "k" }] }, { "delay": "100us" }]);
    assert_eq!(latency_us(program.clone(), ""), 104.0);
    // The last launch waits for the second kernel, which ends at 21 us.
    assert_eq!(latency_us(program, "--set streams.queue=2"), 122.0);
}

#[test]
fn copies_in_one_direction_share_an_engine() {
    let copies = |second| json!([{ "submit": "k", "copy": "to_device" }, { "submit": "k", "copy": second, "stream": 1 }]);
    assert_eq!(latency_us(copies("to_device"), ""), 21.0);
    assert_eq!(latency_us(copies("to_device"), "--set streams.copy_engines=2"), 12.0);
    assert_eq!(latency_us(copies("to_host"), ""), 12.0);
}

#[test]
fn a_graph_has_one_launch_and_no_host_code() {
    let layers = json!([{ "for": "i", "to": 3, "do": [{ "submit": "k", "code_time": "49us", "submit_time": "1us" }] }]);
    let costs = "--set streams.graph_launch=7us --set streams.graph_gap=1us";
    assert_eq!(latency_us(layers.clone(), costs), 160.0);
    assert_eq!(latency_us(json!([{ "graph": true, "scope": layers }]), costs), 39.0);
    assert_eq!(latency_us(layers, &format!("{costs} --set cuda_graph=true")), 39.0);
}

#[test]
fn host_threads_run_beside_one_another() {
    let work = |stream| json!([{ "delay": "100us" }, { "submit": "k", "stream": stream }]);
    assert_eq!(latency_us(json!([{ "scope": work(0) }, { "scope": work(1) }]), ""), 212.0);
    assert_eq!(latency_us(json!([{ "scope": work(0) }, { "thread": 1, "scope": work(1) }]), ""), 111.0);
}

#[test]
fn a_receive_waits_for_its_send() {
    let program = |delay| {
        json!([{
            "if": "rank == 0", "do": [{ "delay": delay }, { "send": 1, "bytes": 1024 }],
            "else": [{ "recv": 0, "bytes": 1024 }, { "submit": "k" }],
        }])
    };
    let later = latency_us(program("300us"), "--model h100") - latency_us(program("100us"), "--model h100");
    assert!((later - 200.0).abs() < 1e-6, "{later}");
}

#[test]
fn a_wrong_step_for_streams_is_refused_at_its_place() {
    for (step, cause) in [
        (json!({ "collective": "all_reduce" }), "bytes"),
        (json!({ "collective": "allreduce", "bytes": 8 }), "all_reduce"),
        (json!({ "synchronize": "event" }), "needs `after`"),
        (json!({ "submit": "k", "copy": "up" }), "to_device"),
        (json!({ "thread": 5000, "scope": [] }), "from 0 to 1023"),
        (json!({ "send": 7, "bytes": 8 }), "7"),
    ] {
        with_scenario(&on_streams(json!([step])), "run s.json").exits(2).says(&["program[0]", cause]);
    }
    with_scenario(&on_streams(json!([{ "synchronize": "device" }])), "run s.json --set runtime.kind=tmr")
        .exits(2)
        .says(&["needs the stream runtime"]);
}

#[test]
fn what_it_cannot_run_is_refused_at_its_place() {
    tickmesh("run all-reduce --set runtime.kind=streams").exits(2).says(&[
        "program[0]",
        "`all_reduce`",
        "a body",
    ]);
    let scenario = json!({
        "version": 1, "tensors": { "flag": { "shape": [1], "dtype": "i32" } }, "program": [{ "get": "flag[0]" }],
    });
    with_scenario(&scenario, "run s.json --set runtime.kind=streams")
        .exits(2)
        .says(&["program[0]", "scalar read"]);
}

/// Two kernels of 10 us, which write and then read one tensor if there are `regions`.
fn two_kernels(regions: bool) -> Value {
    let program = match regions {
        true => json!([{ "submit": "work", "out": ["x"] }, { "submit": "work", "in": ["x"] }]),
        false => json!([{ "submit": "work" }, { "submit": "work" }]),
    };
    json!({
        "version": 1, "model": "h100", "set": { "runtime.kind": "streams" },
        "tensors": { "x": { "shape": [4], "dtype": "f32" } },
        "kernels": { "work": { "on": "core", "time": "10us" } }, "program": program,
    })
}

#[test]
fn commands_that_need_rings_or_scheduler_threads_refuse_it() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", two_kernels(true).to_string());
    sandbox.write("m.json", r#"{ "version": 1, "extends": "h100", "runtime": { "kind": "streams" } }"#);
    sandbox.run("run vector-example --runs 1 -o run.trace").exits(0);
    for (command, what) in [
        ("size-rings s.json", "sizing rings"),
        ("calibrate run.trace --model m.json -o fitted.json", "calibration"),
    ] {
        sandbox.run(command).exits(2).says(&["kind", what, "the stream runtime has neither"]);
    }
    sandbox.run("check s.json").exits(2).says(&["kind", "does not know the order that a stream gives"]);
    assert!(!sandbox.names().contains("fitted.json"));
    with_scenario(&two_kernels(false), "check s.json").exits(0);
}

#[test]
fn what_if_tries_only_what_a_stream_has() {
    let text = with_scenario(&two_kernels(false), "what-if s.json").exits(0).stdout;
    assert!(text.contains("launches twice as fast"), "{text}");
    for word in ["scheduler", "polling", "dispatch", "rings"] {
        assert!(!text.contains(word), "{word}\n{text}");
    }
}

/// Only one of the two runtimes has time on cores, so that time has no ratio.
#[test]
fn a_comparison_with_the_other_runtime_claims_no_change_in_kernel_time() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", two_kernels(false).to_string());
    sandbox.run("run s.json -o streams.trace").exits(0);
    sandbox.run("run s.json --set runtime.kind=tmr -o cores.trace").exits(0);
    for files in ["streams.trace cores.trace", "cores.trace streams.trace"] {
        let report = sandbox.run(&format!("compare {files} --json")).json();
        assert_eq!(report["cases"][0]["kernel_time_change_percent"], 0.0, "{report}");
        assert!(!report.to_string().contains("0 clusters"), "{report}");
    }
}
