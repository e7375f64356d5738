//! mbarriers: the PTX rules, each undefined use, and protocols that work only by luck.

use serde_json::{Value, json};

use super::{finds, is_clean, sm, takes};
use crate::support::{tickmesh, with_scenario};

/// `sync.barrier` of `h100`.
const WAKE_NS: f64 = 64.0;

fn counting(arrivals: u32, code: Value) -> Value {
    sm(json!({ "arrivals": arrivals }), code)
}

fn wait(parity: u32) -> Value {
    json!({ "wait": "b", "parity": parity })
}

#[test]
fn on_a_fresh_barrier_parity_one_passes_and_parity_zero_blocks() {
    takes(&counting(1, json!([wait(1), { "work": "1us" }])), "", 1000.0);
    finds(&counting(1, json!([wait(0)])), "missing_arrival", &["phase 0", "1 arrival outstanding"]);
}

#[test]
fn a_phase_ends_with_its_last_arrival() {
    let late = json!({ "lanes": 3, "do": [{ "work": "(lane + 1) * 1us" }, { "arrive": "b" }] });
    let scenario = counting(3, json!({ "late": late, "waiter": { "do": [wait(0)] } }));
    takes(&scenario, "", 3000.0 + WAKE_NS);
    is_clean(&scenario);
}

#[test]
fn a_phase_waits_for_its_bytes_which_may_come_first() {
    let roles = |expects: &str, completes: &str| {
        json!({
            "a": { "do": [{ "work": expects }, { "arrive": "b", "bytes": 64 }, wait(0)] },
            "b": { "do": [{ "work": completes }, { "complete_tx": "b", "bytes": 64 }] },
        })
    };
    takes(&counting(1, roles("1us", "2us")), "", 2000.0 + WAKE_NS);
    takes(&counting(1, roles("2us", "1us")), "", 2000.0);
}

#[test]
fn a_token_names_the_phase_before_its_arrival() {
    let round = json!([{ "work": "(lane + 1) * 1us" }, { "arrive": "b", "token": "t" }, { "wait": "b", "token": "t" }]);
    let scenario =
        counting(2, json!({ "all": { "lanes": 2, "do": [{ "for": "i", "to": 3, "do": round }] } }));
    // The slower lane never waits, and the faster one wakes after it for the last time.
    takes(&scenario, "", 3.0 * 2000.0 + WAKE_NS);
    is_clean(&scenario);
}

#[test]
fn a_drop_leaves_every_later_phase() {
    let roles = |drop: bool| {
        json!({
            "leaves": { "do": [{ "arrive": "b", "drop": drop }] },
            "stays": { "do": [{ "arrive": "b" }, wait(0), { "arrive": "b" }, wait(1)] },
        })
    };
    is_clean(&counting(2, roles(true)));
    finds(&counting(2, roles(false)), "missing_arrival", &["phase 1"]);
}

#[test]
fn a_timeout_takes_the_other_branch_or_fails() {
    let roles = |wait: Value| {
        counting(
            1,
            json!({ "late": { "do": [{ "work": "2us" }, { "arrive": "b" }] }, "waiter": { "do": [wait] } }),
        )
    };
    let tries = |timeout: &str| {
        roles(
            json!({ "wait": "b", "parity": 0, "timeout": timeout, "do": [{ "work": "5us" }], "else": [{ "work": "9us" }] }),
        )
    };
    takes(&tries("3us"), "", 2000.0 + WAKE_NS + 5000.0);
    takes(&tries("9000000s"), "", 2000.0 + WAKE_NS + 5000.0);
    takes(&tries("1us"), "", 1000.0 + 9000.0);
    takes(&tries("0us"), "", 9000.0);
    finds(
        &roles(json!({ "wait": "b", "parity": 0, "timeout": "1us" })),
        "barrier_timeout",
        &["after 1.00 us"],
    );
}

#[test]
fn each_undefined_use_stops_the_run() {
    let (init, arrive) = (json!({ "init": "b", "arrivals": 2 }), json!({ "arrive": "b", "arrivals": 2 }));
    let most = json!({ "expect_tx": "b", "bytes": (1 << 20) - 1 });
    let token = json!({ "arrive": "b", "arrivals": 2, "token": "t" });
    for (body, cause) in [
        (json!([arrive]), "not initialised"),
        (json!([wait(1)]), "not initialised"),
        (json!([{ "expect_tx": "b", "bytes": 16 }]), "not initialised"),
        (json!([{ "tma": "x[0]", "to": "tile[0]", "barrier": "b" }]), "not initialised"),
        (json!([{ "inval": "b" }]), "not initialised"),
        (json!([init, { "inval": "b" }, arrive]), "not initialised"),
        (
            json!([init, { "tma": "x[0]", "to": "tile[0]", "barrier": "b" }, { "inval": "b" }]),
            "a copy has yet to complete",
        ),
        (json!([init, init]), "live already"),
        (json!([{ "init": "b", "arrivals": 0 }]), "from 1 to 1048575"),
        (json!([{ "init": "b", "arrivals": 1 << 20 }]), "from 1 to 1048575"),
        (json!([init, { "arrive": "b", "arrivals": 3 }]), "2 arrivals pending, and this makes 3"),
        (json!([init, most, { "expect_tx": "b", "bytes": 1 }]), "makes it 1048576"),
        (json!([init, { "arrive": "b", "arrivals": 2, "no_complete": true }]), "completes phase 0"),
        (json!([init, { "arrive": "b", "arrivals": 2, "drop": true }]), "no arrivals to expect"),
        (
            json!([init, token, wait(0), arrive, { "wait": "b", "token": "t" }]),
            "names phase 0, and the barrier is in phase 2",
        ),
    ] {
        with_scenario(&sm(json!({}), body), "run s.json").exits(1).says(&[
            "barrier_misuse",
            cause,
            "kernels.k.body[",
        ]);
    }
    is_clean(&sm(json!({}), json!([init, arrive, wait(0), { "inval": "b" }, init, arrive, wait(0)])));
}

#[test]
fn a_phase_may_not_be_used_before_the_last_was_seen() {
    let arrive = json!({ "arrive": "b" });
    with_scenario(&counting(1, json!([arrive, arrive])), "run s.json")
        .exits(1)
        .says(&["early_arrival", "phase 1"]);
    // Here the wait happens to come between the arrivals, and nothing makes it so.
    let lucky =
        counting(1, json!({ "a": { "do": [arrive, { "work": "5us" }, arrive] }, "b": { "do": [wait(0)] } }));
    with_scenario(&lucky, "run s.json").exits(0);
    finds(&lucky, "early_arrival", &["no wait is sure to have seen phase 0"]);
}

#[test]
fn a_waiter_two_phases_behind_is_found() {
    let twice = json!([{ "arrive": "b" }, wait(0), { "work": "5us" }, { "arrive": "b" }, wait(1)]);
    let lucky = counting(1, json!({ "a": { "do": twice }, "b": { "do": [wait(0)] } }));
    with_scenario(&lucky, "run s.json").exits(0);
    finds(&lucky, "parity_alias", &["on another schedule that wait blocks"]);
}

#[test]
fn the_last_arrival_must_follow_expect_tx() {
    let loader = json!([{ "expect_tx": "b", "bytes": 2048 }, { "tma": "x[0]", "to": "tile[0]", "barrier": "b" }, wait(0)]);
    let lucky =
        counting(1, json!({ "a": { "do": loader }, "b": { "do": [{ "work": "5us" }, { "arrive": "b" }] } }));
    with_scenario(&lucky, "run s.json").exits(0);
    finds(&lucky, "unordered_expect_tx", &["completes with no data"]);
}

#[test]
fn init_needs_a_fence_and_a_sync() {
    let roles = |fence: bool, sync: bool| {
        let sync = json!({ "if": sync, "do": [{ "sync": "block" }] });
        let load = json!({ "tma": "x[0]", "to": "tile[0]", "barrier": "b" });
        sm(
            json!({}),
            json!({
                "a": { "do": [{ "init": "b", "arrivals": 1 }, { "if": fence, "do": [{ "fence": true }] }, sync] },
                "b": { "do": [sync, { "work": "1us" }, { "arrive": "b", "bytes": 2048 }, load, wait(0)] },
            }),
        )
    };
    is_clean(&roles(true, true));
    for broken in [roles(false, true), roles(true, false)] {
        finds(&broken, "uninitialised_barrier", &["`fence` and a `sync`"]);
    }
}

#[test]
fn inval_must_follow_every_use() {
    let after = |step: Value| {
        counting(1, json!({ "a": { "do": [{ "arrive": "b" }] }, "b": { "do": [step, { "inval": "b" }] } }))
    };
    finds(&after(json!({ "work": "1us" })), "uninitialised_barrier", &["before `inval`"]);
    is_clean(&after(wait(0)));
}

#[test]
fn a_slot_that_is_given_back_too_soon_runs_but_does_not_check() {
    tickmesh("run faults/slot-overwritten").exits(0);
    tickmesh("check faults/slot-overwritten").exits(1).says(&[
        "slot_overwritten",
        "`producer`",
        "`consumer`",
    ]);
    tickmesh("check faults/slot-overwritten -p repaired=true").exits(0);
}
