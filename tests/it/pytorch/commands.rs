//! Every command and every output takes a trace.

use serde_json::{Value, json};

use super::profile::{Profile, Replay, us};

/// Ten kernels of 100 us on a device that starts work 3 us after its launch, and leaves 2 us between kernels.
fn queued(name: &str) -> Profile {
    Profile::step(|p| {
        p.within("aten::mm", |p| (0..10).fold(p, |p, nth| p.launch_held(name, 0, 8 + 102 * nth, 100)))
            .synchronize()
    })
}

#[test]
fn validate_gives_both_naive_answers_and_the_error_in_starts() {
    let found = queued("gemm").saved().run("validate t.json --model ideal --json").exits(0).json();
    let keys = ["measured_ns", "predicted_ns", "kernel_sum_ns", "host_time_ns", "worst_start_error_ns"];
    assert_eq!(keys.map(|key| us(&found["cases"][0][key])), [1026.0, 1005.0, 1000.0, 50.0, 21.0]);
}

#[test]
fn calibrate_fits_the_gap_between_kernels() {
    let sandbox = queued("gemm").saved();
    sandbox
        .run("calibrate t.json --model ideal -o m.json")
        .exits(0)
        .says(&["could not determine", "streams.start"]);
    assert_eq!(Replay::of(&sandbox, "t.json", "--model m.json").latency(), 1023.0);
}

#[test]
fn compare_sweep_and_bench_take_edits() {
    let sandbox = queued("gemm").saved();
    let json =
        |command: &str, code| sandbox.run(&format!("{command} --model ideal --json")).exits(code).json();
    let compared = json("compare t.json -b kernels.gemm.scale=0.5 --runs 2", 0);
    assert_eq!(compared["cases"][0]["verdict"], "faster");
    assert!((compared["cases"][0]["change_percent"].as_f64().unwrap() + 100.0 * 500.0 / 1005.0).abs() < 0.1);

    let swept = json("sweep t.json --vary host.scale=1,40", 0);
    let points = swept["points"].as_array().unwrap().iter().map(|point| us(&point["latency_ns"]));
    assert_eq!(points.collect::<Vec<_>>(), [1005.0, 2100.0]);

    json("bench t.json --runs 2 --save b.json", 0);
    assert_eq!(json("bench t.json --baseline b.json", 0)["regressions"], 0);
    assert_eq!(json("bench t.json --baseline b.json --set kernels.gemm.scale=1.1", 1)["regressions"], 1);
}

#[test]
fn two_traces_are_compared_as_recorded() {
    let sandbox = queued("gemm").saved();
    sandbox.write("u.json", Profile::step(|p| p.launch("fused", 0, 508)).json().to_string());
    sandbox.run("compare t.json u.json").exits(0).says(&["-50.00%", "the median one takes 513.00 us"]);
}

#[test]
fn a_kernels_name_stays_text_in_every_output() {
    let sandbox = queued("=gemm<script>&").saved();
    for command in ["show", "run"] {
        sandbox.run(&format!("{command} t.json -o o.svg -o o.png -o o.html -o o.csv -o o.json")).exits(0);
        assert!(sandbox.read("o.svg").contains("=gemm&lt;script&gt;&amp;"));
        assert!(!sandbox.read("o.html").contains("gemm<script>"));
        assert_eq!(sandbox.read("o.csv").matches("'=gemm<script>&").count(), 10);
        let timeline: Value = serde_json::from_str(&sandbox.read("o.json")).unwrap();
        let is_kernel = |event: &&Value| event["name"] == "=gemm<script>&" && event["ph"] == "X";
        assert!(timeline["traceEvents"].as_array().unwrap().iter().filter(is_kernel).count() >= 10);
    }
}

#[test]
fn a_saved_recording_replays_as_its_source_does() {
    let sandbox = queued("gemm").saved();
    sandbox.run("show t.json -o t.trace").exits(0);
    assert_eq!(Replay::of(&sandbox, "t.trace", "--set host.scale=40").both(), [1026.0, 2100.0]);
}

#[test]
fn a_replay_is_never_called_a_prediction() {
    let output = Profile::step(|p| p.launch("gemm", 0, 100)).saved().run("validate t.json").exits(0);
    assert!(!output.says(&["fit; the times are its own"]).stdout.contains("prediction"));
}

#[test]
fn given_kernel_times_are_a_change_and_no_error_of_the_model() {
    let sandbox = queued("gemm").saved();
    sandbox.write("k.csv", "kernel,time\ngemm,300us\n");
    let replay = Replay::of(&sandbox, "t.json", "--times k.csv");
    assert_eq!(replay.noting("the kernel times of k.csv").not_noting("calibrate").latency(), 3005.0);
    sandbox.run("compare t.json t.json --times k.csv").exits(2).says(&["or kernel times"]);
}

#[test]
fn a_change_to_the_chip_says_that_kernels_keep_their_times() {
    let replay = queued("gemm").replay("--set memory.hbm=8TB/s");
    assert_eq!(replay.noting("cannot tell what `memory.hbm` would change").latency(), 1005.0);
}

#[test]
fn two_gpus_with_no_model_are_not_calibrated_as_one() {
    let sandbox = queued("gemm").saved();
    for (name, device) in [("a.json", "Tesla V100"), ("b.json", "GeForce RTX 5080")] {
        let mut file = queued("gemm").json();
        file["deviceProperties"] = json!([{"id": 0, "name": device}]);
        sandbox.write(name, file.to_string());
    }
    sandbox.run("calibrate a.json b.json -o m.json").exits(2).says(&["RTX 5080, and a on Tesla V100"]);
}
