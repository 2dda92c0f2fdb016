# A thin cover over CMake, CTest and pytest that does its own set-up.
#
#   make         build build/bin/cameo
#   make demo    serve a small model and send it a request
#   make test    run every test
#   make lint    check format, lint and types
#   make bench   time cameo beside ONNX Runtime and OpenVINO; pass flags as ARGS="minilm --threads 1"
#   make bench-served   likewise, with cameo as a server
#   make bench-generation ARGS=FOLDER   time a language model, beside onnxruntime-genai or another server
#   make bench-python   time the Python package beside ONNX Runtime's
#   make bench-speech   time whisper-tiny beside faster-whisper
#   make bench-kernels  time single kernels, with Google Benchmark
#   make bench-tokenizer   time the tokenizer beside Hugging Face's
#   make packages       .deb files and a tarball, in build/packages
#   make wheel          the Python package with all that it needs, in build/packages; PYTHON= chooses the interpreter
#   make cuda-layer     what deploy/Dockerfile.cuda adds to the image
#   make test-deploy    the slow tests of those, the image and the chart; needs root, helm, kube-apiserver and etcd
#   make test-wheel     the slow tests of the wheel in a clean root, of pip's build, and of libraries that use it; needs root
#   make test-oracles   real models against the libraries that they come from; downloads 4 GB
#   make test-arm       the engine's tests on aarch64, under QEMU
#   make test-sanitized the tests under AddressSanitizer and UBSan
#   make test-threads   a busy server under ThreadSanitizer; test-races is the quick part
#   make soak           overload a server with tensors for 20 minutes and with chats for 5, or each for ARGS seconds
#   make fuzz ARGS=900  fuzz each reader for that many seconds
#   make test-device DEVICE=opencl   the long tests and benchmarks of a device; device-kit packs them for another machine

# cmake/pip.cmake reads this first list too.
REQUIRED_PACKAGES := g++ pkgconf \
  libfmt-dev libspdlog-dev libtbb-dev libhwy-dev libonnx-dev libprotobuf-dev protobuf-compiler \
  libgrpc++-dev protobuf-compiler-grpc libboost1.81-dev prometheus-cpp-dev libssl-dev zlib1g-dev \
  libre2-dev libjpeg-dev libpng-dev libwebp-dev libexif-dev libonig-dev libutf8proc-dev libcurl4-openssl-dev \
  rapidjson-dev libcsv-dev libcli11-dev libzip-dev libsndfile1-dev libmpg123-dev libsoxr-dev libvorbis-dev
BUILD_PACKAGES := $(REQUIRED_PACKAGES) cmake ninja-build ccache mold libgtest-dev libgmock-dev libbenchmark-dev \
  ocl-icd-opencl-dev
PYTHON_PACKAGES := python3 python3-dev python3-venv ca-certificates
TEST_PACKAGES := curl haproxy pocl-opencl-icd openssl prometheus
# From version 22, clang-tidy skips the system's headers, which were most of its time.
LINT_PACKAGES := git clang-format-16 clang-tidy-22
SANITIZER_PACKAGES := clang-22 libclang-rt-22-dev llvm-22
ARM_LIBRARIES := libfmt-dev libtbb-dev libhwy-dev libprotobuf-dev libre2-dev libjpeg-dev libpng-dev libwebp-dev \
  libboost1.81-dev libgtest-dev
BENCH_PACKAGES := libgl1 libglib2.0-0 espeak-ng pocketsphinx-testdata

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cameo
TEST_VENV := $(CACHE)/test-venv
BENCH_VENV := $(CACHE)/bench-venv
PYTHON ?= python3
WHEEL_VENV = $(CACHE)/wheel-venv-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
DEVICE ?= cuda
JOBS ?= $(shell nproc)
BUILD := cmake --build --preset release --parallel $(JOBS)

# ONNX Runtime, the oracle of many tests, sends usage reports unless told not to.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: cameo build-tools configure demo test test-tools lint bench bench-served bench-generation bench-speech bench-kernels bench-tokenizer bench-tools
.PHONY: packages cuda-layer test-deploy test-oracles test-arm sanitized test-sanitized test-threads test-races
.PHONY: configure-python python-package wheel test-wheel bench-python
.PHONY: soak fuzz device-folder device-kit test-device clean
.NOTPARALLEL:

cameo: configure
	$(BUILD) --target cameo plugins

build-tools:
	@scripts/install-packages $(BUILD_PACKAGES)

configure: build-tools
	@test -f build/build.ninja || cmake --preset release

demo: cameo
	@examples/digits/demo build/bin/cameo

test-tools:
	@scripts/install-packages $(PYTHON_PACKAGES) $(TEST_PACKAGES)
	@scripts/install-venv "$(TEST_VENV)" tests/requirements.txt

# The package in build/python is for the tests' Python, which has what builds it.
configure-python: configure test-tools
	@cmake --preset release -DCAMEO_PYTHON=ON -DPython_EXECUTABLE="$(TEST_VENV)/bin/python" > /dev/null

python-package: configure-python
	$(BUILD) --target cameo plugins cameo_python

# Each suite mostly keeps one core busy, so they run side by side.
test: configure-python
	$(BUILD)
	ctest --preset release --output-junit ctest.xml > build/ctest.log 2>&1 & \
	  "$(TEST_VENV)/bin/pytest" --junit-xml build/pytest.xml; status=$$?; \
	  wait $$! || status=1; cat build/ctest.log; exit $$status

lint: configure-python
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

bench-served: cameo bench-tools
	"$(BENCH_VENV)/bin/python" bench/served.py $(ARGS)

bench-generation: cameo bench-tools
	"$(BENCH_VENV)/bin/python" bench/generation.py $(ARGS)

bench-python: python-package bench-tools
	PYTHONPATH=build/python "$(BENCH_VENV)/bin/python" bench/from_python.py $(ARGS)

bench-speech: cameo bench-tools
	"$(BENCH_VENV)/bin/python" tests/tasks/speech_oracles.py
	"$(BENCH_VENV)/bin/python" bench/speech.py $(ARGS)

bench-kernels: configure
	$(BUILD) --target bench_kernels
	build/bin/bench_kernels $(ARGS)

bench-tokenizer: configure bench-tools
	$(BUILD) --target bench_tokenize
	"$(BENCH_VENV)/bin/python" bench/tokenizer_speed.py

packages: cameo
	@scripts/install-packages dpkg-dev file
	cpack --config build/CPackConfig.cmake

wheel: build-tools
	@scripts/install-packages $(PYTHON_PACKAGES)
	@test -d "$(WHEEL_VENV)" || $(PYTHON) -m venv "$(WHEEL_VENV)"
	@scripts/install-venv "$(WHEEL_VENV)" clients/python/requirements.txt
	PATH="$(WHEEL_VENV)/bin:$$PATH" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) python clients/python/make_wheel.py build/packages

cuda-layer: cameo
	@test -f build/lib/cameo/plugins/cuda.so || { echo "This build found no CUDA toolkit." >&2; exit 1; }
	cmake --install build --prefix build/cuda-layer --strip --component cuda
	cmake --install build --prefix build/cuda-layer --component cuda_bundled

test-deploy: packages test-tools
	@scripts/install-packages debootstrap buildah
	"$(TEST_VENV)/bin/pytest" -s tests/deploy/slow_*.py

test-wheel: wheel test-tools bench-tools
	@scripts/install-packages debootstrap git
	"$(TEST_VENV)/bin/pytest" -s tests/python/slow_*.py

test-oracles: cameo test-tools bench-tools
	$(BUILD) --target tokenize
	"$(BENCH_VENV)/bin/python" tests/tasks/oracles.py
	"$(BENCH_VENV)/bin/python" tests/tasks/generation_oracles.py
	"$(BENCH_VENV)/bin/python" tests/tasks/speech_oracles.py
	"$(BENCH_VENV)/bin/python" tests/tasks/photo_oracles.py
	"$(TEST_VENV)/bin/pytest" tests/e2e/server/slow_speech.py tests/e2e/server/slow_photos.py
	"$(TEST_VENV)/bin/pytest" tests/e2e/server/slow_oracles.py tests/e2e/server/slow_generation.py

test-arm: build-tools
	@scripts/install-packages g++-aarch64-linux-gnu qemu-user $(ARM_LIBRARIES:=:arm64)
	cmake --preset arm
	cmake --build --preset arm --parallel $(JOBS)
	ctest --preset arm --parallel $(JOBS)

sanitized: build-tools test-tools
	@scripts/install-packages $(SANITIZER_PACKAGES)
	cmake --preset sanitize
	cmake --build --preset sanitize --parallel $(JOBS)

test-sanitized: sanitized
	ctest --preset sanitize --parallel $(JOBS)
	CAMEO=build-sanitize/bin/cameo "$(TEST_VENV)/bin/pytest" tests/conformance tests/random_graphs tests/fuzz tests/tasks

test-threads: build-tools test-tools
	@scripts/install-packages $(SANITIZER_PACKAGES)
	cmake --preset threads
	cmake --build --preset threads --parallel $(JOBS) --target cameo
	CAMEO=build-threads/bin/cameo TSAN_OPTIONS=suppressions=$(CURDIR)/cmake/thread_exceptions.txt \
	  "$(TEST_VENV)/bin/pytest" tests/e2e/server/test_threads.py

# GCC 12's ThreadSanitizer fails where addresses are very random.
test-races: configure
	$(BUILD) --target race_tests
	$$(setarch -R true 2> /dev/null && echo setarch -R) build/bin/race_tests --gtest_repeat=20 --gtest_brief=1

soak: cameo test-tools
	"$(TEST_VENV)/bin/python" tests/e2e/server/soak.py $(ARGS)
	PYTHONPATH=tests/tasks "$(TEST_VENV)/bin/python" tests/e2e/server/soak_chats.py $(ARGS)

fuzz: sanitized
	PYTHONPATH=tests/conformance:tests/e2e/server:tests/random_graphs:tests/tasks \
	  "$(TEST_VENV)/bin/python" tests/fuzz/corpus.py $(ARGS)

device-folder: configure bench-tools
	$(BUILD) --target cameo plugins engine_test run_cases
	PYTHONPATH=bench:tests/conformance "$(BENCH_VENV)/bin/python" tests/devices/make_kit.py $(DEVICE)

device-kit: device-folder
	tar -C build -czf build/cameo-kit-$(DEVICE).tar.gz cameo-kit-$(DEVICE)

test-device: device-folder
	build/cameo-kit-$(DEVICE)/bin/check-device $(DEVICE) $(BATCH)

clean:
	rm -rf build build-debug build-sanitize build-threads build-arm build-pip
