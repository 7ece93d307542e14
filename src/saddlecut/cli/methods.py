"""The clustering methods that `--method` selects."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import saddlecut

# The result columns that a method adds to the output, mapped to the fitted attributes that fill them.
LABEL_COLUMNS = {"cluster": "labels_"}
SCORE_COLUMNS = LABEL_COLUMNS | {"probability": "probabilities_", "outlier_score": "outlier_scores_"}
PEAK_COLUMNS = LABEL_COLUMNS | {"rho": "rho_", "delta": "delta_"}
CLUSTER_NAME_COLUMN = "cluster_name"  # added with --known or --names


class Method(NamedTuple):
    """A public estimator, the parameters that make it this method, and its result columns."""

    class_name: str
    parameters: dict[str, Any]
    result_columns: dict[str, str] = LABEL_COLUMNS


METHODS = {
    "saddlecut": Method("SaddleCut", {}, SCORE_COLUMNS),
    "graph-spectral": Method("GraphSpectral", {}),
    "refined-spectral": Method("GraphSpectral", {"graph": "refined"}),
    "knn-spectral": Method("GraphSpectral", {"graph": "knn"}),
    "prototype-spectral": Method("PrototypeSpectral", {}),
    "density-peaks": Method("DensityPeaks", {}, PEAK_COLUMNS),
    "dpc-knn": Method("DensityPeaks", {"variant": "knn"}, PEAK_COLUMNS),
    "fknn-dpc": Method("DensityPeaks", {"variant": "fknn"}, PEAK_COLUMNS),
    "idpca": Method("IDPCA", {}, PEAK_COLUMNS),
    "spectralnet": Method("SpectralNet", {}),
}
# scikit-learn's clusterers, which only `saddlecut compare` runs.
BASELINE_METHODS = ("kmeans", "gaussian-mixture", "hdbscan")


def build_estimator(method_name: str, option_values: dict[str, Any], assignments: Sequence[str]) -> Any:
    """Return the unfitted estimator of a method.

    `option_values` holds the parameters that have their own command-line option, with None where it is absent.
    `assignments` are the NAME=VALUE arguments of --set.
    """
    method = METHODS[method_name]
    estimator = getattr(saddlecut, method.class_name)(**method.parameters)
    valid_names = estimator.get_params()
    parameters = {name: value for name, value in option_values.items() if value is not None}
    for name in parameters:
        if name not in valid_names:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --method {method_name}. Remove the option.")
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        name = name.replace("-", "_")
        if not separator or name not in valid_names:
            raise ValueError(
                f"--set {assignment} is not NAME=VALUE with a parameter of {method_name}: {', '.join(valid_names)}."
            )
        parameters[name] = _parse_value(text)
    return estimator.set_params(**parameters)


def get_metric(estimator: Any) -> str:
    """Return the metric of `estimator`; "precomputed" for any pairwise input, including a graph."""
    if estimator.__sklearn_tags__().input_tags.pairwise:
        return "precomputed"
    return getattr(estimator, "metric", "euclidean")


def _parse_value(text: str) -> Any:
    """Parse a number, a list, true, false or none; any other text is a string."""
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError:
        return text
