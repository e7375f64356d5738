//! The summary that a person reads.

use std::fmt::Write;

use super::prediction::{Range, RunFacts};
use super::{traffic, utilisation};
use crate::analysis::study::assumed::Reliance;
use crate::analysis::study::uncertainty::Likely;
use crate::engine::Time;
use crate::engine::units::{self, count, counted};
use crate::io::text::{printable, some_of};
use crate::sim::{BackPressure, name_ranks};
use crate::trace::{Diagnostic, Layout, RingUse, Source, Summary, Trace};

/// How many kernels with assumed times are named. The JSON has them all.
const SHOWN_KERNELS: usize = 16;

const MAKESPAN: &str = "first kernel start to last kernel end";

fn latency_meaning(summary: &Summary) -> &'static str {
    if summary.fixed_scheduler {
        "start of the run to last completion"
    } else {
        "start of orchestration to last completion"
    }
}

/// A prediction, beside what was recorded if it replays a capture.
pub(crate) fn prediction(prediction: &RunFacts) -> String {
    let (outcome, summary) = (&prediction.runs.typical, &prediction.runs.typical.summary);
    let mut text = heading(prediction.name, &format!("on {}", prediction.model.name()), summary);
    if outcome.failed() {
        failure(&mut text, summary, prediction.runs.seed);
    } else {
        predicted_times(&mut text, prediction);
        usage(&mut text, summary);
        busy_times(&mut text, prediction);
    }
    rings(&mut text, summary);
    for pressure in outcome.back_pressure.iter().filter(|_| !summary.fixed_scheduler) {
        line(&mut text, "back-pressure", back_pressure(pressure));
    }
    if !outcome.assumed_kernels.is_empty() {
        line(&mut text, "assumed times", some_of(outcome.assumed_kernels.iter(), SHOWN_KERNELS));
    }
    if let (Some(share), Some(Reliance { at_zero: Some(at_zero), doubled, .. })) =
        (prediction.assumed_share(), &prediction.given.reliance)
    {
        let doubled = doubled.map_or("the run fails".to_owned(), |latency| latency.to_string());
        let effect = format!(
            "{:.0}% of the latency: it is {at_zero} if they are zero, and {doubled} if they double",
            100.0 * share
        );
        line(&mut text, "their weight", effect);
    }
    if !outcome.assumed_costs.is_empty() {
        line(&mut text, "assumed costs", outcome.assumed_costs.join(", "));
    }
    for (chip, keys) in prediction.borrowed_costs() {
        line(&mut text, "borrowed", format!("from {chip}: {}", keys.join(", ")));
    }
    notes(&mut text, &prediction.notes());
    text + &diagnostics(&outcome.diagnostics)
}

fn failure(text: &mut String, summary: &Summary, seed: Option<u64>) {
    let seed = seed.map(|seed| format!(" with seed {seed}")).unwrap_or_default();
    let when = match summary.makespan {
        Time::ZERO => "before any kernel finished".to_owned(),
        makespan => format!("after {makespan} of kernels"),
    };
    line(text, "failed", when + &seed);
}

fn predicted_times(text: &mut String, prediction: &RunFacts) {
    let (runs, ranges) = (prediction.runs, prediction.ranges());
    let recorded = prediction.recorded_totals.as_ref();
    let has_error = prediction.reference().is_some();
    // A capture with no submit records does not say when orchestration began.
    let latency = recorded.filter(|run| run.orchestration.is_some() || prediction.replays_a_job());
    let latency = latency.map(|run| run.latency);
    let figures = [
        ("latency", runs.latency.median, latency, latency_meaning(&runs.typical.summary)),
        ("makespan", runs.makespan.median, recorded.map(|run| run.makespan), MAKESPAN),
    ];
    for (index, (label, predicted, recorded, meaning)) in figures.into_iter().enumerate() {
        let mut value = match recorded {
            Some(measured) if has_error => {
                let error = 100.0 * predicted.error_from(measured);
                format!("{predicted} predicted, {measured} measured ({error:+.1}%)")
            }
            Some(recorded) => format!("{predicted} predicted, {recorded} recorded without the changes"),
            None => format!("{predicted} ({meaning})"),
        };
        match ranges.map(|ranges| ranges[index]) {
            Some(Range { low, high, runs: count }) if runs.count > 1 => {
                value += &format!("; median of {count} runs, 90% in {low} to {high}");
            }
            Some(Range { low, high, .. }) => value += &format!("; {low} to {high} with noise"),
            None => {}
        }
        line(text, label, value);
    }
    let likely = match (prediction.likely, prediction.likely_ranges()) {
        (Likely::Drawn(_), Some([[least, most], [low, high]])) => {
            format!("latency {least} to {most}, makespan {low} to {high} (90%, with the model's error)")
        }
        (Likely::TooLong, _) => {
            "the run is too long to vary its costs at once; `--vary-costs always` does".to_owned()
        }
        _ => return,
    };
    line(text, "likely range", likely);
}

fn busy_times(text: &mut String, prediction: &RunFacts) {
    for (part, busy) in prediction.busy_times.named() {
        let verdict = match prediction.reference() {
            Some(_) => format!("measured ({:+.1}%)", 100.0 * busy.error()),
            None => "recorded without the changes".to_owned(),
        };
        line(text, "busy time", format!("{part} {} predicted, {} {verdict}", busy.predicted, busy.measured));
    }
}

/// What a trace recorded.
pub(crate) fn recording(trace: &Trace) -> String {
    let summary = Summary::of(trace);
    let origin = match (trace.origin.source, &trace.origin.device) {
        (Source::Simulated, _) => format!("simulated on {}", trace.origin.model),
        (_, Some(device)) => format!("measured on {device}"),
        _ if trace.origin.cpu_simulator => "captured on what looks like simpler's CPU simulator".to_owned(),
        (_, None) => format!("captured on {}", trace.origin.model),
    };
    let mut text = heading(&trace.name, &origin, &summary);
    if trace.failed() {
        failure(&mut text, &summary, trace.origin.seed);
    } else {
        if summary.orchestration.is_some() || !trace.executions.is_empty() {
            line(&mut text, "latency", format!("{} ({})", summary.latency, latency_meaning(&summary)));
        }
        line(&mut text, "makespan", format!("{} ({MAKESPAN})", summary.makespan));
        usage(&mut text, &summary);
    }
    rings(&mut text, &summary);
    notes(&mut text, &trace.notes);
    text + &diagnostics(&trace.diagnostics)
}

pub(crate) fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    let lines = |diagnostic: &Diagnostic| {
        let text = diagnostic.to_string();
        format!("\n{}", text.lines().map(|line| format!("{}\n", printable(line))).collect::<String>())
    };
    folded(diagnostics).iter().map(lines).collect()
}

/// Diagnostics that differ only in the rank that starts their message become one, for all those ranks.
pub(super) fn folded(diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut folded: Vec<(Diagnostic, Vec<u32>)> = Vec::new();
    for diagnostic in diagnostics {
        let rank = diagnostic
            .message()
            .strip_prefix("rank ")
            .and_then(|rest| rest.split([':', ',']).next()?.parse().ok());
        let lead = rank.map_or(0, |rank: u32| format!("rank {rank}").len());
        let rest = diagnostic.clone().reworded(|message| message[lead..].to_owned());
        match folded.iter_mut().find(|known| rank.is_some() && known.0.to_string() == rest.to_string()) {
            Some((_, ranks)) => ranks.extend(rank),
            None => folded.push((rest, rank.into_iter().collect())),
        }
    }
    let with_ranks = |(rest, ranks): (Diagnostic, Vec<u32>)| {
        let lead = if ranks.is_empty() { String::new() } else { name_ranks(&ranks) };
        rest.reworded(|message| lead + message)
    };
    folded.into_iter().map(with_ranks).collect()
}

/// One labelled line of a summary.
pub(crate) fn line(text: &mut String, label: &str, value: String) {
    let _ = writeln!(text, "  {label:<14}{}", printable(&value));
}

fn heading(name: &str, origin: &str, summary: &Summary) -> String {
    let mut parts = vec![counted(summary.tasks, "task")];
    if summary.layout.clusters > 0 {
        parts.push(device(&summary.layout));
    } else if summary.layout.ranks > 1 {
        parts.push(counted(summary.layout.ranks.into(), "rank"));
    }
    parts.extend(
        summary.tracks.iter().map(|(&kind, used)| counted(used.count, utilisation::track_noun(kind))),
    );
    let title = format!("{name} {origin}: {}", parts.join(", "));
    format!("{}\n\n", printable(&title))
}

/// The cores and threads of a layout, in words.
pub(crate) fn device(layout: &Layout) -> String {
    let mut parts = vec![counted(layout.clusters.into(), layout.unit.as_deref().unwrap_or("cluster"))];
    parts.extend((layout.schedulers > 0).then(|| counted(layout.schedulers.into(), "scheduler")));
    let each = parts.join(" and ");
    if layout.ranks > 1 { format!("{} of {each}", counted(layout.ranks.into(), "rank")) } else { each }
}

fn usage(text: &mut String, summary: &Summary) {
    let layout = &summary.layout;
    if let Some(span) = summary.orchestration {
        let (label, stall) = if summary.fixed_scheduler {
            ("launching", "stalled on a full launch queue")
        } else {
            ("orchestrator", "stalled on full rings")
        };
        let waits = [(summary.ring_stall(), stall), (summary.scalar_wait, "waiting for tensors")];
        let waits =
            waits.iter().filter(|wait| wait.0 > Time::ZERO).map(|(time, what)| format!(", {time} {what}"));
        line(text, label, format!("{span}{}", waits.collect::<String>()));
    }
    if let Some(busy) = summary.scheduler_busy {
        let threads = u64::from(layout.threads()) * u64::from(layout.ranks);
        let share = 100.0 * busy.share_of(summary.latency * threads);
        line(text, "schedulers", format!("{busy} of work, {share:.0}% of {}", counted(threads, "thread")));
    }
    let contention = &summary.contention;
    for (who, waits) in [("orchestrator", &contention.orchestrator), ("schedulers", &contention.schedulers)] {
        if let Some((state, most)) = waits.iter().max_by_key(|(_, wait)| **wait) {
            let all: Time = waits.values().copied().sum();
            let share = 100.0 * most.share_of(all);
            line(text, "contention", format!("{all} for the {who}, {share:.0}% of it from {}", state.name()));
        }
    }
    let shares = utilisation::shares(summary).into_iter();
    let shares: Vec<_> = shares.map(|(name, share)| format!("{name} {:.1}%", 100.0 * share)).collect();
    if !shares.is_empty() {
        line(text, "utilisation", shares.join(", "));
    }
    for (label, value) in summary.traffic.iter().flat_map(traffic::lines) {
        line(text, label, value);
    }
    let forms = summary.tma_copies.into_iter().zip(["as 1-D", "by tensor map"]).filter(|form| form.0 > 0);
    let forms: Vec<_> = forms.map(|(copies, how)| format!("{} {how}", count(copies))).collect();
    if !forms.is_empty() {
        line(text, "TMA copies", forms.join(", "));
    }
}

fn rings(text: &mut String, summary: &Summary) {
    let rings = if summary.fixed_scheduler { &[] } else { &summary.rings[..] };
    for (index, RingUse { peak, limit, .. }) in
        rings.iter().enumerate().filter(|(_, ring)| ring.peak.tasks > 0)
    {
        let mut parts = vec![format!("{} of {} slots", count(peak.tasks.into()), count(limit.tasks.into()))];
        parts.extend(
            (peak.heap > 0)
                .then(|| format!("{} of {} heap", units::size(peak.heap), units::size(limit.heap))),
        );
        parts.extend((peak.deps > 0).then(|| {
            format!("{} of {} dependency entries", count(peak.deps.into()), count(limit.deps.into()))
        }));
        line(text, &format!("ring {index} peak"), parts.join(", "));
    }
}

fn back_pressure(pressure: &BackPressure) -> String {
    let BackPressure { ring, kind, stalls, stalled, longest, head } = pressure;
    let head = head.as_ref().map(|(id, kernel)| format!(" behind {id} (`{kernel}`)")).unwrap_or_default();
    format!(
        "ring {ring} {}: {stalled} in {}, the longest {longest}{head}; it drained",
        kind.name(),
        counted(*stalls, "stall")
    )
}

pub(crate) fn notes(text: &mut String, notes: &[String]) {
    for note in notes {
        line(text, "note", note.clone());
    }
}
