//! One workload's line in a comparison or a suite.

use crate::analysis::study::compare::{self, Finding};
use crate::analysis::study::uncertainty::Robustness;
use crate::analysis::study::{Verdict, mean};
use crate::trace::Diagnostic;

/// One workload of a [`Comparison`](crate::Comparison) or a [`Bench`](crate::Bench).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Case {
    /// The workload's name, or the suite's name for the case.
    pub name: String,
    /// How the second side compares with the first. It is none if a side failed or is missing.
    pub verdict: Option<Verdict>,
    /// The mean time of the first side, or of the baseline.
    pub before_ns: Option<f64>,
    /// The mean time of the second side, or of the suite's run.
    pub after_ns: Option<f64>,
    /// By how much the second side is slower.
    pub change_percent: Option<f64>,
    /// The 95% interval of that change, if the runs give one.
    pub interval_percent: Option<[f64; 2]>,
    /// Whether the verdict survives the uncertainty of the costs. It is none if that was not tried.
    pub robust: Option<bool>,
    /// The keys that were found to overturn the verdict, alone or together.
    pub rests_on: Vec<String>,
    /// The least and the greatest change that other values of the costs gave.
    pub varied_percent: Option<[f64; 2]>,
    /// The name of the component that explains most of a verdict of faster or slower.
    pub moved: Option<String>,
    /// The parts of the critical path.
    pub components: Vec<Component>,
    /// The caveats that a reader of these figures must be given.
    pub notes: Vec<String>,
    /// Why a side failed, if one did.
    pub diagnostics: Vec<Diagnostic>,
}

/// One part of the critical path, on both sides of a [`Case`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Component {
    /// What the time was spent on.
    pub name: String,
    /// Its mean on the first side.
    pub before_ns: f64,
    /// Its mean on the second side.
    pub after_ns: f64,
}

impl Case {
    pub(super) fn of(case: &compare::Case) -> Case {
        let named = Case {
            name: case.name.clone(),
            notes: case.notes.clone(),
            diagnostics: case.diagnostics().to_vec(),
            ..Case::default()
        };
        let component = |part: &compare::Component| Component {
            name: part.name.clone(),
            before_ns: part.before.ns(),
            after_ns: part.after.ns(),
        };
        match &case.finding {
            Finding::Compared(comparison) => Case {
                verdict: Some(comparison.verdict),
                before_ns: Some(comparison.before.ns()),
                after_ns: Some(comparison.after.ns()),
                change_percent: Some(comparison.change.percent),
                interval_percent: comparison.change.interval,
                robust: case.robustness().map(|found| found.is_robust),
                rests_on: case.robustness().map(Robustness::rests_on).unwrap_or_default(),
                varied_percent: case.robustness().map(|found| found.range),
                moved: comparison.moved().map(|part| part.name),
                components: comparison.components.iter().map(component).collect(),
                ..named
            },
            Finding::Alone(sample) => Case { after_ns: Some(mean(&sample.latency).ns()), ..named },
            Finding::Dropped | Finding::Failed(_) => named,
        }
    }
}

/// The diagnostics of all the cases that failed.
pub(super) fn diagnostics(cases: &[compare::Case]) -> Vec<Diagnostic> {
    cases.iter().flat_map(compare::Case::diagnostics).cloned().collect()
}
