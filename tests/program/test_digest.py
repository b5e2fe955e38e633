"""What the digest tells apart, and what it takes for the same."""

import gc
import itertools
import os
import subprocess
import sys
import weakref
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

import jaxforms
from jaxforms._program.capture import capture
from jaxforms._program.digest import digest

U = np.array([1.0, 2.0, 3.0])


def in_cond(function):
    return lambda u: lax.cond(u[0] > 0, lambda u: function(u), jnp.sin, u)


def with_key(seed):
    key = jax.random.key(seed)
    return in_cond(jax.jit(lambda u: u + jax.random.uniform(key, (3,))))


def with_table(last):
    table = np.append(np.zeros(2000), last)
    return in_cond(jax.jit(lambda u: u + jnp.sum(table)))


def formulas():
    """New functions at each call, of which no two are alike."""
    return [
        lambda u: u + u,
        lambda u: u - u,
        lambda u: u[0] - u[1],
        lambda u: u[1] - u[0],
        lambda u: (u, u),
        lambda u: [u, u],
        lambda u: u**1.5,
        lambda u: u**2.5,
        lambda u: u.astype(int) + 1,
        lambda u: u.astype(int) + 2,
        lambda u: u.astype(jnp.float32) * 0.0,
        lambda u: u.astype(jnp.float32) * -0.0,
        lambda u: jax.nn.relu(u),
        lambda u: jax.nn.softplus(u),
        lambda u: jnp.logaddexp(u, 2 * u),
        lambda u: jnp.interp(u, U, U),
        lambda u: jnp.searchsorted(U, u, side="left"),
        lambda u: jnp.searchsorted(U, u, side="right"),
        lambda u: jnp.linalg.solve(jnp.diag(u), u),
        lambda u: u.at[np.array([0, 0])].mul(2.0),
        lambda u: lax.scan(lambda c, x: (c + x, c), 0.0, u),
        lambda u: lax.scan(lambda c, x: (c + x, c), 0.0, u, reverse=True),
        lambda u: lax.reduce(u, 0.0, lambda a, b: a + 2 * b, (0,)),
        lambda u: lax.reduce(u, 0.0, lambda a, b: a + 3 * b, (0,)),
        lambda u: jax.checkpoint(jnp.sin, policy=lambda *_, **__: True)(u),
        lambda u: lax.exp(u, accuracy=lax.Tolerance(ulps=1)),
        lambda u: lax.exp(u, accuracy=lax.Tolerance(ulps=2)),
        in_cond(lambda u: 2.0 * u),
        in_cond(lambda u: 3.0 * u),
        with_key(0),
        with_key(1),
        with_table(1.0),
        with_table(1.0 + 1e-15),
    ]


def test_equal_formulas_and_only_they_share_a_digest():
    first = [capture(function, U).program for function in formulas()]
    again = [capture(function, U).program for function in formulas()]
    for (i, a), (j, b) in itertools.product(enumerate(first), enumerate(again)):
        assert (a == b) == (hash(a) == hash(b)) == (digest(a).text == digest(b).text) == (i == j)
    assert [digest(program).obstacle for program in first] == [None] * len(first)


@pytest.mark.parametrize(
    "spell",
    [
        lambda w: lambda u: w * u,
        lambda w: lambda u: -1j * w * u,
        lambda w: lambda u: (u + 0j) * (w + 2j * w),
        lambda w: lambda u: u ** (w / 7),
        lambda w: lambda u: np.full(3, w) * u,
        lambda w: in_cond(lambda u: np.full(3, w) * u),
    ],
)
def test_new_numbers_are_new_leaves_of_the_same_program(spell):
    first, second = capture(spell(2.0), U), capture(spell(3.0), U)
    assert first.program == second.program
    assert digest(first).text != digest(second).text
    swapped = jax.tree.structure(first).unflatten(jax.tree.leaves(second))
    np.testing.assert_allclose(swapped(U), spell(3.0)(U))


def calling(callback):
    return capture(in_cond(lambda u: jax.pure_callback(callback, u, u)), U)


def test_callbacks_go_by_identity_and_are_an_obstacle():
    def scaling(factor):
        def forcing(u):
            return factor * u

        return forcing

    double, triple = scaling(2), scaling(3)
    assert calling(double).program == calling(double).program != calling(triple).program
    assert digest({"f": calling(double)}).obstacle == "a callback into Python, `forcing`"


def test_a_method_is_the_same_callback_at_each_look_up():
    @dataclass(frozen=True)
    class Table:
        def read(self, u):
            return u

    one, other = Table(), Table()
    assert calling(one.read).program == calling(one.read).program != calling(other.read).program


def test_an_object_lives_as_long_as_a_digest_that_holds_its_id():
    function = lambda: None
    alive, taken = weakref.ref(function), digest(function)
    del function
    gc.collect(0)
    assert alive() is not None
    del taken
    assert alive() is None


def test_a_print_is_no_obstacle_but_is_compiled_anew():
    def reporting(report):
        return capture(lambda u: (report(u), -u)[1], U)

    log = lambda u: None
    pairs = [
        (lambda u: jax.debug.print("a {}", u), lambda u: jax.debug.print("b {}", u)),
        (lambda u: jax.debug.callback(log, u), lambda u: jax.debug.callback(print, u)),
    ]
    for one, other in pairs:
        assert reporting(one).program == reporting(one).program != reporting(other).program
        assert digest(reporting(one)).text == digest(reporting(other)).text
        assert digest(reporting(one)).obstacle is None


class Colour(Enum):
    RED = 1
    BLUE = 2


class Pair(NamedTuple):
    left: Any
    right: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Holder:
    leaf: Any
    static: Any = field(default=None, metadata={"static": True})
    aside: Any = field(default=None, metadata={"static": True, "digest": False})


def static_values():
    return [
        *(None, True, 1, 1.0, 0.0, -0.0, "1", b"1", (1,), (1, 2), ((1,), 2), Pair(1, 2)),
        *(Colour.RED, Colour.BLUE, np.dtype("float32"), np.dtype("float64"), frozenset("ab")),
        *(jax.tree.structure(tree) for tree in ({"a": 0}, {"b": 0}, [0], (0,), Pair(0, 0))),
        *(jax.random.key(0), jax.random.key(1), jax.random.key_data(jax.random.key(0))),
        *(np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), Holder(1), Holder(1, 2)),
    ]


def test_static_parts_are_hashed_by_value():
    first, again = ([digest(Holder(U, value)) for value in static_values()] for _ in range(2))
    assert first == again
    assert len({taken.text for taken in first}) == len(first)
    assert {taken.obstacle for taken in first} == {None}


def test_a_field_can_be_left_out():
    assert digest(Holder(U, static=lambda: 0)).obstacle == "a Python function, `<lambda>`"
    assert digest(Holder(U, static=object())).obstacle == "a Python object, `object`"
    left_out = digest([Holder(U, aside=lambda: 0)])
    assert (left_out.text, left_out.obstacle) == (digest([Holder(U)]).text, None)


trees = st.recursive(
    st.lists(st.sampled_from([0.0, 1.0]), max_size=2).map(np.array),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from("ab"), inner)
        | st.builds(Pair, inner, inner)
        | st.builds(Holder, inner, st.booleans())
    ),
    max_leaves=3,
)


@given(st.lists(trees, min_size=2, max_size=6))
def test_pytrees_share_a_digest_if_jax_finds_them_equal(forest):
    def contents(tree):
        return jax.tree.structure(tree), [leaf.tolist() for leaf in jax.tree.leaves(tree)]

    for a, b in itertools.product(forest, repeat=2):
        on_device = jax.device_put(b)
        assert (digest(a).text == digest(on_device).text) == (contents(a) == contents(b))


SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
from jaxforms._program.capture import capture
from jaxforms._program.digest import digest

rates, key = np.array([1.0, 3.0]), jax.random.key(0)
decay = jax.custom_jvp(lambda u: -rates * u)
decay.defjvp(lambda p, t: (decay(*p), -rates * t[0]))
clipped = jax.custom_vjp(lambda u: u)
clipped.defvjp(lambda u: (u, None), lambda _, g: (jnp.clip(g, -1, 1),))

def f(u):
    jax.debug.callback(lambda u: None, u)
    noisy = jax.jit(lambda u: jax.nn.relu(u) + jax.random.uniform(key, (2,)))
    u = jax.lax.scan(lambda u, _: (jax.lax.cond(u[0] > 0, noisy, decay, u), None), u, length=2)[0]
    return jnp.interp(clipped(u), rates, rates) + jax.nn.softplus(u)

taken = digest({"f": capture(f, rates), "names": frozenset("abcdef"), "key": key})
answer = f"{taken.text} {taken.obstacle}"
"""


@pytest.mark.slow
def test_the_text_is_the_same_in_another_process_file_and_line(tmp_path):
    here = {}
    exec(SCRIPT, here)
    script = tmp_path / "elsewhere.py"
    script.write_text(f"# A new comment moves every line.\n{SCRIPT}\nprint(answer)")
    root = str(Path(jaxforms.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": root, "PYTHONHASHSEED": "1"}
    there = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert there.strip() == here["answer"]
    assert here["answer"].endswith(" None")
