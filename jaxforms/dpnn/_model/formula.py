"""Laws written out in the user's names and units."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from jaxforms.dpnn._data.features import Feature
from jaxforms.dpnn._data.schema import Schema
from jaxforms.dpnn._model.neuron import Law, Polynomial, Product, Raised
from jaxforms.dpnn._model.notation import Text

# An offset, and a bound beside one, get all the digits of a float, since the data may differ from
# it only in the last few.
OFFSET_DIGITS = 15
# A floor near zero is only an order of magnitude.
FLOOR_DIGITS = 2
# An offset is merged into a block's constant only below this many times its feature's scale.
# A larger one would swallow the digits of that constant.
MERGED_OFFSET = 10
# Powers are stored as floats, and are read back as fractions with no larger denominator.
MAX_DENOMINATOR = 1000

Powers = dict[int, Fraction]  # by node


class _Shift(NamedTuple):
    """A symbol that is sign * (name - offset)."""

    name: str
    sign: int
    offset: Decimal


class _Symbol(NamedTuple):
    """How a node is written. Its value is `unit` times what `text` says."""

    text: str
    unit: Decimal  # not a float, which a product of extreme scales would overflow
    is_sum: bool  # whether it needs parentheses as a factor
    shift: _Shift | None = None  # set if a block may merge the offset into its constant


class _Term(NamedTuple):
    """A coefficient in the user's units, times powers of symbols."""

    coefficient: Decimal
    powers: Powers


class _Summand(NamedTuple):
    """A written term, with its sign kept apart."""

    negative: bool
    text: str


def equations(laws: Sequence[Law], schema: Schema, style: Text) -> Iterator[str]:
    """Each law, after the definitions of its nested blocks."""
    for law, output in zip(laws, schema.outputs, strict=True):
        writer = _Writer(law, schema, style)
        yield from writer.definitions
        yield f"{style.name(output.name)} = {writer.expression(output.scale)}"


def describe(laws: Sequence[Law], schema: Schema, style: Text) -> str:
    """The equations, and the range in which the model computes just what they say."""
    floors = ", ".join(_floors(laws, schema, style))
    remark = style.remark("no input is floored for " if floors else "no input is floored", floors)
    return style.lines([*equations(laws, schema, style), remark])


def _floors(laws: Sequence[Law], schema: Schema, style: Text) -> Iterator[str]:
    """The condition on each input that some root or denominator reads."""
    read = set().union(*(law.wiring.nodes_read for law in laws))
    for index, feature in enumerate(schema.features.items):
        if schema.features.floored_node(index) in read:
            name = style.name(schema.inputs[feature.column].name)
            subject = style.absolute(name) if feature.signed else name
            relation = style.at_least if feature.scale > 0 else style.at_most
            bound = Decimal(feature.offset) + Decimal(feature.floor) * Decimal(feature.scale)
            digits = OFFSET_DIGITS if feature.offset else FLOOR_DIGITS
            yield f"{subject} {relation} {style.number(bound, digits)}"


class _Writer:
    """Writes one law. It first gives every node a symbol, in the order of their numbers."""

    def __init__(self, law: Law, schema: Schema, style: Text) -> None:
        self.law, self.style = law, style
        self.definitions: list[str] = []
        self.symbols = [_Symbol(text="1", unit=Decimal(1), is_sum=False)]
        for floored in (False, True):
            for feature in schema.features.items:
                name = style.name(schema.inputs[feature.column].name)
                self.symbols.append(self._feature_symbol(name, feature, floored))
        for block, start in zip(law.wiring.blocks, law.wiring.starts, strict=False):
            symbol = self._block_symbol(
                block, law.coefficients[start : start + len(block)].tolist()
            )
            # Polynomials are written in place unless they nest.
            self.symbols.append(self._define(symbol) if len(law.wiring.layers) > 1 else symbol)

    def expression(self, scale: float) -> str:
        """The sum of the neurons, with those that share their blocks over one fraction bar."""
        first_block = self.law.wiring.inputs
        groups: dict[tuple[tuple[int, Fraction], ...], list[_Term]] = {}
        for weight, neuron in zip(self.law.weights.tolist(), self.law.wiring.neurons, strict=True):
            powers = _powers(neuron.plain, neuron.raised)
            blocks = tuple((node, power) for node, power in powers.items() if node >= first_block)
            term = self._in_user_units(Decimal(weight) * Decimal(scale), powers)
            groups.setdefault(blocks, []).append(term)
        summands = []
        for blocks, terms in groups.items():
            terms.sort(key=lambda term: (term.coefficient.is_signed(), sorted(term.powers)))
            if blocks and len(terms) > 1:
                summands.append(self._factored(terms, shared=dict(blocks)))
            else:
                summands += [self._summand(term.coefficient, term.powers) for term in terms]
        return _sum(summands)

    def _feature_symbol(self, name: str, feature: Feature, floored: bool) -> _Symbol:
        text, unit = name, 1 / Decimal(feature.scale)
        if feature.offset:
            offset = self.style.number(abs(feature.offset), OFFSET_DIGITS)
            text = f"{name} {'-' if feature.offset > 0 else '+'} {offset}"
        # A floored node may stand under a root, so its unit must be positive.
        negated = floored and unit < 0
        if negated:
            text, unit = f"-{text}", -unit
        shift = None
        if abs(feature.offset) < MERGED_OFFSET * abs(feature.scale):
            shift = _Shift(name=name, sign=-1 if negated else 1, offset=Decimal(feature.offset))
        return _Symbol(text=text, unit=unit, is_sum=negated or feature.offset != 0, shift=shift)

    def _block_symbol(self, block: Polynomial, coefficients: list[float]) -> _Symbol:
        """A polynomial by rising degree, scaled so that its last coefficient has size one."""
        terms = [
            self._in_user_units(Decimal(coefficient), _powers(product))
            for coefficient, product in zip(coefficients, block, strict=True)
            if coefficient
        ]
        terms.sort(key=lambda term: (sum(term.powers.values()), sorted(term.powers.items())))
        unit = abs(terms[-1].coefficient) if terms else Decimal(1)
        constant, summands = Decimal(0), []
        for coefficient, powers in terms:
            is_linear = sum(powers.values()) == 1
            if not powers:
                constant += coefficient
            elif is_linear and (shift := self.symbols[min(powers)].shift):
                # This prints 273 + T in place of 213 + (T + 60).
                constant -= coefficient * shift.sign * shift.offset
                text = self._times(self.style.number(abs(coefficient / unit)), [shift.name])
                summands.append(_Summand(negative=coefficient * shift.sign < 0, text=text))
            else:
                summands.append(self._summand(coefficient / unit, powers))
        if constant:
            summands.insert(0, self._summand(constant / unit, {}))
        return _Symbol(text=_sum(summands), unit=unit, is_sum=True)

    def _define(self, block: _Symbol) -> _Symbol:
        """Give a block a name and a line of its own."""
        name = self.style.name(f"B{len(self.definitions) + 1}")
        self.definitions.append(f"{name} = {block.text}")
        return _Symbol(text=name, unit=block.unit, is_sum=False)

    def _in_user_units(self, coefficient: Decimal, powers: Powers) -> _Term:
        """Move the units of the nodes into their coefficient."""
        for node, power in powers.items():
            coefficient *= self.symbols[node].unit ** (Decimal(power.numerator) / power.denominator)
        return _Term(coefficient=coefficient, powers=powers)

    def _factored(self, terms: list[_Term], shared: Powers) -> _Summand:
        """The sum of `terms` in parentheses, times the factors that they share."""
        inner = [
            self._summand(coefficient, {n: p for n, p in powers.items() if n not in shared})
            for coefficient, powers in terms
        ]
        return _Summand(negative=False, text=self._product(self.style.group(_sum(inner)), shared))

    def _summand(self, coefficient: Decimal, powers: Powers) -> _Summand:
        text = self._product(self.style.number(abs(coefficient)), powers)
        return _Summand(negative=coefficient.is_signed(), text=text)

    def _product(self, lead: str, powers: Powers) -> str:
        top = [self._factor(node, power) for node, power in powers.items() if power > 0]
        bottom = [self._factor(node, -power) for node, power in powers.items() if power < 0]
        above = self._times(lead, top)
        return self.style.fraction(above, bottom) if bottom else above

    def _times(self, lead: str, factors: list[str]) -> str:
        return self.style.times.join(factors if factors and lead == "1" else [lead, *factors])

    def _factor(self, node: int, power: Fraction) -> str:
        symbol = self.symbols[node]
        if power == Fraction(1, 2):
            return self.style.root(symbol.text)
        text = self.style.group(symbol.text) if symbol.is_sum else symbol.text
        return text if power == 1 else self.style.power(text, power)


def _sum(summands: list[_Summand]) -> str:
    if not summands:
        return "0"
    first, *rest = summands
    start = f"-{first.text}" if first.negative else first.text
    return start + "".join(f" {'-' if each.negative else '+'} {each.text}" for each in rest)


def _powers(product: Product, raised: Raised = ()) -> Powers:
    """The total power of each node, in the order of the nodes."""
    powers: Powers = {}
    for node, power in [*((node, 1.0) for node in product), *raised]:
        powers[node] = powers.get(node, 0) + Fraction(power).limit_denominator(MAX_DENOMINATOR)
    return {node: power for node, power in sorted(powers.items()) if power}
