"""The default trainer: a best-first search among sparse laws. Read `trainer` first.

A `candidate` is built of `monomials`, and is judged on a `sample` of the rows by its misfit plus
its `prices`. `seeds` proposes the first candidates and `moves` their neighbours, both from the
libraries in a `catalogue`. `refine` fits and scores them, and a `pool` keeps them. At the end
`assemble` turns the best into a law, and `doubt` turns the rest into its spread.

The widths, limits and prices here are empirical. The benchmarks in `experiments/dpnn` show what a
change to one of them gains and loses.
"""
