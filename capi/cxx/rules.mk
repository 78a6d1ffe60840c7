# With a C++ compiler, the stand-ins for the families' C++ libraries hold the MPI:: bindings.
# They do not depend on libstdc++: mpiexec may preload them, and a program may come with a newer one of its own.

cxx_sonames_mpich := libmpicxx.so.12 libmpichcxx.so.12
cxx_sonames_openmpi := libmpi_cxx.so.40

$(CARGO_OUT)/tercet-abi: cargo ;

build/cxx/%/numbers.h: $(wildcard capi/abi/src/*.rs) | $(CARGO_OUT)/tercet-abi
	@mkdir -p $(@D)
	$(CARGO_OUT)/tercet-abi $* >$@

build/cxx/%/bindings.o: capi/cxx/%.cc $(wildcard capi/cxx/*.h) include/mpi.h build/cxx/%/numbers.h
	$(CXX) -std=c++17 -O1 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -Iinclude -I$(@D) -DTERCET_ABI_$* -c $< -o $@
	objcopy --weaken $@

define cxx_rules
$(addprefix $(BUILD)/stand-ins/,$(cxx_sonames_$1)): build/cxx/$1/bindings.o
# Error handlers lead into the library, so it is never unloaded.
$(addprefix $(BUILD)/stand-ins/,$(cxx_sonames_$1)): contents := build/cxx/$1/bindings.o -lc -lgcc_s -Wl,-z,nodelete
endef
$(foreach abi,mpich openmpi,$(eval $(call cxx_rules,$(abi))))
