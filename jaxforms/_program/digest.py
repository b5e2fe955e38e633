"""One hash of what a pytree or a traced program computes, for every cache and checkpoint.

A value is first described by plain tuples, strings and numbers, with no path, line or address
among them. The hash of that description is the same in every process. What cannot be described,
such as a Python callback, is told apart by its identity, which holds only within this process.

A field of a dataclass is left out if it is declared with `field(metadata={"digest": False})`.
"""

import dataclasses
import hashlib
import sys
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, lru_cache
from types import CellType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal, Primitive
from jax.extend.linear_util import WrappedFun
from jax.sharding import Mesh, NamedSharding
from jax.tree_util import PyTreeDef

from jaxforms._base.types import Tree
from jaxforms._program import names
from jaxforms._program.jaxprs import Params, fixed_rule_in
from jaxforms._program.steps import Slot, Step

Description = Any  # nested tuples and lists of the plain types, whose `repr` says all about them
_PLAIN_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes})
_LABEL_DIGITS = 16  # 64 bits, far more than the few types in one process need to stay apart


@dataclass(frozen=True)
class Digest:
    """Two digests are equal if their values can stand in for each other in this process."""

    text: str = field(compare=False)  # hexadecimal, and the same in every process
    obstacle: str | None = field(compare=False)  # something that matters and that `text` misses
    key: str  # a hash of `text` and of all that holds only in this process
    # Python reuses the id of an object that has died, so those whose id is in `key` are kept.
    kept: tuple[Any, ...] = field(compare=False, repr=False)


def digest(tree: Tree) -> Digest:
    """The digest of a pytree: of its structure, its static parts and the values of its leaves."""
    walk = _Walk()
    return walk.finish(walk.describe(tree))


class ComparedByDigest:
    """A base for immutable dataclasses that are hashed often. The digest is taken only once."""

    @cached_property
    def digest(self) -> Digest:
        walk = _Walk()
        return walk.finish(walk.describe_dataclass(self))

    def __hash__(self) -> int:
        return hash(self.digest.key)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, ComparedByDigest) and self.digest.key == other.digest.key
        )


class _Walk:
    """Describes one value, and notes on the way what the description leaves out."""

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self.local: list[int | str] = []  # what tells values apart in this process alone
        self.kept: list[Any] = []
        # By id, since a jit repeats one sharding for each operand.
        self.printed: dict[int, str] = {}
        self.open_functions: set[int] = set()

    def finish(self, description: Description) -> Digest:
        text = _hash(description)
        key = _hash((text, self.local))
        return Digest(text=text, obstacle=self.obstacle, key=key, kept=tuple(self.kept))

    def describe(self, value: Any) -> Description:
        if type(value) in _PLAIN_TYPES:
            return value
        if type(value) in (tuple, list):
            return type(value).__name__, [self.describe(item) for item in value]
        if type(value) is Slot:
            return tuple(value)
        if isinstance(value, Step):
            return self._step(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.dtype):
            return "dtype", _label(value)
        return self._describe_rare(value)

    def _describe_rare(self, value: Any) -> Description:
        """Try each family of values in turn. One that does not know the value returns None."""
        for describe in (self._as_program, self._as_numbers, self._as_record, self._as_part_of_jax):
            if (description := describe(value)) is not None:
                return description
        kind = "a Python function" if callable(value) else "a Python object"
        return self._by_identity(value, obstacle=f"{kind}, `{_name_of(value)}`")

    # Traced programs.

    def _step(self, step: Step) -> Description:
        operation = self._operation(step.primitive, step.params, len(step.outputs))
        inputs = [f"{kind} {position}" for kind, position in step.inputs]
        return "step", operation, inputs, len(step.outputs), _label(step.context)

    def _as_program(self, value: Any) -> Description | None:
        if isinstance(value, ComparedByDigest):
            return self._include(value.digest)
        if isinstance(value, Jaxpr):
            return self._jaxpr(value)
        if rule := fixed_rule_in(value):
            return "rule", self.describe(rule.traces)
        if isinstance(value, WrappedFun):
            return self._by_identity(value, obstacle="a derivative rule that cannot be traced")
        return None

    def _jaxpr(self, jaxpr: Jaxpr) -> Description:
        numbers: dict[Any, int] = {}  # Variables are numbered in the order of their first use.

        def atom(x: Any) -> Description:
            is_literal = isinstance(x, Literal)
            name = self.describe(x.val) if is_literal else numbers.setdefault(x, len(numbers))
            return is_literal, name, _label(x.aval)

        def atoms(xs: Sequence[Any]) -> Description:
            return [atom(x) for x in xs]

        def equation(eqn: Any) -> Description:
            operation = self._operation(eqn.primitive, eqn.params, len(eqn.outvars))
            return operation, atoms(eqn.invars), atoms(eqn.outvars), _label(eqn.ctx)

        inputs = atoms([*jaxpr.constvars, *jaxpr.invars])
        equations = [equation(eqn) for eqn in jaxpr.eqns]
        consts = [self.describe(const) for const in jaxpr.consts]
        return "jaxpr", inputs, equations, atoms(jaxpr.outvars), consts

    def _operation(self, primitive: Primitive, params: Params, results: int) -> Description:
        name = primitive.name
        self._note_identity(primitive)  # Nothing stops two libraries from choosing one name.
        if name in names.CALLBACKS:
            return name, self._callback(params, results)
        if name == names.HI_PRIMITIVE:
            return name, self._hi_operation(params[names.HI_OPERATION])
        return name, self._params(params, without=names.INCIDENTAL.get(name)) if params else None

    def _params(self, params: Params, without: str | None = None) -> Description:
        return [(name, self.describe(params[name])) for name in sorted(params) if name != without]

    def _callback(self, params: Params, results: int) -> Description:
        if results == 0:
            # A print cannot change a result, but compiled code must still call the right one.
            self._note_locally(digest(params))
            return None
        wrapper = params[names.CALLBACK_FUNCTION]
        function = wrapper.callback_func
        obstacle = f"a callback into Python, `{_name_of(function)}`"
        return (
            self._by_identity(function, obstacle=obstacle),
            self.describe(wrapper.in_tree),
            self._params(params, without=names.CALLBACK_FUNCTION),
        )

    def _hi_operation(self, operation: Any) -> Description:
        own = digest((type(operation), operation.params, operation.in_avals, operation.out_aval))
        if own.obstacle is None and _belongs_to_jax(type(operation)):
            return self._include(own)
        # It holds Python code that is yet to be traced, and that may then read other globals.
        obstacle = own.obstacle or f"an operation written in Python, `{_name_of(operation)}`"
        return self._by_identity(operation, obstacle=obstacle)

    # Data.

    def _as_numbers(self, value: Any) -> Description | None:
        if isinstance(value, jax.core.Tracer | jax.Ref):
            return self._by_identity(value, obstacle="a value that is traced or mutable")
        if isinstance(value, Enum):
            return "enum", self._class(type(value)), value.name
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return "key", str(value.dtype), self.describe(jax.random.key_data(value))
        if isinstance(value, jax.Array | np.generic | int | float | complex):
            # JAX's literals may be Python numbers that carry a dtype.
            return self._array(np.asarray(value, getattr(value, "dtype", None)))
        return None

    def _array(self, array: np.ndarray) -> Description:
        if array.dtype.hasobject:
            return "objects", self.describe(array.tolist())
        contents = array.tobytes().hex() if array.ndim == 0 else _hash_of_bytes(array.tobytes())
        return "array", array.shape, _label(array.dtype), contents

    def _as_record(self, value: Any) -> Description | None:
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, PyTreeDef):
            return "treedef", self.describe(value.node_data()), self.describe(value.children())
        if dataclasses.is_dataclass(value):
            return self.describe_dataclass(value)
        if isinstance(value, tuple | list):
            return self._class(type(value)), [self.describe(item) for item in value]
        if type(value) is dict or isinstance(value, Set):
            return type(value).__name__, self._unordered(value)
        children, node = jax.tree.flatten(value, is_leaf=lambda x: x is not value)
        if node.node_data() is not None:
            return "pytree", self.describe(node), self.describe(children)
        return None

    def describe_dataclass(self, value: Any) -> Description:
        fields = [f.name for f in dataclasses.fields(value) if f.metadata.get("digest", True)]
        values = [(name, self.describe(getattr(value, name))) for name in fields]
        return self._class(type(value)), values

    def _unordered(self, value: Mapping[Any, Any] | Set[Any]) -> Description:
        """The order of a set differs between processes, and that of a dict means nothing to JAX."""
        items = value.items() if isinstance(value, Mapping) else value
        digests = sorted(map(digest, items), key=lambda item: (item.text, item.key))
        return [self._include(item) for item in digests]

    def _class(self, cls: type) -> Description:
        """A class goes by its name alone, so that moving it to another module changes nothing."""
        self._note_identity(cls)
        return "class", cls.__name__

    # JAX's own objects. Their code changes only with JAX's version, so their state describes them.

    def _as_part_of_jax(self, value: Any) -> Description | None:
        if isinstance(value, FunctionType):
            return self._function_of_jax(value)
        if isinstance(value, NamedSharding):
            return "sharding", self.describe(value.mesh), self._printed(value)
        if isinstance(value, Mesh):
            return "mesh", self._printed(value), [] if value.empty else value.device_ids.tolist()
        if not _belongs_to_jax(type(value)) or callable(value):
            return None
        if type(value).__repr__ is not object.__repr__:
            return "printed", self._printed(value)
        if hasattr(value, "__dict__"):
            return self._class(type(value)), self._params(vars(value))
        return None

    def _function_of_jax(self, function: FunctionType) -> Description | None:
        # A wrapper takes on the `__module__` of the function it wraps, but not its globals.
        module = function.__globals__.get("__name__", "")
        if not _is_module_of_jax(module) or id(function) in self.open_functions:
            return None
        self.open_functions.add(id(function))  # A function may close over itself.
        filled = [cell for cell in function.__closure__ or () if cell != CellType()]
        closure = [self.describe(cell.cell_contents) for cell in filled]
        defaults = self.describe((function.__defaults__, function.__kwdefaults__))
        self.open_functions.remove(id(function))
        self._note_identity(function.__code__)
        return "function", module, function.__code__.co_qualname, closure, defaults

    def _printed(self, value: Any) -> str:
        """The `repr` of one of JAX's objects, with all digits of any array in it."""
        if id(value) not in self.printed:
            with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
                text = repr(value)
            if " at 0x" in text:
                return self._by_identity(value, obstacle=f"a Python object, `{_name_of(value)}`")
            self.kept.append(value)
            self.printed[id(value)] = text
        return self.printed[id(value)]

    # What the description leaves out.

    def _by_identity(self, value: Any, obstacle: str) -> str:
        self.obstacle = self.obstacle or obstacle
        # Python makes a new bound method at every look-up, so its two parts stand for it.
        for part in (value.__self__, value.__func__) if isinstance(value, MethodType) else (value,):
            self._note_identity(part)
        return "identity"

    def _note_identity(self, value: Any) -> None:
        self.local.append(id(value))
        self.kept.append(value)

    def _note_locally(self, part: Digest) -> None:
        self.local.append(part.key)
        self.kept.append(part)

    def _include(self, part: Digest) -> Description:
        self.obstacle = self.obstacle or part.obstacle
        self._note_locally(part)
        return "digest", part.text


@lru_cache(maxsize=1024, typed=True)
def _label(value: Hashable) -> int:
    """A number for a dtype, a type of array or a set of JAX's settings.

    Every step has some of these. They are few, but slow to print and long when printed.
    """
    return int(_hash(value)[:_LABEL_DIGITS], 16)


def _hash(description: Description) -> str:
    return _hash_of_bytes(repr(description).encode())


def _hash_of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _belongs_to_jax(cls: type) -> bool:
    return _is_module_of_jax(cls.__module__)


def _is_module_of_jax(module: str) -> bool:
    return module.partition(".")[0] in ("jax", "jaxlib")


def _name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)
