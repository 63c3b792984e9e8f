PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.base
	$(BIN)/ivkit run demo

test: .venv/.test
	$(BIN)/pytest

# Recipes and benchmarks import `ivkit.*`, which a type checker finds only in an installed wheel.
lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/installed .
	$(BIN)/pyright --pythonpath $(BIN)/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
