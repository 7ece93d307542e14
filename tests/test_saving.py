"""`save`, `saddlecut.load` and pickling."""

import copy
import io
import json
import pickle
import sys
from functools import cache
from zipfile import ZipFile

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from model_fixtures import CASES, CURRENT_DIRECTORY, MODELS_DIRECTORY, collect_outputs, generate_rows, to_dense
from sklearn.exceptions import NotFittedError

import saddlecut
from saddlecut import IDPCA, DensityPeaks, GraphSpectral, PrototypeSpectral, SaddleCut, load
from saddlecut.persistence import Saveable, schema
from saddlecut.persistence.archive import DOCUMENT_NAME
from saddlecut.persistence.codec import Encoder, InvalidModelError, decode
from saddlecut.persistence.estimator_state import dump_estimator, load_estimator
from saddlecut.persistence.fields import Array, Float, ListOf, Nested, Record
from saddlecut.persistence.stage_records import MERGE_TREE

X, QUERIES = generate_rows(2)
STORED_FILES = sorted(MODELS_DIRECTORY.glob("*/*.saddlecut"))
for_each_stored_file = pytest.mark.parametrize("file", STORED_FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")


class CustomSaddleCut(SaddleCut):
    def __init__(self, n_clusters=None, tag=None):
        super().__init__(n_clusters)
        self.tag = tag


@cache
def get_case(name):
    if name == "spectral-net":
        pytest.importorskip("torch")
    return CASES[name]()


def load_stored_file(file):
    if file.stem == "spectral-net":
        pytest.importorskip("torch")
    return load(file)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.saddlecut"


def edit_file(path, edit_document=lambda document: None, members=None):
    """Change a model file and keep its checksums valid."""
    with ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents[DOCUMENT_NAME])
    edit_document(document)
    contents[DOCUMENT_NAME] = json.dumps(document)
    with ZipFile(path, "w") as archive:
        for name, content in (contents | (members or {})).items():
            archive.writestr(name, content)


def list_record_names(record):
    """Return the names of `record` and of every record that it can contain."""
    names = [record.name]
    for field in record.fields.values():
        item = field.item if isinstance(field, ListOf) else field
        if isinstance(item, Nested):
            names += [name for nested in item.list_records() for name in list_record_names(nested)]
    return names


def list_fitted_attributes(model):
    return [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]


def assert_models_equal(actual, expected, queries):
    assert type(actual) is type(expected)
    assert actual.get_params() == expected.get_params()
    assert vars(actual).keys() == vars(expected).keys()
    np.testing.assert_equal(collect_outputs(actual, queries), collect_outputs(expected, queries))
    for name in list_fitted_attributes(expected):
        if name == "columns_":
            np.testing.assert_equal(vars(actual.columns_), vars(expected.columns_))
        else:
            np.testing.assert_equal(to_dense(getattr(actual, name)), to_dense(getattr(expected, name)))


# ---- Files


@pytest.mark.parametrize("name", CASES)
def test_save_load_round_trip_preserves_attributes_and_predictions(name, path):
    model, queries = get_case(name)
    model.save(path)
    loaded = load(str(path))
    assert_models_equal(loaded, model, queries)
    saved_bytes = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == saved_bytes


@settings(max_examples=60)
@given(
    arrays(float, st.tuples(st.integers(1, 20), st.sampled_from([1, 2, 7])), elements=st.integers(-2, 2)),
    st.sampled_from([1e-300, 1, 1e300]),
    st.sampled_from([SaddleCut(), SaddleCut(metric="cosine"), IDPCA(), GraphSpectral(), PrototypeSpectral()]),
)
def test_schema_accepts_fits_of_degenerate_input(rows, scale, model):
    assume(rows.any() or getattr(model, "metric", None) != "cosine")  # undefined if all rows are zero
    loaded = load_estimator(*dump_estimator(model.fit(rows * scale)))
    np.testing.assert_array_equal(loaded.predict(rows * scale), model.labels_)


def test_loaded_model_supports_cut_stability_and_choose(path):
    model = SaddleCut().fit(X)
    model.save(path)
    for n_clusters in 1, 5, 40, (2, 6):
        np.testing.assert_array_equal(load(path).cut(n_clusters), model.cut(n_clusters))
    np.testing.assert_array_equal(load(path).stability(X, 2), model.stability(X, 2))
    DensityPeaks(3, "fknn").fit(X).save(path)
    np.testing.assert_array_equal(load(path).choose(2).labels_, DensityPeaks(2, "fknn").fit_predict(X))


@for_each_stored_file
def test_stored_models_give_recorded_outputs(file, path):
    load_stored_file(file).save(path)
    with np.load(file.with_suffix(".npz")) as expected:
        for model in load(file), load(path):
            for name, values in collect_outputs(model, expected["rows"]).items():
                np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


@for_each_stored_file
def test_stored_models_have_every_attribute_and_method(file):
    model = load_stored_file(file)
    assert vars(model).keys() == vars(get_case(file.stem)[0]).keys()
    if hasattr(model, "choose"):
        labels = model.labels_
        assert model.choose(5).n_clusters_ == 5
        np.testing.assert_array_equal(model.choose(3).labels_, labels)
    if hasattr(model, "cut"):
        assert model.cut(30).max() == 29
    if hasattr(model, "neighborhood"):
        np.testing.assert_allclose(model.neighborhood(0), get_case(file.stem)[0].neighborhood(0))


def test_format_1_model_supports_stability():
    for name in "plane", "known-labels":
        stability = load(MODELS_DIRECTORY / f"format-1/{name}.saddlecut").stability(X, 2)
        assert stability.min() > 0.9


def test_fixtures_cover_every_format_estimator_and_record():
    assert len(list(MODELS_DIRECTORY.glob("format-*"))) == schema.FORMAT
    documents = ""
    for name in CASES:
        with ZipFile(CURRENT_DIRECTORY / f"{name}.saddlecut") as archive:
            documents += archive.read(DOCUMENT_NAME).decode()
    record_names = {name for record in schema.ESTIMATORS.values() for name in list_record_names(record)}
    assert {"kd_tree", "class_model", "network"} < record_names
    assert [name for name in record_names if f'"name": "{name}"' not in documents] == []
    public_classes = [name for name in saddlecut.__all__ if isinstance(getattr(saddlecut, name), type)]
    assert sorted(public_classes) == sorted(schema.ESTIMATORS)
    assert all(issubclass(record.cls, Saveable) for record in schema.ESTIMATORS.values())


@pytest.mark.parametrize("name", CASES)
def test_schema_declares_every_fitted_attribute(name):
    document, _ = dump_estimator(get_case(name)[0])
    assert document["model"]["fields"]["attributes"]["items"] == [], 'See "Changing the schema" in docs/models.md.'


def test_fields_and_parameters_added_later_get_their_defaults(path, monkeypatch):
    get_case("plane")[0].save(path)
    edit_file(path, lambda document: document["model"]["fields"]["parameters"]["items"].clear())
    new_fields = {
        "ids": Array("int64", "n_clusters", attribute="ids_", optional=True),
        "limit": Float(attribute="limit_", default=2.5),
    }
    record = Record("SaddleCut", SaddleCut, schema.SADDLE_CUT.fields, new_fields)
    monkeypatch.setitem(schema.ESTIMATORS, "SaddleCut", record)
    model = load(path)
    assert model.ids_ is None
    assert model.limit_ == 2.5
    assert model.get_params() == SaddleCut().get_params()


def test_newer_format_is_rejected(path):
    get_case("plane")[0].save(path)
    edit_file(path, lambda document: document.update(format=schema.FORMAT + 1, written_by="9.0"))
    with pytest.raises(ValueError, match=r"has format \d+, from saddlecut 9\.0, .* Upgrade saddlecut"):
        load(path)


def test_feature_names_unusual_parameters_and_user_attributes_are_saved(path):
    frame = pd.DataFrame(X, columns=["größe", "b"])
    model = DensityPeaks(centers=pd.Series([0, 30, 50]), dc=np.float32(1.5)).fit(frame)
    model.notes = {"author": "me"}
    model.save(path)
    loaded = load(path)
    assert loaded.feature_names_in_.tolist() == ["größe", "b"]
    assert loaded.centers.tolist() == [0, 30, 50]
    assert loaded.notes == model.notes
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[["b", "größe"]])
    model = GraphSpectral(3, random_state=np.random.RandomState(5)).fit(X)
    model.save(path)
    assert load(path).random_state.rand() == model.random_state.rand()


@pytest.mark.parametrize("directory", sorted(MODELS_DIRECTORY.glob("format-*")), ids=lambda directory: directory.name)
def test_model_from_command_selects_and_scales_columns(directory):
    model = load(directory / "command.saddlecut")
    assert model.cluster_names_ == ["young", None, "old"]
    assert model.columns_.names == ["age", "income"]
    cells = {"note": ["text"] * 60, " income": X[:, 1] * 1000, "age": X[:, 0]}
    for rows in pd.DataFrame(cells), pl.DataFrame(cells), X * [1, 1000]:
        np.testing.assert_array_equal(model.predict(rows), np.repeat([0, 1, 2], [24, 20, 16]))
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(pd.DataFrame(cells).drop(columns="age"))
    with pytest.raises(ValueError, match=r"NaN .* row 0, column 'age'"):
        model.predict(pd.DataFrame(cells | {"age": np.nan}))
    np.testing.assert_array_equal(model.fit(X).predict(X), model.labels_)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.floats(width=32).map(np.float32)
KEYS = st.sampled_from(["type", "name", 0.5, 2])


@given(st.recursive(SCALARS, lambda item: st.lists(item) | st.tuples(item, item) | st.dictionaries(KEYS, item)))
def test_codec_preserves_values_and_types(value):
    text = json.dumps(Encoder().encode(value), allow_nan=False)
    assert repr(decode(json.loads(text), [])) == repr(value)


def test_failed_save_preserves_existing_file(path):
    path.write_text("kept")
    with pytest.raises(NotFittedError):
        SaddleCut().save(path)
    with pytest.raises(TypeError, match="Cannot save this model: CustomSaddleCut is a subclass"):
        CustomSaddleCut().fit(X).save(path)
    edited = copy.copy(get_case("plane")[0])
    edited.labels_ = edited.labels_ + 10
    with pytest.raises(TypeError, match=r"Cannot save this model: SaddleCut\.labels has an index outside"):
        edited.save(path)
    with pytest.raises(ValueError, match="does not exist"):
        get_case("plane")[0].save(path.parent / "absent" / "model")
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [(path.name, "kept")]


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"a": [1]}),
        [pl.Series([1])],
        np.ma.masked_less([1, 2], 2),
        np.timedelta64(5, "ns"),
        np.zeros(2, [("a", object)]),
        {1},
    ],
    ids=lambda value: type(value).__name__,
)
def test_save_rejects_user_attribute_that_would_not_load_unchanged(value, path):
    model = copy.copy(get_case("plane")[0])
    model.notes = value
    with pytest.raises(TypeError, match=r"cannot hold a value of type .* Use pickle"):
        model.save(path)
    assert not path.exists()


def test_new_fit_and_choose_remove_generated_names():
    for relabel in lambda model: model.fit(X), lambda model: model.choose(2):
        model = DensityPeaks(3).fit(X)
        model.generated_names_ = ["a", "b", "c"]
        assert not hasattr(relabel(model), "generated_names_")


# ---- Invalid files


def test_flipped_bit_or_truncation_is_rejected_unless_model_is_unchanged(path, rng):
    get_case("prototype-spectral")[0].save(path)
    original = path.read_bytes()
    n_rejected = 0
    for offset in [*range(0, len(original), 29), *range(len(original) - 200, len(original))]:
        flipped = bytearray(original)
        flipped[offset] ^= 1 << rng.integers(8)
        path.write_bytes(flipped)
        try:
            load(path).save(path)
        except ValueError as error:
            n_rejected += "damaged" in str(error) or "not a saddlecut model" in str(error)
        else:
            assert path.read_bytes() == original
    assert n_rejected > len(original) / 29 * 0.8
    for length in 60, len(original) // 2, len(original) - 1:
        path.write_bytes(original[:length])
        with pytest.raises(ValueError, match=r"model\.saddlecut is cut short or damaged"):
            load(path)


def test_other_file_types_are_rejected(path):
    npz_file = io.BytesIO()
    np.savez(npz_file, X=X)
    for content in b"", b"x,y\n1,2\n", pickle.dumps(SaddleCut()), npz_file.getvalue():
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a saddlecut model"):
            load(path)


def test_file_cannot_import_unpickle_or_allocate_beyond_its_size(path):
    object_array = io.BytesIO()
    np.save(object_array, np.array([{}], object))
    huge_header = io.BytesIO()
    np.lib.format.write_array_header_1_0(huge_header, {"descr": "<f8", "fortran_order": False, "shape": (1 << 50,)})
    for edit_document, members in [
        (lambda document: document["model"].update(name="tabnanny:NannyNag"), {}),
        (lambda document: document.update(model={"type": "function", "name": "tabnanny.check"}), {}),
        (lambda document: None, {"0.npy": object_array.getvalue()}),
        (lambda document: None, {"0.npy": huge_header.getvalue()}),
    ]:
        get_case("plane")[0].save(path)
        edit_file(path, edit_document, members)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    assert "tabnanny" not in sys.modules


def test_programming_error_is_not_reported_as_damage(path, monkeypatch):
    get_case("plane")[0].save(path)
    monkeypatch.setitem(MERGE_TREE.attribute_names, "mass", "renamed_mass")
    with pytest.raises(TypeError, match="renamed_mass"):
        load(path)


@pytest.mark.parametrize("name", CASES)
def test_every_array_rejects_wrong_dtype_rank_and_index(name):
    document, stored_arrays = dump_estimator(get_case(name)[0])
    fields = document["model"]["fields"]
    unchecked = json.dumps([fields.get("loss_curves"), fields["parameters"]])
    for index, array in enumerate(stored_arrays):
        if f'"number": {index}}}' in unchecked:
            continue
        edits = [np.zeros(array.shape, complex), array[None]]
        if array.dtype.kind == "i" and array.size and array.ndim:
            edits += [np.full_like(array, np.iinfo(array.dtype).max), np.full_like(array, -2)]
        for edited in edits:
            with pytest.raises(InvalidModelError):
                load_estimator(document, [*stored_arrays[:index], edited, *stored_arrays[index + 1 :]])


def mutate_array(array, rng):
    """Return a copy with another length, or with valid-looking or extreme values."""
    edited = array.copy()
    if not array.size or not array.ndim:
        return np.zeros(3, array.dtype)
    match rng.integers(4):
        case 0:
            return np.delete(edited, 0, axis=rng.integers(array.ndim))
        case 1:
            return rng.permutation(edited)
    values = [0, 1, array.min(), array.max(), array.flat[rng.integers(array.size)]]
    if array.dtype.kind in "if":
        values.append(-1)
    if array.dtype.kind == "f":
        values += [np.nan, np.inf, np.finfo(array.dtype).max, np.finfo(array.dtype).smallest_subnormal]
    edited[rng.random(array.shape) < rng.choice([0.02, 0.5, 1])] = values[rng.integers(len(values))]
    return edited


def call_every_method(model, queries):
    collect_outputs(model, queries)
    if hasattr(model, "cut"):
        for n_clusters in None, 2, 30:
            model.cut(n_clusters)
    if hasattr(model, "choose"):
        model.choose(5)
    if hasattr(model, "neighborhood"):
        model.neighborhood(3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_edited_arrays_are_rejected_or_usable(name, rng):
    model, queries = get_case(name)
    document, stored_arrays = dump_estimator(model)
    n_rejected = 0
    for index in np.tile(np.arange(len(stored_arrays)), 3):
        edited_arrays = [array.copy() for array in stored_arrays]
        edited_arrays[index] = mutate_array(stored_arrays[index], rng)
        try:
            call_every_method(load_estimator(document, edited_arrays), queries)
        except ValueError:
            n_rejected += 1
    assert 0 < n_rejected < 3 * len(stored_arrays)


def test_disconnected_graph_is_rejected():
    model = copy.deepcopy(get_case("command")[0])
    document, stored_arrays = dump_estimator(model)
    edges = model.get_stages().hierarchy.connecting_edges
    edges.targets[:] = edges.sources
    with pytest.raises(InvalidModelError, match="disconnected graph"):
        load_estimator(document, stored_arrays)


def test_csr_array_with_invalid_offsets_is_rejected():
    encoder = Encoder()
    node = encoder.encode(sp.csr_array((2, 2)))
    encoder.arrays[-1][1] = 5
    with pytest.raises(InvalidModelError, match="offsets"):
        decode(node, encoder.arrays)


# ---- Pickles


@pytest.mark.parametrize("name", CASES)
def test_pickle_round_trip_names_no_internal_class(name):
    model, queries = get_case(name)
    modules = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    assert_models_equal(RecordingUnpickler(io.BytesIO(pickle.dumps(model))).load(), model, queries)
    assert {module for module in modules if not module.startswith("numpy")} == {"saddlecut.persistence"}


def test_pickle_preserves_subclass_and_user_attributes():
    model = CustomSaddleCut(3, tag={1, 2}).fit(X)
    model.owner = model
    for restored in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert_models_equal(restored, model, QUERIES)
        assert restored.owner is restored


def test_pickle_preserves_unfitted_and_edited_models():
    assert vars(pickle.loads(pickle.dumps(SaddleCut(4)))) == vars(SaddleCut(4))
    model = copy.copy(get_case("plane")[0])
    model.labels_ = model.labels_.astype(str)
    assert_models_equal(pickle.loads(pickle.dumps(model)), model, QUERIES)


def test_deep_copy_shares_no_array_and_shallow_copy_shares_all():
    model = get_case("plane")[0]
    assert not np.shares_memory(copy.deepcopy(model).labels_, model.labels_)
    assert copy.copy(model).get_stages() is model.get_stages()


def test_joblib_round_trip_with_memory_mapping(tmp_path):
    model, queries = get_case("idpca")
    joblib.dump(model, tmp_path / "model.joblib")
    assert_models_equal(joblib.load(tmp_path / "model.joblib", mmap_mode="c"), model, queries)
