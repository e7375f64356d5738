//! What `check` finds that the one simulated schedule does not show.

use serde_json::{Value, json};

use crate::support::{Output, tickmesh, with_scenario};

fn kinds(output: &Output) -> Vec<String> {
    let found = output.json()["diagnostics"].as_array().unwrap().clone();
    found.iter().map(|found| found["kind"].as_str().unwrap().to_owned()).collect()
}

/// Asserts that a scenario runs, and that `check` finds these kinds. Returns the first finding.
#[track_caller]
fn finds(scenario: &Value, flags: &str, expected: &[&str]) -> Value {
    with_scenario(scenario, &format!("run s.json {flags}")).exits(0);
    let output = with_scenario(scenario, &format!("check s.json --json {flags}"));
    assert_eq!(kinds(&output), expected, "{}", output.stdout);
    output.json()["diagnostics"][0].clone()
}

/// Two ranks of two clusters, so four vector cores each.
fn two_ranks(program: Value) -> Value {
    let reduce = |domain| json!({ "on": "aiv", "body": [{ "all_reduce": "data", "domain": domain }] });
    let tensor = |length| json!({ "shape": [length], "dtype": "i32" });
    json!({
        "version": 1,
        "ranks": 2,
        "set": { "cores.clusters": 2, "runtime.schedulers": 1 },
        "tensors": { "flag": tensor(1), "x": tensor(8), "y": tensor(8), "z": tensor(64) },
        "domains": { "world": { "window": ["flag"] }, "other": {} },
        "kernels": {
            "slow": { "on": "aic", "time": "100us" },
            "work": { "on": "aiv", "time": "1us" },
            "sender": { "on": "aiv", "body": [{ "notify": "flag", "peer": "1 - rank" }] },
            "waiter": { "on": "aiv", "body": [{ "wait_signal": "flag" }] },
            "deferring": { "on": "aiv", "body": [{ "wait_signal": "flag", "completion": "deferred" }] },
            "taker": { "on": "aiv", "body": [{ "wait_signal": "flag" }, { "notify": "flag", "add": -1 }] },
            "reduce": reduce("world"),
            "reduce_apart": reduce("other"),
        },
        "program": program,
    })
}

/// https://github.com/hw-native-sys/simpler/issues/1798
#[test]
fn a_sender_that_could_land_behind_its_waiter_is_found_by_reaching_the_hang() {
    let name = "faults/waiter-blocks-sender";
    tickmesh(&format!("run {name}")).exits(0);
    // With one scheduler, the first pending slot that is offered is the waiter's.
    let crowded = "-p fill=100us -p busy=1 --set cores.clusters=1 --set runtime.schedulers=1";
    assert_eq!(kinds(&tickmesh(&format!("run {name} {crowded} --json")))[0], "sender_not_started");
    for flags in ["", "-p busy=60", "-p busy=500", "--set runtime.kind=hbg"] {
        let output = tickmesh(&format!("check {name} {flags} --json")).exits(1);
        assert_eq!(kinds(&output), ["sender_not_started"]);
        output.says(&["t2 (`waiter`) takes its cores before t1 (`sender`)", "in the `after` of t2"]);
    }
    // With 46 others a core is always idle, and without pending slots the sender waits in the queue.
    for flags in ["-p repaired=true", "-p busy=46", "--set runtime.pending_slot=false"] {
        assert_eq!(
            tickmesh(&format!("check {name} {flags} --json")).json()["diagnostics"],
            json!([]),
            "{flags}"
        );
    }
}

#[test]
fn the_order_of_submission_counts_as_the_runtime_keeps_it() {
    let work = json!({ "submit": "work", "blocks": 3 });
    let [sender, waiter, deferring] =
        ["sender", "waiter", "deferring"].map(|kernel| json!({ "submit": kernel }));
    let pause = json!({ "delay": "100us" });
    finds(&two_ranks(json!([work, pause, waiter, sender])), "", &["sender_not_started"]);
    finds(&two_ranks(json!([work, pause, sender, waiter])), "", &[]);
    finds(&two_ranks(json!([work, pause, deferring, sender])), "", &[]);
}

#[test]
fn a_waiter_that_can_take_every_core_starves_its_sender() {
    let program = json!([
        { "submit": "slow", "blocks": 1, "id": "late" },
        { "submit": "work", "id": "early" },
        { "submit": "sender", "after": "early" },
        { "submit": "waiter", "blocks": 4, "after": "late" },
    ]);
    finds(&two_ranks(program.clone()), "", &["sender_not_started"]);
    // The sender's own producer frees a core, which the waiter's last block takes only if it is next.
    let mut on_cube = two_ranks(program);
    on_cube["kernels"]["work"]["on"] = json!("aic");
    finds(&on_cube, "--set runtime.pending_slot=false", &["sender_not_dispatched"]);
}

#[test]
fn collectives_of_one_group_need_an_edge() {
    tickmesh("run faults/unordered-collectives").exits(0);
    let found = &tickmesh("check faults/unordered-collectives --json").exits(1).json()["diagnostics"][0];
    assert_eq!([&found["kind"], &found["reached"]], ["unordered_collectives", "collective_mismatch"]);
    assert_eq!(kinds(&tickmesh("check faults/unordered-collectives -p repaired=true --json")), [""; 0]);
    // Calls of one size change places with no error, and only the data is wrong.
    let alike =
        json!([{ "submit": "reduce", "inout": "data = x" }, { "submit": "reduce", "inout": "data = y" }]);
    assert_eq!(finds(&two_ranks(alike), "", &["unordered_collectives"])["reached"], Value::Null);
}

#[test]
fn collectives_of_two_groups_hang_only_where_cores_can_run_short() {
    let program = |blocks| {
        two_ranks(json!([
            { "submit": "slow", "id": "a" },
            { "submit": "slow", "id": "b" },
            { "submit": "reduce", "inout": "data = x", "after": "a" },
            { "submit": "reduce_apart", "inout": "data = z", "after": "b" },
            { "submit": "work", "blocks": blocks },
        ]))
    };
    finds(&program(2), "", &[]);
    let hang = finds(&program(3), "", &["absent_member"]);
    assert!(hang["schedule"].as_str().unwrap().contains("and on rank 1"), "{hang}");
}

#[test]
fn a_wait_can_miss_a_signal_that_another_task_takes_back() {
    let program = |after| {
        two_ranks(json!([
            { "submit": "sender" },
            { "submit": "slow", "id": "slow" },
            { "submit": "waiter", "id": "seen" },
            { "submit": "taker", "after": after },
        ]))
    };
    finds(&program("slow"), "", &["missing_signal"]);
    finds(&program("seen"), "", &[]);
}

fn with_flags(set: bool, steps: &str) -> Value {
    let step = |word: &str| match word.split_at(1) {
        ("+", flag) => json!({ "set_flag": flag }),
        (_, flag) => json!({ "wait_flag": flag }),
    };
    let flags = json!({ "f": { "from": "mte2", "to": "vector", "set": set }, "back": { "from": "vector", "to": "mte2" } });
    let body: Value = steps.split(' ').map(step).collect();
    json!({ "version": 1, "kernels": { "k": { "on": "aiv", "flags": flags, "body": body } }, "program": [{ "submit": "k" }] })
}

#[test]
fn a_flag_is_set_and_taken_in_turn() {
    for (set, steps, expected) in [
        (false, "+f -f +f -f", &[][..]),
        (true, "-f +f -f +f", &[]),
        (true, "-f", &[]),
        // The second set is issued early, but its pipe holds it until the first has been taken.
        (false, "+f -back +f -f +back -f", &[]),
        (false, "+f +f -f -f", &["flag_set_twice"]),
        (false, "+f +f -f", &["flag_set_twice", "flag_left_set"]),
        (true, "+f -f", &["flag_set_twice"]),
        (false, "+f -f +f", &["flag_left_set"]),
    ] {
        finds(&with_flags(set, steps), "", expected);
    }
}

/// https://github.com/hw-native-sys/PTOAS/issues/711
#[test]
fn a_signal_passes_a_store_that_rides_its_pipe() {
    let name = "faults/notify-overtakes-store";
    assert_eq!(kinds(&tickmesh(&format!("run {name} --json")).exits(1))[0], "wrong_value");
    tickmesh(&format!("check {name}")).exits(1).says(&["transfer_race", "a `pipe_barrier` on `mte3`"]);
    assert_eq!(kinds(&tickmesh(&format!("check {name} -p repaired=true --json"))), [""; 0]);
}

#[test]
fn a_transfer_on_a_pipe_is_awaited_by_a_flush_a_flag_or_its_own_key() {
    let exchange = |transfer: Value, wait: Value| {
        let tile = json!({ "shape": [64], "dtype": "f32" });
        let refill = json!({ "vector": "fill", "scalar": 1, "out": "tile" });
        json!({
            "version": 1,
            "ranks": 2,
            "tensors": { "window": tile },
            "kernels": { "k": {
                "on": "aiv",
                "buffers": { "tile": tile },
                "flags": { "stored": { "from": "mte3", "to": "vector" } },
                "body": [transfer, { "if": 1, "do": wait }, refill],
            }},
            "program": [{ "if": "rank == 0", "do": [{ "submit": "k" }] }],
        })
    };
    let put = json!({ "put": "tile", "peer": 1, "to": "window" });
    finds(&exchange(put.clone(), json!([])), "", &["slot_overwritten"]);
    finds(&exchange(put.clone(), json!([{ "flush": true }])), "", &[]);
    finds(&exchange(put, json!([{ "set_flag": "stored" }, { "wait_flag": "stored" }])), "", &[]);
    finds(
        &exchange(json!({ "put": "tile", "peer": 1, "to": "window", "completion": "sync" }), json!([])),
        "",
        &[],
    );
    finds(&exchange(json!({ "get": "window", "peer": 1, "to": "tile" }), json!([])), "", &[]);
    let load = json!({ "get": "window", "peer": 1, "to": "tile", "completion": "none" });
    finds(&exchange(load.clone(), json!([])), "", &["data_race"]);
    finds(&exchange(load, json!([{ "pipe_barrier": "mte2" }])), "", &[]);
}

#[test]
fn the_list_of_what_was_not_checked_fits_the_input() {
    let limits = |arguments| tickmesh(&format!("check {arguments} --json")).json()["not_checked"].to_string();
    for (arguments, named, unnamed) in [
        ("faults/write-after-read", "with a `time`", ["ranks", "timeout", "flag"]),
        ("faults/slot-overwritten", "through a copy", ["ranks", "`time`", "flag"]),
        ("faults/arrive-for-commit", "tensor memory", ["cluster", "`time`", "flag"]),
        ("faults/exit-before-peer", "threads of one lane", ["tensor memory", "`time`", "flag"]),
        ("faults/unmatched-receive", "does not finish", ["timeout", "flag", "likeliest"]),
        (
            "faults/waiter-blocks-sender --set runtime.pending_slot=false",
            "likeliest",
            ["finish", "flag", "capture"],
        ),
    ] {
        let limits = limits(arguments);
        assert!(
            limits.contains(named) && unnamed.iter().all(|word| !limits.contains(word)),
            "{arguments}: {limits}"
        );
    }
}

#[test]
fn a_chain_of_waiting_blocks_is_blamed_on_the_one_that_cannot_start() {
    let wait = json!({ "if": "block + 1 < blocks", "do": [{ "wait_signal": "done[block + 1]" }] });
    let buffers = json!({ "tile": { "shape": [200_000], "dtype": "u8" } });
    let scenario = json!({
        "version": 1,
        "model": "h100",
        "params": { "n": 4 },
        "set": { "cores.clusters": 4 },
        "tensors": { "done": { "shape": [8], "dtype": "i32" } },
        "kernels": { "k": { "on": "sm", "buffers": buffers, "body": [wait, { "notify": "done[block]" }] } },
        "program": [{ "submit": "k", "blocks": "n" }],
    });
    finds(&scenario, "", &[]);
    let output = with_scenario(&scenario, "check s.json -p n=8 --json").exits(1).says(&["until `done[4]`"]);
    assert_eq!(kinds(&output)[0], "sender_not_dispatched");
}

#[test]
fn a_hang_that_only_noise_reaches_is_described_with_a_seed_that_repeats_it() {
    let command = "run faults/waiter-blocks-sender -p fill=50us";
    let cause = "(`sender`) is stuck in the pending slot";
    let output = tickmesh(command).exits(0).says(&["runs with noise do not", cause]);
    let seed = output.stdout.split_once("`--seed ").and_then(|(_, rest)| rest.split_once('`')).unwrap().0;
    tickmesh(&format!("{command} --seed {seed}")).exits(1).says(&[cause]);
}
