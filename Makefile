# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
CXX_FILES = $(shell find csrc -name '*.cpp' -o -name '*.h')

.PHONY: build demo test lint format bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet scikit-build-core pybind11 cmake ninja
	$(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/dev -e '.[dev]'
	touch $@

build: .venv/ready
	$(BIN)/pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=build/dev \
		-Ccmake.define.CLIPFEED_WERROR=ON -e .

demo: build
	$(BIN)/clipfeed bench

test: build
	$(BIN)/python -m pytest $(ARGS)

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python -m mypy

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix .

bench: build
	$(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/dev -e '.[peers]'
	$(BIN)/python -m pytest benchmarks $(ARGS)
