//! Past a limit, tickmesh refuses clearly, in little memory.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, with_scenario};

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
        .exits(2)
        .says(&["kernels.all_to_all.body[0]", "every pair of 1,025 ranks, and the limit is 1,024"]);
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
    std::fs::File::create(sandbox.path("s.json")).unwrap().set_len((1 << 30) + 1).unwrap();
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
    assert_eq!(capped(&sandbox, "run s.json --json").exits(2).json()["error"]["cause"], "out of memory");
}

/// Runs the scenario that `make` gives for `bound`, which must pass, and for one more, whose refusal
/// must name the place and the limit.
#[track_caller]
fn holds_up_to(bound: u64, said: [&str; 2], make: impl Fn(u64) -> Value) {
    let run = |size| {
        let mut scenario = make(size);
        scenario["version"] = 1.into();
        scenario.as_object_mut().unwrap().entry("program").or_insert(json!([]));
        with_scenario(&scenario, "run s.json")
    };
    run(bound).exits(0);
    run(bound + 1).exits(2).says(&["s.json:"]).says(&said);
}

/// An object with `count` keys, each with the value that `value` gives for its number.
fn numbered(count: u64, value: impl Fn(u64) -> Value) -> Value {
    Value::Object((0..count).map(|number| (format!("n{number}"), value(number))).collect())
}

#[test]
fn an_expression_reaches_its_limits() {
    let param = |text: String| json!({ "params": { "n": text } });
    let nested =
        |open: &str, depth, inner: &str| open.repeat(depth as usize) + inner + &")".repeat(depth as usize);
    let sum = |term: &str, terms| vec![term; terms as usize].join(" + ");
    for open in ["(", "min(1, ", "1 + ("] {
        holds_up_to(100, ["(params.n)", "100 deep"], |depth| param(nested(open, depth, "1")));
    }
    holds_up_to(100, ["(params.n)", "100 deep"], |depth| param("-".repeat(depth as usize) + "1"));
    holds_up_to(500, ["(params.n)", "500 terms"], |terms| param(sum("(-1)", terms)));
    holds_up_to(i64::MAX as u64, ["(params.n)", "64-bit"], |value| param(value.to_string()));
    holds_up_to(1, ["(params.n)", "64-bit"], |step| param(format!("{} + {step}", i64::MAX - 1)));

    // Both limits at once, on a variable and in each index, fit the stack of a worker thread.
    let largest = nested("(", 100, &sum("rank", 500));
    let step = json!({ "dummy": "d", "id": format!("t[{largest}, {largest}]") });
    holding(json!([step])).run("sweep s.json --vary cores.clusters=1..4").exits(0).says(&["0 failed"]);
}

#[test]
fn a_thousand_names_can_be_defined_at_once() {
    let names = |count| {
        numbered(count, |number| if number == 0 { json!(0) } else { json!(format!("n{}", number / 2)) })
    };
    holds_up_to(1000, ["(params)", "1000 names"], |count| json!({ "params": names(count) }));
    holds_up_to(
        1000,
        ["(program[0].let)", "1000 names"],
        |count| json!({ "program": [{ "let": names(count) }] }),
    );
}

#[test]
fn a_tensor_reaches_its_limits() {
    let tensor = |shape: Value| json!({ "tensors": { "x": { "shape": shape, "dtype": "u8" } } });
    holds_up_to(6, ["(tensors.x)", "6 axes"], |axes| tensor(vec![2; axes as usize].into()));
    holds_up_to(u32::MAX.into(), ["(tensors.x.shape", "4294967295"], |size| tensor(json!([size])));
    holds_up_to(1 << 24, ["(tensors.x)", "256 TiB"], |rows| tensor(json!([rows, 1 << 24])));
    holds_up_to(1 << 27, ["(init.x[0])", "134,217,728"], |size| {
        let mut scenario = tensor(json!([size]));
        scenario["init"] = json!({ "x[0]": 1 });
        scenario
    });
}

#[test]
fn a_step_reaches_its_limits() {
    let program =
        |step: Value| json!({ "kernels": { "work": { "on": "aiv", "time": "1us" } }, "program": [step] });
    let indexed = |indices| format!("t{}", "[0]".repeat(indices as usize));
    holds_up_to(4, ["(program[0].id)", "4 indices"], |count| {
        program(json!({ "dummy": "d", "id": indexed(count) }))
    });
    holds_up_to(4, ["(program[0].alloc.t", "4 indices"], |count| {
        program(json!({ "alloc": { indexed(count): { "shape": [1], "dtype": "u8" } } }))
    });
    holds_up_to(1 << 20, ["(program[0].after)", "1,048,576"], |ids| {
        program(json!({ "dummy": "d", "id": "t[0]", "after": format!("t[0:{ids}]?") }))
    });
    // The predicate spares the test a million dispatches.
    holds_up_to(1 << 20, ["(program[0].blocks)", "1048576"], |blocks| {
        program(json!({ "submit": "work", "blocks": blocks, "when": false }))
    });
}

#[test]
fn ranks_and_rounds_reach_their_limits() {
    holds_up_to(4096, ["(ranks)", "4096"], |ranks| json!({ "ranks": ranks }));
    holds_up_to(1_000_000, ["(rounds)", "1000000"], |rounds| json!({ "model": "ideal", "rounds": rounds }));
}

#[test]
fn a_kernel_reaches_its_limits() {
    let kernel = |model: &str, key: &str, value: Value| {
        let mut kernel = json!({ "on": "aiv", key: value });
        if key != "roles" {
            kernel["body"] = json!([{ "work": "1ns" }]);
        }
        json!({ "model": model, "kernels": { "k": kernel }, "program": [{ "submit": "k" }] })
    };
    holds_up_to(1024, ["(kernels.k)", "1024 buffers"], |count| {
        kernel("a2a3", "buffers", numbered(count, |_| json!({ "shape": [1], "dtype": "u8" })))
    });
    holds_up_to(64, ["(kernels.k.roles.r.lanes)", "64"], |lanes| {
        kernel("h100", "roles", json!({ "r": { "lanes": lanes, "do": [{ "work": "1ns" }] } }))
    });
    for (model, key, member) in [
        ("a2a3", "buffers", json!({ "shape": [1], "dtype": "u8" })),
        ("h100", "barriers", json!({ "arrivals": 1 })),
        ("a2a3", "flags", json!({ "from": "mte2", "to": "vector" })),
    ] {
        let staged = |stages: u64| {
            let mut member = member.clone();
            member["stages"] = stages.into();
            member
        };
        holds_up_to(4096, [".a.stages)", "4096"], |stages| {
            kernel(model, key, json!({ "a": staged(stages) }))
        });
        if key != "buffers" {
            holds_up_to(8192, ["(kernels.k)", "8192"], |count| {
                kernel(model, key, json!({ "a": staged(4096), "b": staged(4095), "c": staged(count - 8191) }))
            });
        }
    }
}

#[test]
fn json_nests_320_levels_deep() {
    // The file and `program` are two levels, and each `if` adds two.
    let run = |innermost: &str| {
        let nest = r#"{"if": 1, "do": ["#.repeat(158) + innermost + &"]}".repeat(158);
        Sandbox::new().write("s.json", format!(r#"{{"version": 1, "program": [{nest}]}}"#)).run("run s.json")
    };
    run(r#"{"let": {"a": 1}}"#).exits(0);
    run(r#"{"scope": [{}]}"#).exits(2).says(&["s.json:1:", "more than 320 deep"]);
}

#[test]
fn a_gzip_file_may_expand_200_times_past_its_first_4_mib() {
    const ZIPPED: usize = 10_000;
    let run = |past: usize| {
        let mut text = br#"{"version": 1, "program": []}"#.to_vec();
        text.resize((4 << 20) + 200 * ZIPPED + past, b' ');
        // A comment in the header brings the file to its size.
        let zip = |comment: usize| {
            let builder = flate2::GzBuilder::new().comment(vec![b'x'; comment]);
            let mut encoder = builder.write(Vec::new(), flate2::Compression::best());
            encoder.write_all(&text).unwrap();
            encoder.finish().unwrap()
        };
        Sandbox::new().write("s.json.gz", zip(ZIPPED - zip(0).len())).run("run s.json.gz")
    };
    run(0).exits(0);
    run(1).exits(2).says(&["s.json.gz", "200 times its size"]);
}

#[test]
fn a_chain_of_extends_has_32_files() {
    let sandbox = Sandbox::new();
    // `ideal`, `base/a2a3` and `base/ascend` are the last three.
    for files in 4..=33 {
        let base = if files == 4 { "ideal".to_owned() } else { format!("{}.json", files - 1) };
        sandbox.write(&format!("{files}.json"), json!({ "version": 1, "extends": base }).to_string());
    }
    sandbox.run("run vector-example -m 32.json").exits(0);
    sandbox.run("run vector-example -m 33.json").exits(2).says(&["(extends)", "32 files"]);
}

#[test]
fn a_schedule_has_16384_instructions() {
    let sandbox = Sandbox::with_saved_files();
    let mut schedule: Value = serde_json::from_str(&sandbox.read("schedule.json")).unwrap();
    let rows = schedule["schedule"].as_array().unwrap();
    let others: usize = rows.iter().map(|row| row["at"].as_array().unwrap().len()).sum();
    let mut check = |instructions: usize| {
        schedule["num_mfma"] = (instructions - others).into();
        sandbox.write("w.json", schedule.to_string()).run("check w.json --json")
    };
    assert!(check(16_384).json()["verdict"].is_string());
    check(16_385).exits(2).says(&["w.json:1:", "16384 instructions"]);
}
