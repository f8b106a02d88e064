# The first that works. On 3.11, JAX cannot cache the native engine's programs.
PYTHON ?= $(shell for python in python3.13 python3.12 python3 python3.11; do \
	$$python -c 'import ensurepip, sys; assert sys.version_info >= (3, 11)' 2>/dev/null \
	&& echo $$python && break; done)
VENV ?= .venv
PINS ?= constraints.txt
BIN := $(VENV)/bin

# uv leaves bytecode to the first import, and a run starts several interpreters.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs benchmarks gpu-check

demo: $(VENV)/installed
	$(BIN)/surefoot train Go1Walk

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow and not gpu"

test-slow: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadgroup -m "slow and not gpu"

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-test $(VENV)/installed-docs
	$(BIN)/python -m scripts.generate_docs
	$(BIN)/zensical build --clean --strict

benchmarks: $(VENV)/installed-test
	$(BIN)/python -m benchmarks $(FLAGS)

gpu-check: $(VENV)/installed-test
	$(BIN)/python -m benchmarks.gpu.check $(FLAGS)

INSTALL := $(BIN)/uv pip install --quiet --python $(VENV) --constraint $(PINS) --editable

$(VENV)/installed: pyproject.toml $(PINS) | $(BIN)/uv
	$(INSTALL) .
	@touch $@

$(VENV)/installed-%: pyproject.toml $(PINS) | $(BIN)/uv
	$(INSTALL) '.[$*]'
	@touch $@

$(BIN)/uv:
	$(if $(PYTHON),,$(error Surefoot needs Python 3.11 or later, with venv. Name one: make PYTHON=...))
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(PINS) uv
