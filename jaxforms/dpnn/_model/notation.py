"""How names, numbers and operations are spelled: in Python's notation, and in LaTeX."""

from decimal import Decimal
from fractions import Fraction

# Numbers from 1e-4 to just under 1e6 are written without an exponent, as by Python's format "g".
LEAST_PLAIN_EXPONENT = -4
PLAIN_DIGITS = 6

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
        if LEAST_PLAIN_EXPONENT <= int(exponent) < max(digits, PLAIN_DIGITS):
            return f"{Decimal(f'{mantissa}e{exponent}').normalize():f}"
        return self.scientific(f"{Decimal(mantissa).normalize():f}", int(exponent))

    def scientific(self, mantissa: str, exponent: int) -> str:
        return f"{mantissa}e{exponent}"

    def group(self, text: str) -> str:
        return f"({text})"

    def absolute(self, text: str) -> str:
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
    """LaTeX for math mode. A letter followed by digits gets them as its subscript."""

    times, at_least, at_most = r"\,", r"\geq", r"\leq"

    def name(self, name: str) -> str:
        if name.isascii() and name[:1].isalpha() and (len(name) == 1 or name[1:].isdigit()):
            return name if len(name) == 1 else f"{name[0]}_{{{name[1:]}}}"
        return rf"\mathrm{{{_printable(name).translate(_LATEX_ESCAPES)}}}"

    def scientific(self, mantissa: str, exponent: int) -> str:
        return rf"{mantissa} \cdot 10^{{{exponent}}}"

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def absolute(self, text: str) -> str:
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
