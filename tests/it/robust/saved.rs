//! Saved files keep their meaning. Never edit `tests/saved` to make these pass.
//!
//! In `tasks.json` a kernel starts 1 us after its core is free. Its critical path has six of them:
//! `square`, three `add`s, `both` and a scaled `add`.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn latency_ns(start: f64) -> f64 {
    6.0 * start + 2e3 + 3.0 * 1.5e3 + 4e3 + 2e3
}

fn result(arguments: &str) -> Value {
    Sandbox::with_saved_files().run(&format!("{arguments} --json")).exits(0).json()
}

#[test]
fn a_scenario_its_model_and_its_trace() {
    for result in [result("run tasks.json"), result("show run.trace")] {
        assert_eq!((&result["latency_ns"], &result["tasks"]), (&json!(latency_ns(1e3)), &json!(11)));
    }
}

#[test]
fn a_scenario_with_bodies_and_transfers() {
    assert_eq!(result("check bodies.json")["diagnostics"], json!([]));
    let sandbox = Sandbox::with_saved_files();
    sandbox.write("bodies.json", sandbox.read("bodies.json").replace(r#""scalar": 3"#, r#""scalar": 2"#));
    sandbox.run("run bodies.json").exits(1).says(&["is 200 and should be 300"]);
}

#[test]
fn a_suite_and_its_baseline() {
    assert_eq!(result("bench suite.json --baseline baseline.json")["regressions"], 0);
    // Only the case whose own start is 1 us gets slower.
    let slower = "bench suite.json --baseline baseline.json --set cores.start=2us --json";
    assert_eq!(Sandbox::with_saved_files().run(slower).exits(1).json()["regressions"], 1);
}

#[test]
fn a_sweep_journal() {
    let points = &result("sweep --merge sweep.csv.0-of-1.shard")["points"];
    assert_eq!([&points[0]["latency_ns"], &points[1]["latency_ns"]], [latency_ns(1e3), latency_ns(2e3)]);
}

#[test]
fn other_tools_files() {
    assert_eq!(result("check schedule.json")["verdict"], "valid");
    for (form, makespan) in [("arrays", (1950.0 - 1200.0) * 20.0), ("objects", 8.5e3), ("merged", 8.5e3)] {
        assert_eq!(result(&format!("show captures/{form}"))["makespan_ns"], makespan);
    }
}

#[test]
fn a_capture_as_people_save_it_is_read_or_refused_with_the_cause() {
    let (sandbox, name) = (Sandbox::with_saved_files(), "captures/arrays/chip_swimlane_records.json");
    let (clean, text) = (result("run captures/arrays"), sandbox.read(name));
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [utf16, format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()] {
        assert_eq!(sandbox.write(name, bytes).run("run captures/arrays --json").exits(0).json(), clean);
    }
    for (old, new, cause) in [
        ("4,\n", "4, // full\n", ":2:29: not valid JSON: a comment at `// full`"),
        ("[0, 0, 0]", "[0, 0, 0,]", "trailing comma"),
        (": 3,", ": 3.5,", "(metadata.num_cores): found floating point `3.5`, expected a whole number"),
    ] {
        sandbox.write(name, text.replace(old, new)).run("run captures/arrays").exits(2).says(&[name, cause]);
    }
}
