//! What a schedule costs one wave that has its SIMD to itself.
//!
//! The wave issues in order. An MFMA holds the matrix pipe while later instructions issue beside
//! it, and a wait holds the wave until its reads are back.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::rules::LOOPS;
use super::stream::Instruction;
use super::{Counter, Loop, Op, Schedule};
use crate::context::meter::Meter;
use crate::engine::{Hertz, Time, mix};
use crate::error::{Error, Result};
use crate::model::{Cost, Model};
use crate::trace::{BlockExecution, Origin, Parts, Span, SpanKind, Task, Trace, Track};

/// A loop that waits on reads from several iterations back settles into a cycle of that many
/// iterations. This is a whole number of cycles of every length up to 8.
const STEADY_ITERATIONS: u64 = 840;
const WARM_UP: u64 = 64;
const TRACKS: [&str; 4] = ["MFMA", "local reads", "global reads", "waits"];

/// The length of some iterations, and how long the matrix pipe stood idle in them, by cause.
#[derive(Clone, Copy, Debug, Default)]
struct Lap {
    time: Time,
    /// The time stalled on `dscnt`, stalled on `vlcnt`, and spent issuing other instructions.
    stalls: [Time; 3],
}

/// One iteration, in cycles.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Iteration {
    pub name: String,
    pub cycles: f64,
    /// The matrix pipe's idle time: on `dscnt`, on `vlcnt`, and for want of issue slots.
    pub stalls: [f64; 3],
}

pub(crate) struct Timing {
    /// The main loop, once it has settled.
    pub steady: Iteration,
    /// The four loops that the check lays out, from a cold start.
    pub loops: Vec<Iteration>,
    /// Those four loops as one task, with a track for each kind of instruction.
    pub trace: Trace,
    pub assumed: Vec<&'static str>,
}

struct Wave<'a> {
    meter: &'a mut Meter,
    mfma: Cost,
    issue: Cost,
    /// By [`Counter`].
    latency: [Cost; 2],
    /// When it can issue again.
    now: Time,
    pipe_free: Time,
    /// When each unfinished read will be back.
    unfinished: [VecDeque<Time>; 2],
    lap: Lap,
}

impl<'a> Wave<'a> {
    fn new(model: &Model, meter: &'a mut Meter) -> Result<Wave<'a>> {
        let cost = |cost: Option<Cost>, key| {
            let cause =
                format!("a wait-count schedule needs the model key `wave.{key}`; try `--model mi300x`");
            cost.ok_or_else(|| Error::new(model.name(), cause))
        };
        let wave = &model.wave;
        Ok(Wave {
            meter,
            mfma: cost(wave.mfma, "mfma")?,
            issue: cost(wave.issue, "issue")?,
            latency: [cost(wave.local_read, "local_read")?, cost(wave.global_read, "global_read")?],
            now: Time::ZERO,
            pipe_free: Time::ZERO,
            unfinished: Default::default(),
            lap: Lap::default(),
        })
    }

    /// Moves on to `until`, and blames `cause` for whatever time the matrix pipe has nothing to do.
    fn hold(&mut self, until: Time, cause: usize) {
        self.lap.stalls[cause] += until - self.now.max(self.pipe_free);
        self.now = self.now.max(until);
    }

    /// Issues one instruction, and returns its track and its span there.
    fn issue(&mut self, op: Op) -> Option<(usize, Time, Time)> {
        let start = if op == Op::Mfma { self.now.max(self.pipe_free) } else { self.now };
        let mut span = None;
        if op == Op::Mfma {
            self.pipe_free = start + self.meter.pay(self.mfma);
            span = Some((0, start, self.pipe_free));
        }
        let issued = start + self.meter.pay(self.issue);
        self.now = start;
        self.hold(issued, Counter::ALL.len());
        if let Some(counter) = op.counter() {
            let reads = &mut self.unfinished[counter as usize];
            while reads.pop_front_if(|back| *back <= start).is_some() {}
            let back = (start + self.meter.pay(self.latency[counter as usize]))
                .max(reads.back().copied().unwrap_or_default());
            reads.push_back(back);
            span = Some((1 + counter as usize, start, back));
        } else if let Op::Wait(counts) = op {
            for (counter, count) in counts.into_iter().enumerate() {
                let back = count.and_then(|count| self.unfinished[counter].iter().nth_back(count as usize));
                self.hold(back.copied().unwrap_or_default(), counter);
            }
            span = (self.now > issued).then_some((3, issued, self.now));
        }
        span
    }

    /// Runs `count` iterations.
    fn run(
        &mut self,
        stream: &[Instruction],
        count: u64,
        mut draw: impl FnMut(&Instruction, (usize, Time, Time)),
    ) -> Lap {
        let start = self.end();
        for instruction in (0..count).flat_map(|_| stream) {
            if let Some(span) = self.issue(instruction.op) {
                draw(instruction, span);
            }
        }
        Lap { time: self.end() - start, ..std::mem::take(&mut self.lap) }
    }

    fn end(&self) -> Time {
        self.now.max(self.pipe_free)
    }
}

impl Iteration {
    /// Rounds to a tenth of a cycle, which hides the rounding of each cost to a picosecond.
    fn new(name: &str, lap: Lap, count: u64, clock: Hertz) -> Iteration {
        let cycles = |time: Time| (time.ps() as f64 * clock.0 as f64 / 1e11 / count as f64).round() / 10.0;
        Iteration { name: name.to_owned(), cycles: cycles(lap.time), stalls: lap.stalls.map(cycles) }
    }

    pub fn stalled(&self) -> f64 {
        (self.stalls.iter().sum::<f64>() * 10.0).round() / 10.0
    }

    pub fn json(&self) -> Value {
        let [dscnt, vlcnt, issue] = self.stalls;
        json!({
            "loop": self.name,
            "cycles": self.cycles,
            "stall_cycles": self.stalled(),
            "stalls": { "dscnt": dscnt, "vlcnt": vlcnt, "issue": issue },
        })
    }
}

impl Timing {
    /// A digest that changes whenever any instruction's time does.
    pub fn digest(&self) -> u64 {
        self.trace
            .spans
            .iter()
            .flat_map(|span| [span.label.into(), span.start.ps(), span.end.ps()])
            .fold(0, mix)
    }
}

impl Schedule {
    pub fn time(&self, model: &Model, seed: Option<u64>) -> Result<Timing> {
        let mut meter = Meter::new(seed);
        let mut wave = Wave::new(model, &mut meter)?;
        let (mut loops, mut spans) = (Vec::new(), Vec::new());
        for kind in LOOPS {
            let lap = wave.run(&self.stream(kind), 1, |instruction, (track, start, end)| {
                let kind = [SpanKind::Compute, SpanKind::Copy, SpanKind::Copy, SpanKind::Wait][track];
                let label = instruction.entry.map_or(0, |(row, _)| row as u32 + 1);
                spans.push(Span { track: track as u32, label, kind, task: Some(0), start, end });
            });
            loops.push(Iteration::new(&kind.to_string(), lap, 1, model.clock));
        }
        let trace = self.trace(model, seed, wave.end(), spans);
        let (mut wave, main) = (Wave::new(model, &mut meter)?, self.stream(Loop::Main));
        wave.run(&main, WARM_UP, |_, _| {});
        let lap = wave.run(&main, STEADY_ITERATIONS, |_, _| {});
        let steady = Iteration::new("steady main", lap, STEADY_ITERATIONS, model.clock);
        Ok(Timing { steady, loops, trace, assumed: meter.assumed(model) })
    }

    fn trace(&self, model: &Model, seed: Option<u64>, end: Time, spans: Vec<Span>) -> Trace {
        Trace {
            name: self.name.clone(),
            origin: Origin { model: model.name().to_owned(), seed, ..Origin::default() },
            layout: crate::trace::Layout {
                ranks: 1,
                clusters: 1,
                unit: model.cores.unit.clone(),
                ..Default::default()
            },
            kernels: vec![self.name.clone()],
            tasks: vec![Task { parts: Parts::AIC, blocks: 1, ..Task::default() }],
            rows: vec![BlockExecution { end, ..BlockExecution::default() }],
            tracks: TRACKS.map(|name| Track::pipe(0, 0, name.to_owned())).into(),
            spans,
            labels: [TRACKS[0]]
                .into_iter()
                .chain(self.rows.iter().map(|row| &*row.name))
                .map(str::to_owned)
                .collect(),
            ..Trace::default()
        }
    }
}
