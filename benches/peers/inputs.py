"""Inputs whose size no built-in scenario can vary."""

import json
from pathlib import Path

WIDTH = 256
CLUSTERS = 24
RANKS = 8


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


def on_ranks(folder: Path, scenario: Path, ranks: int) -> Path:
    """Write a copy of a scenario that every one of `ranks` runs."""
    path = folder / f"{scenario.stem}-on-{ranks}.json"
    path.write_text(json.dumps(json.loads(scenario.read_text()) | {"ranks": ranks}))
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


def pytorch_trace(folder: Path, launches: int, frames: int) -> Path:
    """Write a host-bound PyTorch trace with a launch every 20 us, and `frames` Python frames around each."""

    def event(category: str, name: str, start: int, length: int, **args: int) -> str:
        span = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length}
        return json.dumps(span | {"args": args}) + ",\n"

    path = folder / f"pytorch-{launches}-{frames}.json"
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for launch in range(launches):
            at = 20 * launch
            file.write(
                frames * event("python_function", "torch/nn/modules/module.py(1520): _call_impl", at, 19)
                + event("cpu_op", "aten::mm", at + 1, 17)
                + event("cuda_runtime", "cudaLaunchKernel", at + 10, 5, correlation=launch)
                + event("kernel", f"gemm_{launch % 100}", at + 17, 3, correlation=launch, device=0, stream=7)
            )
        file.write(event("user_annotation", "ProfilerStep#1", 0, 20 * launches).rstrip(",\n") + "]}\n")
    return path


def untimed_graph(folder: Path, tasks: int) -> tuple[Path, Path]:
    """Write a graph with no timings, and the CSV that times its kernels.

    Each task creates a tensor, and reads those of two tasks of the wave before. Ten tasks share a kernel.
    """
    wave, kernels = 2 * CLUSTERS, tasks // 10
    tensor = {"dtype": "FLOAT32", "shape": [1024], "start_offset": "0", "strides": [1]}
    listed, edges = [], []
    for task in range(tasks):
        producers = [(task - wave) ^ flip for flip in (0, 1)] if task >= wave else []
        args: list[dict[str, object]] = []
        for index, producer in enumerate(producers):
            args.append({"idx": index, "type": "INPUT", "tensor_id": str(producer), **tensor})
            edge = {"pred": str(producer), "succ": str(task), "arg": index, "tensor_id": str(producer)}
            edges.append(edge | {"source": "creator", "flags": ["wait", "retain"]})
        args.append({"idx": len(args), "type": "OUTPUT"})
        listed.append(
            {"task_id": str(task), "kernel_ids": [-1, task % kernels, -1], "block_num": 1, "args": args}
        )
    tensors = [
        {"tensor_id": str(task), "buffer_addr": str(4096 * task), "dtype": "FLOAT32", "buffer_numel": "1024"}
        for task in range(tasks)
    ]
    names = {kernel: f"kernel_{kernel}" for kernel in range(kernels)}
    path, times = folder / f"graph-{tasks}", folder / f"times-{tasks}.csv"
    path.mkdir()
    (path / "deps.json").write_text(json.dumps({"tasks": listed, "tensors": tensors, "edges": edges}))
    (path / "name_map.json").write_text(json.dumps({"callable_id_to_name": names}))
    times.write_text("kernel,time\n" + "".join(f"{name},{1 + at % 20}us\n" for at, name in names.items()))
    return path, times


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _delimited(content: bytes) -> bytes:
    return _varint(len(content)) + content


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    """Encode protobuf's fields, each of which is given by its number."""
    return b"".join(
        _varint(8 * number) + _varint(value)
        if isinstance(value, int)
        else _varint(8 * number + 2) + _delimited(value)
        for number, value in fields
    )


def chakra_trace(folder: Path, nodes: int) -> Path:
    """Write a Chakra trace of `nodes` in all, in which every rank all-reduces after each three kernels."""
    # These numbers are those of Chakra's et_def.proto.
    node_id, name, node_type, data_deps, duration_micros, attribute = 1, 2, 3, 5, 7, 10
    attribute_name, int64_value, compute, collective, all_reduce = 1, 9, 4, 7, 0
    exchange = _message(
        (node_type, collective),
        (attribute, _message((attribute_name, b"comm_type"), (int64_value, all_reduce))),
        (attribute, _message((attribute_name, b"comm_size"), (int64_value, 2**20))),
    )
    messages = [_message((1, b"0.0.4"))]
    for node in range(nodes // RANKS):
        work = exchange if node % 4 == 3 else _message((node_type, compute), (duration_micros, 5 + node % 7))
        after = [(data_deps, node - back) for back in (1, 5) if node >= back]
        messages.append(_message((node_id, node), (name, b"op_%d" % (node % 100)), *after) + work)
    path, content = folder / f"chakra-{nodes}", b"".join(map(_delimited, messages))
    path.mkdir()
    for rank in range(RANKS):
        (path / f"step.{rank}.et").write_bytes(content)
    return path


def nccl_tests_log(folder: Path, lines: int) -> Path:
    """Write a log of all-reduce tests on one node, each with 25 lines. No two lines have the same size."""
    path = folder / f"all-reduce-{lines}.log"
    with path.open("w") as file:
        for test in range(lines // 25):
            file.write("# nThread 1 nGpus 1 warmup iters: 5 iters: 20 agg iters: 1\n# Using devices\n")
            for rank in range(RANKS):
                file.write(
                    f"# Rank {rank} Group 0 Pid 1 on node device {rank} [0x1{rank}] NVIDIA H100 80GB HBM3\n"
                )
            file.write("# out-of-place in-place\n")
            file.write(f"# size count type redop root{2 * ' time algbw busbw #wrong'}\n")
            file.write(f"# (B) (elements){2 * ' (us) (GB/s) (GB/s)'}\n")
            for step in range(25):
                size = 2**16 * (step + 1) ** 2 + 32 * test
                microseconds = 20 + size / 2e5
                speed = size / microseconds / 1e3
                figures = f" {microseconds:.2f} {speed:.2f} {speed * 2 * (RANKS - 1) / RANKS:.2f} 0"
                file.write(f"{size} {size // 4} float sum -1{2 * figures}\n")
            file.write("# Out of bounds values : 0 OK\n")
    return path
