# Every target installs what it needs, given Python 3.11+ and Node.

PYTHON ?= python3
CONFIG ?= sunward.toml
INSTALL ?= .venv/bin/pip install --disable-pip-version-check

BIN := .venv/bin
CDK := node_modules/.bin/cdk --context "config=$(CONFIG)"
PYTHON_PACKAGES := .venv/.installed
NODE_PACKAGES := node_modules/.installed
EXAMPLE_PACKAGES := examples/browser/node_modules/.installed examples/node/node_modules/.installed

# cdk.json runs whichever python3 comes first.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: dev test test-botocore test-install test-programs bench lint rehearse deploy destroy

dev: $(PYTHON_PACKAGES)
	exec $(BIN)/sunward dev --config "$(CONFIG)"

test: $(PYTHON_PACKAGES)
	$(BIN)/pytest $(ONLY)

# The client relies on private parts of botocore, so try both ends of the range that it allows.
test-botocore: $(PYTHON_PACKAGES)
	for version in "==1.40.10" "<2"; do \
		rm -rf .build/botocore && \
		$(BIN)/pip install --quiet --no-compile --target .build/botocore "boto3$$version" "botocore$$version" && \
		PYTHONPATH=.build/botocore $(BIN)/pytest --quiet -k 'not random or fakeredis-0' \
			tests/layers/clients/*.py tests/layers/core tests/layers/stages/throttling/test_retries.py || exit 1; \
	done

test-install: $(PYTHON_PACKAGES) $(NODE_PACKAGES)
	$(BIN)/pytest tests/install

# Other people's programs: a browser, the AWS CLI, the JavaScript SDK and aioboto3.
test-programs: $(PYTHON_PACKAGES) $(EXAMPLE_PACKAGES)
	$(BIN)/pytest tests/programs

bench: $(PYTHON_PACKAGES)
	$(INSTALL) --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ONLY)

lint: $(PYTHON_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

rehearse: $(PYTHON_PACKAGES) $(NODE_PACKAGES) $(EXAMPLE_PACKAGES)
	$(BIN)/pytest --verbose tests/rehearsal

# Given no regions, `cdk bootstrap` takes them from the app.
deploy: $(PYTHON_PACKAGES) $(NODE_PACKAGES)
	$(CDK) bootstrap
	$(CDK) deploy --all

destroy: $(PYTHON_PACKAGES) $(NODE_PACKAGES)
	$(CDK) destroy --all

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sunward needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

$(PYTHON_PACKAGES): requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two the first time"
	$(INSTALL) --quiet --requirement requirements.txt
	@touch $@

$(NODE_PACKAGES): package.json package-lock.json
	npm ci --no-audit --no-fund
	@touch $@

examples/%/node_modules/.installed: examples/%/package.json examples/%/package-lock.json
	npm ci --no-audit --no-fund --prefix examples/$*
	@touch $@
