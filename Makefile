# Each target installs what it lacks. ETCD_BIN picks the etcd; TESTS narrows `make test` by name.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export PATH := $(PATH):/usr/sbin:/sbin

VERSIONS ?= 3.4.23 3.5.16 3.5.30 3.6.17 3.7.4
FAILPOINT_VERSIONS ?= 3.5.30 3.6.17 3.7.4
# The tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 8
RELEASED ?= 4a78d88
SEED ?= 1
MINUTES ?= 20

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
target = $(shell rustc --print host-tuple)
release = etcd-vitals-$(version)-$(target)
install := tests/tools/install-packages
with-etcd = export ETCD_BIN ETCDCTL_BIN; \
	ETCD_BIN=$$(realpath "$$(command -v "$${ETCD_BIN:-$$(tests/tools/get-etcd system)}")"); \
	ETCDCTL_BIN=$${ETCDCTL_BIN:-$$(command -v "$${ETCD_BIN}ctl" || echo "$$(tests/tools/get-etcd system)ctl")};

.PHONY: scoreboard bench soak build dist image test-manifests test-kubernetes demo test test-versions test-pairings test-production test-failpoints test-slowness test-divergence lint build-tools test-tools

build: build-tools
	cargo build --release --locked

# With --target, the flag for static linking does not reach build scripts and macros.
# The kernel's random numbers are enough; gathering jitter would cost each TLS probe CPU time.
dist: build-tools
	AWS_LC_SYS_NO_JITTER_ENTROPY=1 RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target $(target)
	rm -rf dist/$(release) && mkdir -p dist/$(release)/{man,completions}
	$${CARGO_TARGET_DIR:-target}/$(target)/release/etcd-vitals install dist
	cp -r dist/etcd-vitals LICENSE README.md docs manifests dist/$(release)
	dist/etcd-vitals man dist/$(release)/man
	for shell in bash fish zsh; do dist/etcd-vitals completions $$shell >dist/$(release)/completions/etcd-vitals.$$shell; done
	cd dist && tar --owner=0 --group=0 -czf $(release).tar.gz $(release) && sha256sum $(release).tar.gz >$(release).tar.gz.sha256

image: dist
	@$(install) buildah=buildah
	rm -f dist/etcd-vitals-image.tar
	store=$$(mktemp -d); trap 'rm -rf "$$store"' EXIT; \
	buildah --storage-driver=vfs --root="$$store/root" --runroot="$$store/run" build --quiet --isolation=chroot \
		--file=Containerfile --tag=docker-archive:dist/etcd-vitals-image.tar:localhost/etcd-vitals:$(version) dist

demo: test-tools
	@$(with-etcd) cargo test --locked --quiet --test demo

test: test-tools
	@$(with-etcd) "$$ETCD_BIN" --version | sed -n 1p; cargo test --locked -- --test-threads=$(TEST_THREADS) $(TESTS)

test-versions:
	@failed=; for version in $(VERSIONS); do \
		etcd=$$(tests/tools/get-etcd $$version) && $(MAKE) --no-print-directory test ETCD_BIN="$$etcd" || failed+=" $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on etcd$$failed" >&2; exit 1; }

# The probe of one release against the sidecar of the other, both ways.
test-pairings: test-tools
	rm -rf target/released/source && mkdir -p target/released/source
	git archive $(RELEASED) | tar -x -C target/released/source
	cargo build --locked --manifest-path target/released/source/Cargo.toml --target-dir target/released
	RELEASED_BIN=$$PWD/target/released/debug/etcd-vitals $(MAKE) --no-print-directory test TESTS='--ignored pairings'

test-production: test-tools
	@$(with-etcd) "$$ETCD_BIN" --version | sed -n 1p; cargo test --locked --test production -- --test-threads=3 $(TESTS)

test-failpoints: test-tools
	@failed=; for version in $(FAILPOINT_VERSIONS); do \
		ETCD_BIN=$$(tests/tools/get-etcd $$version-failpoints) cargo test --locked --quiet --test failpoints -- $(TESTS) || failed+=" $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on etcd$$failed" >&2; exit 1; }

test-slowness: test-tools
	@$(with-etcd) cargo test --locked --quiet --test slowness -- $(TESTS)

# Debian's etcdctl, since the newer ones cannot restore a snapshot.
test-divergence: test-tools
	@ETCD_BIN=$$(tests/tools/get-etcd 3.5.30) NEWER_ETCD_BIN=$$(tests/tools/get-etcd 3.6.17) ETCDCTL_BIN=$$(tests/tools/get-etcd 3.4.23)ctl \
	SEED=$(SEED) MINUTES=$(MINUTES) cargo test --locked --quiet --test divergence

test-manifests: test-tools
	@$(with-etcd) export TOOLS; TOOLS=$$(tests/tools/get-tools); cargo test --locked --test manifests -- $(TESTS)

test-kubernetes: test-tools image
	@$(install) containerd=containerd runc=runc /usr/lib/cni/bridge=containernetworking-plugins dnsmasq=dnsmasq-base
	@$(with-etcd) export TOOLS IMAGES; TOOLS=$$(tests/tools/get-tools); IMAGES=$$(tests/tools/get-images); \
	cargo test --locked --test kubernetes -- --test-threads=3 $(TESTS)

scoreboard: test-tools
	@$(with-etcd) cargo test --locked --quiet --test scoreboard

# Debian's own etcd is too old to have a /readyz to compare with.
bench: test-tools dist
	@$(install) wrk=wrk
	@tests/tools/unpack-packages target/bench-tools prometheus-blackbox-exporter
	@ETCD_BIN=$${ETCD_BIN:-$$(tests/tools/get-etcd 3.6.17)}; $(with-etcd) \
	BENCH_TOOLS=$$PWD/target/bench-tools VITALS_BIN=$$PWD/dist/etcd-vitals cargo test --locked --quiet --test bench

soak: test-tools dist
	@$(with-etcd) SEED=$(SEED) MINUTES=$(MINUTES) VITALS_BIN=$$PWD/dist/etcd-vitals cargo test --locked --quiet --test soak

lint: build-tools
	@$(install) shellcheck=shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets --test '*' -- -D warnings
	deny=$$(tests/tools/get-cargo-deny); "$$deny" --locked check licenses bans sources
	shellcheck .ci/run tests/tools/* tests/kubernetes/boot

build-tools:
	@$(install) cc=build-essential protoc=protobuf-compiler /usr/include/google/protobuf/descriptor.proto=libprotobuf-dev

test-tools: build-tools
	@$(install) strace=strace nft=nftables ip=iproute2 openssl=openssl mkfs.ext4=e2fsprogs
