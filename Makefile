PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs benchmark install

demo: install
	$(BIN)/seedwise demo

# One thread a process, or the two contend. Sorting files by their number of tests would leave the
# slowest for last.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python tests/support/reference.py

benchmark: install
	$(BIN)/python benchmarks/run.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
