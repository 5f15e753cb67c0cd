PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALLED_DEV := $(VENV)/.installed-dev
AGENTS := $(VENV)/agents
OPENSEARCH := $(VENV)/opensearch
CONFORMANCE := $(VENV)/conformance
WITH_AGENTS := PATH="$(abspath $(AGENTS))/node_modules/.bin:$$PATH"
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-slow lint test-agents test-conformance test-team test-wheel
.PHONY: check-platforms test-oldest test-windows

demo: $(INSTALLED)
	@sh examples/demo.sh $(BIN)

test: $(INSTALLED_DEV)
	$(BIN)/python -m pytest -n 4 --dist loadfile

test-slow: $(INSTALLED_DEV)
	$(BIN)/python -m pytest -m slow -n 3 --dist loadfile

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

test-wheel: $(INSTALLED_DEV)
	sh .ci/wheel $(BIN)

check-platforms: $(INSTALLED_DEV)
	sh .ci/platforms $(BIN)

test-oldest: $(INSTALLED_DEV)
	sh .ci/oldest $(BIN)

# Needs micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
test-windows: $(INSTALLED_DEV)
	sh .ci/windows $(abspath $(BIN)) $(abspath $(VENV))/windows

# Needs npm. The agents talk only to a stand-in model on loopback.
test-agents: $(INSTALLED_DEV) $(AGENTS)/.installed
	$(WITH_AGENTS) $(BIN)/python -m pytest -m real_agent

# Needs Linux, micromamba and npm. The tests start and stop their own nodes, on loopback.
test-team: $(INSTALLED_DEV) $(AGENTS)/.installed $(OPENSEARCH)/.installed
	$(WITH_AGENTS) AGGREGATOR_TEST_OPENSEARCH="$(abspath $(OPENSEARCH))" \
		$(BIN)/python -m pytest -m team -n 2 --dist loadfile

# Needs npm, and Node 22 or later.
test-conformance: $(INSTALLED_DEV)
	npm install --silent --prefix $(CONFORMANCE) @modelcontextprotocol/conformance@0.1.16
	$(BIN)/python tests/conformance.py "$$(node -p process.execPath)" \
		$(abspath $(CONFORMANCE))/node_modules/.bin/conformance

$(AGENTS)/.installed: Makefile | $(BIN)/pip
	npm install --silent --prefix $(AGENTS) @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
	@touch $@

$(OPENSEARCH)/.installed: | $(BIN)/pip
	micromamba create --quiet --yes --root-prefix $(abspath $(VENV))/mamba \
		--prefix $(abspath $(OPENSEARCH)) --channel conda-forge opensearch=3.5.0
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'Python 3.11 or later is needed. Name one: make PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) -e .
	@touch $@

$(INSTALLED_DEV): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) -e '.[dev]'
	@touch $@ $(INSTALLED)
