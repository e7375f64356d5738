//! The summary that a person reads.

use std::fmt::Write;

use super::text::printable;
use crate::engine::Time;
use crate::engine::units::{self, count, counted};
use crate::sim::{BackPressure, Runs, Spread, name_ranks};
use crate::trace::{CoreKind, Diagnostic, Layout, RingUse, Source, Summary, Trace};

/// Past this error, a model does not describe the set-up that a capture was taken on.
const FAR: f64 = 0.05;
/// The same for the orchestrator's time, which can be far off while the makespan is right.
const FAR_ORCHESTRATION: f64 = 0.25;

/// A prediction, beside what was recorded if it replays a capture.
pub(crate) fn prediction(name: &str, model: &str, runs: &Runs, recorded: Option<&Trace>) -> String {
    let (outcome, summary) = (&runs.typical, &runs.typical.summary);
    let mut text = heading(name, &format!("on {model}"), summary);
    let measured = recorded.map(Summary::of);
    if outcome.failed() {
        let seed = runs.seed.map(|seed| format!(" with seed {seed}")).unwrap_or_default();
        let when = match summary.makespan {
            Time::ZERO => "before any kernel finished".to_owned(),
            makespan => format!("after {makespan} of kernels"),
        };
        line(&mut text, "failed", when + &seed);
    } else {
        let beside = |predicted: Time, measured: Option<Time>| match measured {
            Some(measured) => {
                format!("predicted, {measured} measured ({:+.1}%)", 100.0 * predicted.error_from(measured))
            }
            None => String::new(),
        };
        // A capture with no submit records does not say when orchestration began.
        let latency = measured
            .as_ref()
            .filter(|measured| measured.orchestration.is_some())
            .map(|measured| measured.latency);
        let makespan = measured.as_ref().map(|measured| measured.makespan);
        for (label, spread, measured, meaning) in [
            ("latency", runs.latency, latency, "start of orchestration to last completion"),
            ("makespan", runs.makespan, makespan, "first kernel start to last kernel end"),
        ] {
            let beside = Some(beside(spread.median, measured)).filter(|beside| !beside.is_empty());
            line(
                &mut text,
                label,
                format!(
                    "{} {}{}",
                    spread.median,
                    beside.unwrap_or(format!("({meaning})")),
                    range(spread, runs.count)
                ),
            );
        }
        usage(&mut text, summary);
    }
    rings(&mut text, &summary.rings);
    for pressure in &outcome.back_pressure {
        line(&mut text, "back-pressure", back_pressure(pressure));
    }
    if !outcome.assumed_kernels.is_empty() {
        line(&mut text, "assumed times", outcome.assumed_kernels.join(", "));
    }
    if !outcome.assumed_costs.is_empty() {
        line(&mut text, "assumed costs", outcome.assumed_costs.join(", "));
    }
    notes(&mut text, recorded.map_or(&[], |trace| &trace.notes));
    if let (Some(predicted), Some(took)) =
        (summary.orchestration, measured.as_ref().and_then(|run| run.orchestration))
        && !outcome.failed()
        && predicted.error_from(took).abs() > FAR_ORCHESTRATION
    {
        notes(
            &mut text,
            &[format!(
                "the recorded orchestrator took {took}, so trust no conclusion that rests on its pace"
            )],
        );
    }
    if !outcome.failed()
        && measured.is_some_and(|measured| runs.makespan.median.error_from(measured.makespan).abs() > FAR)
    {
        let advice = "the prediction is far from what was recorded. Costs belong to a set-up (runtime build, profiling level): `tickmesh calibrate` fits a model to this one";
        notes(&mut text, &[advice.to_owned()]);
    }
    text + &diagnostics(&outcome.diagnostics)
}

/// What a trace recorded.
pub(crate) fn recording(trace: &Trace) -> String {
    let summary = Summary::of(trace);
    let origin = match (trace.origin.source, &trace.origin.device) {
        (Source::Simulated, _) => format!("simulated on {}", trace.origin.model),
        (_, Some(device)) => format!("measured on {device}"),
        (_, None) => format!("captured on {}", trace.origin.model),
    };
    let mut text = heading(&trace.name, &origin, &summary);
    if summary.orchestration.is_some() {
        line(
            &mut text,
            "latency",
            format!("{} (start of orchestration to last completion)", summary.latency),
        );
    }
    line(&mut text, "makespan", format!("{} (first kernel start to last kernel end)", summary.makespan));
    usage(&mut text, &summary);
    rings(&mut text, &summary.rings);
    notes(&mut text, &trace.notes);
    text
}

/// Those that differ only in the rank that leads their message are said once, for all those ranks.
pub(crate) fn diagnostics(diagnostics: &[Diagnostic]) -> String {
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
    let lines = |(rest, ranks): (Diagnostic, Vec<u32>)| {
        let lead = if ranks.is_empty() { String::new() } else { name_ranks(&ranks) };
        let text = rest.reworded(|message| lead + message).to_string();
        format!("\n{}", text.lines().map(|line| format!("{}\n", printable(line))).collect::<String>())
    };
    folded.into_iter().map(lines).collect()
}

/// One labelled line of a summary.
pub(crate) fn line(text: &mut String, label: &str, value: String) {
    let _ = writeln!(text, "  {label:<14}{}", printable(&value));
}

fn heading(name: &str, origin: &str, summary: &Summary) -> String {
    let title = format!("{name} {origin}: {}, {}", counted(summary.tasks, "task"), device(&summary.layout));
    format!("{}\n\n", printable(&title))
}

fn device(layout: &Layout) -> String {
    let mut parts = vec![counted(layout.clusters.into(), layout.unit.as_deref().unwrap_or("cluster"))];
    parts.extend((layout.schedulers > 0).then(|| counted(layout.schedulers.into(), "scheduler")));
    let each = parts.join(" and ");
    if layout.ranks > 1 { format!("{} of {each}", counted(layout.ranks.into(), "rank")) } else { each }
}

fn range(spread: Spread, runs: u64) -> String {
    if runs > 1 {
        format!("; median of {runs} runs, 90% in {} to {}", spread.low, spread.high)
    } else {
        String::new()
    }
}

fn usage(text: &mut String, summary: &Summary) {
    let layout = &summary.layout;
    if let Some(span) = summary.orchestration {
        let waits =
            [(summary.ring_stall(), "stalled on full rings"), (summary.scalar_wait, "waiting for tensors")];
        let waits =
            waits.iter().filter(|wait| wait.0 > Time::ZERO).map(|(time, what)| format!(", {time} {what}"));
        line(text, "orchestrator", format!("{span}{}", waits.collect::<String>()));
    }
    if let Some(busy) = summary.scheduler_busy {
        let threads = u64::from(layout.threads()) * u64::from(layout.ranks);
        let share = 100.0 * busy.share_of(summary.latency * threads);
        line(text, "schedulers", format!("{busy} of work, {share:.0}% of {}", counted(threads, "thread")));
    }
    let kinds = [CoreKind::Aic, CoreKind::Aiv].into_iter().filter(|&kind| layout.count(kind) > 0);
    let shares =
        kinds.map(|kind| format!("{} {:.1}%", layout.kind_name(kind), 100.0 * summary.utilisation(kind)));
    line(text, "utilisation", shares.collect::<Vec<_>>().join(", "));
    summary.traffic.iter().for_each(|traffic| super::traffic::lines(text, traffic));
    let forms = summary.tma_copies.into_iter().zip(["as 1-D", "by tensor map"]).filter(|form| form.0 > 0);
    let forms: Vec<_> = forms.map(|(copies, how)| format!("{} {how}", count(copies))).collect();
    if !forms.is_empty() {
        line(text, "TMA copies", forms.join(", "));
    }
}

fn rings(text: &mut String, rings: &[RingUse]) {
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
        "ring {ring} {}: {stalled} lost in {}, the longest {longest}{head}; it drained",
        kind.name(),
        counted(*stalls, "stall")
    )
}

pub(crate) fn notes(text: &mut String, notes: &[String]) {
    for note in notes {
        line(text, "note", note.clone());
    }
}
