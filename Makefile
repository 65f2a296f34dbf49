PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Without bytecode, every start of Hermes compiles it again.
INSTALL := "$(BIN)/uv" pip install --quiet --compile-bytecode --python "$(BIN)/python" -c constraints.txt
PYTEST := "$(BIN)/pytest" -n 3 --dist loadfile

.PHONY: demo test quick lint bench chaos docs recordings tools

demo: $(VENV)/.product  ## Run real Hermes against a scripted model and print the trace
	@"$(BIN)/hermes-trace" demo

test: tools  ## Run every test, against real Hermes and real servers. HERMES=<venv> runs the slow ones on that Hermes
ifdef HERMES
	venv=$$("$(BIN)/python" scripts/other_hermes.py "$(HERMES)") && \
		$(ISOLATE) env SANDBOX_HERMES="$$venv" $(PYTEST) -m slow $(ARGS)
else
	$(ISOLATE) $(PYTEST) $(ARGS)
endif

quick: $(VENV)/.dev  ## Run the tests that start no process of Hermes and no server
	$(PYTEST) -m "not slow" $(ARGS)

lint: $(VENV)/.dev  ## Check style, types and layers
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	PYTHONPATH=observability:langfuse_plugin:nemo_relay:dashboards "$(BIN)/lint-imports"

bench: $(VENV)/.dev  ## Measure what the plugin costs the agent
	"$(BIN)/python" scripts/install_tools.py peers
	PYTHONPATH=tests "$(BIN)/python" -m benchmarks $(ARGS)

chaos: $(VENV)/.dev  ## Kill processes and break destinations, then count what arrived
	cd tests && "$(BIN)/python" -m support.chaos $(ARGS)

docs: $(VENV)/.dev  ## Write the reference pages from the code
	"$(BIN)/python" scripts/reference.py

recordings: $(VENV)/.dev  ## Record Hermes's hook calls again
	cd tests && "$(BIN)/python" -m support.recordings $(ARGS)

tools: $(VENV)/.dev  ## Install the servers and environments that the tests use, under .tools/
	"$(BIN)/python" scripts/install_tools.py

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else \
		"Hermes needs Python 3.11 to 3.13. Name one, as in: make demo PYTHON=python3.13")'
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

$(VENV)/.product: pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(INSTALL) hermes-agent -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt requirements-dev.txt | $(VENV)/bin/uv
	$(INSTALL) -r requirements-dev.txt -e .
	@touch $@ $(VENV)/.product
