# The Fortran layer: C objects for every library, and our own ABI's mpif.h and modules.
# None of it depends on the profile or on the engine, so it is rarely rebuilt.

GENERATOR := build/fortran/generator
GLUE := $(wildcard fortran/glue/*.c)
GLUE_HEADERS := $(wildcard fortran/glue/*.h)
MODULES := mpi.mod mpi_f08.mod mpi_f08_types.mod mpi_ext.mod mpi_f08_ext.mod
HAS_COMPILER := $(shell command -v $(firstword $(FC)))

fortran_objects = $(patsubst fortran/glue/%.c,build/fortran/$1/%.o,$(GLUE)) build/fortran/$1/entries.o \
    $(if $(filter standard,$1),build/fortran/wide/entries.o)
fortran_sources := $(addprefix build/fortran/,mpif.h mpi.f90 $(addprefix variants/,i8/mpi.f90 i8/mpif.h promoted/mpif.h i8-promoted/mpif.h))
fortran_files := $(fortran_sources) $(addprefix build/fortran/,libmpi_abi_i8.a $(if $(HAS_COMPILER),$(MODULES) compiler))
all: $(fortran_files)

$(GENERATOR): fortran/procedures.txt $(wildcard fortran/generator/src/*.rs)
	+$(CARGO) build --target-dir target -p tercet-fortran
	@mkdir -p $(@D)
	@cp target/debug/tercet-fortran $@

$(fortran_sources): $(GENERATOR) include/mpi.h
	@mkdir -p $(@D)
	$(GENERATOR) $@ include/mpi.h >$@

# gfortran leaves a module file alone if it would not change. `compiler` tells mpifort whose they are.
$(addprefix build/fortran/,$(MODULES) compiler) &: build/fortran/mpi.f90
	$(FC) -cpp -Wall -Werror -fsyntax-only -J$(@D) $<
	@$(FC) -dumpversion >$(@D)/compiler
	@touch $(@D)/*.mod

build/fortran/%/entries.c: $(GENERATOR)
	@mkdir -p $(@D)
	$(GENERATOR) $* >$@

build/fortran/wide/entries.o build/fortran/forwarders/entries.o: %.o: %.c $(GLUE_HEADERS) $(wildcard fortran/wide/*.h) include/mpi.h
	$(COMPILE_C) -O1 -Iinclude -Ifortran/glue -Ifortran/wide -DTERCET_ABI_standard $< -o $@

build/fortran/libmpi_abi_i8.a: build/fortran/forwarders/entries.o
	@rm -f $@
	$(AR) rcs $@ $<

define glue_rules
build/fortran/$1/%.o: fortran/glue/%.c $(GLUE_HEADERS) $(if $(filter standard,$1),include/mpi.h)
	@mkdir -p $$(@D)
	$$(COMPILE_C) -Iinclude -DTERCET_ABI_$1 $$< -o $$@

# A thousand small functions: more optimisation would only take longer.
build/fortran/$1/entries.o: build/fortran/$1/entries.c $(GLUE_HEADERS) $(if $(filter standard,$1),include/mpi.h)
	$$(COMPILE_C) -O1 -Iinclude -Ifortran/glue -DTERCET_ABI_$1 $$< -o $$@
endef
$(foreach abi,standard mpich openmpi,$(eval $(call glue_rules,$(abi))))
