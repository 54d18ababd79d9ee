PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TRITON := .venv/triton

SHARDS ?= 4

.PHONY: compare test sweeps lint setup nightly

compare: setup
	$(BIN)/xgrad compare conv2d

# Two processes share the tests, so more threads would only compete. Many tests start xgrad, which
# is slow without its bytecode.
test: lint $(TRITON)
	$(BIN)/python -m compileall -q xgrad adapters specs
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m 'not sweep'

sweeps: setup
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m sweep

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With -j, shards run side by side. A stopped night goes on where it was.
nightly: $(addprefix nightly-shard-,$(shell seq $(SHARDS)))
	$(MAKE) nightly-bench
	$(MAKE) nightly-report

nightly-start: setup
	.ci/nightly start $(SHARDS)

nightly-shard-%: nightly-start
	.ci/nightly shard $*/$(SHARDS)

nightly-bench nightly-report nightly-gpu: nightly-%: setup
	.ci/nightly $*

# MXNet has no wheel for some platforms. There, the other backends still run.
setup: $(READY)
	@$(BIN)/xgrad install mxnet || { echo "Going on without MXNet."; test -z "$$CI"; }

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("xgrad needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[torch,tensorflow,jax,onnxruntime,cluster,dev]'
	@touch $@

# Triton takes a gigabyte, and PyTorch imports it wherever it finds it. One example needs it.
$(TRITON): constraints.txt | $(READY)
	$(BIN)/pip install --quiet --upgrade --no-deps -c constraints.txt --target $@ 'triton; sys_platform == "linux"'
	@mkdir -p $@ && touch $@
