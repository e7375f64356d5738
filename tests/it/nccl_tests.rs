//! Reading nccl-tests logs, and calibrating a cluster from them. The logs are made up, with times from arithmetic.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Sandbox, tickmesh};

const MIB: u64 = 1 << 20;
/// A byte takes a nanosecond and a hop a microsecond, and nothing else takes time.
const PLAIN: &str = "--model ideal --set links.bandwidth=1GB/s --set links.latency=1us";

/// What one of the programs prints on so many nodes of so many ranks. Each row is a size and its time in us.
fn log(program: &str, [nodes, local]: [u64; 2], rows: &[(u64, f64)]) -> String {
    let ranks = nodes * local;
    let others = (ranks - 1) as f64 / ranks as f64;
    let (operation, root, sharers, bus_factor, in_place) = match program {
        "all_reduce" => ("sum", -1, 1, 2.0 * others, "0"),
        "all_gather" => ("none", -1, ranks, others, "0"),
        "reduce_scatter" => ("sum", -1, ranks, others, "0"),
        "alltoall" => ("none", -1, ranks, others, "N/A"),
        "broadcast" => ("none", 0, 1, 1.0, "0"),
        _ => ("sum", -1, 1, 1.0, "N/A"),
    };
    let mut text =
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20 \
                    agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n"
            .to_owned();
    for rank in 0..ranks {
        let (node, device) = (rank / local, rank % local);
        writeln!(
            text,
            "#  Rank {rank:2} Group  0 Pid 77 on node{node} device {device:2} [0x1{device}] NVIDIA H100 80GB"
        )
        .unwrap();
    }
    text += "#\n#                              out-of-place                in-place\n\
             # size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
             # (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n";
    for &(bytes, us) in rows {
        let (count, speed) = (bytes / 4 / sharers, bytes as f64 / us / 1e3);
        let speeds = format!("{speed:.2} {:.2}", speed * bus_factor);
        writeln!(
            text,
            "  {bytes} {count} float {operation} {root} {us:.2} {speeds} 0 1.00 {speeds} {in_place}"
        )
        .unwrap();
    }
    text + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.5\n#\n"
}

fn column(report: &Value, key: &str) -> Vec<Value> {
    report["cases"].as_array().unwrap().iter().map(|case| case[key].clone()).collect()
}

fn validate(text: impl AsRef<[u8]>, flags: &str) -> Value {
    Sandbox::new().write("run.log", text).run(&format!("validate run.log --json {flags}")).exits(0).json()
}

fn predicted_us(report: &Value) -> Vec<f64> {
    column(report, "predicted_ns").iter().map(|ns| ns.as_f64().unwrap().round() / 1e3).collect()
}

#[test]
fn the_tests_of_one_file_are_told_apart_by_their_columns() {
    let programs = ["all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast", "sendrecv"];
    let text: String = programs.iter().map(|program| log(program, [1, 4], &[(16_000, 8.0)])).collect();
    let report = validate(text, &format!("{PLAIN} --set links.topology=switch"));
    assert_eq!(column(&report, "collective"), programs);
    // The out-of-place time counts. A rank's share takes 4 us on a link, and the whole buffer 16.
    assert_eq!(column(&report, "measured_ns"), [8000.0; 6]);
    assert_eq!(predicted_us(&report), [6.0 * 5.0, 3.0 * 5.0, 3.0 * 5.0, 3.0 * 4.0 + 1.0, 3.0 * 17.0, 17.0]);
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let clean = log("all_reduce", [2, 2], &[(1024, 40.0), (MIB, 90.5)]);
    let tagged: String = clean.lines().map(|line| format!("[1,0]<stdout>:{line}\n")).collect();
    let labelled: String = clean.lines().map(|line| format!(" 0: {line}\n")).collect();
    let interrupted = clean.replace(" -1 90.50", " -1node0:77:78 [0] NCCL INFO Connected all rings\n 90.50");
    let wide: Vec<u8> = [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let expected = validate(&clean, "");
    assert_eq!(column(&expected, "nodes"), [2, 2]);
    for text in [tagged.into(), labelled.into(), interrupted.into(), clean.replace('\n', "\r\n").into(), wide]
    {
        assert_eq!(validate(text, "")["cases"], expected["cases"]);
    }
}

#[test]
fn one_thread_that_launches_for_every_gpu_sets_the_pace_of_small_calls() {
    let text = log("all_gather", [1, 4], &[(16_000, 40.0), (160_000, 123.0)]).replace("nGpus 1", "nGpus 4");
    let flags = format!("{PLAIN} --set links.topology=switch --set collectives.enqueue=10us");
    let report = validate(&text, &flags);
    assert_eq!(predicted_us(&report), [4.0 * 10.0, 3.0 * (40.0 + 1.0)]);
    assert_eq!(column(&report, "host_bound"), [true, false]);
    // A CUDA graph launches without that thread.
    assert_eq!(predicted_us(&validate(text.replace("graph: 0", "graph: 5"), &flags))[0], 3.0 * 5.0);
    let more = format!("{flags} --set collectives.enqueue_channel=3us --set simple.channels=1");
    assert_eq!(predicted_us(&validate(&text, &more))[0], 4.0 * (10.0 + 3.0));
    let pairs = log("alltoall", [1, 4], &[(16_000, 8.0)]);
    assert_eq!(
        predicted_us(&validate(pairs, &format!("{flags} --set collectives.enqueue_peer=5us"))),
        [30.0]
    );
}

#[test]
fn a_line_takes_what_the_same_call_takes_in_a_scenario() {
    // A line simulates one node of many and a few pieces of many, and a scenario simulates them all.
    for (program, scenario, bytes) in [
        ("all_gather", "all-gather", 8192 * MIB),
        ("all_reduce", "all-reduce", 4 * MIB),
        ("alltoall", "all-to-all", 32 * MIB),
    ] {
        let line = predicted_us(&validate(log(program, [2, 8], &[(bytes, 100.0)]), ""))[0];
        let run = tickmesh(&format!("run {scenario} -p ranks=16 -p bytes={bytes} --runs 1 --json")).exits(0);
        let whole = run.json()["makespan_ns"].as_f64().unwrap() / 1e3;
        assert!((line / whole - 1.0).abs() < 0.01, "{program}: {line} and {whole}");
    }
}

#[test]
fn the_tuner_rates_a_broadcast_and_a_tree_as_nccl_does() {
    let choice = |program, shape, bytes| {
        let case = &validate(log(program, shape, &[(bytes, 1e3)]), "")["cases"][0];
        format!("{} {}", case["algorithm"].as_str().unwrap(), case["protocol"].as_str().unwrap())
    };
    // One step each: Simple is 8.4 + 3.4 us and 360 GB/s, and LL128 is 14 + 1.9 us and 331 GB/s.
    assert_eq!(choice("broadcast", [1, 8], 8 * MIB), "ring simple");
    // On two nodes a tree under LL128 starts at 14 + 2 x (7 x 1.25 + 8.5) = 48.5 us, and a ring at 78.
    assert_eq!(choice("all_reduce", [2, 8], MIB), "tree ll128");
    assert_eq!(choice("all_reduce", [2, 8], 1024), "tree ll");
}

/// An all-gather by a ring of one rank a node, whose port moves 20 GB/s, with 30 us for each step.
fn ring_log(nodes: u64) -> String {
    let row = |bytes: u64| (bytes, (nodes - 1) as f64 * (30.0 + (bytes / nodes) as f64 / 20e3));
    log("all_gather", [nodes, 1], &[1024, 1024 * MIB, 4096 * MIB].map(row))
}

#[test]
fn a_cluster_that_was_fitted_on_few_nodes_predicts_many() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/2.log", ring_log(2)).write("logs/4.log", ring_log(4)).write("32.log", ring_log(32));
    let unfitted = sandbox.run("validate 32.log --json").exits(0).says(&["another cluster's"]).json();
    assert!(unfitted["geometric_mean_error"].as_f64().unwrap() > 0.5);
    assert!(unfitted["cases"][0]["likely_range_ns"].is_null());

    sandbox
        .run("calibrate logs -o logs/mine.json")
        .exits(0)
        .says(&["No test ran within one node", "4 nodes"]);
    let report = sandbox.run("validate logs 32.log --model logs/mine.json --json").exits(0).json();
    assert_eq!(column(&report, "fitted"), [[true; 3], [true; 3], [false; 3]].concat());
    assert!(report["tests"][2]["geometric_mean_error"].as_f64().unwrap() < 0.1, "{}", report["tests"]);
    sandbox.run("run all-gather -p ranks=4 --model logs/mine.json").exits(0);
    sandbox.run("validate 32.log --model logs/mine.json -o plot.svg").exits(0);
    assert!(sandbox.read("plot.svg").contains("32.log: all_gather"));
}

#[test]
fn a_log_that_cannot_be_used_says_why() {
    let clean = log("all_reduce", [1, 2], &[(1024, 8.0), (MIB, 20.0)]);
    let without =
        |word: &str| clean.lines().filter(|line| !line.contains(word)).collect::<Vec<_>>().join("\n");
    for (text, command, words) in [
        (without("Rank  0"), "validate", ["run.log:", "`Rank 0"]),
        (without("busbw"), "validate", ["run.log:", "no header"]),
        (without("float"), "validate", ["run.log", "before it printed any time"]),
        (clean.replace("20.00", "-4.00"), "validate", ["run.log:", "not a number of microseconds"]),
        (clean.replace("H100", "T4"), "validate", ["T4", "--model"]),
        (clean.replace("agg iters: 1", "agg iters: 4"), "calibrate -o m.json", ["nothing to fit", "-m"]),
        (clean.clone() + &clean.replace("H100", "A100"), "calibrate -o m.json", ["A100", "one cluster"]),
        (clean.clone(), "run", ["nccl-tests log", "`validate`"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("run.log", text).run(&format!("{command} run.log")).exits(2).says(&words);
        assert_eq!(sandbox.names().len(), 1);
    }
    let cut = validate(&clean[..clean.find("20.00").unwrap() + 2], "");
    assert_eq!(column(&cut, "bytes"), [1024]);
    assert!(cut["notes"][0].as_str().unwrap().contains("cut short"));
}

#[test]
fn a_sweep_that_a_shipped_model_was_fitted_to_is_no_prediction() {
    // ai-dynamo/aiconfigurator's all-reduce on two H100s, from 512 bytes on.
    let times = [
        6.18, 5.85, 6.32, 6.46, 6.77, 7.27, 7.08, 7.29, 7.7, 8.81, 10.74, 14.74, 27.86, 33.1, 47.3, 82.17,
        143.55, 254.57, 466.24, 881.29, 1686.44,
    ];
    let rows: Vec<_> = (9..).map(|power| 1 << power).zip(times).collect();
    let sandbox = Sandbox::new();
    sandbox.write("own.json", r#"{"version": 1, "extends": "h100"}"#);
    let kind = |rows: &[(u64, f64)], flags: &str| {
        sandbox.write("run.log", log("all_reduce", [1, 2], rows));
        let output = sandbox.run(&format!("validate run.log {flags}")).exits(0);
        let row = output.stdout.lines().rfind(|line| line.contains("run.log: all_reduce")).unwrap();
        row.rsplit("  ").next().unwrap().to_owned()
    };
    assert_eq!(kind(&[&[(0, 0.2)], &rows[..]].concat(), ""), "fit");
    assert_eq!(kind(&rows, "--model own.json"), "partly a fit");
    assert_eq!(kind(&rows[..2], ""), "prediction");
}

#[test]
fn a_pcie_card_has_no_likely_range_on_a_model_of_an_sxm_board() {
    let text = log("all_reduce", [1, 2], &[(MIB, 15.0)]);
    assert!(validate(&text, "")["cases"][0]["likely_range_ns"].is_array());
    let case = &validate(text.replace("H100 80GB", "H100 PCIe"), "")["cases"][0];
    assert!(case["likely_range_ns"].is_null() && case["notes"].to_string().contains("is a PCIe card"));
}

#[test]
fn a_file_of_a_folder_that_cannot_be_read_is_named() {
    let (sandbox, text) = (Sandbox::new(), log("all_reduce", [1, 2], &[(MIB, 15.0)]));
    sandbox.write("logs/a.log", &text).write("logs/b.log", text + "\0");
    sandbox.run("validate logs").exits(0).says(&["1 file of the folder could not be read", "b.log"]);
}
