//! What the first release exported keeps its signature. Most of this is checked by compiling it.

use std::fmt::{Debug, Display};
use std::process::ExitCode;

use tickmesh::{
    Context, Diagnostic, Error, Graph, Model, Policies, Policy, Prediction, Ready, Request, Result,
};
use tickmesh::{RunOptions, Scenario, Setup, Shape, Simulation, Time};

use super::Stack;

#[test]
fn the_released_signatures_stand() {
    let _: fn(&str) -> Result<Scenario> = Scenario::load;
    let _: fn(&str, &str) -> Result<Scenario> = Scenario::parse;
    let _: fn(Scenario, &str, &str) -> Scenario = Scenario::param;
    let _: fn(&Scenario) -> &str = Scenario::name;
    let _: fn(&Scenario) -> Result<Model> = Scenario::model;
    let _: fn(&str) -> Result<Model> = Model::load;
    let _: fn(&Model, &str, &str) -> Result<Model> = Model::set;
    let _: fn(&Model) -> &str = Model::name;
    let _: fn(&Scenario, &Model) -> Result<Simulation> = Simulation::new;
    let _: fn(Simulation, Policies) -> Simulation = Simulation::with_policies;
    let _: fn(&Simulation) -> Result<Prediction> = Simulation::run;
    let _: fn(&Simulation, u64) -> Result<Prediction> = Simulation::run_seeded;
    let _: [fn(&Prediction) -> Time; 2] = [Prediction::latency, Prediction::makespan];
    let _: [fn(&Prediction) -> u64; 2] = [Prediction::tasks, Prediction::digest];
    let _: fn(&Prediction) -> &[Diagnostic] = Prediction::diagnostics;
    let _: [fn(&Diagnostic) -> &str; 2] = [Diagnostic::kind, Diagnostic::message];
    let _: fn(&Diagnostic) -> bool = Diagnostic::is_error;
    let _: [fn(u64) -> Time; 3] = [Time::from_ps, Time::from_ns, Time::from_us];
    let _: [fn(Time) -> f64; 2] = [Time::ns, Time::us];
    let _: fn(Time) -> u64 = Time::ps;
    let _: fn(Policies, &str, fn() -> Stack) -> Policies = Policies::with;
    let _: fn(&mut Stack, &Graph) = Stack::plan;
    let _: fn(&mut Stack, &Ready, &[u32], &mut Context) -> usize = Stack::place;
    let _: fn(&Stack) -> bool = Stack::migrates;
    let _: fn(&Ready) -> u32 = Ready::order;
    let _: fn(&Ready) -> Shape = Ready::shape;
    let _: fn(&Ready) -> Time = Ready::time;
    let _: fn(&Request, &Ready) -> bool = Request::accepts;
    let _: fn() -> ExitCode = tickmesh::cli::main;
    let _: fn(&Policies) -> ExitCode = tickmesh::cli::main_with;

    fn is_shared<T: Debug + Send + Sync>() {}
    fn is_value<T: Clone + Debug + Send + Sync>() {}
    fn is_error<T: std::error::Error + Display + Clone + Eq + Send + Sync>() {}
    is_shared::<Simulation>();
    is_value::<(Prediction, Scenario, Model, Policies, Diagnostic, Time, Shape)>();
    is_error::<Error>();
}

#[test]
fn a_simulation_predicts_what_a_run_does() {
    let scenario = Scenario::load("tiled-matmul").unwrap().param("groups", "2");
    let model = scenario.model().unwrap().set("runtime.schedulers", "2").unwrap();
    let simulated = Simulation::new(&scenario, &model).unwrap().run_seeded(7).unwrap();

    let mut options = RunOptions::default();
    (options.setup, options.seed) = (Setup::default().set("runtime.schedulers", "2"), Some(7));
    let run = tickmesh::run(&scenario.into(), &options).unwrap();
    assert_eq!((simulated.digest(), simulated.latency()), (run.digest(), run.latency()));
    // Only the run has made the further runs that give a range.
    assert!(simulated.latency_range_ns().is_none() && run.latency_range_ns().is_some());
}
