"""Published initial value problems with known answers, which are the oracles of the tests.

Sources: DETEST (Hull, Enright, Fellen and Sedgwick; end values from ACM TOMS Algorithm 648),
the Test Set for IVP Solvers (Bari/CWI), and Hairer, Norsett and Wanner's books with their
Geneva test set. The benchmarks keep their own copies, so that editing one changes no test.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax.numpy import arange, concatenate, cos, exp, expm1, eye, full, sin, sqrt

import jaxforms as jf


class Case(NamedTuple):
    equation: Callable[..., Any]  # f(t, y), or g(t, y, dy) if there is a du0
    t_span: tuple[float, float]
    u0: Any
    u_end: Any = None  # published, or from a closed form
    atol_scale: float = 1.0  # a sensible atol is this times rtol
    du0: Any = None

    def problem(self) -> Any:
        if self.du0 is None:
            return jf.ODE(self.equation, self.t_span, self.u0)
        return jf.ImplicitODE(self.equation, self.t_span, self.u0, du0=self.du0)


def forced(t: Any, u: Any) -> Any:
    """Eq. 19 of the neural-forms paper, from u(0) = -1."""
    return t * sin(10 * t) - u


def forced_exact(t: Any) -> Any:
    waves = np.sin(10 * t) * (99 + 101 * t) + np.cos(10 * t) * (20 - 1010 * t)
    return (waves - 10221 * np.exp(-t)) / 10201


def rigid_body(t: Any, y: Any) -> Any:
    """Euler's equations with the paper's moments of inertia, 2, 1 and 2/3."""
    return 0.5 * y[1] * y[2], -y[2] * y[0], 0.5 * y[0] * y[1]


def rigid_body_invariants(y: Any) -> Any:
    """The squared angular momentum, and the energy."""
    return y[0] ** 2 + y[1] ** 2 + y[2] ** 2, (y[0] ** 2 / 2 + y[1] ** 2 + 1.5 * y[2] ** 2) / 2


def a3(t: Any, y: Any) -> Any:
    return (y[0] * cos(t),)


def b1(t: Any, y: Any) -> Any:
    return 2 * (y[0] - y[0] * y[1]), y[0] * y[1] - y[1]


def b4(t: Any, y: Any) -> Any:
    r = sqrt(y[0] ** 2 + y[1] ** 2)
    return -y[1] - y[0] * y[2] / r, y[0] - y[1] * y[2] / r, y[0] / r


def kepler(t: Any, y: Any) -> Any:
    r3 = (y[0] ** 2 + y[1] ** 2) ** 1.5
    return y[2], y[3], -y[0] / r3, -y[1] / r3


def e2(t: Any, y: Any) -> Any:
    return y[1], y[1] * (1 - y[0] ** 2) - y[0]


def arenstorf(t: Any, y: Any) -> Any:
    mu = 0.012277471
    near, far = y[0] + mu, y[0] + mu - 1
    earth, moon = (1 - mu) / (near**2 + y[1] ** 2) ** 1.5, mu / (far**2 + y[1] ** 2) ** 1.5
    pull_x, pull_y = earth * near + moon * far, (earth + moon) * y[1]
    return y[2], y[3], y[0] + 2 * y[3] - pull_x, y[1] - 2 * y[2] - pull_y


def pleiades(t: Any, y: Any) -> Any:
    dx, dy = y[:7] - y[:7].reshape(7, 1), y[7:14] - y[7:14].reshape(7, 1)
    pull = arange(1.0, 8.0) / (dx**2 + dy**2 + eye(7)) ** 1.5  # the diagonal multiplies zeros
    return concatenate((y[14:], (pull * dx).sum(1), (pull * dy).sum(1)))


def hires(t: Any, y: Any) -> Any:
    bound = 280 * y[5] * y[7]
    return (
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        -bound + 1.81 * y[6],
    )


def robertson(t: Any, y: Any, k: Any = (0.04, 1e4, 3e7)) -> Any:
    net, fast = k[0] * y[0] - k[1] * y[1] * y[2], k[2] * y[1] ** 2
    return -net, net - fast, fast


def van_der_pol(t: Any, y: Any) -> Any:
    return y[1], (y[1] * (1 - y[0] ** 2) - y[0]) / 1e-6


def e5(t: Any, y: Any) -> Any:
    first, second = 7.89e-10 * y[0], 1.1e7 * y[0] * y[2]
    dy1, dy3 = first - 1.13e9 * y[1] * y[2], second - 1.13e3 * y[3]
    return -first - second, dy1, dy1 - dy3, dy3


def prothero_robinson(t: Any, y: Any) -> Any:
    return (-200 * (y[0] - 10 + (10 + t) * exp(-t)) + (9 + t) * exp(-t),)


def brusselator(t: Any, y: Any) -> Any:
    """Reaction and diffusion on a line: u at each inner grid point, then v."""
    n = len(y) // 2
    u, v, alpha = y[:n], y[n:], (n + 1) ** 2 / 50
    U, V = (
        concatenate((full(1, 1.0), u, full(1, 1.0))),
        concatenate((full(1, 3.0), v, full(1, 3.0))),
    )
    du = 1 + u**2 * v - 4 * u + alpha * (U[:-2] - 2 * u + U[2:])
    return concatenate((du, 3 * u - u**2 * v + alpha * (V[:-2] - 2 * v + V[2:])))


def brusselator_start(n: int) -> np.ndarray:
    return np.append(1 + np.sin(2 * np.pi * np.arange(1, n + 1) / (n + 1)), np.full(n, 3.0))


def weissinger(t: Any, y: Any, dy: Any) -> Any:
    u, p = y[0], dy[0]
    return (t * u**2 * p**3 - u**3 * p**2 + t * (t**2 + 1) * p - t**2 * u,)


def robertson_dae(t: Any, y: Any, dy: Any, k: Any = (0.04, 1e4, 3e7)) -> Any:
    slow, back, fast = k[0] * y[0], k[1] * y[1] * y[2], k[2] * y[1] ** 2
    return dy[0] + slow - back, dy[1] - slow + back + fast, y[0] + y[1] + y[2] - 1


def amplifier(t: Any, y: Any, dy: Any) -> Any:
    """Two transistor stages: the current out of each of eight nodes."""
    i1, i2 = 1e-6 * expm1((y[1] - y[2]) / 0.026), 1e-6 * expm1((y[4] - y[5]) / 0.026)
    c1, c3, c5 = 1e-6 * (dy[0] - dy[1]), 3e-6 * (dy[3] - dy[4]), 5e-6 * (dy[6] - dy[7])
    return (
        c1 + (y[0] - 0.1 * sin(200 * math.pi * t)) / 1e3,
        -c1 + (2 * y[1] - 6) / 9e3 + 0.01 * i1,
        2e-6 * dy[2] + y[2] / 9e3 - i1,
        c3 + (y[3] - 6) / 9e3 + 0.99 * i1,
        -c3 + (2 * y[4] - 6) / 9e3 + 0.01 * i2,
        4e-6 * dy[5] + y[5] / 9e3 - i2,
        c5 + (y[6] - 6) / 9e3 + 0.99 * i2,
        -c5 + y[7] / 9e3,
    )


GRAVITY = 13.750371636040746  # gives a swing from the horizontal the period 2


def pendulum(t: Any, y: Any, dy: Any, index: int = 1) -> Any:
    x, z, vx, vz, pull = y[0], y[1], y[2], y[3], y[4]
    if index == 1:
        constraint = vx**2 + vz**2 - GRAVITY * z - pull * (x**2 + z**2)
    else:
        constraint = x * vx + z * vz if index == 2 else x**2 + z**2 - 1
    return dy[0] - vx, dy[1] - vz, dy[2] + pull * x, dy[3] + pull * z + GRAVITY, constraint


_ORBIT = 0.994, 0, 0, -2.00158510637908252
_ROBERTSON_END = 0.2083340149701255e-07, 0.8333360770334713e-13, 0.9999999791665050
# fmt: off
NON_STIFF = {
    "detest_a3": Case(a3, (0, 20), [1], [math.exp(math.sin(20))]),
    "detest_b1": Case(b1, (0, 20), [1, 3], [0.6761876008576667, 0.1860816099640036]),
    "detest_b4": Case(
        b4, (0, 20), [3, 0, 0], [0.9826950928005993, 2.198447081694832, 0.9129452507276399]),
    "detest_d3": Case(kepler, (0, 20), [0.5, 0, 0, math.sqrt(3)], [
        -0.5780432953035361, 0.8633840009194193, -0.9595083730380727, -0.06504915126712089]),
    "detest_d5": Case(kepler, (0, 20), [0.1, 0, 0, math.sqrt(19)], [
        -1.295266250987574, 0.4003938963792321, -0.6775390924707566, -0.1270838154278686]),
    "detest_e2": Case(e2, (0, 20), [2, 0], [2.008149762174948, -0.04250887527320057]),
    "arenstorf": Case(arenstorf, (0, 17.0652165601579626), _ORBIT, _ORBIT),
    "pleiades": Case(pleiades, (0, 3), [
        3, 3, -1, -3, 2, -2, 2, 3, -3, 2, 0, 0, -4, 4,
        0, 0, 0, 0, 0, 1.75, -1.5, 0, 0, 0, -1.25, 1, 0, 0,
    ], [
        0.3706139143970502, 3.237284092057233, -3.222559032418324, 0.6597091455775310,
        0.3425581707156584, 1.562172101400631, -0.7003092922212495, -3.943437585517392,
        -3.271380973972550, 5.225081843456543, -2.590612434977470, 1.198213693392275,
        -0.2429682344935824, 1.091449240428980, 3.417003806314313, 1.354584501625501,
        -2.590065597810775, 2.025053734714242, -1.155815100160448, -0.8072988170223021,
        0.5952396354208710, -3.741244961234010, 0.3773459685750630, 0.9386858869551073,
        0.3667922227200571, -0.3474046353808490, 2.344915448180937, -1.947020434263292,
    ]),
    "rigid_body": Case(rigid_body, (0, 100), [math.cos(1.1), 0.6, math.sin(1.1)]),
}
STIFF = {
    "hires": Case(hires, (0, 321.8122), [1, 0, 0, 0, 0, 0, 0, 0.0057], [
        0.7371312573325668e-3, 0.1442485726316185e-3, 0.5888729740967575e-4,
        0.1175651343283149e-2, 0.2386356198831331e-2, 0.6238968252742796e-2,
        0.2849998395185769e-2, 0.2850001604814231e-2], 1e-4),
    "robertson": Case(robertson, (0, 1e11), [1, 0, 0], _ROBERTSON_END, 1e-8),
    "van_der_pol": Case(van_der_pol, (0, 2), [2, 0], [1.706167732170483, -0.8928097010247975]),
    "e5": Case(e5, (0, 1e5), [1.76e-3, 0, 0, 0], [
        7.481320822429222e-06, 2.373478156120598e-12, 2.212358668958166e-12,
        1.611194871624311e-13], 1e-14),
    "prothero_robinson": Case(prothero_robinson, (0, 15), [0], [10 - 25 * math.exp(-15)]),
    "brusselator": Case(brusselator, (0, 10), brusselator_start(20)),
}
IMPLICIT = {
    "weissinger": Case(weissinger, (0.5**0.5, 10), [1], [100.5**0.5], du0=[0.5**0.5]),
    "robertson_dae": Case(
        robertson_dae, (0, 1e11), [1, 0, 0], _ROBERTSON_END, 1e-6, du0=[-0.04, 0.04, 0]),
    "amplifier": Case(amplifier, (0, 0.2), [0, 3, 3, 6, 3, 3, 6, 0], [
        -0.5562145012262709e-2, 3.006522471903042, 2.849958788608128, 2.926422536206241,
        2.704617865010554, 2.761837778393145, 4.770927631616772, 1.236995868091548,
    ], du0=np.zeros(8)),
    "pendulum": Case(pendulum, (0, 2.5), [1, 0, 0, 0, 0], [
        0, -1, -math.sqrt(2 * GRAVITY), 0, 3 * GRAVITY], du0=[0, 0, 0, -GRAVITY, 0]),
}
# fmt: on
CASES = NON_STIFF | STIFF | IMPLICIT
