"""One kind of object that a file can hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Kind:
    """The fields that are saved of a class. Whatever else it holds is worked out on loading.

    The names of kinds and of their fields are the format. A new field needs only a default in
    its class, for the files that lack it.
    """

    cls: type
    listed: str  # the names of the fields, with spaces between them
    # How to get a field that is no attribute, and to make an object where its class cannot.
    getters: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    make: Callable[..., Any] | None = None
    checked: bool = True  # by a checksum, which would cost a small result more than saving it does

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.listed.split())

    def read(self, instance: Any) -> dict[str, Any]:
        return {
            name: self.getters[name](instance) if name in self.getters else getattr(instance, name)
            for name in self.fields
        }

    def build(self, fields: dict[str, Any]) -> Any:
        return (self.make or self.cls)(**fields)
