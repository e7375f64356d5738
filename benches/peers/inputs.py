"""Inputs whose size no built-in scenario can vary."""

import json
from pathlib import Path

WIDTH = 256
CLUSTERS = 24


def wide_graph(folder: Path, tasks: int, fan_in: int) -> Path:
    """Write a layered graph in which each task waits for `fan_in` of the layer before."""
    task = {"submit": "work", "id": "t[l % 2, j]"}
    after = [f"t[(l - 1) % 2, (5 * j + {7 * edge}) % {WIDTH}]" for edge in range(fan_in)]
    layer = {
        "for": "j",
        "to": WIDTH,
        "do": [{"if": "l == 0", "do": [task], "else": [task | {"after": after}]}],
    }
    scenario = {
        "version": 1,
        "model": "a2a3",
        "kernels": {"work": {"on": "aiv", "time": "10us"}},
        "program": [{"for": "l", "to": tasks // WIDTH, "do": [{"scope": [layer]}]}],
    }
    path = folder / f"fan-in-{fan_in}.json"
    path.write_text(json.dumps(scenario))
    return path


def capture(folder: Path, rows: int) -> Path:
    """Write a capture of waves of tasks, one on each AIV core, each waiting for two of the wave before."""
    cores = 2 * CLUSTERS
    ran, scheduled = [], []
    for task in range(rows):
        wave, core = task // cores, CLUSTERS + task % cores
        start = 1000 * (wave + 1)
        ran.append([core, task, wave + 1, start, start + 500 + task % 97])
        scheduled.append([core, wave + 1, start - 100, start + 800])
    records = {
        "chip_swimlane_level": 2,
        "metadata": {
            "clock_freq_hz": 50_000_000,
            "num_cores": 3 * CLUSTERS,
            "core_types": ["aic"] * CLUSTERS + ["aiv"] * cores,
        },
        "aicore_tasks": ran,
        "aicpu_tasks": scheduled,
    }
    deps = {
        "tasks": [{"task_id": str(task), "kernel_ids": [-1, 0, -1]} for task in range(rows)],
        "edges": [
            {"pred": str((task - cores) ^ flip), "succ": str(task), "source": "explicit"}
            for task in range(cores, rows)
            for flip in (0, 1)
        ],
    }
    path = folder / f"capture-{rows}"
    path.mkdir()
    (path / "chip_swimlane_records.json").write_text(json.dumps(records))
    (path / "deps.json").write_text(json.dumps(deps))
    return path
