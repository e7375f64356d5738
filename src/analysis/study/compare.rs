//! Two samples side by side: the change, the verdict, and the component that moved.

use serde_json::{Value, json};

use super::{Change, Metric, Sample, Verdict, mean};
use crate::analysis::Cause;
use crate::engine::Time;
use crate::trace::Diagnostic;

#[derive(Clone, Copy)]
pub(crate) struct Criteria {
    pub metric: Metric,
    /// The smallest change that matters, in percent.
    pub threshold: f64,
}

pub(crate) struct Comparison {
    /// The means of the metric.
    pub before: Time,
    pub after: Time,
    pub change: Change,
    pub verdict: Verdict,
    pub components: Vec<Shift>,
    /// By what factor the time in kernels grew, over all cores.
    pub kernel_growth: f64,
}

/// One part of the critical path on both sides.
#[derive(Clone)]
pub(crate) struct Shift {
    pub name: String,
    pub before: Time,
    pub after: Time,
}

/// One workload's line in a report.
pub(crate) struct Case {
    pub name: String,
    pub finding: Finding,
    /// The caveats that a reader of the figures must be given.
    pub notes: Vec<String>,
}

pub(crate) enum Finding {
    Compared(Comparison),
    /// There is nothing to compare it with.
    Alone(Sample),
    /// The baseline has it, and the suite does not.
    Dropped,
    Failed(Vec<Diagnostic>),
}

impl Criteria {
    /// Compares runs that share their seeds.
    pub fn paired(self, before: &Sample, after: &Sample) -> Comparison {
        self.judge(before, after, Change::paired)
    }

    /// Compares runs that were made independently.
    pub fn unpaired(self, before: &Sample, after: &Sample) -> Comparison {
        self.judge(before, after, Change::unpaired)
    }

    fn judge(self, before: &Sample, after: &Sample, method: fn(&[Time], &[Time]) -> Change) -> Comparison {
        let times = [before, after].map(|sample| sample.times(self.metric));
        let change = if before.is_one_schedule() && after.is_one_schedule() && times[0][0] != times[1][0] {
            self.between_schedules(before, after)
        } else {
            method(times[0], times[1])
        };
        let names: std::collections::BTreeSet<_> =
            before.components.keys().chain(after.components.keys()).collect();
        let shifts = names.into_iter().map(|name| {
            let [before, after] =
                [before, after].map(|sample| sample.components.get(name).copied().unwrap_or_default());
            Shift { name: name.clone(), before, after }
        });
        let mut components: Vec<_> = shifts.filter(|shift| shift.before + shift.after > Time::ZERO).collect();
        components.sort_by_key(|shift| -shift.ps() * change.percent.signum() as i64);
        Comparison {
            before: mean(times[0]),
            after: mean(times[1]),
            change,
            verdict: change.verdict(self.threshold),
            components,
            kernel_growth: if before.kernel_time == Time::ZERO {
                1.0
            } else {
                after.kernel_time.share_of(before.kernel_time)
            },
        }
    }

    /// Compares two sides that each repeat one schedule, and so count as one draw each. A side whose scatter is unknown, as a saved
    /// baseline's is, takes the other's.
    fn between_schedules(self, before: &Sample, after: &Sample) -> Change {
        let times = [before, after].map(|sample| sample.times(self.metric)[0]);
        match before.scatter.or(after.scatter).zip(after.scatter.or(before.scatter)) {
            Some(scatters) => Change::between(
                times[0],
                times[1],
                <[_; 2]>::from(scatters).map(|own| self.metric.error(own)),
            ),
            None => Change::unpaired(&times[..1], &times[1..]),
        }
    }
}

impl Shift {
    /// How much it grew.
    pub fn ps(&self) -> i64 {
        (self.after - self.before).ps() as i64 - (self.before - self.after).ps() as i64
    }
}

impl Comparison {
    /// The component that moved furthest in the direction of the verdict, if that is faster or slower.
    ///
    /// A wait for a core is a wait for another kernel, so as much of its change as longer or shorter
    /// kernels explain counts as theirs.
    pub fn moved(&self) -> Option<Shift> {
        let sign = match self.verdict {
            Verdict::Slower => 1,
            Verdict::Faster => -1,
            _ => return None,
        };
        let mut shifts = self.components.clone();
        let (mut gained, mut lost) = (Time::ZERO, Time::ZERO);
        for wait in shifts
            .iter_mut()
            .filter(|shift| [Cause::Core, Cause::Stranded].map(Cause::name).contains(&&*shift.name))
        {
            let (least, most) = (wait.before.min(wait.after), wait.before.max(wait.after));
            let expected = wait.before.scaled(self.kernel_growth).clamp(least, most);
            (gained, lost) = (gained + expected, lost + wait.before);
            wait.before = expected;
        }
        for kernels in shifts.iter_mut().filter(|shift| shift.name == Cause::Kernel.name()) {
            (kernels.before, kernels.after) = (kernels.before + lost, kernels.after + gained);
        }
        shifts.into_iter().max_by_key(|shift| sign * shift.ps())
    }

    pub fn json(&self) -> Value {
        let components = self.components.iter().map(|shift| json!({ "name": shift.name, "before_ns": shift.before.ns(), "after_ns": shift.after.ns() }));
        json!({
            "verdict": self.verdict,
            "before_ns": self.before.ns(),
            "after_ns": self.after.ns(),
            "change_percent": self.change.percent,
            "interval_percent": self.change.interval,
            "moved": self.moved().map(|shift| shift.name),
            "kernel_time_change_percent": 100.0 * (self.kernel_growth - 1.0),
            "components": components.collect::<Value>(),
        })
    }
}

impl Case {
    pub fn new(name: &str, finding: Finding) -> Case {
        Case { name: name.to_owned(), finding, notes: Vec::new() }
    }

    /// Adds the notes of each side. A note that both have is given once.
    pub fn with_notes(mut self, [before, after]: [Vec<String>; 2]) -> Case {
        for (side, own, other) in [("before", &before, &after), ("after", &after, &before)] {
            for note in own {
                let note = if other.contains(note) { note.clone() } else { format!("{side}: {note}") };
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
        }
        self
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        match &self.finding {
            Finding::Failed(diagnostics) => diagnostics,
            _ => &[],
        }
    }

    pub fn is_slower(&self) -> bool {
        matches!(&self.finding, Finding::Compared(comparison) if comparison.verdict == Verdict::Slower)
    }

    pub fn json(&self) -> Value {
        let mut object = match &self.finding {
            Finding::Compared(comparison) => comparison.json(),
            Finding::Alone(sample) => {
                json!({ "verdict": "new", "after_ns": mean(&sample.latency).ns(), "tasks": sample.tasks })
            }
            Finding::Dropped => json!({ "verdict": "dropped" }),
            Finding::Failed(diagnostics) => json!({ "verdict": "failed", "diagnostics": diagnostics }),
        };
        object["name"] = json!(self.name);
        object["notes"] = json!(self.notes);
        object
    }
}
