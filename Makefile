PREFIX ?= /usr/local
CARGO ?= cargo
PYTHON ?= python3
CARGO_TARGET_DIR ?= target
# The folder of the library and the program to install.
BUILT ?= $(CARGO_TARGET_DIR)/release

# The tests take TensorFlow from a virtual environment: the one that TENRILL_TEST_VENV names, or one made here.
TEST_VENV := $(if $(TENRILL_TEST_VENV),,.venv/installed)

prefix := $(abspath $(PREFIX))
root := $(DESTDIR)$(prefix)
# The other names that programs built for TensorFlow look for.
links := libtensorflow.so libtensorflow_cc.so.2 libtensorflow_framework.so libtensorflow_framework.so.2

.PHONY: build install install-library test lint venv bench ops

build:
	$(CARGO) build --release --locked -p tenrill-capi -p tenrill-cli

install: build
	$(MAKE) --no-print-directory install-library
	install -D "$(BUILT)/tenrill" "$(root)/bin/tenrill"

# Installs the library as it was last built, and its headers.
install-library:
	install -d "$(root)/lib/pkgconfig" "$(root)/include"
	install "$(BUILT)/libtensorflow.so" "$(root)/lib/libtensorflow.so.2"
	for link in $(links); do ln -sf libtensorflow.so.2 "$(root)/lib/$$link"; done
	cp -R include/. "$(root)/include"
	sed 's|@PREFIX@|$(prefix)|' crates/capi/tensorflow.pc.in > "$(root)/lib/pkgconfig/tensorflow.pc"

test: $(TEST_VENV)
	$(CARGO) test --workspace --locked --no-fail-fast

lint: venv
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy .

# Rewrites the list behind `tenrill::ops` from the signatures.
ops:
	TENRILL_UPDATE_OPS=1 $(CARGO) test -p tenrill --test tenrill every_op_has_a_typed_function

# For example, ARGS="--peers lstm". `bench/run measure --help` lists the rest.
bench: build
	bench/run measure --library "$(BUILT)/libtensorflow.so" $(ARGS)

venv: .venv/installed

.venv/installed: requirements-test.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@
