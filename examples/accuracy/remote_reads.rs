//! Reads between two a2a3 devices, against pto-isa's `tget_bandwidth` test.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use tickmesh::{Model, Scenario, Simulation};

/// KiB, and ticks of the 50 MHz system counter by SDMA and by a synchronous TGET.
const MEASURED: [(u64, [f64; 2]); 6] = [
    (4, [136.51, 36.28]),
    (16, [161.40, 149.98]),
    (64, [277.25, 579.62]),
    (256, [745.54, 2409.72]),
    (1024, [2624.24, 9317.93]),
    (4096, [10273.68, 37924.12]),
];
const TICKS_PER_US: f64 = 50.0;

const INTRODUCTION: &str = "\
## Reads between two a2a3 devices

The scenario `remote-read` against `kernels/manual/a2a3/tget_bandwidth/README.md` of pto-isa at 3186c381,
whose ticks are taken as 50 MHz. This is a **fit**: SDMA's fixed cost and bandwidth, and a core's
bandwidth, are three constants drawn from these twelve times. The source has no other case to predict.

| Size | Mover | Measured, us | Simulated, us | Error | `ideal` error |
|---:|---|---:|---:|---:|---:|
";

pub fn section(_: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let (mut text, mut worst) = (INTRODUCTION.to_owned(), 0.0_f64);
    for (column, engine) in ["sdma", "core"].into_iter().enumerate() {
        for (kib, ticks) in MEASURED {
            let scenario =
                Scenario::load("remote-read")?.param("engine", engine).param("bytes", &format!("{kib}KiB"));
            let time = |model| {
                Simulation::new(&scenario, &Model::load(model)?)?.run().map(|run| run.makespan().us())
            };
            let (measured, simulated) = (ticks[column] / TICKS_PER_US, time("a2a3")?);
            let [error, ideal] = [simulated, time("ideal")?].map(|time| 100.0 * (time / measured - 1.0));
            writeln!(
                text,
                "| {kib} KiB | {engine} | {measured:.2} | {simulated:.2} | {error:+.1}% | {ideal:+.1}% |"
            )?;
            worst = worst.max(error.abs());
        }
    }
    Ok(text + &format!("\nThe largest error is {worst:.1}%.\n"))
}
