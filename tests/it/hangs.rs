//! Capacity errors and hangs: each is named, and the size that it suggests works.

use serde_json::{Value, json};

use crate::support::{ROOT, tickmesh, with_scenario};

fn scenario(program: Value) -> Value {
    json!({
        "version": 1,
        "tensors": { "x": { "shape": [400], "dtype": "f32" } },
        "kernels": { "v": { "on": "aiv", "time": "200us" } },
        "program": program,
    })
}

fn repeat(count: u32, step: Value) -> Value {
    json!({ "for": "i", "to": count, "do": [step] })
}

#[track_caller]
fn failure(program: &Value, flags: &str) -> Value {
    with_scenario(&scenario(program.clone()), &format!("run s.json --json {flags}")).exits(1).json()["diagnostics"][0].clone()
}

/// https://github.com/hw-native-sys/simpler/pull/277
#[test]
fn a_scope_that_outgrows_the_window_is_a_structural_deadlock() {
    let run = |window: u32| {
        tickmesh(&format!("run alternating-matmul-add -p pairs=100 --set rings.task_window={window} --json"))
    };
    let diagnostic = &run(32).exits(1).json()["diagnostics"][0];
    for (key, value) in [
        ("kind", json!("scope_deadlock")),
        ("ring", json!(0)),
        ("scope", json!("program")),
        ("scope_tasks", json!(31)),
        ("head", json!("t0")),
        ("size_needed", json!(256)),
    ] {
        assert_eq!(diagnostic[key], value, "{key}");
    }
    run(128).exits(1);
    run(256).exits(0);
    tickmesh("run faults/scope-deadlock")
        .exits(1)
        .says(&["scope `batch`", "--set rings.task_window=32,128,32,32"]);
    tickmesh("run faults/scope-deadlock -p per_scope=16").exits(0);
}

/// https://github.com/hw-native-sys/simpler/pull/1086
#[test]
fn a_full_window_is_back_pressure_if_its_head_can_retire_and_deadlock_if_not() {
    let step = json!({ "scope": [{ "submit": "v", "inout": "x", "new": { "p": { "shape": [256], "dtype": "f32" } } }] });
    let flags = "--set rings.task_window=16 --set rings.heap=40KiB";
    let ahead = scenario(json!([repeat(40, step.clone())]));
    let result = with_scenario(&ahead, &format!("run s.json --json {flags}")).exits(0).json();
    let pressure = result["back_pressure"].as_array().unwrap();
    assert_eq!(
        (pressure.len(), &pressure[0]["resource"], &pressure[0]["stalls"]),
        (1, &json!("task_window"), &json!(40 - 15))
    );
    assert_eq!(result["diagnostics"], json!([]));
    with_scenario(&ahead, &format!("run s.json {flags}")).says(&["task window full", "behind r1t0"]);

    // Depths 3 and 4 share a ring, so the outer scope's one task pins all that follow.
    let pinned = json!([{ "scope": [{ "scope": [{ "name": "outer", "scope": [{ "submit": "v" }, repeat(40, step)] }] }] }]);
    let diagnostic = failure(&pinned, flags);
    assert_eq!(
        [&diagnostic["kind"], &diagnostic["scope"], &diagnostic["head"]],
        ["flow_control_deadlock", "outer", "r3t0"]
    );
    assert_eq!(diagnostic["size_needed"], 64);
}

/// https://github.com/hw-native-sys/simpler/issues/2256
#[test]
fn a_drain_that_blocks_its_own_doorbell_is_a_livelock() {
    let cycle = ["sync_start_livelock", "gang t21", "4 cores", "gated task t20", "doorbell", "drain"];
    tickmesh("run faults/sync-start-livelock").exits(1).says(&cycle);
    tickmesh("run faults/sync-start-livelock --set runtime.control_before_drain=true").exits(0);
}

#[test]
fn each_capacity_error_has_its_name_and_a_fix_that_works() {
    let block = json!({ "submit": "v", "new": { "p": { "shape": [768], "dtype": "f32" } } });
    let chain = json!([repeat(100, json!({ "submit": "v", "inout": "x" }))]);
    let wide =
        json!([repeat(200, json!({ "submit": "v", "id": "t[i]" })), { "submit": "v", "after": "t[0:200]" }]);
    let writers = json!([repeat(20, json!({ "submit": "v", "out": "x[i]" }))]);
    let host = "--set runtime.kind=host_build_graph";
    for (kind, program, flags, needed) in [
        ("heap_ring_deadlock", json!([repeat(5, block.clone())]), "--set rings.heap=8KiB", 15 * 1024),
        ("heap_ring_deadlock", json!([block]), "--set rings.heap=2KiB --model a5", 3 * 1024),
        (
            "heap_ring_deadlock",
            json!([repeat(4, json!({ "scope": [block, block, block] }))]),
            "--set rings.heap=8KiB",
            12 * 1024,
        ),
        ("dep_pool_overflow", chain.clone(), "--set rings.dep_pool=10", 99),
        ("dep_pool_overflow", wide, "--set rings.spill_pool=10", 200 - 64),
        ("tensormap_overflow", writers.clone(), "--set rings.tensor_map=10", 20),
        ("tensormap_overflow", writers.clone(), &format!("{host} --set rings.tensor_map=10"), 20),
        (
            "flow_control_deadlock",
            json!([repeat(9, json!({ "scope": [block] }))]),
            &format!("{host} --set rings.task_window=8"),
            16,
        ),
        (
            "heap_ring_deadlock",
            json!([repeat(9, json!({ "scope": [block] }))]),
            &format!("{host} --set rings.heap=8KiB"),
            27 * 1024,
        ),
        ("ready_queue_overflow", writers, &format!("{host} --set rings.ready_queue=8"), 32),
    ] {
        let diagnostic = failure(&program, flags);
        assert_eq!(
            (&diagnostic["kind"], &diagnostic["size_needed"]),
            (&json!(kind), &json!(needed)),
            "{diagnostic}"
        );
        let fix = diagnostic["fix"].as_str().unwrap().split(", or").next().unwrap();
        with_scenario(&scenario(program), &format!("run s.json {flags} {fix}")).exits(0);
    }
}

#[test]
fn calls_that_the_runtime_refuses_fail_under_its_names() {
    let deep = (0..64).fold(json!({ "submit": "v" }), |inner, _| json!({ "scope": [inner] }));
    let host = "--set runtime.kind=host_build_graph";
    for (kind, program, flags) in [
        ("invalid_args", json!([{ "manual": true, "scope": [{ "scope": [] }] }]), ""),
        ("invalid_args", json!([deep]), ""),
        ("invalid_args", json!([{ "submit": "v", "in": vec!["x"; 33] }]), ""),
        ("require_sync_start_invalid", json!([{ "submit": "v", "blocks": 49, "sync_start": true }]), ""),
        ("explicit_orch_fatal", json!([{ "abort": "bad shape" }]), ""),
        ("tensor_wait_timeout", json!([{ "submit": "v", "out": "x" }, { "get": "x[0]" }]), host),
        (
            "dep_pool_overflow",
            json!([repeat(129, json!({ "submit": "v", "id": "t[i]" })), { "dummy": "d", "after": "t[0:129]" }]),
            host,
        ),
        (
            "flow_control_deadlock",
            json!([repeat(9, json!({ "scope": [{ "submit": "v" }] }))]),
            "--set runtime.serial=true --set rings.task_window=8",
        ),
    ] {
        let diagnostic = failure(&program, flags);
        assert_eq!(diagnostic["kind"], kind, "{diagnostic}");
        assert!(diagnostic["place"].as_str().unwrap().starts_with("s.json:"));
    }
}

#[test]
fn a_wait_past_the_real_runtimes_timer_is_a_warning() {
    let slow = scenario(json!([repeat(4, json!({ "scope": [{ "submit": "v", "time": "1s" }] }))]));
    with_scenario(&slow, "run s.json --set rings.task_window=4")
        .exits(0)
        .says(&["warning[runtime_timeout]", "500.00 ms"]);
}

/// On each of two ranks, `sender` becomes ready while `waiter` and others hold every vector core.
/// With `relay`, it is a producer of the sender that lands behind the waiter.
fn behind_the_waiter(sender: &Value, waiter: &Value, relay: bool, has_edge: bool) -> Value {
    let mut program = vec![json!({ "submit": "prepare", "id": "p" })];
    program.extend(relay.then(|| json!({ "submit": "relay", "after": "p", "id": "r" })));
    program
        .push(json!({ "submit": "sender", "after": if relay { "r" } else { "p" }, "id": "s", "inout": "x" }));
    program.push(
        json!({ "submit": "waiter", "after": if has_edge { vec!["s"] } else { vec![] }, "inout": "y" }),
    );
    program.push(json!({ "submit": "other", "blocks": 47 }));
    let tensor = json!({ "shape": [1], "dtype": "i32" });
    json!({
        "version": 1,
        "ranks": 2,
        // With no costs, where each task lands does not hang on a race between the threads.
        "model": "ideal",
        "set": { "runtime.pending_slot": true, "runtime.serial": true },
        "tensors": { "flag": tensor, "x": tensor, "y": tensor },
        "kernels": {
            "prepare": { "on": "aic", "time": "10us" },
            "other": { "on": "aiv", "time": "50us" },
            "relay": { "on": "aiv", "time": "1us" },
            "sender": { "on": "aiv", "body": sender },
            "waiter": { "on": "aiv", "body": waiter },
        },
        "program": program,
    })
}

/// https://github.com/hw-native-sys/simpler/issues/1798
#[test]
fn a_sender_in_the_pending_slot_is_named_and_the_advised_edge_frees_it() {
    let notify = json!([{ "notify": "flag", "peer": "1 - rank" }]);
    let local = json!([{ "notify": "flag", "peer": "rank" }]);
    let wait = json!([{ "wait_signal": "flag" }]);
    let send = json!([{ "send": "x", "peer": "1 - rank", "completion": "none" }]);
    let receive = json!([{ "recv": "y", "peer": "1 - rank" }]);
    for (kind, sender, waiter) in [
        ("sender_not_started", &notify, &wait),
        ("sender_not_started", &local, &wait),
        ("unmatched_receive", &send, &receive),
    ] {
        for relay in [false, true] {
            let hung = behind_the_waiter(sender, waiter, relay, false);
            let hang = &with_scenario(&hung, "run s.json --json").exits(1).json()["diagnostics"][0];
            assert_eq!([&hang["kind"], &hang["owed"][0]["cause"]], [kind, "pending_slot"], "{hang}");
            let (message, fix) = (hang["message"].as_str().unwrap(), hang["fix"].as_str().unwrap());
            let stuck = if relay { "(`relay`), which is stuck" } else { "(`sender`) is stuck" };
            assert!(message.contains(&format!("{stuck} in the pending slot of AIV")), "{message}");
            assert!(fix.contains("(`sender`)") && fix.contains("in the `after` of"), "{fix}");
            with_scenario(&behind_the_waiter(sender, waiter, relay, true), "run s.json").exits(0);
        }
    }
}

#[test]
fn a_deferred_wait_and_a_group_name_the_peer_in_a_pending_slot() {
    let notify = json!([{ "notify": "flag", "peer": "rank" }, { "notify": "flag", "peer": 0 }]);
    let deferred = json!([{ "wait_signal": "flag", "at_least": 3, "completion": "deferred" }]);
    let barrier = json!([{ "group_barrier": "world" }]);
    let then_notify = json!([{ "if": "rank == 1", "do": barrier }, notify[0]]);
    for (kind, sender, first) in
        [("sender_not_started", notify, deferred), ("absent_member", then_notify, barrier)]
    {
        // Only rank 1's waiter waits for its own rank's sender.
        let waiter = json!([{ "if": "rank == 0", "do": first, "else": [{ "wait_signal": "flag" }] }]);
        let hung = behind_the_waiter(&sender, &waiter, false, false);
        let hang = &with_scenario(&hung, "run s.json --json").exits(1).json()["diagnostics"][0];
        assert_eq!((&hang["kind"], &hang["rank"]), (&json!(kind), &json!(0)), "{hang}");
        let owed = hang["owed"].as_array().unwrap();
        assert!(owed.contains(&json!({ "rank": 1, "task": "t1", "cause": "pending_slot" })), "{hang}");
    }
}

#[test]
fn every_flag_that_a_built_in_fault_advises_mends_it() {
    let mut tried = 0;
    for file in std::fs::read_dir(format!("{ROOT}/scenarios/faults")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        for verb in ["run", "check"] {
            let result = tickmesh(&format!("{verb} faults/{name} --json")).json();
            let fixes =
                result["diagnostics"].as_array().unwrap().iter().filter_map(|found| found["fix"].as_str());
            for flags in fixes.filter(|fix| fix.starts_with("--")).map(|fix| fix.split(", ").next().unwrap())
            {
                tickmesh(&format!("{verb} faults/{name} {flags}")).exits(0);
                tried += 1;
            }
        }
    }
    assert!(tried >= 4, "only {tried} flags were advised");
}

#[test]
fn a_livelock_advises_no_flag_under_which_the_run_still_fails() {
    let text = std::fs::read_to_string(format!("{ROOT}/scenarios/faults/sync-start-livelock.json")).unwrap();
    let mut livelock: Value = serde_json::from_str(&text).unwrap();
    livelock["kernels"]["gang"] = json!({ "on": "aiv", "body": [{ "abort": "it fails once it runs" }] });
    let hang = &with_scenario(&livelock, "run s.json --json").exits(1).json()["diagnostics"][0];
    assert_eq!([&hang["kind"], &hang["fix"]], ["sync_start_livelock", "drop `early` from the dummy"]);
}
