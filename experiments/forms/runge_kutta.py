"""The classical Runge-Kutta method, which the paper compares with."""

import numpy as np

import jaxforms as jf


def rk4(problem: jf.ODE, t: np.ndarray) -> np.ndarray:
    """The states on the grid `t`, with one step from each point to the next."""

    def f(t: float, u: np.ndarray) -> np.ndarray:
        return np.asarray(problem.f(t, u))

    states = [np.asarray(problem.u0, float)]
    for start, h in zip(t[:-1], np.diff(t), strict=True):
        u = states[-1]
        k1 = f(start, u)
        k2 = f(start + h / 2, u + h / 2 * k1)
        k3 = f(start + h / 2, u + h / 2 * k2)
        k4 = f(start + h, u + h * k3)
        states.append(u + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.array(states)
