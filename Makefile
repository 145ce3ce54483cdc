PYTHON ?= python3
BIN := .venv/bin
RELEASE := .venv-release/bin
COMPILE := $(RELEASE)/uv pip compile --quiet --universal --generate-hashes --no-header \
	--python-version 3.11 $(if $(UPGRADE),--upgrade)
CACHE := $(HOME)/.cache/armproxy
CLIENTS_DIR ?= $(CACHE)/clients
BICEP_TYPES ?= $(CLIENTS_DIR)/tools/libexec/bicep/Azure.Bicep.Types.Az.dll

.PHONY: install demo test test-clients test-schedules replay lint bench catalog lock dist

install: .venv/installed

.venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed: .venv/runnable
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv-release/installed:
	$(PYTHON) -m venv .venv-release
	$(RELEASE)/pip install --quiet cyclonedx-bom pipx uv
	touch $@

demo: .venv/runnable
	$(BIN)/armproxy demo

test: install
	$(BIN)/pytest -q -n 2 --ignore tests/clients

test-clients: install
	scripts/install-clients.sh
	scripts/loopback-only.sh $(BIN)/pytest -q -n 2 $(or $(ONLY),tests/clients)

test-schedules: install
	$(BIN)/python -m tests.differential $(or $(COUNT),10000)

replay: install
	$(BIN)/python -m tests.replay $(or $(RECORDINGS),../shared/recordings/scenarios.jsonl.gz)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	scripts/install-clients.sh
	scripts/install-peers.sh
	scripts/loopback-only.sh $(BIN)/python -m benchmarks $(ONLY)

catalog: install
	scripts/install-clients.sh
	$(BIN)/pip install --quiet dnfile==0.18.0
	rm -rf $(CACHE)/catalog/wheels
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --dest $(CACHE)/catalog/wheels \
		--requirement scripts/catalog/sdk-packages.txt
	$(BIN)/python -m scripts.catalog $(BICEP_TYPES) $(CACHE)/catalog/wheels

# Left alone, uv would give every platform the old cryptography that two of them need.
lock: .venv-release/installed
	echo "cryptography>=49; sys_platform == 'linux' or platform_machine == 'arm64' \
		or platform_machine == 'AMD64'" | \
		$(COMPILE) --constraints - --output-file requirements.txt pyproject.toml
	echo hatchling | $(COMPILE) --output-file requirements-build.txt -

dist: .venv-release/installed
	$(RELEASE)/uv build --quiet --wheel --require-hashes --build-constraints requirements-build.txt
	$(RELEASE)/cyclonedx-py requirements requirements.txt --pyproject pyproject.toml \
		--output-reproducible --output-file dist/armproxy.cdx.json
