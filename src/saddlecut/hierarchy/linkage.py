"""The top of a merge tree as a SciPy linkage matrix."""

import numpy as np

from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats, Ints


def build_linkage_matrix(tree: MergeTree, label_map: Ints) -> Floats:
    """Return the last merges as a linkage matrix in which cluster c of `tree.cut_labels` is the leaf `label_map[c]`.

    The height of a merge is log(1 + 1 / linkage_score), raised to that of any earlier merge.
    """
    n_clusters = len(label_map)
    top_merges = slice(tree.n_leaves - n_clusters, None)
    linkage_ids = label_map[tree.cut_labels(n_clusters)]
    linkage_ids[tree.n_leaves :][top_merges] = n_clusters + np.arange(n_clusters - 1)
    pairs = np.sort(linkage_ids[tree.children[top_merges]], axis=1)
    leaf_counts = np.ones(2 * n_clusters - 1)
    for merge, pair in enumerate(pairs):
        leaf_counts[n_clusters + merge] = leaf_counts[pair].sum()
    heights = np.maximum.accumulate(np.log1p(1 / tree.linkage_score[top_merges]))
    return np.column_stack([pairs, heights, leaf_counts[n_clusters:]])
