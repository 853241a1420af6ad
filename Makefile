PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
LOWEST := .venv/lowest
# From every layer, and above all where kernevo leans on another library. They take two minutes, compiling included.
QUICK_TESTS := tests/kernels/test_definitions.py tests/tables tests/model tests/svm/test_calibration.py \
	tests/search/test_cluster_failures.py tests/report/test_charts.py tests/estimators/test_given.py \
	tests/comparison tests/cli/test_commands.py tests/test_processes.py

.PHONY: demo test test-lowest lint benchmarks

demo: .venv/.product
	$(BIN)/kernevo demo

test: .venv/.development
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

test-lowest: $(LOWEST)/.installed
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/pytest --numprocesses auto --maxprocesses 4 $(QUICK_TESTS)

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

$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	rm -rf $(LOWEST)
	$(BIN)/uv venv --quiet --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable '.[onnx,dask]' --group test
	touch $@
