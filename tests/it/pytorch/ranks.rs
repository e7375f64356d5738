//! A folder with a trace of each rank, whose collectives meet.

use serde_json::json;

use super::profile::{Profile, Replay, us};
use crate::support::Sandbox;

/// A kernel of this length, an all-reduce that ends at `end`, and 10 us of code after that.
fn rank(kernel: &str, length: u64, end: u64) -> Profile {
    Profile::step(|p| p.launch(kernel, 0, length).all_reduce(end).synchronize().code(10))
}

/// Rank 0 waits 2000 us for rank 1, and the all-reduce then takes 100 us.
fn ranks() -> [Profile; 2] {
    [rank("quick", 1000, 3105), rank("slow", 3000, 3105)]
}

/// Writes the folder `job`, with rank 1's clock this many microseconds ahead.
fn job(ranks: [Profile; 2], skew: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, rank) in (0..).zip(ranks) {
        let mut file = rank.json();
        file["distributedInfo"] = json!({"rank": number, "world_size": 2});
        file["baseTimeNanoseconds"] = (number * skew * 1000).into();
        // The names are in the other order than the ranks.
        sandbox.write(&format!("job/worker{}.json", 9 - number), file.to_string());
    }
    sandbox
}

#[test]
fn the_waiting_in_a_collective_is_simulated() {
    for skew in [0, 700, 3_600_000_000] {
        let sandbox = job(ranks(), skew);
        let replay = Replay::of(&sandbox, "job", "");
        assert_eq!(replay.notes().contains("clocks differ"), skew > 0);
        assert_eq!(replay.both(), [3115.0; 2]);
        let pace = &replay.0["explanation"]["pace"];
        assert_eq!(*pace, json!({"set_by": "late_rank", "late_rank": 1, "waited_ns": 2e6}));
        let latency = |flags| Replay::of(&sandbox, "job", flags).latency();
        assert_eq!(latency("--set kernels.slow.time=500us"), 1115.0);
        assert_eq!(latency("--set kernels.quick.time=500us"), 3115.0);
        assert_eq!(latency("--set collectives.scale=2"), 3215.0);
    }
}

#[test]
fn one_rank_alone_keeps_its_waiting_and_says_so() {
    let replay =
        ranks()[0].replay("--set kernels.quick.time=500us").noting("no other rank's record is at hand");
    assert_eq!(replay.latency(), 2615.0);
}

#[test]
fn a_rank_that_began_late_does_so_again() {
    let mut late = Profile::new();
    late.code(2000)
        .within("ProfilerStep#1", |p| p.launch("quick", 0, 1000).all_reduce(3105).synchronize().code(10));
    let replay = Replay::of(&job([rank("quick", 1000, 3105), late], 0), "job", "");
    assert_eq!(us(&replay.0["explanation"]["latency"]["late_start_ns"]), 2000.0);
    assert_eq!(replay.noting("starts as late as").both(), [3115.0; 2]);
}

#[test]
fn a_member_that_goes_on_longer_keeps_its_own_share() {
    // Two collectives end together, which shows that the clocks agree. In the third, rank 0 needs 500 us more.
    let with_last = |end| {
        Profile::step(|p| p.launch("a", 0, 100).all_reduce(200).all_reduce(300).all_reduce(end).synchronize())
    };
    assert_eq!(Replay::of(&job([with_last(900), with_last(400)], 0), "job", "").both(), [900.0; 2]);
}

#[test]
fn simulated_collectives_take_their_time_on_the_fabric() {
    let sandbox = job(ranks(), 0);
    let alone = |flags: &str| {
        us(
            &sandbox.run(&format!("run all-reduce -p bytes=1MiB --runs 1 --json {flags}")).json()["makespan_ns"],
        )
    };
    let recorded = Replay::of(&sandbox, "job", "--model h100").latency();
    for (flags, same) in [
        ("--set collectives.simulated=true", "-p ranks=2"),
        ("-p ranks=16", "-p ranks=16"),
        ("-p ranks=2 --set links.bandwidth=1GB/s", "-p ranks=2 --set links.bandwidth=1GB/s"),
    ] {
        let simulated = Replay::of(&sandbox, "job", &format!("--model h100 {flags}")).latency();
        assert!((simulated - (recorded - 100.0) - alone(same)).abs() < 1e-6, "{flags}: {simulated}");
    }
    Replay::of(&sandbox, "job", "--model h100 -p ranks=16").noting("No measurement supports");
    Replay::of(&sandbox, "job", "--model h100 --set links.bandwidth=1GB/s").noting("has no effect");
    sandbox.run("run job -p ranks=4").exits(2).says(&["choose one with `--model`"]);
}

#[test]
fn traces_that_did_not_run_together_are_cases_of_their_own() {
    let sandbox = Sandbox::new();
    for (name, length) in [("monday", 100), ("tuesday", 200)] {
        sandbox.write(
            &format!("runs/{name}.json"),
            Profile::step(|p| p.launch("a", 0, length)).json().to_string(),
        );
    }
    let found = sandbox.run("validate runs --json").exits(0).json();
    let cases = found["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| (case["name"].clone(), us(&case["measured_ns"])));
    assert_eq!(cases.collect::<Vec<_>>(), [(json!("monday"), 105.0), (json!("tuesday"), 205.0)]);
}

#[test]
fn records_that_contradict_one_another_are_named_and_do_not_hang() {
    // Each rank has two all-reduces of 10 us on one stream, from 5 us on, and their groups are in opposite orders.
    let in_order = |groups: [&str; 2]| {
        let mut trace = Profile::step(|p| p.all_reduce(15).all_reduce(25).synchronize());
        let collectives = trace.events.iter_mut().filter(|event| event["cat"] == "kernel");
        collectives.zip(groups).for_each(|(event, name)| event["args"]["Process Group Name"] = name.into());
        trace
    };
    let replay = Replay::of(&job([in_order(["a", "b"]), in_order(["b", "a"])], 0), "job", "");
    // Rank 0's first runs alone, then `b` meets, and then rank 1's second runs alone.
    assert_eq!(replay.noting("contradict one another").noting("of rank 0 at 5.00 us").both(), [25.0, 35.0]);
    let agreed = Replay::of(&job([in_order(["a", "b"]), in_order(["a", "b"])], 0), "job", "");
    assert_eq!(agreed.not_noting("contradict").both(), [25.0; 2]);
}

#[test]
fn what_a_folder_lacks_is_named() {
    let sandbox = job(ranks(), 0);
    sandbox.write("job/worker8.json", "");
    Replay::of(&sandbox, "job", "").noting("no PyTorch profiler trace: worker8.json");
    let without_collective = Profile::step(|p| p.launch("slow", 0, 3000));
    let sandbox = job([rank("quick", 1000, 3105), without_collective], 0);
    Replay::of(&sandbox, "job", "").noting("records are missing").not_noting("Give a folder");
    sandbox.write("job/step.0.et", "");
    Replay::of(&sandbox, "job", "").noting("a Chakra trace too");
}

#[test]
fn a_rank_may_be_given_as_text() {
    let sandbox = job(ranks(), 0);
    let text = sandbox
        .read("job/worker8.json")
        .replace(r#""rank":1,"world_size":2"#, r#""rank":"1","world_size":"2""#);
    assert!(text.contains(r#""rank":"1""#));
    let replay = Replay::of(sandbox.write("job/worker8.json", text), "job", "--set kernels.slow.time=500us");
    assert_eq!(replay.latency(), 1115.0);
}

#[test]
fn each_rank_may_have_a_folder_of_its_own() {
    let sandbox = Sandbox::new();
    for (number, rank) in ranks().iter().enumerate() {
        sandbox.write(&format!("job/rank{number}/trace.json"), rank.json().to_string());
    }
    assert_eq!(Replay::of(&sandbox, "job", "--set kernels.slow.time=500us").both(), [3115.0, 1115.0]);
}

#[test]
fn a_pcie_card_does_not_get_the_links_of_an_sxm_board() {
    for (device, code) in [("NVIDIA H100 80GB HBM3", 0), ("NVIDIA H100 PCIe", 2), ("NVIDIA H100 NVL", 2)] {
        let mut file = ranks()[0].json();
        file["deviceProperties"] = json!([{"id": 0, "name": device}]);
        Sandbox::new().write("t.json", file.to_string()).run("run t.json -p ranks=2 --runs 1").exits(code);
    }
}

#[test]
fn a_comparison_names_the_parts_as_a_run_does() {
    let output = job(ranks(), 0).run("compare job -b collectives.scale=2 -b model=a100 --runs 2").exits(0);
    for false_word in ["scheduler", "transfers", "SMs"] {
        assert!(!output.stdout.contains(false_word), "{}", output.stdout);
    }
    output.says(&["communication +", "dispatch delay", "after is a100 on streams"]);
}
