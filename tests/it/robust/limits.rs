//! Past a limit, tickmesh refuses clearly, in little memory.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

/// With 256 MiB of data. The cap on CPU seconds only turns a hang into a failure.
fn capped(sandbox: &Sandbox, arguments: &str) -> Output {
    sandbox.shell(&format!("ulimit -d 262144; ulimit -t 60; tickmesh {arguments}"))
}

fn holding(program: Value) -> Sandbox {
    let scenario = json!({
        "version": 1,
        "kernels": {
            "work": { "on": "aiv", "time": "1us" },
            "long": { "on": "aiv", "body": [{ "for": "i", "to": "1e6", "do": [{ "work": "1ns" }] }] },
            "sized": { "on": "aiv", "body": [{ "for": "i", "to": "n", "do": [{ "work": "1ns" }] }] },
            "spin": { "on": "aiv", "body": [{ "for": "i", "to": "1e12", "do": [{ "work": "1ns" }] }] },
        },
        "program": program,
    });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string());
    sandbox
}

fn repeat(times: &str, step: Value) -> Value {
    json!({ "for": "i", "to": times, "do": [step] })
}

#[test]
fn ten_billion_blocks_are_refused() {
    let program = json!([{ "scope": [repeat("1e4", json!({ "submit": "work", "blocks": "1e6" }))] }]);
    capped(&holding(program), "run s.json").exits(2).says(&["s.json:1:", "2,000,000,000 blocks"]);
}

#[test]
fn a_trillion_iterations_are_refused_however_they_are_written() {
    let work = json!({ "submit": "work" });
    for program in [
        repeat("1e12", work.clone()),
        repeat("1e4", repeat("1e4", repeat("1e4", work.clone()))),
        repeat("1e12", json!({ "let": { "x": 1 } })),
        json!({ "submit": "spin" }),
    ] {
        for command in ["run", "check", "size-rings"] {
            capped(&holding(json!([program])), &format!("{command} s.json"))
                .exits(2)
                .says(&["s.json:1:", "1,000,000,000,000 times, and the limit is"]);
        }
    }
    capped(&holding(json!([repeat("1e6", work)])), "run s.json -p rounds=1e6")
        .exits(2)
        .says(&["1,000,000,000,000 times, and the limit is"]);
}

#[test]
fn a_million_kernels_of_a_million_steps_are_refused() {
    let (long, said) = (json!({ "scope": [{ "submit": "long" }] }), ["s.json:1:", "1,000,000,000,000 steps"]);
    capped(&holding(json!([repeat("1e6", long.clone())])), "run s.json").exits(2).says(&said);
    capped(&holding(json!([long])), "run s.json -p rounds=1e6").exits(2).says(&said);
}

#[test]
fn one_long_kernel_in_a_long_loop_runs() {
    let once = json!({ "if": "i == 0", "do": [{ "submit": "long" }] });
    let sized = json!({ "scope": [{ "submit": "sized", "with": { "n": "if(i == 0, 1e6, 1)" } }] });
    capped(&holding(json!([repeat("1e6", once), repeat("3e4", sized)])), "run s.json").exits(0);
}

#[test]
fn an_all_to_all_past_a_million_pairs_is_refused() {
    capped(&Sandbox::new(), "run all-to-all -p ranks=1025")
        .exits(1)
        .says(&["collective_unsupported", "every pair of 1025 ranks, and the limit is 1024"]);
}

#[test]
fn a_loop_that_submits_nothing_is_stopped() {
    let idle = json!({ "for": "i", "to": "1e9", "do": [] });
    capped(&holding(json!([idle])), "run s.json").exits(2).says(&["program[0].to", "without any work"]);
}

#[test]
fn a_gzip_bomb_is_refused_wherever_it_stands() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![b' '; 1 << 22]).unwrap();
    let four_gib = member.finish().unwrap().repeat(1024);
    for (name, arguments) in [
        ("s.json.gz", "run s.json.gz"),
        ("m.json.gz", "run vector-example --model m.json.gz"),
        ("t.trace.gz", "show t.trace.gz"),
        ("capture/chip_swimlane_records.json.gz", "run capture"),
    ] {
        capped(Sandbox::new().write(name, &four_gib), arguments).exits(2).says(&[name, "200 times its size"]);
    }
}

#[test]
fn a_huge_file_is_refused_unread() {
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("s.json")).unwrap().set_len(2 << 30).unwrap();
    capped(&sandbox, "run s.json").exits(2).says(&["s.json", "limit of 1 GiB"]);
}

#[test]
fn deep_nesting_is_refused_in_every_format() {
    let nest = |open: &str, close: &str, depth| open.repeat(depth) + &close.repeat(depth);
    let lists = nest("[", "]", 200_000);
    let scopes = |depth| format!(r#"{{"version": 1, "program": [{}]}}"#, nest(r#"{"scope": ["#, "]}", depth));
    let brackets = json!({ "version": 1, "params": { "n": nest("(", ")", 200_000) }, "program": [] });
    for (name, text, arguments, cause) in [
        ("s.json", scopes(100_000), "run s.json", "nested"),
        ("s.json", scopes(200), "run s.json", "nested"),
        ("s.json", brackets.to_string(), "run s.json", "nested"),
        ("m.json", format!(r#"{{"version": 1, "cores": {lists}}}"#), "run bgemm -m m.json", "nested"),
        ("w.json", format!(r#"{{"schedule": {lists}}}"#), "check w.json", "nested"),
        ("t.trace", format!(r#"{{"version": 1, "trace": {{"rows": {lists}}}}}"#), "show t.trace", "list"),
        ("c/perf_swimlane.json", format!(r#"{{"host_orchestrator_phases": {lists}}}"#), "run c", "nested"),
    ] {
        capped(Sandbox::new().write(name, text), arguments).exits(2).says(&[name, cause]);
    }
}

#[test]
fn the_deepest_file_allowed_fits_the_stack_of_a_worker_thread() {
    let nest = r#"{"if": 1, "do": ["#.repeat(158) + r#"{"dummy": "d"}"# + &"]}".repeat(158);
    let sandbox = Sandbox::new();
    sandbox.write("s.json", format!(r#"{{"version": 1, "program": [{nest}]}}"#));
    assert_eq!(sandbox.run("run s.json --json").exits(0).json()["tasks"], 1);
    sandbox.run("sweep s.json --vary cores.clusters=1..4").exits(0).says(&["4 points, 0 failed"]);
}

#[test]
fn extends_ends_at_a_cycle_or_at_its_limit() {
    let sandbox = Sandbox::new();
    let model = |base: &str| json!({ "version": 1, "extends": base }).to_string();
    sandbox.write("self.json", model("./self.json"));
    for link in 0..40 {
        sandbox.write(&format!("{link}.json"), model(&format!("{}.json", link + 1)));
    }
    capped(&sandbox, "run bgemm -m self.json").exits(2).says(&["self.json:1:", "cycle"]);
    capped(&sandbox, "run bgemm -m 0.json").exits(2).says(&["31.json:1:", "more than 32 files deep"]);
}

#[test]
fn a_machine_too_large_to_hold_is_refused() {
    let sandbox = holding(json!([{ "submit": "work" }]));
    capped(&sandbox, "run s.json -p ranks=1e9").exits(2).says(&["-p ranks=1e9", "4096"]);
    capped(&sandbox, "run s.json -p ranks=4096 --set cores.clusters=4096")
        .exits(2)
        .says(&["--set cores.clusters=4096", "50,331,648 cores"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_outgrows_its_memory_says_so() {
    let sandbox = Sandbox::new();
    let tensors = json!({ "x": { "shape": ["1e8"], "dtype": "f64" } });
    sandbox.write(
        "s.json",
        json!({ "version": 1, "tensors": tensors, "init": { "x": 1 }, "program": [] }).to_string(),
    );
    capped(&sandbox, "run s.json").exits(2).says(&["out of memory"]);
}
