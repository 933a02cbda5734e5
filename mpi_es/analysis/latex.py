"""LaTeX output that needs no package, and in which a user's names stay text."""

import re
import unicodedata
from collections.abc import Sequence

REPLACEMENTS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # in LaTeX's default encoding, only this font has the glyph
    "[": "{[}",  # at the start of a row, the preceding \\ would take [ or * as its argument
    "*": "{*}",
    "ß": r"{\ss}",
    "ø": r"{\o}",
}
# Combining characters, and the accent commands of LaTeX's default encoding.
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape_text(text: str) -> str:
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return re.sub(r"([-,])(?=\1)", r"\1{\\kern0pt}", escaped)  # -- and ,, are ligatures


def convert_number(text: str) -> str:
    """Convert a formatted number, such as "-1.5e+09", "-inf" or "<1%", to math mode."""
    text = re.sub(r"e([-+]\d+)", lambda match: rf"\times10^{{{int(match[1])}}}", text)
    return "$" + text.replace("inf", r"\infty").replace("%", r"\%") + "$"


def format_tabular(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Return a `tabular` whose first row is the header. The cells must already be LaTeX."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    begin, rule = rf"\begin{{tabular}}{{{alignments}}}", r"\hline"
    return "\n".join([begin, rule, header, rule, *body, rule, r"\end{tabular}"])


def _escape_character(character: str) -> str:
    if character in REPLACEMENTS or " " <= character <= "~":
        return REPLACEMENTS.get(character, character)
    match = re.fullmatch(r"([A-Za-z])(.)", unicodedata.normalize("NFD", character))
    if match and match[2] in ACCENTS:
        return rf"\{ACCENTS[match[2]]}{{{match[1]}}}"
    return escape_text(ascii(character)[1:-1])  # pdfLaTeX rejects most other characters
