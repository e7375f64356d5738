//! Parameters, scenarios and flags as users type them.

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, tickmesh, with_scenario};

/// Submits `tasks` tasks, or twice as many with `twice`.
fn counting() -> Value {
    json!({
        "version": 1,
        "params": { "tasks": 4, "twice": false, "k": 3 },
        "kernels": { "work": { "on": "aiv", "time": "1us" } },
        "program": [{ "for": "i", "to": "tasks << twice", "do": [{ "scope": [{ "submit": "work" }] }] }],
    })
}

fn holding(scenario: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string());
    sandbox
}

#[track_caller]
fn tasks(scenario: &Value, flags: &str) -> Value {
    with_scenario(scenario, &format!("run s.json --json {flags}")).exits(0).json()["tasks"].take()
}

#[test]
fn booleans_are_read_in_any_case() {
    let sandbox = holding(&counting());
    let suite = |value| json!({ "version": 1, "cases": { "c": { "workload": "s.json", "params": { "twice": value } } } });
    for (typed, plain) in [("True", "true"), ("FALSE", "false")] {
        for command in [
            "run s.json -p twice=VALUE",
            "run s.json --set runtime.pending_slot=VALUE",
            "compare s.json --runs 2 -a twice=VALUE -b twice=!VALUE",
            "sweep s.json --vary twice=VALUE,!VALUE",
            "bench suite.json --runs 2",
        ] {
            let [found, expected] = [typed, plain].map(|value| {
                sandbox.write("suite.json", suite(value).to_string());
                sandbox.run(&(command.replace("VALUE", value) + " --json")).exits(0).stdout
            });
            assert_eq!(found.replace(typed, plain), expected, "{command}");
        }
    }
    assert_eq!([tasks(&counting(), "-p twice=True"), tasks(&counting(), "-p twice=False")], [8, 4]);
}

#[test]
fn a_scenario_keeps_its_own_meaning_of_a_name_that_looks_like_a_boolean() {
    let mut scenario = counting();
    scenario["params"]["False"] = 7.into();
    assert_eq!(tasks(&scenario, "-p tasks=False"), 7);
    scenario["params"]["twice"] = json!({ "value": "false", "choices": ["true", "false"] });
    assert_eq!(tasks(&scenario, "-p twice=TRUE"), 8);
}

#[test]
fn sizes_are_read_as_nccl_tests_writes_them() {
    let latency = |size| {
        tickmesh(&format!("run all-reduce -p bytes={size} --json")).exits(0).json()["latency_ns"].take()
    };
    assert_eq!([latency("8M"), latency("8192k")], [latency("8388608"), latency("8MiB")]);
    assert_ne!(latency("8M"), latency("8MB"));

    let run = with_scenario(&counting(), "run s.json --set rings.heap=1G --json").exits(0).json();
    assert_eq!(run["rings"][1]["limit"]["heap"], 1 << 30);
    with_scenario(&counting(), "sweep s.json --vary rings.heap=512K..2M*2").exits(0).says(&["3 points"]);
}

#[test]
fn a_size_letter_that_could_mean_something_else_is_refused() {
    with_scenario(&counting(), "run s.json -p tasks=2k").exits(2).says(&["-p tasks=2k", "`KiB` or `* k`"]);
    let fixed = ["2KiB", "2*k", "2K"].map(|value| tasks(&counting(), &format!("-p tasks={value}")));
    assert_eq!(fixed, [2048, 6, 2048]);
    with_scenario(&counting(), "run s.json --set scheduler.poll=1m").exits(2).says(&["needs a time unit"]);
}

#[test]
fn a_scenario_on_standard_input_or_a_pipe_gives_what_its_file_gives() {
    let sandbox = Sandbox::new();
    sandbox.write("stdin.json", counting().to_string());
    for command in [
        "run IN -p tasks=5",
        "run IN --what-if",
        "check IN",
        "size-rings IN",
        "what-if IN --runs 2",
        "compare IN IN --runs 2 -b tasks=8",
        "sweep IN --vary tasks=1..3",
        "list IN",
    ] {
        let from = |source| {
            let command = command.replace("IN", source);
            sandbox.shell(&format!("cat stdin.json | tickmesh {command} --json")).exits(0).json()
        };
        let expected = from("stdin.json");
        assert_eq!([from("-"), from("/dev/stdin")], [expected.clone(), expected], "{command}");
    }
}

#[test]
fn standard_input_is_named_in_messages_and_its_file_is_spared() {
    let sandbox = holding(&counting());
    sandbox.shell("tickmesh run - < /dev/null").exits(2).says(&["stdin: the file is empty"]);
    sandbox.shell("sed s/submit/sumbit/ s.json | tickmesh run -").exits(2).says(&["stdin:1:", "`submit`"]);
    if cfg!(target_os = "linux") {
        sandbox.shell("tickmesh run - -o s.json < s.json").exits(2).says(&["also uses this file"]);
    }
}

#[test]
fn a_caret_on_the_command_line_is_warned_of_with_advice_that_works() {
    let sandbox = holding(&counting());
    for (command, advice) in [
        ("run s.json -p tasks=2^10", "-p tasks=1024"),
        ("check s.json --param=tasks=2^10", "-p tasks=1024"),
        ("compare s.json --runs 2 -a tasks=2^3", "-a tasks=8"),
        ("compare s.json --runs 2 -b tasks=2^3", "-b tasks=8"),
        ("sweep s.json --vary tasks=2^3,2^4", "--vary tasks=8,16"),
    ] {
        let output = sandbox.run(&format!("{command} --json")).exits(0);
        assert!(output.json().is_object());
        assert!(
            output.stderr.ends_with(&format!("exclusive or; for the power, write `{advice}`\n")),
            "{}",
            output.stderr
        );
    }
    let warned = sandbox.shell("tickmesh run s.json -p 'tasks=k * 2^2'").exits(0).stderr;
    let advice = warned.rsplit('`').nth(1).unwrap();
    let pasted = sandbox.shell(&format!("tickmesh run s.json --json {advice}")).exits(0);
    assert_eq!((&pasted.json()["tasks"], pasted.stderr.as_str()), (&json!(12), ""));
}

#[test]
fn a_caret_in_a_file_is_exclusive_or_with_no_warning() {
    let mut scenario = counting();
    scenario["params"]["tasks"] = "2 ^ 10".into();
    let output = with_scenario(&scenario, "run s.json --json").exits(0);
    assert_eq!((&output.json()["tasks"], output.stderr.as_str()), (&json!(8), ""));
}

/// The `error` object, which must be all that standard output has.
#[track_caller]
fn refusal(output: Output) -> Value {
    let output = output.exits(2);
    let error = output.json()["error"].take();
    assert_eq!(output.stderr, format!("error: {}\n", error["message"].as_str().unwrap()));
    error
}

#[test]
fn bad_input_with_json_gives_one_object() {
    let cause = "unknown parameter `taks`; did you mean `tasks`?";
    for command in ["run", "check", "size-rings", "what-if", "compare", "sweep --vary k=1"] {
        assert_eq!(
            refusal(with_scenario(&counting(), &format!("{command} s.json --json -p taks=\"2\""))),
            json!({ "place": "-p taks=\"2\"", "cause": cause, "message": format!("-p taks=\"2\": {cause}"), "kind": "bad_input" }),
            "{command}"
        );
    }
    for command in ["show", "validate", "bench", "list", "measure --device host", "calibrate -o m.json"] {
        assert_eq!(refusal(tickmesh(&format!("{command} absent --json")))["place"], "absent", "{command}");
    }
    assert_eq!(tickmesh("run absent").exits(2).stdout, "");
}

#[test]
fn bad_usage_with_json_gives_one_object() {
    for (arguments, place, cause) in [
        ("run bgemm --json --sed 1", "--sed", "unexpected argument '--sed' found"),
        ("run bgemm --runs 0 --json", "--runs <N>", "0 is not in 1..=1000000"),
        ("run --json", "<WORKLOAD>", "not provided: <WORKLOAD>"),
        ("rnu --json", "command line", "unrecognized subcommand 'rnu'"),
    ] {
        let error = refusal(tickmesh(arguments));
        assert_eq!(error["place"], place);
        assert!(error["cause"].as_str().unwrap().ends_with(cause), "{error}");
    }
    assert!(!tickmesh("run --json --help").exits(0).stdout.contains("\"error\""));
    assert_eq!(tickmesh("run -- --json").exits(2).stdout, "");
}

/// What a message holds between `before` and `after`.
#[track_caller]
fn advised(message: &str, before: &str, after: char) -> String {
    let rest = message.split_once(before).unwrap_or_else(|| panic!("no `{before}` in: {message}")).1;
    rest.split([after, '\n']).next().unwrap().to_owned()
}

#[test]
fn a_suggested_name_is_one_that_can_stand_there() {
    let scenario = json!({
        "version": 1,
        "tensors": {
            "weights": { "shape": [8], "dtype": "f32" },
            "weight_rows": { "shape": [2, 4], "dtype": "f32", "view_of": "weights" },
        },
        "kernels": {
            "add": { "on": "aiv", "body": [{ "work": "1us" }] },
            "add_two": { "on": "aiv", "like": "add" },
        },
        "program": [{ "submit": "add_two", "in": "weight_rows" }],
    });
    for (pointer, typed) in
        [("/tensors/weight_rows/view_of", "weight_row"), ("/kernels/add_two/like", "add_tw")]
    {
        let with = |value: &str| {
            let mut scenario = scenario.clone();
            *scenario.pointer_mut(pointer).unwrap() = value.into();
            with_scenario(&scenario, "run s.json")
        };
        with(&advised(&with(typed).exits(2).stderr, "did you mean `", '`')).exits(0);
    }
}

#[test]
fn the_size_that_a_window_is_said_to_need_is_enough() {
    let with = |bytes: &str| {
        let tensors = json!({ "x": { "shape": ["1MiB + 1"], "dtype": "u8" } });
        let domains = json!({ "all": { "window": ["x"], "bytes": bytes } });
        let scenario =
            json!({ "version": 1, "ranks": 2, "tensors": tensors, "domains": domains, "program": [] });
        with_scenario(&scenario, "run s.json")
    };
    with(&advised(&with("1MiB").exits(2).stderr, "its tensors need ", '\n')).exits(0);
}

#[test]
fn the_fix_for_a_misaligned_tile_works() {
    let with = |offset: u64, start: u64| {
        let body = json!([
            { "arrive": "b", "bytes": 64 },
            { "tma": "x", "to": format!("tile[{start}:{start} + 64]"), "barrier": "b", "form": "tensor_map" },
            { "wait": "b", "parity": 0 },
        ]);
        let buffers = json!({
            "tile": { "shape": [256], "dtype": "u8", "offset": offset },
            "next": { "shape": [100], "dtype": "u8", "offset": 300 },
        });
        let scenario = json!({
            "version": 1,
            "model": "h100",
            "tensors": { "x": { "shape": [64], "dtype": "u8" } },
            "kernels": { "k": { "on": "sm", "buffers": buffers, "barriers": { "b": { "arrivals": 1 } }, "body": body } },
            "program": [{ "submit": "k", "in": "x" }],
        });
        with_scenario(&scenario, "run s.json")
    };
    // The next multiple of 128 would overlap `next`, which ends at 400.
    with(16, 0).exits(1).says(&["move `tile` to offset 512"]);
    with(512, 16).exits(1).says(&["start the region a multiple of 128 bytes into its tile"]);
    with(512, 128).exits(0);
}
