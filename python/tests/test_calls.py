"""Each call gives what its command does, and refuses what it cannot use."""

import json
import pickle
from pathlib import Path

import pytest

import tickmesh

SMALL = "vector-example"


def test_run_takes_every_setting_as_the_command_does(command):
    result = tickmesh.run(
        "tiled-matmul",
        model="a5",
        params={"groups": 1},
        set={"runtime.schedulers": 2, "runtime.pending_slot": False, "rings.task_window": [256] * 4},
        policy="stealing",
        seed=7,
        runs=3,
    )
    assert result.to_dict() == command(
        "run tiled-matmul --model a5 -p groups=1 --set runtime.schedulers=2 --set runtime.pending_slot=false "
        "--set rings.task_window=256,256,256,256 --policy stealing --seed 7 --runs 3"
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tickmesh.run(SMALL), f"run {SMALL}"),
        (lambda: tickmesh.check(SMALL), f"check {SMALL}"),
        (lambda: tickmesh.compare(SMALL, after={"model": "a5"}), f"compare {SMALL} -b model=a5"),
        (lambda: tickmesh.what_if(SMALL, vary_costs="never"), f"what-if {SMALL} --vary-costs never"),
        (
            lambda: tickmesh.sweep(SMALL, {"runtime.schedulers": range(1, 4)}),
            f"sweep {SMALL} --vary runtime.schedulers=1..3",
        ),
        (
            lambda: tickmesh.sweep(SMALL, {"cores.clusters": "3..12*2"}),
            f"sweep {SMALL} --vary cores.clusters=3,6,12",
        ),
        (lambda: tickmesh.size_rings(SMALL), f"size-rings {SMALL}"),
        (lambda: tickmesh.list_("h100"), "list h100"),
    ],
)
def test_defaults_are_the_command_lines(command, call, words):
    result = call()
    assert result.to_dict() == command(words)
    assert not result.failed


def test_bench_saves_a_baseline_and_finds_a_regression(command):
    Path("suite.json").write_text(json.dumps({"version": 1, "cases": {"small": {"workload": SMALL}}}))
    assert not tickmesh.bench("suite.json", save="base.json", vary_costs="never").failed
    slower = tickmesh.bench(Path("suite.json"), baseline="base.json", set={"kernels.*.scale": 3})
    assert slower.failed
    assert slower.regressions == 1
    assert slower.to_dict() == command(
        "bench suite.json --baseline base.json --set kernels.*.scale=3", status=1
    )


def test_a_trace_is_a_recording_for_every_call_that_takes_one(command):
    result = tickmesh.run(SMALL, brief=True, outputs="run.trace")
    assert tickmesh.show(result.trace).makespan_ns == result.makespan_ns
    assert tickmesh.validate("run.trace", runs=1).to_dict() == command("validate run.trace --runs 1")
    assert tickmesh.validate([result.trace], runs=1).cases[0].measured_ns == result.makespan_ns
    fitted = tickmesh.calibrate("run.trace", "fitted.json")
    assert fitted.to_dict() == command("calibrate run.trace -o fitted.json")
    tickmesh.import_(result.trace, "scenario.json")
    assert tickmesh.run("scenario.json", model=Path("fitted.json"), brief=True).tasks == result.tasks


def test_shards_merge_into_the_whole_sweep():
    vary = {"runtime.schedulers": [1, 2, 3]}
    for shard in ("0/2", "1/2"):
        tickmesh.sweep(SMALL, vary, shard=shard, outputs="out.csv")
    assert tickmesh.merge(sorted(Path().glob("*.shard"))).points == tickmesh.sweep(SMALL, vary).points


def test_measure_runs_on_the_host():
    assert tickmesh.measure(SMALL, "host", runs=1).tasks == len(tickmesh.run(SMALL, brief=True).trace.tasks)


def test_probe_fits_a_model_of_the_host_that_run_takes():
    report = tickmesh.probe("host", "mine", only="dispatch", runs=1)
    assert report.to_dict() == json.loads(Path("mine/report.json").read_text())
    assert set(type(report).__annotations__) <= set(report)
    assert report.probes == ["probes/dispatch"]
    assert not tickmesh.run(SMALL, model=report.model, brief=True).failed
    with pytest.raises(tickmesh.Error, match="not empty"):
        tickmesh.probe("host", "mine")


def test_a_hang_is_a_result_with_no_latency():
    result = tickmesh.run("faults/scope-deadlock")
    assert result.failed
    assert (result.latency_ns, result.latency_range_ns) == (None, None)
    assert result.diagnostics[0].kind == "scope_deadlock"


def test_a_scenario_may_be_a_dictionary():
    scenario = {"version": 1, "kernels": {"k": {"on": "aiv", "time": "3us"}}, "program": [{"submit": "k"}]}
    assert tickmesh.run(scenario, model="ideal").latency_ns == 3000


@pytest.mark.parametrize(
    ("call", "place", "cause", "kind"),
    [
        (lambda: tickmesh.run("tiled-matmull"), "tiled-matmull", "did you mean `tiled-matmul`", "bad_input"),
        (
            lambda: tickmesh.run(SMALL, set={"runtime.schedulres": 2}),
            "runtime.schedulres",
            "schedulers",
            "bad_input",
        ),
        (lambda: tickmesh.run(SMALL, runs=-1), "runs", "-1", "bad_input"),
        (lambda: tickmesh.run(SMALL, runs=0), "runs", "expected 1 to", "bad_input"),
        (lambda: tickmesh.run(SMALL, seed="x"), "seed", "'x'", "bad_input"),
        (lambda: tickmesh.run(SMALL, params=["a=1"]), "params", "dictionary", "bad_input"),
        (lambda: tickmesh.run(SMALL, epoch=-1), "epoch", "from 1", "bad_input"),
        (lambda: tickmesh.run(SMALL, vary_costs="often"), "vary_costs", "auto, always, never", "bad_input"),
        (lambda: tickmesh.run(42), "workload", "int", "bad_input"),
        (lambda: tickmesh.compare([]), "workloads", "none", "bad_input"),
        (lambda: tickmesh.sweep(SMALL, {"cores.clusters": "8..2"}), "vary", "must rise", "bad_input"),
        (lambda: tickmesh.run(SMALL).write("a.svg", window=("1", "2us")), "window", "unit", "bad_input"),
        (lambda: tickmesh.validate("absent.trace"), "absent.trace", "No such file", "io"),
    ],
)
def test_bad_input_raises_with_its_place(call, place, cause, kind):
    with pytest.raises(tickmesh.Error) as raised:
        call()
    error = pickle.loads(pickle.dumps(raised.value))
    assert place in error.place
    assert cause in error.cause
    assert (error.kind, str(error)) == (kind, f"{error.place}: {error.cause}")


def test_an_output_never_replaces_an_input():
    source = str(tickmesh.list_(SMALL, source=True))
    Path("mine.json").write_text(source)
    with pytest.raises(tickmesh.Error, match="also reads this file"):
        tickmesh.run("mine.json", outputs="./mine.json")
    assert Path("mine.json").read_text() == source


def test_the_command_refuses_bad_usage_in_json(command):
    assert command("run", status=2)["error"]["kind"] == "bad_input"
