PYTHON ?= python3
VENV ?= .venv
EXTRAS := dask,onnx,shap,river,postgres,serve
# The editable install recompiles on import, and needs the environment's ninja and cython for it.
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: sanitize setup benchmarks demo test lint

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet "pip>=25.1" meson-python ninja "cython>=3.1"
	$(VENV)/bin/python -m pip install --quiet --group dev --no-build-isolation --editable ".[$(EXTRAS)]"
	touch $@

demo: setup
	$(VENV)/bin/python examples/demo.py

benchmarks: setup
	$(VENV)/bin/python -m benchmarks.run

test: setup
	$(VENV)/bin/python -m pytest -n auto

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint $$(find src -name '*.pyx' -o -name '*.pxd')
	$(VENV)/bin/mypy
	$(VENV)/bin/stubtest --ignore-missing-stub --ignore-disjoint-bases --mypy-config-file pyproject.toml \
	  --allowlist .ci/stubtest-allowlist $$(cd src && find sapwood -name '*.pyi' | sed 's/.pyi$$//' | tr / .)

sanitize: setup
	.ci/sanitize
