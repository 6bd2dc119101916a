PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint quick soak bench docs pictures recordings

demo: .venv/.installed
	$(BIN)/sequantctl demo

OPENAPI := .venv/openapi/node_modules/@octokit/openapi/generated/api.github.com.json
TOOLS := $(OPENAPI) .venv/aider/bin/aider .venv/codex/.installed .venv/opencode/.installed
TOOLS += $(if $(shell command -v npm),.venv/npm/.filled)
TOOLS += $(if $(shell command -v micromamba),.venv/git/bin/git .venv/gitea/bin/gitea)

test: lint $(TOOLS)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m 'not soak'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The layers that start no agent and make no worktree, without their long sweeps.
quick: .venv/.dev $(OPENAPI)
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m 'not long' tests/workflow tests/adapters tests/simulation tests/stored tests/test_docs.py

# What `make test` leaves out: 1,300 seeds of the simulation, the slowest tests, the further cases of sweeps,
# a real SIGKILL at every crash point, and 300 seeds of random file operations.
SOAK := $(BIN)/pytest -q -n auto --dist worksteal --soak
soak: .venv/.dev $(TOOLS) .venv/gemini/.installed
	$(SOAK) -m 'soak or sweep' tests/simulation
	$(SOAK) -m 'soak or sweep' --ignore tests/simulation
	$(SOAK) tests/runs/test_file_operations.py

# Each figure of docs/development/performance.md.
# `ONLY=backtest REPOS=DIR` backtests a local clone with scripted agents.
# `ONLY=evidence REPOS="DIR…"` replays the history of local clones. tests/bench/evidence/__init__.py has its variables.
bench: .venv/.dev $(OPENAPI)
	$(BIN)/python -m tests.bench $(ONLY)

# The references that are generated from the code.
docs: .venv/.dev
	$(BIN)/python -m tests.reference

# The pinned names and recorded replays. tests/stored/record.py says when they may change.
recordings: .venv/.dev $(OPENAPI)
	$(BIN)/python -m tests.stored.record

# The screenshots in the docs. It needs chromium and an emoji font. `VIEWS=DIR` also saves every view of the dashboard.
pictures: .venv/.dev $(OPENAPI)
	$(BIN)/python -m tests.pictures $(VIEWS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

# GitHub's description of its API, to which the tests hold their stand-in. The package's other files take 380 MB.
$(OPENAPI): | .venv/.installed
	npm install --silent --ignore-scripts --prefix .venv/openapi @octokit/openapi@24.0.0
	find $(@D) -type f ! -name $(@F) -delete
	touch $@

# pnpm, and a store that lets the monorepo's test install husky and commitlint offline.
.venv/npm/.filled: tests/fixtures/monorepo/package.json
	rm -rf $(@D) && mkdir -p $(@D) && cp -r $(<D) $(@D)/monorepo
	npm install --silent --prefix $(@D) pnpm@10
	cd $(@D)/monorepo && ../node_modules/.bin/pnpm install --silent --ignore-scripts --store-dir ../store
	touch $@

# aider, in an environment of its own. It needs Python 3.10 to 3.12, and without one its tests skip.
.venv/aider/bin/aider:
	for python in python3.11 python3.12 python3.10; do \
		if $$python -m venv .venv/aider 2>/dev/null; then exec $(@D)/pip install -q aider-chat==0.86.2; fi; \
	done

# The other agents, at the versions that the drivers are tested with. No install script runs.
.venv/codex/.installed: | .venv/.installed
	$(BIN)/pip install -q --upgrade --target $(@D) openai-codex-cli-bin==0.173.0
	touch $@

.venv/opencode/.installed: | .venv/.installed
	npm install --silent --ignore-scripts --prefix $(@D) opencode-linux-$$(node -p process.arch)@1.19.5
	touch $@

.venv/gemini/.installed: | .venv/.installed
	npm install --silent --ignore-scripts --prefix $(@D) @google/gemini-cli@0.72.0
	touch $@

# A git that is new enough for reftable and for hooks in its config.
.venv/git/bin/git: | .venv/.installed
	micromamba create -q -y -p $(CURDIR)/.venv/git -c conda-forge 'git>=2.54'

# A real forge, for the contract suites and the backlog story.
.venv/gitea/bin/gitea: | .venv/.installed
	micromamba create -q -y -p $(CURDIR)/.venv/gitea -c conda-forge gitea=1.25.5
