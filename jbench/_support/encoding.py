"""Text for an output that cannot take all of Unicode, such as a pipe on Windows."""

import sys

_IN_ASCII = {"±": "+/-", "≈": "~", "×": "x"}  # the symbols that jbench itself prints


def encodable(text: str, encoding: str | None = None) -> str:
    """Spell out the characters that the `encoding` lacks. By default it is that of standard output."""
    encoding = encoding or getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, spelled in _IN_ASCII.items():
        if not symbol.encode(encoding, "ignore"):
            text = text.replace(symbol, spelled)
    return text.encode(encoding, "backslashreplace").decode(encoding)
