"""Users' text, so that it stays text in HTML, Markdown and LaTeX."""

import re
from html import escape

_LATEX = {
    **{character: rf"\{character}" for character in "{}$&#%_"},
    **{character: f"{{{character}}}" for character in "[]*'"},  # or `\\` takes it, or two join
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
}


def as_html(text: str) -> str:
    """Notebooks typeset what lies between two dollar signs, unless a tag comes between."""
    return escape(text).replace("$", "<span>$</span>")


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$^@]", r"\\\g<0>", text)


def as_latex(text: str) -> str:
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(str.maketrans(_LATEX)))
