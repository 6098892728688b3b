PYTHON ?= python3
BIN := .venv/bin
# Compiling only what is imported is quicker, provided that Python may keep it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -e ".[dev]"
	touch $@

demo: install
	$(BIN)/crackgeo demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
