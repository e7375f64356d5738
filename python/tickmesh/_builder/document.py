"""A scenario's JSON, in which every line remembers the line of Python that made it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Node(dict[str, Any]):
    """An object that starts a line of its own."""

    __slots__ = ("place",)

    def __init__(self, place: str, keys: Mapping[str, Any]) -> None:
        super().__init__(keys)
        self.place = place


class Steps(list[Any]):
    """A list with a line for each item. An item is a `Node`, or the number of a task."""


class Entries(dict[str, Node]):
    """An object with a line for each entry."""


class Document:
    """The text of a scenario, and the place that each of its lines stands for."""

    def __init__(self, root: Node, task_node: Callable[[int], Node]) -> None:
        self._task_node = task_node
        self._lines: list[str] = []
        self.origins: list[str] = []
        self._write(root, "", "")
        self.text = "\n".join(self._lines) + "\n"

    def _start_line(self, text: str, place: str) -> None:
        self._lines.append(text)
        self.origins.append(place)

    def _write(self, node: Node, indent: str, label: str) -> None:
        nested = {key: value for key, value in node.items() if isinstance(value, Steps | Entries)}
        flat = _encode({key: value for key, value in node.items() if key not in nested} if nested else node)
        self._start_line(indent + label + flat[:-1], node.place)
        separator = ", " if len(flat) > 2 else ""
        for key, items in nested.items():
            opening, closing = "[]" if isinstance(items, Steps) else "{}"
            self._lines[-1] += f"{separator}{_encode(key)}: {opening}"
            if isinstance(items, Steps):
                labelled = [("", item if isinstance(item, Node) else self._task_node(item)) for item in items]
            else:
                labelled = [(f"{_encode(name)}: ", item) for name, item in items.items()]
            for position, (inner_label, item) in enumerate(labelled):
                self._lines[-1] += "," if position else ""
                self._write(item, indent + "  ", inner_label)
            self._start_line(indent + closing, node.place)
            separator = ", "
        self._lines[-1] += "}"
