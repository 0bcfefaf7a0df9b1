PYTHON ?= python$(file < .python-version)
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
DEMO := work/demo
TWIN := work/benchmark
UNIFIED := $(foreach tier,offline 1120ms 560ms 240ms,package@unified-$(tier)-int8)

# Python compiles the few modules that it imports. pip would take minutes to compile them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint pytest test-slow test-real test-install benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

demo: install
	test -d $(DEMO) || "$(BIN)/nemo2onnx" init $(DEMO) --profile demo
	cd $(DEMO) && "$(BIN)/nemo2onnx" build
	@echo; echo 'The offline stand-in, in stock sherpa-onnx, hears in its sample:'
	@"$(BIN)/python" $(DEMO)/artifacts/bundles/unified-offline-int8/example.py

# Side by side, as one worker would otherwise wait for the demo's build.
test: install
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: install
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/lint-imports"
	"$(BIN)/deptry" src
	"$(BIN)/mypy"

# Tests go to the workers one by one, in the order that tests/conftest.py gives them. Idle threads must not spin.
pytest: install
	OMP_WAIT_POLICY=passive "$(BIN)/pytest" --numprocesses logical --maxprocesses 4 --dist load --maxschedchunk 1 --durations 15 -m "not slow and not real"

# The long ones: whole commands end to end, every stage interrupted, two machines, each kind of archive rebuilt.
test-slow: install
	OMP_WAIT_POLICY=passive "$(BIN)/pytest" --numprocesses logical --maxprocesses 4 --dist load --maxschedchunk 1 --durations 5 -m slow

# NVIDIA's two real checkpoints, from their hub ids: 5 GB to download, 15 GB of disk, and 15 GB of memory
# for the stock export that they are compared with.
# NEMO2ONNX_TEST_SPEECH may name a NeMo manifest of LibriSpeech clips. Otherwise some are downloaded.
test-real: install
	"$(BIN)/pytest" -m real -rsP --durations 10 tests/test_real_weights.py

# From a wheel and from a Git URL, each into an environment with packages of its own: several GB, for a few minutes.
test-install: install
	NEMO2ONNX_TEST_CLEAN_INSTALL=1 "$(BIN)/pytest" tests/test_install.py

# Full size, from nothing: two to four hours, 20 GB of memory and 40 GB of disk. A missed goal fails it, at the end.
benchmark: install
	rm -rf $(TWIN) && "$(BIN)/nemo2onnx" init $(TWIN) --profile twin
	status=0; for part in "build $(TWIN) $(UNIFIED) --stock" "build $(TWIN)" "speed $(TWIN)" "transcribe $(TWIN)"; do \
		"$(BIN)/python" -m benchmarks.$$part || status=1; done; exit $$status
