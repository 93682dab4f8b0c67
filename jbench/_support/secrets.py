"""Tokens, keys and passwords among a user's arguments. Their text is never written or printed."""

import argparse
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

HIDDEN = "<hidden>"
_KEYS = "access|account|anthropic|api|app|auth|comet|hf|licen[cs]e|openai|private|secret|service|ssh|wandb"
_SECRET_NAME = re.compile(
    rf"(^|_)(({_KEYS})_?key|(access|api|auth|hf)?token|pass(word|wd|phrase)|pwd|secret|credential|auth"
    r"|authorization)s?(_\d+)?$"
)
_ORDINARY_NAME = re.compile(  # a tokenizer's special tokens, and amounts of text
    r"(^|_)(blank|bos|class|cls|end|eo[dst]|image|mask|pad|padding|sep|special|start|stop|unk)_token$"
    r"|(?<!access_)(?<!api_)(?<!auth_)(?<!hf_)tokens$"
)
_SHORT = 8  # characters
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
_ASSIGNMENT = re.compile(r"""([\w.-]+)=('[^']*'|"[^"]*"|[^\s,()]+)""")


def is_secret(name: object, value: Any) -> bool:
    """A number is a secret only as a password: under any other such name it is a count or an id."""
    words = re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
    has_secret_name = bool(_SECRET_NAME.search(words)) and not _ORDINARY_NAME.search(words)
    if isinstance(value, list | tuple):  # as in a grid
        return any(is_secret(name, item) for item in value)
    if isinstance(value, str) and _URL_WITH_PASSWORD.search(value):
        return True
    is_text = isinstance(value, str | bytes) and len(value) > 0
    return has_secret_name and (is_text or (type(value) is int and "password" in words))


def hidden(arguments: Mapping[Any, Any]) -> dict[Any, Any]:
    """A copy with `HIDDEN` in place of each secret, at any depth."""
    found = {name: HIDDEN if is_secret(name, value) else value for name, value in arguments.items()}
    return {name: hidden(value) if isinstance(value, dict) else value for name, value in found.items()}


def hidden_in_call(text: str) -> str:
    """Text that has arguments written as `name=value`."""
    return _ASSIGNMENT.sub(
        lambda match: f"{match[1]}={HIDDEN!r}" if is_secret(match[1], match[2]) else match[0], text
    )


def in_arguments(arguments: Mapping[Any, Any]) -> Iterator[str]:
    """The text of each secret, at any depth."""
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            yield from in_arguments(value)
        elif dataclasses.is_dataclass(type(value)) or isinstance(value, argparse.Namespace):
            yield from in_arguments(getattr(value, "__dict__", {}))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from in_arguments({name: item})
        elif is_secret(name, value):
            yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def in_command(words: Sequence[str]) -> Iterator[str]:
    """The text of each secret that is written as `--name value` or `name=value`."""
    for before, word in itertools.pairwise(["", *words]):
        name, equals, value = word.partition("=")
        if before.startswith("-") and not word.startswith("-") and is_secret(before, word):
            yield word
        elif equals and is_secret(name, value):
            yield value


def removed(texts: Iterable[str], output: bytes) -> bytes:
    """A program's output without these secrets. A short one inside a word or a number is chance."""
    for text in sorted(texts, key=len, reverse=True):
        pattern = re.escape(text.encode(errors="replace"))
        if len(text) < _SHORT:
            pattern = rb"(?<![\w.])" + pattern + rb"(?!\w)"
        output = re.sub(pattern, HIDDEN.encode(), output)
    return output
