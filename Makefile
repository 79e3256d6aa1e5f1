PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The tests start a hundred processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

# Otherwise `make test PYTHON=...` would quietly test the Python that .venv was made with.
ifeq ($(origin PYTHON), command line)
ifneq ($(wildcard $(BIN)/python),)
ifneq ($(shell $(PYTHON) -V), $(shell $(BIN)/python -V))
$(error .venv has another Python than $(PYTHON). Remove .venv first, or use a second checkout)
endif
endif
endif

.PHONY: install demo test test-slow lint bench soak local-judge

install: .venv/installed
	@sh scripts/install-redis.sh

demo: install
	$(BIN)/pairwise demo

# The tests mostly wait for real processes, so more of them run at once than there are cores.
test: install .venv/installed-dev
	$(BIN)/python -m pytest -q -n 4 --dist loadfile --no-loadscope-reorder -m 'not slow' $(ARGS)

test-slow: install .venv/installed-dev
	$(BIN)/python -m pytest -q -n 4 -m slow $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv/installed-dev .venv/inspect/installed
	$(BIN)/python -m benchmarks $(ARGS)

soak: install .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

local-judge: install
	sh scripts/local-judge.sh $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv || { rm -rf .venv; echo "On Debian and Ubuntu, first install the package python3-venv." >&2; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# AG2 imports the Anthropic SDK in every process if it finds it, so it lies aside, for the tests that need it.
# So do the frameworks of examples/frameworks.py, which would add their plugins to pytest.
.venv/installed-dev: .venv/installed tests/frameworks.txt
	$(PIP) --editable '.[dev]'
	$(PIP) --upgrade --no-deps --target .venv/anthropic anthropic docstring-parser
	$(PIP) --upgrade --no-deps --target .venv/frameworks --requirement tests/frameworks.txt
	@touch $@

.venv/inspect/installed: | $(BIN)/python
	$(BIN)/python -m venv .venv/inspect
	.venv/inspect/bin/python -m pip install --quiet --disable-pip-version-check inspect-ai openai
	@touch $@
