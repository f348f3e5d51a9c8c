BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Once the environment exists, its own Python is the default.
PYTHON ?= $(or $(realpath $(BIN)/python),python3)
PIP := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
LOWEST ?= .venv/lowest
LOWEST_PIP := $(LOWEST)/bin/pip install --quiet --disable-pip-version-check -c $(LOWEST)/bounds.txt
LOWEST_TESTS ?= tests

.PHONY: install setup demo demo-drive lint test test-quick test-slow test-cluster test-lowest

install: .venv/has-canter

setup: .venv/has-dev

# Where pip compiles PyBullet, the build must see NumPy, or camera images come as tuples, which is slow.
# Its old copy of zlib defines fdopen away on macOS, which clang 17 and later refuse.
# torch goes alone, so that pip keeps to the pinned build.
.venv/has-canter: pyproject.toml constraints.txt
	@$(PYTHON) utils/check_install.py .venv
	$(PYTHON) -m venv .venv
	$(PIP) numpy setuptools wheel
	CPPFLAGS="$$CPPFLAGS -Dfdopen=fdopen" $(PIP) --no-build-isolation pybullet
	$(PIP) torch
	$(PIP) -e .
	touch $@

# On Python 3.14 pip compiles Box2D, whose build runs swig and does not ask for it.
.venv/has-dev: .venv/has-canter
	$(PIP) 'swig; python_version >= "3.14"'
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation 'box2d-py; python_version >= "3.14"'
	$(PIP) -e '.[dev,atari,box2d,minari,mujoco,parquet,postgres,ray,wandb]'
	touch $@

demo: .venv/has-canter
	$(BIN)/python train.py --algo td3 --env AidaBullet-v0
	$(BIN)/python enjoy.py --gif

demo-drive: .venv/has-canter
	$(BIN)/canter vae collect --env DriveBullet-v0 -n 5000 -o frames/
	$(BIN)/canter vae train --folder frames/ --z-size 32 -o vae.safetensors
	$(BIN)/python train.py --algo sac --env DriveBullet-v0 -vae vae.safetensors -n 10000
	$(BIN)/python enjoy.py --gif

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m compileall -q canter tests/support  # for the many processes that tests start
	$(BIN)/pytest -n 2 --dist worksteal

test-quick: setup
	$(BIN)/pytest -n 2 --dist worksteal $$(grep -v '^#' tests/quick.txt)

test-slow: setup
	$(PIP) -e '.[highway,minigrid,panda]'
	$(BIN)/pytest -n 2 -m slow
	@# The robotics extra needs an older MuJoCo than the other tests have.
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(BIN)/../robotics gymnasium-robotics pettingzoo 'mujoco<3.12'
	PYTHONPATH=$(BIN)/../robotics $(BIN)/pytest -m slow -k Fetch tests/config/test_unmeasured_presets.py

test-cluster: setup
	$(BIN)/pytest -m cluster

# Every lower bound in pyproject.toml becomes a pin, in an environment of its own.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	sed -E 's/\[[a-z0-9,-]+\]//g' pyproject.toml | grep -oE '"[a-z0-9-]+>=[0-9.]+' | sed 's/"//; s/>=/==/' >$(LOWEST)/bounds.txt
	$(LOWEST_PIP) torch
	$(LOWEST_PIP) -e '.[dev,atari,box2d,highway,minari,minigrid,mujoco,panda,parquet,postgres,ray,robotics,wandb]'
	$(LOWEST)/bin/pytest $(LOWEST_TESTS)
