PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The files of tests that take seconds: no server, no browser, and little training.
QUICK := tests/corpora tests/counting tests/queries/test_groupings.py tests/training/test_model.py \
	tests/curriculum/test_curriculum_stages.py tests/curriculum/test_curriculum_task.py \
	tests/foreign/test_loss_files.py tests/flows/test_progress.py

.PHONY: install demo lint quick-tests check test docs bench

install: .venv/installed

demo: .venv/installed
	$(BIN)/gramgap run examples/demo.toml --seeds 3 --name demo-small

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/lint-imports --no-cache
	$(BIN)/pyright

quick-tests: .venv/installed-dev
	$(BIN)/pytest --quiet $(QUICK)

check: .venv/installed-dev
	$(MAKE) --jobs 2 --output-sync --no-print-directory lint quick-tests

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --max-worker-restart 0 --quiet

# The manual's tables of settings.
docs: .venv/installed
	$(BIN)/python docs/generate.py

# TEXT is JSON Lines with a `text` column; ONLY names some of the benchmarks.
bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py $(if $(TEXT),--text "$(TEXT)") $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
