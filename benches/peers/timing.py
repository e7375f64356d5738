"""Timing whole processes."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]

# A shared machine has slow spells of many seconds, so quick commands get more rounds to outlast them.
MAX_ROUNDS = 200


@dataclass(frozen=True)
class Cost:
    """What a command took, and the JSON object that it printed."""

    cpu: float
    wall: float
    mib: float
    result: dict[str, Any]
    median_cpu: float
    runs: int


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _once(command: Command, scratch: Path) -> Cost:
    # A process inherits the peak memory of the one that starts it, so that has to be a small one.
    peak = scratch / "peak"
    timed: Command = ["time", "--format=%M", f"--output={peak}", *command]
    cpu, wall = _cpu_of_children(), time.perf_counter()
    done = subprocess.run(timed, cwd=scratch, capture_output=True, text=True, check=False)
    cpu, wall = _cpu_of_children() - cpu, time.perf_counter() - wall
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}{done.stdout}")
    return Cost(cpu, wall, int(peak.read_text()) / 1024, json.loads(done.stdout), cpu, 1)


def measure(commands: Mapping[str, Command], runs: int, seconds: float, scratch: Path) -> dict[str, Cost]:
    """Give each command's best times and worst memory, over `runs` rounds or as many as fill `seconds`.

    They take turns, to share any slow spell, and all run equally often.
    """
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    end = time.perf_counter() + seconds
    for run in range(MAX_ROUNDS):
        if run >= runs and time.perf_counter() >= end:
            break
        for name, command in commands.items():
            costs[name].append(_once(command, scratch))
            print(f"{run + 1:3}  {costs[name][-1].cpu:8.3f} s  {name}", file=sys.stderr)
    return {
        name: Cost(
            cpu=min(cost.cpu for cost in seen),
            wall=min(cost.wall for cost in seen),
            mib=max(cost.mib for cost in seen),
            result=seen[0].result,
            median_cpu=statistics.median(cost.cpu for cost in seen),
            runs=len(seen),
        )
        for name, seen in costs.items()
    }
