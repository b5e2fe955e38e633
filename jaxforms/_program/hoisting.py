"""Moving work out of a loop."""

from collections.abc import Callable

from jaxforms._base.types import Tree
from jaxforms._program import names
from jaxforms._program.capture import trace
from jaxforms._program.steps import run_step


def hoisted(function: Callable[..., Tree], *examples: Tree) -> Callable[..., Tree]:
    """`function`, with all that does not depend on its arguments computed now, once.

    XLA:CPU leaves such work inside a loop, where a forcing term would be evaluated again
    in every iteration at the same times.
    """
    traced = trace(function, *examples)
    known, later = traced.known_values(), []
    for step in traced.program.steps:
        is_known = all(slot in known for slot in step.inputs)
        if is_known:
            run_step(step, known)
        if not is_known or step.name == names.BROADCAST:  # free where it is used
            later.append(step)
    return lambda *args: traced.run(later, known, args)
