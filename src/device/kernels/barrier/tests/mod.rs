//! `check` against an exhaustive search. `PIPELINES=100000 cargo test --lib barrier` is the long run.

mod generate;
mod search;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::formats::scenario::Scenario;
use crate::model::Model;
use crate::sim::{self, Options};
use crate::trace::Diagnostic;
use generate::Dice;
use search::{Op, Pipeline, Verdict};

fn step(op: Op, pipeline: &Pipeline) -> Value {
    let name = |barrier: usize| format!("b{barrier}");
    match op {
        Op::Wait { barrier, parity } => json!({ "wait": name(barrier), "parity": parity }),
        Op::Arrive { barrier, count, bytes: 0, no_complete } => {
            json!({ "arrive": name(barrier), "arrivals": count, "no_complete": no_complete })
        }
        Op::Arrive { barrier, bytes, .. } => json!({ "arrive": name(barrier), "bytes": bytes }),
        Op::Expect { barrier, bytes } => json!({ "expect_tx": name(barrier), "bytes": bytes }),
        Op::Load { barrier, slot } => {
            let source = format!("x[:{}]", pipeline.slots[slot] / 4);
            json!({ "tma": source, "to": format!("s{slot}"), "barrier": name(barrier) })
        }
        Op::Read(slot) => json!({ "work": "20ns", "in": format!("s{slot}") }),
        Op::Write(slot) => json!({ "work": "20ns", "out": format!("s{slot}") }),
        Op::Sync => json!({ "sync": "role" }),
    }
}

/// The pipeline as a scenario, with random pauses so that the one simulated schedule varies.
fn scenario(pipeline: &Pipeline, dice: &mut Dice) -> Value {
    let (mut roles, mut lanes) = (Map::new(), Vec::new());
    for (index, thread) in pipeline.threads.iter().enumerate() {
        let mut steps = vec![json!({ "work": "0ns" })];
        for &op in thread {
            if dice.below(4) == 0 {
                steps.push(json!({ "work": format!("{}ns", dice.below(2000)) }));
            }
            steps.push(step(op, pipeline));
        }
        match index.checked_sub(pipeline.first_consumer) {
            Some(lane) => lanes.push(json!({ "if": format!("lane == {lane}"), "do": steps })),
            None => drop(roles.insert(format!("r{index}"), json!({ "do": steps }))),
        }
    }
    if !lanes.is_empty() {
        roles.insert("consumer".to_owned(), json!({ "lanes": lanes.len(), "do": lanes }));
    }
    let barrier = |(index, arrivals)| (format!("b{index}"), json!({ "arrivals": arrivals }));
    let buffer = |(index, bytes)| (format!("s{index}"), json!({ "shape": [bytes / 4], "dtype": "f32" }));
    let barriers: Map<_, _> = pipeline.barriers.iter().enumerate().map(barrier).collect();
    let buffers: Map<_, _> = pipeline.slots.iter().enumerate().map(buffer).collect();
    json!({
        "version": 1,
        "model": "h100",
        "tensors": { "x": { "shape": [64], "dtype": "f32" } },
        "kernels": { "k": { "on": "sm", "buffers": buffers, "barriers": barriers, "roles": roles } },
        "program": [{ "submit": "k", "in": "x" }],
    })
}

fn diagnostics(scenario: &Value, model: &Model, check: bool) -> Vec<Diagnostic> {
    let program = Scenario::parse("s.json", &scenario.to_string()).unwrap().compile(model).unwrap();
    sim::run(&program, model, &Options { check, ..Options::default() }).unwrap().diagnostics
}

#[test]
fn check_agrees_with_a_search_of_every_interleaving() {
    let cases = std::env::var("PIPELINES").map_or(300, |cases| cases.parse().unwrap());
    let (model, mut tally) = (Model::load("h100").unwrap(), BTreeMap::new());
    for seed in 0..cases {
        let dice = &mut Dice::new(seed);
        let (is_ring, is_short) = (seed % 3 == 0, dice.below(6) == 0);
        let mut pipeline = if is_ring { generate::ring(dice, is_short) } else { generate::free_form(dice) };
        let bugs = [0, 0, 1, 1, 2][dice.below(if is_ring { 5 } else { 3 })];
        (0..bugs).for_each(|_| generate::inject_bug(&mut pipeline, dice));
        let (verdict, scenario) = (search::verdict(&pipeline), scenario(&pipeline, dice));
        if is_ring && !is_short && bugs == 0 {
            assert_eq!(verdict, Verdict::Clean, "seed {seed}: the reference rejects {pipeline:?}");
        }
        let found = diagnostics(&scenario, &model, true);
        let context = || format!("seed {seed}: {verdict:?}, and {found:#?} in {pipeline:?}");
        assert_eq!(found.is_empty(), verdict == Verdict::Clean, "{}", context());
        *tally.entry((is_ring, verdict)).or_insert(0) += 1;

        let syncs = |thread: &Vec<Op>| thread.iter().filter(|&&op| op == Op::Sync).count();
        let syncs: Vec<_> = pipeline.threads[pipeline.first_consumer..].iter().map(syncs).collect();
        if syncs.iter().all(|&count| count == syncs[0]) {
            let blames_syncs = |found: &Diagnostic| found.to_string().contains("same number of `sync`");
            assert!(!found.iter().any(blames_syncs), "{}", context());
        }
        if verdict == Verdict::Clean {
            assert_eq!(diagnostics(&scenario, &model, false), [], "seed {seed}");
        }
    }
    println!("by whether it is a ring: {tally:?}");
    for is_ring in [true, false] {
        for verdict in [Verdict::Clean, Verdict::Hang, Verdict::Race, Verdict::Undefined] {
            assert!(tally.contains_key(&(is_ring, verdict)), "no {verdict:?} in {tally:?}");
        }
    }
}
