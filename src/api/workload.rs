//! Anything that can be run, checked or replayed.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::setup::Setup;
use super::trace::Trace;
use crate::analysis::study::{Experiment, RecordedGraph};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::formats::nccl_tests::{self, Log};
use crate::formats::scenario::{self, Scenario};
use crate::formats::times::KernelTimes;
use crate::formats::waitcnt::Schedule;
use crate::formats::{WorkloadSource, capture, chakra, kineto};
use crate::io::Document;
use crate::workload::TaskGraph;
use crate::{model, trace};

const LOGS_ALONE: &str = "this is an nccl-tests log. Only `validate` and `calibrate` take those, and with nothing else beside them";
const NO_INSTANTS: &str = "a Chakra trace does not say when its nodes ran, so it holds no measured run to check, fit \
                           or import. `tickmesh run` predicts one, and PyTorch's profiler records one";

/// A scenario, a built graph, a recording, a graph with no timings or a wait-count schedule. A clone is cheap.
///
/// A recording is a capture or a trace. A call that simulates one replays it blind. A graph with no
/// timings is simpler's `deps.json` by itself, and [`Setup::times`] gives its kernels their times.
#[derive(Clone)]
pub struct Workload {
    /// The name or path that it was loaded by, or else its own name.
    given_as: String,
    contents: Contents,
    epoch: Option<u64>,
}

#[derive(Clone)]
enum Contents {
    Program(WorkloadSource),
    /// Every run that a capture or a trace holds, or every launch of a graph with no timings. There is at least one.
    Recording(Vec<Arc<trace::Trace>>),
    Schedule(Arc<Schedule>),
    Log(Arc<Log>),
    Chakra(TaskGraph),
}

impl Workload {
    /// Loads a built-in scenario by its name, or any kind of workload by its path. `-` reads a
    /// scenario from standard input.
    pub fn load(name_or_path: &str) -> Result<Workload> {
        let path = Path::new(name_or_path);
        if !is_built_in(name_or_path) {
            if let Some(workload) = Workload::from_gpu_tools(path)? {
                return Ok(workload);
            }
            let is_trace = trace::Trace::is_file_name(path);
            if !is_trace && let Some(schedule) = Schedule::open(path)? {
                return Ok(Workload::new(name_or_path, Contents::Schedule(Arc::new(schedule))));
            }
            if is_trace || capture::is_capture(path) {
                return Workload::load_recording(path);
            }
        }
        Ok(Workload::new(name_or_path, Contents::Program(Scenario::load(name_or_path)?.into())))
    }

    /// Reads a scenario or a wait-count schedule from JSON text. Messages call it `name`.
    pub fn parse(name: &str, json: &str) -> Result<Workload> {
        match Schedule::recognise(Document::new(name, json))? {
            Some(schedule) => Ok(Workload::new(name, Contents::Schedule(Arc::new(schedule)))),
            None => Scenario::parse(name, json).map(Workload::from),
        }
    }

    /// Loads several workloads. A name that is repeated is read only once, as a pipe must be.
    pub fn load_all(names_or_paths: &[String]) -> Result<Vec<Workload>> {
        let mut loader = Loader::default();
        names_or_paths.iter().map(|name| loader.load(name)).collect()
    }

    /// Loads a capture, a PyTorch profiler trace, a Chakra trace, a `.trace` file, a graph with no timings or an
    /// nccl-tests log. It refuses any other kind of workload.
    pub fn load_recording(path: &Path) -> Result<Workload> {
        if let Some(workload) = Workload::from_gpu_tools(path)? {
            return Ok(workload);
        }
        let metadata = path.metadata().map_err(|cause| Error::io(path.display(), cause))?;
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(Error::new(
                path.display(),
                "a recording is not read from a pipe; give its path, gzipped or not",
            ));
        }
        let is_trace = metadata.is_file() && trace::Trace::is_file_name(path);
        let runs = if is_trace { vec![trace::Trace::read(path)?] } else { capture::load(path)? };
        Ok(Workload::of_runs(path, runs))
    }

    /// Chooses which run of a capture is shown, imported or replayed. Runs count from 1, which is the
    /// default. Validation, calibration and a comparison of recordings take every run regardless.
    pub fn epoch(self, epoch: u64) -> Workload {
        Workload { epoch: Some(epoch), ..self }
    }

    /// The name that results give it.
    pub fn name(&self) -> &str {
        match &self.contents {
            Contents::Program(source) => source.name(),
            Contents::Recording(runs) => &runs[0].name,
            Contents::Schedule(schedule) => schedule.name(),
            Contents::Log(log) => &log.tests[0].file,
            Contents::Chakra(graph) => graph.name(),
        }
    }

    fn new(given_as: &str, contents: Contents) -> Workload {
        Workload { given_as: given_as.to_owned(), contents, epoch: None }
    }

    fn of_runs(path: &Path, runs: Vec<trace::Trace>) -> Workload {
        Workload::new(&path.to_string_lossy(), Contents::Recording(runs.into_iter().map(Arc::new).collect()))
    }

    /// Reads what PyTorch's profiler, Chakra or nccl-tests wrote. It gives nothing if `path` is something else.
    fn from_gpu_tools(path: &Path) -> Result<Option<Workload>> {
        let named = |contents| Workload::new(&path.to_string_lossy(), contents);
        if let Some(mut runs) = kineto::load(path)? {
            if path.is_dir() && chakra::is_trace(path) {
                let note =
                    "the folder holds a Chakra trace too; to read that instead, give one of its `.et` files";
                runs.iter_mut().for_each(|run| run.notes.push(note.to_owned()));
            }
            return Ok(Some(Workload::of_runs(path, runs)));
        } else if let Some(graph) = chakra::load(path)? {
            return Ok(Some(named(Contents::Chakra(graph))));
        }
        Ok(nccl_tests::open(path)?.map(|log| named(Contents::Log(Arc::new(log)))))
    }

    pub(super) fn log(&self) -> Option<&Log> {
        match &self.contents {
            Contents::Log(log) => Some(log),
            _ => None,
        }
    }

    fn of_source(source: WorkloadSource) -> Workload {
        Workload { given_as: source.name().to_owned(), contents: Contents::Program(source), epoch: None }
    }

    pub(super) fn given_as(&self) -> &str {
        &self.given_as
    }

    pub(super) fn schedule(&self) -> Option<&Schedule> {
        match &self.contents {
            Contents::Schedule(schedule) => Some(schedule),
            _ => None,
        }
    }

    pub(super) fn is_chakra(&self) -> bool {
        matches!(self.contents, Contents::Chakra(_))
    }

    pub(super) fn is_recording(&self) -> bool {
        self.recorded_runs().is_ok()
    }

    /// Every run of a recording. Any other workload is refused.
    pub(super) fn recorded_runs(&self) -> Result<&[Arc<trace::Trace>]> {
        let runs = self.recorded_graphs()?;
        if runs[0].origin.is_untimed {
            let cause = "its deps.json is a task graph with no timing records beside it, so it holds no run. `tickmesh run` \
                         predicts one, and simpler's `--enable-chip-swimlane` records one";
            return Err(Error::new(&self.given_as, cause));
        }
        Ok(runs)
    }

    fn recorded_graphs(&self) -> Result<&[Arc<trace::Trace>]> {
        match &self.contents {
            Contents::Recording(runs) => Ok(runs),
            Contents::Log(_) => Err(Error::new(&self.given_as, LOGS_ALONE)),
            Contents::Chakra(_) => Err(Error::new(&self.given_as, NO_INSTANTS)),
            _ => Err(Error::new(&self.given_as, "expected a capture or a trace; `run` makes a trace of it")),
        }
    }

    /// The chosen run of a recording, with a note if there are others that the user may not know of.
    pub(super) fn recorded_run(&self) -> Result<Arc<trace::Trace>> {
        self.recorded_runs()?;
        self.recorded_graph()
    }

    /// The same, where a graph with no timings will do.
    pub(super) fn recorded_graph(&self) -> Result<Arc<trace::Trace>> {
        let runs = self.recorded_graphs()?;
        let count = counted(runs.len() as u64, "run");
        let chosen = self.epoch.unwrap_or(1).checked_sub(1).and_then(|index| runs.get(index as usize));
        let mut run = chosen
            .cloned()
            .ok_or_else(|| Error::new("--epoch", format!("{} holds {count}", self.given_as)))?;
        if runs.len() > 1 && self.epoch.is_none() {
            Arc::make_mut(&mut run)
                .notes
                .push(format!("this is the first of {count}; `--epoch` chooses another"));
        }
        Ok(run)
    }

    /// What is to be simulated, with the set-up's parameters. For a replay it also gives the recorded run.
    pub(super) fn source(&self, setup: &Setup) -> Result<(WorkloadSource, Option<Arc<trace::Trace>>)> {
        let (mut source, recorded) = match &self.contents {
            Contents::Program(source) => (source.clone(), None),
            Contents::Recording(_) => {
                let recorded = self.recorded_graph()?;
                let is_serial = setup.chosen_model()?.is_some_and(|model| model.is_measured_as_serial());
                let source = WorkloadSource::timed(Arc::clone(&recorded), setup.times.clone(), is_serial)?;
                (source, Some(recorded).filter(|run| !run.origin.is_untimed))
            }
            Contents::Chakra(graph) if graph.streams().job.is_none() && !setup.params.is_empty() => {
                let cause = "a Chakra trace with no recorded communication has a rank for each file, and no parameter";
                return Err(Error::new(&self.given_as, cause));
            }
            Contents::Chakra(graph) => (graph.clone().into(), None),
            Contents::Log(_) => return Err(Error::new(&self.given_as, LOGS_ALONE)),
            Contents::Schedule(_) => {
                return Err(Error::new(&self.given_as, "only `run` and `check` take a wait-count schedule"));
            }
        };
        for (name, value) in &setup.params {
            source = source.param(name, value);
        }
        Ok((source, recorded))
    }

    /// Joins this workload to the set-up. For a replay it also gives the recorded run.
    pub(super) fn experiment_and_recording(
        &self,
        setup: &Setup,
    ) -> Result<(Experiment, Option<Arc<trace::Trace>>)> {
        let (source, recorded) = self.source(setup)?;
        // A recording has been built with its times already.
        let times = KernelTimes::read(if source.recording().is_none() { &setup.times } else { &[] })?;
        let experiment = Experiment {
            times: Arc::new(times),
            replay: source.recording().map(|recording| RecordedGraph::of(&recording.trace)),
            source,
            model: setup.chosen_model()?,
            overrides: setup.overrides(),
            runner: setup.runner.clone(),
        };
        Ok((experiment, recorded))
    }

    pub(super) fn experiment(&self, setup: &Setup) -> Result<Experiment> {
        Ok(self.experiment_and_recording(setup)?.0)
    }
}

impl From<Scenario> for Workload {
    fn from(scenario: Scenario) -> Workload {
        Workload::of_source(scenario.into())
    }
}

impl From<TaskGraph> for Workload {
    fn from(graph: TaskGraph) -> Workload {
        Workload::of_source(graph.into())
    }
}

impl From<Trace> for Workload {
    fn from(trace: Trace) -> Workload {
        Workload::new(trace.name(), Contents::Recording(vec![Arc::clone(&trace.0)]))
    }
}

impl fmt::Debug for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Workload").field(&self.given_as).finish()
    }
}

/// Loads workloads, and reads each name or path only once.
#[derive(Default)]
pub(super) struct Loader(FxHashMap<String, Workload>);

impl Loader {
    pub fn load(&mut self, name_or_path: &str) -> Result<Workload> {
        if !self.0.contains_key(name_or_path) {
            self.0.insert(name_or_path.to_owned(), Workload::load(name_or_path)?);
        }
        Ok(self.0[name_or_path].clone())
    }
}

pub(super) fn is_built_in(name: &str) -> bool {
    scenario::builtin_names().iter().any(|known| known == name)
}

/// Every run of every recording, in order.
pub(super) fn all_recorded_runs(recordings: &[Workload]) -> Result<Vec<&trace::Trace>> {
    let mut runs = Vec::new();
    for recording in recordings {
        runs.extend(recording.recorded_runs()?.iter().map(Arc::as_ref));
    }
    Ok(runs)
}

/// The built-in model of the chip that a run was recorded on.
pub(super) fn own_model(run: &trace::Trace) -> &str {
    if model::builtin(&run.origin.model).is_some() { &run.origin.model } else { "a2a3" }
}

/// Refuses an empty list of workloads.
pub(super) fn check_any(workloads: &[Workload]) -> Result<()> {
    if workloads.is_empty() {
        Err(Error::new("workloads", "there is none; give at least one"))
    } else {
        Ok(())
    }
}
