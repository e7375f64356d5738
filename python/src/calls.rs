//! Each of the library's calls, with its options taken from keyword arguments.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickmesh::{
    BenchOptions, CalibrateOptions, CheckOptions, CompareOptions, Control, Dump, FileFormat, ImportOptions,
    ListOptions, MeasureOptions, MergeOptions, Policies, ProbeOptions, RunOptions, Setup, Shard, ShowOptions,
    SizeRingsOptions, SweepOptions, ValidateOptions, WhatIfOptions,
};

use crate::answer::Answer;
use crate::error::{bad_input, raised};
use crate::options::{Options, choose};
use crate::policy::{self, OwnPolicy};
use crate::worker::Call;
use crate::workload::Workload;

type Work = Box<dyn FnOnce(&[tickmesh::Workload]) -> tickmesh::Result<Answer> + Send>;

/// Makes the call that is named, with the user's own `policies` among those that it can name.
#[pyfunction]
pub(crate) fn call(
    name: &str,
    workloads: Vec<PyRef<Workload>>,
    options: Bound<PyDict>,
    policies: Vec<OwnPolicy>,
) -> PyResult<Answer> {
    let (py, call, given) = (options.py(), Call::default(), Options(options));
    let is_serial = policies.iter().any(|policy| policy.is_class);
    let policies = policy::register(policies, &call);
    let setup = given.setup(Setup::default().policies(policies.clone()).control(&call.control))?;
    let work = prepare(name, &given, setup, policies, &call.control)?;
    let workloads: Vec<_> = workloads.iter().map(|workload| workload.0.clone()).collect();
    call.run(py, is_serial, move || work(&workloads))
}

/// Makes an options value from its default. Its other fields keep theirs.
macro_rules! options {
    ($kind:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut options = $kind::default();
        $(options.$field = $value;)*
        options
    }};
}

fn prepare(
    name: &str,
    given: &Options,
    setup: Setup,
    policies: Policies,
    control: &Control,
) -> PyResult<Work> {
    let outputs: Vec<PathBuf> = given.list("outputs")?;
    Ok(match name {
        "run" => {
            let dumps: Vec<String> = given.list("dump")?;
            let options = options!(RunOptions {
                setup: setup,
                seed: given.get("seed")?,
                runs: given.get("runs")?,
                trace: given.get("trace")?,
                explain: given.get("explain")?,
                brief: given.get("brief")?,
                what_if: given.get("what_if")?,
                vary_costs: given.vary_costs()?,
                dumps: dumps.iter().map(|tensor| Dump::new(tensor, None)).collect(),
                outputs: outputs,
            });
            Box::new(move |workloads| tickmesh::run(&workloads[0], &options).map(Answer::from))
        }
        "check" => {
            let options = options!(CheckOptions { setup: setup });
            Box::new(move |workloads| {
                tickmesh::check(&workloads[0], &options).map(|check| Answer::of(&check, check.failed()))
            })
        }
        "compare" => {
            let options = options!(CompareOptions {
                setup: setup,
                before: given.settings("before")?,
                after: given.settings("after")?,
                runs: given.get("runs")?,
                seed: given.get("seed")?,
                unpaired: given.get("unpaired")?,
                metric: given.metric()?,
                threshold_percent: given.get("threshold_percent")?,
                vary_costs: given.vary_costs()?,
                trace: given.get("trace")?,
                outputs: outputs,
            });
            Box::new(move |workloads| tickmesh::compare(workloads, &options).map(Answer::from))
        }
        "what_if" => {
            let options = options!(WhatIfOptions {
                setup: setup,
                runs: given.get("runs")?,
                seed: given.get("seed")?,
                vary_costs: given.vary_costs()?,
                outputs: outputs,
            });
            Box::new(move |workloads| {
                tickmesh::what_if(workloads, &options).map(|found| Answer::of(&found, found.failed()))
            })
        }
        "bench" => {
            let suite: Option<PathBuf> = given.get("suite")?;
            let options = options!(BenchOptions {
                setup: setup,
                epoch: given.get("epoch")?,
                baseline: given.get("baseline")?,
                save: given.get("save")?,
                threshold_percent: given.get("threshold_percent")?,
                runs: given.get("runs")?,
                seed: given.get("seed")?,
                vary_costs: given.vary_costs()?,
                outputs: outputs,
            });
            Box::new(move |_| {
                tickmesh::bench(suite.as_deref(), &options).map(|bench| Answer::of(&bench, bench.failed()))
            })
        }
        "sweep" => {
            let shard: Option<String> = given.get("shard")?;
            let options = options!(SweepOptions {
                setup: setup,
                vary: given.axes()?,
                seed: given.get("seed")?,
                runs: given.get("runs")?,
                shard: shard.as_deref().map(Shard::parse).transpose().map_err(raised)?,
                outputs: outputs,
            });
            Box::new(move |workloads| tickmesh::sweep(&workloads[0], &options).map(Answer::from))
        }
        "merge" => {
            let (shards, options) = (given.list("shards")?, options!(MergeOptions { outputs: outputs }));
            Box::new(move |_| tickmesh::merge(&shards, &options).map(Answer::from))
        }
        "size_rings" => {
            let options = options!(SizeRingsOptions {
                setup: setup,
                tolerance_percent: given.get("tolerance_percent")?
            });
            Box::new(move |workloads| {
                tickmesh::size_rings(&workloads[0], &options).map(|sizes| Answer::of(&sizes, sizes.failed()))
            })
        }
        "calibrate" => {
            let output: PathBuf = given.get("output")?;
            let options = options!(CalibrateOptions {
                setup: setup,
                device: given.get::<Option<String>>("device")?.map(|_| given.device()).transpose()?,
                allow_cpu_simulator: given.get("allow_cpu_simulator")?,
            });
            Box::new(move |workloads| {
                tickmesh::calibrate(workloads, &output, &options).map(|fit| Answer::of(&fit, fit.failed()))
            })
        }
        "validate" => {
            let options =
                options!(ValidateOptions { setup: setup, runs: given.get("runs")?, outputs: outputs });
            Box::new(move |workloads| {
                tickmesh::validate(workloads, &options).map(|found| Answer::of(&found, found.failed()))
            })
        }
        "measure" => {
            let (device, timeout) = (given.device()?, given.parsed("timeout")?);
            let mut options =
                options!(MeasureOptions { setup: setup, runs: given.get("runs")?, outputs: outputs });
            options.timeout = timeout.unwrap_or(options.timeout);
            Box::new(move |workloads| {
                let found = tickmesh::measure(&workloads[0], device, &options)?;
                Ok(Answer::of(&found, found.failed()).with_trace(found.trace()))
            })
        }
        "probe" => {
            let (device, timeout) = (given.device()?, given.parsed("timeout")?);
            let mut options = options!(ProbeOptions {
                folder: given.get("output")?,
                only: given.list("only")?,
                runs: given.get("runs")?,
                control: control.clone(),
            });
            options.timeout = timeout.unwrap_or(options.timeout);
            Box::new(move |_| {
                tickmesh::probe(device, &options).map(|report| Answer::of(&report, report.failed()))
            })
        }
        "show" => {
            let options = options!(ShowOptions { explain: given.get("explain")?, outputs: outputs });
            Box::new(move |workloads| {
                let found = tickmesh::show(&workloads[0], &options)?;
                Ok(Answer::of(&found, found.failed()).with_trace(found.trace()))
            })
        }
        "import" => {
            let options = options!(ImportOptions { setup: setup, output: given.get("output")? });
            Box::new(move |workloads| tickmesh::import(&workloads[0], &options).map(Answer::from))
        }
        "list" => {
            let name: Option<String> = given.get("name")?;
            let options = options!(ListOptions { source: given.get("source")?, policies: policies });
            Box::new(move |_| {
                tickmesh::list(name.as_deref(), &options).map(|found| Answer::of(&found, false))
            })
        }
        _ => return Err(bad_input(name, "there is no such call")),
    })
}

/// The JSON Schema of a file format, as text.
#[pyfunction]
pub(crate) fn schema(format: &str) -> PyResult<String> {
    use FileFormat::{Baseline, Model, Scenario, Suite, Trace};
    let formats = [
        ("scenario", Scenario),
        ("model", Model),
        ("trace", Trace),
        ("suite", Suite),
        ("baseline", Baseline),
    ];
    Ok(tickmesh::schema(choose("format", format, &formats)?).to_string())
}
