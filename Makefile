# The first Python 3.11 or newer on the PATH. To choose one: make setup PYTHON=/path/to/python
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
WORKDIR ?= runs
BIN := .venv/bin

.PHONY: setup demo test lint format wheel-test constraints

setup: .venv/ready

.venv/ready: setup.py constraints.txt
	@test -n "$(PYTHON)" || { echo "sumlab needs Python 3.11 or newer; none is on the PATH." >&2; exit 1; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/sumlab run --study=compare --scale=demo --workdir="$(WORKDIR)"

test: setup
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

wheel-test: setup
	bash .ci/wheel-test

constraints: setup
	$(BIN)/uv pip compile --quiet setup.py --extra dev --universal --python-version 3.11 --upgrade \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt
