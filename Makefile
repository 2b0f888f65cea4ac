# Each target first installs the programs that it needs and the machine lacks.
SHELL := bash
TOOLS := . scripts/path.sh &&

.PHONY: build demo test test-real lint setup

build: setup
	$(TOOLS) cargo build --locked --release

demo: build
	$(TOOLS) cargo run --quiet --locked --release -- demo

test:
	@scripts/setup.sh --test
	$(TOOLS) cargo test --locked --workspace

# KILN_TEST_DATA names a folder with models/, chip64/ and timing/.
test-real: setup
	$(TOOLS) scripts/test-real.sh

lint:
	@scripts/setup.sh --lint
	$(TOOLS) scripts/lint.sh

setup:
	@scripts/setup.sh
