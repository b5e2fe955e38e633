"""The libraries from which seeds and moves choose, each built when it is first needed."""

from functools import cached_property

import numpy as np

from jaxforms.dpnn._search.library import Library, block_exponents, library_of, term_exponents
from jaxforms.dpnn._search.monomials import FIRST_POWER, SQUARE_ROOT
from jaxforms.dpnn._search.sample import Sample
from jaxforms.dpnn._search.simple_neurons import SimpleNeurons, simple_neurons

# One edit changes an exponent by one or by a half.
EXPONENT_STEPS = (FIRST_POWER, -FIRST_POWER, SQUARE_ROOT, -SQUARE_ROOT)


class Catalogue:
    """All libraries of one sample. A clean fit often ends before it has needed most of them."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @cached_property
    def for_terms(self) -> Library:
        """Monomials that may multiply a weight."""
        return library_of(self.sample, term_exponents(self.sample))

    @cached_property
    def for_blocks(self) -> Library:
        """Monomials that may join a block."""
        divisors = [feature.positive for feature in self.sample.features.items]
        return library_of(self.sample, block_exponents(self.sample, divisors))

    @cached_property
    def bends(self) -> tuple[Library, list[float]]:
        """The curves m / (m + c) for the monomials of a block, and each c, the median of m."""
        library = self.for_blocks
        medians = np.median(library.values, axis=1, keepdims=True)
        curves = library.values / (library.values + medians)
        return library._replace(values=curves, squares=curves**2), medians[:, 0].tolist()

    @cached_property
    def steps(self) -> Library:
        """Single features to a small power, free of charge, to multiply a term by."""
        single = np.eye(len(self.sample.features), dtype=int)
        exponents = np.concatenate([single * step for step in EXPONENT_STEPS])
        library = library_of(self.sample, exponents)
        return library._replace(prices=np.zeros_like(library.prices))

    @cached_property
    def neurons(self) -> SimpleNeurons:
        return simple_neurons(self.sample, self.for_terms, self.for_blocks)
