//! Scheduler changes that upstream measured before and after, against `tickmesh compare`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use crate::command::tickmesh;

/// Upstream takes a change of up to this many percent for noise.
const NOISE: f64 = 2.0;
const SEEDS: &str = "10";

const METHOD: &str = "\
## Published scheduler changes

Each change was measured on a2a3 silicon, and is published in the commit or note named, in
hw-native-sys/simpler. Each is rebuilt as two settings of the shipped `a2a3` model, over 10 paired seeds.
These are **predictions**: no cost was fitted to any of the changes. But no source gives its kernels'
times, so those are the built-in scenarios' own, and the costs are those of a later runtime.

A prediction *agrees* within 2 points, which upstream takes for noise. Its *direction* is right if both
changes are beyond 2% on the same side. Anything else is a **miss**.
";

const LIMITS: &str = "\
- Threads do not contend for shared queues or cache lines in the model. That is the reason given for the
  resolver's gain, and the model's resolver can only move work from one thread to another.
- Thread-local buffers cost only their spills and the tasks that they keep from other threads.
- A store barrier costs 30 ns, and nothing else gets cheaper when a batch shares one.
- The Qwen3 graphs that upstream measured are older than `qwen3-decode`. Some benchmarks of its set are
  not rebuilt.
";

struct Change {
    name: &'static str,
    source: &'static str,
    /// Both sides' settings, and then each side's own.
    common: &'static str,
    before: &'static str,
    after: &'static str,
    /// A workload with its flags, the span, and the least and most that the source gives, in percent.
    rows: &'static [(&'static str, Span, [f64; 2])],
}

#[derive(Clone, Copy)]
enum Span {
    Orchestration,
    Makespan,
    /// Upstream's "Effective".
    Latency,
}

const fn measured(before: f64, after: f64) -> [f64; 2] {
    [100.0 * (after / before - 1.0); 2]
}

const QWEN3: &str = "qwen3-decode -p layers=2";

/// Thread-local ready buffers existed until July 2026, so earlier changes run with them.
const CHANGES: [Change; 5] = [
    Change {
        name: "Fan-out wiring moves from the orchestrator to scheduler 0",
        source: "c0d41a05f",
        common: "runtime.policy=local",
        before: "runtime.wiring=orchestrator",
        after: "runtime.wiring=scheduler",
        rows: &[
            ("paged-attention-unroll", Span::Orchestration, measured(914.0, 739.0)),
            ("paged-attention-unroll", Span::Latency, measured(1143.0, 1148.0)),
        ],
    },
    Change {
        name: "Four schedulers become three and a resolver (the chain is \"a few percent\" slower)",
        source: "453ff71b9",
        common: "runtime.kind=host_build_graph rings.task_window=131072 rings.heap=4GiB",
        before: "runtime.schedulers=4 runtime.resolver=false",
        after: "runtime.schedulers=3 runtime.resolver=true",
        rows: &[
            ("paged-attention", Span::Makespan, measured(29.5, 25.4)),
            ("layered-dag -p tasks=1000 -p width=1", Span::Makespan, [2.0, 5.0]),
        ],
    },
    Change {
        name: "Thread-local ready buffers are removed",
        source: "b31253f6a",
        common: "",
        before: "runtime.policy=local",
        after: "runtime.policy=fifo",
        rows: &[
            ("paged-attention-batch", Span::Latency, [-18.0; 2]),
            (QWEN3, Span::Latency, [-4.4; 2]),
            ("paged-attention-unroll", Span::Latency, [-18.0, -4.0]),
            ("bgemm", Span::Latency, [-18.0, -4.0]),
            ("alternating-matmul-add", Span::Latency, [-18.0, -4.0]),
        ],
    },
    Change {
        name: "One barrier for each popped batch (near-null control)",
        source: "docs/investigations/2026-06-cross-task-batched-publish.md",
        common: "runtime.policy=local",
        before: "runtime.batch_publish=false",
        after: "runtime.batch_publish=true",
        rows: &[
            ("bgemm", Span::Latency, [-2.78; 2]),
            ("paged-attention-unroll", Span::Latency, [-2.78, 2.78]),
            ("paged-attention-batch", Span::Latency, [-2.78, 2.78]),
            ("alternating-matmul-add", Span::Latency, [-2.78, 2.78]),
        ],
    },
    Change {
        name: "Early dispatch on any spare slot, not only on an idle pass (null control)",
        source: "c94aa9f35",
        common: "",
        before: "runtime.early_when_idle=true",
        after: "runtime.early_when_idle=false",
        rows: &[(QWEN3, Span::Latency, [-NOISE, NOISE])],
    },
];

pub fn section(_: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let (mut tables, mut outcomes) = (String::new(), Vec::new());
    for change in &CHANGES {
        let Change { name, source, before, after, .. } = change;
        let common =
            if change.common.is_empty() { String::new() } else { format!(", with `{}`", change.common) };
        writeln!(tables, "\n### {name}\n\n{source}. From `{before}` to `{after}`{common}.\n")?;
        writeln!(tables, "| Workload | Span | Measured | Predicted (95% interval) | `ideal` | Outcome |")?;
        writeln!(tables, "|---|---|--:|--:|--:|---|")?;
        for &(workload, span, [least, most]) in change.rows {
            let (predicted, interval) = change.predict(workload, span, "a2a3")?;
            let ideal = change.predict(workload, span, "ideal")?.0;
            let interval =
                interval.map_or(String::new(), |[low, high]| format!(" ({low:+.1} to {high:+.1})"));
            let to = if least == most { String::new() } else { format!(" to {most:+.1}%") };
            let (span, outcome) = (span.name(), outcome(predicted, least, most));
            writeln!(
                tables,
                "| `{workload}` | {span} | {least:+.1}%{to} | {predicted:+.1}%{interval} | {ideal:+.1}% | {outcome} |"
            )?;
            outcomes.push(outcome);
        }
    }
    let [agree, direction, misses] = OUTCOMES.map(|kind| outcomes.iter().filter(|&&it| it == kind).count());
    let tally = format!(
        "Of {} rows, {agree} agree, {direction} have only the direction right, and {misses} miss.",
        outcomes.len()
    );
    Ok(format!("{METHOD}\n{tally}\n{tables}\n### What the model lacks\n\n{LIMITS}"))
}

const OUTCOMES: [&str; 3] = ["agrees", "direction", "**miss**"];

/// A range that was published as such is not widened.
fn outcome(predicted: f64, least: f64, most: f64) -> &'static str {
    let slack = if least == most { NOISE } else { 0.0 };
    if (least - slack..=most + slack).contains(&predicted) {
        OUTCOMES[0]
    } else if predicted.max(most) <= -NOISE || predicted.min(least) >= NOISE {
        OUTCOMES[1]
    } else {
        OUTCOMES[2]
    }
}

impl Span {
    fn name(self) -> &'static str {
        ["orchestration", "makespan", "latency"][self as usize]
    }
}

fn flags<'a>(flag: &'a str, settings: &'a str) -> impl Iterator<Item = &'a str> {
    settings.split_whitespace().flat_map(move |setting| [flag, setting])
}

impl Change {
    /// The change in percent. The orchestrator's span is that of the median run, so it has no interval.
    fn predict(
        &self,
        workload: &str,
        span: Span,
        model: &str,
    ) -> Result<(f64, Option<[f64; 2]>), Box<dyn Error>> {
        let call = |command: &str, more: Vec<&str>| {
            let mut args = vec![command, "--model", model, "--runs", SEEDS];
            args.extend(workload.split(' ').chain(flags("--set", self.common)).chain(more));
            tickmesh(&args)
        };
        let failed = || format!("{workload} does not finish on {model}: {}", self.name);
        if let Span::Orchestration = span {
            let [before, after] =
                [self.before, self.after].map(|side| call("run", flags("--set", side).collect()));
            let times = before?["orchestration_ns"].as_f64().zip(after?["orchestration_ns"].as_f64());
            let (before, after) = times.ok_or_else(failed)?;
            return Ok((if before == after { 0.0 } else { measured(before, after)[0] }, None));
        }
        let sides = flags("-a", self.before).chain(flags("-b", self.after));
        let case = &call("compare", sides.chain(["--metric", span.name()]).collect())?["cases"][0];
        let percent = case["change_percent"].as_f64().ok_or_else(failed)?;
        Ok((percent, serde_json::from_value(case["interval_percent"].clone())?))
    }
}
