PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
LOWEST ?= .venv/lowest
LOWEST_PIP := $(LOWEST)/bin/pip install --quiet --disable-pip-version-check -c $(LOWEST)/bounds.txt
LOWEST_TESTS ?= tests

.PHONY: install setup demo demo-drive lint test test-quick test-slow test-cluster test-lowest

install: .venv/has-canter

setup: .venv/has-dev

# torch goes first and alone, so that pip keeps to the pinned build.
.venv/has-canter: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) -e .
	touch $@

.venv/has-dev: .venv/has-canter
	$(PIP) -e '.[dev,atari,box2d,minari,postgres,ray,wandb]'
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
	$(BIN)/pytest -n 2 -m slow

test-cluster: setup
	$(BIN)/pytest -m cluster

# Every lower bound in pyproject.toml becomes a pin, in an environment of its own.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	sed -E 's/\[[a-z0-9,-]+\]//g' pyproject.toml | grep -oE '"[a-z0-9-]+>=[0-9.]+' | sed 's/"//; s/>=/==/' >$(LOWEST)/bounds.txt
	$(LOWEST_PIP) torch
	$(LOWEST_PIP) -e '.[dev,atari,box2d,highway,minari,minigrid,panda,postgres,ray,robotics,wandb]'
	$(LOWEST)/bin/pytest $(LOWEST_TESTS)
