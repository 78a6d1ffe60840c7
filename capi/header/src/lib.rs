//! Makes `mpi.h`: the types of `mpi.h.in`, the numbers of `tercet-abi`, and cbindgen's reading of the entry points.

use std::error::Error;
use std::path::Path;

use tercet::datatype::Predefined;
use tercet::error::Class;
use tercet::op::Builtin;
use tercet_abi::{Abi, Numbers, classes, constants, handles};

/// The header for the sources under `repository`.
pub fn generate(repository: &Path) -> Result<String, Box<dyn Error>> {
    let frame = std::fs::read_to_string(repository.join("capi/header/mpi.h.in"))?;
    let prototypes = prototypes(&repository.join("capi/src/chapters.rs"))?;
    let named = |prefix: &str| -> String {
        prototypes.iter().map(|(result, rest)| format!("{result} {prefix}{rest};\n")).collect()
    };
    Ok(frame.replace("@constants@\n", &definitions()).replace("@functions@\n", &(named("") + "\n" + &named("P"))))
}

/// Every predefined handle but the families' extensions: its name, its C type and its numbers.
pub fn predefined_handles() -> impl Iterator<Item = (&'static str, &'static str, Numbers)> {
    let datatypes = Predefined::ALL.iter().map(|&each| (each.name(), "MPI_Datatype", handles::datatype(each)));
    let ops = Builtin::ALL.iter().map(|&each| (each.name(), "MPI_Op", handles::op(each)));
    handles::OTHERS.iter().copied().chain(datatypes).chain(ops).filter(|(name, ..)| !name.starts_with("MPIX_"))
}

/// Every integer constant.
pub fn integers() -> impl Iterator<Item = (&'static str, Numbers)> {
    let classes = Class::ALL.iter().map(|&class| (class.name(), classes::numbers(class)));
    constants::INTEGERS.iter().copied().chain(classes)
}

fn definitions() -> String {
    let integers = integers().map(|(name, numbers)| match numbers.of(Abi::Standard) {
        number @ ..0 => format!("#define {name} ({number})\n"),
        number => format!("#define {name} {number}\n"),
    });
    let cast = |(name, c_type, numbers): (&str, &str, Numbers)| match numbers.of(Abi::Standard) {
        number @ ..16 => format!("#define {name} (({c_type}){number})\n"),
        number => format!("#define {name} (({c_type}){number:#x})\n"),
    };
    let offset = ("MPI_DISPLACEMENT_CURRENT", "MPI_Offset", constants::MPI_DISPLACEMENT_CURRENT);
    let addresses = constants::ADDRESSES.iter().copied().chain([offset]);
    [integers.collect::<String>(), predefined_handles().map(cast).collect(), addresses.map(cast).collect()].join("\n")
}

/// Each function's result, and the rest of its declaration under the `MPI` name.
fn prototypes(chapters: &Path) -> Result<Vec<(String, String)>, Box<dyn Error>> {
    let (language, sort_by) = (cbindgen::Language::C, cbindgen::SortKey::Name);
    let mut config = cbindgen::Config { language, sort_by, documentation: false, ..Default::default() };
    config.function.args = cbindgen::Layout::Horizontal;
    config.export.item_types = vec![cbindgen::ItemType::Functions];
    let mut output = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(chapters).generate()?.write(&mut output);
    Ok(String::from_utf8(output)?.lines().filter_map(prototype).collect())
}

fn prototype(line: &str) -> Option<(String, String)> {
    let (result, rest) = line.strip_suffix(");")?.split_once(" PMPI")?;
    let (name, parameters) = rest.split_once('(')?;
    let mut parameters: Vec<String> = parameters.split(", ").map(parameter).collect();
    // Rust cannot define a variadic function.
    if name == "_Pcontrol" {
        parameters.push("...".into());
    }
    Some((result.into(), format!("MPI{name}({})", parameters.join(", "))))
}

fn parameter(text: &str) -> String {
    let Some((c_type, name)) = text.rsplit_once(' ') else { return text.into() };
    declaration(c_type, name.trim_start_matches('_'))
}

/// Spells out `In<T>` and `Out<T>`. The standard's callback types are functions, not pointers.
fn declaration(c_type: &str, name: &str) -> String {
    if let Some(target) = c_type.strip_prefix("Out<").and_then(|rest| rest.strip_suffix('>')) {
        declaration(target, &format!("*{name}"))
    } else if let Some(target) = c_type.strip_prefix("In<").and_then(|rest| rest.strip_suffix('>')) {
        format!("const {}", declaration(target, &format!("*{name}")))
    } else if c_type.trim_end_matches("_c").ends_with("_function") {
        format!("{c_type} *{name}")
    } else if let Some((element, length)) = c_type.split_once('[') {
        format!("{element} ({name})[{length}")
    } else {
        format!("{c_type} {name}")
    }
}
