"""The layered task graph in SimPy at its fastest: no processes, and a callback on each timeout."""

import json
import sys
from collections import deque

import simpy

WIDTH = 256
CORES = 72


def simulate(tasks: int) -> tuple[int, int]:
    """Return the makespan and the sum of end times, in microseconds."""
    successors: list[list[int]] = [[] for _ in range(tasks)]
    for task in range(WIDTH, tasks):
        layer, column = divmod(task, WIDTH)
        for shift in (0, 85, 170):
            successors[WIDTH * (layer - 1) + (5 * column + layer + shift) % WIDTH].append(task)
    unmet = [3] * tasks
    ready = deque(range(min(tasks, WIDTH)))
    env = simpy.Environment()
    idle, sum_of_ends = CORES, 0

    def fill() -> None:
        nonlocal idle
        while idle and ready:
            idle -= 1
            task = ready.popleft()
            env.timeout(1 + ((task * 2654435761 & 0xFFFFFFFF) >> 16) % 20, task).callbacks.append(retire)

    def retire(event: simpy.Event) -> None:
        nonlocal idle, sum_of_ends
        idle += 1
        sum_of_ends += int(env.now)
        task = event.value
        assert task is not None
        for successor in successors[task]:
            unmet[successor] -= 1
            if not unmet[successor]:
                ready.append(successor)
        fill()

    fill()
    env.run()
    return int(env.now), sum_of_ends


if __name__ == "__main__":
    makespan, total = simulate(int(sys.argv[1]))
    print(json.dumps({"makespan_ns": makespan * 1000, "sum_of_ends_us": total}))
