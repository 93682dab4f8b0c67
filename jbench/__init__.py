"""Does this idea beat a fairly tuned baseline, and does it work for the reason its author claims?

Example:
    >>> import jbench
    >>> print(jbench.compare("fractional_memory", "dynamics"))
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from jbench._version import VERSION as __version__

# `tracks` and `ideas` live beside this folder in a checkout and inside it once installed.
__path__ = pkgutil.extend_path(__path__, __name__)

# Names are imported on first use, so that reading a report or `--help` never waits for JAX.
_HOMES = {
    "Batch": "_recipe",
    "Campaign": "_campaign.leaderboard",
    "Check": "_check",
    "InputError": "_errors",
    "Metric": "_track",
    "NotApplicable": "_errors",
    "Picture": "_check",
    "Recipe": "_recipe",
    "Result": "_report.result",
    "Step": "_recipe",
    "Sweep": "_report.sweep",
    "Track": "_track",
    "Trained": "_check",
    "UserCodeError": "_errors",
    "all_idea_names": "_registry",
    "all_track_names": "_registry",
    "audit": "_report.audit",
    "campaign": "_campaign.campaign",
    "check_track": "_contract",
    "compare": "_protocol.compare",
    "get_idea": "_registry",
    "get_track": "_registry",
    "load": "_report.result",
    "paired_test": "_stats.paired",
    "register_idea": "_registry",
    "register_track": "_registry",
    "sweep": "_protocol.sweep",
}
_SUBMODULES = ("analytic", "ideas", "losses", "metrics", "models", "tracks")

__all__ = ["__version__", *_HOMES]

if TYPE_CHECKING:
    from jbench import analytic as analytic
    from jbench import ideas as ideas
    from jbench import losses as losses
    from jbench import metrics as metrics
    from jbench import models as models
    from jbench import tracks as tracks
    from jbench._campaign.campaign import campaign as campaign
    from jbench._campaign.leaderboard import Campaign as Campaign
    from jbench._check import Check as Check
    from jbench._check import Picture as Picture
    from jbench._check import Trained as Trained
    from jbench._contract import check_track as check_track
    from jbench._errors import InputError as InputError
    from jbench._errors import NotApplicable as NotApplicable
    from jbench._errors import UserCodeError as UserCodeError
    from jbench._protocol.compare import compare as compare
    from jbench._protocol.sweep import sweep as sweep
    from jbench._recipe import Batch as Batch
    from jbench._recipe import Recipe as Recipe
    from jbench._recipe import Step as Step
    from jbench._registry import all_idea_names as all_idea_names
    from jbench._registry import all_track_names as all_track_names
    from jbench._registry import get_idea as get_idea
    from jbench._registry import get_track as get_track
    from jbench._registry import register_idea as register_idea
    from jbench._registry import register_track as register_track
    from jbench._report.audit import audit as audit
    from jbench._report.result import Result as Result
    from jbench._report.result import load as load
    from jbench._report.sweep import Sweep as Sweep
    from jbench._stats.paired import paired_test as paired_test
    from jbench._track import Metric as Metric
    from jbench._track import Track as Track
else:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"jbench.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'jbench' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"jbench.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted([*__all__, *_SUBMODULES])
