use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const GB: u64 = 1_000_000_000;

/// A flow's start in nanoseconds, its resources, its cap in GB/s, and its bytes.
type Plan = (u64, Vec<usize>, Option<u64>, u64);

/// Each flow's end. Checks on the way that no resource is overdrawn and that no byte is lost.
fn ends(capacities: &[u64], plans: &[Plan]) -> Vec<Time> {
    let mut flows = Flows::default();
    let resources: Vec<_> = capacities.iter().map(|capacity| flows.resource(capacity * GB)).collect();
    let mut ends = vec![Time::NEVER; plans.len()];
    let mut starts: Vec<_> =
        plans.iter().enumerate().map(|(tag, plan)| (Time::from_ns(plan.0), tag)).collect();
    starts.sort_by(|a, b| b.cmp(a));
    loop {
        let now = flows.next_end().min(starts.last().map_or(Time::NEVER, |start| start.0));
        let mut drawn = vec![0; resources.len()];
        for class in &flows.classes {
            for &(at, times) in &class.crossings {
                drawn[at.0 as usize] += class.rate * class.flows.len() as u64 * u64::from(times);
            }
        }
        assert!(drawn.iter().zip(&resources).all(|(&drawn, &at)| drawn <= flows.capacity(at)));
        if now == Time::NEVER {
            break;
        }
        while let Some((_, tag)) = starts.pop_if(|start| start.0 == now) {
            let (_, path, cap, bytes) = &plans[tag];
            let path: Vec<_> = path.iter().map(|&at| resources[at]).collect();
            let route = flows.route(&path, cap.map(|cap| cap * GB));
            flows.start(now, route, *bytes, tag);
        }
        while let Some(tag) = flows.pop(now) {
            ends[tag] = now;
        }
    }
    for (index, &resource) in resources.iter().enumerate() {
        let sent = plans.iter().map(|plan| plan.3 * plan.1.iter().filter(|&&at| at == index).count() as u64);
        assert_eq!(flows.carried(resource), sent.sum::<u64>());
    }
    ends
}

/// The textbook method: every rate from scratch at every event, in floating point.
fn reference(capacities: &[u64], plans: &[Plan]) -> Vec<f64> {
    let mut left: Vec<f64> = plans.iter().map(|plan| plan.3 as f64).collect();
    let mut ends = vec![f64::NAN; plans.len()];
    let mut now = 0.0;
    while ends.iter().any(|end| end.is_nan()) {
        let live: Vec<usize> =
            (0..plans.len()).filter(|&f| ends[f].is_nan() && plans[f].0 as f64 <= now).collect();
        let mut rates = vec![0.0; plans.len()];
        let mut room: Vec<f64> = capacities.iter().map(|&capacity| capacity as f64).collect();
        let mut rising = live.clone();
        while !rising.is_empty() {
            let users =
                |at| rising.iter().flat_map(|&f| &plans[f].1).filter(|&&used| used == at).count() as f64;
            let headroom = |f: usize, rate: f64| plans[f].2.map_or(f64::MAX, |cap| cap as f64 - rate);
            let shares = (0..room.len()).filter(|&at| users(at) > 0.0).map(|at| room[at] / users(at));
            let step = shares.chain(rising.iter().map(|&f| headroom(f, rates[f]))).fold(f64::MAX, f64::min);
            (0..room.len()).for_each(|at| room[at] -= step * users(at));
            rising.iter().for_each(|&f| rates[f] += step);
            rising.retain(|&f| headroom(f, rates[f]) > 1e-9 && plans[f].1.iter().all(|&at| room[at] > 1e-9));
        }
        let starts = plans.iter().map(|plan| plan.0 as f64).filter(|&start| start > now);
        let next = starts.chain(live.iter().map(|&f| now + left[f] / rates[f])).fold(f64::MAX, f64::min);
        for f in live {
            left[f] -= rates[f] * (next - now);
            if left[f] < 1e-6 {
                ends[f] = next;
            }
        }
        now = next;
    }
    ends
}

#[test]
fn a_lone_flow_runs_at_its_cap_or_its_narrowest_resource() {
    let plans =
        [(0, vec![0, 1], None, 1000), (500, vec![0, 1], Some(2), 1000), (2000, vec![0, 0], None, 1000)];
    assert_eq!(ends(&[10, 5], &plans), [200, 1000, 2200].map(Time::from_ns));
}

#[test]
fn what_a_held_back_flow_leaves_goes_to_the_others() {
    // The first gets 2 GB/s of 10, so the others get 4 each, and the last one 8 when it is alone.
    let plans = [(0, vec![0, 1], None, 2000), (0, vec![0], None, 400), (0, vec![0], None, 1200)];
    assert_eq!(ends(&[10, 2], &plans), [1000, 100, 200].map(Time::from_ns));
}

#[test]
fn a_resource_with_room_to_spare_ties_no_flows_together() {
    let mut flows = Flows::default();
    let memory = flows.resource(1000 * GB);
    let links: Vec<_> = (0..50).map(|_| flows.resource(10 * GB)).collect();
    for &link in &links {
        let route = flows.route(&[memory, link], None);
        flows.start(Time::ZERO, route, 1 << 20, ());
    }
    let rival = flows.route(&[links[0]], None);
    flows.start(Time::from_ns(5), rival, 1 << 20, ());
    flows.next_end();
    assert_eq!(flows.classes.iter().filter(|class| class.since > Time::ZERO).count(), 2);
}

#[test]
fn flows_that_end_together_cost_the_rest_one_new_rate() {
    let mut flows = Flows::default();
    let shared = flows.resource(100 * GB);
    for bytes in [1000, 3000].repeat(50) {
        let own = flows.resource(10 * GB);
        let route = flows.route(&[shared, own], None);
        flows.start(Time::ZERO, route, bytes, ());
    }
    // A hundred flows get 1 GB/s each, and then the fifty long ones 2 GB/s for their last 2,000 bytes.
    assert_eq!(flows.next_end(), Time::from_ns(1000));
    assert_eq!(std::iter::from_fn(|| flows.pop(Time::from_ns(1000))).count(), 50);
    assert_eq!(flows.next_end(), Time::from_ns(2000));
    assert!(flows.grants <= 2 * 100, "{} grants", flows.grants);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn flows_end_when_the_textbook_method_says(
        capacities in prop::collection::vec(1..100u64, 5),
        plans in prop::collection::vec(
            (0..300u64, prop::collection::vec(0..5usize, 1..4), prop::option::of(1..40u64), 0..5000u64),
            1..20,
        ),
    ) {
        for (end, expected) in ends(&capacities, &plans).iter().zip(reference(&capacities, &plans)) {
            prop_assert!((end.ns() - expected).abs() < 0.05 + expected * 1e-4, "{end} against {expected} ns");
        }
    }
}
