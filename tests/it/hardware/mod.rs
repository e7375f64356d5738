//! `measure`, on the host and on a stand-in for a GPU that runs the kernel's own source on the CPU.
//! Runs are judged by order and values, and never by speed.

mod bodies;
mod probes;
mod ranks;
mod scheduling;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

const DEVICES: [&str; 2] = ["host", "cuda"];

/// The folder that holds tests/gpu, compiled as libcuda.
static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let (library, modified) =
        (folder.join("libcuda.so"), |path: &Path| path.metadata().ok()?.modified().ok());
    let sources =
        ["tests/gpu", "src/hardware/cuda/device"].map(|name| fs::read_dir(root.join(name)).unwrap());
    if sources.into_iter().flatten().any(|source| modified(&source.unwrap().path()) >= modified(&library)) {
        let draft = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
        let flags = "-std=c++17 -O1 -shared -fPIC -fno-strict-aliasing -Wall -Wextra \
            -fsanitize=alignment,bounds,integer-divide-by-zero -fsanitize-undefined-trap-on-error -o";
        let mut compiler = Command::new("c++");
        let status = compiler
            .arg(root.join("tests/gpu/driver.cpp"))
            .args(flags.split_whitespace())
            .arg(&draft)
            .status();
        assert!(status.expect("these tests need a C++ compiler, as `c++`").success());
        draft.persist(library).unwrap();
    }
    folder.to_owned()
});

/// Runs a command with the stand-in as its driver. tests/gpu/driver.cpp reads the `settings`.
fn with_gpu(sandbox: &Sandbox, settings: &[(&str, &str)], arguments: &str) -> Output {
    sandbox.run_with(&[&[("LD_LIBRARY_PATH", DRIVER.to_str().unwrap())], settings].concat(), arguments)
}

/// Measures a built-in scenario, given as a string, or any other. Returns its trace too, if it left one.
fn measure(scenario: &Value, device: &str, flags: &str, seed: u32) -> (Output, Value) {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", serde_json::to_string_pretty(scenario).unwrap());
    let name = scenario.as_str().unwrap_or("s.json");
    let arguments = format!("measure {name} --device {device} --runs 1 -o s.trace --json {flags}");
    let output = with_gpu(&sandbox, &[("GPU_SEED", &seed.to_string()), ("GPU_SMS", "12")], &arguments);
    let trace =
        fs::read(sandbox.path("s.trace")).map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
    (output, trace.unwrap_or_default()["trace"].take())
}

fn timed(program: Value) -> Value {
    let tensors = json!({"x": {"shape": [4], "dtype": "f32"}});
    json!({"version": 1, "tensors": tensors, "kernels": {"work": {"on": "core", "time": "2us"}}, "program": program})
}

#[test]
fn with_no_usable_gpu_the_exit_status_is_3() {
    let (sandbox, command) = (Sandbox::new(), "measure vector-example --device cuda -o s.trace");
    // Hiding its GPUs makes a machine that has a driver answer as one without.
    sandbox
        .run_with(&[("CUDA_VISIBLE_DEVICES", "")], command)
        .exits(3)
        .says(&["error: no CUDA device", "--device host"]);
    with_gpu(&sandbox, &[("GPU_SMS", "0")], command).exits(3).says(&["CUDA_ERROR_NO_DEVICE"]);
    with_gpu(&sandbox, &[("GPU_MAJOR", "8")], command).exits(3).says(&["compute capability 8.0"]);
    assert!(!sandbox.path("s.trace").exists());
}

#[test]
fn a_measured_trace_can_be_shown_and_replayed() {
    let chains = timed(
        json!([{"for": "i", "to": 12, "do": [{"submit": "work", "id": "t[i % 3]", "after": "t[i % 3]?"}]}]),
    );
    for (device, clock) in DEVICES.into_iter().zip(["the clock steps by", "the clock steps by 32 ns"]) {
        let sandbox = Sandbox::new();
        let command = format!("measure s.json --device {device} --runs 3 -o s.trace --json");
        let measured = with_gpu(sandbox.write("s.json", chains.to_string()), &[], &command).exits(0).json();
        assert_eq!((&measured["rows"], &measured["edges"]), (&12.into(), &9.into()));
        assert_eq!(measured["makespan_ns"], measured["makespans_ns"][1]);
        assert!(measured["makespan_ns"].as_f64().unwrap() >= 4.0 * 2000.0);
        sandbox.run("show s.trace").exits(0).says(&["measured on", clock]);
        let replayed = sandbox.run("run s.trace --json").exits(0).json();
        assert_eq!((&replayed["model"], &replayed["tasks"]), (&device.into(), &12.into()));
    }
}

#[test]
fn what_a_device_cannot_run_is_refused_by_name() {
    let step = |step: Value| {
        let mut scenario = timed(json!([{"submit": "work", "in": "x"}]));
        let (buffers, barriers) =
            (json!({"tile": scenario["tensors"]["x"]}), json!({"full": {"arrivals": 1}}));
        scenario["kernels"]["work"] =
            json!({"on": "sm", "buffers": buffers, "barriers": barriers, "body": [step]});
        scenario
    };
    for (scenario, flags, words) in [
        (timed(json!([{"submit": "work", "out": "x"}, {"get": "x[0]"}])), "", "a `get` that waits"),
        (timed(json!([{"delay": "1us"}])), "", "`delay`"),
        (
            timed(json!([{"submit": "work", "blocks": 999, "sync_start": true}])),
            "",
            "`sync_start` with 999 blocks",
        ),
        (timed(json!([{"submit": "work", "time": "1s"}])), "--timeout 1us", "raise --timeout"),
        (
            timed(json!([{"submit": "work", "early": true}])),
            "--set runtime.early_dispatch=true",
            "`early` dispatch",
        ),
        (json!("vector-example"), "--policy critical-path", "policy `critical-path`"),
        (json!("vector-example"), "--model a2a3", "one kind of core"),
        (json!("vector-example"), "-p ranks=1000", "1,000 ranks"),
        (step(json!({"copy": "x", "to": "tile", "counter": "vmcnt"})), "", "a `copy` with a `counter`"),
        (step(json!({"arrive": "full", "token": "phase"})), "", "a barrier's `token`"),
        (
            step(json!({"wait": "full", "parity": 0, "timeout": "1us", "else": []})),
            "",
            "a `wait` with `do` or `else`",
        ),
        (
            step(json!({"vector": "sum", "in": "tile", "out": "tile[0]"})),
            "",
            "writes over part of its own input",
        ),
        (json!("tma-pipeline"), "-p stages=17", "272.3 KiB of buffers"),
        (json!("faults/swizzle-alignment"), "", "needs a multiple of 1024"),
    ] {
        for device in DEVICES {
            measure(&scenario, device, flags, 0).0.exits(2).says(&[words]);
        }
    }
}
