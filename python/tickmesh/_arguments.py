"""Python's values, as the text and the lists that the library takes."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from . import _native
from ._error import Error
from ._policy import OwnPolicies
from ._workload import Workload

POLICY_KEYS = ("policy", "runtime.policy")


def text(value: object) -> str:
    """A value as the command line would give it. A list is joined by commas."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, list | tuple | range):
        return ",".join(map(text, value))
    return str(value)


def several(given: Any) -> list[Any]:
    """A list, from any collection, from one item alone, or from `None`."""
    if given is None:
        return []
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def view(window: object, lanes: object, ranks: object) -> dict[str, Any]:
    """What a picture shows."""
    if window is not None and not (isinstance(window, tuple | list) and len(window) == 2):
        raise Error("window", f'expected two times, as in ("10us", "25us"), and not {window!r}')
    return {
        "window": window and tuple(map(text, window)),
        "lanes": None if lanes is None else text(lanes),
        "ranks": None if ranks is None else text(ranks),
    }


class Call:
    """One call with its arguments read, so that it can be made again just as it was."""

    def __init__(self, name: str, workloads: Sequence[Workload], arguments: Mapping[str, Any]) -> None:
        self.name, self.workloads, self.policies = name, workloads, OwnPolicies()
        self.options = dict(arguments)
        for policy in several(arguments.get("policies")):
            self.policies.name(policy, "policies")
        self._convert("policy", lambda policy: self.policies.name(policy, "policy"))
        self._convert("model", text)
        self._convert("timeout", text)
        for key in ("times", "outputs", "dump", "shards", "only"):
            self._convert(key, several)
        for key in ("params", "set", "before", "after"):
            self.options[key] = [(name, self._value(name, value)) for name, value in self._items(key)]
        self.options["vary"] = [(name, self._axis(name, values)) for name, values in self._items("vary")]
        self._spare_inputs(arguments)

    @property
    def notes(self) -> list[str]:
        """What the readers of its workloads assumed or left out."""
        return list(dict.fromkeys(note for workload in self.workloads for note in workload.notes))

    def make(self, **changes: Any) -> _native.Answer:
        natives = [workload._native for workload in self.workloads]
        return _native.call(self.name, natives, self.options | changes, self.policies.registered)

    def _convert(self, key: str, convert: Callable[[Any], object]) -> None:
        if self.options.get(key) is not None:
            self.options[key] = convert(self.options[key])

    def _items(self, key: str) -> Iterable[tuple[str, Any]]:
        given = self.options.get(key)
        if given is not None and not isinstance(given, Mapping):
            raise Error(key, f"expected a dictionary of names and values, and not {given!r}")
        return [(str(name), value) for name, value in (given or {}).items()]

    def _value(self, key: str, value: object) -> str:
        if key in POLICY_KEYS:
            return self.policies.name(value, key)
        # An instruction's three cycle counts need brackets, and every other list of numbers allows them.
        is_numbers = isinstance(value, list | tuple | range) and all(isinstance(item, int) for item in value)
        return f"[{text(value)}]" if is_numbers else text(value)

    def _axis(self, key: str, values: object) -> str | list[str]:
        return values if isinstance(values, str) else [self._value(key, value) for value in several(values)]

    @staticmethod
    def _spare_inputs(arguments: Mapping[str, Any]) -> None:
        """Refuse an output that is one of the call's own inputs, as the command line does."""

        def files(*keys: str) -> set[pathlib.Path]:
            given = (item for key in keys for item in several(arguments.get(key)))
            paths = (item for item in given if isinstance(item, str | os.PathLike))
            return {pathlib.Path(path).resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113

        inputs = (
            "workload",
            "workloads",
            "recording",
            "recordings",
            "suite",
            "baseline",
            "model",
            "times",
            "shards",
        )
        for path in files("outputs", "output") & files(*inputs):
            raise Error(str(path), "the call also reads this file; give the output another name")
