"""The equations that an accepted subdomain satisfies, for differentiation.

Edges between stops are frozen. What is left is a chain of small systems, one `Stage` each,
whose unknowns are the numbers in the subdomain's row and tape. Only derivatives of the
residuals are used, so constant offsets (a projection, the last correction) do not matter.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.precision import epsilon
from jaxforms._program.kernels import small_product
from jaxforms.march.consistency import algebraic_projector
from jaxforms.march.job import Job, Stops
from jaxforms.march.state import Tape
from jaxforms.march.step import after_resets
from jaxforms.subdomain import Clock, Subdomain
from jaxforms.system import System, live
from jaxforms.trainers import collocation
from jaxforms.trainers.newton import NewtonMethod

Given = tuple[Job, Stops]
Unknowns = dict[str, Array]  # start, length, u0, du0, data, end, u_next
Before = tuple[Array, Array]  # the elapsed time and the state at which the last subdomain ended


class Stage(NamedTuple):
    """`residual` has an entry for each unknown that the stage decides, given the earlier ones."""

    residual: Callable[[Given, Before, Unknowns], Unknowns]
    solve: Callable[[Unknowns], Unknowns]  # with the residual's derivative in those unknowns


def stages(given: Given, x: Unknowns, tape: Tape) -> list[Stage]:
    """The stages of the subdomain at whose values `x` they are linearised."""
    job, stops = given
    stop, method = tape.stop.astype(int), cast(NewtonMethod, job.plan.method)
    scheme, explicit = method.scheme, job.system.explicit
    is_empty = lax.stop_gradient(x["length"]) == 0

    def subdomain(stops: Stops, x: Unknowns) -> Subdomain:
        return Subdomain(stops.clock(stop), x["start"], x["length"], x["u0"], *[None] * 5)

    def slopes(data: Array) -> Array:
        return small_product(data, scheme.from_legendre)

    def edges(given: Given, before: Before, x: Unknowns) -> Unknowns:
        target = jnp.where(tape.aimed > 0, given[1].elapsed[stop], 0)
        return {"start": x["start"] - before[0], "length": x["length"] + before[0] - target}

    def start(given: Given, before: Before, x: Unknowns) -> Unknowns:
        return {"u0": x["u0"] - before[1], "du0": x["du0"]}

    def collocate(given: Given, before: Before, x: Unknowns) -> Unknowns:
        # An empty subdomain of an implicit problem is singular, and needs no more than its slope.
        keeps = True if explicit else ~is_empty
        R = collocation.residual(scheme, given[0].system, subdomain(given[1], x), slopes(x["data"]))
        return {"data": jnp.where(keeps, R, slopes(x["data"]))}

    def solve_collocation(b: Unknowns) -> Unknowns:
        sub, K = subdomain(stops, x), slopes(x["data"])

        def solve(b: Array) -> Array:
            return method.solve_linearised(
                job.system, sub, K, tape.stiff > 0, job.plan.tolerance.rtol, b
            )

        if not explicit:
            sub = sub._replace(
                length=jnp.where(is_empty, 1e-9 * stops.span + (stops.span == 0), sub.length)
            )
        change = (
            solve(b["data"])
            if explicit
            else jnp.where(is_empty, b["data"], solve(jnp.where(is_empty, 0, b["data"])))
        )
        return {"data": small_product(change, scheme.to_legendre)}

    def state_at_end(stops: Stops, x: Unknowns) -> Array:
        sub = subdomain(stops, x)
        if not job.system.signature.events:
            return collocation.values(scheme, sub, slopes(x["data"]))[:, -1]
        s = jnp.where(is_empty, 1, (x["end"] - sub.start) / jnp.where(is_empty, 1, sub.length))
        u, du = method.ansatz.evaluate(x["data"][None], sub.t0, sub.h[None], sub.u0[None], s[None])
        return u[0] + arrival(job.system, tape, tape.lead, sub.clock, x["end"], u[0], du[0])

    def finish(given: Given, before: Before, x: Unknowns) -> Unknowns:
        (job, stops), whole = given, x["end"] - x["start"] - x["length"]
        if not job.system.signature.events:
            return {"end": whole}
        is_event = tape.lead >= 0
        system, t, u = live(
            is_event, (job.system, stops.clock(stop).time(x["end"]), state_at_end(stops, x))
        )
        g = system.events(t, u)[tape.lead.astype(int)]
        return {"end": jnp.where(is_event, g, jnp.where(tape.arrived > 0, whole, x["end"]))}

    def solve_finish(b: Unknowns) -> Unknowns:
        slope = jax.jacfwd(lambda end: finish(given, (None, None), x | {"end": end})["end"])(
            x["end"]
        )
        return {"end": b["end"] / slope}

    def hand_over(given: Given, before: Before, x: Unknowns) -> Unknowns:
        job, stops = given
        kind = jnp.where(tape.arrived > 0, stops.kind[stop], -1)
        t = jnp.where(tape.arrived > 0, stops.time[stop], stops.clock(stop).time(x["end"]))
        return {
            "u_next": x["u_next"]
            - after_resets(job.system, t, state_at_end(stops, x), tape.fired > 0, kind)
        }

    def same(b: Unknowns) -> Unknowns:
        return b

    return [
        Stage(edges, same),
        Stage(start, same) if explicit else _consistent_start(given, x, stop, tape.fresh > 0),
        Stage(collocate, solve_collocation),
        Stage(finish, solve_finish),
        Stage(hand_over, same),
    ]


def arrival(
    system: System, tape: Tape, event: Array, clock: Clock, elapsed: Array, u: Array, du: Array
) -> Array:
    """Zero, with the derivative in `elapsed` that turns the form's slope into f before the event.

    Where f switches on the event's surface, the root lies in a tiny subdomain that straddles the
    switch, and the form's slope there is a blend of both sides. A stiff subdomain is not that
    tiny, and on it f would amplify the error of u.
    """
    if not system.explicit:
        return jnp.zeros_like(u)
    system, clock, at, u, du = lax.stop_gradient((system, clock, elapsed, u, du))
    t = clock.time(at)
    by_t, by_u = jax.grad(lambda *at: system.events(*at)[event.astype(int)], (0, 1))(t, u)
    rounding = epsilon() * (jnp.abs(by_t * t) + jnp.abs(by_u * u).sum())
    back = clock.direction * 100 * rounding / jnp.abs(by_t + (by_u * du).sum())
    missing = -system.G(t - back, u - back * du, du)
    applies = (event >= 0) & (tape.rate < 1) & jnp.isfinite(missing)
    return jnp.where(applies, missing, 0) * clock.direction * (elapsed - at)


def _consistent_start(given: Given, x: Unknowns, stop: Array, fresh: Array) -> Stage:
    """After a restart, the algebraic part of u0 and the rest of du0 follow from G = 0."""
    system, stops, at = lax.stop_gradient((given[0].system, given[1], x))
    t, n = stops.clock(stop).inside(at["start"]), system.size
    Q = lax.cond(
        fresh,
        lambda: algebraic_projector(system, t, at["u0"], at["du0"], stops.span)[0],
        lambda: jnp.zeros((n, n)),
    )
    P = jnp.eye(n) - Q

    def residual(given: Given, before: Before, x: Unknowns) -> Unknowns:
        system, t, u, du = live(
            fresh, (given[0].system, given[1].clock(stop).inside(x["start"]), x["u0"], x["du0"])
        )
        return {
            "u0": P @ (x["u0"] - before[1]) + Q @ x["du0"],
            "du0": jnp.where(fresh, system.G(t, u, du), x["du0"]),
        }

    def invert() -> tuple[Array, Array]:
        M, J = system.jacobians(t, at["u0"], at["du0"])
        matrix = M @ P + J @ Q
        rows = 1 / jnp.abs(matrix).max(1)
        return jnp.linalg.inv(rows[:, None] * matrix) * rows, J @ P + M @ Q

    inverse, coupling = lax.cond(fresh, invert, lambda: (jnp.eye(n), jnp.zeros((n, n))))

    def solve(b: Unknowns) -> Unknowns:
        free = inverse @ (b["du0"] - coupling @ b["u0"])
        return {"u0": P @ b["u0"] + Q @ free, "du0": Q @ b["u0"] + P @ free}

    return Stage(residual, solve)
