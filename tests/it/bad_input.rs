//! Bad input gives exit 2, the place and the cause. Files as people save them give the clean result.

use serde_json::{Value, json};

use crate::support::{Sandbox, tickmesh, with_scenario};

const CLEAN: &str = r#"{
  "version": 1,
  "params": { "n": 1000, "twice": "2 * half", "half": "n / 500" },
  "kernels": { "work": { "on": "aiv", "time": "twice * 1us" } },
  "program": [
    { "for": "i", "to": "half", "do": [{ "submit": "work" }] }
  ]
}
"#;

fn scenario(program: Value) -> Value {
    json!({
        "version": 1,
        "params": { "n": 4 },
        "tensors": { "x": { "shape": ["n", 8], "dtype": "f32" } },
        "kernels": { "work": { "on": "aiv", "time": "1us" } },
        "program": program,
    })
}

#[test]
fn a_mistake_in_a_step_is_named_with_its_place() {
    for (step, place, cause) in [
        (json!({ "submit": "work", "aftr": "a" }), "aftr", "unknown key `aftr`; did you mean `after`?"),
        (json!({ "submit": "wrok" }), "submit", "unknown kernel `wrok`; did you mean `work`?"),
        (
            json!({ "submit": "work", "in": ["x[1, 4:9]"] }),
            "in[0]",
            "slice 4:9 is out of range: axis 1 of `x` has size 8",
        ),
        (json!({ "submit": "work", "in": "x[n]" }), "in", "index 4 is out of range"),
        (json!({ "submit": "work", "in": "x[0, 0, 0]" }), "in", "too many indices"),
        (json!({ "submit": "work", "in": "y" }), "in", "unknown tensor `y`"),
        (json!({ "submit": "work", "time": "1us / (n - 4)" }), "time", "division by zero"),
        (json!({ "submit": "work", "time": 5 }), "time", "give it a unit"),
        (json!({ "submit": "work", "time": "0us - 1us" }), "time", "cannot be negative"),
        (
            json!({ "submit": "work", "time": ["1us", "2us"], "blocks": 3 }),
            "time[0]",
            "2 times, and `blocks` is 3",
        ),
        (json!({ "submit": "work", "blocks": 0 }), "blocks", "must be from 1"),
        (json!({ "submit": "work", "id": "a", "after": "a" }), "after", "cannot have a cycle"),
        (json!({ "submit": "work", "to": 3 }), "to", "`to` does not go with `submit`"),
        (json!({ "let": { "n": 5 } }), "let.n", "`let` cannot change"),
        (json!({ "let": { "a": "b", "b": "a" } }), "let.a", "cycle"),
        (json!({ "for": "i", "to": "1e12", "do": [{ "submit": "work" }] }), "to", "1,000,000,000,000 times"),
    ] {
        with_scenario(&scenario(json!([step])), "run s.json").exits(2).says(&[
            "s.json:",
            &format!("(program[0].{place})"),
            cause,
        ]);
    }
}

#[test]
fn a_cyclic_graph_is_refused() {
    let cycle = scenario(
        json!([{ "submit": "work", "id": "a", "after": ["b"] }, { "submit": "work", "id": "b", "after": ["a"] }]),
    );
    with_scenario(&cycle, "run s.json").exits(2).says(&["program[0].after[0]", "`b`", "cycle"]);
}

#[test]
fn a_damaged_file_is_named_with_its_line() {
    for (text, message) in [
        (&CLEAN[..150], "s.json:5:"),
        (&CLEAN[..150], "truncated"),
        (
            &CLEAN.replace("\"kernels\"", "\"kernals\""),
            "s.json:4:3 (kernals): unknown key `kernals`; did you mean `kernels`?",
        ),
        (&CLEAN.replace("\"n\": 1000", "\"n\": 1, \"n\": 2"), "s.json:3:23: `n` is given twice"),
        (&CLEAN.replace("\"version\": 1", "\"version\": 2"), "up to version 1"),
        (&CLEAN.replace("\"version\": 1", "\"version\": \"1\""), "a number with no quotes"),
        (&CLEAN.replace("1,\n", "1\n"), "not valid JSON"),
        (&CLEAN.replace("1000", "NaN"), "at `NaN, "),
        (&"[".repeat(100_000), "s.json:1:"),
        ("", "empty"),
    ] {
        Sandbox::new().write("s.json", text).run("run s.json").exits(2).says(&[message]);
    }
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for bytes in [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace('\n', "\r\n").into(),
        utf16(CLEAN),
        CLEAN.replace("1000", "1e3").into(),
        CLEAN.replace("1,", "1.0,").into(),
        CLEAN.replace("}] }", "},], }, // the loop").replace("1us", " 1 US ").into(),
    ] {
        let result =
            Sandbox::new().write("s.json", bytes).run("run s.json --model ideal --json").exits(0).json();
        assert_eq!((&result["tasks"], &result["latency_ns"]), (&json!(2), &json!(4e3)));
    }
    Sandbox::new().write("s.json", &utf16(CLEAN)[2..]).run("run s.json").exits(2).says(&["save it as UTF-8"]);
}

#[test]
fn a_model_that_lacks_a_value_is_named_by_its_file() {
    for (text, message) in [
        (r#"{"version": 1}"#, "m.json: the model has no `clocks.core`"),
        (
            r#"{"version": 1, "extends": "ideal", "cores": {"clusters": null}}"#,
            "m.json:1:46 (cores.clusters): this key needs a value, not null",
        ),
    ] {
        Sandbox::new().write("m.json", text).run("run vector-example -m m.json").exits(2).says(&[message]);
    }
}

#[test]
fn a_bad_flag_is_named() {
    for (flags, message) in [
        ("-p gruops=2", "-p gruops=2: unknown parameter `gruops`; did you mean `groups`?"),
        ("-p schedulers=2", "(`runtime.schedulers` is a model key, for `--set`)"),
        ("-p groups=2us", "-p groups=2us: a time stands where a plain number is needed"),
        ("--set cores.cluster=2", "did you mean `cores.clusters`?"),
        ("--set schedulers=2", "did you mean `runtime.schedulers`?"),
        ("--set cores.clusters=0", "--set cores.clusters=0: 0 is not between 1 and 4096"),
        ("--set rings.task_window=100", "power of two"),
        ("--set rings.heap=1MiB,2MiB", "a list of 4"),
        ("--set scheduler.poll=100", "needs a time unit"),
        ("--model a2a", "did you mean `a2a3`?"),
        ("-o lanes.pdf", "expected one of"),
    ] {
        tickmesh(&format!("run tiled-matmul {flags}")).exits(2).says(&[message]);
    }
}

#[test]
fn a_model_file_extends_another_and_a_cycle_is_refused() {
    let sandbox = Sandbox::new();
    let base = json!({ "version": 1, "extends": "ideal", "clocks": { "counter": "50MHz" }, "cores": { "start": "100cycles@counter" } });
    sandbox.write("s.json", CLEAN).write("m/base.json", base.to_string());
    sandbox.write(
        "m/top.json",
        json!({ "version": 1, "extends": "base.json", "scheduler": { "batch": "1850cycles" } }).to_string(),
    );
    let result = sandbox.run("run s.json --model m/top.json --json").exits(0).json();
    assert_eq!(result["latency_ns"], 1e3 + 2e3 + 4e3);
    assert_eq!(result["assumed_costs"], json!(["cores.start", "scheduler.batch"]));
    sandbox.write("m/base.json", json!({ "version": 1, "extends": "top.json" }).to_string());
    sandbox.run("run s.json --model m/top.json").exits(2).says(&["m/base.json:1:14 (extends)", "cycle"]);
}
