PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Without bytecode, every start of Hermes compiles it again.
INSTALL := "$(BIN)/uv" pip install --quiet --compile-bytecode --python "$(BIN)/python" -c constraints.txt
GET_UV := -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
PYTEST := "$(BIN)/pytest" -n 3 --dist loadfile
# Sets $venv to an environment that has this checkout and the Hermes of HERMES=<venv>, if that is given.
WITH_HERMES = $(if $(HERMES),venv=$$("$(BIN)/python" scripts/other_hermes.py "$(HERMES)") &&,venv= &&)

.PHONY: demo test scenarios quick lint bench chaos fleet dashboards docs recordings tools

demo: $(VENV)/.product  ## Run real Hermes against a scripted model and print the trace. HERMES=<venv> names another
ifdef HERMES
	@venv=$$("$(BIN)/python" scripts/other_hermes.py "$(HERMES)") && "$$venv/bin/hermes-trace" demo
else
	@"$(BIN)/hermes-trace" demo
endif

test: tools  ## Run every test, against real Hermes and real servers. HERMES=<venv> runs the slow ones on that Hermes
ifdef HERMES
	venv=$$("$(BIN)/python" scripts/other_hermes.py "$(HERMES)") && \
		$(ISOLATE) env SANDBOX_HERMES="$$venv" $(PYTEST) -m slow $(ARGS)
else
	$(ISOLATE) $(PYTEST) $(ARGS)
endif

scenarios: $(VENV)/.dev  ## Play every scenario on real Hermes, or on HERMES=<venv>, and check its trace
	$(WITH_HERMES) $(ISOLATE) env SANDBOX_HERMES="$$venv" PYTHONPATH=tests "$(BIN)/python" -m support.conformance $(ARGS)

quick: $(VENV)/.dev  ## Run the tests that start no process of Hermes and no server
	$(PYTEST) -m "not slow" $(ARGS)

lint: $(VENV)/.dev  ## Check style, types and layers
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	PYTHONPATH=observability:langfuse_plugin:nemo_relay:dashboards "$(BIN)/lint-imports"

bench: $(VENV)/.dev  ## Measure what the plugin costs the agent. HERMES=<venv> adds that Hermes as a second host
	"$(BIN)/python" scripts/install_tools.py peers
	$(WITH_HERMES) $(ISOLATE) env PYTHONPATH=tests "$(BIN)/python" -m benchmarks $${venv:+--hermes "$$venv"} $(ARGS)

chaos: $(VENV)/.dev  ## Kill processes and break destinations, then count what arrived
	cd tests && "$(BIN)/python" -m support.chaos $(ARGS)

fleet: $(VENV)/.dev  ## Send from twenty homes through real Collectors to real stores, with faults. Needs Go
	"$(BIN)/python" scripts/install_tools.py collector jaeger prometheus-3
	cd tests && "$(BIN)/python" -m fleet $(ARGS)

dashboards: $(VENV)/.dev  ## Draw the dashboards with Grafana's libraries into build/dashboards/, and check them. Needs Node.js
	"$(BIN)/python" scripts/install_tools.py prometheus chromium grafana
	"$(BIN)/python" -m hermes_observability.grafana.build
	$(ISOLATE) env PYTHONPATH=tests "$(BIN)/python" -m drawing $(ARGS)

docs: $(VENV)/.dev  ## Write the reference pages from the code
	"$(BIN)/python" scripts/reference.py

recordings: $(VENV)/.dev  ## Record Hermes's hook calls again
	cd tests && "$(BIN)/python" -m support.recordings $(ARGS)

tools: $(VENV)/.dev  ## Install the servers and environments that the tests use, under .tools/
	"$(BIN)/python" scripts/install_tools.py

# The plugin runs on 3.14, but Hermes's official package does not. There, uv finds or fetches an older Python for it.
$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"This needs Python 3.11 to 3.14. Name one, as in: make demo PYTHON=python3.13")'
ifeq ($(shell $(PYTHON) -c 'import sys; print(sys.version_info >= (3, 14))'),True)
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python $(GET_UV)
	.tools/uv/bin/uv venv --quiet --seed --clear --no-project --python '>=3.11,<3.14' "$(VENV)"
else
	$(PYTHON) -m venv "$(VENV)"
endif
	"$(BIN)/python" $(GET_UV)

$(VENV)/.product: pyproject.toml constraints.txt | $(VENV)/bin/uv
	$(INSTALL) hermes-agent -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt requirements-dev.txt | $(VENV)/bin/uv
	$(INSTALL) -r requirements-dev.txt -e .
	@touch $@ $(VENV)/.product
