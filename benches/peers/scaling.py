"""Whether time and memory grow no faster than the work."""

from collections.abc import Callable
from dataclasses import dataclass

import inputs
from bench import Bench
from timing import Command

# Memory is flat if ten times the work takes no more than this many times as much.
FLAT = 1.25


@dataclass(frozen=True)
class Work:
    """Something that a run can have more of."""

    units: str
    sized: Callable[[Bench, int], tuple[int, Command]]
    """Gives the number of units at a scale of 1 or 10, and the command that has that many."""
    has_flat_memory: bool = False
    """It is not so where a file is held whole, or where every message is in flight at once."""


# The smaller run of each pair is large enough that start-up does not flatter the ratio.


def tasks(bench: Bench, scale: int) -> tuple[int, Command]:
    count = bench.tasks // 2 * scale
    return count, bench.dag("a2a3", count)


def edges(bench: Bench, scale: int) -> tuple[int, Command]:
    count, fan_in = bench.tasks // 2, 3 * scale
    return count * fan_in, bench.tickmesh("run", inputs.wide_graph(bench.scratch, count, fan_in))


def messages(bench: Bench, scale: int) -> tuple[int, Command]:
    ranks, chunks = 16 if bench.quick else 256, 4 * scale
    command = bench.tickmesh(f"run ring-benchmark -p ranks={ranks} -p chunks={chunks} -p bytes={scale}MiB")
    return 2 * chunks * ranks * (ranks - 1), command


def all_to_all(bench: Bench, scale: int) -> tuple[int, Command]:
    ranks = int((8 if bench.quick else 160) * scale**0.5)
    return ranks * (ranks - 1), bench.tickmesh(f"run all-to-all -p ranks={ranks}")


def capture(bench: Bench, scale: int) -> tuple[int, Command]:
    rows = bench.tasks // 20 * scale
    return rows, bench.tickmesh("run", inputs.capture(bench.scratch, rows))


def pytorch(bench: Bench, scale: int) -> tuple[int, Command]:
    launches = bench.tasks // 50 * scale
    return launches, bench.tickmesh("run", inputs.pytorch_trace(bench.scratch, launches, 1))


def chakra(bench: Bench, scale: int) -> tuple[int, Command]:
    nodes = bench.tasks // 125 * 4 * scale
    return nodes, bench.tickmesh("run", inputs.chakra_trace(bench.scratch, nodes))


def nccl_tests(bench: Bench, scale: int) -> tuple[int, Command]:
    lines = (25 if bench.quick else 250) * scale
    return lines, bench.tickmesh("validate", inputs.nccl_tests_log(bench.scratch, lines))


def untimed(bench: Bench, scale: int) -> tuple[int, Command]:
    count = bench.tasks // 100 * scale
    graph, times = inputs.untimed_graph(bench.scratch, count)
    return count, bench.tickmesh("run --times", times, graph)


WORK = {
    "tasks": Work("tasks", tasks, has_flat_memory=True),
    "edges": Work("edges", edges, has_flat_memory=True),
    "messages": Work("messages", messages, has_flat_memory=True),
    "all-to-all": Work("all-to-all messages", all_to_all),
    "capture": Work("capture rows", capture),
    "pytorch": Work("PyTorch launches", pytorch),
    "chakra": Work("Chakra nodes", chakra),
    "nccl-tests": Work("nccl-tests lines", nccl_tests),
    "untimed": Work("tasks of a graph with no timings", untimed),
}


def compare(bench: Bench, work: Work) -> None:
    sized = (work.sized(bench, scale) for scale in (1, 10))
    small, large = bench.measure({f"{size:,} {work.units}: tickmesh": command for size, command in sized})
    name = f"Ten times the {work.units}"
    bench.slower(name, large, small, 12, "the smaller run")
    if work.has_flat_memory:
        bound, most = f"flat memory: at most {FLAT}x", FLAT
    else:
        bound, most = "at most 10x the memory", 10
    bench.judge(name, bound, f"{small.mib:.1f} MiB, then {large.mib:.1f} MiB", large.mib <= most * small.mib)
