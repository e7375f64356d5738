use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::Value;

use crate::engine::Time;
use crate::report::fixtures::{HOSTILE, chain, us};
use crate::trace::{Interval, Phase, PhaseKind, RingLevel, RingSample, Trace, Transfer};

fn events(trace: &Trace, phase: &str) -> Vec<Value> {
    let mut bytes = Vec::new();
    super::write(trace, &mut bytes).unwrap();
    let file: Value = serde_json::from_slice(&bytes).unwrap();
    file["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).cloned().collect()
}

fn nanos(event: &Value, key: &str) -> u64 {
    (event[key].as_f64().unwrap() * 1e3).round() as u64
}

fn track(event: &Value) -> (u64, u64) {
    (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap())
}

/// What Perfetto needs if it is to keep every slice and attach every arrow.
fn assert_well_formed(trace: &Trace) {
    let mut tracks: BTreeMap<_, Vec<(u64, u64)>> = BTreeMap::new();
    for slice in events(trace, "X") {
        let start = nanos(&slice, "ts");
        tracks.entry(track(&slice)).or_default().push((start, start + nanos(&slice, "dur")));
    }
    for slices in tracks.values() {
        for (a, b) in slices.iter().flat_map(|a| slices.iter().map(move |b| (a, b))) {
            assert!(!(a.0 < b.0 && b.0 < a.1 && a.1 < b.1), "{a:?} partly overlaps {b:?}");
        }
    }
    for (from, to) in events(trace, "s").iter().zip(&events(trace, "f")) {
        assert!(from["id"] == to["id"] && nanos(from, "ts") <= nanos(to, "ts"));
        for end in [from, to] {
            assert!(tracks[&track(end)].iter().any(|slice| (slice.0..=slice.1).contains(&nanos(end, "ts"))));
        }
    }
}

/// https://github.com/hw-native-sys/simpler/pull/557
#[test]
fn a_running_and_a_pending_task_get_a_track_each() {
    let mut trace = chain(&["a", "b", "c"]);
    for (row, held) in trace.rows.iter_mut().zip([us(1, 11), us(5, 21), us(15, 31)]) {
        (row.dispatch, row.finish) = (Some(held.start), Some(held.end));
    }
    assert_well_formed(&trace);
    let slots: Vec<_> =
        events(&trace, "X").iter().filter(|slice| slice["cat"] == "slot").map(track).collect();
    assert!(slots.len() == 3 && slots[0] != slots[1] && slots[0] == slots[2]);
    assert_eq!(events(&trace, "s").len(), 2);
}

#[test]
fn a_stall_nests_in_its_submit() {
    let mut trace = chain(&["a"]);
    let Interval { start, end } = us(0, 1);
    trace.simpler.phases.push(Phase {
        rank: 0,
        thread: None,
        kind: PhaseKind::HeapStall,
        start,
        end,
        count: 2,
    });
    let slices = events(&trace, "X");
    assert_eq!([&slices[0]["cat"], &slices[1]["name"]], ["submit", "heap full"]);
    assert_eq!(track(&slices[0]), track(&slices[1]));
}

#[test]
fn arrows_pass_through_a_dummy_and_follow_transfers() {
    let mut trace = chain(&["a", "dummy", "c"]);
    trace.rows.remove(1);
    trace.layout.ranks = 2;
    trace.labels.push("put".to_owned());
    let Interval { start, end } = us(10, 14);
    trace.transfers.push(Transfer {
        label: 0,
        task: Some(0),
        from_rank: 0,
        to_rank: 1,
        bytes: 8,
        start,
        end,
    });
    assert_well_formed(&trace);
    let times = |phase| events(&trace, phase).iter().map(|end| nanos(end, "ts")).collect::<Vec<_>>();
    assert_eq!((times("s"), times("f")), (vec![6000, 12_000], vec![26_000, 14_000]));
}

#[test]
fn counters_follow_rings_and_busy_cores() {
    let mut trace = chain(&["a"]);
    let level = RingLevel { tasks: 3, heap: 4096, deps: 1 };
    trace.simpler.ring_samples.push(RingSample { at: Time::from_us(1), rank: 0, ring: 2, level });
    let found: Vec<_> =
        events(&trace, "C").iter().map(|it| format!("{} {} {}", it["ts"], it["name"], it["args"])).collect();
    let ring = r#"1.0 "ring 2" {"tasks":3,"heap bytes":4096,"dependencies":1}"#;
    assert_eq!(found, [ring, r#"2.0 "AIC" {"busy":1}"#, r#"10.0 "AIC" {"busy":0}"#]);
}

#[test]
fn names_stay_text() {
    let names = [HOSTILE, "a\n\u{0}\\"];
    let slices = events(&chain(&names), "X");
    assert!(names.iter().all(|name| slices.iter().any(|slice| slice["name"] == *name)));
    assert!(events(&Trace::default(), "X").is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(14), ..ProptestConfig::default() })]

    #[test]
    fn any_overlaps_give_slices_that_nest_and_arrows_that_run_forward(
        spans in prop::collection::vec((0..20_000_u64, 0..8_000_u64, any::<bool>()), 1..12),
    ) {
        let mut trace = chain(&vec!["a"; spans.len()]);
        for (row, &(start, length, nested)) in trace.rows.iter_mut().zip(&spans) {
            (row.start, row.end) = (Time(start), Time(start + length));
            let kind = if nested { PhaseKind::Resolve } else { PhaseKind::Complete };
            trace.simpler.phases.push(Phase { rank: 0, thread: Some(0), kind, start: row.start, end: row.end, count: 1 });
        }
        assert_well_formed(&trace);
        prop_assert_eq!(events(&trace, "X").len(), 3 * spans.len());
    }
}
