//! Whether a verdict survives the uncertainty of the costs, in words.

use crate::analysis::study::Verdict;
use crate::analysis::study::compare::Difference;
use crate::analysis::study::uncertainty::{Figure, Robustness, Upset};
use crate::model::{CostRange, Grounds};

/// More kernels than this are counted, and named only in the JSON.
const MOST_NAMES: usize = 6;

/// The title of the column that [`range`] fills.
pub(super) const RANGE: &str = ">with costs varied";

/// The verdict as a table gives it. One that does not survive is kept only as an aside.
pub(super) fn verdict(difference: &Difference) -> String {
    match (&difference.robustness, difference.verdict) {
        (None, verdict) | (_, verdict @ Verdict::Inconclusive) => verdict.to_string(),
        (Some(found), verdict) if found.is_robust => format!("{verdict}, robust"),
        (Some(_), verdict) => format!("cannot tell ({verdict} as modelled)"),
    }
}

pub(super) fn range(difference: &Difference) -> String {
    match &difference.robustness {
        None => String::new(),
        Some(Robustness { figures: 0, .. }) => "none is uncertain".to_owned(),
        Some(Robustness { range: [low, high], .. }) => format!("{low:+.2} to {high:+.2}"),
    }
}

/// Why a verdict does not survive, and what would settle it.
pub(super) fn doubt(difference: &Difference) -> Option<String> {
    let found = difference.robustness.as_ref().filter(|found| !found.is_robust)?;
    if found.upsets.is_empty() {
        let text = match (found.has_more, difference.verdict) {
            (true, _) => "other values of several costs overturn it, and a baseline cannot show which",
            (false, Verdict::Inconclusive) => return None,
            (false, _) => {
                "it lies too near the threshold to hold at other costs; more `--runs` may settle it"
            }
        };
        return Some(format!("{text}."));
    }
    let upsets: Vec<_> = found.upsets.iter().map(upset).collect();
    let wanted = wanted(&found.upsets.iter().flat_map(|upset| &upset.figures).collect::<Vec<_>>());
    let more = if found.has_more { " Other costs can overturn it too." } else { "" };
    Some(format!("{}. To settle it, measure {}.{more}", upsets.join("; "), listed(&wanted)))
}

fn upset(upset: &Upset) -> String {
    let mut settings = Vec::new();
    for end in [-1.0, 1.0] {
        let figures: Vec<_> = upset.figures.iter().filter(|figure| figure.1 == end).collect();
        settings.extend(costs(&figures).map(|range| format!("{}={}", range.key, range.text_at(end))));
        let scale = Figure::KernelTimes(Vec::new()).text_at(end);
        settings.extend(kernel_times(&figures).map(|times| format!("{times} scaled by {scale}")));
    }
    let others = if upset.is_alone { "" } else { ", among other changed costs," };
    match upset.percent {
        Some(percent) => format!("with {}{others} the change is {percent:+.2}%", listed(&settings)),
        None => format!("with {}{others} a side fails", listed(&settings)),
    }
}

/// What to measure, each with how it is known now.
fn wanted(figures: &[&(Figure, f64)]) -> Vec<String> {
    let cost = |range: &CostRange| {
        let grounds = match range.grounds {
            Grounds::Stated => "within a stated range",
            Grounds::Fitted => "fitted",
            Grounds::FittedElsewhere => "fitted, perhaps on another set-up",
            Grounds::Published => "with no interval",
            Grounds::Borrowed => "from another chip",
            Grounds::Assumed => "assumed",
        };
        format!("{} (now {}, {grounds})", range.key, range.text_at(0.0))
    };
    costs(figures).map(cost).chain(kernel_times(figures).map(|times| format!("{times} (assumed)"))).collect()
}

fn costs<'a>(figures: &[&'a (Figure, f64)]) -> impl Iterator<Item = &'a CostRange> {
    figures.iter().filter_map(|(figure, _)| match figure {
        Figure::Cost(range) => Some(range),
        Figure::KernelTimes(_) => None,
    })
}

/// The kernel times among the figures, as one phrase.
fn kernel_times(figures: &[&(Figure, f64)]) -> Option<String> {
    let names = figures.iter().flat_map(|(figure, _)| match figure {
        Figure::Cost(_) => &[][..],
        Figure::KernelTimes(names) => names,
    });
    match &names.map(String::as_str).collect::<Vec<_>>()[..] {
        [] => None,
        [name] => Some(format!("the time of {name}")),
        names if names.len() <= MOST_NAMES => Some(format!("the times of {}", names.join(", "))),
        names => Some(format!("the times of {} kernels", names.len())),
    }
}

/// Joins phrases as in `a, b and c`.
fn listed(phrases: &[String]) -> String {
    match phrases {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => phrases.concat(),
    }
}
