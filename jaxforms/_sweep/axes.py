"""The names that a sweep can vary. Each is declared here, and nowhere else."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxforms._inputs.checks import refuse_unknown
from jaxforms._problem.paths import field_of
from jaxforms._sweep import tables
from jaxforms._sweep.calls import Call
from jaxforms._sweep.columns import Column
from jaxforms._sweep.tables import Context, Table


class Axis(NamedTuple):
    put: Callable[[Call, str, Any], Call]  # one value into the call of one member
    table: Callable[[Column, Context], Table | None] = tables.no_table


# Values are put in in this order, so a whole one comes before its parts: `form` before `order`.
_OF_PROBLEM = {
    "u0": Axis(Call.with_field, tables.of_field),
    "du0": Axis(Call.with_field, tables.of_field),
    "args": Axis(Call.with_field, tables.of_field),
    "t_span": Axis(Call.with_field, tables.of_field),
    "breakpoints": Axis(Call.with_field),
    "jumps": Axis(Call.with_field),
}
_AXES = _OF_PROBLEM | {
    "rtol": Axis(Call.with_option, tables.of_numbers),
    "atol": Axis(Call.with_option, tables.of_atol),
    "max_length": Axis(Call.with_option, tables.of_numbers),
    "subdomains": Axis(Call.with_option),
    "points": Axis(Call.with_option),
    "init": Axis(Call.with_option, tables.of_starts),
    "seed": Axis(Call.with_seed, tables.of_numbers),
    "form": Axis(Call.with_option),
    "kind": Axis(Call.with_form),
    "order": Axis(Call.with_form, tables.of_orders),
    "hidden": Axis(Call.with_form),
    "output_bias": Axis(Call.with_form),
    "local_time": Axis(Call.with_form),
    "trainer": Axis(Call.with_option),
    "learning_rate": Axis(Call.with_trainer, tables.of_numbers),
    "epochs": Axis(Call.with_trainer),
    "batch": Axis(Call.with_trainer),
    "incremental": Axis(Call.with_trainer),
}


def is_of_problem(name: str) -> bool:
    return field_of(name) in _OF_PROBLEM


def axis_named(name: str) -> Axis:
    """Only the fields of the problem have parts, such as ``args.0``."""
    key = field_of(name) if is_of_problem(name) else name
    refuse_unknown([key], list(_AXES), "axis", ValueError)
    return _AXES[key]


def wholes_first(name: str) -> tuple[int, int]:
    """The key by which names are sorted before their values are put in."""
    axis_named(name)
    return list(_AXES).index(field_of(name)), name.count(".")


def with_values(call: Call, values: Mapping[str, Any]) -> Call:
    for name in sorted(values, key=wholes_first):
        call = axis_named(name).put(call, name, values[name])
    return call
