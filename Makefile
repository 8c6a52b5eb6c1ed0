# The pinned Python if it is installed, or else the usual one. That is asked from outside this
# folder, where a version manager would insist on the pin.
WHERE := -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python$$(cat .python-version) $(WHERE) 2>/dev/null || (cd / && python3 $(WHERE)))
BIN := .venv/bin

.PHONY: demo test lint kafka benchmark
.DEFAULT_GOAL := demo

# The real worker on a built-in broker. It needs no Java and no Docker.
demo: .venv/.has-base
	$(BIN)/stream-nb demo

test: .venv/.has-dev
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Apache Kafka on 127.0.0.1:9092 until Ctrl-C. It needs Java 25 and Maven.
kafka: .venv/.has-base
	$(BIN)/python -m tests.broker

benchmark: .venv/.has-benchmark .venv/quix/.has-peers
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.has-dev .venv/.has-benchmark: .venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

# Quix Streams needs an older confluent-kafka than the worker does, so it lives apart.
.venv/quix/.has-peers: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check "quixstreams>=3.28" "river>=0.28"
	@touch $@
