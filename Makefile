# Each target installs what it lacks. ETCD_BIN picks the etcd; TESTS narrows `make test` by name.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export PATH := $(PATH):/usr/sbin:/sbin

VERSIONS ?= 3.4.23 3.5.16 3.5.30 3.6.17 3.7.4
# The tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 8

install := tests/tools/install-packages
with-etcd = export ETCD_BIN ETCDCTL_BIN; \
	ETCD_BIN=$$(realpath "$$(command -v "$${ETCD_BIN:-$$(tests/tools/get-etcd system)}")"); \
	ETCDCTL_BIN=$${ETCDCTL_BIN:-$$(tests/tools/get-etcd system)ctl};

.PHONY: build demo test test-versions lint build-tools test-tools

build: build-tools
	cargo build --release --locked

demo: test-tools
	@$(with-etcd) cargo test --locked --quiet --test demo

test: test-tools
	@$(with-etcd) "$$ETCD_BIN" --version | sed -n 1p; cargo test --locked -- --test-threads=$(TEST_THREADS) $(TESTS)

test-versions:
	@failed=; for version in $(VERSIONS); do \
		etcd=$$(tests/tools/get-etcd $$version) && $(MAKE) --no-print-directory test ETCD_BIN="$$etcd" || failed+=" $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on etcd$$failed" >&2; exit 1; }

lint: build-tools
	@$(install) shellcheck=shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run tests/tools/*

build-tools:
	@$(install) cc=build-essential protoc=protobuf-compiler /usr/include/google/protobuf/descriptor.proto=libprotobuf-dev

test-tools: build-tools
	@$(install) strace=strace nft=nftables ip=iproute2 openssl=openssl
