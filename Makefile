# Every target sets up what it needs, in .venv. The file .venv/has-EXTRA marks an extra as installed.
# PYTHON picks the interpreter, and WERROR=OFF lets the build go on past a compiler's warnings.
PYTHON ?= python3
WERROR ?= ON
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
INSTALL := $(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/dev \
	-Ccmake.define.CLIPFEED_WERROR=$(WERROR)
CXX_FILES = $(shell find csrc tests/native -name '*.cpp' -o -name '*.h')

.PHONY: build demo test test-slow lint format docs bench gpu sanitize fuzz neon abi

build: .venv/ready
	$(INSTALL) --no-deps -e .

.venv/ready: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=23.1' scikit-build-core pybind11 cmake ninja
	$(INSTALL) -e .
	touch $@

.venv/has-%: .venv/ready
	$(INSTALL) -e '.[$*]'
	touch $@

demo: build
	$(BIN)/clipfeed bench

# torch's idle threads would spin on the cores that the other tests need.
test: .venv/has-dev build
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -m 'not slow' --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

# The tests that start a training framework or a Ray cluster.
test-slow: .venv/has-dev build
	$(BIN)/python -m pytest -m slow $(ARGS)

lint: .venv/has-dev build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python -m mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist.txt \
		clipfeed._native

format: .venv/has-dev build
	$(BIN)/python docs/write_reference.py
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix .

docs: .venv/has-docs build
	$(BIN)/mkdocs build --strict

# ARGS="--videos FOLDER" measures real videos. torchcodec needs the system's FFmpeg.
bench: .venv/has-dev .venv/has-peers build
	$(BIN)/python -m pytest benchmarks --timeout=0 --benchmark-json=build/benchmarks.json $(ARGS)

# Fails without a GPU. The benchmark takes in torchcodec and PyNvVideoCodec where they are installed.
gpu: .venv/has-dev build
	$(BIN)/python -m pytest -m gpu --require-gpu
	$(BIN)/python -m pytest benchmarks/test_gpu.py --require-gpu --timeout=0 $(ARGS)

sanitize fuzz neon abi: .venv/has-dev build
	$(MAKE) -C tests/native $@
