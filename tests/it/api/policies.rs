//! A caller's own policy reaches the calls that replay recordings.

use tickmesh::{CalibrateOptions, Policies, Setup, Time, ValidateOptions, Workload};

use super::{Stack, trace_of};
use crate::support::Sandbox;

/// Far more than the whole recorded run takes.
const COST: Time = Time::from_us(1000);

/// A set-up that knows the policy `mine`, which pays `cost` for each task.
fn with_mine(cost: Time) -> Setup {
    Setup::default().policies(Policies::default().with("mine", move || Stack { cost, ..Stack::default() }))
}

#[test]
fn validation_runs_the_policy() {
    let recordings = [Workload::from(trace_of("vector-example"))];
    let predicted = |cost| {
        let mut options = ValidateOptions::default();
        (options.setup, options.runs) = (with_mine(cost).policy("mine"), Some(1));
        tickmesh::validate(&recordings, &options).unwrap().cases()[0].predicted_ns.unwrap()
    };
    // Some task waits for another, so at least one payment lies between the first start and the last end.
    assert!(predicted(Time::ZERO) < COST.ns() && predicted(COST) > COST.ns());
}

#[test]
fn calibration_runs_the_policy() {
    let (sandbox, recordings) = (Sandbox::new(), [Workload::from(trace_of("vector-example"))]);
    sandbox.write("base.json", r#"{ "version": 1, "extends": "a2a3", "runtime": { "policy": "mine" } }"#);
    let predicted = |cost| {
        let mut options = CalibrateOptions::default();
        options.setup = with_mine(cost).model(sandbox.path("base.json").to_str().unwrap());
        let calibration = tickmesh::calibrate(&recordings, &sandbox.path("fitted.json"), &options).unwrap();
        assert_eq!((calibration.base(), calibration.model().name()), ("base", "fitted"));
        calibration.cases()[0].noiseless_ns.unwrap()
    };
    assert!(predicted(Time::ZERO) < COST.ns() && predicted(COST) > COST.ns());
}
