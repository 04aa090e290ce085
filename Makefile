PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 3 --dist worksteal

.PHONY: demo test test-ray lint docs bench

demo: .venv/all
	@rm -f build/demo.db && mkdir -p build
	@PATH="$(CURDIR)/$(BIN):$$PATH" RQ_DB=build/demo.db sh examples/tour.sh

test: .venv/dev .venv/trl
	$(PYTEST) -m 'not ray'
	$(PYTEST) --folders

test-ray: .venv/dev
	$(BIN)/pytest -q -m ray

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/dev
	$(BIN)/python docs/generate.py

bench: .venv/bench
	$(BIN)/python bench/compare.py $(DUMPS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Only for its chat templates, so without PyTorch
.venv/trl: | $(BIN)/python
	$(BIN)/python -m pip install -q --no-deps 'trl==1.20.*'
	@touch $@

# Installs the extra of that name
.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	@touch $@
