# Every target sets up what it needs in .venv, at the versions in requirements-dev.txt.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal

.PHONY: demo test test-slow lint bench

demo: .venv/.base
	$(BIN)/dpanc demo

test: .venv/.dev
	$(PYTEST)

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks --large

.venv/.base: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint requirements-dev.txt --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --requirement requirements-dev.txt
	touch $@
