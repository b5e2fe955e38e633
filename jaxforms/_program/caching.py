"""Caching on objects that may be read inside a JAX transformation."""

from collections.abc import Callable
from typing import Any

from jaxforms._program.tracers import is_traced, is_tracing


class cached_if_known[Value]:
    """Like `functools.cached_property`, but a value that holds tracers is not kept.

    Such a value belongs to the trace in which it was first read, which the object may outlive.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self.compute(instance)
        if not is_tracing() or not is_traced(value):
            vars(instance)[self.compute.__name__] = value
        return value
