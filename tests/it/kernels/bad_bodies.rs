//! A mistake in a body gives exit 2, its place and its cause.

use serde_json::{Value, json};

use super::{aiv, sm};
use crate::support::with_scenario;

#[track_caller]
fn is_refused(scenario: &Value, place: &str, cause: &str) {
    for verb in ["run", "check"] {
        let place = format!("(kernels.k{place})");
        with_scenario(scenario, &format!("{verb} s.json")).exits(2).says(&["s.json:", &place, cause]);
    }
}

#[test]
fn a_mistake_in_a_step_is_named_with_its_place() {
    for (step, place, cause) in [
        (json!({ "cpoy": "x" }), ".cpoy", "did you mean `copy`?"),
        (json!({ "copy": "x[0]" }), "", "needs `to`"),
        (json!({ "copy": "x[0]", "to": "tlie[0]" }), ".to", "did you mean `tile`?"),
        (json!({ "copy": "x[64]", "to": "tile[0]" }), ".copy", "index 64 is out of range"),
        (json!({ "copy": "x[0]", "to": "tile[2]" }), ".to", "index 2 is out of range"),
        (json!({ "copy": "x[0]", "to": "tile" }), "", "has 512 elements, and the destination 1024"),
        (json!({ "copy": "tile[0]", "to": "x[0]" }), ".to", "passes as `in`"),
        (json!({ "copy": "x", "to": "y" }), "", "no path from `gm` to `gm`"),
        (json!({ "copy": "x[0]", "to": "tile[0]", "parity": 1 }), ".parity", "does not go with `copy`"),
        (json!({ "tma": "x[0]", "to": "tile[0]" }), "", "needs `memory.tma`"),
        (json!({ "vector": "add", "in": "tile[0]", "out": "tile[1]" }), "", "two regions `in`"),
        (json!({ "vector": "exp", "in": "x[0]", "out": "tile[1]" }), ".in", "is a tensor"),
        (json!({ "vector": "exp", "in": "tile", "out": "tile[1]" }), "", "they must have as many"),
        (json!({ "matmul": ["tile", "tile"], "out": "tile" }), ".matmul", "must be in `l0a`"),
        (json!({ "work": 5 }), ".work", "give it a unit"),
        (json!({ "work": "1us / block" }), ".work", "division by zero"),
        (json!({ "wait_flag": "laoded" }), ".wait_flag", "did you mean `loaded`?"),
        (json!({ "set_flag": "loaded[0]" }), ".set_flag", "takes no index"),
        (json!({ "pipe_barrier": "mte4" }), ".pipe_barrier", "unknown pipe"),
        (json!({ "pop": "f", "to": "tile" }), ".pop", "unknown FIFO"),
    ] {
        is_refused(&aiv(json!([step])), &format!(".body[0]{place}"), cause);
    }
    for (step, place, cause) in [
        (json!({ "wait": "b[0]" }), "", "either `parity` or `token`"),
        (json!({ "wait": "b[0]", "parity": 2 }), ".parity", "from 0 to 1"),
        (json!({ "wait": "b[0]", "parity": 0, "else": [] }), "", "only with a `timeout`"),
        (json!({ "arrive": "b" }), ".arrive", "takes one index"),
        (json!({ "arrive": "b[2]" }), ".arrive", "from 0 to 1, and is 2"),
        (json!({ "tma": "x[0]", "to": "tile[0]" }), "", "needs `barrier`"),
        (json!({ "tma": "tile[0]", "to": "y[0]", "barrier": "b[0]" }), "", "use `commit`"),
        (json!({ "wait_group": -1 }), ".wait_group", "must be from 0"),
    ] {
        is_refused(
            &sm(json!({ "stages": 2, "arrivals": 1 }), json!([step])),
            &format!(".body[0]{place}"),
            cause,
        );
    }
}

#[test]
fn a_mistake_in_a_declaration_is_named_with_its_place() {
    let buffer = |key: &str, value: Value| json!({ "t": { "shape": [8], "dtype": "f32", key: value } });
    for (key, value, place, cause) in [
        ("buffers", buffer("stages", json!(0)), ".buffers.t.stages", "from 1 to 4096"),
        ("buffers", buffer("swizzle", json!(48)), ".buffers.t.swizzle", "32, 64 or 128"),
        ("buffers", buffer("in", json!("shared")), ".buffers.t", "needs `local.shared`"),
        ("barriers", json!({ "b": { "arrivals": 0 } }), ".barriers.b.arrivals", "from 1"),
        ("fifos", json!({ "f": { "shape": [8], "dtype": "f32" } }), ".fifos.f", "needs a `mix` kernel"),
        (
            "barriers",
            json!({ "a": { "stages": 4096 }, "b": { "stages": 4096 }, "c": {} }),
            "",
            "at most 8192",
        ),
        ("roles", json!({ "r": { "do": [] } }), "", "not both"),
        ("on", json!("mix"), "", "needs `roles`"),
        ("like", json!("j"), ".like", "unknown kernel `j`"),
        ("like", json!("k"), ".like", "takes the place of a body"),
    ] {
        let mut scenario = aiv(json!([]));
        scenario["kernels"]["k"][key] = value;
        is_refused(&scenario, place, cause);
    }
}

#[test]
fn a_huge_loop_is_refused_before_it_runs() {
    let repeat = |count: &str, step: Value| json!({ "for": "i", "to": count, "do": [step] });
    let work = json!({ "work": "1ns" });
    is_refused(&aiv(json!([repeat("1e12", work.clone())])), ".body[0].to", "1,000,000,000,000 times");
    let nest = json!({ "for": "j", "to": "1e4", "do": [repeat("1e4", work.clone())] });
    is_refused(&aiv(json!([nest])), ".body[0].do[0].to", "100,000,000 times");
    let mut wide = aiv(json!([repeat("1e5", work)]));
    wide["program"][0]["blocks"] = 1000.into();
    is_refused(&wide, ".body[0].to", "100,000,000 times");
}

#[test]
fn a_loop_that_never_waits_is_refused_before_it_fills_the_memory() {
    let forever = |step: Value| json!([{ "for": "i", "to": "1e7", "do": [step] }]);
    is_refused(&aiv(forever(json!({ "set_flag": "loaded" }))), ".body[0].do[0]", "no wait has taken");
    let load = json!({ "copy": "x[0]", "to": "tile[0]", "counter": "vmcnt" });
    is_refused(&sm(json!({}), forever(load)), ".body[0].do[0]", "copies in flight");
}
