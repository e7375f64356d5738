//! Scheduler changes that upstream measured before and after, against `tickmesh compare`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use crate::command::tickmesh;

/// Upstream takes a change of up to this many percent for noise.
const NOISE: f64 = 2.0;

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
- Threads contend only as `scheduler.contention` has it: a finish costs more while others are handling
  one. Queue operations and shared cache lines cost the same however many threads use them.
- Threads do not contend on fan-out lists, which is what a resolver saves. So giving up a scheduler for one
  only loses here.
- Thread-local buffers cost only their spills and the tasks that they keep from other threads. In `bgemm`
  and `alternating-matmul-add` the modelled orchestrator is busy for most of the run, which leaves a
  scheduler change little to gain.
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
const CHANGES: [Change; 6] = [
    Change {
        name: "Fan-out wiring moves from the orchestrator to scheduler 0",
        source: "c0d41a05f: orchestration from 914 to 739 us, and the schedulers' span from 1,143 to 1,148 us",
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
        source: "453ff71b9: from 29.5 to 25.4 ms",
        common: "runtime.kind=host_build_graph rings.task_window=131072 rings.heap=4GiB rings.ready_queue=65536",
        before: "runtime.schedulers=4 runtime.resolver=false",
        after: "runtime.schedulers=3 runtime.resolver=true",
        rows: &[
            ("paged-attention -p bodies=false", Span::Makespan, measured(29.5, 25.4)),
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
        name: "The same, if a scheduler still wired the tasks",
        source: "That held from April until a date that we do not know. This variant was added after the misses above",
        common: "runtime.wiring=scheduler",
        before: "runtime.policy=local",
        after: "runtime.policy=fifo",
        rows: &[("paged-attention-batch", Span::Latency, [-18.0; 2]), (QWEN3, Span::Latency, [-4.4; 2])],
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
        writeln!(
            tables,
            "| Workload | Span | Predicted, us | Measured change | Predicted (95% interval) | `ideal` | Outcome |"
        )?;
        writeln!(tables, "|---|---|--:|--:|--:|--:|---|")?;
        for &(workload, span, [least, most]) in change.rows {
            let Predicted { micros: [from, until], percent: predicted, interval } =
                change.predict(workload, span, "a2a3")?;
            let ideal = change.predict(workload, span, "ideal")?.percent;
            let interval =
                interval.map_or(String::new(), |[low, high]| format!(" ({low:+.1} to {high:+.1})"));
            let to = if least == most { String::new() } else { format!(" to {most:+.1}%") };
            let (span, outcome) = (span.name(), outcome(predicted, least, most));
            writeln!(
                tables,
                "| `{workload}` | {span} | {from:.0} to {until:.0} | {least:+.1}%{to} | {predicted:+.1}%{interval} | {ideal:+.1}% | {outcome} |"
            )?;
            outcomes.push(outcome);
        }
    }
    let [agree, direction, misses] = OUTCOMES.map(|kind| outcomes.iter().filter(|&&it| it == kind).count());
    let tally = format!(
        "Of {} rows, {agree} agree, {direction} more have the right direction, and {misses} miss. The null controls are easy to meet.",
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

struct Predicted {
    micros: [f64; 2],
    percent: f64,
    /// None for the orchestrator's span, which is that of the median run.
    interval: Option<[f64; 2]>,
}

impl Change {
    fn predict(&self, workload: &str, span: Span, model: &str) -> Result<Predicted, Box<dyn Error>> {
        let call = |command: &str, more: Vec<&str>| {
            let mut args =
                vec![command, "--model", model, "--runs", if model == "ideal" { "2" } else { "10" }];
            args.extend(workload.split(' ').chain(flags("--set", self.common)).chain(more));
            tickmesh(&args)
        };
        let number =
            |value: &Value| value.as_f64().ok_or(format!("{workload} fails on {model}: {}", self.name));
        if let Span::Orchestration = span {
            let run = |side| call("run", flags("--set", side).collect());
            let before = number(&run(self.before)?["orchestration_ns"])? / 1e3;
            let after = number(&run(self.after)?["orchestration_ns"])? / 1e3;
            let percent = if before == after { 0.0 } else { measured(before, after)[0] };
            return Ok(Predicted { micros: [before, after], percent, interval: None });
        }
        let sides = flags("-a", self.before).chain(flags("-b", self.after));
        let case = &call("compare", sides.chain(["--metric", span.name()]).collect())?["cases"][0];
        Ok(Predicted {
            micros: [number(&case["before_ns"])? / 1e3, number(&case["after_ns"])? / 1e3],
            percent: number(&case["change_percent"])?,
            interval: serde_json::from_value(case["interval_percent"].clone())?,
        })
    }
}
