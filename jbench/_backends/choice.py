"""The backend for a track or a script, opened with the options of a call."""

from collections.abc import Mapping
from typing import Any

from jbench._backends.protocol import Backend
from jbench._spec.registry import TRACKS, split_reference
from jbench._spec.script import Script
from jbench._support.errors import InputError

_OF_A_TRACK = {
    "metric": None,
    "epochs": None,
    "steps": None,
    "batch_size": None,
    "precision": "highest",
    "vectorize": "auto",
}
_OF_A_SCRIPT = ("workers", "executor")
BACKEND_OPTIONS = ("trials", "progress", "cache", *_OF_A_TRACK, *_OF_A_SCRIPT)


def as_script(track: Any) -> Script | None:
    """The script that takes the track's place, if one does. It may be named as `file.py:name`."""
    if isinstance(track, str) and split_reference(track) and track.rpartition(":")[2].isidentifier():
        track = TRACKS.get(track)
    return track if isinstance(track, Script) else None


def open_backend(track: Any, options: Mapping[str, Any], trains: bool = True) -> Backend:
    """Only a track's imports JAX. One that is told that nothing `trains` compiles nothing ahead."""
    scheduling = {name: options[name] for name in _OF_A_SCRIPT if options.get(name) is not None}
    others = {name: value for name, value in options.items() if name not in _OF_A_SCRIPT}
    if script := as_script(track):
        return _for_script(script.replace(**scheduling), others)
    if scheduling:
        name = next(iter(scheduling))
        raise InputError(f"{name} is for a Script. A track's runs already use every core and device.")
    from jbench._backends.jax.backend import JaxBackend

    return JaxBackend(track, compiles_ahead=trains, **others)


def _for_script(script: Script, options: Mapping[str, Any]) -> Backend:
    for name, usual in (_OF_A_TRACK | {"metric": script.metric}).items():
        if options.get(name) not in (usual, None):
            raise InputError(
                f"{name} is for a track. A Script has its own: set it there, or in its defaults."
            )
    from jbench._backends.script.backend import ScriptBackend

    return ScriptBackend(
        script, **{name: value for name, value in options.items() if name not in _OF_A_TRACK}
    )
