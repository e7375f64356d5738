"""One function for each command. Their arguments are named like its flags.

Each hands on its `locals()`, and the extension takes the options that it needs by name.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from . import _native
from ._arguments import Call, several
from ._builder.expr import Time
from ._policy import PolicyLike
from ._results import (
    Bench,
    Calibration,
    Check,
    Comparison,
    Import,
    Listing,
    Prediction,
    ProbeReport,
    Recording,
    RingSizes,
    Sweep,
    Validation,
    WhatIf,
)
from ._workload import Path, Workload, WorkloadLike, load, load_recording

Settings: TypeAlias = Mapping[str, Any]
Paths: TypeAlias = "Path | Sequence[Path]"
Workloads: TypeAlias = "WorkloadLike | Sequence[WorkloadLike]"
When: TypeAlias = Literal["auto", "always", "never"]
Device: TypeAlias = Literal["host", "cuda"]


def _call_on_one(name: str, arguments: Mapping[str, Any]) -> Call:
    return Call(name, [load(arguments["workload"], epoch=arguments["epoch"])], arguments)


def _load_all(workloads: Workloads, epoch: int | None) -> list[Workload]:
    return [load(workload, epoch=epoch) for workload in several(workloads)]


def run(
    workload: WorkloadLike,
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    seed: int | None = None,
    runs: int | None = None,
    trace: bool = False,
    explain: bool = False,
    brief: bool = False,
    what_if: bool = False,
    vary_costs: When = "auto",
    dump: str | Sequence[str] | None = None,
    outputs: Paths | None = None,
) -> Prediction:
    """Predict a workload's latency.

    Args:
        workload: Anything that `load` takes.
        model: A built-in model's name, or a model file. By default it is the workload's own.
        params: Changes to the scenario's parameters.
        set: Changes to model keys, and edits such as `{"kernels.gemm*.scale": 0.8}`.
        times: Files that give kernels their times by name.
        policy: A built-in policy's name, a `Policy`, or a function that gives priorities.
        epoch: Which run of a capture that holds several, from 1.
        seed: Adds the model's noise, drawn from this seed.
        runs: Runs this many seeds, and reports medians and the median run.
        trace: Records the run now, and not when its trace or its picture is first asked for.
        explain: Explains a run of any size, with every table.
        brief: Leaves out the critical path, and the further runs that give the ranges.
        what_if: Also ranks the changes that would make it faster.
        vary_costs: When to repeat the run with other values for the costs that are not exactly known.
        dump: The tensors whose final values `Prediction.tensor` is to give.
        outputs: Files to write, as `Prediction.write` does. Their paths are checked before the run.
    """
    return Prediction(_call_on_one("run", locals()))


def check(
    workload: WorkloadLike,
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
) -> Check:
    """Find races and hangs, whatever the timing. The arguments are as in `run`."""
    return Check(_call_on_one("check", locals()))


def compare(
    workloads: Workloads,
    *,
    before: Settings | None = None,
    after: Settings | None = None,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    runs: int = 30,
    seed: int = 0,
    unpaired: bool = False,
    metric: Literal["latency", "makespan", "orchestration"] = "latency",
    threshold_percent: float = 0.5,
    vary_costs: When = "auto",
    outputs: Paths | None = None,
) -> Comparison:
    """Tell whether a change is faster, across paired seeds.

    `before` and `after` are the settings of one side alone: `model`, `policy`, model keys, edits or parameters.
    With two workloads and neither of those, it compares the second with the first.
    """
    arguments = dict(locals())
    loaded = _load_all(workloads, epoch)
    is_one_case = len(loaded) == 1 or (len(loaded) == 2 and not before and not after)
    return Comparison(Call("compare", loaded, arguments | {"trace": is_one_case}))


def what_if(
    workloads: Workloads,
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    policies: Sequence[PolicyLike] = (),
    runs: int = 30,
    seed: int = 0,
    vary_costs: When = "auto",
    outputs: Paths | None = None,
) -> WhatIf:
    """Rank the policies, settings and kernels that would make a workload faster. It also tries `policies`."""
    return WhatIf(Call("what_if", _load_all(workloads, epoch), locals()))


def sweep(
    workload: WorkloadLike,
    vary: Mapping[str, str | Iterable[Any]],
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    seed: int | None = None,
    runs: int = 1,
    shard: str | None = None,
    outputs: Paths | None = None,
) -> Sweep:
    """Run a workload at every point of a grid.

    A key of `vary` is `model`, `policy`, a model key, an edit or a parameter. Its values are a collection, or
    the command line's text, such as `"4..64*2"`. A plot has the first key across.
    """
    return Sweep(_call_on_one("sweep", locals()))


def merge(shards: Paths, *, outputs: Paths | None = None) -> Sweep:
    """Join the files that all the shards of one sweep wrote."""
    return Sweep(Call("merge", [], locals()))


def bench(
    suite: Path | None = None,
    *,
    baseline: Path | None = None,
    save: Path | None = None,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    policies: Sequence[PolicyLike] = (),
    threshold_percent: float = 2.0,
    runs: int = 30,
    seed: int = 0,
    vary_costs: When = "auto",
    outputs: Paths | None = None,
) -> Bench:
    """Run a suite file, or the built-in suite, and hold it to a baseline. Its cases may name `policies`."""
    return Bench(Call("bench", [], locals()))


def size_rings(
    workload: WorkloadLike,
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    tolerance_percent: float = 0.0,
) -> RingSizes:
    """Find the smallest task windows, heaps and dependency pools that a workload needs."""
    return RingSizes(_call_on_one("size_rings", locals()))


def calibrate(
    recordings: Workloads,
    output: Path,
    *,
    model: Path | None = None,
    policies: Sequence[PolicyLike] = (),
    device: Device | None = None,
    allow_cpu_simulator: bool = False,
) -> Calibration:
    """Fit a model to recordings of one set-up, and write it to `output`.

    The fitted file extends `model`, which may name one of `policies`. With `device`, the built-in probes are
    measured there and fitted too.
    """
    return Calibration(Call("calibrate", list(map(load_recording, several(recordings))), locals()))


def validate(
    recordings: Workloads,
    *,
    model: Path | None = None,
    set: Settings | None = None,
    policy: PolicyLike | None = None,
    runs: int | None = None,
    outputs: Paths | None = None,
) -> Validation:
    """Replay recordings blind, and compare each with what was measured."""
    return Validation(Call("validate", list(map(load_recording, several(recordings))), locals()))


def measure(
    workload: WorkloadLike,
    device: Device,
    *,
    model: Path | None = None,
    params: Settings | None = None,
    set: Settings | None = None,
    times: Paths | None = None,
    policy: PolicyLike | None = None,
    epoch: int | None = None,
    runs: int = 5,
    timeout: str | Time | None = None,
    outputs: Paths | None = None,
) -> Recording:
    """Run a workload's own graph on a real device, and record the median run."""
    return Recording(_call_on_one("measure", locals()))


def probe(
    device: Device,
    output: Path | None = None,
    *,
    only: str | Sequence[str] | None = None,
    runs: int = 11,
    timeout: str | Time | None = None,
) -> ProbeReport:
    """Measure a real device's probes, calibrate a model of it, and validate that on other scenarios.

    `output` is a new or empty folder for the traces, the models and the report, and by default has the device's
    name. `only` names the probes and scenarios to take.
    """
    return ProbeReport(Call("probe", [], locals()))


def show(
    recording: WorkloadLike, *, epoch: int | None = None, explain: bool = False, outputs: Paths | None = None
) -> Recording:
    """Summarise and explain one run of a capture or a trace."""
    return Recording(Call("show", [load_recording(recording, epoch)], locals()))


def import_(
    recording: WorkloadLike,
    output: Path | None = None,
    *,
    set: Settings | None = None,
    times: Paths | None = None,
    epoch: int | None = None,
) -> Import:
    """Turn a recording, or a graph with no timings, into a scenario or a table of its kernels' times."""
    return Import(Call("import", [load_recording(recording, epoch)], locals()))


def list_(name: Path | None = None, *, source: bool = False) -> Listing:
    """List the built-in scenarios and models, or the parameters or keys of the one that is named."""
    return Listing(Call("list", [], {"name": name and os.fspath(name), "source": source}))


def schema(format: Literal["scenario", "model", "trace", "suite", "baseline"]) -> dict[str, Any]:
    """The JSON Schema of one of tickmesh's file formats."""
    return dict(json.loads(_native.schema(format)))
