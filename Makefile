# Each target first makes or refreshes the environment .venv, which needs no root.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUN := PATH="$(abspath $(BIN)):$$PATH"
COMMA := ,
BUILD_INPUTS := pyproject.toml setup.py runtime/plan_format.py kernel/ir/mapped.py $(wildcard runtime/libnomp/* runtime/libnomp/*/* runtime/include/*)

.PHONY: demo test bench lint clean

demo: $(VENV)/with-demo
	$(RUN) python examples/demo.py

test: $(VENV)/with-test
	$(RUN) python -m pytest -n auto $(ARGS)

bench: $(VENV)/with-test
	$(RUN) python benchmarks/run.py $(ARGS)

# mypy cannot follow the folders' mapping into `nomp`, so it reads a fresh, ordinary install.
lint: $(VENV)/with-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	rm -rf build
	$(RUN) CFLAGS=-O0 python -m pip install --quiet --no-deps --target build/installed .
	$(RUN) && cd build/installed && mypy --config-file ../../pyproject.toml -p nomp

clean:
	rm -rf $(VENV) build dist *.egg-info runtime/lib/libnomp* runtime/lib/editable-*

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nomp needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

# `with-lint,test` makes both with one build of libnomp.
$(VENV)/with-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter demo,$*),,[$*])'
	touch $(addprefix $(VENV)/with-,$(subst $(COMMA), ,$*))
