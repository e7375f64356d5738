//! `merged_swimlane*.json`: the Chrome trace that upstream draws from its records.

use std::borrow::Cow;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::cores;
use super::fields::{Id, word};
use super::run::{CoreRow, HOST_BUILD_GRAPH, Kernel, Run, Tick, from_us};
use crate::error::{Error, Result};
use crate::io::parse_json;

/// The ids of core lanes start here and are ten apart. Overlapping bars spill into the ids between.
const FIRST_CORE_LANE: u64 = 10_000;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow, rename = "traceEvents")]
    events: Vec<Event<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    ph: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    pid: Id,
    tid: Id,
    ts: f64,
    dur: f64,
    #[serde(borrow)]
    args: Option<Box<Args<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(rename = "taskId")]
    task: Option<Id>,
    task_id: Option<Id>,
    #[serde(borrow, rename = "fanout-hint")]
    fanout: Cow<'a, str>,
    #[serde(borrow, rename = "fanin-hint")]
    fanin: Cow<'a, str>,
    #[serde(rename = "kernel-duration-us")]
    kernel_us: Option<f64>,
    local_setup_us: f64,
    #[serde(rename = "dispatch-time-us")]
    dispatch_us: Option<f64>,
    #[serde(rename = "finish-time-us")]
    finish_us: Option<f64>,
    #[serde(borrow)]
    phase: Cow<'a, str>,
    tasks_processed: u32,
    submit_idx: u64,
}

impl Event<'_> {
    /// `matmul(r1t1)` as its two parts.
    fn title(&self) -> (&str, &str) {
        self.name.strip_suffix(')').and_then(|name| name.rsplit_once('(')).unwrap_or((&self.name, ""))
    }

    fn task(&self, args: &Args) -> Option<Id> {
        args.task.or(args.task_id).or_else(|| Id::from_label(self.title().1))
    }

    fn span(&self) -> (Tick, Tick) {
        (from_us(self.ts), from_us(self.ts).saturating_add(from_us(self.dur)))
    }

    fn core(&self) -> Option<u64> {
        Some(self.tid.0.checked_sub(FIRST_CORE_LANE)? / 10)
    }
}

#[derive(Default)]
struct Reader<'a> {
    run: Run,
    /// Each process's name, normalised by [`word`].
    processes: FxHashMap<Id, Cow<'a, str>>,
    lanes: FxHashMap<(Id, Id), &'a str>,
    kernels: FxHashMap<&'a str, u32>,
    /// Each dispatch, as its task, its core, its time, and the time of its finish.
    scheduled: Vec<(Id, u64, Tick, Tick)>,
}

pub(super) fn read(path: &Path, text: &str) -> Result<Run> {
    let file: File = parse_json(path, text)?;
    let (mut reader, no_args) = (Reader::default(), Args::default());
    for phase in ["M", "X"] {
        for (index, event) in
            file.events.iter().enumerate().filter(|(_, event)| event.ph.trim().eq_ignore_ascii_case(phase))
        {
            let args = event.args.as_deref().unwrap_or(&no_args);
            let read = if phase == "M" { reader.metadata(event, args) } else { reader.bar(event, args) };
            read.map_err(|cause| Error::new(format!("{} (traceEvents[{index}])", path.display()), cause))?;
        }
    }
    if reader.run.rows.is_empty() {
        let cause = "it has no bars in a `Worker View` or an `AICore View`, so it is not a merged swimlane";
        return Err(Error::new(path.display(), cause));
    }
    Ok(reader.join())
}

impl<'a> Reader<'a> {
    fn metadata(&mut self, event: &Event, args: &'a Args) -> Result<(), String> {
        match &*word(&event.name) {
            "process_name" => drop(self.processes.insert(event.pid, word(&args.name))),
            "thread_name" => {
                self.lanes.insert((event.pid, event.tid), &args.name);
                if let Some((kind, core)) = args.name.trim().split_once('_')
                    && let (Ok(kind), Ok(core)) = (cores::kind(kind), core.parse())
                {
                    self.run.cores.name(core, kind)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn bar(&mut self, event: &'a Event, args: &Args) -> Result<(), String> {
        let lane = self.lanes.get(&(event.pid, event.tid)).copied().unwrap_or_default();
        match &*self.processes.get(&event.pid).cloned().unwrap_or_default() {
            "worker_view" | "aicore_view" if word(lane).starts_with("aicpu") => self.untimed(event, args),
            "worker_view" | "aicore_view" => self.row(event, args)?,
            "scheduler_view" | "aicpu_view" => {
                if let (Some(task), Some(core)) = (event.task(args), event.core()) {
                    let (start, end) = event.span();
                    let (dispatch, finish) = (args.dispatch_us.map(from_us), args.finish_us.map(from_us));
                    self.scheduled.push((task, core, dispatch.unwrap_or(start), finish.unwrap_or(end)));
                }
            }
            "aicpu_scheduler" => {
                let mut numbers =
                    lane.split(|c: char| !c.is_ascii_digit()).filter_map(|text| text.parse().ok());
                let thread: u8 = numbers.next().unwrap_or((event.tid.0 % 100) as u8);
                let name = if args.phase.is_empty() { event.title().0 } else { &args.phase };
                self.run.phase(thread.into(), name, event.span(), args.tasks_processed, event.task(args));
            }
            process if process.contains("orch") => {
                let on_host = process.contains("host");
                if on_host {
                    self.run.runtime = Some(HOST_BUILD_GRAPH.to_owned());
                }
                self.run.submit(
                    &args.phase,
                    event.task(args),
                    args.submit_idx,
                    (!on_host).then(|| event.span()),
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// A dummy or an allocation.
    fn untimed(&mut self, event: &Event, args: &Args) {
        let Some(task) = event.task(args) else { return };
        if !word(&event.name).starts_with("alloc") {
            self.run.dummies.push((task, event.span().1));
        }
        self.hints(task, args);
    }

    fn row(&mut self, event: &'a Event, args: &Args) -> Result<(), String> {
        let task = event.task(args).ok_or("the bar names no task")?;
        let core = event.core().and_then(|core| self.run.cores.named(core));
        let core = core.ok_or_else(|| format!("the bar is on lane {}, which no core has", event.tid.0))?;
        let length = args.kernel_us.unwrap_or(event.dur);
        if length < 0.0 {
            return Err("the bar ends before it starts".into());
        }
        // With the kernel's own duration given, the bar opens when the core received the task.
        let receive = args.kernel_us.map(|_| from_us(event.ts));
        let start = from_us(event.ts).saturating_add(receive.map_or(0, |_| from_us(args.local_setup_us)));
        let name = event.title().0.trim_end_matches("_spmd");
        let kernel = *self.kernels.entry(name).or_insert_with(|| {
            self.run.names.push(name.to_owned());
            self.run.names.len() as u32 - 1
        });
        let (kernel, end) = (Some(Kernel::Named(kernel)), start.saturating_add(from_us(length)));
        self.run.rows.push(CoreRow {
            task,
            core,
            turn: start,
            kernel,
            dispatch: None,
            receive,
            start,
            end,
            finish: None,
        });
        self.hints(task, args);
        Ok(())
    }

    /// Arrows link only some rows, so edges come from hints such as `2: [r1t2, r1t3]`.
    fn hints(&mut self, task: Id, args: &Args) {
        let listed = |hint| {
            let labels = str::split_once(hint, '[').unwrap_or_default().1.split([',', ']']);
            labels.filter_map(|label| Id::from_label(label.trim()))
        };
        self.run.edges.extend(listed(&args.fanout).map(|consumer| (task, consumer)));
        self.run.edges.extend(listed(&args.fanin).map(|producer| (producer, task)));
        // Only a swimlane that was joined with the graph names producers.
        self.run.edges_complete |= listed(&args.fanin).next().is_some();
    }

    /// Gives a task's nth bar on a core that core's nth dispatch of it.
    fn join(mut self) -> Run {
        self.scheduled.sort_unstable();
        self.run.rows.sort_by_key(|row| (row.task, row.core, row.start));
        let mut scheduled = self.scheduled.into_iter().peekable();
        for row in &mut self.run.rows {
            let key = (row.task, u64::from(row.core));
            while scheduled.next_if(|bar| (bar.0, bar.1) < key).is_some() {}
            if let Some((.., dispatch, finish)) = scheduled.next_if(|bar| (bar.0, bar.1) == key) {
                (row.dispatch, row.finish) = (Some(dispatch), Some(finish));
            }
        }
        self.run
    }
}
