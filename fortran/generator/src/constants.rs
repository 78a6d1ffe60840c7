//! Fortran's named constants, read from the `#define`s of our C header.

use crate::description::HANDLES;

#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub name: String,
    pub value: i64,
    /// The kind of handle, such as `Comm`, if it is one.
    pub handle: Option<&'static str>,
}

impl Constant {
    fn number(name: &str, value: i64) -> Constant {
        Constant { name: name.to_string(), value, handle: None }
    }

    pub fn integer_type(&self) -> &'static str {
        if self.name == "MPI_DISPLACEMENT_CURRENT" { "integer(kind=MPI_OFFSET_KIND)" } else { "integer" }
    }
}

pub fn read(header: &str) -> Vec<Constant> {
    let kinds = [("INTEGER", 4), ("ADDRESS", 8), ("OFFSET", 8), ("COUNT", 8)];
    let mut constants = kinds.map(|(name, bytes)| Constant::number(&format!("MPI_{name}_KIND"), bytes)).to_vec();
    for definition in header.lines().filter_map(|line| line.strip_prefix("#define ")) {
        constants.extend(defined_by(definition, &constants));
    }
    constants.into_iter().filter_map(as_fortran_has_it).collect()
}

/// Where default INTEGER and LOGICAL have 8 bytes.
pub fn widened(mut constants: Vec<Constant>) -> Vec<Constant> {
    let value = |name: &str| constants.iter().find(|constant| constant.name == name).map_or(0, |found| found.value);
    // mpi.h has no name for the pair; `capi/abi/src/handles.rs` has its number.
    let changes = [
        ("MPI_INTEGER_KIND", 8),
        ("MPI_INTEGER", value("MPI_INTEGER8")),
        ("MPI_LOGICAL", value("MPI_LOGICAL8")),
        ("MPI_2INTEGER", 0x233),
    ];
    for constant in &mut constants {
        constant.value = changes.iter().find(|(name, _)| *name == constant.name).map_or(constant.value, |new| new.1);
    }
    constants
}

/// Understands `NAME VALUE` and `NAME ((CAST)VALUE)`, where the value is a number or an earlier name.
fn defined_by(definition: &str, earlier: &[Constant]) -> Option<Constant> {
    let code = definition.split("/*").next()?;
    let words: Vec<&str> = code.split(['(', ')', ' ']).filter(|word| !word.is_empty()).collect();
    let (name, handle, value) = match words[..] {
        [name, value] | [name, "MPI_Offset", value] => (name, None, value),
        [name, cast, value] => {
            (name, Some(HANDLES.into_iter().find(|&kind| cast.strip_prefix("MPI_") == Some(kind))?), value)
        }
        _ => return None,
    };
    if let Some(original) = earlier.iter().find(|constant| constant.name == value) {
        return Some(Constant { name: name.to_string(), ..original.clone() });
    }
    let value = value.strip_prefix("0x").map_or(value.parse(), |digits| i64::from_str_radix(digits, 16)).ok()?;
    Some(Constant { handle, ..Constant::number(name, value) })
}

fn as_fortran_has_it(constant: Constant) -> Option<Constant> {
    if constant.name.starts_with("MPIX_") {
        return Some(constant);
    }
    let name = constant.name.strip_prefix("MPI_").filter(|name| !name.starts_with("T_"))?;
    Some(match name.strip_prefix("F_") {
        Some("STATUS_SIZE") => Constant::number("MPI_STATUS_SIZE", constant.value),
        Some(field) => Constant::number(&format!("MPI_{field}"), constant.value + 1),
        // C's limits on strings count the NUL.
        None if name.starts_with("MAX_") => Constant { value: constant.value - 1, ..constant },
        None => constant,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_take_their_fortran_values() {
        let header = "#define MPI_SUM ((MPI_Op)0x021)\n#define MPI_PLUS MPI_SUM\n#define MPI_ANY_TAG (-2)\n\
                      #define MPI_F_TAG 1\n#define MPI_MAX_INFO_KEY 256\n#define MPI_IN_PLACE ((void *)1)\n\
                      #define MPI_T_ERR_MEMORY 1005\n";
        let constants = read(header);
        let found: Vec<_> = constants[4..].iter().map(|c| (c.name.as_str(), c.value, c.handle)).collect();
        let sum = |name| (name, 33, Some("Op"));
        let rest = [("MPI_ANY_TAG", -2, None), ("MPI_TAG", 2, None), ("MPI_MAX_INFO_KEY", 255, None)];
        assert_eq!(found, [&[sum("MPI_SUM"), sum("MPI_PLUS")][..], &rest].concat());
    }
}
