# Each target sets up what it needs, in .venv/, .tools/ and build/. Only `lab` and `drill` use sudo.

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
# Set here, since many shells export an ARCH of their own.
ARCH :=
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo demo-fleet first-page help run package test test-deploy drill bench lint
.PHONY: generated dashboards tools lab
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

demo: .venv/runtime-installed ## watch the exporter on a simulated host; needs no adapter or root
	@exec $(BIN)/mlx-exporter demo $(ARGS)

demo-fleet: .venv/runtime-installed ## review a simulated cluster; ARGS=--keep keeps it up
	@exec $(BIN)/mlx-exporter demo --cluster $(ARGS)

first-page: .venv/runtime-installed ## have the demo page you, through Prometheus and Alertmanager
	@tests/support/unpack-tools --alerting
	@exec $(BIN)/python deploy/try/first_page.py $(ARGS)

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

run: .venv/runtime-installed ## start the exporter on this host; ARGS='...' passes flags
	@exec $(BIN)/mlx-exporter serve $(ARGS)

package: .venv/packaging-installed ## build a deb, an rpm and a tarball in dist/; ARCH=aarch64 for Arm
	$(BIN)/python -m deploy.package $(ARCH)

# Root needs no prompt to install the lab's packages. If that fails, the lab's tests say why.
# Tests mostly wait for servers, so more workers than cores still save time.
# The lab keeps no bytecode, and reads what is written out here.
# A restarted worker would run a test that hangs again and again.
test: .venv/dev-installed tools ## run the tests; ARGS='...' goes to pytest
	@[ "$$(id -u)" != 0 ] || tests/lab/rdma-lab --prepare || true
	@$(BIN)/python -m compileall -q mlx_exporter
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses=4 --dist=loadgroup \
		--max-worker-restart=0 $(ARGS)

# The tests make Debian roots and enter them. The first also waits for all the downloads.
test-deploy: ## test the packages, units, image and chart for real; needs root, takes ARGS too
	@[ "$$(id -u)" = 0 ] || { echo "These tests need root. Run: sudo make $@" >&2; exit 1; }
	@$(MAKE) --no-print-directory .venv/dev-installed tools lab
	@tests/system/install-tools
	@tests/support/unpack-tools --kubernetes
	$(BIN)/pytest -o faulthandler_timeout=1800 $(if $(filter tests/system/%,$(ARGS)),,tests/system) $(ARGS)

drill: .venv/dev-installed ## inject faults under real programs, and judge the exporter; ARGS names cells
	tests/lab/rdma-lab --prepare libopenmpi-dev openmpi-bin rdmacm-utils ucx-utils
	@$(BIN)/python -m compileall -q mlx_exporter tests/drill tests/lab tests/support
	$(BIN)/python -m tests.drill $(ARGS)

bench: .venv/dev-installed tools ## run the benchmarks; ARGS='...' names some
	@$(BIN)/python -m compileall -q mlx_exporter
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/dev-installed .venv/packaging-installed ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

generated: dashboards ## generate the alert rules, the dashboards and the docs' tables
	$(BIN)/python -m alerts

dashboards: .venv/dev-installed ## generate grafana/dashboards/*.json
	$(BIN)/python -m grafana

tools: .venv/packaging-installed ## unpack Prometheus, Chromium and the other test tools into .tools/
	@tests/support/unpack-tools

lab: ## install QEMU and perftest for the tests on a real RDMA stack (uses sudo)
	tests/lab/rdma-lab --prepare

.venv/runtime-installed: pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	@touch $@

# The installation tests need pip's --python.
.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) 'pip>=22.3' --editable '.[dev]'
	@touch $@ .venv/runtime-installed

.venv/packaging-installed: deploy/package/requirements.txt | $(BIN)/pip
	$(PIP_INSTALL) 'pip>=23.1' --requirement $<
	@touch $@

# Debian and Ubuntu ship Python without ensurepip. Their pip wheel does the job without root.
$(BIN)/pip:
	@[ -n "$(PYTHON)" ] || { echo "Python 3.11 or later is needed; name it with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv --without-pip .venv
	@$(BIN)/python -m ensurepip --default-pip >/dev/null 2>&1 || ( \
		cd .venv && apt-get -qq download python3-pip-whl && dpkg -x python3-pip-whl_*.deb seed \
		&& wheel=$$(echo seed/usr/share/python-wheels/pip-*.whl) \
		&& bin/python $$wheel/pip install --quiet --no-index $$wheel \
		&& rm -r seed python3-pip-whl_*.deb \
	) || { echo "This Python has no pip. Run: sudo apt-get update && sudo apt-get install" \
		"$$($(BIN)/python -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')" >&2; exit 1; }
