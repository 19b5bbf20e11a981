# Every target sets up .venv first, with nothing but Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
SCRATCH_DATABASE := RECALLD_DATA_DIR=.venv/data DATABASE_URL= RECALLD_OWNER_DATABASE_URL=
# Each process has an embedded Postgres of its own. An outside database can serve only one.
PROCESSES ?= $(if $(RECALLD_TEST_DATABASE_URL),0,logical)

.PHONY: run demo screenshots test browser check interop faults openapi format wheel constraints

run: .venv/.run ## Start the service. For options: make run ARGS="--port 8080"
	$(BIN)/recalld serve $(ARGS)

demo: .venv/.run ## Start the service with a tenant that has a year of made-up history
	$(BIN)/recalld serve --demo $(ARGS)

screenshots: .venv/.dev ## Take the guides' pictures again. It needs Chromium
	$(BIN)/python -m tests.console.screenshots $(ARGS)

test: .venv/.dev ## Run the tests. For some of them: make test ARGS="-k sync"
	$(BIN)/pytest -n $(PROCESSES) --ignore-glob='*/test_browser_*' $(ARGS)

browser: .venv/.dev ## Run the tests that drive the screens in Chromium
	$(BIN)/pytest -n $(PROCESSES) tests/console/test_browser_*.py $(ARGS)

check: .venv/.dev ## Lint, types, layers, missing migrations and the wheel's contents
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(SCRATCH_DATABASE) $(BIN)/python manage.py makemigrations --check --dry-run
	$(MAKE) wheel
	$(BIN)/python .ci/check_wheel.py dist/*.whl

interop: .venv/.dev ## Check the clients and the API against other people's tools. Needs Node.js.
	$(BIN)/pytest clients/interop $(ARGS)
	$(BIN)/python -m benchmarks.recording

faults: ARGS ?= --kills 3 --operations 200 --give-up 0
faults: .venv/.dev ## Kill the service's parts under load. In full: make faults ARGS=
	$(BIN)/python -m harness.faults $(ARGS)

openapi: .venv/.dev ## Rewrite clients/openapi.json and the Python client's types
	$(SCRATCH_DATABASE) $(BIN)/python -m clients.contract $(ARGS)

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel: .venv/.run ## Build dist/recalld-*.whl
	rm -rf dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

constraints: ## Pin the newest versions that pyproject.toml allows
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	{ echo '# The versions that are tested together. Written by `make constraints`.'; \
	  $(BIN)/pip freeze --exclude-editable; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "recalld needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing recalld's dependencies into .venv (a minute or so, once)..."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing recalld's dependencies and development tools into .venv..."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' --editable clients/python
	@touch $@ .venv/.run
