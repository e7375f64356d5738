//! The forms that a trace comes in, and those that cannot be read.

use std::io::Write;

use serde_json::{Value, json};

use super::profile::{EPOCH, Profile, Replay};
use crate::support::Sandbox;

/// It takes 20 + 5 + 1000 + 10 us.
fn sample() -> Profile {
    Profile::step(|p| p.within("aten::mm", |p| p.code(20).launch("gemm", 0, 1000)).synchronize().code(10))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn is_the_sample(name: &str, contents: impl AsRef<[u8]>) -> Replay {
    let replay = Replay::of(Sandbox::new().write(name, contents), name, "--set kernels.*.scale=0.5");
    assert_eq!(replay.both(), [1035.0, 535.0]);
    replay
}

fn replaced(pairs: &[(&str, &str)]) -> String {
    pairs.iter().fold(sample().json().to_string(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

#[test]
fn every_way_of_saving_it_gives_the_same_result() {
    let pretty = serde_json::to_string_pretty(&sample().json()).unwrap();
    is_the_sample("t.pt.trace.json.GZ", gzip(pretty.as_bytes()));
    is_the_sample("t.json", gzip(pretty.as_bytes()));
    is_the_sample("t.json.gz", &pretty);
    is_the_sample("t.json", format!("\u{feff}{}", pretty.replace('\n', "\r\n")));
    is_the_sample(
        "t.json",
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    is_the_sample("t.trace", pretty);
    is_the_sample("t.json", replaced(&[(r#""correlation":1"#, r#""correlation":1.0"#)]));
    is_the_sample("t.json", Value::from_iter(sample().events.into_iter().rev()).to_string());
}

#[test]
fn the_names_of_2021_are_read() {
    let categories = [
        ("cpu_op", "Operator"),
        ("user_annotation", "Operator"),
        ("cuda_runtime", "Runtime"),
        ("kernel", "Kernel"),
    ];
    let threads =
        [(r#""tid":0"#, r#""tid":"stream 7""#), (r#""tid":100"#, r#""tid":"100""#), (r#""stream":0,"#, "")];
    let replay = is_the_sample("t.json", replaced(&[&categories[..], &threads].concat()));
    assert_eq!(replay.0["explanation"]["steps"][0]["name"], "ProfilerStep#1");
}

#[test]
fn the_device_chooses_the_model() {
    let model = |text: String| {
        let case = Sandbox::new().write("t.json", text).run("validate t.json --json").exits(0).json();
        case["cases"][0]["model"].clone()
    };
    let rocm = replaced(&[("cudaLaunchKernel", "hipExtModuleLaunchKernel"), ("cudaDevice", "hipDevice")]);
    is_the_sample("t.json", &rocm);
    assert_eq!(model(rocm), "mi300x");
    let named = r#""deviceProperties":[{"id":0,"name":"NVIDIA H100 80GB HBM3"}],"traceEvents""#;
    assert_eq!(model(replaced(&[(r#""traceEvents""#, named)])), "h100");
    assert_eq!(model(replaced(&[(r#""traceEvents""#, &named.replace("H100", "CUDA"))])), "gpu");
    assert_eq!(model(replaced(&[])), "gpu");
}

#[test]
fn names_that_the_profiler_did_not_escape_are_read() {
    for name in ["a \"quoted\" name", "C:\\Users\\x", "bell\u{7} and\nline"] {
        let replay = is_the_sample("t.json", replaced(&[("gemm", name)]));
        assert_eq!(replay.0["explanation"]["kernels"][0]["name"], name);
    }
}

#[test]
fn nanoseconds_survive_a_time_since_the_epoch() {
    let text =
        replaced(&[(&format!(r#"{},"dur":1035"#, EPOCH), &format!(r#"{}.999,"dur":1035.001"#, EPOCH - 1))]);
    assert_eq!(
        Replay::of(Sandbox::new().write("t.json", text), "t.json", "").0["measured_latency_ns"],
        1_035_001.0
    );
}

#[test]
fn events_that_are_no_work_are_ignored_however_much_text_they_fill() {
    let mut trace = sample();
    for category in ["python_function", "gpu_user_annotation", "overhead", "Trace"].repeat(500) {
        trace.span(category, "ProfilerStep#0", [0, 9000], json!({"stack": "frame; ".repeat(50)}));
    }
    trace.events.rotate_left(2);
    is_the_sample("t.json", trace.json().to_string());
}

#[test]
fn the_time_runs_from_the_first_step_to_the_last_kernel() {
    let mut trace = Profile::new();
    trace.within("aten::before", |p| p.code(500));
    trace.within("ProfilerStep#1", |p| p.launch("gemm", 0, 1000)).within("aten::after", |p| p.code(5000));
    assert_eq!(trace.replay("").both(), [1005.0; 2]);
    trace.events.retain(|event| event["cat"] != "user_annotation");
    assert_eq!(trace.replay("").both(), [5505.0; 2]);
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_its_cause() {
    let text = sample().json().to_string();
    let zipped = gzip(text.as_bytes());
    let cases: [(&str, Vec<u8>, &str); 4] = [
        ("t.json", text[..text.len() - 40].into(), "may be truncated"),
        ("t.json.gz", zipped[..zipped.len() - 20].into(), "t.json.gz"),
        ("t.json", text.replace("},{", "},oops{").into(), "expected an event at `oops"),
        ("t.json", r#"{"schemaVersion": 1, "traceEvents": []}"#.into(), "reached an active step"),
    ];
    for (name, contents, cause) in cases {
        for command in ["run", "validate"] {
            Sandbox::new()
                .write(name, &contents)
                .run(&format!("{command} {name}"))
                .exits(2)
                .says(&[name, cause]);
        }
    }
}

#[test]
fn a_compiled_kernel_that_is_named_after_a_collective_computes() {
    is_the_sample("t.json", replaced(&[("gemm", "triton_poi_fused_add_all_reduce_3")]));
}

#[test]
fn what_is_brought_in_place_of_a_trace_is_named() {
    let sandbox = sample().saved();
    sandbox.write("et.json", r#"{"schema": "1.1.0", "pid": 7, "start_ts": 1, "nodes": []}"#);
    sandbox.write("report.nsys-rep", [0, 255]).write("outer/inner/t.json", sample().json().to_string());
    for (line, cause) in [
        ("tickmesh run et.json", "a PyTorch execution trace"),
        ("tickmesh run report.nsys-rep", "a profiler that tickmesh does not read"),
        ("tickmesh run outer", "if a folder in it does, give that one"),
        ("tickmesh run - < t.json", "read only from a file"),
        ("cat t.json | tickmesh validate /dev/stdin", "not read from a pipe"),
        ("tickmesh run t.json --times t.json", "give a CSV"),
    ] {
        sandbox.shell(line).exits(2).says(&[cause]);
    }
}
