PYTHON ?= python3
NEWEST ?= 3.14
OLDEST ?= 3.11
BIN := .venv/bin
UV ?= $(BIN)/uv
# Each test process has one core. The tests start hundreds of interpreters, which are slow without cached bytecode.
TESTING := OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=

.PHONY: demo docs test test-quick test-versions test-newest test-lowest lint bench quality

# The README's route: from a Gymnasium class, a rule and a requirement to C.
demo: .venv/.demo
	rm -rf build/demo
	$(BIN)/upslope check examples/water_heater.py:Tank
	$(BIN)/upslope solve examples/water_heater.py:Tank --seconds 30 --out build/demo \
		--against examples/water_heater.py:thermostat --require "min(celsius) >= 47 in 99%"
	$(BIN)/upslope export build/demo build/demo/heater.c
	$(BIN)/upslope report build/demo

docs: .venv/.dev
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env -c docs . build/docs
	cp build/docs/README.html build/docs/index.html

test: .venv/.dev
	$(TESTING) $(BIN)/pytest -q -n 2 --dist loadfile

test-quick: .venv/.dev
	$(TESTING) $(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

# Not part of CI: each of these installs a PyTorch of its own, which on Linux is several GB.
test-versions: test-newest test-lowest

test-newest test-lowest: test-%: .venv-%/.ready
	$(TESTING) .venv-$*/bin/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# Not part of CI. For options: make quality ARGS="kept-out --learners ppo sb3 --jobs 2"
quality: .venv-quality/.ready
	OMP_NUM_THREADS=1 .venv-quality/bin/python -m benchmarks.quality $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[report]'
	touch $@

.venv/.dev: pyproject.toml requirements-dev.txt requirements-test.txt | $(BIN)/python
	$(BIN)/pip install -q -r requirements-dev.txt
	$(BIN)/pip install -q --no-deps rl-zoo3==2.9.2  # the tests only read its files
	touch $@

.venv/.bench: .venv/.dev benchmarks/requirements.txt .venv-evosax/.ready .venv-rejax/.ready .venv-sbx/.ready
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install -q uv

# Box2D has no wheel for the newest Python, and builds with swig.
.venv-newest/.ready: pyproject.toml requirements-test.txt | $(UV)
	$(UV) venv -q --clear --python $(NEWEST) $(@D)
	$(UV) pip install -q --python $(@D) swig
	PATH="$(abspath $(@D))/bin:$$PATH" $(UV) pip install -q --python $(@D) --all-extras -r pyproject.toml -e . -r requirements-test.txt
	touch $@

# The bounds are pinned first, so that the test tools cannot raise them. Stable-Baselines3 asks for a later PyTorch.
.venv-lowest/.ready: pyproject.toml requirements-test.txt | $(UV)
	$(UV) venv -q --clear --python $(OLDEST) $(@D)
	$(UV) pip compile -q --python $(@D) --all-extras --resolution lowest-direct pyproject.toml -o $(@D)/lowest.txt
	grep '^torch==' $(@D)/lowest.txt > $(@D)/torch.txt
	$(UV) pip install -q --python $(@D) -r $(@D)/lowest.txt --overrides $(@D)/torch.txt -e . -r requirements-test.txt
	touch $@

.venv-quality/.ready: benchmarks/requirements-quality.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c $< -e '.[mujoco,torch]'
	$(@D)/bin/pip install -q --no-deps -r $<
	touch $@

# The JAX peers need different versions of gymnax, so each has an environment of its own.
.venv-%/.ready: benchmarks/requirements-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
