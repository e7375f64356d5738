"""The host's side of a lowered function: its tensors, its tensor maps and the kernels that it launches."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._arguments import several
from .._builder.block import plain
from .._builder.document import Steps
from .._builder.graph import Graph
from .._error import Error
from ._kernel import WARP, WARPGROUP, Findings, KernelReading, TensorMap
from ._lowering import Lowered, call_name, kind, nodes
from ._memory import Buffers, Names, Storage, Tensors, bits_of, element_type, width
from ._role import Role
from ._statements import Statements
from ._values import OPERATORS, Linear, Unknown, combine

_MOST_CONTENTS = 128
"""A table is written out as one expression, whose length is limited."""
_NOT_CHECKED = "the threads of one warpgroup are taken to move together, so races among them are not checked"


class _Host:
    """The values that the host works out before a launch."""

    def __init__(self, lowered: Lowered, values: Mapping[str, Any]) -> None:
        self._lowered, self._values = lowered, values
        found = nodes(lowered.host)
        self._bound = {node.var: node.value for node in found if kind(node) == "Bind"}
        self._storages: dict[str, Storage] = {}
        packed = [node for node in found if kind(node) == "Call" and call_name(node) == "tvm_call_packed"]
        self.calls = [(str(call.args[0].value), list(call.args)[1:]) for call in packed]
        known = {node.name for node in found if kind(node) in ("Var", "SizeVar")} | lowered.tensors.keys()
        for name, value in values.items():
            if name not in known:
                raise Error("values", f"`{lowered.name}` has no size, parameter or tensor `{name}`")
            if np.asarray(value).dtype.kind not in "iub" or (
                np.ndim(value) > 0 and name not in lowered.tensors
            ):
                raise Error(
                    "values",
                    f"`{name}` takes whole numbers, and only a tensor takes several; it is {value!r}",
                )

    def integer(self, node: Any) -> int:
        name = call_name(node) if kind(node) == "Call" else kind(node)
        if isinstance(node, int) or name == "IntImm":
            return int(node)
        if name == "Cast":
            return self.integer(node.value)
        if name in OPERATORS:
            left, right = (
                Linear(self.integer(side))
                for side in (node.args if kind(node) == "Call" else (node.a, node.b))
            )
            result = combine(name, left, right, np.ones(1, dtype=bool))
            return int(result.known) if isinstance(result, Linear) else 0
        if name in ("Var", "SizeVar"):
            if node.name in self._values:
                return int(self._values[node.name])
            source = self._bound.get(node)
            if source is not None and all(kind(part) not in ("BufferLoad", "Call") for part in nodes(source)):
                return self.integer(source)
            cause = f"`{node.name}` has no value until the kernel is called"
            raise Error(self._lowered.place, f"{cause}; give it one, as in `values={{'{node.name}': 128}}`")
        raise Error(self._lowered.place, f"the host's expression `{node}` is not understood")

    def storage(self, pointer: Any) -> Storage:
        name = getattr(pointer, "name", None)
        if name not in self._lowered.tensors:
            raise Error(self._lowered.place, f"`{pointer}` is not a tensor of known shape")
        if name not in self._storages:
            buffer = self._lowered.tensors[name]
            shape, dtype = [self.integer(size) for size in buffer.shape] or [1], element_type(buffer.dtype)
            strides = [self.integer(stride) for stride in buffer.strides]
            if strides and strides != [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]:
                shape = [max(size * stride for size, stride in zip(shape, strides, strict=True))]
            shape[-1] = -(-shape[-1] * bits_of(buffer.dtype) * buffer.dtype.lanes // (8 * width(dtype)))
            contents = (
                np.asarray(self._values[name], dtype=np.int64).ravel() if name in self._values else None
            )
            if contents is not None and not contents.size == math.prod(shape) <= _MOST_CONTENTS:
                cause = f"`{name}` has {math.prod(shape)} elements and is given {contents.size}"
                raise Error("values", f"{cause}; at most {_MOST_CONTENTS} are taken")
            size = math.prod(shape) * width(dtype)
            self._storages[name] = Storage(buffer.name, "global", dtype, size, shape=shape, contents=contents)
        return self._storages[name]

    def tensor_map(self, call: str, args: Sequence[Any]) -> TensorMap | Unknown:
        """Its arguments list the contiguous axis first."""
        rank, rest = self.integer(args[2]), args[4:]
        if kind(args[3]) != "Var":
            return Unknown("a tensor map of part of a tensor")
        sizes, strides = (
            [self.integer(node) for node in reversed(rest[at * rank :][:rank])] for at in (0, 1)
        )
        if call.endswith("im2col"):
            # After the axes' steps come the two corners of the window, and then the box.
            box = [self.integer(node) for node in rest[3 * rank + 2 * (rank - 2) :][:2]]
            return TensorMap(self.storage(args[3]), sizes, strides, [*[1] * (rank - 2), *box])
        return TensorMap(
            self.storage(args[3]),
            sizes,
            strides,
            [self.integer(node) for node in reversed(rest[2 * rank :][:rank])],
        )

    def argument(self, node: Any) -> object:
        if str(node.dtype) == "handle":
            return self.storage(node)
        if not str(node.dtype).startswith(("int", "uint", "bool")):
            return Unknown("a scalar parameter")
        return Linear(self.integer(node))


def add_launches(graph: Graph, lowered: Lowered, values: Mapping[str, Any]) -> None:
    """Add each kernel that the function launches, to run after the one before."""
    host, maps = _Host(lowered, values), {}
    names, last = Names(), None
    tensors = Tensors(graph, names)
    graph.notes += lowered.notes
    for call, args in host.calls:
        if call.startswith("__tvm_tensormap_create"):
            maps[args[0]] = host.tensor_map(call, args)
        elif call in lowered.kernels:
            function = lowered.kernels[call]
            bound = {
                own: maps.get(given) or host.argument(given)
                for own, given in zip(function.params, args, strict=False)
            }
            # The sizes of the cluster, the grid and the block follow the kernel's own arguments.
            tags = zip(function.attrs["tirx.kernel_launch_params"], args[len(bound) :], strict=False)
            sizes = {str(tag): host.integer(size) for tag, size in tags if "Idx." in tag}
            grid, threads = (
                [sizes.get(f"{level}.{axis}", 1) for axis in "xyz"] for level in ("blockIdx", "threadIdx")
            )
            cluster = [int(side) for side in function.attrs.get("cluster_dims", [1, 1, 1])]
            blank = KernelReading(
                lowered, function, bound, grid, threads, cluster, Findings(), names, tensors, Buffers(names)
            )
            last = _add_kernel(graph, call.removesuffix("_kernel"), *_read(blank), last)
        elif call != "__tvm_set_device" and "access_policy" not in call:
            raise Error(lowered.place, f"the host's call of `{call}` is not understood")
        elif "access_policy" in call:
            graph.notes.append("the settings that keep a tensor in L2 are left out")
    if last is None:
        raise Error(lowered.place, f"`{lowered.name}` launches no kernel")
    graph.notes[:] = dict.fromkeys([*graph.notes, _NOT_CHECKED])


def _roles(threads: int, findings: Findings) -> list[tuple[int, int, str]]:
    """Each role's first thread, its count of threads and its name. A role is a warpgroup, or some of its warps."""
    cuts = {cut for cut in findings.cuts if cut // WARPGROUP not in findings.whole_warpgroups}
    roles = []
    for first, stop in pairwise(sorted({*range(0, threads, WARPGROUP), *cuts, threads})):
        warp, last = first // WARP, (stop - 1) // WARP
        warps = f"warp_{warp}" if warp == last else f"warps_{warp}_to_{last}"
        roles.append(
            (first, stop - first, f"warpgroup_{first // WARPGROUP}" if stop - first == WARPGROUP else warps)
        )
    return roles


def _read(blank: KernelReading) -> tuple[KernelReading, dict[str, tuple[int, Steps]]]:
    """Read the kernel until a reading finds nothing that it needed from its start, and then once more to keep."""

    def attempt(kernel: KernelReading) -> dict[str, tuple[int, Steps]]:
        roles = _roles(math.prod(kernel.threads), kernel.findings)
        return {
            name: (count, Statements(Role(kernel, first, count, name)).read()) for first, count, name in roles
        }

    findings, before = blank.findings, None
    while findings != before:
        before, names = copy.deepcopy(findings), Names()
        trial = KernelReading(
            blank.lowered,
            blank.function,
            blank.bound,
            blank.grid,
            blank.threads,
            blank.cluster,
            findings,
            names,
            Tensors(Graph(), names),
            Buffers(names),
        )
        try:
            attempt(trial)
        except Error:
            if findings == before:
                raise
        if _roles(math.prod(blank.threads), findings) != _roles(math.prod(blank.threads), before):
            # What was found about the old roles does not hold for the new ones.
            findings = Findings(findings.cuts, findings.whole_warpgroups, findings.written)
            before = None
    blank.findings = findings
    return blank, attempt(blank)


def _add_kernel(
    graph: Graph, name: str, reading: KernelReading, roles: Mapping[str, tuple[int, Steps]], last: Any
) -> Any:
    lowered, members = reading.lowered, math.prod(reading.cluster)
    kernel = graph.kernel(name, on="sm", cluster=members if members > 1 else None)
    kernel._node.place = lowered.place

    def declare(section: str, own: str, storage: Storage, keys: Mapping[str, object]) -> None:
        kernel._declare(section, own, keys).place = lowered.declared_at.get(storage.name, lowered.place)

    for (storage, *_), (own, keys) in reading.buffers.declared.items():
        declare("buffers", own, storage, keys)
    for storage in reading.storages.values():
        if storage.space == "barriers":
            declare("barriers", storage.name, storage, {"stages": storage.bytes // 8})
    for role, (threads, steps) in roles.items():
        node = kernel._declare("roles", role, {"threads": -(-threads // WARP) * WARP})
        node["do"], node.place = steps, lowered.place
    graph.notes += [f"{note} (first at {os.path.basename(place)})" for note, place in reading.notes.items()]  # noqa: PTH119
    written = {own for own, storage in reading.used.items() if storage.name in reading.findings.written}
    keys = {
        "in": sorted(reading.used.keys() - written) or None,
        "inout": sorted(written) or None,
        "sync_start": reading.is_cooperative or None,
    }
    given = {key: value for key, value in keys.items() if value}
    blocks, after = plain(math.prod(reading.grid)), several(last)
    return graph._tasks.add(graph._open[-1], kernel._number, None, blocks, after, given, lowered.place)
