# make run                 build everything and run an example on 4 ranks
# make test [ONLY=NAME]    the Rust tests, then the MPI programs of c-tests/ on every ABI
# make cluster-tests       MPI programs on private hosts, with and without UCC, and under Slurm [SUSPEND_SECONDS=90]
# make test-aarch64        the C programs, cross-compiled and run under qemu
# make bench [PEERS=DIRS]  time Tercet beside the installed MPIs, and those in the prefixes DIRS
# make sanitize            the engine's unit tests under the address sanitizer
# make lint                formatters and linters
# make header              rewrite include/mpi.h after a change to capi/
# make install PREFIX=DIR  a tree that still works after it is moved
# make packages            the targets tarball, deb and wheel, into build/packages
# make test-packages       installs and uses each, and tries the build systems
#
# PROFILE=dev builds without optimisation, ABIS names the libraries to build, and FORTRAN=no
# leaves out everything Fortran. The module files are built when the compiler FC is found.
# TARGET, a Rust target, cross-compiles together with a CC for it.

PREFIX ?= /usr/local
PROFILE ?= release
ABIS ?= standard mpich openmpi
FORTRAN ?= yes
CARGO ?= cargo
CFLAGS ?= -O2
ifeq ($(origin FC),default)
FC := gfortran
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all install compiler run test sanitize c-tests cluster-tests test-aarch64 bench packages tarball deb wheel test-packages lint header clean cargo

# Make cannot name a path with a space, so everything is built under relative paths and
# PREFIX reaches the shell through the environment.
export DESTINATION = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
BUILD := build$(TARGET:%=/%)
OUT := $(BUILD)/$(PROFILE)$(if $(filter no,$(FORTRAN)),-no-fortran)
# Another rustc may do the cross-compiling, and would rebuild the build scripts that are in target/.
CARGO_DIR := target$(if $(TARGET),/cross)
CARGO_OUT := $(CARGO_DIR)$(TARGET:%=/%)/$(patsubst dev,debug,$(PROFILE))
TRIAL := $(OUT)/prefix
COMPILE_C = $(CC) $(CFLAGS) -std=gnu11 -Wall -Wextra -Werror -fPIC -fexceptions -c
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKED := $(OUT)/tercet-$(VERSION)

library_standard := libmpi_abi.so.1
library_mpich := libtercet-mpich.so
library_openmpi := libtercet-openmpi.so
sonames_mpich := libmpi.so.12 libmpifort.so.12 libmpicxx.so.12 libmpich.so.12 libmpichfort.so.12 libmpichcxx.so.12
sonames_openmpi := libmpi.so.40 libmpi_mpifh.so.40 libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40 libmpi_cxx.so.40
shims = $(wildcard capi/shim/*.c capi/shim/$1/*.c)
objects = $(patsubst capi/shim/%.c,$(BUILD)/shim/$1/%.o,$(call shims,$1)) $(call fortran_objects,$1)
stand_ins = $(addprefix $(BUILD)/stand-ins/,$(sonames_$1))

AUDITOR := $(BUILD)/stand-ins/libtercet-audit.so

all: cargo $(AUDITOR) $(foreach abi,$(ABIS),$(OUT)/$(library_$(abi)) $(call stand_ins,$(abi)))

ifneq ($(FORTRAN),no)
-include fortran/rules.mk
endif

ifneq ($(if $(TARGET),,$(shell command -v $(firstword $(CXX)))),)
include capi/cxx/rules.mk
endif

cargo:
	+$(CARGO) build --target-dir $(CARGO_DIR) $(TARGET:%=--target %) --profile $(PROFILE) -p tercet-launcher -p tercet-abi $(ABIS:%=-p tercet-%)

# The empty recipe has make look at the archive's time again, so it links only after a change.
$(CARGO_OUT)/libtercet_%.a: cargo ;

define abi_rules
$(BUILD)/shim/$1/%.o: capi/shim/%.c $(wildcard include/*.h capi/shim/*.h)
	@mkdir -p $$(@D)
	$$(COMPILE_C) -Iinclude -DTERCET_ABI_$1 $$< -o $$@

$(OUT)/$(library_$1): $(CARGO_OUT)/libtercet_$1.a $$$$(call objects,$1) packaging/link packaging/exports.map
	CC='$(CC)' packaging/link $(PROFILE) $$@ $$(filter %.a %.o,$$^)

$(call stand_ins,$1): library := $(library_$1)
endef
$(foreach abi,standard mpich openmpi,$(eval $(call abi_rules,$(abi))))

# An empty library with a family's soname that depends on ours. It needs only our soname to link.
$(BUILD)/stand-ins/%: Makefile
	@mkdir -p $(@D)
	@$(CC) -shared -nostdlib -x c /dev/null -Wl,-soname,$(library) -o $@.ours
	@$(CC) -shared -nostdlib -Wl,-soname,$*,-rpath,'$$ORIGIN/..:$$ORIGIN',--no-as-needed $@.ours \
	    $(contents) -o $@
	@rm $@.ours

$(AUDITOR): capi/audit/audit.c Makefile
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -fPIC -shared -nostdlib -ffreestanding -fno-stack-protector -Wl,-z,defs \
	    -DSONAMES='$(foreach name,$(library_standard) $(sonames_mpich) $(sonames_openmpi),"$(name)",)' $< -o $@

install: all
	@packaging/install "$$DESTINATION" $(VERSION) $(CARGO_OUT) $(AUDITOR) \
	    $(foreach abi,$(ABIS),$(OUT)/$(library_$(abi)) $(call stand_ins,$(abi))) $(fortran_files)

compiler:
	@packaging/need cc:gcc objcopy:binutils /usr/include/stdio.h:libc6-dev

run: compiler
	@$(MAKE) install PREFIX=$(TRIAL) DESTDIR=
	$(TRIAL)/bin/mpicc -O2 docs/examples/heat.c -o $(OUT)/heat -lm
	$(TRIAL)/bin/mpiexec -n 4 $(OUT)/heat

# The programs that run again with all their buffers in the memory of the stand-in GPU driver.
ON_DEVICE ?= collective_neighbours file_access pack.c send_buffers
# A whole run of this ABI also shows that the programs call every function.
COVERED := $(if $(ONLY),,$(filter standard,$(ABIS)))
test:
	@packaging/need $$(cat packaging/test-packages)
	@$(MAKE) install PREFIX=$(TRIAL) DESTDIR=
	PREFIX_UNDER_TEST="$$PWD/$(TRIAL)" $(CARGO) test --target-dir target --workspace $(ONLY)
	$(if $(COVERED),c-tests/coverage $(TRIAL))
	c-tests/run --abis '$(filter-out $(COVERED),$(ABIS))' $(TRIAL) $(ONLY)
	$(if $(ONLY),,ALL_ON_DEVICE=1 c-tests/run --abis $(firstword $(ABIS)) $(TRIAL) $(ON_DEVICE))

# The programs that hold wherever their ranks are, with those dealt to two private hosts in turn. 77 means skipped.
ACROSS_HOSTS ?= device_ file_consistency flow_control p2p random_traffic send_buffers sessions rma_busy_target rma_contention rma_counters rma_network rma_requests
cluster-tests:
	@$(MAKE) install PREFIX=$(TRIAL) DESTDIR=
	for network in ucx ofi; do TERCET_NETWORK=$$network TERCET_HOSTFILE="$$PWD/c-tests/hosts/two-hosts" \
	    c-tests/hosts/cluster 2 c-tests/run --abis standard $(TRIAL) $(ACROSS_HOSTS) || [ $$? = 77 ] || exit; done
	c-tests/hosts/checkpoint $(TRIAL) $(SUSPEND_SECONDS) || [ $$? = 77 ]
	ALL_ON_DEVICE=1 TERCET_HOSTFILE="$$PWD/c-tests/hosts/two-hosts" c-tests/hosts/cluster 2 c-tests/run --abis standard $(TRIAL) send_buffers || [ $$? = 77 ]
	c-tests/hosts/collective-modules $(TRIAL) || [ $$? = 77 ]

test-aarch64:
	+c-tests/aarch64 $(PROFILE) $(ONLY)

# RUSTC_BOOTSTRAP lets a stable compiler take the flag. Naming the target keeps it from the build scripts.
# Forced inlining makes functions that take minutes to instrument.
# The last test left out measures time, and the others are too slow here.
sanitize:
	+RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zsanitizer=address -Zinline-llvm=no' CARGO_INCREMENTAL=0 \
	    ASAN_OPTIONS=detect_stack_use_after_return=1:allocator_may_return_null=1 \
	    $(CARGO) test --target-dir target/sanitize --target host-tuple -p tercet --lib $(ONLY) -- \
	    $(addprefix --skip ,large_teams large_nodes flags_cross four_times logarithmic_time relies_on_buffering a_sampled_function)

c-tests:
	@$(MAKE) install PREFIX=$(TRIAL) DESTDIR=
	c-tests/run --abis '$(ABIS)' $(TRIAL) $(ONLY)

bench:
	@$(MAKE) install PREFIX=$(TRIAL) DESTDIR=
	bench/run.py $(BENCH_FLAGS) $(TRIAL) $(PEERS)

packages: tarball deb wheel

# A fresh tree, so that nothing of an earlier build is packed.
$(PACKED): all
	@rm -rf $@
	@$(MAKE) install PREFIX=$@ DESTDIR=
	@mkdir -p build/packages

tarball: $(PACKED)
	tar czf build/packages/$(<F)-linux-$$(uname -m).tar.gz --owner=0 --group=0 -C $(<D) $(<F)

deb: $(PACKED)
	packaging/deb $< $(VERSION) build/packages

wheel: $(PACKED)
	python3 packaging/wheel_backend.py $< build/packages

test-packages: packages
	packaging/tests/packages build/packages
	packaging/tests/build-systems $(PACKED)

lint:
	+packaging/lint

header:
	$(CARGO) run --target-dir target -p tercet-header

clean:
	rm -rf build target
