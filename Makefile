# Needs Rust, Python 3, git and make. Everything else is installed under .tools/.
TOOLS := python3 infra/sandbox/tools.py
BIN := $(CURDIR)/.tools/bin
export PATH := $(BIN):$(PATH)

# No AWS client started from here may find a real account.
unexport AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ACCESS_KEY_ID := sandbox
export AWS_SECRET_ACCESS_KEY := sandbox
export AWS_REGION := us-east-1
export AWS_ENDPOINT_URL := http://127.0.0.1:1
export AWS_CONFIG_FILE := /dev/null
export AWS_SHARED_CREDENTIALS_FILE := /dev/null
export AWS_EC2_METADATA_DISABLED := true
export SAM_CLI_TELEMETRY := 0
export __SAM_CLI_APP_DIR := $(CURDIR)/.tools/sam

# Shells set HOST to the machine's name, so only the command line may choose it.
HOST := embedded
NODE := stand-in
KEEP :=
# Scenarios mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 8
PYTHON_FILES = $(shell git ls-files --cached --others --exclude-standard '*.py')

.PHONY: demo test test-node bench eval lint crds package installable

demo:
	$(if $(filter embedded lambda,$(HOST)),,$(error HOST must be embedded or lambda))
	$(if $(filter stand-in real,$(NODE)),,$(error NODE must be stand-in or real))
	$(if $(filter lambda-real,$(HOST)-$(NODE)),$(error NODE=real runs Stanch as one pod, so it cannot go with HOST=lambda))
	@$(TOOLS) $(if $(filter real,$(NODE)),real-node) render cluster $(filter lambda,$(HOST))
	cargo build --workspace --locked
	@target/debug/stanch-demo --host $(HOST) --node $(NODE) $(if $(filter-out 0,$(KEEP)),--keep)

test:
	@$(TOOLS) render cluster lambda aws github-schemas
	cargo build --workspace --locked
	RUST_TEST_THREADS=$(TEST_THREADS) cargo test --workspace --locked

# For example: make bench BENCH="--only forwarder,storm"
bench:
	@$(TOOLS) render cluster lambda
	cargo build --release --locked --package stanch --package stanch-forwarder --package stanch-bench \
		$(patsubst functions/%,--package stanch-%,$(wildcard functions/*))
	@RUST_LOG=error target/release/stanch-bench $(BENCH)

# For example: make eval EVAL="--endpoint my-model.yaml --only image,probe"
eval:
	@$(TOOLS) cluster
	cargo run --locked -p stanch-eval -- $(EVAL)

# For example: make test-node EVAL="--within 5m"
test-node:
	@$(TOOLS) real-node cluster
	cargo build --workspace --locked
	@target/debug/stanch-eval --node real $(EVAL)

.PHONY: chaos fuzz

# CHAOS="--seed 7 --rounds 1" replays a round.
chaos:
	@$(TOOLS) render cluster
	cargo build --release --locked -p stanch-chaos
	target/release/stanch-chaos $(CHAOS)

# For example: make fuzz FUZZ="--only yaml --inputs 1000000"
fuzz:
	cargo run --locked -p stanch-fuzz -- $(FUZZ)

lint:
	@$(TOOLS) lint workflows render aws
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(BIN)/ruff check $(PYTHON_FILES)
	$(BIN)/ruff format --check $(PYTHON_FILES)
	$(BIN)/mypy --strict $(PYTHON_FILES)
	$(BIN)/sam validate --lint
	$(BIN)/helm lint --strict infra/helm/stanch --namespace stanch-system --values infra/helm/example-values.yaml
	$(BIN)/actionlint

# The functions and their layer, in .aws-sam/build, ready for `sam deploy`.
package:
	@$(TOOLS) aws lambda layer
	$(BIN)/sam build
	python3 infra/lambda/sizes.py

installable:
	@$(TOOLS) render cluster
	infra/cli/check-install.sh

# Also the chart's copies of them, and docs/api.md.
crds:
	cargo run --quiet -p stanch-api --example write-crds
