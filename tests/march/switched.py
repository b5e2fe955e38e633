"""What the tests of switches on the state share."""

import jaxforms as jf

FEW = {"max_subdomains": 64}


def as_kind(kind, f, span, u0, **more):
    if kind is jf.ODE:
        return jf.ODE(f, span, u0, **more)
    return jf.ImplicitODE(lambda t, u, du: 2 * (du - f(t, u)), span, u0, **more)
