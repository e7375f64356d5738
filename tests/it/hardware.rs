//! `measure`. Real runs are judged by order and values, and never by speed.

use crate::support::Sandbox;

const CHAINS: &str = r#"{"version": 1, "kernels": {"work": {"on": "aiv", "time": "3us"}}, "program": [
    {"for": "i", "to": 12, "do": [{"submit": "work", "id": "t[i % 3]", "after": "t[i % 3]?"}]}]}"#;

#[test]
fn a_trace_from_the_host_can_be_shown_and_replayed() {
    let sandbox = Sandbox::new();
    let measured =
        sandbox.write("s.json", CHAINS).run("measure s.json --device host --runs 3 -o s.trace --json");
    let measured = measured.exits(0).json();
    assert_eq!((&measured["rows"], &measured["edges"]), (&12.into(), &9.into()));
    assert_eq!(measured["makespan_ns"], measured["makespans_ns"][1]);
    assert!(measured["makespan_ns"].as_f64().unwrap() >= 4.0 * 3000.0);
    sandbox.run("show s.trace").exits(0).says(&["measured on this machine's", "the clock steps by"]);
    let replayed = sandbox.run("run s.trace --json").exits(0).json();
    assert_eq!((&replayed["model"], &replayed["tasks"]), (&"host".into(), &12.into()));
}

#[test]
fn a_run_past_its_timeout_fails_with_a_diagnostic() {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", CHAINS.replace("3us", "1ms"));
    let output =
        sandbox.run("measure s.json --device host --set cores.clusters=4 --timeout 3ms --json").exits(1);
    assert_eq!(output.json()["diagnostics"][0]["kind"], "device_timeout");
}
