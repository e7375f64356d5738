//! What is wrong with ordinary traces gets a note that names it.

use serde_json::json;

use super::profile::{Profile, us};

#[test]
fn a_sound_trace_gets_no_note() {
    let trace = Profile::step(|p| p.launch("gemm", 0, 100).synchronize());
    assert_eq!(trace.saved().run("show t.json --json").json()["notes"], json!([]));
}

#[test]
fn a_cpu_only_trace_is_explained_by_its_operators() {
    let trace =
        Profile::step(|p| p.within("aten::mm", |p| p.code(70)).code(10).within("aten::add", |p| p.code(20)));
    let replay = trace.replay("").noting("CPU-only");
    let operators = replay.0["explanation"]["operators"].as_array().unwrap();
    let found: Vec<_> =
        operators.iter().map(|own| (own["name"].as_str().unwrap(), us(&own["total_ns"]))).collect();
    assert_eq!(found, [("aten::mm", 70.0), ("aten::add", 20.0), ("host code", 10.0)]);
}

#[test]
fn kernels_with_no_launches_run_back_to_back() {
    let mut trace = Profile::new();
    trace.operation("a", 0, 0, 100).operation("b", 0, 110, 100);
    assert_eq!(trace.replay("").noting("all launches are missing").both(), [210.0, 200.0]);
}

#[test]
fn work_that_was_launched_before_the_recording_is_queued_at_the_start() {
    let trace = Profile::step(|p| p.operation("earlier", 0, 0, 1000).launch("own", 0, 100));
    assert_eq!(trace.replay("").noting("the launch is missing for 1 device operation").both(), [1100.0; 2]);
    assert_eq!(trace.replay("--set kernels.earlier.scale=0.5").latency(), 600.0);
}

#[test]
fn a_launch_with_no_kernel_is_only_host_time() {
    let trace = Profile::step(|p| p.call("cudaLaunchKernel", 5).launch("own", 0, 100));
    assert_eq!(trace.replay("").noting("record is missing for 1 of the kernel launches").both(), [110.0; 2]);
}

#[test]
fn no_change_shortens_earlier_work_that_was_not_recorded() {
    let trace = Profile::step(|p| p.launch_held("own", 0, 5000, 100));
    assert_eq!(trace.replay("").noting("earlier work that was not recorded").both(), [5100.0; 2]);
    assert_eq!(trace.replay("--set kernels.*.scale=0.5 --set host.scale=0").latency(), 5050.0);
}

#[test]
fn a_hole_is_named_and_not_replayed() {
    let trace = Profile::step(|p| p.launch("a", 0, 1000).launch_held("b", 0, 1205, 1000));
    let replay = trace.replay("").noting("a hole that nothing explains: stream 0 stood still for 200.00 us");
    assert_eq!(replay.both(), [2205.0, 2005.0]);
    let case = &trace.saved().run("validate t.json --json").exits(0).json()["cases"][0];
    assert_eq!(case["unlike"], "hole");
}

#[test]
fn a_blocking_call_that_outlasts_the_device_is_a_hole() {
    let trace = Profile::step(|p| p.launch("a", 0, 1000).call("cudaDeviceSynchronize", 1500));
    assert_eq!(trace.replay("").noting("main thread stood still for 500.00 us").both(), [1505.0, 1005.0]);
}

#[test]
fn a_pause_that_held_nothing_up_is_no_hole() {
    let trace = Profile::step(|p| p.launch("a", 0, 100).launch_held("b", 0, 305, 100).code(1990));
    let replay = trace.replay("").noting("stream 0 stood still for 200.00 us").not_noting("hole");
    assert_eq!(replay.both(), [2000.0; 2]);
}

#[test]
fn a_kernel_with_an_impossible_time_is_left_out() {
    for (key, value) in [("ts", json!(0)), ("ts", json!(2e15)), ("ts", json!("soon")), ("dur", json!(-1))] {
        let mut trace = Profile::new();
        trace.launch("a", 0, 100).launch("b", 0, 100).launch("stray", 0, 100);
        trace.events.last_mut().unwrap()[key] = value;
        assert_eq!(trace.replay("").noting("for want of a possible time: 1 event").both(), [205.0; 2]);
    }
}

#[test]
fn a_device_clock_that_is_behind_is_named() {
    let trace =
        Profile::step(|p| p.code(1000).call("cudaLaunchKernel", 5).operation("a", 0, 700, 10).code(95));
    assert_eq!(trace.replay("").noting("up to 300.00 us before their launches").both(), [1100.0; 2]);
}

#[test]
fn kernels_that_overlap_on_a_stream_count_that_time_once() {
    let trace = Profile::step(|p| {
        p.launch("a", 0, 100).ends[0] -= 10;
        p.launch("b", 0, 100)
    });
    assert_eq!(trace.replay("--set streams.gap=3us").noting("1 overlap").both(), [195.0; 2]);
}

#[test]
fn a_step_with_an_impossible_time_is_named() {
    let mut trace = Profile::step(|p| p.launch("a", 0, 100));
    trace.events.last_mut().unwrap()["ts"] = json!(null);
    trace.replay("").noting("1 event, such as `ProfilerStep#1`");
}

#[test]
fn a_trace_with_no_device_work_gains_nothing_from_a_graph() {
    let sandbox = Profile::step(|p| p.within("aten::mm", |p| p.code(500))).saved();
    sandbox.run("run t.json --set cuda_graph=true").exits(2).says(&["launches nothing on a device"]);
    assert!(!sandbox.run("what-if t.json").exits(0).stdout.contains("CUDA graph"));
}
