# Each target sets up what it needs in .venv; only Python 3.11 or later must be there.
PYTHON ?= python3
BIN := .venv/bin

export FLWR_TELEMETRY_ENABLED := 0
export FLWR_DISABLE_UPDATE_CHECK := 1
export RAY_USAGE_STATS_ENABLED := 0
# The tests start many interpreters, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-arm lint bench clean
.PRECIOUS: .venv/with-%

demo: .venv/with-nothing
	$(BIN)/fedgrav demo

# Many tests wait for other processes, so there are more workers than a small machine has cores.
test: .venv/with-test
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

test-slow: .venv/with-test
	$(BIN)/pytest -m slow

test-arm: .venv/with-test .venv/arm64/python
	$(BIN)/pytest -m slow -s tests/arm

lint: .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks "$(DATA)" $(PARTS)

clean:
	find fedgrav -name __pycache__ -prune -exec rm -r {} +

.venv/arm64/python: pyproject.toml | $(BIN)/uv
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/arm/make_python.sh $(@D)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedgrav needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/with-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".$(if $(filter nothing,$*),,[$*])"
	@touch $@
