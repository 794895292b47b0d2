# A thin front for the CMake presets. Each target first installs what it lacks.
MODEL ?= hf:HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT ?= Why is the sky blue?
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
PACKAGES ?= deb tarball wheel

# Both reach the command through the environment, so that neither make nor the shell expands them.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT
MAKEOVERRIDES :=

export PATH := $(PATH):$(CURDIR)/.cuda/nvidia/cu13/bin
JOBS ?= $(shell nproc)

.PHONY: all run library install package-tools package check-packages
.PHONY: dev test-build test sanitize-build sanitize fuzz tsan arm lint format clean
.NOTPARALLEL:

all:
	@tools/setup.sh build
	@cmake --preset release --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build --target ridge -j $(JOBS) >&2

run: all
	@build/ridge run "$$MODEL" $${PROMPT:+"--prompt=$$PROMPT"}

library: all
	@cmake --build build --target ridge_shared ridge_python -j $(JOBS) >&2

install: library
	for part in command library; do cmake --install build --strip --prefix "$(PREFIX)" --component $$part || exit; done

# Before the build, which has kernels only if it finds the CUDA compiler.
package-tools:
	@tools/setup.sh package

package: package-tools library
	tools/packaging/build.sh $(PACKAGES)

check-packages: package
	@tools/setup.sh check-packages
	tools/packaging/check.sh

# `make` and `make test` keep the folder's kind of build, so that neither compiles the other's work again.
dev: UNITY = -DRIDGE_UNITY=OFF
dev test-build:
	@tools/setup.sh test
	cmake --preset dev --log-level=WARNING $(UNITY) $(CMAKE_FLAGS) >/dev/null
	cmake --build build -j $(JOBS)

test: test-build
	ctest --test-dir build --output-on-failure --no-tests=error -j $(JOBS)
	.venv/bin/pytest

# Sanitizers see nothing inside a CUDA kernel, so this build spares nvcc, and makes only the test programs and the
# fuzzers. A folder that another compiler configured would lose its options without --fresh.
sanitize-build:
	@tools/setup.sh sanitize
	cmake --fresh --preset sanitize --log-level=WARNING -DRIDGE_CUDA=OFF $(CMAKE_FLAGS) >/dev/null
	ninja -C build-sanitize -j $(JOBS) ridge_fuzz \
	  $$(ninja -C build-sanitize -t targets all | sed -n 's/^\([a-z0-9_]*_test\): .*/\1/p')

sanitize: sanitize-build
	ctest --test-dir build-sanitize --output-on-failure --no-tests=error -E '_symbols$$' -j $(JOBS)

# A second or two for each parser, from a fixed seed. SECONDS=600 gives each that long, and keeps what it finds.
fuzz: sanitize-build
	python3 tests/fuzz/run.py --jobs $(JOBS) $(if $(SECONDS),--seconds $(SECONDS) --seed 0 --corpus build-sanitize/corpus) $(TARGETS)

# A race makes the server exit with status 66, which fails the test.
tsan:
	@tools/setup.sh test
	cmake --preset tsan --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	ninja -C build-tsan -j $(JOBS) small_server
	RIDGE_EXECUTABLE=build-tsan/small_server .venv/bin/pytest -s tests/cli/test_soak.py -k under_load

# The Arm kernels, compiled for aarch64 and run under qemu-user.
arm:
	@tools/setup.sh arm
	cmake -S tests/backends/arm -B build-arm -G Ninja --toolchain $(CURDIR)/cmake/aarch64.cmake $(CMAKE_FLAGS) >/dev/null
	ninja -C build-arm -j $(JOBS) check_set
	ctest --test-dir build-arm --output-on-failure --no-tests=error -j $(JOBS)

lint: test-build
	@tools/setup.sh lint
	@tools/lint/run.sh

format:
	@tools/setup.sh lint
	@tools/lint/run.sh fix

clean:
	rm -rf build build-sanitize build-tsan build-arm dist
