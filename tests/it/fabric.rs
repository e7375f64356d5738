//! Transfers between ranks: their times, their links, and how they complete.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Output, Sandbox, tickmesh, with_scenario};

/// Round figures on a model with no other costs: 1 KB takes 100 ns on a link, and 1 us more to land.
const ROUND: &str = "--model ideal --set links.bandwidth=10GB/s --set links.latency=1us --set sdma.bandwidth=1TB/s --set memory.hbm=100TB/s";

/// Every rank runs this body once. `x` and `y` have a row of 10 KB for each of 8 ranks.
fn scenario(ranks: u32, body: Value) -> Value {
    let rows = json!({ "shape": [8, 10_000], "dtype": "u8" });
    json!({
        "version": 1,
        "ranks": ranks,
        "tensors": { "x": rows, "y": rows, "n": { "shape": [2], "dtype": "i32" } },
        "kernels": { "k": { "on": "aiv", "body": body } },
        "program": [{ "submit": "k", "inout": ["x", "y"] }]
    })
}

fn on_rank(rank: u32, steps: Value) -> Value {
    json!({ "if": format!("rank == {rank}"), "do": steps })
}

fn put(peer: impl Into<Value>, channel: impl Into<Value>) -> Value {
    json!({ "put": "x[0]", "to": "y[rank]", "peer": peer.into(), "engine": "sdma", "channel": channel.into(), "completion": "none" })
}

fn run(scenario: &Value, flags: &str) -> Value {
    with_scenario(scenario, &format!("run s.json --json {ROUND} {flags}")).exits(0).json()
}

fn makespan(scenario: &Value, flags: &str) -> f64 {
    run(scenario, flags)["makespan_ns"].as_f64().unwrap().round()
}

fn recorded(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.read("run.trace")).unwrap()["trace"].take()
}

fn kinds(output: Output) -> Vec<String> {
    let report = output.json();
    report["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["kind"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_deferred_read_frees_its_core_and_holds_its_consumer() {
    for name in ["urma-deferred-completion", "sdma-deferred-completion"] {
        let sandbox = Sandbox::new();
        // The scenario's own `expect` compares `out` and `result` on both ranks.
        sandbox.run(&format!("run {name} -o run.trace")).exits(0);
        let trace = recorded(&sandbox);
        let (rows, tasks) = (trace["rows"].as_array().unwrap(), &trace["tasks"]);
        let transfers = trace["transfers"].as_array().unwrap();
        assert_eq!(transfers.len(), 2);
        for read in transfers {
            let time = |record: &Value, key| record[key].as_f64().unwrap();
            let is_local =
                |row: &&Value| tasks[row["task"].as_u64().unwrap() as usize]["rank"] == read["to_rank"];
            let [producer, consumer] = [true, false].map(|posts| {
                rows.iter().filter(is_local).find(|row| (row["task"] == read["task"]) == posts).unwrap()
            });
            assert_eq!(read["bytes"], 65_536);
            assert_ne!(read["from_rank"], read["to_rank"]);
            assert!(time(producer, "end") < time(read, "start"));
            assert!(time(read, "end") < time(consumer, "dispatch"));
        }
        tickmesh(&format!("check {name}")).exits(0);
    }
}

#[test]
fn an_unregistered_read_races_however_late_the_consumer_is() {
    let command = "check urma-deferred-completion -p deferred=false";
    tickmesh(&format!("{command} --set inject.slow_link=0-1:100")).exits(1).says(&[
        "transfer_race",
        "wrong_value",
        "`get input` (t0 on rank 0) writes `out`",
        "\"deferred\"",
    ]);
    assert_eq!(
        kinds(tickmesh(&format!("{command} --json --set cores.start=1ms")).exits(1)),
        ["transfer_race"]
    );
}

#[test]
fn urma_says_that_its_costs_are_guesses_and_a2a3_has_none() {
    tickmesh("run urma-deferred-completion").exits(0).says(&["urma.post, urma.start, urma.bandwidth"]);
    tickmesh("run urma-deferred-completion --model a2a3").exits(2).says(&["`urma.bandwidth`", "a2a3"]);
}

#[test]
fn reads_are_within_a_tenth_of_the_published_times() {
    let sizes = ["4KiB", "16KiB", "64KiB", "256KiB", "1MiB", "4MiB"];
    let published = [
        ("sdma", [2.73, 3.23, 5.55, 14.91, 52.48, 205.5]),
        ("core", [0.73, 3.0, 11.59, 48.19, 186.4, 758.5]),
    ];
    for (engine, times) in published {
        for (size, us) in sizes.into_iter().zip(times) {
            let report =
                tickmesh(&format!("run remote-read --json -p engine={engine} -p bytes={size}")).json();
            let ratio = report["makespan_ns"].as_f64().unwrap() / 1e3 / us;
            assert!((0.9..1.1).contains(&ratio), "{engine} {size}: {ratio}");
        }
    }
}

#[test]
fn topologies_decide_what_transfers_share() {
    let fan_out =
        scenario(4, json!([on_rank(0, json!([put(1, 0), put(2, 1), put(3, 2), { "flush": true }]))]));
    assert_eq!(makespan(&fan_out, ""), 1000.0 + 1000.0);
    assert_eq!(makespan(&fan_out, "--set links.topology=switch"), 3000.0 + 1000.0);
    // Rank 2's data shares rank 1's link, and takes two hops.
    assert_eq!(makespan(&fan_out, "--set links.topology=ring"), 2000.0 + 2000.0);
    let nodes = "--set network.ranks_per_node=2 --set network.bandwidth=1GB/s --set network.latency=5us";
    assert_eq!(makespan(&fan_out, nodes), 20_000.0 + 5000.0);
    assert_eq!(makespan(&fan_out, "--set memory.hbm=15GB/s"), 2000.0 + 1000.0);
    assert_eq!(makespan(&fan_out, "--set inject.slow_link=0-3:4"), 4000.0 + 1000.0);
    assert_eq!(makespan(&fan_out, "--set inject.slow_link=3-0:4"), 1000.0 + 1000.0);
}

#[test]
fn a_queue_moves_one_transfer_at_a_time_and_stalls_its_poster_when_full() {
    let flushed = scenario(3, json!([on_rank(0, json!([put(1, 0), put(2, 0), { "flush": true }]))]));
    assert_eq!(makespan(&flushed, ""), 2000.0 + 1000.0);
    let unflushed = scenario(3, json!([on_rank(0, json!([put(1, 0), put(2, 0)]))]));
    assert_eq!(makespan(&unflushed, "--set sdma.post=10ns"), 20.0);
    assert_eq!(makespan(&unflushed, "--set sdma.depth=1"), 2000.0);
}

#[test]
fn a_queue_completes_in_order() {
    // The signal's own way is short, but it is queued behind a put that crosses a slow network.
    let signal = json!({ "notify": "n[0]", "peer": 1, "engine": "sdma", "channel": 0 });
    let body =
        json!([on_rank(0, json!([put(2, 0), signal])), on_rank(1, json!([{ "wait_signal": "n[0]" }]))]);
    let nodes = "--set network.ranks_per_node=2 --set network.bandwidth=10GB/s --set network.latency=50us";
    assert_eq!(makespan(&scenario(3, body), nodes), 51_000.0);
}

#[test]
fn the_wait_list_and_a_tasks_conditions_have_their_limits() {
    let get = json!({ "get": "x[0]", "to": "y[0]", "peer": 1, "engine": "sdma", "completion": "deferred" });
    let mut tasks = scenario(2, json!([get]));
    let mut conditions = scenario(2, json!([{ "for": "i", "to": "count", "do": [get] }]));
    tasks["program"] = json!([{ "for": "i", "to": "count", "do": [{ "submit": "k", "no_dep": "y" }] }]);
    for (scenario, kind) in
        [(&mut tasks, "async_wait_overflow"), (&mut conditions, "async_registration_failed")]
    {
        scenario["params"] = json!({ "count": 64 });
        run(scenario, "");
        assert_eq!(
            kinds(with_scenario(scenario, &format!("run s.json --json {ROUND} -p count=65")).exits(1)),
            [kind]
        );
    }
}

#[test]
fn the_summary_gives_links_the_hidden_share_and_the_late_rank() {
    let body = json!([on_rank(0, json!([put(1, 0), { "work": "500ns" }, { "flush": true }]))]);
    let traffic = &run(&scenario(2, body), "")["traffic"];
    assert_eq!(
        traffic["links"],
        json!([{ "name": "0 -> 1", "bytes": 10_000, "bytes_per_second": 10_000_000_000_u64, "utilisation": 0.5 }])
    );
    assert_eq!(traffic["hidden_share"], 0.25);

    let barrier =
        scenario(3, json!([{ "notify": "n[0]", "peer": "(rank + 1) % 3" }, { "wait_signal": "n[0]" }]));
    assert_eq!(
        run(&barrier, "--set inject.late_rank=1:20us")["traffic"]["waited_for_ns"],
        json!([0.0, 20_000.0, 0.0])
    );
    let hidden = |work| {
        tickmesh(&format!("run deferred-notify --json -p work={work}")).exits(0).json()["traffic"]["hidden_share"].as_f64()
    };
    assert!(hidden("1ns") < Some(0.01) && hidden("50us") > Some(0.6));
}

#[test]
fn puts_reduce_and_a_plain_store_changes_a_counter() {
    let add = json!({ "put": "x[0, 0:4]", "to": "y[0, 0:4]", "peer": 0, "reduce": "add" });
    let mut sums = scenario(4, json!([add]));
    (sums["init"], sums["expect"]) =
        (json!({ "x[0]": "rank + 1" }), json!({ "y[0, 0:4]": "if(rank, 0, 1 + 2 + 3 + 4)" }));
    with_scenario(&sums, "check s.json").exits(0);

    let store = json!([{ "work": "5us" }, { "put": "n[1]", "to": "n[0]", "peer": 0 }]);
    let mut flag = scenario(
        2,
        json!([on_rank(0, json!([{ "wait_signal": "n[0]", "at_least": 7 }])), on_rank(1, store)]),
    );
    (flag["init"], flag["program"][0]["in"]) = (json!({ "n[1]": 7 }), json!("n"));
    assert_eq!(makespan(&flag, ""), 6000.0);
}

#[test]
fn order_needs_a_signal_that_follows_the_data_and_that_no_other_can_replace() {
    let check = |senders: Value, at_least: u32| {
        let reader =
            json!([{ "wait_signal": "n[0]", "at_least": at_least }, { "work": "1us", "in": "y[1]" }]);
        // Rank 2's signal comes long after rank 1's, so the run itself is always lucky.
        let late = json!([{ "work": "1ms" }, { "notify": "n[0]", "peer": 0 }]);
        let body = json!([on_rank(0, reader), on_rank(1, senders), on_rank(2, late)]);
        kinds(with_scenario(&scenario(3, body), "check s.json --json"))
    };
    let (by_core, flush) = (json!({ "notify": "n[0]", "peer": 0 }), json!({ "flush": true }));
    let by_channel = |channel| json!({ "notify": "n[0]", "peer": 0, "engine": "sdma", "channel": channel });
    assert!(check(json!([put(0, 0), flush, by_core]), 2).is_empty());
    assert!(check(json!([put(0, 0), by_channel(0)]), 2).is_empty());
    assert_eq!(check(json!([put(0, 0), by_channel(1)]), 2), ["transfer_race"]);
    assert_eq!(check(json!([put(0, 0), by_core]), 2), ["transfer_race"]);
    assert_eq!(check(json!([put(0, 0), flush, by_core]), 1), ["transfer_race"]);
}

#[test]
fn a_sender_that_runs_a_round_ahead_overwrites_the_mailbox() {
    tickmesh("check deferred-notify").exits(0);
    tickmesh("check deferred-notify -p rounds=2").exits(1).says(&["transfer_race", "`put mailbox`"]);
}

#[test]
fn case_7_a_wait_passes_on_last_rounds_signals() {
    let stale = &tickmesh("run faults/stale-counter --json").exits(1).json()["diagnostics"][0];
    assert_eq!(
        [&stale["kind"], &stale["round"], &stale["counter"]],
        [&json!("stale_signal"), &json!(1), &json!("epoch")]
    );
    tickmesh("check faults/stale-counter").exits(1).says(&["stale_signal", "transfer_race"]);
    tickmesh("check faults/stale-counter -p rounds=1").exits(0);
    tickmesh("check faults/stale-counter -p reset=subtract -p rounds=40").exits(0);
    tickmesh("run faults/stale-counter -p reset=zero").exits(0);
    assert_eq!(kinds(tickmesh("check faults/stale-counter -p reset=zero --json").exits(1)), ["counter_race"]);
}

#[test]
fn a_credit_from_the_round_before_is_not_stale() {
    let mut credits = scenario(
        2,
        json!([{ "wait_signal": "n[0]", "at_least": "round" }, { "notify": "n[0]", "peer": "1 - rank" }]),
    );
    credits["rounds"] = json!(5);
    with_scenario(&credits, "check s.json").exits(0);
}

#[test]
fn case_8_each_rank_says_who_owes_its_signal_and_why() {
    let hang = |flags: &str, kind: &str, cause: &str| {
        let report = tickmesh(&format!("run faults/signal-never-comes --json {flags}")).exits(1).json();
        let all = report["diagnostics"].as_array().unwrap();
        assert!(all.iter().any(|one| one["kind"] == "tensor_wait_timeout"));
        let waits = all.iter().filter(|one| one["counter"] == "arrived");
        let ranks = waits.map(|wait| {
            assert_eq!([&wait["kind"], &wait["task"], &wait["state"]], [kind, "t0", "deferred"]);
            assert_eq!([&wait["expected"], &wait["observed"]], [4, 3]);
            assert_eq!(wait["owed"], json!([{ "rank": 2, "task": "t1", "cause": cause }]));
            wait["rank"].as_u64().unwrap()
        });
        ranks.collect::<Vec<_>>()
    };
    let everyone: Vec<_> = (0..16).collect();
    assert_eq!(hang("", "sender_not_dispatched", "never_dispatched"), everyone);
    assert_eq!(hang("-p sender=blocked", "sender_blocked", "blocked"), everyone);
    // Its third signal goes to itself, and cannot be lost.
    assert_eq!(hang("-p sender=fine --set inject.lost_completion=2:5", "lost_signal", "lost"), [6]);
    tickmesh("run faults/signal-never-comes -p sender=blocked").says(&["missing_signal", "`credit`"]);
    let text =
        tickmesh("run faults/signal-never-comes").says(&["]: ranks 0-15, task t0 (`waiter`): it defers"]);
    assert_eq!(text.stdout.matches("error[").count(), 2);
    tickmesh("check faults/signal-never-comes -p sender=fine").exits(0);
}

#[test]
fn a_lost_engine_completion_is_named() {
    let lose =
        |post| tickmesh(&format!("run sdma-deferred-completion --set inject.lost_completion=1:{post}"));
    lose(0).exits(1).says(&["lost_completion]: rank 1, task t0 (`producer`)"]);
    lose(1).exits(0).says(&["nothing_injected"]);
}

#[test]
fn mistakes_name_their_cause() {
    let get = |extra: Value| {
        let mut step = json!({ "get": "x[0]", "to": "y[0]", "peer": 1 });
        step.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        scenario(2, json!([step]))
    };
    let with_domain = |domain: Value| {
        let mut scenario = get(json!({}));
        scenario["domains"] = json!({ "d": domain });
        scenario
    };
    for (scenario, code, cause) in [
        (get(json!({ "peer": 2 })), 2, "`peer`"),
        (get(json!({ "to": "y[0:2]" })), 2, "has 20000 elements here"),
        (get(json!({ "get": "n", "to": "y[0, 0:2]" })), 2, "does not convert"),
        (get(json!({ "get": "xx" })), 2, "did you mean `x`"),
        (get(json!({ "completion": "deferred" })), 2, "name an `engine`"),
        (get(json!({ "engine": "sdma", "channel": 48 })), 2, "`channel`"),
        (get(json!({ "engine": "urma", "channel": 0 })), 2, "no channels"),
        (get(json!({ "engine": "urma", "get": "x[0:2, 0:8]", "to": "y[0, 0:16]" })), 1, "only contiguous"),
        (scenario(2, json!([{ "notify": "n" }])), 2, "one element"),
        (with_domain(json!({ "window": ["y"] })), 1, "outside_window"),
        (with_domain(json!({ "window": ["x"], "group": "rank" })), 1, "outside_window"),
        (with_domain(json!({ "window": ["x"], "bytes": "1KiB" })), 2, "its tensors need"),
    ] {
        with_scenario(&scenario, "run s.json --model a5").exits(code).says(&[cause]);
    }
    for (set, cause) in [
        ("inject.late_rank=2:1us", "no rank 2"),
        ("inject.slow_link=0-1", "FROM-TO:FACTOR"),
        ("network.latency=1us", "network.ranks_per_node"),
    ] {
        tickmesh(&format!("run remote-read --set {set}")).exits(2).says(&[cause]);
    }
}

/// The links from one of `ranks` to another, by name.
fn path(topology: &str, ranks: u64, from: u64, to: u64) -> Vec<String> {
    let ahead = (to + ranks - from) % ranks;
    let (hops, stride) = if 2 * ahead <= ranks { (ahead, 1) } else { (ranks - ahead, ranks - 1) };
    match topology {
        _ if from == to => Vec::new(),
        "mesh" => vec![format!("{from} -> {to}")],
        "switch" => vec![format!("{from} -> switch"), format!("switch -> {to}")],
        _ => (0..hops)
            .map(|hop| {
                format!("{} -> {}", (from + hop * stride) % ranks, (from + (hop + 1) * stride) % ranks)
            })
            .collect(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn bytes_are_conserved_and_no_link_exceeds_its_capacity(
        topology in prop::sample::select(vec!["mesh", "ring", "switch"]),
        moves in prop::collection::vec((0..5_u64, 0..5_u64, 1..10_000_u64, 0..3_u64, any::<bool>(), 0..900_u64), 1..30),
    ) {
        let (mut body, mut expected) = (Vec::new(), std::collections::BTreeMap::<String, u64>::new());
        for &(rank, peer, bytes, channel, is_get, pause) in &moves {
            let (verb, from, to) = if is_get { ("get", peer, rank) } else { ("put", rank, peer) };
            let step = json!({ verb: format!("x[0, 0:{bytes}]"), "to": format!("y[0, 0:{bytes}]"), "peer": peer, "engine": "sdma", "channel": channel, "completion": "deferred" });
            body.push(on_rank(rank as u32, json!([{ "work": format!("{pause}ns") }, step])));
            path(topology, 5, from, to).into_iter().for_each(|link| *expected.entry(link).or_default() += bytes);
        }
        let sandbox = Sandbox::new();
        sandbox.write("s.json", scenario(5, json!(body)).to_string());
        let report = sandbox.run(&format!("run s.json --json -o run.trace {ROUND} --set links.latency=0 --set links.topology={topology}")).exits(0).json();
        let links = report["traffic"]["links"].as_array().unwrap().iter();
        let carried = links.map(|link| (link["name"].as_str().unwrap().to_owned(), link["bytes"].as_u64().unwrap()));
        prop_assert_eq!(&carried.collect::<std::collections::BTreeMap<_, _>>(), &expected);

        // In any stretch of time, the transfers wholly inside it must fit: 100 ps for each byte.
        let trace = recorded(&sandbox);
        let fields = |one: &Value| ["from_rank", "to_rank", "start", "end", "bytes"].map(|key| one[key].as_u64().unwrap());
        let transfers: Vec<_> = trace["transfers"].as_array().unwrap().iter().map(fields).collect();
        prop_assert_eq!(transfers.len(), moves.iter().filter(|one| one.0 != one.1).count());
        for link in expected.keys() {
            let on: Vec<_> = transfers.iter().filter(|one| path(topology, 5, one[0], one[1]).contains(link)).collect();
            for (start, end) in on.iter().flat_map(|a| on.iter().map(|b| (a[2], b[3]))) {
                let bytes: u64 = on.iter().filter(|one| start <= one[2] && one[3] <= end).map(|one| one[4]).sum();
                prop_assert!(100 * bytes <= end.saturating_sub(start), "{link}: {bytes} B from {start} to {end}");
            }
        }
    }
}
