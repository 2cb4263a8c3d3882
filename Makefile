PYTHON ?= python3
BIN := .venv/bin
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
PYTEST := pytest -q -n auto --maxprocesses 8 --dist worksteal
# Many tests start Python, which would otherwise parse all the libraries again each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-oldest test-newest lint

demo: .venv/.installed
	$(BIN)/starhull fit examples/ames.csv --target Sale_Price --log-target --report ames.html

test: .venv/.installed-dev
	$(BIN)/$(PYTEST)

# Each has its own environment, resolved anew from pyproject.toml, and its own compiled kernels.
test-oldest: INTERPRETER = $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: INTERPRETER = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-oldest test-newest: $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(INTERPRETER) build/$@
	$(BIN)/uv pip install -q --python build/$@ --resolution $(RESOLUTION) -e ".[dev]"
	NUMBA_CACHE_DIR="$(CURDIR)/build/$@-kernels" build/$@/bin/$(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check_exports.py

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q "uv>=0.8"

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python .venv -e ".[dev]"
	touch $@ .venv/.installed
