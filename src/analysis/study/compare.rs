//! Two samples side by side: the change, the verdict, and the component that moved.

use serde_json::{Value, json};

use super::uncertainty::{Question, Robustness};
use super::{Change, Metric, Sample, Seeds, VaryCosts, Verdict, mean};
use crate::analysis::Cause;
use crate::engine::Time;
use crate::trace::Diagnostic;

#[derive(Clone, Copy)]
pub(crate) struct Criteria {
    pub metric: Metric,
    /// The smallest change that matters, in percent.
    pub threshold: f64,
}

pub(crate) struct Difference {
    /// The means of the metric.
    pub before: Time,
    pub after: Time,
    pub change: Change,
    pub verdict: Verdict,
    pub components: Vec<Component>,
    /// By what factor the time in kernels grew, over all cores.
    pub kernel_growth: f64,
    /// Whether the verdict survives other values of the costs, if that was tried.
    pub robustness: Option<Robustness>,
}

/// One part of the critical path on both sides.
#[derive(Clone)]
pub(crate) struct Component {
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
    Compared(Difference),
    /// There is nothing to compare it with.
    Alone(Sample),
    /// The baseline has it, and the suite does not.
    Dropped,
    Failed(Vec<Diagnostic>),
}

impl Criteria {
    /// Compares runs that share their seeds.
    pub fn paired(self, before: &Sample, after: &Sample) -> Difference {
        self.judge(before, after, Change::paired)
    }

    /// Compares runs that were made independently.
    pub fn unpaired(self, before: &Sample, after: &Sample) -> Difference {
        self.judge(before, after, Change::unpaired)
    }

    /// Asks whether the verdict that these seeds gave survives other values of the costs.
    pub fn question(self, difference: &Difference, seeds: Seeds, vary: VaryCosts) -> Question {
        let (&Difference { verdict, change, .. }, Criteria { metric, threshold }) = (difference, self);
        Question { verdict, change, metric, threshold, seeds, vary }
    }

    fn judge(self, before: &Sample, after: &Sample, method: fn(&[Time], &[Time]) -> Change) -> Difference {
        let times = [before, after].map(|sample| sample.times(self.metric));
        let change = if before.is_one_schedule() && after.is_one_schedule() && times[0][0] != times[1][0] {
            self.between_schedules(before, after)
        } else {
            method(times[0], times[1])
        };
        let names: std::collections::BTreeSet<_> =
            before.components.keys().chain(after.components.keys()).collect();
        let parts = names.into_iter().map(|name| {
            let [before, after] =
                [before, after].map(|sample| sample.components.get(name).copied().unwrap_or_default());
            Component { name: name.clone(), before, after }
        });
        let mut components: Vec<_> = parts.filter(|part| part.before + part.after > Time::ZERO).collect();
        components.sort_by_key(|part| -part.ps() * change.percent.signum() as i64);
        Difference {
            before: mean(times[0]),
            after: mean(times[1]),
            change,
            verdict: change.verdict(self.threshold),
            components,
            robustness: None,
            kernel_growth: if before.kernel_time == Time::ZERO || after.kernel_time == Time::ZERO {
                1.0
            } else {
                after.kernel_time.share_of(before.kernel_time)
            },
        }
    }

    /// Compares two sides that each repeat one schedule, and so count as one draw each.
    ///
    /// If both were also run on the same seeds, those runs decide. Otherwise each side is as uncertain as
    /// its scatter. A side that has none, as a saved baseline has none, takes the other's.
    fn between_schedules(self, before: &Sample, after: &Sample) -> Change {
        let times = [before, after].map(|sample| sample.times(self.metric)[0]);
        let scatters = [before.scatter.as_ref(), after.scatter.as_ref()];
        let (Some(first), Some(second)) = (scatters[0].or(scatters[1]), scatters[1].or(scatters[0])) else {
            return Change::unpaired(&times[..1], &times[1..]);
        };
        let change = Change::between(times[0], times[1], [first, second].map(|own| self.metric.error(own)));
        let [before, after] = scatters.map(|own| own.map_or(&[][..], |own| self.metric.by_seed(own)));
        if before.len().min(after.len()) < 2 {
            return change;
        }
        change.judged_by(Change::paired(before, after), self.threshold)
    }
}

impl Component {
    /// How much it grew.
    pub fn ps(&self) -> i64 {
        (self.after - self.before).ps() as i64 - (self.before - self.after).ps() as i64
    }
}

impl Difference {
    /// The component that moved furthest in the direction of the verdict, if that is faster or slower.
    ///
    /// A wait for a core is a wait for another kernel, so as much of its change as longer or shorter
    /// kernels explain counts as theirs.
    pub fn moved(&self) -> Option<Component> {
        let sign = match self.verdict {
            Verdict::Slower => 1,
            Verdict::Faster => -1,
            _ => return None,
        };
        let mut parts = self.components.clone();
        let (mut gained, mut lost) = (Time::ZERO, Time::ZERO);
        for wait in parts
            .iter_mut()
            .filter(|part| [Cause::Core, Cause::Stranded].map(Cause::name).contains(&&*part.name))
        {
            let (least, most) = (wait.before.min(wait.after), wait.before.max(wait.after));
            let expected = wait.before.scaled(self.kernel_growth).clamp(least, most);
            (gained, lost) = (gained + expected, lost + wait.before);
            wait.before = expected;
        }
        for kernels in parts.iter_mut().filter(|part| part.name == Cause::Kernel.name()) {
            (kernels.before, kernels.after) = (kernels.before + lost, kernels.after + gained);
        }
        parts.into_iter().max_by_key(|part| sign * part.ps())
    }

    pub fn json(&self) -> Value {
        let components = self.components.iter().map(
            |part| json!({ "name": part.name, "before_ns": part.before.ns(), "after_ns": part.after.ns() }),
        );
        json!({
            "verdict": self.verdict,
            "before_ns": self.before.ns(),
            "after_ns": self.after.ns(),
            "change_percent": self.change.percent,
            "interval_percent": self.change.interval,
            "moved": self.moved().map(|part| part.name),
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

    pub fn difference(&self) -> Option<&Difference> {
        if let Finding::Compared(difference) = &self.finding { Some(difference) } else { None }
    }

    pub fn robustness(&self) -> Option<&Robustness> {
        self.difference()?.robustness.as_ref()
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
        Robustness::add_json(self.robustness(), &mut object);
        object["name"] = json!(self.name);
        object["notes"] = json!(self.notes);
        object
    }
}
