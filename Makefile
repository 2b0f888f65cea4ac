# Each target first installs the programs that it needs and the machine lacks.
SHELL := bash
TOOLS := . scripts/path.sh &&
# All targets that test share one build, so they must agree on its features.
TEST_BUILD := --locked --workspace --all-features
# Most end-to-end tests wait for half of their time.
TEST_THREADS ?= $$((2 * $$(nproc)))

.PHONY: build build-tests chaos check demo demo-transformer dist fleet-images test test-fleet test-python test-real lint setup setup-tests wheel

build: setup
	$(TOOLS) cargo build --locked --release

demo: build
	$(TOOLS) cargo run --quiet --locked --release -- demo

# Downloads a trained transformer, and compiles, verifies and evaluates it.
demo-transformer: build
	@scripts/setup.sh --minilm
	$(TOOLS) python3 examples/minilm/prepare.py target/minilm
	$(TOOLS) cargo run --quiet --locked --release -- pipeline target/minilm/model.onnx --target mesh64 --device ideal \
		--calibration target/minilm/calibration.npz --verify target/minilm/verify.npz \
		--evaluate target/minilm/evaluate.npz --out target/minilm/out

wheel:
	@scripts/setup.sh --wheel
	rm -rf target/wheel
	$(TOOLS) pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir target/wheel .

dist: build wheel
	scripts/dist.sh

# FILTER keeps the tests whose names contain it, as in `make test FILTER=output::`.
test: setup-tests
	$(TOOLS) cargo nextest run $(TEST_BUILD) --test-threads $(TEST_THREADS) $(FILTER)
	$(if $(FILTER),,$(TOOLS) cargo test $(TEST_BUILD) --doc)
	$(if $(FILTER),,$(MAKE) test-python)

test-python: wheel
	scripts/test-python.sh $(if $(FILTER),-k '$(FILTER)')

# What to run before each commit: all that needs no Postgres, MinIO or browser.
check: setup-tests
	$(TOOLS) cargo fmt --all --check
	$(TOOLS) cargo clippy $(TEST_BUILD) --all-targets -- --deny warnings
	$(TOOLS) cargo nextest run $(TEST_BUILD) --profile quick $(FILTER)

test-real: setup-tests
	@[[ -d $$KILN_TEST_DATA/models ]] || \
		{ echo "KILN_TEST_DATA must name a folder with models/, chip64/ and timing/ in it" >&2; exit 2; }
	$(TOOLS) KILN_TEST_DATA=$$(realpath "$$KILN_TEST_DATA") \
		cargo nextest run $(TEST_BUILD) --profile real-networks $(FILTER)
	$(if $(FILTER),,scripts/setup.sh --torch && $(MAKE) wheel && scripts/test-python.sh --torch)

# Runs the images under Docker Compose and Kubernetes, as root. tests/README.md has the variables.
test-fleet: fleet-images
	$(TOOLS) tests/fleet/sandbox.sh pytest tests/fleet $(if $(FILTER),-k '$(FILTER)')

fleet-images:
	@scripts/setup.sh --fleet
	$(TOOLS) unshare --mount tests/fleet/images.sh

# SEED fixes the jobs and the faults (default: random). A round has every fault and 20,000 jobs.
chaos: setup-tests
	$(TOOLS) SEED='$(SEED)' ROUNDS='$(ROUNDS)' cargo nextest run $(TEST_BUILD) --run-ignored only --no-capture

build-tests: setup
	$(TOOLS) cargo test $(TEST_BUILD) --no-run

lint:
	@scripts/setup.sh --lint
	$(TOOLS) scripts/lint.sh

setup:
	@scripts/setup.sh

setup-tests:
	@scripts/setup.sh --test
