"""A few good numbers of clusters beside the best one."""

import numpy as np

from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats

MIN_CANDIDATES = 3
_MAX_CANDIDATES = 5
# A level's lifetime is the ratio of the linkage scores of the splits after and before it.
_MIN_LIFETIME = 1.5
_MIN_COUNT_RATIO = 1.2
_MAX_RANKED_LEVELS = 64


def rank_candidate_counts(tree: MergeTree, scores: Floats, best_count: int, max_count: int) -> list[int]:
    """Return `best_count` and at least two other counts up to `max_count`, among them a finer and a coarser one.

    Long-lived levels come first, then those with the best `scores`. Counts differ by over 20% where possible.
    """
    linkage_scores = np.maximum.accumulate(tree.linkage_score[::-1][: len(scores) + 1])
    lifetimes = linkage_scores[1:] / np.maximum(linkage_scores[:-1], np.finfo(np.float32).tiny)
    long_lived = np.flatnonzero(lifetimes >= _MIN_LIFETIME)
    long_lived = long_lived[np.argsort(-lifetimes[long_lived], kind="stable")] + 2
    ranked = np.concatenate([long_lived, np.argsort(-scores, kind="stable") + 2])
    finer = ranked[ranked > _MIN_COUNT_RATIO * best_count]
    coarser = ranked[_MIN_COUNT_RATIO * ranked < best_count]
    required = ranked[np.isin(ranked, [*finer[:1], *coarser[:1]])]

    counts = [best_count]

    def add_counts(options: list[int], max_length: int, min_ratio: float) -> None:
        for count in options:
            if len(counts) < max_length and all(max(count, other) > min_ratio * min(count, other) for other in counts):
                counts.append(count)

    add_counts([*required.tolist(), *long_lived[:_MAX_RANKED_LEVELS].tolist()], _MAX_CANDIDATES - 1, _MIN_COUNT_RATIO)
    add_counts(ranked[:_MAX_RANKED_LEVELS].tolist(), MIN_CANDIDATES, _MIN_COUNT_RATIO)
    # A tree with few levels cannot offer enough, but `cut` accepts any count.
    if max(counts) == best_count:
        add_counts([min(2 * best_count, max_count)], _MAX_CANDIDATES, 1)
    if min(counts) == best_count:
        add_counts([max(best_count // 2, 1)], _MAX_CANDIDATES, 1)
    add_counts(list(range(1, min(max_count, MIN_CANDIDATES + 1) + 1)), MIN_CANDIDATES, 1)
    return counts
