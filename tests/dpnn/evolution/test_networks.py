"""The paper's networks against its equations, written out in full."""

import jax
import numpy as np
import pytest

from jaxforms import dpnn
from jaxforms.dpnn._data.features import Feature, Features
from jaxforms.dpnn._evolution.pruning import active_part
from jaxforms.dpnn._model.neuron import Law

POINTS = np.random.default_rng(0).uniform(0.5, 3, (7, 3))


def unscaled(inputs):
    return Features(
        tuple(
            Feature(column=i, offset=0.0, scale=1.0, floor=1e-9, signed=False)
            for i in range(inputs)
        )
    )


def evaluate(network, inputs):
    """Every neuron at POINTS for random coefficients, and those coefficients block by block."""
    features = unscaled(inputs)
    wiring = network._blueprint(features).wiring
    values = np.random.default_rng(1).uniform(0.5, 1.5, wiring.starts[-1])
    terms = wiring.terms(values, features.nodes(POINTS))
    in_jax = jax.jit(lambda c, x: wiring.terms(c, features.nodes(x)))(values, POINTS)
    np.testing.assert_allclose(in_jax, terms, rtol=1e-12)
    return terms, np.split(values, wiring.starts[1:-1])


def block(a, u, v):
    """Eq. 2, or its first four terms."""
    return a @ np.array([u**0, u, v, u * v, u**2, v**2])[: len(a)]


def test_one_block_of_two_inputs_is_eq_5():
    terms, (a, b, c) = evaluate(dpnn.OneBlock(), 2)
    x1, x2, _ = POINTS.T
    top = block(a, x1, x2)
    np.testing.assert_allclose(terms, [top / (b[0] + b[1] * x1), top / (c[0] + c[1] * x2)])


def test_one_block_of_three_inputs_has_eqs_6_and_7():
    terms, (a, *b) = evaluate(dpnn.OneBlock(), 3)
    x1, x2, x3 = POINTS.T
    top = a @ np.array([x1**0, x1, x2, x3, x1 * x2, x1 * x3, x2 * x3, x1 * x2 * x3])
    assert len(terms) == 6
    np.testing.assert_allclose(terms[0], top ** (2 / 3) / (b[0][0] + b[0][1] * x1))
    np.testing.assert_allclose(terms[3], top / block(b[3], x1, x2))


def test_three_layers_have_eqs_11_to_13():
    terms, blocks = evaluate(dpnn.MultiLayer(), 3)
    x1, x2, x3 = POINTS.T
    p1, p2, p3 = block(blocks[0], x1, x2), block(blocks[1], x1, x3), block(blocks[2], x2, x3)
    q1, q2 = block(blocks[3], p1, p2), block(blocks[4], p2, p3)
    top, b = block(blocks[6], q1, q2), blocks[9:]
    # The lower layers have 3 * 2 + 3 * 6 neurons.
    assert len(terms) == 66
    np.testing.assert_allclose(terms[24], top ** (4 / 7) / (b[24][0] + b[24][1] * q1))
    np.testing.assert_allclose(
        terms[26], top ** (2 / 3) / q2 * q1 ** (2 / 3) / (b[26][0] + b[26][1] * p1)
    )
    np.testing.assert_allclose(terms[28], top / q2 * q1 / p2 * p1 / (b[28][0] + b[28][1] * x1))


def test_squares_have_eqs_16_and_17():
    terms, blocks = evaluate(dpnn.MultiLayer(squares=True), 3)
    x1, x2, _ = POINTS.T
    top, b = block(blocks[0], x1, x2), blocks[9:]
    assert len(terms) == 165
    np.testing.assert_allclose(terms[2], top / np.polyval(b[2][::-1], x1))
    np.testing.assert_allclose(terms[4], top / block(b[4], x1, x2))


def test_the_active_part_of_a_network_is_smaller_and_computes_the_same():
    features, rng = unscaled(3), np.random.default_rng(2)
    wiring = dpnn.MultiLayer()._blueprint(features).wiring
    active = np.isin(np.arange(len(wiring.neurons)), [1, 20, 60])
    law = Law(
        weights=active * rng.uniform(0.5, 1.5, len(active)),
        coefficients=rng.uniform(0.5, 1.5, wiring.starts[-1]),
        wiring=wiring,
    )
    part, nodes = active_part(law, active), features.nodes(POINTS)
    np.testing.assert_allclose(part(nodes), law(nodes), rtol=1e-13)
    blocks = range(wiring.inputs, wiring.inputs + len(part.wiring.blocks))
    assert len(part.weights) == 3 and part.wiring.nodes_read >= set(blocks)


@pytest.mark.parametrize(
    ("network", "columns", "message"),
    [
        (dpnn.OneBlock(), 4, "2 or 3 inputs"),
        (dpnn.MultiLayer(), 2, "3 or more inputs"),
        (dpnn.MultiLayer(squares=True), 8, "over the limit"),
    ],
)
def test_a_network_refuses_inputs_it_cannot_take(network, columns, message):
    X = np.random.default_rng(0).uniform(1, 2, (10, columns))
    with pytest.raises(ValueError, match=message):
        dpnn.fit(X, X[:, 0], trainer=dpnn.Evolution(network))
