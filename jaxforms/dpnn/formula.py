"""Laws written out in the user's names and units, as text and as LaTeX."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from .features import Feature
from .neuron import Law, Polynomial, Product
from .schema import Schema

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "_%&#${} "},
        **{character: "{" + character + "}" for character in "<>-+=*/"},
        "\\": r"\backslash{}",
        "^": r"{\wedge}",
        "~": r"{\sim}",
    }
)


class Text:
    """Python's notation. A name that is no identifier stands in backticks, as in pandas."""

    times, at_least, at_most = "*", ">=", "<="

    def __init__(self, digits: int) -> None:
        if digits < 1:
            raise ValueError(f"digits must be at least 1, not {digits}")
        self.digits = digits

    def name(self, name: str) -> str:
        return name if name.isidentifier() else f"`{_printable(name)}`"

    def number(self, value: Decimal | float, digits: int | None = None) -> str:
        digits = digits or self.digits
        if not value or not Decimal(value).is_finite():
            return f"{float(value):g}"
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        if -4 <= int(exponent) < max(digits, 6):
            return f"{Decimal(f'{mantissa}e{exponent}').normalize():f}"
        return self.scientific(f"{Decimal(mantissa).normalize():f}", int(exponent))

    def scientific(self, mantissa: str, exponent: int) -> str:
        return f"{mantissa}e{exponent}"

    def group(self, text: str) -> str:
        return f"({text})"

    def size(self, text: str) -> str:
        return f"abs({text})"

    def root(self, text: str) -> str:
        return f"sqrt({text})"

    def power(self, base: str, power: Fraction) -> str:
        return f"{base}**{power}" if power.denominator == 1 else f"{base}**({power})"

    def fraction(self, top: str, bottom: list[str]) -> str:
        below = self.times.join(bottom)
        return f"{top}/{self.group(below) if len(bottom) > 1 else below}"

    def remark(self, words: str, mathematics: str = "") -> str:
        return f"{words}{mathematics}"

    def lines(self, lines: list[str]) -> str:
        return "\n".join(lines)


class Latex(Text):
    times, at_least, at_most = r"\,", r"\geq", r"\leq"

    def name(self, name: str) -> str:
        if name.isascii() and name[:1].isalpha() and (len(name) == 1 or name[1:].isdigit()):
            return name if len(name) == 1 else f"{name[0]}_{{{name[1:]}}}"
        return rf"\mathrm{{{_printable(name).translate(_LATEX_ESCAPES)}}}"

    def scientific(self, mantissa: str, exponent: int) -> str:
        return rf"{mantissa} \cdot 10^{{{exponent}}}"

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def size(self, text: str) -> str:
        return rf"\left|{text}\right|"

    def root(self, text: str) -> str:
        return rf"\sqrt{{{text}}}"

    def power(self, base: str, power: Fraction) -> str:
        return f"{base}^{{{power}}}"

    def fraction(self, top: str, bottom: list[str]) -> str:
        return rf"\frac{{{top}}}{{{self.times.join(bottom)}}}"

    def remark(self, words: str, mathematics: str = "") -> str:
        return rf"\text{{{words}}}{mathematics}"

    def lines(self, lines: list[str]) -> str:
        return (
            r"\begin{array}{l}"
            + r" \\[1ex] ".join(rf"\displaystyle {line}" for line in lines)
            + r"\end{array}"
        )


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)


Powers = dict[int, Fraction]  # by node


class _Writer:
    """Writes one law. The value of node i is `units[i]` times what `symbols[i]` says.

    The units are decimals, because a product of extreme scales overflows a float.
    """

    def __init__(self, law: Law, schema: Schema, style: Text) -> None:
        self.law, self.style, self.first_block = law, style, law.wiring.inputs
        self.symbols, self.units, self.sums = ["1"], [Decimal(1)], set[int]()
        self.definitions: list[str] = []
        # Nodes that a block may write as sign * (name - offset), with the offset in its constant.
        self.shifts: dict[int, tuple[str, int, Decimal]] = {}
        for floored in (False, True):
            for feature in schema.features.items:
                self._add_feature(style.name(schema.inputs[feature.column].name), feature, floored)
        # Polynomials are written in place unless they nest.
        self.nested = len(law.wiring.layers) > 1
        for block, start in zip(law.wiring.blocks, law.wiring.starts, strict=False):
            self._add_block(block, law.coefficients[start : start + len(block)].tolist())

    def _add(self, symbol: str, unit: Decimal, is_sum: bool) -> None:
        if is_sum:
            self.sums.add(len(self.symbols))
        self.symbols.append(symbol)
        self.units.append(unit)

    def _add_feature(self, name: str, feature: Feature, floored: bool) -> None:
        symbol, unit = name, 1 / Decimal(feature.scale)
        if feature.offset:
            offset = self.style.number(abs(feature.offset), 15)
            symbol = f"{name} {'-' if feature.offset > 0 else '+'} {offset}"
        flip = floored and unit < 0
        if abs(feature.offset) < 10 * abs(feature.scale):  # a larger one would swallow its digits
            self.shifts[len(self.symbols)] = (name, -1 if flip else 1, Decimal(feature.offset))
        self._add("-" * flip + symbol, -unit if flip else unit, flip or feature.offset != 0)

    def _add_block(self, block: Polynomial, coefficients: list[float]) -> None:
        terms = [
            self._convert(Decimal(c), _powers(product))
            for c, product in zip(coefficients, block, strict=True)
            if c
        ]
        terms.sort(key=lambda term: (sum(term[1].values()), sorted(term[1].items())))
        unit = abs(terms[-1][0]) if terms else Decimal(1)
        constant, parts = Decimal(0), []
        for c, powers in terms:
            if not powers:
                constant += c
            elif sum(powers.values()) == 1 and (node := min(powers)) in self.shifts:
                name, sign, offset = self.shifts[node]
                constant -= c * sign * offset
                lead = self.style.number(abs(c / unit))
                parts.append((c * sign < 0, self.style.times.join([lead, name][lead == "1" :])))
            else:
                parts.append(self._term(c / unit, powers))
        symbol = self._sum([self._term(constant / unit, {})] * bool(constant) + parts)
        if self.nested:
            name = self.style.name(f"B{len(self.definitions) + 1}")
            self.definitions.append(f"{name} = {symbol}")
            symbol = name
        self._add(symbol, unit, not self.nested)

    def _convert(self, coefficient: Decimal, powers: Powers) -> tuple[Decimal, Powers]:
        for node, power in powers.items():
            coefficient *= self.units[node] ** (Decimal(power.numerator) / power.denominator)
        return coefficient, powers

    def _factor(self, node: int, power: Fraction) -> str:
        symbol = self.symbols[node]
        if power == Fraction(1, 2):
            return self.style.root(symbol)
        symbol = self.style.group(symbol) if node in self.sums else symbol
        return symbol if power == 1 else self.style.power(symbol, power)

    def _product(self, lead: str, powers: Powers) -> str:
        top = [self._factor(node, power) for node, power in powers.items() if power > 0]
        bottom = [self._factor(node, -power) for node, power in powers.items() if power < 0]
        above = self.style.times.join(top if top and lead == "1" else [lead, *top])
        return self.style.fraction(above, bottom) if bottom else above

    def _term(self, coefficient: Decimal, powers: Powers) -> tuple[bool, str]:
        return coefficient.is_signed(), self._product(self.style.number(abs(coefficient)), powers)

    @staticmethod
    def _sum(terms: list[tuple[bool, str]]) -> str:
        text = "".join(f" {'-' if negative else '+'} {term}" for negative, term in terms)
        return "-" * terms[0][0] + text[3:] if terms else "0"

    def expression(self, scale: float) -> str:
        """The sum of the neurons, with those that share their blocks over one fraction bar."""
        groups: dict[tuple, list[tuple[Decimal, Powers]]] = {}
        for weight, (plain, raised) in zip(
            self.law.weights.tolist(), self.law.wiring.neurons, strict=True
        ):
            powers = _powers(plain, raised)
            blocks = tuple((n, p) for n, p in powers.items() if n >= self.first_block)
            term = self._convert(Decimal(weight) * Decimal(scale), powers)
            groups.setdefault(blocks, []).append(term)
        parts = []
        for blocks, terms in groups.items():
            terms.sort(key=lambda term: (term[0].is_signed(), sorted(term[1])))
            if len(terms) == 1 or not blocks:
                parts += [self._term(*term) for term in terms]
            else:
                inner = [
                    self._term(c, {n: p for n, p in powers.items() if n < self.first_block})
                    for c, powers in terms
                ]
                parts.append(
                    (False, self._product(self.style.group(self._sum(inner)), dict(blocks)))
                )
        return self._sum(parts)


def _powers(product: Product, raised: Sequence[tuple[int, float]] = ()) -> Powers:
    powers: Powers = {}
    for node, power in [*((node, 1.0) for node in product), *raised]:
        powers[node] = powers.get(node, 0) + Fraction(power).limit_denominator(1000)
    return {node: power for node, power in sorted(powers.items()) if power}


def equations(laws: Sequence[Law], schema: Schema, style: Text) -> Iterator[str]:
    """Each law, after the definitions of its nested blocks."""
    for law, output in zip(laws, schema.outputs, strict=True):
        writer = _Writer(law, schema, style)
        yield from writer.definitions
        yield f"{style.name(output.name)} = {writer.expression(output.scale)}"


def _floors(laws: Sequence[Law], schema: Schema, style: Text) -> Iterator[str]:
    """The condition on each input that some root or denominator reads."""
    read = set().union(*(law.wiring.nodes_read for law in laws))
    for index, feature in enumerate(schema.features.items):
        if schema.features.floored(index) in read:
            name = style.name(schema.inputs[feature.column].name)
            bound = Decimal(feature.offset) + Decimal(feature.floor) * Decimal(feature.scale)
            yield " ".join([
                style.size(name) if feature.signed else name,
                style.at_least if feature.scale > 0 else style.at_most,
                style.number(bound, 15 if feature.offset else 2),
            ])  # fmt: skip


def describe(laws: Sequence[Law], schema: Schema, style: Text) -> str:
    """The equations, and the range in which the model computes just what they say."""
    floors = ", ".join(_floors(laws, schema, style))
    remark = style.remark("no input is floored for " if floors else "no input is floored", floors)
    return style.lines([*equations(laws, schema, style), remark])
