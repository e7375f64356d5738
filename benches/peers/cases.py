"""What is timed, and the target that each case is held to."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inputs
import scaling
from bench import BUILD, HERE, PYTHON, ROOT, RUST_PEERS, Bench, agree, each_seed
from scaling import FLAT
from timing import Command

LAYERED_DAG = ROOT / "scenarios" / "layered-dag.json"

# One slow spell can cover three turns of short commands, so the main comparisons of those get this many.
HEAD_TO_HEAD_RUNS = 9


def _dag_name(bench: Bench) -> str:
    return f"`layered-dag`, {bench.tasks:,} tasks"


def _simgrid_dag(bench: Bench) -> Command:
    return [BUILD / "simgrid_dag", str(bench.tasks)]


def single_run(bench: Bench) -> None:
    work = _dag_name(bench)
    simgrid, ours = bench.measure(
        {
            f"{work}: SimGrid": _simgrid_dag(bench),
            f"{work}: tickmesh, `a2a3`": bench.dag("a2a3", bench.tasks),
        },
        runs=HEAD_TO_HEAD_RUNS,
    )
    bench.faster(f"{work}, `a2a3`", ours, simgrid, 3)


def peers(bench: Bench) -> None:
    tasks, work = bench.tasks, _dag_name(bench)
    bare, simcore, simgrid, simpy, ideal = bench.measure(
        {
            f"{work}: bare heap loop": [RUST_PEERS / "bare_dag", str(tasks)],
            f"{work}: simcore": [RUST_PEERS / "simcore_dag", str(tasks)],
            f"{work}: SimGrid, beside the other peers": _simgrid_dag(bench),
            f"{work}: SimPy": [PYTHON, HERE / "simpy_dag.py", str(tasks)],
            f"{work}: tickmesh, `ideal`": bench.dag("ideal", tasks),
        }
    )
    if any(peer.result != bare.result for peer in (simcore, simgrid, simpy)):
        sys.exit(f"the peers' schedules differ: {[peer.result for peer in (bare, simcore, simgrid, simpy)]}")
    agree(ideal, bare, 0.005)


def outputs(bench: Bench) -> None:
    tasks, work = bench.tasks, _dag_name(bench)
    untraced, perfetto, png = bench.measure(
        {
            f"{work}: tickmesh, `a2a3`, beside the traced runs": bench.dag("a2a3", tasks),
            f"{work}: tickmesh, `a2a3`, to Perfetto": bench.dag("a2a3", tasks, "-o trace.json"),
            f"{work}: tickmesh, `a2a3`, to PNG": bench.dag("a2a3", tasks, "-o lanes.png"),
        },
        seconds=40,
    )
    for name, traced in [("written as Perfetto", perfetto), ("drawn as PNG", png)]:
        bench.slower(f"{work}, {name}", traced, untraced, 10, "the untraced run")
        bench.lighter(f"{work}, {name}", traced, 500)


def from_python(bench: Bench) -> None:
    tasks = bench.tasks // 10
    work = f"`layered-dag`, {tasks:,} tasks, built and run from Python"
    script, scenario = bench.measure(
        {
            work: [PYTHON, HERE / "python_dag.py", str(tasks)],
            f"`layered-dag`, {tasks:,} tasks: tickmesh": bench.tickmesh(f"run layered-dag -p tasks={tasks}"),
        }
    )
    if script.result["digest"] != scenario.result["digest"]:
        sys.exit(f"the graph from Python has another schedule than the scenario: {script.result}")
    bench.judge(work, "under 1 s of wall time", f"{script.wall:.2f} s", script.wall < 1)


def study(bench: Bench) -> None:
    command, work = bench.dag("a2a3", bench.tasks), _dag_name(bench)
    simgrid, few, more = bench.measure(
        {
            f"{work}: SimGrid, beside the studies": _simgrid_dag(bench),
            f"{work}: tickmesh, 2 seeds": bench.seeds(command, 2),
            f"{work}: tickmesh, 6 seeds": bench.seeds(command, 6),
        },
        runs=HEAD_TO_HEAD_RUNS,
    )
    bench.faster(f"{work}, `a2a3`, each seed of a study", each_seed(few, more, 4), simgrid, 4)


def eight_ranks(bench: Bench) -> None:
    tasks, work = bench.tasks, _dag_name(bench)
    spread = bench.tickmesh(
        f"run --set cores.clusters=36 -p tasks={tasks // 8}", inputs.on_ranks(bench.scratch, LAYERED_DAG, 8)
    )
    one, eight = bench.measure(
        {f"{work}: tickmesh, on 1 rank": bench.dag("a2a3", tasks), f"{work}: tickmesh, on 8 ranks": spread},
        runs=HEAD_TO_HEAD_RUNS,
    )
    bench.slower(f"{work} on 8 ranks", eight, one, 1.25, "one rank")


def qwen3_decode(bench: Bench) -> None:
    work = "`qwen3-decode` with bodies"
    simgrid, ours = bench.measure(
        {
            f"{_dag_name(bench)}: SimGrid, beside `qwen3-decode`": _simgrid_dag(bench),
            f"{work}: tickmesh": bench.tickmesh(f"run qwen3-decode -p layers={1 if bench.quick else 40}"),
        },
        runs=HEAD_TO_HEAD_RUNS,
    )
    bench.slower(work, ours, simgrid, 0.35, "SimGrid's `layered-dag`")


def real_capture(bench: Bench, folder: Path) -> None:
    command, work = bench.tickmesh("run", folder), f"The capture {folder.name}"
    few, more = bench.measure(
        {f"{work}: tickmesh, {count} seeds": bench.seeds(command, count) for count in (20, 420)}, seconds=4
    )
    took, predicted = each_seed(few, more, 400).cpu, more.result["latency_ns"] / 1e9
    measured = f"{took * 1e3:.2f} ms against {predicted * 1e3:.2f} ms"
    bench.judge(
        f"{work}, each seed", "less time than the latency that it predicts", measured, took < predicted
    )


def real_graph(bench: Bench, folder: Path) -> None:
    command, work = bench.tickmesh("run", folder), f"The graph {folder.name}"
    bench.measure(
        {
            f"{work}: tickmesh, read and run once": command,
            f"{work}: tickmesh, read and run on 30 seeds": bench.seeds(command, 30),
        }
    )


def attention(bench: Bench) -> None:
    command = bench.tickmesh(f"run paged-attention -p bodies=false -p batch={4 if bench.quick else 256}")
    (cost,) = bench.measure({"`paged-attention`, fixed kernel times: tickmesh": command})
    predicted = cost.result["latency_ns"] / 1e9
    bench.judge(
        f"`paged-attention`, {cost.result['tasks']:,} tasks",
        "less wall time than the latency that it predicts",
        f"{cost.wall * 1e3:.0f} ms against {predicted * 1e3:.0f} ms",
        cost.wall < predicted,
    )


def ring(bench: Bench) -> None:
    ranks = 32 if bench.quick else 1024
    work = f"`ring-benchmark`, {ranks:,} ranks"
    simgrid, ours = bench.measure(
        {
            f"{work}: SimGrid": [BUILD / "simgrid_ring", str(ranks)],
            f"{work}: tickmesh": bench.tickmesh(f"run ring-benchmark -p ranks={ranks}"),
        }
    )
    agree(ours, simgrid, 0.001)
    bench.faster(work, ours, simgrid, 20)
    bench.lighter(work, ours, 53)


def sweep(bench: Bench) -> None:
    grid = "--vary cores.clusters=17..24 --vary runtime.schedulers=2..4"
    command = bench.tickmesh(f"sweep layered-dag -p tasks={bench.tasks // 4} {grid}")
    one, two = bench.measure(
        {
            f"A sweep of 24 points: tickmesh on {name}": ["env", f"RAYON_NUM_THREADS={threads}", *command]
            for threads, name in [(1, "one core"), (2, "two cores")]
        }
    )
    ratio = one.wall / two.wall
    bench.judge(
        "A sweep on two cores", "at least 1.8x as fast as on one, in wall time", f"{ratio:.2f}x", ratio >= 1.8
    )


def real_trace(bench: Bench, folder: Path) -> None:
    work = "`hta-df`, 54 MB of JSON"
    hta, ours = bench.measure(
        {
            f"{work}: HolisticTraceAnalysis, loading": [PYTHON, HERE / "hta_load.py", folder],
            f"{work}: tickmesh, read, replayed and explained": bench.tickmesh("run --explain", folder),
        }
    )
    if abs(ours.result["latency_ns"] / ours.result["measured_latency_ns"] - 1) > 0.01:
        sys.exit(f"the replay of {folder} is over 1% from its recording")
    # Its imports take seconds too, and are no part of loading. Its best run is the fairest to it.
    ratio = (hta.cpu - hta.result["import_seconds"]) / ours.cpu
    bench.judge(work, "at least 10x as fast as HolisticTraceAnalysis loads it", f"{ratio:.1f}x", ratio >= 10)
    measured = f"{ours.mib:.0f} MiB against {hta.mib:.0f} MiB"
    bench.judge(work, "less memory than HolisticTraceAnalysis", measured, ours.mib < hta.mib)


def large_trace(bench: Bench) -> None:
    launches = bench.tasks // 5
    files = [inputs.pytorch_trace(bench.scratch, launches, frames) for frames in (10, 130)]
    sizes = [f"{file.stat().st_size / 1e9:.1f} GB" for file in files]
    small, large = bench.measure(
        {
            f"A PyTorch trace of {launches:,} launches, {text} stacks, {size}: tickmesh": bench.tickmesh(
                "run --explain", file
            )
            for text, size, file in zip(("short", "deep"), sizes, files, strict=True)
        },
        seconds=0,
    )
    agree(large, small, 0)
    bench.judge(
        f"A PyTorch trace of {sizes[0]}, then {sizes[1]} with the same launches",
        f"flat memory: at most {FLAT}x",
        f"{small.mib:.0f} MiB, then {large.mib:.0f} MiB",
        large.mib <= FLAT * small.mib,
    )


Group = Callable[[Bench], None]

# The groups of cases that need no file from the user, by the names that `--only` takes.
SELF_CONTAINED: dict[str, Group] = {
    "single-run": single_run,
    "peers": peers,
    "outputs": outputs,
    "study": study,
    "ranks": eight_ranks,
    "qwen3-decode": qwen3_decode,
    "python": from_python,
    "paged-attention": attention,
    "ring": ring,
    **{f"scaling-{name}": partial(scaling.compare, work=work) for name, work in scaling.WORK.items()},
    "sweep": sweep,
    "large-trace": large_trace,
}
