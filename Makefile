# Every target sets up what it needs, in .venv.
PYTHON ?= python3
WERROR ?= ON
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
INSTALL := $(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/dev \
	-Ccmake.define.CLIPFEED_WERROR=$(WERROR)
CXX_FILES = $(shell find csrc tests/native -name '*.cpp' -o -name '*.h')

.PHONY: build demo test lint format bench sanitize fuzz neon

build: .venv/ready
	$(INSTALL) --no-deps -e .

.venv/ready: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=23.1' scikit-build-core pybind11 cmake ninja
	$(INSTALL) -e '.[dev]'
	touch $@

demo: build
	$(BIN)/clipfeed bench

test: build
	$(BIN)/python -m pytest $(ARGS)

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python -m mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist.txt \
		clipfeed._native

format: build
	$(BIN)/python docs/tables.py
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix .

# ARGS="--videos FOLDER" measures real videos. torchcodec needs the system's FFmpeg.
bench: .venv/ready
	$(INSTALL) -e '.[peers]'
	$(BIN)/python -m pytest benchmarks --timeout=0 --benchmark-json=build/benchmarks.json $(ARGS)

sanitize fuzz neon: build
	$(MAKE) -C tests/native $@
