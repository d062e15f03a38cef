# Each target sets up .venv first, if it has to.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& echo $$p && break; done)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo docs test lock

setup: $(READY)

$(READY): pyproject.toml requirements.txt
	@test -n "$(PYTHON)" || { echo "Python 3.11 or 3.12 is needed: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --no-compile -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	@# Bytecode halves every command's start-up. A few packages ship files that do not compile.
	$(BIN)/python -m compileall -qq -j 0 .venv/lib >/dev/null 2>&1 || true
	touch $@

demo: $(READY)
	$(BIN)/python main.py demo

docs: $(READY)
	$(BIN)/mkdocs build

test: $(READY) docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || \
		echo "Chromium is not on PATH, so the browser tests were skipped. On Debian: apt-get install chromium"

# Needs uv. One lock serves both Pythons and every platform.
lock:
	uv pip compile pyproject.toml --extra dev --extra export --universal --python-version 3.11 \
		--fork-strategy fewest --no-annotate --custom-compile-command "make lock" -o requirements.txt
