"""One kind of object that a file can hold."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Kind:
    """The fields that are saved of a class. Whatever else it holds is worked out on loading.

    The names of kinds and of their fields are the format. A new field needs only a default in
    its class, for the files that lack it.
    """

    cls: type
    fields: tuple[str, ...]
    # How to get a field that is no attribute, and to make an object where its class cannot.
    getters: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    make: Callable[..., Any] | None = None
    checked: bool = True  # by a checksum, which would cost a small result more than saving it does

    def read(self, instance: Any) -> dict[str, Any]:
        return {
            name: self.getters[name](instance) if name in self.getters else getattr(instance, name)
            for name in self.fields
        }

    def build(self, fields: dict[str, Any]) -> Any:
        return (self.make or self.cls)(**fields)


def arguments(cls: type) -> tuple[str, ...]:
    return tuple(name for name in inspect.signature(cls).parameters if name != "threads")


def kind(cls: type, **options: Any) -> Kind:
    return Kind(cls, arguments(cls), **options)
