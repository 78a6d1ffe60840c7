//! The Fortran interface blocks of the modules `mpi` and `mpi_f08`.

use crate::description::{Direction, Parameter, Procedure, Returns, Type};
use crate::symbols::{Interface, f08_specific};

/// Each procedure of `use mpi`, and its profiling twin.
pub fn of_mpi(procedures: &[Procedure]) -> String {
    let mut text = String::new();
    for procedure in procedures.iter().filter(|procedure| !procedure.large && !procedure.is_callback) {
        for name in [procedure.c_name(), format!("P{}", procedure.c_name())] {
            let plain = body(procedure, &name, Interface::Old);
            text += &if procedure.has(|kind| kind == Type::Pointer) {
                let with_c_pointer =
                    procedure.with_types(|kind| if kind == Type::Pointer { Type::Address } else { kind });
                let other = body(&with_c_pointer, &format!("{name}_cptr"), Interface::Old);
                format!("interface {name}\n{plain}{other}end interface\n")
            } else {
                format!("interface\n{plain}end interface\n")
            };
        }
    }
    text
}

/// The callbacks' abstract interfaces, then each generic of `use mpi_f08` and its profiling twin.
pub fn of_mpi_f08(procedures: &[Procedure], wide: bool) -> String {
    let mut text = String::new();
    for callback in procedures.iter().filter(|procedure| procedure.is_callback) {
        text += &format!("abstract interface\n{}end interface\n", body(callback, &callback.c_name(), Interface::F08));
    }
    let callable: Vec<&Procedure> = procedures.iter().filter(|p| p.in_f08 && !p.is_callback).collect();
    for forms in callable.chunk_by(|one, next| one.name == next.name) {
        for (number, form) in forms.iter().enumerate() {
            // A generic cannot tell callbacks apart, nor address from count integers: their kinds are equal.
            // Nor, among integers of one kind, one more count from the optional IERROR.
            let generic =
                if form.has(|kind| matches!(kind, Type::Procedure(_))) || wide && form.name == "Type_get_envelope" {
                    form.c_name()
                } else if number > 0 && same_kinds(forms[0], form, wide) {
                    continue;
                } else {
                    forms[0].c_name()
                };
            for prefix in ["", "P"] {
                let specific = body(form, &format!("{prefix}{}", f08_specific(form)), Interface::F08);
                text += &format!("interface {prefix}{generic}\n{specific}end interface\n");
            }
        }
    }
    text
}

fn same_kinds(one: &Procedure, other: &Procedure, wide: bool) -> bool {
    let has_8_bytes = |kind| kind == Type::Count || wide && kind == Type::Int;
    let merged = |procedure: &Procedure| procedure.with_types(|kind| if has_8_bytes(kind) { Type::Aint } else { kind });
    merged(one).parameters == merged(other).parameters
}

fn body(procedure: &Procedure, name: &str, interface: Interface) -> String {
    let mut names: Vec<&str> = procedure.fortran_parameters().map(|parameter| parameter.name).collect();
    let mut declarations: String =
        procedure.fortran_parameters().map(|p| declaration(procedure, p, interface)).collect();
    let unit = match procedure.returns {
        Returns::Ierror | Returns::Nothing => "subroutine",
        Returns::Double | Returns::Aint => "function",
    };
    match procedure.returns {
        Returns::Ierror => {
            names.push("ierror");
            let attributes = if interface == Interface::F08 { ", optional, intent(out)" } else { "" };
            declarations += &format!("    integer{attributes} :: ierror\n");
        }
        Returns::Nothing => {}
        Returns::Double => declarations += &format!("    real(kind=8) :: {name}\n"),
        Returns::Aint => declarations += &format!("    integer(kind=MPI_ADDRESS_KIND) :: {name}\n"),
    }
    let names = names.chunks(3).map(|chunk| chunk.join(", ")).collect::<Vec<_>>().join(", &\n      ");
    format!("  {unit} {name}({names})\n    import\n{declarations}  end {unit}\n")
}

/// An argument of any type, kind and rank, by address. Each compiler takes the other's directive for a comment.
pub fn unchecked(name: &str) -> String {
    format!(
        "    type(*), dimension(*) :: {name}\n    !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    !DIR$ IGNORE_TKR {name}\n"
    )
}

fn declaration(procedure: &Procedure, parameter: &Parameter, interface: Interface) -> String {
    let &Parameter { name, direction, kind, dimensions } = parameter;
    let f08 = interface == Interface::F08;
    if !f08 && (kind.is_choice() || kind == Type::Detached) {
        return unchecked(name);
    }
    let is_status_array = kind == Type::FStatus || (kind == Type::Status && !f08);
    let type_name = match kind {
        Type::Procedure(callback) if f08 => return format!("    procedure(MPI_{callback}) :: {name}\n"),
        Type::Procedure(_) => return format!("    external :: {name}\n"),
        _ if is_status_array => "integer".to_string(),
        _ if kind.is_choice() => "type(*), dimension(..)".to_string(),
        _ if kind.is_text() => "character(len=*)".to_string(),
        Type::Handle(handle) | Type::Deferred(Some(handle)) if f08 => format!("type(MPI_{handle})"),
        Type::Status | Type::F08Status => "type(MPI_Status)".to_string(),
        Type::Address if procedure.is_callback => "type(c_ptr), value".to_string(),
        Type::Address => "type(c_ptr)".to_string(),
        Type::Pointer | Type::Detached if f08 => "type(c_ptr)".to_string(),
        Type::Aint | Type::Pointer => "integer(kind=MPI_ADDRESS_KIND)".to_string(),
        Type::Offset => "integer(kind=MPI_OFFSET_KIND)".to_string(),
        Type::Count => "integer(kind=MPI_COUNT_KIND)".to_string(),
        Type::Logical | Type::AnyLogical => "logical".to_string(),
        _ => "integer".to_string(),
    };
    // What may be a sentinel, or may stay partly as it was, is not INTENT(OUT).
    let may_stay = kind.is_choice() || matches!(kind, Type::Status | Type::Weights | Type::Errcodes);
    let intent = match direction {
        _ if !f08 || procedure.is_callback || (kind == Type::Location && name == "location") => "",
        Direction::In | Direction::InByAddress => ", intent(in)",
        Direction::InOut => ", intent(inout)",
        Direction::Out if may_stay => "",
        Direction::Out => ", intent(out)",
    };
    let outlives_call =
        matches!(kind, Type::Buffer { asynchronous: true, .. } | Type::Memory | Type::Location | Type::Deferred(_));
    let asynchronous = if outlives_call { ", asynchronous" } else { "" };
    let shape = match dimensions {
        None if is_status_array => "(MPI_STATUS_SIZE)".to_string(),
        None => String::new(),
        Some(_) if is_status_array => "(MPI_STATUS_SIZE, *)".to_string(),
        Some(length)
            if !length.contains('(')
                && let Some((rows, _)) = length.split_once(',') =>
        {
            format!("({rows}, *)")
        }
        Some(_) => "(*)".to_string(),
    };
    format!("    {type_name}{intent}{asynchronous} :: {name}{shape}\n")
}
