"""The stages of metric="mixed", each against a direct computation."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chi2_contingency

from saddlecut.preprocessing.deduplication import deduplicate_rows, hash_rows
from saddlecut.preprocessing.mixed.cells import round_numbers
from saddlecut.preprocessing.mixed.imputation import impute_coordinates
from saddlecut.preprocessing.mixed.relevance import _fill_statistics
from saddlecut.preprocessing.mixed.rescaling import count_levels, find_rounding_step, fit_knots
from saddlecut.preprocessing.mixed.sample import SAMPLE_SIZE, select_sample_rows
from saddlecut.refinement.class_fitting import _label_by_seeds
from saddlecut.refinement.latent_classes import ClassModel, CodedRows, compute_expected_counts, compute_posteriors


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=40, unique=True), st.booleans())
def test_rescaling_is_increasing_finite_and_not_constant(values, is_discrete):
    levels, weights = count_levels(round_numbers(np.array(values)), np.ones(len(values)))
    assume(len(levels) >= 3)
    knots, knot_coordinates, _ = fit_knots(levels, weights, is_discrete)
    coordinates = np.interp(levels, knots, knot_coordinates)
    assert np.isfinite(knot_coordinates).all()
    assert (np.diff(coordinates) >= -1e-12).all()
    assert coordinates[-1] - coordinates[0] > 1


def test_rounding_step_is_found_only_beside_finer_values():
    values = np.random.default_rng(0).normal(6, 0.4, 2000)
    weights = np.ones(2000)
    partly_rounded = np.where(np.arange(2000) < 50, values.round(2), values.round(1))
    assert find_rounding_step(*count_levels(partly_rounded, weights)) == pytest.approx(0.1)
    assert find_rounding_step(*count_levels(values.round(1), weights)) == 0
    assert find_rounding_step(*count_levels(values, weights)) == 0


def test_sample_includes_a_heavy_row_and_estimates_the_total_weight():
    weights = np.append(np.ones(30_000), 10_000)
    rows, row_weights = select_sample_rows(deduplicate_rows(hash_rows(np.arange(30_001.0)[:, None]), weights))
    assert len(rows) == SAMPLE_SIZE
    assert row_weights[rows == 30_000] == [10_000]
    assert row_weights.sum() == pytest.approx(40_000, rel=0.05)


def test_g_statistic_equals_scipy_with_williams_correction():
    codes = np.random.default_rng(0).integers(-1, 3, (2, 200)).astype(np.int8)
    statistics = np.zeros((3, 2, 2))
    _fill_statistics(0, 2, codes, np.arange(2), np.ones(200), statistics)
    table = np.histogram2d(*codes, bins=[np.arange(4) - 0.5] * 2)[0]
    expected = chi2_contingency(table, lambda_="log-likelihood")
    total = table.sum()
    factors = [(total / table.sum(axis)).sum() - 1 for axis in (0, 1)]
    correction = 1 + np.prod(factors) / (6 * total * expected.dof)
    np.testing.assert_allclose(statistics[:2, 0, 1], [expected.statistic / correction, expected.dof])


def test_imputation_copies_from_the_nearest_donor_that_has_the_value():
    rng = np.random.default_rng(0)
    points, donors = np.where(rng.random((2, 50, 3)) < 0.3, np.nan, rng.normal(size=(2, 50, 3)))
    expected = points.copy()
    for row, axis in np.argwhere(np.isnan(points)):
        terms = np.where(np.isnan(donors), points[row] ** 2 + 1, (points[row] - donors) ** 2)
        distances = np.where(np.isnan(donors[:, axis]), np.inf, np.nansum(terms, axis=1))
        expected[row, axis] = donors[distances.argmin(), axis]
    impute_coordinates(points, np.arange(50, dtype=np.uint64), donors, np.ones(3))
    np.testing.assert_allclose(points, expected, atol=1e-6)


def test_e_step_equals_the_direct_computation_for_each_of_several_models():
    rng = np.random.default_rng(0)
    offsets = np.array([0, 3, 7])
    models = ClassModel(offsets, rng.normal(size=6).astype(np.float32), rng.normal(size=(7, 6)).astype(np.float32))
    known_classes = np.where(np.arange(40) < 5, 1, -1).astype(np.int32)
    rows = CodedRows(rng.integers(0, 3, (40, 2)).astype(np.uint8), rng.random(40), known_classes)
    counts, log_likelihoods = compute_expected_counts(models, rows, n_models=2)

    indicators = np.eye(7)[rows.codes + offsets[:-1]].sum(axis=1)
    for index, classes in enumerate(np.arange(6).reshape(2, 3)):
        model = models.select_classes(classes)
        scores = indicators @ model.log_ratios + model.log_priors
        np.testing.assert_allclose(compute_posteriors(model, rows.codes), softmax(scores, axis=1), atol=1e-5)
        scores[:5, [0, 2]] = -np.inf
        expected_counts = indicators.T @ (softmax(scores, axis=1) * rows.weights[:, None])
        np.testing.assert_allclose(counts[:, classes], expected_counts, atol=1e-4)
        assert log_likelihoods[index] == pytest.approx(rows.weights @ logsumexp(scores, axis=1), rel=1e-5)


def test_seeds_are_drawn_by_squared_distance():
    points = np.array([[0], [1], [10], [11], [30]], np.float32)
    assert _label_by_seeds(points, np.ones(5), np.array([0.1, 0.9, 0.3])).tolist() == [0, 0, 2, 2, 1]
