//! Every long call reports its progress, and ends when it is cancelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tickmesh::{
    Axis, Context, Control, Error, ErrorKind, Graph, Policies, Policy, Ready, Request, Setup, Workload,
};

use super::{Stack, load, trace_of};
use crate::support::Sandbox;

/// A policy that cancels the call as one of its simulations starts.
struct Canceller {
    stack: Stack,
    control: Control,
    /// How many more simulations may start first. All of one call's simulations share this.
    spared: Arc<AtomicU64>,
}

impl Policy for Canceller {
    fn plan(&mut self, _: &Graph) {
        if self.spared.fetch_sub(1, SeqCst) == 0 {
            self.control.cancel();
        }
    }

    fn push(&mut self, task: Ready, context: &mut Context) {
        self.stack.push(task, context);
    }

    fn pop(&mut self, request: &Request, context: &mut Context) -> Option<Ready> {
        self.stack.pop(request, context)
    }
}

/// A set-up whose default policy cancels the call once `spared` simulations have started.
fn cancelling_after(spared: u64) -> Setup {
    let (control, spared) = (Control::default(), Arc::new(AtomicU64::new(spared)));
    let setup = Setup::default().control(&control);
    let make =
        move || Canceller { stack: Stack::default(), control: control.clone(), spared: spared.clone() };
    setup.policies(Policies::default().with("fifo", make))
}

/// The options of a call, with a set-up that cancels it during its first simulation.
macro_rules! cancelling {
    ($options:ident) => {{
        let mut options = tickmesh::$options::default();
        options.setup = cancelling_after(0);
        options
    }};
}

#[test]
fn every_call_that_simulates_ends_as_cancelled() {
    let (sandbox, workloads) = (Sandbox::new(), [load("vector-example")]);
    let recordings = [Workload::from(trace_of("vector-example"))];
    let mut sweep = cancelling!(SweepOptions);
    sweep.vary = vec![Axis::new("runtime.schedulers", [1, 2])];
    let errors = [
        tickmesh::run(&workloads[0], &cancelling!(RunOptions)).err(),
        tickmesh::run(&load("faults/scope-deadlock"), &cancelling!(RunOptions)).err(),
        tickmesh::check(&workloads[0], &cancelling!(CheckOptions)).err(),
        tickmesh::compare(&workloads, &cancelling!(CompareOptions)).err(),
        tickmesh::what_if(&workloads, &cancelling!(WhatIfOptions)).err(),
        tickmesh::bench(None, &cancelling!(BenchOptions)).err(),
        tickmesh::sweep(&workloads[0], &sweep).err(),
        tickmesh::size_rings(&workloads[0], &cancelling!(SizeRingsOptions)).err(),
        tickmesh::validate(&recordings, &cancelling!(ValidateOptions)).err(),
        tickmesh::calibrate(&recordings, &sandbox.path("m.json"), &cancelling!(CalibrateOptions)).err(),
    ];
    assert_eq!(errors.map(|error| error.as_ref().map(Error::kind)), [Some(ErrorKind::Cancelled); 10]);
    assert!(sandbox.names().is_empty());
}

#[test]
fn another_thread_follows_a_long_run_and_cancels_it() {
    const TASKS: u64 = 50_000_000;
    let (control, mut options) = (Control::default(), tickmesh::RunOptions::default());
    options.setup = Setup::default().param("tasks", &TASKS.to_string()).control(&control);
    let run = std::thread::spawn(move || tickmesh::run(&load("layered-dag"), &options));
    while control.progress().tasks == 0 && !run.is_finished() {
        std::thread::yield_now();
    }
    control.cancel();
    assert_eq!(run.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!((1..TASKS).contains(&control.progress().tasks));
}

#[test]
fn a_cancelled_sweep_keeps_its_finished_points_and_no_others() {
    let (sandbox, workload) = (Sandbox::new(), load("vector-example"));
    let mut options = tickmesh::SweepOptions::default();
    options.vary = vec![Axis::new("cores.clusters", 4..10)];
    options.outputs = vec![sandbox.path("out.csv")];
    // One thread takes the points in order. The third is too short to notice that it cancels the call.
    options.setup = cancelling_after(2);
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let error = one_thread.install(|| tickmesh::sweep(&workload, &options)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(sandbox.names().iter().eq(["out.csv.partial"]));

    options.setup = cancelling_after(u64::MAX);
    let resumed = tickmesh::sweep(&workload, &options).unwrap();
    assert!(resumed.to_string().starts_with("Resumed with 3 points done."), "{resumed}");
    assert_eq!(resumed.failed(), 0);
    assert!(sandbox.names().iter().eq(["out.csv"]));
    assert!(resumed.points().eq(tickmesh::sweep(&workload, &options).unwrap().points()));
}

#[test]
fn progress_counts_every_run_that_it_announces() {
    let (control, mut options) = (Control::default(), tickmesh::ValidateOptions::default());
    (options.setup, options.runs) = (Setup::default().control(&control), Some(4));
    tickmesh::validate(&[trace_of("vector-example").into()], &options).unwrap();
    // There is a run for each seed, and one with no noise.
    let progress = control.progress();
    // Eight more runs give the likely range.
    assert_eq!((progress.done, progress.total), (5 + 8, Some(5 + 8)));
    assert_eq!(progress.to_string(), "replaying, 13 of 13 done");
}
