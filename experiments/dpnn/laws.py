"""The laws of the benchmarks, and how their data are drawn and their errors measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

NOISE = 0.01


class Case(NamedTuple):
    """A law in the inputs a, b, c, d, with the number of columns and the training range."""

    formula: str
    columns: int
    low: float = 10.0
    high: float = 400.0
    rows: int = 24

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return eval(
            self.formula,
            {"sqrt": np.sqrt, "sin": np.sin, "exp": np.exp, "log": np.log},
            dict(zip("abcd", X.T, strict=False)),
        )

    def training(self, seed: int, noise: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Uniform inputs, and outputs with Gaussian noise in proportion to their size."""
        rng = np.random.default_rng(seed)
        X = rng.uniform(self.low, self.high, (self.rows, self.columns))
        return X, self(X) * (1 + noise * rng.standard_normal(self.rows))

    def inside(self) -> np.ndarray:
        return np.random.default_rng(1000).uniform(self.low, self.high, (1000, self.columns))

    def far(self) -> np.ndarray:
        """Inputs uniform up to five times the top of the range, at least one beyond twice."""
        X = np.random.default_rng(1001).uniform(self.low, 5 * self.high, (2000, self.columns))
        return X[X.max(1) > 2 * self.high][:1000]

    def error(self, predict: Callable, X: np.ndarray) -> float:
        """The relative L2 error of `predict` at `X`."""
        return float(np.linalg.norm(np.asarray(predict(X)) - self(X)) / np.linalg.norm(self(X)))


NINE = [
    Case("a + b", 2, 5, 500, 6),
    Case("a + b + c", 3, 10, 300, 12),
    Case("a**2 + b**2 + c**2", 3),
    Case("a + b**2 + c**3", 3),
    Case("(a + b + c)**2", 3),
    Case("a*b/(a + b)", 2),
    Case("a*b/c", 3),
    Case("sqrt(a**2 + b**2)", 2),
    Case("7*a/(60 + a)", 1),
]

# Laws that the search was developed on. Columns beyond those in a formula are unused.
DEVELOPMENT = [
    Case("sqrt(a + b + c)", 3),
    Case("sqrt(a**2 + b**2 + c**2)", 4),
    Case("sqrt(a**2 + a*b + 2*b**2 + 50*c)", 3),
    Case("sqrt(a*b + c*d)", 5),
    Case("a*sqrt(b + 2*c)", 4),
    Case("sqrt(a*b)/c", 5),
    Case("sqrt(a)/(b + c)", 3),
    Case("sqrt(a + b)/(c + d)", 4),
    Case("sqrt(a**2 + b**2) + 0.5*c", 3),
    Case("sqrt(a**2 + b**2)/(90 + c)", 4),
    Case("a/sqrt(a**2 + b**2)", 3),
    Case("(a*b + 100*c)**(2/3)", 3),
    Case("a*b**(2/3)*sqrt(c)", 4),
    Case("3*sqrt(a) + b/20", 3),
    Case("sqrt(a/(b + c))", 4),
    Case("5*a**2/(120**2 + a**2)", 1),
    Case("9*a/(40 + a + a**2/150)", 2),
    Case("a/(50*(1 + b/80) + a)", 3),
    Case("a*b/((70 + a)*(150 + b))", 2),
    Case("a*b/(c + d)", 6),
    Case("a*b/(c*d)", 5),
    Case("a*b/c**2", 4),
    Case("(a + b)/(c + d)", 4),
    Case("(a - b)/(a + b)", 3),
    Case("(a*b + c*d)/(a + c)", 4),
    Case("a*b*c/(a*b + b*c + a*c)", 3),
    Case("a*b/(a**2 + b**2)", 3),
    Case("a/(1 + b/100 + b**2/20000)", 3),
    Case("a*b/(a + b) + c", 4),
    Case("a/b + c/d", 4),
    Case("a/(100 + a) + b/(50 + b)", 2),
    Case("(a**2 + b**2)/(a + b)", 2),
    Case("a*b/(100 + c)**2", 3),
    Case("(a - 0.5*b)/(1 + a/100 + b/200)", 2),
    Case("a*(b - c)/d", 5),
    Case("(a + 2*b + c)/(60 + d)", 4),
    Case("200*a/(60 + a) - 0.1*b", 3),
    Case("a**2/(b + 3*c) + 2*d", 4),
    Case("(a + b)*sqrt(c)/d", 4),
    Case("a*b/(1 + a*b/30000)", 3),
]

# Run only to report on the search, never to tune it.
HELD_OUT = [
    Case("sqrt(a + 3*b + 2*c + d)", 4),
    Case("sqrt(a**2 + b**2 + c**2 + d**2)", 5),
    Case("sqrt(900 + 4*a*b + b**2)", 3),
    Case("c*sqrt(a**2 + 3*b**2)", 4),
    Case("sqrt(a*b/c)", 4),
    Case("a*sqrt(b)/(200 + c)", 4),
    Case("sqrt(a*b)/(a + b)", 3),
    Case("sqrt(a + b) + sqrt(c)", 3),
    Case("(a + 2*b)**(2/3)", 4),
    Case("(a**2 + b*c)**(2/3)/d", 4),
    Case("a*b/sqrt(c + d)", 5),
    Case("2*a + sqrt(b*c)", 4),
    Case("a/(b**2 + c**2)", 4),
    Case("a*b**2/(150**2 + b**2)", 3),
    Case("(300 + 4*a)/(1 + a/90 + a**2/40000)", 1),
    Case("a*b/(3000 + 40*a + 90*b + a*b)", 3),
    Case("a/((80 + a)*(1 + b/120))", 4),
    Case("a*b*c/d**2", 6),
    Case("a*c/(a + b + c)", 4),
    Case("(a**2 - b**2)/c", 4),
    Case("(2*a + 5*b)/(a + b)", 3),
    Case("(a + b)/(1 + a*b/250**2)", 2),
    Case("(a*b - c*d)/(a + b)", 4),
    Case("a + b*c/(b + 2*c)", 3),
    Case("a*b/c + d", 5),
    Case("a**2*b/(c + d)", 4),
    Case("1/(1/a + 2/b + 3/c + 1/d)", 4),
    Case("a/(30 + a) + a/500", 2),
    Case("a*b/(a + b)**2", 3),
    Case("(a + b)*(c + d)/(100 + a)", 4),
]

# No sum of neurons equals these.
FOREIGN = [
    Case("log(a)*b", 2),
    Case("a*exp(-b/300)", 2),
    Case("a**0.8*b**0.4", 3),
    Case("1 - exp(-a/150)", 1),
]


def random_laws(count: int, neurons: int, seed: int) -> list[Case]:
    """Sums of simple terms B^e / D in up to four inputs, among four to six columns."""
    rng = np.random.default_rng(seed)

    def polynomial(monomials: list[str], most: int) -> str:
        chosen = rng.choice(monomials, rng.integers(1, most + 1), replace=False)
        # Every monomial matters in the middle of the range, near 4.
        sizes = [rng.uniform(0.5, 2) / 4 ** sum(map(str.isalpha, m)) for m in chosen]
        return " + ".join(f"{c:.3g}*{m}" for c, m in zip(sizes, chosen, strict=True))

    def neuron() -> str:
        (u, v), (p, q) = (rng.choice(list("abcd"), 2, replace=False) for _ in range(2))
        top = polynomial(["1", u, v, f"{u}*{v}", f"{u}*{u}", f"{v}*{v}"], 4 // neurons)
        bottoms = (["1", p, f"{p}*{p}"], ["1", p, q, f"{p}*{q}"])
        power = rng.choice(["", "**(1/2)", "**(2/3)"])
        return f"({top}){power}/({polynomial(bottoms[rng.integers(2)], 3)})"

    return [
        Case(" + ".join(neuron() for _ in range(neurons)), int(rng.integers(4, 7)), 0.25, 10)
        for _ in range(count)
    ]
