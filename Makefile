VENV ?= .venv
TFX_LINE ?=
TARGET ?= cpu
IMAGE ?= tfx-sequences:$(TARGET)
BIN := $(abspath $(VENV))/bin
PYTEST := "$(BIN)/python" -m pytest -n 2 --dist loadfile --no-loadscope-reorder

export NO_GCE_CHECK := true
# Tests start many processes, which should not each compile the same modules.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env run test test-extended test-kubeflow test-flink layout lint docs bench image lock

env: $(VENV)/installed$(TFX_LINE)

$(VENV)/installed$(TFX_LINE): setup.py $(wildcard locks/tfx-*.txt)
	@bash scripts/env.sh "$(VENV)" $(TFX_LINE)
	@touch "$@"

run: env
	@"$(BIN)/tfx-sequences" run --example rain

test: env
	$(PYTEST) -m "not extended and not flink"

test-extended: env
	@bash scripts/s3-server.sh
	$(PYTEST) -m extended

test-kubeflow: env
	$(PYTEST) tests/kubeflow

test-flink: env
	@bash scripts/test-flink.sh "$(BIN)/python" $(ARGS)

# mypy, the import check and the reference cannot follow package_dir, so they are shown the three
# folders as they are installed.
layout:
	@rm -rf .cache/typed && mkdir -p .cache/typed && cp -Rp components .cache/typed/tfx_sequences
	@cp -Rp pipeline kubeflow .cache/typed/tfx_sequences/

lint: env layout
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" .cache/typed/tfx_sequences
	PYTHONPATH=.cache/typed "$(BIN)/lint-imports" --no-cache --no-logo

docs: env layout
	PATH="$(BIN):$$PATH" mkdocs build

bench: env
	@bash scripts/bench.sh "$(VENV)" $(ARGS)

image:
	@bash scripts/image.sh "$(TARGET)" "$(IMAGE)" $(ARGS)

lock:
	bash scripts/lock.sh
