//! Debuggers look the MPIR interface up by name, also in a stripped mpiexec.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for name in [
        "proctable",
        "proctable_size",
        "debug_state",
        "being_debugged",
        "i_am_starter",
        "partial_attach_ok",
        "Breakpoint",
    ] {
        println!("cargo::rustc-link-arg-bin=mpiexec=-Wl,--export-dynamic-symbol=MPIR_{name}");
    }
}
