PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
LOWEST := .venv/lowest
# A quick part of every layer, and all of the tables, where kernevo leans most on other libraries.
QUICK_TESTS := tests/tables tests/kernels/test_definitions.py tests/model/test_file.py tests/svm/test_calibration.py \
	tests/estimators/test_given.py tests/estimators/test_scorers.py tests/estimators/test_text_encoders.py tests/comparison \
	tests/search/test_cluster_failures.py::test_a_death_mid_search_gives_the_local_model \
	tests/report/test_charts.py::test_dates_at_the_ends_of_the_calendar \
	tests/cli/test_commands.py::test_fit_predict_evaluate_inspect_export \
	tests/test_processes.py::test_blas_is_restored_after_overlapping_calls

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
	$(INSTALL) --editable '.[chem,onnx,text]' --group benchmarks
	for script in engine startup reading papers forecast panels planted planted_shares wide scale solvers medium strings quality readable equations amounts after_the_score serving; do $(BIN)/python benchmarks/$$script.py $(DATA) || exit; done

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

# Exactly these packages: one that is left over would hide an import that is no longer declared.
.venv/.development: pyproject.toml | $(BIN)/uv
	$(INSTALL) --exact uv --editable '.[onnx,dask,chem,text]' --group dev
	touch $@

$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	rm -rf $(LOWEST)
	$(BIN)/uv venv --quiet --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable '.[onnx,dask,chem,text]' --group test
	touch $@
