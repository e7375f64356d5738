"""What a graph's program and a kernel's body share: a list of steps, with loops and branches."""

from __future__ import annotations

import json
import numbers
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

from .. import _native
from .._error import caller, refusal
from .document import Node, Steps
from .expr import Expr, Integer, Operand, Time


@cache
def _step_keys(definition: str) -> list[str]:
    """The keys of a kind of step. They come from the schema, so a new step needs nothing here."""
    return list(json.loads(_native.schema("scenario"))["$defs"][definition]["properties"])


def dtype_name(dtype: object) -> str:
    """The name of an element type, which may be given as NumPy's or PyTorch's."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def plain(value: object, convert: Callable[[Any], object] | None = None) -> Any:
    """A value as JSON holds it. `convert` is asked about any other kind, and gives `None` if it cannot either."""
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Expr | Time):
        return str(value)
    if isinstance(value, list | tuple | range):
        return [plain(item, convert) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item, convert) for key, item in value.items()}
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    converted = convert(value) if convert else None
    if converted is None:
        raise refusal(f"{value!r} cannot be used here")
    return converted


def plain_keys(keys: Mapping[str, object], convert: Callable[[Any], object] | None = None) -> dict[str, Any]:
    """Keyword arguments as a scenario's keys. `in_` stands for `in`, and `None` for no value."""
    return {key.rstrip("_"): plain(value, convert) for key, value in keys.items() if value is not None}


class Block(ABC):
    """A list of steps. Any step of a scenario is a method of that name, whose keywords are its other keys."""

    _DEFINITION: ClassVar[str]

    def __init__(self) -> None:
        self._open = [Steps()]

    @abstractmethod
    def _step(self, keys: Mapping[str, object]) -> Any:
        """Add a step with these keys."""

    @abstractmethod
    def _add(self, node: Node) -> None:
        """Add a step that is already written."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        known = _step_keys(self._DEFINITION)
        if name.rstrip("_") not in known:
            from difflib import get_close_matches

            near = get_close_matches(name, [*known, *dir(type(self))], n=1)
            raise AttributeError(
                f"there is no step `{name}`" + (f"; did you mean `{near[0]}`?" if near else "")
            )

        def step(*operands: object, **keys: object) -> Any:
            return self._step({name: operands[0] if len(operands) == 1 else operands or True, **keys})

        return step

    def for_(self, first: Integer, stop: Integer | None = None, *, name: str | None = None) -> _Nested:
        """A loop that the run counts, from 0 or `first` up to `stop`: `with body.for_(n) as i:`.

        Python's own `for` also works, and writes its steps out once for each turn.
        """
        name = name or f"loop{len(self._open)}"
        bounds = {"to": first} if stop is None else {"from": first, "to": stop}
        return self._nest({"for": name, **plain_keys(bounds)}, "do", Expr(name))

    def if_(self, condition: Integer) -> _Nested:
        """Steps that run unless the condition is 0: `with body.if_(body.lane == 0):`."""
        return self._nest({"if": plain(condition)}, "do")

    def else_(self) -> _Nested:
        """Steps that run if those of the `if_` just before do not."""
        last = self._open[-1][-1] if self._open[-1] else None
        if not isinstance(last, Node) or "if" not in last or "else" in last:
            raise refusal("`else_` must directly follow an `if_`")
        last["else"] = Steps()
        return _Nested(self, last["else"], None)

    def let(self, name: str, value: Operand) -> Expr:
        """Name a value for the rest of the block, or assign to a name that is in sight."""
        self._add(Node(caller(), {"let": {name: plain(value)}}))
        return Expr(name)

    def _nest(self, keys: Mapping[str, object], key: str, variable: Expr | None = None) -> _Nested:
        steps = Steps()
        self._add(Node(caller(), {**keys, key: steps}))
        return _Nested(self, steps, variable)


class _Nested:
    """The steps of a loop, a branch or a scope, which those within its `with` join."""

    def __init__(self, block: Block, steps: Steps, variable: Expr | None) -> None:
        self._block, self._steps, self._variable = block, steps, variable

    def __enter__(self) -> Any:
        self._block._open.append(self._steps)
        return self._variable

    def __exit__(self, *_: object) -> None:
        self._block._open.pop()
