PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs integrations test-minimum

demo: .venv/demo
	$(BIN)/saddlecut demo

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/dev
	$(BIN)/mkdocs build --strict

# scanpy and BERTopic bring large trees with limits of their own, so they get their own environment.
integrations: .venv-integrations/integrations
	.venv-integrations/bin/pytest -m integrations tests/test_integrations.py tests/test_docs.py

# The lowest version that pyproject.toml allows of each dependency, with every extra that users can install.
test-minimum: .venv-minimum/minimum
	.venv-minimum/bin/pytest

%/bin/python:
	$(PYTHON) -m venv $*

.venv/demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[plot]'
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv-integrations/integrations: pyproject.toml | .venv-integrations/bin/python
	.venv-integrations/bin/pip install --quiet --editable '.[integrations]'
	touch $@

.venv-minimum/minimum: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution lowest-direct \
		--editable '.[anndata,dask,fcs,plot,text,torch]'
	$(@D)/bin/uv pip install --quiet --python $(@D) hypothesis openpyxl playwright pytest
	touch $@
