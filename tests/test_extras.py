"""The error for a missing optional dependency."""

import sys

import pytest

from saddlecut.utils.extras import is_extra_installed, require_extra


def test_require_extra_names_feature_and_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert not is_extra_installed("dask")
    with pytest.raises(ImportError, match=r"^--workers needs the extra saddlecut\[dask\]\. .* pip install 'dask\["):
        require_extra("dask", "--workers")
