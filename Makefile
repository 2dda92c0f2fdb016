# A thin cover over CMake, CTest and pytest that does its own set-up.
#
#   make         build build/bin/cameo
#   make demo    serve a small model and send it a request
#   make test    run every test
#   make lint    check format, lint and types
#   make bench   time cameo beside ONNX Runtime and OpenVINO; pass flags as ARGS="minilm --threads 1"
#   make test-device DEVICE=opencl   the long tests and benchmarks of a device; device-kit packs them for another machine

BUILD_PACKAGES := g++ cmake ninja-build ccache mold pkgconf \
  libfmt-dev libspdlog-dev libtbb-dev libhwy-dev libonnx-dev libprotobuf-dev protobuf-compiler \
  libgrpc++-dev protobuf-compiler-grpc libboost1.81-dev prometheus-cpp-dev libssl-dev zlib1g-dev \
  libre2-dev libturbojpeg0-dev libpng-dev libwebp-dev libexif-dev libstb-dev \
  rapidjson-dev libcli11-dev libzip-dev libgtest-dev libgmock-dev ocl-icd-opencl-dev libclblast-dev
PYTHON_PACKAGES := python3 python3-venv ca-certificates
TEST_PACKAGES := curl pocl-opencl-icd openssl prometheus
LINT_PACKAGES := git clang-format-16 clang-tidy-16
BENCH_PACKAGES := libgl1 libglib2.0-0

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cameo
TEST_VENV := $(CACHE)/test-venv
BENCH_VENV := $(CACHE)/bench-venv
DEVICE ?= cuda
JOBS ?= $(shell nproc)
BUILD := cmake --build --preset release --parallel $(JOBS)

# ONNX Runtime, the oracle of many tests, sends usage reports unless told not to.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: cameo configure demo test test-tools lint bench bench-tools device-folder device-kit test-device clean
.NOTPARALLEL:

cameo: configure
	$(BUILD) --target cameo plugins

configure:
	@scripts/install-packages $(BUILD_PACKAGES)
	@test -f build/build.ninja || cmake --preset release

demo: cameo
	@examples/digits/demo build/bin/cameo

test-tools:
	@scripts/install-packages $(PYTHON_PACKAGES) $(TEST_PACKAGES)
	@scripts/install-venv "$(TEST_VENV)" tests/requirements.txt

# Both suites run even if the first fails.
test: configure test-tools
	$(BUILD)
	ctest --preset release --parallel $(JOBS) --output-junit ctest.xml; ctest_status=$$?; \
	  "$(TEST_VENV)/bin/pytest" --junit-xml build/pytest.xml && exit $$ctest_status

lint: configure test-tools
	@scripts/install-packages $(LINT_PACKAGES)
	git ls-files -z '*.cc' '*.h' | xargs -0 clang-format-16 --dry-run --Werror
	"$(TEST_VENV)/bin/ruff" format --check
	"$(TEST_VENV)/bin/ruff" check
	"$(TEST_VENV)/bin/mypy"
	cmake --preset release -U CLANG_TIDY > /dev/null
	$(BUILD) --target tidy

bench-tools:
	@scripts/install-packages $(PYTHON_PACKAGES) $(BENCH_PACKAGES)
	@scripts/install-venv "$(BENCH_VENV)" bench/requirements.txt
	@"$(BENCH_VENV)/bin/pip" uninstall --quiet --quiet --yes openvino-telemetry

bench: cameo bench-tools
	"$(BENCH_VENV)/bin/python" bench/compare.py $(ARGS)

device-folder: configure bench-tools
	$(BUILD) --target cameo plugins engine_test run_cases
	PYTHONPATH=bench:tests/conformance "$(BENCH_VENV)/bin/python" tests/devices/make_kit.py $(DEVICE)

device-kit: device-folder
	tar -C build -czf build/cameo-kit-$(DEVICE).tar.gz cameo-kit-$(DEVICE)

test-device: device-folder
	build/cameo-kit-$(DEVICE)/bin/check-device $(DEVICE) $(BATCH)

clean:
	rm -rf build build-debug
