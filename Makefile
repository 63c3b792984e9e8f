PYTHON ?= python$(shell cat .python-version)
JOBS ?= 2
BIN := .venv/bin

.PHONY: demo test lint docs installed

demo: .venv/.base
	$(BIN)/ivkit run demo

# The tests of one file share their trained models, so each file stays on one worker.
test: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile

lint: .venv/.gpu .venv/.lint installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

docs: .venv/.docs installed
	$(BIN)/mkdocs build --strict

# The folders install as `ivkit.*`. Tools that read the source find them under that name only in an installed copy.
installed: | $(BIN)/python
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/installed .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
