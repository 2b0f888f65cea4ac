# Each target first installs the programs that it needs and the machine lacks.
SHELL := bash
TOOLS := . scripts/path.sh &&

.PHONY: build chaos check demo dist test test-real lint setup

build: setup
	$(TOOLS) cargo build --locked --release

demo: build
	$(TOOLS) cargo run --quiet --locked --release -- demo

dist: build
	scripts/dist.sh

test:
	@scripts/setup.sh --test
	$(TOOLS) cargo test --locked --workspace

# What to run before each commit: all that needs no Postgres, MinIO or browser.
check:
	@scripts/setup.sh --test
	$(TOOLS) cargo fmt --all --check
	$(TOOLS) cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
	$(TOOLS) cargo test --locked --workspace --lib $(addprefix --test ,compiler gather machine model output)

# KILN_TEST_DATA names a folder with models/, chip64/ and timing/.
test-real: setup
	$(TOOLS) scripts/test-real.sh

# SEED fixes the jobs and the faults (default: random). A round has every fault and 20,000 jobs.
chaos: setup
	$(TOOLS) SEED='$(SEED)' ROUNDS='$(ROUNDS)' cargo test --locked --workspace --test e2e -- \
		--ignored --nocapture --test-threads 1 chaos::long_run outages::measure

lint:
	@scripts/setup.sh --lint
	$(TOOLS) scripts/lint.sh

setup:
	@scripts/setup.sh
