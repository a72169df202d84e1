# array-record has no wheel for Python 3.15, and neither it nor JAX has one for Intel Macs.
SUITABLE := import platform, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) \
	or (sys.platform, platform.machine()) == ("darwin", "x86_64"))
NEEDED := sumlab needs Python 3.11 to 3.14, and on a Mac one that is built for Apple silicon.
# The first suitable Python on the PATH.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c '$(SUITABLE)' 2>/dev/null && echo $$python && break; done)
WORKDIR ?= runs
BIN := .venv/bin
PARITY := .venv-parity
PEERS := .venv-peers
OPENNMT := .venv-opennmt

.PHONY: setup demo test parity bench lint format wheel-test slurm-test constraints

setup: .venv/ready

.venv/ready: setup.py constraints.txt
	@"$(PYTHON)" -c '$(SUITABLE)' 2>/dev/null \
		|| { echo "$(NEEDED) Name it: make setup PYTHON=/path/to/python" >&2; exit 1; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		--compile-bytecode --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/sumlab run --study=compare --scale=demo --workdir="$(WORKDIR)"

test: setup
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# PyTorch comes through pip, since uv would pick its CUDA build. transformers needs a newer
# protobuf than the pinned one.
$(PARITY)/ready: Makefile setup.py constraints.txt | setup
	test -x $(PARITY)/bin/pip || $(BIN)/python -m venv $(PARITY)
	echo '*' > $(PARITY)/.gitignore
	$(PARITY)/bin/pip install --quiet --disable-pip-version-check \
		torch==2.13.0 transformers==5.27.1 bert-score==0.3.13 sentencepiece 'protobuf>=7.36'
	grep -v '^protobuf==' constraints.txt > $(PARITY)/constraints.txt
	$(BIN)/uv pip install --quiet --python $(PARITY)/bin/python \
		--constraint $(PARITY)/constraints.txt --editable . pytest
	@touch $@

parity: $(PARITY)/ready
	$(PARITY)/bin/pytest parity

$(PEERS)/ready: benchmarks/peers/requirements.txt | setup
	test -x $(PEERS)/bin/pip || $(BIN)/python -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# OpenNMT-py asks for a PyTorch older than 2.3. It comes without its dependencies, so that every
# peer runs on the same PyTorch.
$(OPENNMT)/ready: benchmarks/peers/requirements-opennmt.txt | setup
	test -x $(OPENNMT)/bin/pip || $(BIN)/python -m venv $(OPENNMT)
	$(OPENNMT)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	$(OPENNMT)/bin/pip install --quiet --disable-pip-version-check --no-deps OpenNMT-py==3.5.1
	@touch $@

# For some of it: make bench BENCH="--rows=bart --only=sumlab"
bench: setup $(PEERS)/ready $(OPENNMT)/ready
	$(BIN)/python -m benchmarks.speed $(BENCH)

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

# Starts a real Slurm, so it needs root and Debian's slurmctld, slurmd, munge and iproute2.
slurm-test: setup
	bash .ci/with-slurm $(BIN)/pytest tests/experiments/launch/real_slurm.py

# transformers takes part so that the pins suit the translate extra. PyTorch stays unpinned.
constraints: setup
	echo transformers | $(BIN)/uv pip compile --quiet setup.py - --extra dev --upgrade \
		--universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt
