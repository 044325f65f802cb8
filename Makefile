PYTHON ?= python3
BIN := .venv/bin
STUBS ?= clients/python
DOCS ?= docs
# More than a small machine has cores, because many tests spend most of their time waiting.
WORKERS ?= 4
# The last release. The protos may only add to its own.
RELEASE := 86a415e3f52ac1a6b0325763f8a25d8bc6653e39
REQUIREMENTS := pyproject.toml clients/python/pyproject.toml constraints.txt
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo dev install test interop containers lint breaking protos reference lock bench chaos

demo: install  ## Watch a run park, outlive its engine and finish
	@$(BIN)/ripresa demo

dev: install  ## Keep PostgreSQL, the engine and the worker up
	@$(BIN)/ripresa dev

install: .venv/installed  ## Put the `ripresa` command in .venv/bin

test: .venv/installed-test  ## Run the tests, on a PostgreSQL that they start
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

interop: .venv/installed-interop .venv/installed-lint  ## Test with browsers, nginx, Exim, Go, TypeScript and grpcurl
	tests/interop/install
	npm run --silent --prefix clients/console lint
	$(BIN)/pytest --numprocesses 2 tests/interop $(ARGS)

containers: .venv/installed-test  ## Build the image, and run it with the files in deploy/. Needs root
	tests/deploy/build
	unshare --net sh -c 'ip link set lo up && $(BIN)/pytest --timeout 400 tests/deploy $(ARGS)'

lint: .venv/installed-lint breaking  ## Check style, types, imports, protos and generated files
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	@rm -rf .venv/stubs && mkdir .venv/stubs && $(MAKE) --silent protos STUBS=.venv/stubs
	diff -r -x __pycache__ -x __init__.py .venv/stubs/ripresa/v1 clients/python/ripresa/v1
	@rm -rf .venv/docs && $(MAKE) --silent reference DOCS=.venv/docs
	for page in $$(cd .venv/docs && find . -type f); do diff .venv/docs/$$page docs/$$page || exit 1; done

breaking: .venv/installed-lint  ## Check that the protos break no client of the last release
	@git cat-file -e $(RELEASE)^{commit} || { echo "This needs commit $(RELEASE): git fetch --unshallow" >&2; exit 1; }
	git archive --output .venv/release.tar $(RELEASE) buf.yaml protos
	$(BIN)/buf breaking --against .venv/release.tar

protos: .venv/installed-lint  ## Generate the Python stubs
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc --proto_path=protos \
		--python_out=$(STUBS) --mypy_out=quiet:$(STUBS) protos/ripresa/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc --proto_path=protos --include_source_info \
		--descriptor_set_out=$(STUBS)/ripresa/v1/comments.binpb protos/ripresa/v1/graph.proto protos/ripresa/v1/reason.proto
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc --proto_path=protos \
		--grpc_python_out=$(STUBS) --mypy_grpc_out=quiet:$(STUBS) protos/ripresa/v1/*_service.proto

reference: .venv/installed-lint  ## Generate the reference of nodes, filters and reasons
	$(BIN)/python scripts/reference.py $(DOCS)

lock: .venv/installed-lint  ## Pin every dependency in constraints.txt
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

bench: .venv/installed-test  ## Measure, side by side with other engines
	$(BIN)/python -m tests.benchmarks $(ARGS)

chaos: .venv/installed-test  ## Hold 10,000 runs through 100 faults
	$(BIN)/python -m tests.chaos $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ripresa needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: $(REQUIREMENTS) | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/installed-%: $(REQUIREMENTS) | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/installed
