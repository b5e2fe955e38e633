"""Moving work out of a loop."""

from collections.abc import Callable

from jaxforms._base.types import Tree
from jaxforms._program.capture import _apply, bind, capture


def hoisted(function: Callable[..., Tree], *examples: Tree) -> Callable[..., Tree]:
    """`function`, with all that does not depend on its arguments computed now, once.

    XLA:CPU leaves such work inside a loop, where a forcing term would be evaluated again
    in every iteration at the same times.
    """
    traced = capture(function, *examples, lift_scalars=False)
    known, later = traced._known(), []
    for step in traced.program.steps:
        is_known = all(slot in known for slot in step.inputs)
        if is_known:
            _apply(step, known, bind)
        if not is_known or step.primitive.name == "broadcast_in_dim":  # free where it is used
            later.append(step)
    return lambda *args: traced._finish(known, later, args, bind)
