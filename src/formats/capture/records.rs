//! Timing records: objects in microseconds until June 2026, arrays of counter cycles since.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::cores::{self, Cores, MAX_CORES};
use super::fields::{Columns, Id, word};
use super::losses::{CollectionLosses, HostLosses, StreamLosses};
use super::run::{CoreRow, HOST_BUILD_GRAPH, Kernel, Run, Tick, from_us};
use super::serials::Serials;
use crate::engine::units::counted;
use crate::engine::{Hertz, Time};
use crate::error::{Error, Result};
use crate::io::parse_json;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct File<'a> {
    chip_swimlane_level: Value,
    l2_swimlane_level: Value,
    metadata: Metadata,
    tasks: Vec<TaskObject<'a>>,
    core_to_thread: Vec<i16>,
    /// Core, task, turn, start and end; then receive-to-start and the epoch.
    aicore_tasks: Vec<Columns<5>>,
    /// Core, turn, dispatch and finish; then the epoch.
    aicpu_tasks: Vec<Columns<4>>,
    scheduler_tasks: Option<SchedulerTasks>,
    aicpu_scheduler_phases: Vec<Vec<Record<'a>>>,
    scheduler_records: Option<Streams<'a>>,
    aicpu_orchestrator_phases: Vec<Vec<Record<'a>>>,
    /// The whole of orchestration, in the oldest files.
    aicpu_orchestrator: Option<Record<'a>>,
    host_orchestrator_phases: Vec<HostRecords<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    clock_freq_hz: f64,
    num_cores: u32,
    core_types: Vec<String>,
    core_to_thread: Vec<i16>,
    runtime: Option<String>,
    orchestrator_source: Option<String>,
    platform: Option<String>,
    host_capture: Option<HostLosses>,
    collection: Option<CollectionLosses>,
}

#[derive(Deserialize)]
struct TaskObject<'a> {
    task_id: Id,
    func_id: Option<i64>,
    core_id: Id,
    #[serde(borrow)]
    core_type: Cow<'a, str>,
    start_time_us: f64,
    end_time_us: f64,
    #[serde(default)]
    dispatch_time_us: f64,
    #[serde(default)]
    finish_time_us: f64,
    #[serde(default)]
    fanout: Vec<Id>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SchedulerTasks {
    producer: String,
    records: Vec<Columns<4>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Streams<'a> {
    streams: Vec<Stream<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Stream<'a> {
    scheduler_id: u8,
    platform: Option<String>,
    runtime: Option<String>,
    capture: StreamLosses,
    records: Vec<Record<'a>>,
}

/// A phase of a scheduler or an orchestrator.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    phase: Cow<'a, str>,
    start_cycles: Tick,
    end_cycles: Tick,
    start_time_us: f64,
    end_time_us: f64,
    start_host_ns: u64,
    end_host_ns: u64,
    tasks_processed: u32,
    submit_idx: u64,
    task_id: Option<Id>,
    run_epoch: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged, bound(deserialize = "'de: 'a"), expecting = "expected records of submits")]
enum HostRecords<'a> {
    Thread(Vec<Record<'a>>),
    One(Record<'a>),
}

impl Record<'_> {
    fn name(&self) -> &str {
        if self.kind.is_empty() { &self.phase } else { &self.kind }
    }

    /// None if it has no stamps on the run's clock.
    fn span(&self, run: &Run) -> Option<(Tick, Tick)> {
        let span = match run.clock {
            Some(_) => (self.start_cycles, self.end_cycles),
            None => (from_us(self.start_time_us), from_us(self.end_time_us)),
        };
        (span.1 != 0).then_some(span)
    }
}

/// A file's runs, by epoch.
struct Runs(BTreeMap<Option<u64>, Run>);

impl Runs {
    /// A record with no epoch can still belong to a file's only run.
    fn of(&mut self, record: &Record) -> Option<&mut Run> {
        match record.run_epoch {
            None if self.0.len() == 1 => self.0.values_mut().next(),
            epoch => self.0.get_mut(&epoch),
        }
    }
}

/// The key of a mistake in the file, and its cause.
type Refusal = (String, String);

pub(super) fn read(path: &Path, text: &str) -> Result<Vec<Run>> {
    let file: File = parse_json(path, text)?;
    let runs = match (file.aicore_tasks.is_empty(), file.tasks.is_empty()) {
        (false, _) => file.arrays(),
        (true, false) => file.objects(),
        (true, true) => {
            return Err(Error::new(path.display(), "it has no core rows, in `aicore_tasks` or `tasks`"));
        }
    };
    let mut runs =
        runs.map_err(|(place, cause)| Error::new(format!("{} ({place})", path.display()), cause))?;
    file.scheduler_phases(&mut runs);
    file.submits(&mut runs);
    Ok(runs.0.into_values().map(|run| file.describe(run)).collect())
}

impl File<'_> {
    fn objects(&self) -> Result<Runs, Refusal> {
        let mut run = Run::default();
        run.cores.threads.clone_from(&self.core_to_thread);
        for (index, task) in self.tasks.iter().enumerate() {
            let refuse = |cause: String| (format!("tasks[{index}]"), cause);
            let core = cores::kind(&task.core_type).and_then(|kind| run.cores.name(task.core_id.0, kind));
            if task.end_time_us < task.start_time_us {
                return Err(refuse("the row ends before it starts".into()));
            }
            let (start, is_scheduled) = (from_us(task.start_time_us), task.finish_time_us > 0.0);
            run.rows.push(CoreRow {
                task: task.task_id,
                core: core.map_err(refuse)?,
                turn: start,
                kernel: task.func_id.filter(|&id| id >= 0).map(Kernel::Id),
                dispatch: is_scheduled.then(|| from_us(task.dispatch_time_us)),
                receive: None,
                start,
                end: start.saturating_add(from_us(task.end_time_us - task.start_time_us)),
                finish: is_scheduled.then(|| from_us(task.finish_time_us)),
            });
            run.edges.extend(task.fanout.iter().map(|&consumer| (task.task_id, consumer)));
        }
        Ok(Runs([(None, run)].into()))
    }

    fn arrays(&self) -> Result<Runs, Refusal> {
        let (clock, cores) = (Some(self.metadata.clock()?), self.metadata.cores()?);
        let mut runs = BTreeMap::new();
        let mut joins = Serials::default();
        for (index, row) in self.aicore_tasks.iter().enumerate() {
            let refuse = |cause: String| Err((format!("aicore_tasks[{index}]"), cause));
            let ([core, task, turn, start, end], [setup, epoch]) = (row.fixed, row.optional);
            let run =
                runs.entry(epoch).or_insert_with(|| Run { clock, cores: cores.clone(), ..Run::default() });
            if core >= cores.kinds.len() as u64 {
                let known = counted(cores.kinds.len() as u64, "core");
                return refuse(format!(
                    "the row names core {}, and the chip has {known}",
                    core.cast_signed()
                ));
            } else if Tick::try_from(start.max(end)).is_err() {
                return refuse("the row has a negative time".into());
            } else if end < start {
                return refuse("the row ends before it starts".into());
            } else if joins.slot((epoch, core), turn).replace(run.rows.len() as u32).is_some() {
                return refuse(format!("core {core} has two rows with `reg_task_id` {turn} in one run"));
            }
            run.rows.push(CoreRow {
                task: Id(task),
                core: core as u32,
                turn: turn as i64,
                kernel: None,
                dispatch: None,
                receive: setup.and_then(|setup| start.checked_sub(setup)).map(|receive| receive as Tick),
                start: start as Tick,
                end: end as Tick,
                finish: None,
            });
        }
        let (section, scheduled) = match &self.scheduler_tasks {
            Some(tasks) => ("scheduler_tasks.records", &tasks.records),
            None => ("aicpu_tasks", &self.aicpu_tasks),
        };
        let mut unmatched = BTreeMap::new();
        for (index, row) in scheduled.iter().enumerate() {
            let ([core, turn, dispatch, finish], [epoch, _]) = (row.fixed, row.optional);
            let Some(run) = runs.get_mut(&epoch) else { continue };
            let [dispatch, finish] =
                [dispatch, finish].map(|stamp| Some(stamp as Tick).filter(|&stamp| stamp > 0));
            run.saw(dispatch.unwrap_or(0));
            let Some(row) = joins.get((epoch, core), turn) else {
                *unmatched.entry(epoch).or_insert(0) += 1;
                continue;
            };
            let row = &mut run.rows[row as usize];
            if row.dispatch.is_some() {
                let cause =
                    format!("core {core} has two scheduler rows with `reg_task_id` {turn} in one run");
                return Err((format!("{section}[{index}]"), cause));
            }
            (row.dispatch, row.finish) = (dispatch, finish);
        }
        for (epoch, run) in runs.iter_mut().filter(|_| !scheduled.is_empty()) {
            if let Some(&lost) = unmatched.get(epoch) {
                let rows = counted(lost, "scheduler row");
                run.notes
                    .push(format!("no core row matches {rows}, so the profiler dropped kernels that ran"));
            }
            let missing = run.rows.iter().filter(|row| row.dispatch.is_none()).count() as u64;
            if missing > 0 {
                run.notes.push(format!("no scheduler row matches {}", counted(missing, "core row")));
            }
        }
        Ok(Runs(runs))
    }

    fn streams(&self) -> impl Iterator<Item = &Stream<'_>> {
        self.scheduler_records.iter().flat_map(|records| &records.streams)
    }

    fn scheduler_phases(&self, runs: &mut Runs) {
        let streams = self.streams().map(|stream| (stream.scheduler_id, &stream.records));
        for (thread, records) in (0..=u8::MAX).zip(&self.aicpu_scheduler_phases).chain(streams) {
            for record in records {
                if let Some(run) = runs.of(record)
                    && let Some(span) = record.span(run)
                {
                    run.phase(thread.into(), record.name(), span, record.tasks_processed, record.task_id);
                }
            }
        }
    }

    fn host_records(&self) -> impl Iterator<Item = &Record<'_>> {
        self.host_orchestrator_phases.iter().flat_map(|records| match records {
            HostRecords::Thread(records) => records,
            HostRecords::One(record) => std::slice::from_ref(record),
        })
    }

    fn submits(&self, runs: &mut Runs) {
        let steps = self.aicpu_orchestrator_phases.iter().flatten();
        let summary = self.aicpu_orchestrator.iter().filter(|_| self.aicpu_orchestrator_phases.is_empty());
        for record in steps.chain(summary).chain(self.host_records()) {
            if let Some(run) = runs.of(record) {
                run.submit(record.name(), record.task_id, record.submit_idx, record.span(run));
            }
        }
    }

    /// Adds what the file says of all its runs.
    fn describe(&self, mut run: Run) -> Run {
        let on_host =
            self.host_records().map(|record| record.end_host_ns.saturating_sub(record.start_host_ns));
        let on_host = on_host.map(Time::from_ns).reduce(|a, b| a + b);
        let is_hosted = on_host.is_some()
            || self.metadata.orchestrator_source.as_deref().is_some_and(|source| word(source) == "host");
        let stated = self
            .metadata
            .runtime
            .clone()
            .or_else(|| self.streams().find_map(|stream| stream.runtime.clone()));
        let level = self.chip_swimlane_level.as_u64().or(self.l2_swimlane_level.as_u64());
        run.stated_level = level.filter(|level| (1..=4).contains(level)).map(|level| level as u32);
        run.lists_threads = !self.metadata.core_to_thread.is_empty();
        let normalised = |name: String| word(&name).into_owned();
        run.runtime = stated.map(normalised).or(is_hosted.then(|| HOST_BUILD_GRAPH.to_owned()));
        let platform = self.streams().find_map(|stream| stream.platform.clone());
        run.platform = platform.or_else(|| self.metadata.platform.clone()).map(normalised);
        run.notes.extend(on_host.map(|total| {
            format!("the host's submits took {total} on its own clock, so only their order is kept")
        }));
        run.notes.extend(self.metadata.host_capture.as_ref().and_then(HostLosses::note));
        run.notes.extend(self.metadata.collection.as_ref().and_then(CollectionLosses::note));
        if self.streams().any(|stream| stream.capture.dropped > 0 || stream.capture.truncated) {
            run.notes.push("the profiler dropped scheduler records, so scheduler time is too low".into());
        }
        if self.scheduler_tasks.as_ref().is_some_and(|tasks| word(&tasks.producer) == "aicore") {
            run.notes.push("a vector core did the scheduling, which the simulator does not model".into());
        }
        run
    }
}

impl Metadata {
    fn clock(&self) -> Result<Hertz, Refusal> {
        if self.clock_freq_hz < 1.0 {
            return Err((
                "metadata.clock_freq_hz".into(),
                "rows in cycles need the counter's frequency".into(),
            ));
        }
        Ok(Hertz(self.clock_freq_hz.round() as u64))
    }

    fn cores(&self) -> Result<Cores, Refusal> {
        let count =
            if self.core_types.is_empty() { self.num_cores.into() } else { self.core_types.len() as u64 };
        if !(1..=MAX_CORES).contains(&count) {
            let cause = format!("`core_types` or `num_cores` must give 1 to {MAX_CORES} cores, not {count}");
            return Err(("metadata".into(), cause));
        }
        let mut cores = Cores::default();
        cores.threads.clone_from(&self.core_to_thread);
        cores.kinds = cores::cubes_first((count as u32).div_ceil(3), count as u32);
        for (core, name) in self.core_types.iter().enumerate() {
            cores.kinds[core] =
                cores::kind(name).map_err(|cause| (format!("metadata.core_types[{core}]"), cause))?;
        }
        Ok(cores)
    }
}
