//! Entry points for programs whose default INTEGER has 8 bytes. Each narrows its arguments and calls an ordinary entry
//! point: that of the large-count form if there is one, so that counts need no narrowing.
//!
//! The library has them under names of their own. A static library gives a program the usual names, and keeps them
//! hidden, so that libraries with 4-byte integers work beside it.

use crate::description::{Direction, Parameter, Procedure, Returns, Type};
use crate::entries::{Entry, lines, list_or_void, result_type};
use crate::symbols::{self, Abi, Interface};

/// MPI-1's attributes are default integers, which here have the kind of an address.
const SYNONYMS: [(&str, &str); 3] =
    [("Attr_get", "Comm_get_attr"), ("Attr_put", "Comm_set_attr"), ("Keyval_create", "Comm_create_keyval")];

fn symbol(procedure: &Procedure, interface: Interface) -> String {
    format!("mpi_i8_{}{}", procedure.c_name().to_lowercase(), if interface == Interface::F08 { "_f08" } else { "" })
}

fn large_form<'a>(procedures: &'a [Procedure], procedure: &Procedure) -> Option<&'a Procedure> {
    procedures.iter().find(|other| other.large && other.name == procedure.name)
}

/// A datatype from a large-count constructor could not be decoded by the ordinary calls.
fn served_by<'a>(procedures: &'a [Procedure], procedure: &'a Procedure) -> &'a Procedure {
    let synonym = SYNONYMS.iter().find(|(old, _)| *old == procedure.name);
    let synonym = synonym.and_then(|(_, new)| procedures.iter().find(|other| other.name == *new));
    let keeps_form = procedure.name.starts_with("Type_") && procedure.name != "Type_size";
    synonym.or(large_form(procedures, procedure).filter(|_| !keeps_form)).unwrap_or(procedure)
}

/// The entry points, for the library.
pub fn file(procedures: &[Procedure]) -> String {
    let mut text = String::from("/* Generated from procedures.txt. */\n#include \"wide.h\"\n");
    let mut bodies: Vec<(String, String)> = Vec::new();
    // The large-count forms come first, since the others may call them.
    let served = procedures.iter().rev().filter(|p| !p.is_callback && std::ptr::eq(served_by(procedures, p), *p));
    for (procedure, interface) in served.flat_map(|p| [(p, Interface::Old), (p, Interface::F08)]) {
        let procedure = &procedure.with_types(|kind| if kind == Type::Narrow { Type::Aint } else { kind });
        let entry = Entry { procedure, abi: Abi::Standard, interface, wide: true };
        let (name, result, inner) =
            (symbol(procedure, interface), result_type(procedure.returns, "void"), entry.function());
        let (head, body) = adaptor(entry, large_form(procedures, procedure).filter(|_| !procedure.large));
        if let Some((same, _)) = bodies.last().filter(|(_, other)| *other == inner) {
            text += &format!("{result} {name}{head} __attribute__((alias(\"{same}\")));\n");
        } else {
            text += &format!("static {result} narrow_{name}{inner}{result} {name}{head} {{\n{body}}}\n");
            bodies.push((name, inner));
        }
    }
    text
}

/// The usual names, for the static library.
pub fn forwarders(procedures: &[Procedure]) -> String {
    let mut targets = symbols::of_wide_modules();
    for procedure in procedures.iter().filter(|procedure| !procedure.is_callback) {
        for interface in [Interface::Old, Interface::F08] {
            let names = symbols::of_procedure(procedure, Abi::Standard, interface);
            targets.push((symbol(served_by(procedures, procedure), interface), names));
        }
    }
    let mut text = String::from("/* Generated from procedures.txt. */\n#include \"forwarders.h\"\n");
    for (target, names) in targets.iter().filter(|(_, names)| !names.is_empty()) {
        let labels: String = names.iter().map(|name| format!("NAME({name}) ")).collect();
        text += &format!("FORWARD({labels}, {target});\n");
    }
    text
}

fn is_default_integer(kind: Type) -> bool {
    use Type::*;
    matches!(kind, Int | Logical | Handle(_) | Length | Index | Weights | Errcodes) || is_status(kind)
}

fn is_status(kind: Type) -> bool {
    matches!(kind, Type::Status | Type::FStatus | Type::F08Status)
}

/// The parameter list and the body. A default integer `x` arrives as `wide_x`.
fn adaptor(entry: Entry, large: Option<&Procedure>) -> (String, String) {
    let procedure = entry.procedure;
    let outer = |p: &Parameter| format!("{}{}", if is_default_integer(p.kind) { "wide_" } else { "" }, p.name);
    let declare =
        |p: &Parameter| if is_default_integer(p.kind) { format!("Wide *{}", outer(p)) } else { entry.declaration(p) };
    let has_ierror = procedure.returns == Returns::Ierror;
    let list = |each: &dyn Fn(&Parameter) -> String, ierror: &str, length: &str| {
        let parameters = procedure.fortran_parameters().map(each).chain(has_ierror.then(|| ierror.to_string()));
        parameters.chain(entry.hidden_lengths().map(|name| format!("{length}{name}"))).collect::<Vec<_>>()
    };
    let head = format!("({})", list_or_void(list(&declare, "Wide *ierror", "size_t ")));
    let arguments = list(&|p| p.name.to_string(), "&call.error", "").join(", ");
    let call = format!("narrow_{}({arguments});", symbol(procedure, entry.interface));
    if matches!(procedure.returns, Returns::Double | Returns::Aint) {
        return (head, lines([format!("return {call}")]));
    }

    // The call's record names a handle, and the lengths of arrays are among the scalars.
    let mut integers: Vec<_> = procedure.parameters.iter().filter(|p| is_default_integer(p.kind)).collect();
    integers.sort_by_key(|p| (p.dimensions.is_some(), !matches!(p.kind, Type::Handle(_))));
    let handles = integers.iter().take_while(|p| p.dimensions.is_none() && matches!(p.kind, Type::Handle(_))).count();
    let (mut before, after): (Vec<_>, Vec<_>) = integers.iter().map(|p| convert(entry, p)).unzip();
    before.insert(handles, entry.call_record());
    if let Some(large) = large.filter(|large| large.parameters.len() == procedure.parameters.len()) {
        let widened = procedure
            .parameters
            .iter()
            .zip(&large.parameters)
            .filter(|(p, other)| p.kind == Type::Int && other.kind != p.kind);
        let tests: Vec<_> =
            widened.filter(|(p, _)| p.dimensions.is_none()).map(|(p, _)| format!("!fits(*wide_{})", p.name)).collect();
        let forward = format!("{}({})", symbol(large, entry.interface), list(&outer, "ierror", "").join(", "));
        before.splice(..0, (!tests.is_empty()).then(|| format!("if ({}) return {forward};", tests.join(" || "))));
    }
    let end = if has_ierror { "report_wide(finish(&call, NULL), ierror);" } else { "" };
    (head, lines([before, vec![format!("if (!call.error) {call}")], after, vec![end.to_string()]].concat()))
}

/// The statements before the call and after it.
fn convert(entry: Entry, parameter: &Parameter) -> (String, String) {
    let &Parameter { name, direction, kind, dimensions } = parameter;
    let reading = match kind {
        _ if is_status(kind) => "WORDS",
        _ if direction == Direction::Out => "UNREAD",
        Type::Logical => "TRUTHS",
        // The handles that a rank need not give may hold anything.
        Type::Handle(_) => "WORDS",
        _ => "NUMBERS",
    };
    let length = match dimensions {
        None => "1".to_string(),
        Some(_) if kind == Type::Index => "*incount".to_string(),
        Some(length) => array_length(entry, length),
    };
    let length = if is_status(kind) { format!("(Wide)STATUS_WORDS * {length}") } else { length };
    let before = match kind {
        Type::Errcodes => format!("int *{name} = (int *)wide_{name};"),
        _ if dimensions.is_some() || is_status(kind) => {
            format!(
                "Wide {name}_items = {length}; int *{name} = narrow_all(&call, \"{name}\", wide_{name}, {name}_items, {reading});"
            )
        }
        Type::Handle(_) if direction != Direction::Out => format!("int {name}[] = {{(int)*wide_{name}}};"),
        Type::Handle(_) => format!("int {name}[] = {{UNWRITTEN}};"),
        _ => format!("int {name}[] = {{narrow(&call, \"{name}\", wide_{name}, {reading})}};"),
    };
    let after = match kind {
        _ if matches!(direction, Direction::In | Direction::InByAddress) => String::new(),
        Type::Errcodes => format!("widen_in_place(wide_{name}, count_spawned(*intercomm, {length}));"),
        _ if dimensions.is_some() || is_status(kind) => format!("widen({name}, wide_{name}, {name}_items, {reading});"),
        _ => format!("widen({name}, wide_{name}, 1, UNREAD);"),
    };
    (before, after)
}

fn array_length(entry: Entry, length: &str) -> String {
    match length.trim_end_matches(')').split_once('(') {
        Some((function, arguments)) => {
            format!("{function}(&call{}{arguments})", if arguments.is_empty() { "" } else { ", " })
        }
        None => match length {
            "peers" | "sources" | "destinations" => format!("count_{length}(&call)"),
            "peers_unless_in_place" => {
                let address = if entry.takes_descriptors() { "sendbuf->base" } else { "sendbuf" };
                format!("sentinel_at({address}) == IN_PLACE ? 0 : count_peers(&call)")
            }
            "" => panic!("procedures.txt gives no length for an array of {}", entry.procedure.name),
            _ => {
                length.split_once(',').map_or(format!("*{length}"), |(rows, count)| format!("(Wide){rows} * *{count}"))
            }
        },
    }
}
