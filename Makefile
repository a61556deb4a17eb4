PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.demo
	$(BIN)/upslope train ppo CartPole-v1
	$(BIN)/upslope train a2c LunarLander-v3

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[box2d,onnx,report]'
	touch $@

.venv/.dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

.venv/.bench: .venv/.dev benchmarks/requirements.txt .venv-evosax/.ready .venv-rejax/.ready
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	touch $@

# The JAX peers need different versions of gymnax, so each has an environment of its own.
.venv-%/.ready: benchmarks/requirements-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
