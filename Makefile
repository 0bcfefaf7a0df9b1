PYTHON ?= python$(file < .python-version)
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
# Tests go to the workers one by one, in the order that tests/conftest.py gives them.
PYTEST := "$(BIN)/pytest" --numprocesses logical --maxprocesses 4 --dist load --maxschedchunk 1 --durations 10
DEMO := work/demo
TWIN := work/benchmark
UNIFIED := $(foreach tier,offline 1120ms 560ms 240ms,package@unified-$(tier)-int8)

# Python compiles the few modules that it imports. pip would take minutes to compile them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo check test lint test-slow test-real test-limits test-install benchmark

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

# The linters, the types and the quick tests, which need no demo or other workspace.
check: lint
	$(PYTEST) -m "not lengthy and not slow and not real"

test: lint
	$(PYTEST) -m "not slow and not real"

lint: install
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/lint-imports" --no-logo
	"$(BIN)/deptry" src
	"$(BIN)/mypy"

# The long ones: whole commands end to end, every stage interrupted, two machines, each kind of archive rebuilt.
test-slow: install
	$(PYTEST) -m slow

# NVIDIA's two real checkpoints side by side, from their hub ids: 5 GB to download, and twice an export's disk and memory.
# NEMO2ONNX_TEST_SPEECH may name a NeMo manifest of LibriSpeech clips. Otherwise some are downloaded.
test-real: install
	"$(BIN)/pytest" --numprocesses 2 --dist loadgroup --durations 10 -rsP -m "real and not limits" tests/test_real_weights.py

# Run this when you change a gate's limit: on real weights, it must still refuse a bad build. It takes 15 GB of memory.
test-limits: install
	"$(BIN)/pytest" -rsP -m limits tests/test_real_weights.py

# From a wheel and from a Git URL, each into an environment with packages of its own: several GB, for a few minutes.
test-install: install
	NEMO2ONNX_TEST_CLEAN_INSTALL=1 "$(BIN)/pytest" tests/test_install.py

# Full size, from nothing: two to four hours, 20 GB of memory and 40 GB of disk. A missed goal fails it, at the end.
benchmark: install
	rm -rf $(TWIN) && "$(BIN)/nemo2onnx" init $(TWIN) --profile twin
	status=0; for part in "build $(TWIN) $(UNIFIED) --stock" "build $(TWIN)" "speed $(TWIN)" "transcribe $(TWIN)"; do \
		"$(BIN)/python" -m benchmarks.$$part || status=1; done; exit $$status
