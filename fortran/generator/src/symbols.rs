//! The link-time names that Fortran programs of each ABI import.

use crate::description::{HANDLES, Procedure, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    /// `mpif.h` and `use mpi`.
    Old,
    F08,
}

impl Abi {
    /// Whether Fortran calls `MPI_X`, which a profiling tool may replace, rather than `PMPI_X`.
    /// Tools count on their family's habit.
    pub fn is_profiled(self, interface: Interface) -> bool {
        self == Abi::Standard || (self == Abi::Mpich && interface == Interface::Old)
    }
}

/// The standard's name for the procedure behind an `mpi_f08` generic.
pub fn f08_specific(procedure: &Procedure) -> String {
    format!("{}_f08{}", procedure.c_name(), if procedure.has(Type::is_choice) { "ts" } else { "" })
}

/// The four ways in which compilers spell an external name.
fn spellings(name: &str) -> [String; 4] {
    let lower = name.to_lowercase();
    [format!("{lower}_"), format!("{lower}__"), lower, name.to_uppercase()]
}

fn profiled_spellings(name: &str) -> Vec<String> {
    [spellings(name), spellings(&format!("p{name}"))].concat()
}

pub fn of_procedure(procedure: &Procedure, abi: Abi, interface: Interface) -> Vec<String> {
    let (mpi, name) = (procedure.prefix.to_lowercase(), procedure.name.to_lowercase());
    if interface == Interface::Old {
        let pointer_form = procedure.has(|kind| kind == Type::Pointer).then_some("_cptr");
        let suffixes = [""].into_iter().chain(pointer_form).filter(|_| !procedure.large);
        return suffixes.flat_map(|suffix| profiled_spellings(&format!("{mpi}_{name}{suffix}"))).collect();
    }
    let specific = f08_specific(procedure).to_lowercase()[mpi.len() + 1..].to_string();
    let (stems, profiling) = match abi {
        _ if !procedure.in_f08 => return Vec::new(),
        Abi::OpenMpi if procedure.large => return Vec::new(),
        Abi::OpenMpi => (vec![format!("{name}_f08")], ""),
        // MPICH 4 names the large-count forms otherwise than MPICH 5.
        Abi::Mpich if procedure.large => (vec![specific.replace("_c_f08", "_f08") + "_large", specific], "r"),
        Abi::Mpich => (vec![specific], "r"),
        Abi::Standard => return profiled_spellings(&format!("{mpi}_{specific}")),
    };
    let mut names: Vec<String> =
        stems.iter().flat_map(|stem| [format!("{mpi}_{stem}_"), format!("p{mpi}{profiling}_{stem}_")]).collect();
    if abi == Abi::Mpich && procedure.has(|kind| kind == Type::F08Status) {
        names.extend(["mpi", "pmpi"].map(|prefix| format!("__mpi_f08_types_MOD_{prefix}_{name}")));
    }
    names
}

/// Exports a function of the same file under these names.
pub fn aliases(function: &str, names: &[String]) -> String {
    let directives: String = names.iter().map(|name| format!(".weak {name}; .set {name}, {function}; ")).collect();
    format!("__asm__(\"{directives}\");\n")
}

/// What the modules of an ABI hold besides MPI's procedures. `glue/module_procedures.h` has the code.
pub fn of_modules(abi: Abi) -> String {
    let type_modules: &[&str] = match abi {
        Abi::Standard => &["mpi_f08_types"],
        Abi::Mpich => &["mpi_f08_types", "mpi_constants"],
        Abi::OpenMpi => &["mpi_f08_types", "mpi_types"],
    };
    let mut text = predefined_callbacks(abi) + &comparisons(abi) + &size_queries(abi);
    let mut synchronisers = profiled_spellings("mpi_f_sync_reg");
    synchronisers.extend(["mpi_f_sync_reg_f08", "mpi_f_sync_reg_f08ts"].map(spellings).concat());
    text += &aliases("keep_in_memory", &synchronisers);
    for module in type_modules {
        for handle in HANDLES {
            text += &type_record(module, module, &format!("Mpi_{}", handle.to_lowercase()), "handle");
        }
        text += &type_record(module, module, "Mpi_status", "status");
    }
    for name in ["C_ptr", "C_funptr"].iter().filter(|_| abi == Abi::OpenMpi) {
        text += &type_record("mpi_f08_types", "__iso_c_binding", name, "pointer");
    }
    text
}

/// Each predefined callback's function in the glue, and its name.
fn callbacks() -> Vec<(&'static str, String)> {
    let mut callbacks = vec![
        ("copy_narrow_attribute", "mpi_dup_fn".to_string()),
        ("copy_no_attribute", "mpi_null_copy_fn".to_string()),
        ("delete_no_attribute", "mpi_null_delete_fn".to_string()),
        ("convert_nothing", "mpi_conversion_fn_null".to_string()),
        ("convert_nothing", "mpi_conversion_fn_null_c".to_string()),
    ];
    for kind in ["comm", "type", "win"] {
        callbacks.push(("copy_attribute", format!("mpi_{kind}_dup_fn")));
        callbacks.push(("copy_no_attribute", format!("mpi_{kind}_null_copy_fn")));
        callbacks.push(("delete_no_attribute", format!("mpi_{kind}_null_delete_fn")));
    }
    callbacks
}

fn predefined_callbacks(abi: Abi) -> String {
    let names = |name: &str| {
        let in_module = (abi != Abi::Standard).then(|| format!("__mpi_f08_callbacks_MOD_{name}"));
        spellings(name).into_iter().chain(in_module).collect::<Vec<_>>()
    };
    callbacks().iter().map(|(function, name)| aliases(function, &names(name))).collect()
}

/// The operators `==` and `/=` on handles.
fn comparisons(abi: Abi) -> String {
    let names = |handle: &str, equal: bool| match (abi, if equal { ["eq", "eq"] } else { ["ne", "neq"] }) {
        (Abi::Standard, [op, _]) => spellings(&format!("mpi_{handle}_{op}")).to_vec(),
        (Abi::OpenMpi, [op, _]) => {
            ["mpi_f08_types", "mpi_types"].map(|module| format!("__{module}_MOD_ompi_{handle}_op_{op}")).to_vec()
        }
        (Abi::Mpich, [_, op]) => vec![
            format!("__mpi_constants_MOD_{handle}{op}"),
            format!("__mpi_f08_types_MOD_mpi_{handle}_{op}"),
            format!("__mpi_f08_types_MOD_mpi_{handle}_f08_{op}_f"),
            format!("__mpi_f08_types_MOD_mpi_{handle}_f_{op}_f08"),
        ],
    };
    let all = |equal| HANDLES.iter().flat_map(|handle| names(&handle.to_lowercase(), equal)).collect::<Vec<_>>();
    aliases("handles_are_equal", &all(true)) + &aliases("handles_differ", &all(false))
}

/// The specifics of `mpif.h`'s `MPI_Sizeof`: the name, type, rank and bytes of each.
pub fn typed_size_queries() -> impl Iterator<Item = (String, String, usize, u32)> {
    let types = [("integer", 1, &[1, 2, 4, 8][..]), ("real", 1, &[4, 8, 16]), ("complex", 2, &[4, 8, 16])];
    let kinds =
        types.into_iter().flat_map(|(name, parts, kinds)| kinds.iter().map(move |kind| (name, kind, parts * kind)));
    kinds.flat_map(|(name, kind, bytes)| {
        (0..=7).map(move |rank| {
            (format!("mpi_sizeof_{}{kind}_{rank}", &name[..1]), format!("{name}(kind={kind})"), rank, bytes)
        })
    })
}

fn own_size_queries() -> impl Iterator<Item = (String, Vec<String>)> {
    let typed = typed_size_queries().map(|(name, _, _, bytes)| (format!("size_is_{bytes}"), spellings(&name).to_vec()));
    typed.chain([("size_of_element".to_string(), spellings("mpi_sizeof_f08ts").to_vec())])
}

/// The modules' procedures that differ with 8-byte integers: each function of the library, and its usual names.
pub fn of_wide_modules() -> Vec<(String, Vec<String>)> {
    let operator = |op| HANDLES.iter().flat_map(|handle| spellings(&format!("mpi_{handle}_{op}"))).collect();
    let operators = [("handles_are_equal".to_string(), operator("eq")), ("handles_differ".to_string(), operator("ne"))];
    let callbacks = callbacks().into_iter().filter(|(function, _)| function.ends_with("_attribute"));
    let callbacks = callbacks.map(|(function, name)| (function.replace("_narrow", ""), spellings(&name).to_vec()));
    let all = own_size_queries().chain(operators).chain(callbacks);
    all.map(|(function, names)| (format!("mpi_i8_{function}"), names)).collect()
}

/// The procedures behind `MPI_Sizeof`, which the families have one of for each type.
fn size_queries(abi: Abi) -> String {
    #[rustfmt::skip]
    const TYPES: [(&str, u32, &[&str]); 12] = [
        // Its name in Open MPI and in MPICH's mpi_f08, its bytes, and its names in MPICH's mpi module.
        ("character", 1, &["ch", "ch1"]), ("logical", 4, &["l", "l4"]),
        ("int8", 1, &["i1"]), ("int16", 2, &["i2"]), ("int32", 4, &["i", "i4"]), ("int64", 8, &["i8"]),
        ("real32", 4, &["r", "r4"]), ("real64", 8, &["d", "r8"]), ("real128", 16, &["r16"]),
        ("complex32", 8, &["cx", "cx8"]), ("complex64", 16, &["cx16"]), ("complex128", 32, &["cx32"]),
    ];
    let names = |name: &str, short_names: &[&str]| -> Vec<String> {
        if abi == Abi::OpenMpi {
            let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".to_string()]);
            return ranks.flat_map(|rank| ["mpi", "pmpi"].map(|mpi| format!("{mpi}_sizeof_{name}_{rank}_"))).collect();
        }
        let sized = if name.ends_with(|last: char| last.is_ascii_digit()) { "x" } else { "" };
        let old =
            short_names.iter().flat_map(|name| ["", "v"].map(|v| format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{v}")));
        old.chain([format!("__mpi_f08_types_MOD_mpi_sizeof_{sized}{name}")]).collect()
    };
    match abi {
        Abi::Standard => own_size_queries().map(|(function, names)| aliases(&function, &names)).collect(),
        _ => {
            TYPES.iter().map(|(name, bytes, short)| aliases(&format!("size_is_{bytes}"), &names(name, short))).collect()
        }
    }
}

/// The record by which gfortran knows a type inside a polymorphic variable.
fn type_record(holder: &str, module: &str, name: &str, layout: &str) -> String {
    let full_name = format!("{module}_{name}");
    let symbol = |part: &str| format!("__{holder}_MOD___{part}_{full_name}");
    format!("TYPE_RECORD({}, {}, {layout}, {});\n", symbol("vtab"), symbol("def_init"), type_hash(&full_name))
        + &aliases(&format!("copy_{layout}"), &[symbol("copy")])
}

/// The sdbm hash, cut to eight digits as gfortran does.
fn type_hash(name: &str) -> u32 {
    name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(65599).wrapping_add(byte.into())) % 100_000_000
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::description::parse;

    #[test]
    fn each_family_has_its_own_f08_names() {
        let forms = parse("Send buf:buffer count:int|count").unwrap();
        let names = |form: usize, abi| of_procedure(&forms[form], abi, Interface::F08).join(" ");
        assert_eq!(names(0, Abi::OpenMpi), "mpi_send_f08_ pmpi_send_f08_");
        assert!(
            names(1, Abi::Standard).starts_with("mpi_send_c_f08ts_ mpi_send_c_f08ts__ mpi_send_c_f08ts MPI_SEND_C")
        );
        assert_eq!(
            names(1, Abi::Mpich),
            "mpi_send_f08ts_large_ pmpir_send_f08ts_large_ mpi_send_c_f08ts_ pmpir_send_c_f08ts_"
        );
    }
}
