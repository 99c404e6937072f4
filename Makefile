PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.servers/bin

.PHONY: install demo up test lint lock

install: .venv/installed

demo: install
	$(BIN)/evitrail ingest examples/handbook
	$(BIN)/evitrail ask "How do returns work?" --budget 400

up: install
	$(BIN)/evitrail up

test: lint
	scripts/install-test-servers.sh
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins every dependency, for every platform. torch is held at the release that the tests ran on.
lock: .venv/installed-for-tests
	echo "torch==2.13.0" | $(BIN)/uv pip compile pyproject.toml --quiet --extra test --constraint - \
		--universal --python-version 3.11 --no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Evitrail needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test]'
	@touch $@ .venv/installed
