PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo docs test lint bench

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/driftgate demo

docs: $(READY)
	$(BIN)/python tests/test_cli_reference.py

test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet decguard==0.1.1
	touch $@

bench: $(READY) .venv-peers/.ready
	$(BIN)/python benchmarks/compare.py --peers .venv-peers $(ROWS)
