"""A run's scores, from what it returned, printed or wrote. Only its last result counts."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

_KEY = re.compile(r"""(["'])(val|test)\1\s*:""")
_NUMBER = r"[-+]?(?:(?!\d+,\d{3}\b)(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\b(?i:nan|inf|infinity)\b)"
# In a regular expression: an escape, a set of characters, or the start of a group that captures.
_PATTERN_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|(?P<group>\((?:\?P<\w+>|(?!\?)))")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# What Python and C print, and how JSON spells it.
_SPELLINGS = {r"-?\bnan\b": "NaN", r"\binf\b": "Infinity", r"\bNone\b": "null"}
_SPELLINGS |= {r"\bTrue\b": "true", r"\bFalse\b": "false", r"\bnp\.\w+\(([^()]*)\)": r"\1"}


class NoScoresError(Exception):
    """Its message completes the sentence "The run ..."."""


def checked(result: Any) -> dict[str, Any]:
    """A result's numbers and its curve. A score of null is NaN: strict JSON has no other way to say so."""
    if not isinstance(result, dict) or "val" not in result:
        raise NoScoresError(f"gave {result!r:.100}, which lacks a number under 'val'")
    scores = {name: value for name, value in result.items() if _is_number(value)}
    for name in result.keys() & {"val", "test"} - scores.keys():
        if result[name] is not None:
            raise NoScoresError(f"gave {result!r:.100}, which lacks a number under {name!r}")
        scores[name] = math.nan
    curve = result.get("curve")
    if isinstance(curve, list) and all(point is None or _is_number(point) for point in curve):
        scores["curve"] = [math.nan if point is None else point for point in curve]
    return scores


def returned(result: Any) -> Any:
    """A function's result in JSON's types. Arrays and tensors become numbers."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else f"a {type(value).__name__}"

    return json.loads(json.dumps(result, default=plain, skipkeys=True))


def in_text(text: str, patterns: Mapping[str, str]) -> dict[str, Any]:
    text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    if not patterns:
        return checked(_last_object(text))
    validation = _matches("val", patterns["val"], text)
    if not math.isfinite(validation[-1]):  # a script that diverges may stop before its test
        return dict.fromkeys(patterns.keys() - {"curve"}, validation[-1])
    matches = {name: _matches(name, pattern, text) for name, pattern in patterns.items()}
    curve = matches.get("curve", validation)
    return {name: found[-1] for name, found in matches.items()} | {"curve": curve}


def _matches(name: str, pattern: str, text: str) -> list[float]:
    """The group takes any whole number first. As written, it might skip a NaN or cut off an exponent."""
    start = next(part.end() for part in _PATTERN_PART.finditer(pattern) if part["group"])
    found = re.findall(f"{pattern[:start]}{_NUMBER}|{pattern[start:]}", text, re.MULTILINE)
    if not found:
        raise NoScoresError(f"gave nothing that matches the pattern for {name!r}, {pattern}")
    numbers = [float(number) for number in found if re.fullmatch(_NUMBER, number.strip())]
    if not re.fullmatch(_NUMBER, found[-1].strip()):
        raise NoScoresError(f"gave {found[-1]!r:.60} for {name!r}, which is no number")
    return numbers


def _last_object(text: str) -> Any:
    """The object around the last mention of a score. If that is broken, no earlier one stands in."""
    if not (keys := list(_KEY.finditer(text))):
        raise NoScoresError(
            "gave no line of JSON with a number under 'val'. To read other text, give the script patterns"
        )
    key = keys[-1]
    line_start = text.rfind("\n", 0, key.start()) + 1
    starts = text.rfind("\n{", 0, key.start()) + 1, text.find("{", line_start, key.start())
    for start in starts:  # of an object on several lines, and of one after other text on its line
        if start < 0:
            continue
        before, after = (_as_json(part, key[1]) for part in (text[start : key.start()], text[key.start() :]))
        with contextlib.suppress(ValueError):
            found, end = json.JSONDecoder().raw_decode(before + after)
            if end > len(before):
                return found
    line = text[line_start:].partition("\n")[0]
    raise NoScoresError(f"gave {line!r:.100} as its last result, which cannot be read as JSON")


def _as_json(text: str, quote: str) -> str:
    for written, spelled in _SPELLINGS.items():
        text = re.sub(written, spelled, text)
    return text.replace(quote, '"')


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
