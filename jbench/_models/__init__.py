"""The baselines' networks, and one adapter for each model library."""

from jbench._models.versions import require_linen

require_linen()
