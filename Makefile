PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test bench starter reference

setup: .venv/.installed

# torch goes first and alone: a looser range can fetch gigabytes of GPU libraries.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/siemguard demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed

starter: setup
	$(BIN)/python -m siemguard.lab.starter

reference: setup
	$(BIN)/python -m siemguard.lab.reference docs
