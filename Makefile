PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test reference
install: .venv/installed

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[compare,ros,sfm,sim,test,train]'
	touch $@

demo: install
	$(BIN)/posefusion demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore test/nodes
	$(BIN)/pytest test/nodes  # Alone: they play a camera in real time.

reference: install
	$(BIN)/python -m posefusion_ros.settings.listing
