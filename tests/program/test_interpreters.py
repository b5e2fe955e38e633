"""The plain call, `at_points` and `rounding_noise`, against JAX's own transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.experimental import io_callback

from jaxforms._program.capture import capture
from jaxforms._program.pointwise import at_points
from jaxforms._program.rounding import rounding_noise

EPSILON = np.finfo(float).eps
GENERATOR = np.random.default_rng(0)
A = GENERATOR.normal(size=(4, 4))
KEY = jax.random.key(0)
# There are as many points as states, so that mixing the two axes up cannot hide behind a shape.
TIMES, STATES = GENERATOR.uniform(0.1, 1, 4), GENERATOR.uniform(-1, 1, (4, 4))
T, U = TIMES[0], STATES[:, 0]

# Each maps a time and four states to four numbers.
SPELLINGS = {
    "list": lambda t, u: jnp.array([u[1], -9.81 * jnp.sin(u[0]), t, 1.0]),
    "unpacking": lambda t, u: jnp.stack([*u][::-1], axis=-1),
    "concatenate": lambda t, u: jnp.concatenate([u[1:], np.ones(1)], axis=-1),
    "stencil": lambda t, u: jnp.roll(u, 1) - 2 * u + jnp.pad(u[1:], (0, 1)),
    "products": lambda t, u: A @ u + u @ A + (u @ u) * t,
    "einsum": lambda t, u: jnp.einsum("ij,j,i->i", A, u, u),
    "pairs": lambda t, u: (((u[:, None] - u[None, :]) ** 2 + 0.1) ** -1.5).sum(0),
    "grid": lambda t, u: (u.reshape(2, 2).T @ u.reshape(2, 2)).ravel(),
    "column order": lambda t, u: lax.reshape(u.reshape(2, 2), (4,), (1, 0)),
    "scatter": lambda t, u: u.at[0].set(t).at[np.array([1, 1])].add(u[2:]),
    "gather": lambda t, u: u[jnp.argsort(u)] + jnp.cumsum(u),
    "switches": lambda t, u: jnp.where(t > 0.5, jnp.maximum(u, A[0]), jnp.clip(u, -0.2, 0.2)),
    "rules": lambda t, u: jax.nn.relu(u) + jax.nn.softplus(u) + jnp.logaddexp(u, t),
    "table": lambda t, u: jnp.interp(t, np.linspace(0, 1, 4), A[0]) * u,
    "complex": lambda t, u: (-2j * jnp.exp(1j * t) * jnp.fft.fft(u)).real,
    "narrow types": lambda t, u: (u > 0).astype(jnp.float32) * 1.5 + (u * 8).astype(int) * u,
    "cond": lambda t, u: lax.cond(t > 0.5, lambda u: A @ u, jnp.sin, u),
    "scan": lambda t, u: lax.scan(lambda c, x: (c * t + x, c), t, u)[1],
    "solve": lambda t, u: jnp.linalg.solve(A + 4 * np.eye(4) * (1 + t), u),
    "random": lambda t, u: u + jax.random.uniform(KEY, (4,)),
    "constant": lambda t, u: jnp.asarray(A[0]),
    "identity": lambda t, u: u,
}

# Each maps two values of four numbers, and the time, to a third of moderate size.
OPERATIONS = [
    lambda a, b, t: a + b,
    lambda a, b, t: a - 0.3 * t,
    lambda a, b, t: a * jnp.tanh(b),
    lambda a, b, t: a / (2 + jnp.cos(b[0])),
    lambda a, b, t: (1 + a * a) ** -0.5,
    lambda a, b, t: jnp.where(a > t, b, A[1]),
    lambda a, b, t: jnp.minimum(a, A[2]),
    lambda a, b, t: jnp.concatenate([a[2:], b[:2]]),
    lambda a, b, t: jnp.stack([a[0], t, b[3], 0.5]),
    lambda a, b, t: jnp.stack([a[:2], b[2:]], axis=1).ravel(),
    lambda a, b, t: jnp.sin(a[:, None] * b[None, :]).mean(0),
    lambda a, b, t: A @ jnp.sin(a),
    lambda a, b, t: jnp.full(4, t),
    lambda a, b, t: a.at[1].add(b.max()),
    lambda a, b, t: jax.jit(lambda x: 0.5 * x + A[3])(a),
]


@st.composite
def programs(draw):
    """A function of several operations, each of which reads two earlier values."""
    picks = st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 9))
    plan = draw(st.lists(picks, min_size=2, max_size=8))

    def function(t, u):
        values = [jnp.asarray(A[0]), u]
        for operation, other in plan:
            values.append(operation(values[-1], values[other % len(values)], t))
        return values[-1]

    return function


def assert_interpreters_agree_with_jax(function):
    @jax.jit
    def ours(traced, times, states):
        noise = rounding_noise(traced, times[0], states[:, 0])
        return traced(times[0], states[:, 0]), at_points(traced, (times, states)), noise

    with jax.numpy_rank_promotion("raise"):
        value, values, noise = ours(capture(function, T, U), TIMES, STATES)
        expected = np.asarray(jax.jit(jax.vmap(function, -1, -1))(TIMES, STATES))
    np.testing.assert_allclose(value, expected[:, 0], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-14)
    assert np.abs(noise).max() < 1e3 * EPSILON * (1 + np.abs(expected).max())


@pytest.mark.parametrize("name", SPELLINGS)
def test_real_spellings(name):
    assert_interpreters_agree_with_jax(SPELLINGS[name])


@settings(max_examples=8)
@given(programs())
def test_random_programs(function):
    assert_interpreters_agree_with_jax(function)


@pytest.mark.slow
@settings(max_examples=60)
@given(programs())
def test_derivatives_of_random_programs(function):
    traced = capture(function, T, U)
    ours = jax.jacrev(lambda *at: at_points(traced, at), (0, 1))
    theirs = jax.jacrev(jax.vmap(function, -1, -1), (0, 1))
    for pair in zip(jax.jit(ours)(TIMES, STATES), jax.jit(theirs)(TIMES, STATES), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-11, atol=1e-13)


def test_the_noise_is_as_large_as_the_true_rounding_error():
    cancelling = lambda t, u: (u + 1e6 * t) - 1e6 * t
    u = GENERATOR.uniform(1, 2, 1000)
    error = np.abs(cancelling(T, u) - u).mean()
    noise = np.abs(jax.jit(lambda t, u: rounding_noise(cancelling, t, u))(T, u)).mean()
    assert error < noise < 100 * error


def test_the_noise_of_a_product_is_that_of_its_input():
    noise = rounding_noise(lambda t, u: 3 * u, T, U)
    in_ulps = np.abs(noise / (3 * U)) / EPSILON
    assert ((in_ulps > 0.49) & (in_ulps < 7.51)).all()


def test_the_noise_of_an_exchanged_term_cancels():
    exchange = lambda t, u: jnp.stack([u[0] * u[1] - u[2], u[2] - u[0] * u[1]])
    noise = rounding_noise(exchange, T, U)
    assert noise[0] == -noise[1] != 0


def sine_in_python(t):
    return jax.pure_callback(lambda t: np.sin(float(t)), jax.ShapeDtypeStruct((), float), t)


@pytest.mark.parametrize(
    "spell",
    [
        lambda sine: lambda t, u: sine(t + 1) - u,
        lambda sine: lambda t, u: lax.cond(t > 0.5, lambda: sine(t + 1) - u, lambda: 2 * u),
    ],
    ids=["plain", "in a cond"],
)
def test_a_callback_that_reads_only_the_time(spell):
    traced = capture(spell(sine_in_python), T, U)
    at_all = lambda t, u: at_points(traced, (t, u))
    values, noise = jax.jit(lambda *at: (at_all(*at), rounding_noise(at_all, *at)))(TIMES, STATES)
    np.testing.assert_allclose(values, jax.jit(jax.vmap(spell(jnp.sin), -1, -1))(TIMES, STATES))
    assert 0 < np.abs(noise).min() <= np.abs(noise).max() < 100 * EPSILON


def test_an_ordered_print_passes_through_each_interpreter(capsys):
    def function(t, u):
        jax.debug.print("{}", t, ordered=True)
        return -u

    traced = capture(function, T, U)

    @jax.jit
    def run(times):
        traced(times[0], U)
        at_points(traced, (times[1:],), U)
        rounding_noise(traced, times[0], U)

    run(np.array([1.0, 2.0, 3.0]))
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["1.0", "2.0", "3.0", "1.0"]


def test_only_the_branch_that_a_point_takes_has_its_effect():
    seen = []
    log = lambda t: io_callback(lambda t: seen.append(float(t)), None, t, ordered=True)
    traced = capture(lambda t: (lax.cond(t > 1, log, lambda t: None, t), 2 * t)[1], T)
    values = at_points(traced, (np.array([3.0, 0.0, 2.0]),))
    jax.effects_barrier()
    assert (seen, values.tolist()) == ([3.0, 2.0], [6.0, 0.0, 4.0])


def test_the_settings_around_an_operation_are_kept():
    def draw(key):
        with jax.threefry_partitionable(not jax.config.jax_threefry_partitionable):
            return jax.random.bits(key, (4,), "uint32")

    usual = lambda key: jax.random.bits(key, (4,), "uint32")
    assert not np.array_equal(draw(KEY), usual(KEY))
    np.testing.assert_array_equal(capture(draw, KEY)(KEY), draw(KEY))
    assert capture(draw, KEY).program != capture(usual, KEY).program


def test_a_capture_runs_in_a_shard_map():
    traced = capture(SPELLINGS["list"], T, U)
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "members"), jax.P()
    mapped = jax.shard_map(
        traced.__call__, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
    )
    np.testing.assert_allclose(jax.jit(mapped)(T, U), SPELLINGS["list"](T, U))


def test_what_a_capture_reads():
    traced = capture(lambda t, u, v: jnp.sin(u) + jax.jit(lambda t, v: v)(t, v), T, U, U)
    assert [traced.reads(position) for position in range(3)] == [False, True, True]


def test_what_may_lack_a_forward_rule():
    reverse_only = jax.custom_vjp(lambda t: t)
    reverse_only.defvjp(lambda t: (t, None), lambda _, g: (g,))
    printing = lambda t: (jax.debug.callback(print, t), t)[1]
    deep = lambda f: lambda t: lax.fori_loop(0, 2, lambda _, t: lax.cond(t > 0, f, jnp.sin, t), t)
    cases = {sine_in_python: True, reverse_only: True, printing: False, jax.nn.relu: False}
    for function, expected in cases.items():
        assert capture(function, T).may_lack_forward_rule is expected
        assert capture(deep(function), T).may_lack_forward_rule is expected
