//! One run as the page's scripts want it. Times are nanoseconds on the page's axis.

use std::collections::BTreeMap;

use plotters::style::RGBColor;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analysis::{Cause, Explanation};
use crate::engine::Time;
use crate::engine::units::{count, size};
use crate::report::item::{Item, LaneGroup, LaneId, by_lane};
use crate::report::levels::Levels;
use crate::report::palette::{Paint, Palette, ink_on};
use crate::report::utilisation;
use crate::report::{Panel, View};
use crate::trace::{EdgeKind, Interval, Summary, Trace};

const STAMPS: [&str; 7] = ["submitted", "ready", "dispatched", "started", "ended", "noticed", "completed"];

#[derive(Serialize)]
pub(super) struct Run<'a> {
    title: &'a str,
    facts: Vec<(String, String)>,
    split: Vec<Share>,
    path: PageLane,
    ranks: Vec<Rank>,
    tasks: Tasks,
    /// Every edge but those of stream order, which the lanes show.
    edges: Vec<(u32, u32)>,
    legend: Vec<u32>,
    paints: Vec<Swatch<'a>>,
    names: Vec<String>,
}

#[derive(Serialize)]
struct Share {
    paint: u32,
    share: f64,
}

#[derive(Serialize)]
struct Swatch<'a> {
    name: &'a str,
    colour: String,
    ink: String,
}

#[derive(Default, Serialize)]
struct Rank {
    name: String,
    runtime: Vec<PageLane>,
    hosts: Vec<PageLane>,
    streams: Vec<PageLane>,
    clusters: Vec<Cluster>,
    fabric: Vec<PageLane>,
}

#[derive(Serialize)]
struct Cluster {
    name: String,
    cores: Vec<Core>,
}

#[derive(Default, Serialize)]
struct Core {
    lane: PageLane,
    parts: Vec<PageLane>,
}

#[derive(Default, Serialize)]
struct PageLane {
    name: String,
    levels: Vec<Bars>,
    nested: Bars,
}

#[derive(Default, Serialize)]
struct Bars {
    start: Vec<f64>,
    end: Vec<f64>,
    paint: Vec<u32>,
    name: Vec<u32>,
    task: Vec<i64>,
}

#[derive(Serialize)]
struct Tasks {
    label: Vec<String>,
    kernel: Vec<u32>,
    rank: Vec<u32>,
    critical: Vec<u8>,
    times: Vec<[Option<f64>; STAMPS.len()]>,
    stamps: [&'static str; STAMPS.len()],
}

impl<'a> Run<'a> {
    pub fn new(
        panel: &Panel<'a>,
        explanation: &Explanation,
        zero: Time,
        palette: &Palette,
        view: &View,
    ) -> Run<'a> {
        let trace = panel.trace;
        let mut builder = Builder { trace, zero, names: FxHashMap::default(), paints: BTreeMap::new() };
        let tasks = builder.tasks(explanation);
        let (ranks, path) = (builder.ranks(view), builder.path(explanation));
        let shares = explanation
            .latency
            .parts()
            .map(|(cause, time)| (cause, time.share_of(explanation.latency.total())));
        let split = shares.filter(|&(_, share)| share > 0.0);
        let split =
            split.map(|(cause, share)| Share { paint: builder.paint(Paint::Cause(cause)), share }).collect();
        let mut legend: Vec<_> =
            builder.paints.iter().filter(|(paint, _)| !matches!(paint, Paint::Cause(_))).collect();
        legend.sort_by_key(|(paint, _)| {
            matches!(paint, Paint::Kernel(_)).then(|| palette.place(paint.name(trace)))
        });
        let css = |RGBColor(red, green, blue)| format!("#{red:02x}{green:02x}{blue:02x}");
        let swatch = |paint: Paint| {
            let colour = palette.colour(paint, trace);
            Swatch { name: paint.name(trace), colour: css(colour), ink: css(ink_on(colour)) }
        };
        Run {
            title: panel.title,
            facts: facts(trace),
            split,
            path,
            ranks,
            tasks,
            edges: trace
                .edges
                .iter()
                .filter(|edge| edge.kind != EdgeKind::StreamOrder)
                .map(|edge| (edge.from, edge.to))
                .collect(),
            legend: legend.into_iter().map(|(_, &index)| index).collect(),
            paints: in_order(builder.paints).map(swatch).collect(),
            names: in_order(builder.names).collect(),
        }
    }
}

/// The keys of a map from things to their numbers.
fn in_order<T>(numbered: impl IntoIterator<Item = (T, u32)>) -> impl Iterator<Item = T> {
    numbered.into_iter().map(|(thing, number)| (number, thing)).collect::<BTreeMap<_, _>>().into_values()
}

fn facts(trace: &Trace) -> Vec<(String, String)> {
    let (summary, layout) = (Summary::of(trace), &trace.layout);
    let mut facts = match trace.failure() {
        Some(failure) => vec![("failed".to_owned(), failure.kind().to_owned())],
        None => vec![
            ("latency".to_owned(), summary.latency.to_string()),
            ("makespan".to_owned(), summary.makespan.to_string()),
        ],
    };
    facts.push(("tasks".to_owned(), count(summary.tasks)));
    facts.extend((layout.ranks > 1).then(|| ("ranks".to_owned(), count(layout.ranks.into()))));
    if !trace.failed() {
        for (name, share) in utilisation::shares(&summary) {
            facts.push((format!("{name} busy"), format!("{:.1}%", 100.0 * share)));
        }
    }
    facts
}

/// Numbers names and paints as they are first met.
struct Builder<'a> {
    trace: &'a Trace,
    zero: Time,
    names: FxHashMap<String, u32>,
    paints: BTreeMap<Paint, u32>,
}

impl Builder<'_> {
    fn ns(&self, time: Time) -> f64 {
        (time.ps() as i64 - self.zero.ps() as i64) as f64 / 1e3
    }

    fn name(&mut self, name: &str) -> u32 {
        let next = self.names.len() as u32;
        self.names.get(name).copied().unwrap_or_else(|| *self.names.entry(name.to_owned()).or_insert(next))
    }

    fn paint(&mut self, paint: Paint) -> u32 {
        let next = self.paints.len() as u32;
        *self.paints.entry(paint).or_insert(next)
    }

    fn push(&mut self, bars: &mut Bars, interval: Interval, paint: Paint, name: &str, task: Option<u32>) {
        bars.start.push(self.ns(interval.start));
        bars.end.push(self.ns(interval.end));
        bars.paint.push(self.paint(paint));
        bars.name.push(self.name(name));
        bars.task.push(task.map_or(-1, i64::from));
    }

    fn lane(&mut self, name: String, mut items: Vec<Item>) -> PageLane {
        let trace = self.trace;
        let (mut lane, mut levels) = (PageLane { name, ..PageLane::default() }, Levels::default());
        items.sort_by_key(|item| (item.interval(trace).start, item.interval(trace).end));
        for item in items {
            let (interval, paint) = (item.interval(trace), item.paint(trace));
            let bars = if paint.is_nested() {
                &mut lane.nested
            } else {
                let level = levels.place(interval.start.ps(), interval.end.ps(), false);
                lane.levels.resize_with(lane.levels.len().max(level + 1), Bars::default);
                &mut lane.levels[level]
            };
            if let Item::Transfer(transfer) = item {
                let transfer = &trace.transfers[transfer as usize];
                let name =
                    format!("{}: {} to rank {}", item.name(trace), size(transfer.bytes), transfer.to_rank);
                self.push(bars, interval, paint, &name, transfer.task);
            } else {
                self.push(bars, interval, paint, item.name(trace), item.task(trace));
            }
        }
        lane
    }

    fn path(&mut self, explanation: &Explanation) -> PageLane {
        let (trace, mut bars) = (self.trace, Bars::default());
        for segment in &explanation.path {
            let name = match segment.cause {
                Cause::Kernel => trace.kernel_name(&trace.tasks[segment.task as usize]),
                cause => cause.name_on(explanation.fixed_scheduler),
            };
            self.push(&mut bars, segment.interval, Paint::Cause(segment.cause), name, Some(segment.task));
        }
        let levels = Vec::from_iter((!bars.start.is_empty()).then_some(bars));
        PageLane { name: "critical path".to_owned(), levels, nested: Bars::default() }
    }

    fn ranks(&mut self, view: &View) -> Vec<Rank> {
        let (trace, layout) = (self.trace, &self.trace.layout);
        let zero = self.zero;
        let in_window = |Interval { start, end }| {
            view.window.is_none_or(|window| end >= zero + window.start && start <= zero + window.end)
        };
        let items = Item::all(trace)
            .filter(|item| view.shows(item.place(trace).0) && in_window(item.interval(trace)));
        let mut ranks: BTreeMap<u32, Rank> = BTreeMap::new();
        let mut clusters: BTreeMap<(u32, u32), BTreeMap<u32, Core>> = BTreeMap::new();
        for ((number, key), items) in by_lane(trace, items) {
            let (rank, lane) = (ranks.entry(number).or_default(), self.lane(key.name(trace), items));
            match (key.group(trace), key.core(trace)) {
                (LaneGroup::Runtime, _) if matches!(key, LaneId::Track(_)) => rank.hosts.push(lane),
                (LaneGroup::Runtime, _) => rank.runtime.push(lane),
                (LaneGroup::Streams, _) => rank.streams.push(lane),
                (_, None) => rank.fabric.push(lane),
                (_, Some(index)) => {
                    let core = clusters
                        .entry((number, layout.cluster(index)))
                        .or_default()
                        .entry(index)
                        .or_default();
                    core.lane.name = layout.core_name(index);
                    if key == LaneId::Core(index) { core.lane = lane } else { core.parts.push(lane) }
                }
            }
        }
        for ((rank, cluster), cores) in clusters {
            let name = if layout.unit.is_some() { String::new() } else { format!("cluster {cluster}") };
            ranks
                .entry(rank)
                .or_default()
                .clusters
                .push(Cluster { name, cores: cores.into_values().collect() });
        }
        let name = |number: u32| if layout.ranks > 1 { format!("rank {number}") } else { String::new() };
        ranks.into_iter().map(|(number, rank)| Rank { name: name(number), ..rank }).collect()
    }

    fn tasks(&mut self, explanation: &Explanation) -> Tasks {
        let trace = self.trace;
        let mut critical = vec![0; trace.tasks.len()];
        explanation.path.iter().for_each(|segment| critical[segment.task as usize] = 1);
        let mut held = vec![(None, None); trace.tasks.len()];
        for row in &trace.rows {
            let (dispatch, finish) = &mut held[row.task as usize];
            (*dispatch, *finish) = (row.dispatch.into_iter().chain(*dispatch).min(), row.finish.max(*finish));
        }
        let times =
            trace.tasks.iter().zip(trace.task_spans()).zip(held).map(|((task, span), (dispatch, finish))| {
                let (start, end) = span.map(|span| (span.start, span.end)).unzip();
                let stamps = [
                    task.submit.map(|submit| submit.end),
                    task.ready,
                    dispatch,
                    start,
                    end,
                    finish,
                    task.completed,
                ];
                stamps.map(|stamp| stamp.map(|time| self.ns(time)))
            });
        Tasks {
            times: times.collect(),
            label: trace.tasks.iter().map(|task| task.label()).collect(),
            kernel: trace.tasks.iter().map(|task| self.name(trace.kernel_name(task))).collect(),
            rank: trace.tasks.iter().map(|task| task.rank).collect(),
            critical,
            stamps: STAMPS,
        }
    }
}
