PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Release 1.0.0, which the benchmarks compare the working tree with.
RELEASE := 34026bd
# The tests start hundreds of Python processes, and each would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest test-all lint generate bench collector

demo: $(VENV)/.demo
	$(BIN)/otel-evidence demo

# The linters run beside the tests, since neither keeps every core busy.
test: $(VENV)/.dev
	@$(MAKE) --no-print-directory -j2 lint pytest

pytest: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not service"

test-all: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m service

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)/.dev
	$(BIN)/python -m semconv.generate
	$(BIN)/python -m reference.generate

collector:
	$(MAKE) -C collector build

bench: $(VENV)/.dev .cache/peers/.installed .cache/release/.installed
	@$(BIN)/python -m benchmarks

.cache/release/.installed:
	$(PYTHON) -m venv $(@D)
	git archive --output $(@D)/source.tar $(RELEASE)
	$(@D)/bin/pip install --quiet $(@D)/source.tar
	touch $@

.cache/peers/.installed: benchmarks/peers-requirements.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $< --editable .
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[mcp]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@
