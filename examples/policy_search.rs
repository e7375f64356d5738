//! Writes reports/policies.md: what would make each capture faster, and by how much.
//!
//! `cargo run --release --example policy_search -- CAPTURES`, where CAPTURES holds a folder for each.

#[path = "accuracy/command.rs"]
mod command;

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use command::tickmesh;
use serde_json::Value;

const METHOD: &str = "\
# What would make each capture faster

Made by `cargo run --release --example policy_search -- CAPTURES`, from the public captures that
[accuracy.md](accuracy.md) lists. For each one, `tickmesh calibrate` fits a model to that capture, and
`tickmesh what-if` replays it under every shipped policy and setting, over 30 paired seeds.

Every change here is a **prediction that no chip has confirmed**. Its interval covers the noise and not
the model's error, which is larger: accuracy.md has published scheduler changes that it misses. The
policies' own costs are assumed. A setting that the chip lacks is marked, and is never among the best. A capture
with the PMU on cannot have pending slots or early dispatch.

Latency runs from the start of orchestration to the last completion; building the graph on the host moves
work that it still counts. The best settings are chosen greedily, and then measured on 30 other seeds.
";

#[derive(Parser)]
struct Args {
    /// The folder of capture folders
    captures: PathBuf,
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn settings(trial: &Value) -> Vec<&str> {
    trial["set"].as_array().into_iter().flatten().map(words).collect()
}

/// `-3.1% (-3.4 to -2.8)`, in bold if it is surely faster.
fn change(trial: &Value) -> String {
    let [percent, low, high] =
        [&trial["change_percent"], &trial["interval_percent"][0], &trial["interval_percent"][1]].map(number);
    match words(&trial["verdict"]) {
        "failed" => format!("fails: `{}`", words(&trial["failure"])),
        "faster" => format!("**{percent:+.1}%** ({low:+.1} to {high:+.1})"),
        _ => format!("{percent:+.1}% ({low:+.1} to {high:+.1})"),
    }
}

fn report(captures: &Path) -> Result<String, Box<dyn Error>> {
    let entries = captures.read_dir().map_err(|cause| format!("{}: {cause}", captures.display()))?;
    let mut folders = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    folders.retain(|path| path.is_dir());
    folders.sort();
    if folders.is_empty() {
        return Err(format!("{} holds no folders", captures.display()).into());
    }
    let scratch = tempfile::tempdir()?;
    let model = scratch.path().join("fitted.json").to_string_lossy().into_owned();
    let mut summary = String::from(
        "| Capture | Fit's makespan error | Latency, us | Best settings together | Change (95% interval) | Best single setting |\n\
         |---|--:|--:|---|--:|---|\n",
    );
    let mut details = String::new();
    for folder in &folders {
        let (path, name) = (folder.to_string_lossy(), folder.file_name().unwrap_or_default().display());
        let fit = 100.0 * number(&tickmesh(&["calibrate", &path, "-o", &model])?["cases"][0]["error"]);
        let found = &tickmesh(&["what-if", &path, "--model", &model])?["cases"][0]["what_if"];
        let trials = found["changes"].as_array().ok_or_else(|| format!("the replay of {name} fails"))?;
        let (latency, best) = (number(&found["latency_ns"]) / 1e3, &found["best"]);
        let best = match words(&best["verdict"]) {
            "faster" => format!("`{}` | {}", settings(best).join("` `"), change(best)),
            _ => "none is surely faster |".to_owned(),
        };
        let is_switch = |trial: &Value| {
            trial["beyond_chip"].is_null() && settings(trial).iter().all(|set| set.starts_with("runtime."))
        };
        let single = trials.iter().find(|trial| trial["verdict"] == "faster" && is_switch(trial));
        let single =
            single.map_or("none".to_owned(), |trial| format!("`{}` {}", settings(trial)[0], change(trial)));
        writeln!(summary, "| {name} | {fit:+.1}% | {latency:.1} | {best} | {single} |")?;
        writeln!(details, "\n## {name}\n\n| What if | Change (95% interval) |\n|---|--:|")?;
        for trial in trials {
            let mark = if trial["beyond_chip"].is_null() { "" } else { " (not on this chip)" };
            writeln!(details, "| {}{mark} | {} |", words(&trial["change"]), change(trial))?;
        }
    }
    Ok(format!("{METHOD}\n{summary}{details}"))
}

fn main() -> ExitCode {
    command::main(|| command::save("policies.md", &report(&Args::parse().captures)?))
}
