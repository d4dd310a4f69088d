# Checks of the kernels that need another compiler, processor or sanitizer. Each builds under build/native.
ROOT := $(abspath ../..)
BUILD := $(ROOT)/build/native
PYTHON ?= $(ROOT)/.venv/bin/python
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SECONDS ?= 600
TARGETS ?= mp4 nal sound stored tar
# The tests' environment has CMake and Ninja.
export PATH := $(ROOT)/.venv/bin:$(PATH)

SANITIZERS := -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
FUZZ_LIMITS := -max_len=32768 -timeout=5 -rss_limit_mb=2048 -malloc_limit_mb=256
CONFIGURE = cmake -S . -B $(BUILD)/$@ -G Ninja --log-level=WARNING
COMPILE = cmake --build $(BUILD)/$@ --parallel $(JOBS)
TEST = ctest --test-dir $(BUILD)/$@ --parallel $(JOBS) --output-on-failure --no-tests=error

.PHONY: sanitize threads neon fuzz abi

# The releases in csrc/libav/abi.h. Only their headers are used.
abi: $(BUILD)/ffmpeg-8 $(BUILD)/ffmpeg-9
	set -e; for ffmpeg in $^; do \
		$(CXX) -std=c++20 -fsyntax-only -I$(ROOT)/csrc -isystem $$ffmpeg/include abi_check.cpp; \
	done

$(BUILD)/ffmpeg-%:
	micromamba create --quiet --yes --no-deps --prefix $@ --channel conda-forge ffmpeg=$*

sanitize: threads $(BUILD)/seeds/ready
	$(CONFIGURE) -DCMAKE_CXX_COMPILER=g++ -DCMAKE_CXX_FLAGS="$(SANITIZERS)" -DSEEDS=$(BUILD)/seeds
	$(COMPILE)
	$(TEST)

threads:
	$(CONFIGURE) -DCMAKE_CXX_COMPILER=g++ -DCMAKE_CXX_FLAGS="-g1 -fsanitize=thread"
	$(COMPILE)
	$(TEST)

neon:
	$(CONFIGURE) -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_EXE_LINKER_FLAGS=-static \
		-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
	$(COMPILE)
	$(TEST)

# One target after another, each for SECONDS. The corpus grows from run to run; a failing input lands beside it.
fuzz: $(BUILD)/seeds/ready
	$(CONFIGURE) -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="-O1 $(SANITIZERS)" -DLIBFUZZER=ON
	$(COMPILE) --target $(TARGETS:=_fuzz)
	set -e; for target in $(TARGETS); do \
		mkdir -p $(BUILD)/corpus/$$target; \
		$(BUILD)/$@/$${target}_fuzz $(FUZZ_LIMITS) -max_total_time=$(SECONDS) -print_final_stats=1 \
			-artifact_prefix=$(BUILD)/corpus/$$target- $(BUILD)/corpus/$$target $(BUILD)/seeds/$$target; \
	done

$(BUILD)/seeds/ready: $(wildcard fuzz/*.py) ../media.py ../sounds.py ../video/kinds.py ../video/boxes.py
	cd $(ROOT) && SVT_LOG=1 $(PYTHON) -m tests.native.fuzz.seeds $(@D)
	touch $@
