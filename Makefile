PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The tests start hundreds of processes, each of which would compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test check bench

## A whole pool on this machine. Options go in ARGS: make run ARGS="--port 9000 --slots 4"
run: .venv/.installed
	@exec $(BIN)/poolweb up $(ARGS)

## The same, with a simulated pool of 200 machines beside it.
demo: .venv/.installed
	@exec $(BIN)/poolweb up --demo $(ARGS)

## Three at a time even on two cores, since the tests of real processes often wait.
test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

check: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	POOLWEB_DATA_DIR=.venv/data $(BIN)/mypy
	$(BIN)/mypy --config-file= --strict --platform win32 --cache-dir .mypy_cache/win32 poolweb/agent
	$(BIN)/mypy --config-file= --strict --platform darwin --cache-dir .mypy_cache/darwin poolweb/agent
	$(BIN)/lint-imports
	POOLWEB_DATA_DIR=.venv/data $(BIN)/python manage.py makemigrations --check --dry-run

## All benchmarks, beside HTCondor where it is installed. Some of them: make bench ONLY="jobs pages"
ONLY ?= negotiator whole_cycles workbench jobs pages fleet transfer
bench: .venv/.installed-dev
	@missed=0; for name in $(ONLY); do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name $(ARGS) || missed=1; \
	done; exit $$missed

.venv/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "poolweb needs Python 3.11 or newer. Name one: make run PYTHON=python3.11"; exit 1; }
	@echo "Installing into .venv ..."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) --requirement requirements.txt
	@$(INSTALL) --no-deps --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt requirements-htcondor.txt
	@$(INSTALL) --requirement requirements-dev.txt
	@touch $@
