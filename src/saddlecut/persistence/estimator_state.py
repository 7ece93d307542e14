"""Convert between an estimator and its stored record, for model files and for pickles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saddlecut.persistence.codec import Encoder, InvalidModelError, StoredRecord, decode, require
from saddlecut.persistence.fields import Record, Scope
from saddlecut.persistence.migration import migrate_model
from saddlecut.persistence.schema import ESTIMATORS, FORMAT, NON_ZERO_SIZES
from saddlecut.utils.version import __version__

# scikit-learn's metadata routing and callbacks describe a pipeline, not the model.
_PIPELINE_ATTRIBUTES = ("_metadata_request", "_skl_callbacks", "_parent_callback_ctx")
# The entry of a pickle's state that holds the fitted attributes.
_PICKLE_KEY = "_saddlecut_model"


class NewerFormatError(ValueError):
    """The model was written in a format that this version cannot read."""


def dump_estimator(estimator: Any) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Return the JSON document and the arrays of a model file."""
    record = _find_record(type(estimator))
    require(record is not None and record.cls is type(estimator), f"{type(estimator).__qualname__} is a subclass")
    assert record is not None
    parameters = {name: _convert_parameter(value) for name, value in estimator.get_params(deep=False).items()}
    excluded_names = {*parameters, *record.attribute_names.values(), *_PIPELINE_ATTRIBUTES}
    attributes = {name: value for name, value in vars(estimator).items() if name not in excluded_names}
    if "device" in parameters:  # it may be a torch.device
        parameters["device"] = str(parameters["device"])
    return _dump_document(record, vars(estimator), {"parameters": parameters, "attributes": attributes})


def load_estimator(document: Any, arrays: list[np.ndarray]) -> Any:
    """Return the estimator of a JSON document and its arrays, in any format up to the current one."""
    check_format(document)
    stored = migrate_model(decode(document.get("model"), arrays), document["format"])
    require(isinstance(stored, StoredRecord) and stored.name in ESTIMATORS, "the model is not an estimator")
    record = ESTIMATORS[stored.name]
    fields = dict(stored.fields)
    parameters = fields.pop("parameters", {})
    attributes = fields.pop("attributes", {})
    defaults = record.cls().get_params(deep=False)  # for the parameters that were added after the model was saved
    require(isinstance(parameters, dict) and parameters.keys() <= defaults.keys(), "the parameters are invalid")
    require(isinstance(attributes, dict) and all(isinstance(name, str) for name in attributes), "invalid attributes")
    require(attributes.keys().isdisjoint(record.attribute_names.values()), "an attribute replaces a field")
    estimator = _load_fields(record, fields)
    vars(estimator).update(attributes | defaults | parameters)
    return estimator


def check_format(document: Any) -> None:
    """Raise unless this version reads the format of `document`."""
    require(isinstance(document, dict) and isinstance(document.get("format"), int), "the format number is missing")
    require(document["format"] >= 1, "the format number is invalid")
    if document["format"] > FORMAT:
        raise NewerFormatError(
            f"has format {document['format']}, from saddlecut {document.get('written_by')}, but saddlecut "
            f"{__version__} reads formats up to {FORMAT}. Upgrade saddlecut."
        )


def get_class_reference(cls: type) -> str | type:
    """Return the stored name of one of the library's estimators, which survives a move of the class, or else `cls`."""
    record = _find_record(cls)
    return record.name if record is not None and record.cls is cls else cls


def get_pickle_state(estimator: Any) -> dict[str, Any]:
    """Return the attributes of `estimator`, with the fitted ones replaced by one entry in the model format.

    Parameters and other attributes are pickled as usual. So is an estimator that does not match the schema, such as
    one that is not fitted, or a subclass with its own `fit`.
    """
    state = dict(vars(estimator))
    record = _find_record(type(estimator))
    if record is None:
        return state
    try:
        fitted_state = _dump_document(record, state, {})
    except InvalidModelError:
        return state
    for name in record.attribute_names.values():
        state.pop(name, None)
    return state | {_PICKLE_KEY: fitted_state}


def set_pickle_state(estimator: Any, state: dict[str, Any]) -> None:
    """Restore the result of `get_pickle_state`."""
    attributes = dict(state)
    if _PICKLE_KEY in attributes:
        document, arrays = attributes.pop(_PICKLE_KEY)
        try:
            loaded = load_estimator(document, arrays)
        except NewerFormatError as error:
            raise ValueError(f"The pickled model {error}") from None
        vars(estimator).update(vars(loaded))
    vars(estimator).update(attributes)


def _convert_parameter(value: Any) -> Any:
    """Return an array for a `range` or a pandas Series, which the estimators read as one. Return others unchanged."""
    is_array_like = isinstance(value, range) or (hasattr(value, "__array__") and not np.isscalar(value))
    return np.asarray(value) if is_array_like else value


def _find_record(cls: type) -> Record | None:
    """Return the record of the library's estimator from which `cls` derives."""
    for base in cls.__mro__:
        record = ESTIMATORS.get(base.__name__)
        if record is not None and record.cls is base:
            return record
    return None


def _dump_document(
    record: Record, attributes: Mapping[str, Any], other_fields: dict[str, Any]
) -> tuple[dict[str, Any], list[np.ndarray]]:
    fields = record.dump_fields(attributes)
    _load_fields(record, fields)  # nothing is written that could not be loaded
    encoder = Encoder()
    model = encoder.encode(StoredRecord(record.name, other_fields | fields))
    document = {"format": FORMAT, "written_by": __version__, "arrays": len(encoder.arrays), "model": model}
    return document, encoder.arrays


def _load_fields(record: Record, fields: dict[str, Any]) -> Any:
    scope = Scope(record.name)
    estimator = record.load(fields, scope)
    for name in NON_ZERO_SIZES:
        scope.require(scope.sizes.get(name, 1) > 0, f"has {name} = 0")
    scope.run_checks()
    return estimator
