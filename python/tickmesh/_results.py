"""What the calls return.

An attribute that is only declared here is a key of the command's `--json`. Keys that are not declared are
attributes too.
"""

from __future__ import annotations

import pathlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._arguments import Call, view
from ._builder.expr import Time
from ._error import Error
from ._records import Record, Table
from ._workload import Path, Workload

if TYPE_CHECKING:
    import numpy as np

Window: TypeAlias = tuple[str | Time, str | Time]
Selection: TypeAlias = str | int | Sequence[int]


def _html(text: str, png: bytes | None = None) -> str:
    from base64 import b64encode
    from html import escape

    picture = f'<img src="data:image/png;base64,{b64encode(png).decode()}" alt="">' if png else ""
    return f"{picture}<pre>{escape(text)}</pre>"


class Picture:
    """A drawing that a notebook shows."""

    def __init__(self, png: bytes) -> None:
        self.png = png

    def _repr_png_(self) -> bytes:
        return self.png


class Report:
    """An HTML report that a notebook shows."""

    def __init__(self, html: str, height: int) -> None:
        self.html, self._height = html, height

    def _repr_html_(self) -> str:
        from html import escape

        # A frame keeps the page's styles, keys and scripts apart from the notebook's.
        style = escape(f"width: 100%; height: {self._height}px; border: 0")
        frame = f'title="tickmesh report" sandbox="allow-scripts allow-downloads" style="{style}"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'


class _Drawn(ABC):
    """Something that can be written to a file, and that draws itself in a notebook."""

    @abstractmethod
    def _writer(self) -> _native.Answer | _native.Trace: ...

    def write(
        self,
        path: Path,
        *,
        window: Window | None = None,
        lanes: Selection | None = None,
        ranks: Selection | None = None,
    ) -> None:
        """Write any file that the command's `-o` can, by its extension.

        A picture is zoomed to `window`, opens the cores in `lanes` into their pipes and roles, and shows `ranks`.
        """
        self._writer().write(path, view(window, lanes, ranks))

    def draw(
        self, *, window: Window | None = None, lanes: Selection | None = None, ranks: Selection | None = None
    ) -> Picture:
        """The picture alone, for a notebook. The arguments are those of `write`."""
        return Picture(self._written("picture.png", window, lanes, ranks))

    def report(
        self,
        *,
        window: Window | None = None,
        lanes: Selection | None = None,
        ranks: Selection | None = None,
        height: int = 800,
    ) -> Report:
        """The interactive HTML report, for a notebook. `height` is in pixels, and the rest are as in `write`."""
        return Report(self._written("report.html", window, lanes, ranks).decode(), height)

    def _written(
        self, name: str, window: Window | None, lanes: Selection | None, ranks: Selection | None
    ) -> bytes:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            path = pathlib.Path(folder, name)
            self.write(path, window=window, lanes=lanes, ranks=ranks)
            return path.read_bytes()

    @cached_property
    def _png(self) -> bytes | None:
        try:
            return self.draw().png
        except Error:
            # A result with nothing to draw, such as a comparison of several workloads, still shows its text.
            return None

    def _repr_png_(self) -> bytes | None:
        return self._png

    def _repr_html_(self) -> str:
        return _html(str(self), self._png)


class Trace(_Drawn):
    """The record of one run. As a workload, it is replayed blind."""

    def __init__(self, native: _native.Trace) -> None:
        self._native = native
        self.name = native.name
        self.tasks = Table(native.tasks)
        """Each task. Those of one rank are in the order of their submission."""
        self.executions = Table(native.executions)
        """Each run of a block on a core. Its `task` is a row of `tasks`."""
        self.edges = Table(native.edges)
        """Each dependency, from one row of `tasks` to another."""

    def _writer(self) -> _native.Trace:
        return self._native

    def _as_workload(self) -> Workload:
        return Workload(_native.Workload.of_trace(self._native))

    def __repr__(self) -> str:
        return f"<tickmesh.Trace {self.name}>"


class Result(Record):
    """What a call found. It prints as the command's text."""

    def __init__(self, call: Call) -> None:
        super().__init__(call.make())
        self._call = call

    @property
    def failed(self) -> bool:
        """Whether the command would exit with 1: the system hung, failed, raced or regressed."""
        return self._answer.failed

    @property
    def notes(self) -> list[str]:
        """The caveats that a reader of these figures must be given."""
        return [*(self["notes"] if "notes" in list(self) else []), *self._call.notes]

    def to_dict(self) -> dict[str, Any]:
        """All of it as plain values, just as `--json` prints it."""
        return super().to_dict() | ({"notes": self.notes} if self._call.notes else {})

    def __repr__(self) -> str:
        return "\n".join([self._answer.text.rstrip("\n"), *(f"note: {note}" for note in self._call.notes)])

    def _repr_html_(self) -> str:
        return _html(str(self))


class Prediction(_Drawn, Result):
    """What `run` predicts. A figure that the run lacks is `None`."""

    name: str
    model: str
    tasks: int
    latency_ns: float | None
    makespan_ns: float | None
    orchestration_ns: float | None
    latency_range_ns: list[float] | None
    makespan_range_ns: list[float] | None
    likely_latency_ns: list[float] | None
    likely_makespan_ns: list[float] | None
    digest: str
    seed: int | None
    utilisation: Record
    explanation: Record | None
    assumed_costs: list[str]
    assumed_kernels: list[str]
    diagnostics: Table

    @cached_property
    def trace(self) -> Trace:
        """The predicted run. Unless the call had `trace=True`, the first use repeats the run to record it."""
        traces = self._writer().traces()
        if not traces:
            raise Error("trace", "this kind of workload has none")
        return Trace(traces[0])

    def tensor(self, name: str) -> np.ndarray[Any, Any]:
        """The final values of a tensor that `dump` named: flat, and rank after rank."""
        import numpy as np

        return np.frombuffer(self._answer.tensor(name), dtype=np.float64)

    def _writer(self) -> _native.Answer:
        return self._traced

    @cached_property
    def _traced(self) -> _native.Answer:
        if self._answer.traces():
            return self._answer
        again = self._call.make(trace=True, outputs=[], what_if=False)
        repeated = Record(again)
        if any(repeated[key] != self[key] for key in ("digest", "latency_ns") if key in self):
            cause = "repeating the run gave another schedule, so a file or a policy has changed; pass `trace=True`"
            raise Error("trace", cause)
        return again


class Check(Result):
    """What `check` found. The workload is valid unless the check has `failed`."""

    name: str
    verdict: str
    diagnostics: Table
    checked: str
    not_checked: list[str]


class Comparison(_Drawn, Result):
    """What `compare` found. It has `failed` if a side did; a slower side is no failure."""

    before: str
    after: str
    metric: str
    cases: Table
    diagnostics: Table

    @property
    def traces(self) -> list[Trace]:
        """A run of each side, if there is one case."""
        return [Trace(trace) for trace in self._answer.traces()]

    def _writer(self) -> _native.Answer:
        return self._answer


class Sweep(_Drawn, Result):
    """What `sweep` or `merge` found. It draws itself as a plot."""

    name: str
    points: Table

    @property
    def failed(self) -> int:  # type: ignore[override]
        """How many points failed."""
        return int(self["failed"])

    def _writer(self) -> _native.Answer:
        return self._answer


class WhatIf(Result):
    """What `what_if` found. Each case's `what_if` has its ranked `changes` and `kernels`."""

    cases: Table
    diagnostics: Table


class Bench(Result):
    """What `bench` found. It has `failed` if a case failed or regressed."""

    regressions: int
    cases: Table
    diagnostics: Table


class RingSizes(Result):
    """What `size_rings` found."""

    name: str
    unlimited_latency_ns: float | None
    finishes: Record | None
    costs_no_time: Record | None
    diagnostics: Table


class Calibration(Result):
    """What `calibrate` fitted."""

    base: str
    keys: Record
    undetermined: list[str]
    cases: Table


class Validation(Result):
    """What `validate` found."""

    cases: Table


class ProbeReport(Result):
    """What `probe` found. It has `failed` if any step did. `model` is the file of the model that it fitted."""

    folder: str
    model: str | None
    card_model: str | None
    probes: list[str]
    cases: Table
    diagnostics: Table


class Recording(_Drawn, Result):
    """One run that `show` summarised, or that `measure` recorded."""

    name: str
    tasks: int
    latency_ns: float | None
    makespan_ns: float | None
    diagnostics: Table

    @cached_property
    def trace(self) -> Trace:
        """The run itself."""
        return Trace(self._answer.traces()[0])

    def _writer(self) -> _native.Answer:
        return self._answer


class Import(Result):
    """What `import_` made: the text of a scenario file, and of a CSV of its kernels' times."""

    scenario: str
    times_table: str


class Listing(Result):
    """What `list_` found."""
