PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode

.PHONY: demo test lint benchmarks

demo: .venv/.product
	$(BIN)/kernevo demo

test: .venv/.development
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.product
	$(INSTALL) --group benchmarks
	for script in engine startup papers scale quality; do $(BIN)/python benchmarks/$$script.py $(DATA) || exit; done

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[onnx,dask]' --group dev
	touch $@
