"""A workload's tensors and kernels, and the program that submits its tasks."""

from __future__ import annotations

import os
import pathlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, TypeAlias

from .. import _native
from .._arguments import several, text
from .._error import Error, caller, refusal
from .._native import Task, TaskTable
from .._workload import Path, Workload
from .block import Block, _Nested, dtype_name, plain, plain_keys
from .document import Document, Entries, Node, Steps
from .expr import Expr, Integer, Time
from .kernel import Kernel
from .region import Declared, Region, dimensions

Regions: TypeAlias = Region | Sequence[Region] | Mapping[str, Region]

Numbers: TypeAlias = set[int]

_REGION_KEYS = "in", "inout", "out", "no_dep"


class Graph(Block):
    """A workload that is built with ordinary Python. Errors and diagnostics name the lines that built it.

    Besides the methods here, each step of a scenario's program is one, as in `graph.delay("5us")`.
    """

    _DEFINITION = "Step"

    rank = Expr("rank")
    """The number of the device that runs the program."""
    round = Expr("round")
    """How many times that device has run it before."""

    def __init__(
        self,
        name: str = "graph",
        *,
        model: Path | None = None,
        set: Mapping[str, object] | None = None,
        ranks: int | None = None,
        rounds: int | None = None,
        description: str | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.notes: list[str] = []
        """Caveats for every result to repeat."""
        given = {"description": description, "model": model, "set": set, "ranks": ranks, "rounds": rounds}
        self._root = Node(caller(), {"version": 1, **plain_keys(given)})
        self._kernels: list[Kernel] = []
        self._temporaries: dict[str, int] = {}
        self._tasks = TaskTable()
        self._places: dict[int, tuple[CodeType | None, str]] = {}
        """The places of calls of `submit`, by their instruction. Finding a line is most of a call's time."""
        self._named: Numbers = {*()}
        """The numbers of the tasks that other steps name outside `after`."""
        self._is_plain = ranks is None and rounds is None
        """Whether it has only timed tasks, `after` edges and scopes, which need not pass through JSON."""

    def param(self, name: str, value: int | str | Time, *, description: str | None = None) -> Expr:
        """A named value that `params=` and a sweep can change."""
        self._declare("params", name, {"value": value, "description": description})
        return Expr(name)

    def tensor(
        self,
        name: str,
        shape: Integer | Sequence[Integer],
        dtype: object,
        *,
        init: object = None,
        expect: object = None,
        **keys: object,
    ) -> Region:
        """A tensor that exists before the program starts. `init` and `expect` give its values."""
        sizes = dimensions(shape)
        self._declare("tensors", name, {"shape": sizes, "dtype": dtype_name(dtype), **keys})
        for section, values in plain_keys({"init": init, "expect": expect}).items():
            self._root.setdefault(section, {})[name] = values
        return Region.whole(Declared(name, self), sizes)

    def temporary(
        self, name: str, shape: Integer | Sequence[Integer], dtype: object, **keys: object
    ) -> Region:
        """A tensor on the heap ring, for a submit's `new` or for `alloc` to create. Several may share a name."""
        number = self._temporaries[name] = self._temporaries.get(name, -1) + 1
        sizes = dimensions(shape)
        declaration = plain_keys({"shape": sizes, "dtype": dtype_name(dtype), **keys})
        return Region.whole(Declared(name, self, number, declaration), sizes)

    def domain(self, name: str, **keys: object) -> str:
        """Groups of ranks, with the `window` of tensors that they open to one another."""
        self._declare("domains", name, keys)
        return name

    def kernel(self, name: str, *, on: str = "aiv", time: object = None, **keys: object) -> Kernel:
        """A kernel for cores of the kind `on`. It takes `time`, unless a submit gives one or it has a body."""
        entries = self._root.setdefault("kernels", Entries())
        if name in entries:
            raise refusal(f"`{name}` is already declared at {entries[name].place}")
        kernel = Kernel(self, name, len(self._kernels), {"on": on, "time": time, **keys})
        entries[name] = kernel._node
        self._kernels.append(kernel)
        return kernel

    def submit(
        self,
        kernel: Kernel,
        *,
        in_: Regions | None = None,
        inout: Regions | None = None,
        out: Regions | None = None,
        new: Regions | None = None,
        after: Task | Iterable[Task] | None = None,
        time: object = None,
        blocks: Integer = 1,
        **keys: object,
    ) -> Task:
        """Submit a task that reads `in_`, updates `inout`, overwrites `out` and creates `new`.

        It waits for the tasks that those regions imply, and for those in `after`. A dictionary of regions gives
        them the names that the kernel's body knows.
        """
        if not isinstance(kernel, Kernel) or kernel._graph is not self:
            raise refusal(f"expected a kernel of this graph, from `graph.kernel`, and not {kernel!r}")
        written = None
        if keys or in_ is not None or inout is not None or out is not None or new is not None:
            written = self._written({"in": in_, "inout": inout, "out": out, "new": new, **keys}, kernel)
        if time is not None and type(time) is not str:
            time = str(time) if type(time) is Time else plain(time)
        if type(blocks) is not int:
            blocks = plain(blocks)
        frame = sys._getframe(1)
        code, place = self._places.get(frame.f_lasti, (None, ""))
        if code is not frame.f_code:
            _, place = self._places[frame.f_lasti] = frame.f_code, caller()
        if type(after) is not list:
            after = [after] if type(after) is Task else several(after)
        return self._tasks.add(self._open[-1], kernel._number, time, blocks, after, written, place)

    def alloc(self, *tensors: Region, **keys: object) -> Task:
        """Take temporary tensors from the heap ring, with a task that completes at once."""
        return self._step({"alloc": tensors, **keys})

    def scope(self, name: str | None = None, **keys: object) -> _Nested:
        """Steps that run one ring deeper: `with graph.scope():`. `manual=True` stops the inference of edges."""
        node = Node(caller(), {**plain_keys(keys), "scope": Steps()})
        self._is_plain &= name is None and not keys
        node["name"] = name or pathlib.PurePath(node.place).name
        self._open[-1].append(node)
        return _Nested(self, node["scope"], None)

    def to_json(self) -> str:
        """The text of a scenario file that says the same."""
        return self._document().text

    def save(self, path: Path) -> None:
        """Write a scenario file, which the command line runs with the same results."""
        target, changes = pathlib.Path(path), {}
        model = self._root.get("model")
        if model and pathlib.Path(model).is_file():
            changes["model"] = os.path.relpath(pathlib.Path(model).resolve(), target.resolve().parent)
        document = self._document(changes)
        # Reading it back refuses an unknown key at its own line, before a file holds it.
        _native.Workload.parse(self.name, document.text, document.origins)
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_text(document.text, encoding="utf-8")
            draft.replace(target)
        except OSError as cause:
            raise Error(str(path), f"cannot write: {cause.strerror}", "io") from cause
        finally:
            draft.unlink(missing_ok=True)

    def _document(self, changes: Mapping[str, object] | None = None) -> Document:
        root = Node(self._root.place, {**self._root, **(changes or {}), "program": self._open[0]})
        if self.notes:
            sentences = (f"{note[:1].upper()}{note[1:]}." for note in self.notes)
            root["description"] = " ".join([root.get("description", ""), *sentences]).strip()
        named = self._named.union(self._tasks.producers)
        return Document(root, lambda number: self._task_node(number, is_named=number in named))

    def _task_node(self, number: int, *, is_named: bool) -> Node:
        kernel, time, blocks, after, other_keys, place = self._tasks.row(number)
        node = Node(place, {} if kernel is None else {"submit": self._kernels[kernel].name})
        node |= other_keys or {}
        if is_named:
            node["id"] = f"t[{number}]"
        if after:
            node["after"] = [f"t[{producer}]" for producer in after]
        if time is not None:
            node["time"] = time
        if blocks != 1:
            node["blocks"] = blocks
        return node

    def _as_workload(self) -> Workload:
        native = self._plain_workload()
        if native is None:
            document = self._document()
            native = _native.Workload.parse(self.name, document.text, document.origins)
        return Workload(native, self.notes)

    def _plain_workload(self) -> _native.Workload | None:
        nodes = [kernel._node for kernel in self._kernels]
        is_timed = all(
            node.keys() <= {"on", "time"} and isinstance(node.get("time", ""), str) for node in nodes
        )
        if not (self._is_plain and is_timed and self._tasks):
            return None
        kernels = [
            (kernel.name, str(kernel._node["on"]), kernel._node.get("time")) for kernel in self._kernels
        ]
        sets = [(key, text(value)) for key, value in self._root.get("set", {}).items()]
        place, model = self._root.place, self._root.get("model")
        return _native.Workload.of_plain_graph(
            self.name, place, model, sets, kernels, self._tasks, self._open[0]
        )

    def _add(self, node: Node) -> None:
        self._is_plain = False
        self._open[-1].append(node)

    def _step(self, keys: Mapping[str, Any]) -> Task:
        rest = {key: value for key, value in keys.items() if key != "after"}
        after = several(keys.get("after"))
        return self._tasks.add(self._open[-1], None, None, 1, after, self._written(rest, None), caller())

    def _declare(self, section: str, name: str, keys: Mapping[str, object]) -> None:
        entries = self._root.setdefault(section, Entries())
        if name in entries:
            raise refusal(f"`{name}` is already declared at {entries[name].place}")
        self._is_plain = False
        entries[name] = Node(caller(), plain_keys(keys, self._name_of))

    def _name_of(self, value: object) -> str | None:
        if isinstance(value, Task):
            number = self._tasks.number(value, caller())
            self._named.add(number)
            return f"t[{number}]"
        if isinstance(value, Region) and value._declared.owner is not self:
            raise refusal(f"`{value}` is not a tensor of this graph")
        return str(value) if isinstance(value, Region) else None

    def _written(self, keys: Mapping[str, Any], kernel: Kernel | None) -> dict[str, Any]:
        """A step's keys as JSON."""
        self._is_plain = False
        written = {key.rstrip("_"): value for key, value in keys.items() if value is not None}
        for key, value in written.items():
            if key in _REGION_KEYS:
                written[key] = [name for name, _ in self._passed(value, kernel)]
            elif key in ("new", "alloc"):
                written[key] = {name: _declaration(region) for name, region in self._passed(value, kernel)}
            else:
                written[key] = plain(value, self._name_of)
        return written

    def _passed(self, given: object, kernel: Kernel | None) -> Iterator[tuple[str, Region]]:
        """Each of a step's regions, after its text."""
        listed = [given] if isinstance(given, Region) else several(given)
        for alias, region in given.items() if isinstance(given, Mapping) else ((None, one) for one in listed):
            if not isinstance(region, Region):
                raise refusal(f"expected a tensor or a slice of one, and not {region!r}")
            # A body counts its indices from the region that is passed, which would silently shift them.
            if kernel and alias is None and region._declared in kernel._tensors and not region.is_whole:
                cause = (
                    f"the body of `{kernel.name}` slices all of `{region._declared.name}`, so pass all of it"
                )
                raise refusal(f"{cause}; a body takes a part through `kernel.argument`")
            name = self._name_of(region)
            yield (f"{name}" if alias is None else f"{alias} = {name}"), region

    def __repr__(self) -> str:
        return f"<tickmesh.Graph {self.name} of {len(self._tasks):,} steps>"


def _declaration(region: Region) -> dict[str, Any]:
    if region._declared.number is None or not region.is_whole:
        raise refusal(f"only a whole `graph.temporary` can be created, and `{region}` is not one")
    return region._declared.keys
