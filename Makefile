PYTHON ?= python3
VENV ?= .venv
EXTRAS := dask mlflow onnx shap river postgres serve
READY := $(VENV)/.library $(VENV)/.extras
# The library builds while pip fetches the others. Ninja must not inherit this limit.
MAKEFLAGS += --jobs=2
unexport MAKEFLAGS
# The editable install recompiles on import, and needs the environment's ninja for it.
export PATH := $(abspath $(VENV))/bin:$(PATH)
# pip would compile every file of every library. Python compiles only those that are imported, and
# must be allowed to keep them.
INSTALL := $(VENV)/bin/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: sanitize installed setup benchmarks demo test lint

# For work outside make, where Python may be forbidden to keep what it compiles.
setup: $(READY)
	-$(VENV)/bin/python -m compileall -qq -j0 -x /tests/ $(VENV)/lib

$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1" meson-python ninja "cython>=3.1"
	touch $@

$(VENV)/.library: $(VENV)/.tools
	$(INSTALL) --no-build-isolation --no-deps --editable .
	touch $@

$(VENV)/.dependencies: $(VENV)/.tools
	$(VENV)/bin/python tools/requirements.py >$@.txt
	$(INSTALL) --requirement $@.txt
	touch $@

$(VENV)/.extras: $(VENV)/.dependencies
	$(VENV)/bin/python tools/requirements.py $(EXTRAS) >$@.txt
	$(INSTALL) --requirement $@.txt --group dev
	touch $@

installed: $(READY)

demo: $(VENV)/.library $(VENV)/.dependencies
	$(VENV)/bin/python examples/demo.py

benchmarks: $(READY)
	$(INSTALL) --group benchmarks
	$(VENV)/bin/python -m benchmarks.run

# Each worker takes a stretch of the tests, so that few servers and other fixtures are made twice.
test: $(READY)
	$(VENV)/bin/python -m pytest -n auto --dist worksteal

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint $$(find src -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(VENV)/bin/mypy
	$(VENV)/bin/stubtest --ignore-missing-stub --ignore-disjoint-bases --mypy-config-file pyproject.toml \
	  --allowlist .ci/stubtest-allowlist $$(cd src && find sapwood -name '*.pyi' | sed 's/.pyi$$//' | tr / .)

sanitize: $(READY)
	.ci/sanitize
