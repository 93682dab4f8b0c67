"""What a report needs in order to make a track again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """How a track was made, for a report's call: by which function, from what, and what changed since."""

    maker: str
    source: Any
    options: Mapping[str, Any]
    changes: Sequence[Mapping[str, Any]] = ()
