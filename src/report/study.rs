//! Comparisons, what-if lists and ring sizes as tables.

use serde_json::Value;

use super::Page;
use super::robustness::{self, RANGE};
use crate::analysis::study::compare::{Case, Component, Difference, Finding};
use crate::analysis::study::rings::{self, RingSizes};
use crate::analysis::study::what_if::{Trial, WhatIf};
use crate::analysis::study::{Setting, Verdict, mean};
use crate::engine::{Time, units};
use crate::trace::Diagnostic;

const CHANGE: &str = ">change (95% interval)";

/// Writes the growth of a component with its sign, as in `+1.20 us`.
fn signed(part: &Component) -> String {
    let sign = ["-", "", "+"][(part.ps().signum() + 1) as usize];
    format!("{sign}{}", Time::from_ps(part.ps().unsigned_abs()))
}

/// A setting with a pattern, or with a name that a shell would take apart, is quoted so that it can be pasted.
fn for_shell(setting: &Setting) -> String {
    let text = setting.to_string();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "_.,=/+-:@%".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Page {
    /// Adds a table with a row for each case, and then the cause of each failure.
    pub fn cases(&mut self, cases: &[Case]) {
        let row = |Case { name, finding, .. }: &Case| {
            let cells = match finding {
                Finding::Compared(comparison @ Difference { before, after, change, .. }) => {
                    let moved = comparison.moved().map(|part| format!("{} {}", part.name, signed(&part)));
                    [
                        before.to_string(),
                        after.to_string(),
                        change.to_string(),
                        robustness::range(comparison),
                        robustness::verdict(comparison),
                        moved.unwrap_or_default(),
                    ]
                }
                Finding::Alone(sample) => {
                    ["", &mean(&sample.latency).to_string(), "", "", "new", ""].map(str::to_owned)
                }
                Finding::Dropped => ["", "", "", "", "not run", ""].map(str::to_owned),
                Finding::Failed(_) => ["", "", "", "", "failed", ""].map(str::to_owned),
            };
            [name.clone()].into_iter().chain(cells).collect()
        };
        let titles = ["workload", ">before", ">after", CHANGE, RANGE, "verdict", "moved most"];
        self.verdicts(&titles, cases.iter().map(row).collect());
        self.doubts(cases.iter().filter_map(|case| Some((case.name.as_str(), case.difference()?))));
        self.remarks(cases);
    }

    /// Adds a table of verdicts. It lacks the column [`RANGE`] if no verdict was tried with other costs.
    fn verdicts(&mut self, titles: &[&str], mut rows: Vec<Vec<String>>) {
        let mut titles = titles.to_vec();
        let column = titles.iter().position(|&title| title == RANGE);
        if let Some(column) = column.filter(|&column| rows.iter().all(|row| row[column].is_empty())) {
            titles.remove(column);
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
        self.table(&titles, rows);
    }

    /// Adds a table with a row for each case that had nothing to be compared with.
    pub fn samples(&mut self, cases: &[Case]) {
        let row = |Case { name, finding, .. }: &Case| {
            let Finding::Alone(sample) = finding else { return vec![name.clone(), "failed".to_owned()] };
            let [least, most] = [Iterator::min, Iterator::max]
                .map(|pick| pick(sample.latency.iter().copied()).unwrap_or_default());
            let largest = sample.components.iter().max_by_key(|part| part.1);
            let whole = sample.components.values().copied().sum();
            let largest = largest.map(|(name, time)| format!("{name} {:.0}%", 100.0 * time.share_of(whole)));
            let times =
                [mean(&sample.latency), least, most, mean(&sample.makespan)].map(|time| time.to_string());
            [name.clone(), units::count(sample.tasks)].into_iter().chain(times).chain(largest).collect()
        };
        self.table(
            &["workload", ">tasks", ">latency", ">least", ">most", ">makespan", "largest part"],
            cases.iter().map(row),
        );
        self.remarks(cases);
    }

    /// Adds the cases' notes, and the cause of each failure.
    fn remarks(&mut self, cases: &[Case]) {
        for case in cases {
            let lead = if cases.len() > 1 { format!("{}: ", case.name) } else { String::new() };
            case.notes.iter().for_each(|note| self.text(format!("note: {lead}{note}")));
        }
        for case in cases.iter().filter(|case| !case.diagnostics().is_empty()) {
            for side in case.diagnostics().chunk_by(|a, b| a.detail("side") == b.detail("side")) {
                let name = side[0].detail("side").and_then(Value::as_str).map(|side| format!(" ({side})"));
                let seed = side[0].detail("seed").map(|seed| format!(" with seed {seed}"));
                self.heading(format!(
                    "{}{} failed{}",
                    case.name,
                    name.unwrap_or_default(),
                    seed.unwrap_or_default()
                ));
                self.diagnostics(side);
            }
        }
    }

    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        diagnostics.iter().for_each(|found| self.text(found.to_string().replace("\n  ", "; ")));
    }

    pub fn components(&mut self, name: &str, comparison: &Difference) {
        let row = |part: &Component| {
            vec![part.name.clone(), part.before.to_string(), part.after.to_string(), signed(part)]
        };
        self.table(
            &[&format!("critical path of {name}"), ">before", ">after", ">change"],
            comparison.components.iter().map(row),
        );
        let percent = 100.0 * (comparison.kernel_growth - 1.0);
        if percent.abs() >= 0.1 {
            self.text(format!("Time in kernels changed by {percent:+.1}% over all cores, and waits for a core change with it."));
        }
    }

    pub fn what_if(&mut self, what_if: &WhatIf) {
        let row = |Trial { idea, result }: &Trial| {
            let how = if idea.is_switch {
                idea.settings.iter().map(for_shell).collect::<Vec<_>>().join(" --set ")
            } else {
                String::new()
            };
            match result {
                Ok(comparison) => vec![
                    idea.name.clone(),
                    comparison.change.to_string(),
                    robustness::range(comparison),
                    robustness::verdict(comparison),
                    how,
                ],
                Err(kind) => {
                    vec![idea.name.clone(), String::new(), String::new(), format!("fails: {kind}"), how]
                }
            }
        };
        let (legal, beyond): (Vec<_>, Vec<_>) =
            what_if.trials.iter().partition(|trial| trial.idea.beyond_chip.is_none());
        self.verdicts(&["what if", CHANGE, RANGE, "verdict", "--set"], legal.into_iter().map(row).collect());
        self.text(match &what_if.best {
            Some(Trial {
                idea,
                result: Ok(best @ Difference { before, after, change, verdict: Verdict::Faster, .. }),
            }) => {
                let flags: Vec<_> =
                    idea.settings.iter().map(|setting| format!("--set {}", for_shell(setting))).collect();
                let verdict = robustness::verdict(best);
                format!(
                    "Best together, on fresh seeds: {before} to {after}, {change}, {verdict}, with {}",
                    flags.join(" ")
                )
            }
            Some(Trial { idea, .. }) => {
                format!("On fresh seeds the best switches ({}) were not surely faster.", idea.name)
            }
            None => "No policy or switch that the chip accepts is surely faster.".to_owned(),
        });
        if !beyond.is_empty() {
            let with_reason = |trial: &Trial| {
                let mut cells = row(trial);
                cells[4] = trial.idea.beyond_chip.clone().unwrap_or_default();
                cells
            };
            self.verdicts(
                &["not on this chip", CHANGE, RANGE, "verdict", "why"],
                beyond.into_iter().map(with_reason).collect(),
            );
        }
        let named = what_if.trials.iter().map(|trial| (trial.idea.name.as_str(), trial));
        let named = named.chain(what_if.best.iter().map(|best| ("the best together", best)));
        self.doubts(named.filter_map(|(name, trial)| Some((name, trial.result.as_ref().ok()?))));
        what_if.notes.iter().for_each(|note| self.text(format!("note: {note}")));
    }

    pub fn ring_sizes(&mut self, found: &RingSizes) {
        let mut rows = Vec::new();
        for (ring, used) in
            found.unlimited.summary.rings.iter().enumerate().filter(|(_, ring)| ring.peak.tasks > 0)
        {
            for &capacity in &found.sized {
                let amounts = [
                    found.finishing.sizes[capacity][ring],
                    found.free.sizes[capacity][ring],
                    rings::amount_in(used.peak, capacity),
                ];
                let shown = amounts.map(|amount| capacity.amount(amount));
                rows.push([ring.to_string(), capacity.name().to_owned()].into_iter().chain(shown).collect());
            }
        }
        self.table(&[">ring", "size", ">finishes", ">costs no time", ">peak if unlimited"], rows);
        for (what, fit) in
            [("Finishes under every schedule", &found.finishing), ("Costs no time", &found.free)]
        {
            let flags: Vec<_> =
                found.settings(fit).iter().map(|setting| format!("--set {setting}")).collect();
            self.text(format!("{what} ({} with no noise): {}", fit.latency, flags.join(" ")));
        }
        found.notes.iter().for_each(|note| self.text(format!("note: {note}")));
    }
}
