"""Save and pickle fitted models through one explicit schema; `docs/models.md` describes the format.

The other modules of this package are imported on first use, since the schema imports every stored class.
"""

from os import PathLike
from pathlib import Path
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted


class Saveable:
    """The base class of every estimator that has a record in `schema.ESTIMATORS`."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `saddlecut.load` opens, in this version and every later one.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced only after the new one is complete.
        """
        from saddlecut.persistence.archive import write_model

        check_is_fitted(self)
        write_model(self, Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        from saddlecut.persistence.estimator_state import get_class_reference

        return create_estimator, (get_class_reference(type(self)),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        from saddlecut.persistence.estimator_state import get_pickle_state

        return get_pickle_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from saddlecut.persistence.estimator_state import set_pickle_state

        set_pickle_state(self, state)

    def __copy__(self) -> Self:
        # Without this method, a shallow copy would convert the model to the schema and back.
        shallow_copy = object.__new__(type(self))
        vars(shallow_copy).update(vars(self))
        return shallow_copy


def create_estimator(class_reference: str | type) -> Any:
    """Return an empty instance of a subclass, or of the estimator with this name. Pickles refer to this function."""
    from saddlecut.persistence.schema import ESTIMATORS

    return object.__new__(ESTIMATORS[class_reference].cls if isinstance(class_reference, str) else class_reference)


def load(path: str | PathLike[str]) -> Any:
    """Open a model that `save` or `saddlecut cluster --save-model` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    model : estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import saddlecut
    >>> with TemporaryDirectory() as directory:
    ...     saddlecut.SaddleCut(2).fit([[0], [1], [2], [8], [9]]).save(f"{directory}/model.saddlecut")
    ...     saddlecut.load(f"{directory}/model.saddlecut").predict([[7.5]])
    array([1])
    """
    from saddlecut.persistence.archive import read_model

    return read_model(Path(path))
