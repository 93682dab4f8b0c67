"""The public names, arguments and flags, as data."""

import argparse
import inspect

import jbench
from jbench._cli.parser import parser


def arguments(fn):
    """`name=default` for each argument, after a `*` where they are keywords only."""
    found = []
    for p in inspect.signature(fn).parameters.values():
        plain = isinstance(p.default, str | int | float | tuple | None) and "Metric" not in repr(p.default)
        default = "" if p.default is p.empty else f"={p.default!r}" if plain else "=..."
        if not p.name.startswith("_") and p.name not in ("self", "parent"):
            found.append(("*" if p.kind is p.KEYWORD_ONLY else "") + p.name + default)
    return found


def public():
    found = {}
    for module in ("", "analytic", "ideas", "losses", "metrics", "models", "tracks"):
        home = getattr(jbench, module) if module else jbench
        for name in home.__all__:
            value, path = getattr(home, name), f"{module}.{name}".lstrip(".")
            is_error = isinstance(value, type) and issubclass(value, Exception)
            found[path] = arguments(value) if callable(value) and not is_error else []
            if isinstance(value, type) and module != "models" and not is_error:
                ours = [kind for kind in value.__mro__ if kind.__module__.startswith("jbench")]
                for member in (m for kind in ours for m in vars(kind) if not m.startswith("_")):
                    inner = getattr(value, member)
                    is_method = inspect.isfunction(inner) and inner.__qualname__.endswith(f".{member}")
                    found[f"{path}.{member}"] = arguments(inner) if is_method else []
    [commands] = [a for a in parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        flags = [f"*{flag}" for action in command._actions for flag in action.option_strings]
        found[f"jbench {name}"] = [a.dest for a in command._actions if not a.option_strings] + flags
    return found
