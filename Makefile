PYTHON ?= python3
VENV ?= .venv
EXTRAS := dask,mlflow,onnx,shap,river,postgres,serve
# The editable install recompiles on import, and needs the environment's ninja for it.
export PATH := $(abspath $(VENV))/bin:$(PATH)
# pip would compile every file of every library. Python compiles only those that are imported, and
# must be allowed to keep them.
INSTALL := $(VENV)/bin/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: sanitize sanitized-build setup benchmarks demo test lint

# For work outside make, where Python may be forbidden to keep what it compiles.
setup: $(VENV)/.ready
	-$(VENV)/bin/python -m compileall -qq -j0 -x /tests/ $(VENV)/lib

# The library alone, which is all that the demo needs.
$(VENV)/.built: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1" meson-python ninja "cython>=3.1"
	$(INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/.ready: $(VENV)/.built
	$(INSTALL) --group dev --no-build-isolation --editable ".[$(EXTRAS)]"
	touch $@

demo: $(VENV)/.built
	$(VENV)/bin/python examples/demo.py

benchmarks: $(VENV)/.ready
	$(INSTALL) --group benchmarks
	$(VENV)/bin/python -m benchmarks.run

test: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -n auto

lint: $(VENV)/.ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint $$(find src -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(VENV)/bin/mypy
	$(VENV)/bin/stubtest --ignore-missing-stub --ignore-disjoint-bases --mypy-config-file pyproject.toml \
	  --allowlist .ci/stubtest-allowlist $$(cd src && find sapwood -name '*.pyi' | sed 's/.pyi$$//' | tr / .)

sanitize: $(VENV)/.ready
	.ci/sanitize

sanitized-build: $(VENV)/.ready
	.ci/sanitize --build-only
