PYTHON ?= python3
EXTRAS := dev
PIP_OPTIONS :=
BIN := .venv/bin
# One thread a process, or the two contend. The files keep the order that tests/conftest.py gives
# them, with the slowest first. Huge pages spare torch most of its page faults.
PYTEST := OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 \
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-ci test-slow lint docs benchmark harness install

demo: install
	$(BIN)/seedwise demo

test: install
	$(PYTEST) -m "not long and not slow"

test-long: install
	$(PYTEST) -m "long and not slow"

# Both of the above at once, so that they share their imports and fixtures.
test-ci: install
	$(PYTEST) -m "not slow" --durations=20

test-slow: harness
	SEEDWISE_TEST_COLD=1 $(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	PYTHONPATH=tests $(BIN)/python -m support.reference

benchmark: harness
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[benchmark]"
	$(BIN)/python benchmarks/run.py

# An oracle and a peer. Its scoring needs nothing more, and its own requirements clash with ours.
harness: install
	$(BIN)/pip install --quiet --no-deps lm-eval==0.4.13

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
