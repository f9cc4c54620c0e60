"""Tables to paste into Markdown or LaTeX. Text stays text."""

import re
from collections.abc import Sequence

MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$]")
# In braces, a mark cannot join its neighbour in a ligature, or be read as an option of the line before.
LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
}


def markdown(names: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(MARKDOWN_MARKS.sub(r"\\\g<0>", cell) for cell in cells) + " |"

    rule = "|" + "|".join("--:" if is_number else "---" for is_number in numeric) + "|"
    return "\n".join([line(names), rule, *map(line, rows)])


def latex(names: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[str]]) -> str:
    """A tabular with the rules of booktabs."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    body = [
        line(
            [
                _number(cell) if is_number else _text(cell)
                for cell, is_number in zip(row, numeric, strict=True)
            ]
        )
        for row in rows
    ]
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    head = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line([_text(name) for name in names]),
        r"\midrule",
    ]
    return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}"])


def _text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(LATEX)))


def _number(text: str) -> str:
    """In math mode, where a hyphen is a minus."""
    digits = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", text)
    return f"${digits}$" if digits else ""
