//! `sweep`.

use serde_json::json;

use crate::support::Sandbox;

const SWEEP: &str = "sweep s.json --vary cores.clusters=1..4*2 --vary rings.task_window=4,5,16";

/// Eight independent kernels of 10 us.
fn sandbox() -> Sandbox {
    let scenario = json!({
        "version": 1,
        "model": "ideal",
        "params": { "n": 8 },
        "kernels": { "=1+1": { "on": "aic", "time": "10us" } },
        "program": [{ "for": "i", "to": "n", "do": [{ "submit": "=1+1" }] }],
    });
    let sandbox = Sandbox::new();
    sandbox.write("s.json", scenario.to_string());
    sandbox
}

#[test]
fn every_point_is_a_row_whether_it_fails_or_not() {
    let sandbox = sandbox();
    sandbox.run(&format!("{SWEEP} -o out.csv -o out.svg -o out.png")).exits(0).says(&["9 points, 6 failed"]);
    let text = sandbox.read("out.csv");
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    let column = |index: usize| rows.iter().map(|row| &row[index]).collect::<Vec<_>>();
    assert_eq!(column(2), ["scope_deadlock", "bad_input", "ok"].repeat(3));
    assert_eq!(column(4).join(","), ",,80000,,,40000,,,20000");
    assert!(sandbox.read("out.svg").contains("rings.task_window=16"));
    assert!(!sandbox.path("out.csv.partial").exists());
}

#[test]
fn merged_shards_equal_a_local_run() {
    let sandbox = sandbox();
    sandbox.run(&format!("{SWEEP} --runs 3 -o local.csv -o local.svg")).exits(0);
    for shard in 0..2 {
        sandbox.run(&format!("{SWEEP} --runs 3 --shard {shard}/2 -o out.csv")).exits(0);
    }
    sandbox.run("sweep --merge out.csv.0-of-2.shard -o out.csv").exits(2).says(&["5 of 9 points"]);
    sandbox.run("sweep --merge out.csv.1-of-2.shard out.csv.0-of-2.shard -o out.csv -o out.svg").exits(0);
    assert_eq!(
        [sandbox.read("out.csv"), sandbox.read("out.svg")],
        [sandbox.read("local.csv"), sandbox.read("local.svg")]
    );
    sandbox.run(&format!("{SWEEP} --runs 3 -p n=7 --shard 1/2 -o other.csv")).exits(0);
    sandbox
        .run("sweep --merge out.csv.0-of-2.shard other.csv.1-of-2.shard")
        .exits(2)
        .says(&["different sweep"]);
}

#[test]
fn an_interrupted_sweep_resumes() {
    let sandbox = sandbox();
    sandbox.run(&format!("{SWEEP} -o whole.csv")).exits(0);
    sandbox.run(&format!("{SWEEP} --shard 2/3 -o out.csv")).exits(0);
    // A marked task count shows that finished points are not run again.
    let cut_short =
        sandbox.read("out.csv.2-of-3.shard").replace("\"tasks\":8", "\"tasks\":777") + "[0,{\"fai";
    sandbox.write("out.csv.partial", cut_short);
    sandbox
        .run(&format!("{SWEEP} --model a2a3 -o out.csv"))
        .exits(2)
        .says(&["out.csv.partial", "different sweep"]);
    sandbox.run(&format!("{SWEEP} -o out.csv")).exits(0).says(&["Resumed with 3 points"]);
    assert_eq!(sandbox.read("out.csv"), sandbox.read("whole.csv").replace("ok,8,", "ok,777,"));
}

#[test]
fn a_sweep_with_no_valid_point_is_refused() {
    for (flags, cause) in [
        ("--vary core.clusters=1,2", "did you mean `cores.clusters`"),
        ("--vary m=1,2", "unknown parameter `m`"),
        ("--vary n=1 --vary n=2", "varied twice"),
        ("--vary n=1..2000 --vary cores.clusters=1..2000", "at most 1,000,000 points"),
        ("--vary n=1 -o out.pdf", ".csv, .svg or .png"),
    ] {
        sandbox().run(&format!("sweep s.json {flags}")).exits(2).says(&[cause]);
    }
}

#[test]
fn a_formula_stays_text() {
    let sandbox = sandbox();
    sandbox.run("sweep s.json --vary n=-1,2,=1+1 -o out.csv").exits(0);
    let text = sandbox.read("out.csv");
    assert!(text.contains("\n-1,ok,") && text.contains("\n'=1+1,bad_input,"), "{text}");
}
