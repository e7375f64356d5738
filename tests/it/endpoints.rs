//! Logical endpoints: what works, and a diagnosis for each illegal use.

use serde_json::{Value, json};

use crate::support::{Output, tickmesh, with_scenario};

/// Both ranks run these steps, with 2 MiB as the unit of binding.
fn run(command: &str, steps: &[Value], flags: &str) -> Output {
    let scenario = json!({
        "version": 1,
        "model": "b200",
        "ranks": 2,
        "tensors": { "memory": { "shape": ["4MiB"], "dtype": "u8" }, "met": { "shape": [1], "dtype": "i32" } },
        "kernels": { "k": {
            "on": "sm",
            "buffers": { "data": { "shape": [64], "dtype": "u8" } },
            "barriers": { "done": { "arrivals": 1 } },
            "body": steps
        }},
        "program": [{ "submit": "k" }]
    });
    with_scenario(&scenario, &format!("{command} s.json {flags}"))
}

fn with(mut step: Value, keys: Value) -> Value {
    step.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    step
}

fn create(keys: Value) -> Value {
    with(json!({ "create": "own", "bytes": "4MiB", "ipc": true }), keys)
}

fn meet() -> [Value; 2] {
    [json!({ "notify": "met", "peer": "1 - rank" }), json!({ "wait_signal": "met" })]
}

/// `other` is the peer's endpoint, whose first half is bound.
fn unicast() -> Vec<Value> {
    vec![
        create(json!({})),
        json!({ "export": "own", "handle": "h" }),
        json!({ "import": "other", "peer": "1 - rank", "handle": "h" }),
        json!({ "wait_ready": "own" }),
        json!({ "wait_ready": "other" }),
        json!({ "bind": "memory[0:2MiB]", "to": "own" }),
    ]
}

fn put(keys: Value) -> Value {
    with(json!({ "fabric_put": "data", "to": "other", "barrier": "done" }), keys)
}

fn finish(count: u32) -> [Value; 3] {
    [
        json!({ "fabric_submit": true }),
        json!({ "arrive": "done", "bytes": count }),
        json!({ "wait": "done", "parity": 0 }),
    ]
}

fn after_set_up(steps: &[Value]) -> Vec<Value> {
    [&unicast(), &meet()[..], steps].concat()
}

#[test]
fn the_scenarios_deliver_their_data_with_no_race() {
    for flags in
        ["", "-p variant=counted", "-p ranks=5", "-p variant=counted -p ranks=3 --set inject.late_rank=1:1ms"]
    {
        tickmesh(&format!("check endpoint-ring-put {flags}")).exits(0);
    }
    tickmesh("check endpoint-multicast -p ranks=3 -p n=64").exits(0);
}

#[test]
fn a_multicast_crosses_its_senders_link_once() {
    let report = tickmesh("run endpoint-multicast --json").exits(0).json();
    let bytes = |name: &str| {
        report["traffic"]["links"].as_array().unwrap().iter().find(|link| link["name"] == name).unwrap()["bytes"].clone()
    };
    // Up: a put, a reduce, and its data for three others' pulls. Down: theirs, and its own pull.
    assert_eq!(bytes("0 -> switch"), (2 + 3) * 4096 + 3 * 4);
    assert_eq!(bytes("switch -> 0"), (3 * 2 + 1) * 4096 + 3 * 4);
}

#[test]
fn an_h100_has_none() {
    tickmesh("run endpoint-ring-put --model h100").exits(2).says(&["no logical endpoints", "sm_100", "b200"]);
}

#[test]
fn a_put_counts_sixteenths_and_a_get_counts_bytes() {
    let get = json!({ "fabric_get": "other", "to": "data", "barrier": "done" });
    for (operation, right, wrong) in [(put(json!({})), 4, 64), (get, 64, 4)] {
        let steps = |count| after_set_up(&[&[operation.clone()][..], &finish(count)].concat());
        run("check", &steps(right), "").exits(0);
        run("run", &steps(wrong), "").exits(1).says(&["tx_mismatch"]);
    }
}

#[test]
fn readiness_after_the_deadline_is_a_timeout() {
    // It is ready 10 us after its creation, and the wait starts 1 us after that.
    let wait =
        |timeout| run("run", &[create(json!({})), json!({ "wait_ready": "own", "timeout": timeout })], "");
    wait("9us").exits(0);
    wait("0").exits(0);
    wait("8999ns").exits(1).says(&["endpoint_timeout", "1 ns later"]);
}

#[test]
fn a_range_lives_until_its_last_holder_goes() {
    let (reserve, release) = (json!({ "reserve": "ids", "count": 1024 }), json!({ "release": "ids" }));
    let (made, destroy) = (create(json!({ "create": "ids[5]" })), json!({ "destroy": "ids[5]" }));
    run("run", &[reserve.clone(), made.clone(), release.clone(), destroy, reserve.clone()], "").exits(0);
    run("run", &[reserve.clone(), made.clone(), release.clone(), reserve.clone()], "")
        .exits(1)
        .says(&["still reserved"]);
    run("run", &[reserve, with(made, json!({ "hold": false })), release], "")
        .exits(1)
        .says(&["loses the last hold"]);
}

#[test]
fn a_put_that_only_luck_puts_after_the_binding_is_reported() {
    let steps = [&unicast(), &[json!({ "work": "1ms" }), put(json!({}))][..], &finish(4)].concat();
    run("run", &steps, "").exits(0);
    run("check", &steps, "").exits(1).says(&["endpoint_unbound", "after `bind`"]);
}

#[test]
fn a_wait_for_a_flag_names_the_blocked_rank_that_would_put_it() {
    let wait = json!({ "wait_signal": "memory[0]" });
    run("run", &after_set_up(&[wait, put(json!({ "flag": 1 }))]), "")
        .exits(1)
        .says(&["sender_blocked", "rank 1 owes a signal"]);
}

#[test]
fn each_illegal_use_is_diagnosed() {
    let team = create(json!({ "kind": "multicast", "devices": 2 }));
    let (join, ready) = (json!({ "add_device": "own" }), json!({ "wait_ready": "own" }));
    let bind = |keys| with(json!({ "bind": "memory[0:2MiB]", "to": "own" }), keys);
    let import = |keys| with(json!({ "import": "again", "peer": "1 - rank", "handle": "h" }), keys);
    let plain = create(json!({}));
    let cases = [
        (after_set_up(&[put(json!({ "kind": "multicast" }))]), "", "endpoint_wrong_kind"),
        (
            after_set_up(&[json!({ "fabric_pull_reduce": "other", "to": "data", "barrier": "done" })]),
            "",
            "endpoint_wrong_kind",
        ),
        (after_set_up(&[import(json!({ "kind": "multicast" }))]), "", "endpoint_wrong_kind"),
        (after_set_up(std::slice::from_ref(&join)), "", "endpoint_wrong_kind"),
        (after_set_up(&[put(json!({ "offset": "2MiB - 16" }))]), "", "endpoint_unbound"),
        (after_set_up(&[put(json!({ "offset": "4MiB" }))]), "", "endpoint_out_of_range"),
        (after_set_up(&[put(json!({ "offset": 8 }))]), "", "endpoint_alignment"),
        (after_set_up(&[put(json!({ "fabric_put": "data[0:24]" }))]), "", "endpoint_alignment"),
        (after_set_up(&[put(json!({ "counter": 256 }))]), "", "endpoint_not_counted"),
        (after_set_up(&[put(json!({ "to": "own" }))]), "", "endpoint_unsupported"),
        (after_set_up(&[import(json!({})), put(json!({ "to": "again" }))]), "", "endpoint_not_ready"),
        (after_set_up(&[json!({ "destroy": "other" }), put(json!({}))]), "", "endpoint_missing"),
        (after_set_up(&[bind(json!({}))]), "", "endpoint_binding"),
        (after_set_up(&[bind(json!({ "to": "other", "offset": "2MiB" }))]), "", "endpoint_binding"),
        (after_set_up(&[bind(json!({ "offset": "3MiB" }))]), "", "endpoint_alignment"),
        (after_set_up(&[json!({ "export": "other", "handle": "g" })]), "", "endpoint_export"),
        (after_set_up(&[&[put(json!({}))][..], &finish(4)[1..]].concat()), "", "fabric_not_submitted"),
        (after_set_up(&[put(json!({})), json!({ "fabric_submit": true })]), "", "exit_before_copy"),
        (vec![plain.clone(), bind(json!({}))], "", "endpoint_not_ready"),
        (vec![plain.clone(), plain.clone()], "", "endpoint_id_in_use"),
        (vec![plain.clone()], "--set endpoints.max_size=2MiB", "endpoint_limit"),
        (vec![create(json!({ "bytes": 4096 }))], "", "endpoint_alignment"),
        (
            vec![create(json!({ "ipc": false })), json!({ "export": "own", "handle": "h" })],
            "",
            "endpoint_export",
        ),
        (vec![create(json!({ "counted": true }))], "--set endpoints.counted=false", "endpoint_unsupported"),
        (vec![create(json!({ "create": "ids[0]" }))], "", "endpoint_id_not_reserved"),
        (
            vec![json!({ "reserve": "ids", "count": 2 }), create(json!({ "create": "ids[2]" }))],
            "",
            "endpoint_id_not_reserved",
        ),
        (vec![json!({ "reserve": "ids", "count": 0 })], "", "endpoint_limit"),
        (vec![import(json!({}))], "", "endpoint_missing"),
        (vec![team.clone()], "--set endpoints.multicast=false", "endpoint_unsupported"),
        (vec![team.clone(), join.clone(), join.clone()], "", "endpoint_membership"),
        (vec![team.clone(), join.clone(), ready.clone()], "", "endpoint_not_ready"),
        (vec![team, join, with(ready, json!({ "timeout": "1ms" }))], "", "endpoint_timeout"),
    ];
    for (steps, flags, kind) in cases {
        let report = run("check", &steps, &format!("--json {flags}")).exits(1).json();
        let first = &report["diagnostics"][0];
        assert_eq!(first["kind"], kind, "{first}");
        assert!(first["place"].is_string() && first["fix"].is_string(), "{first}");
    }
}
