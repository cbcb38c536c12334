PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
MXNET := $(shell nvidia-smi -L 2>/dev/null | grep -q GPU && echo mxnet-cu117 || echo mxnet)

.PHONY: demo test lint install

install: $(VENV)/installed

# The demo has a work folder of its own, so that it never meets a real run.
demo: $(VENV)/installed
	$(BIN)/mtcnn pipeline --workdir runs/demo --gpus 0 --data sample
	$(BIN)/python demo.py --workdir runs/demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# MXNet's wheels ask for NumPy 1, but run beside ours.
$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -r requirements.txt
	$(BIN)/pip install --no-deps '$(MXNET)==1.9.1; sys_platform == "linux" and platform_machine == "x86_64"'
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(BIN)/pip install -r requirements-dev.txt
	touch $@
