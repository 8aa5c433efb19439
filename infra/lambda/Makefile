# `sam build` runs these from the workspace's root, with ARTIFACTS_DIR set.
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
# cargo lambda looks for Zig in the first Python on PATH.
export PATH := $(CURDIR)/.tools/lambda/venv/bin:$(PATH)

# All nine are built at the first call. One at a time, each would rebuild the dependencies with
# its own features.
build-%Function:
	python3 infra/sandbox/tools.py lambda
	cargo lambda build --release --locked --x86-64 $(addprefix --package stanch-,$(notdir $(wildcard functions/*)))
	cp "$(TARGET_DIR)/lambda/stanch-$$(echo $* | sed 's/\(.\)\([A-Z]\)/\1-\2/g' | tr A-Z a-z)/bootstrap" "$(ARTIFACTS_DIR)"

build-Renderers:
	python3 infra/sandbox/tools.py layer
	mkdir -p "$(ARTIFACTS_DIR)/bin"
	cp .tools/layer/conda/bin/kustomize .tools/layer/conda/bin/helm "$(ARTIFACTS_DIR)/bin"
