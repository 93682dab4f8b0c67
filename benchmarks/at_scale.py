"""Changes whose effect on language models of 100M parameters or more is published, as predictions."""

from typing import Any

import held_out_changes as held_out
import known_changes as known
from predictions import BETTER, CONTESTED, WORSE, Prediction, track

CRITERIA = {
    "better": lambda result: result.verdict == BETTER,
    "worse": lambda result: result.verdict == WORSE,
    "no gain": lambda result: result.verdict != BETTER,
    CONTESTED: lambda result: False,
}
DESIGN_SEEDS = list(range(100, 116))  # the track was designed on seeds below 8


def rows(seeds: list[int] | str, *table: tuple[Any, Any, str, str]) -> list[Prediction]:
    """Each is an idea, the baseline that it had at scale, its effect there, and the source of that."""
    return [
        Prediction(
            idea,
            f"{effect}: {source}",
            f"`{getattr(baseline, '__name__', baseline)}`" if baseline else "",
            track("language"),
            {"baseline": baseline, "seeds": seeds},
            effect,
            CRITERIA[effect],
        )
        for idea, baseline, effect, source in table
    ]


DESIGN = rows(
    DESIGN_SEEDS,
    (known.gated_convolution, None, "worse", "by up to 2.1 points of perplexity (Arora et al. 2023)"),
    (known.fixed_mixing, None, "worse", "loss 1.838 → 1.989 (Narang et al. 2021)"),
    (known.short_window, None, "worse", "perplexity 17.9 → 25.0 with a context of 32 (Press et al. 2021)†"),
    (known.linear_attention, None, "worse", "perplexity 18.6 → 25.6 (Fu et al. 2022)"),
    (known.no_feed_forward, None, "worse", "by 0.47 nats, at 87M (Ndubuaku et al. 2026)†"),
    (known.no_positions, None, "worse", "perplexity 19.9 with ALiBi → 22.2 (Haviv et al. 2022)†"),
    (known.learned_positions, None, "worse", "loss 2.759 → 2.809 (EleutherAI's blog)"),
    ("momentum_sgd", None, "worse", "perplexity 21.9 → 37.8, at a large batch (Orvieto and Gower 2025)"),
    (known.constant_rate, None, "worse", "by 0.07 nats at 1B (arXiv:2603.16127)†"),
    (known.dropout, None, "worse", "in a single epoch (Liu et al. 2025)"),
    (known.sigmoid, known.relu, "worse", "1.838 → 1.867 (Narang et al. 2021)"),
    (known.swiglu, known.relu, "better", "1.838 → 1.789 (Narang et al. 2021)"),
    ("muon", None, "better", "3.341 → 3.276 (modded-nanogpt)"),
    ("value_residual", None, "better", "by 0.012 nats (modded-nanogpt)"),
    ("qk_norm", None, "better", "at 3 of 4 sizes (Marin, 5230)"),
)
HELD_OUT = rows(
    "auto",
    (held_out.soap, None, "better", "3.341 → 3.275 (modded-nanogpt)"),
    (held_out.shampoo, None, "better", "3.341 → 3.286 (modded-nanogpt)"),
    (held_out.momentum_warm_up, "muon", "better", "by 0.013 nats (modded-nanogpt)"),
    ("embedding_shortcut", None, "better", "by 0.009 nats (modded-nanogpt)"),
    ("logit_cap", None, "better", "by 0.005 nats, at a cap of 30 (modded-nanogpt)"),
    (held_out.primer, known.relu, "better", "1.8 times less compute (So et al. 2021)†"),
    (held_out.partial_key_offset, held_out.half_rotary, "better", "1.07 to 1.2 times as fast (Marin, 4802)"),
    (held_out.geglu, known.relu, "better", "1.838 → 1.792 (Narang et al. 2021)"),
    (held_out.elu, known.relu, "worse", "1.838 → 1.932 (Narang et al. 2021)"),
    (held_out.rezero, held_out.layer_norm, "worse", "1.838 → 1.939 (Narang et al. 2021)"),
    (held_out.fixup, held_out.layer_norm, "worse", "1.838 → 2.067 (Narang et al. 2021)"),
    (held_out.no_momentum, "muon", "worse", "8,225 steps for 3,250 (modded-nanogpt)†"),
    (held_out.multi_query, None, "worse", "perplexity 29.9 → 30.2 (Shazeer 2019)†"),
    (held_out.gelu, known.relu, "no gain", "1.838 for both (Narang et al. 2021)"),
    (held_out.orthogonal_init, None, "no gain", "nanochat"),
    (held_out.dynamic_tanh, None, "no gain", "nanochat"),
    (held_out.z_loss, None, CONTESTED, "sources differ"),
    (held_out.lion, None, "no gain", "Kaddour et al. 2023"),
)
