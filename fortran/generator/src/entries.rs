//! The C functions that Fortran calls. Each converts its arguments with `glue/` and calls MPI's C function.

use crate::description::{Direction, Parameter, Procedure, Returns, Type};
use crate::symbols::{self, Abi, Interface};

pub fn file(procedures: &[Procedure], abi: Abi) -> String {
    let mut text = String::from("/* Generated from procedures.txt. */\n#include \"module_procedures.h\"\n");
    for procedure in procedures.iter().filter(|procedure| !procedure.is_callback) {
        // Where two interfaces need the same code, they share it.
        let mut functions: Vec<(String, Vec<String>)> = Vec::new();
        for interface in [Interface::Old, Interface::F08] {
            let names = symbols::of_procedure(procedure, abi, interface);
            if names.is_empty() {
                continue;
            }
            let function = Entry { procedure, abi, interface, wide: false }.function();
            match functions.iter_mut().find(|(other, _)| *other == function) {
                Some((_, shared)) => shared.extend(names),
                None => functions.push((function, names)),
            }
        }
        if abi != Abi::Standard && procedure.helper.is_none() && !functions.is_empty() {
            text += &prototypes(procedure);
        }
        for (number, (function, names)) in functions.iter().enumerate() {
            let local = format!("fortran_{}_{number}", procedure.c_name());
            text += &format!("ENTRY {} {local}{function}", result_type(procedure.returns, "void"));
            // C code may have a function of its own with the plainest of the names.
            let bare = procedure.c_name().to_lowercase();
            let (yielding, others): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| *name == bare);
            text.extend(yielding.iter().map(|name| format!("YIELDING({name}, {local})\n")));
            text += &symbols::aliases(&local, &others);
        }
    }
    text + &symbols::of_modules(abi)
}

pub fn result_type(returns: Returns, otherwise: &'static str) -> &'static str {
    match returns {
        Returns::Double => "double",
        Returns::Aint => "MPI_Aint",
        Returns::Ierror | Returns::Nothing => otherwise,
    }
}

fn integer_type(kind: Type) -> &'static str {
    match kind {
        Type::Aint => "MPI_Aint",
        Type::Offset => "MPI_Offset",
        Type::Count => "MPI_Count",
        _ => "int",
    }
}

/// The families' headers may not be at hand, so their ABIs get prototypes from the description.
fn prototypes(procedure: &Procedure) -> String {
    let c_type = |parameter: &Parameter| match parameter.kind {
        _ if parameter.direction != Direction::In || parameter.dimensions.is_some() => "void *".to_string(),
        Type::Handle(handle) => format!("MPI_{handle}"),
        Type::Narrow => "MPI_Aint".to_string(),
        Type::Int | Type::Logical | Type::Aint | Type::Offset | Type::Count => integer_type(parameter.kind).to_string(),
        _ => "void *".to_string(),
    };
    let list = list_or_void(procedure.parameters.iter().map(c_type).collect());
    format!("{0} {1}({list}), P{1}({list});\n", result_type(procedure.returns, "int"), procedure.c_name())
}

pub fn list_or_void(items: Vec<String>) -> String {
    if items.is_empty() { "void".to_string() } else { items.join(", ") }
}

/// How one argument gets from Fortran to C and back.
#[derive(Default)]
struct Conversion {
    before: String,
    argument: String,
    after: String,
}

impl Conversion {
    fn plain(argument: String) -> Conversion {
        Conversion { argument, ..Conversion::default() }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub procedure: &'a Procedure,
    pub abi: Abi,
    pub interface: Interface,
    /// It is called for a program with 8-byte default integers.
    pub wide: bool,
}

impl Entry<'_> {
    pub fn takes_descriptors(self) -> bool {
        self.interface == Interface::F08 && self.abi != Abi::OpenMpi
    }

    pub fn hidden_lengths(self) -> impl Iterator<Item = String> {
        self.procedure.parameters.iter().filter(|p| p.kind.is_text()).map(|p| format!("{}_length", p.name))
    }

    /// The function from its parameter list on.
    pub fn function(self) -> String {
        let procedure = self.procedure;
        let mut parameters: Vec<String> = procedure.fortran_parameters().map(|p| self.declaration(p)).collect();
        if procedure.returns == Returns::Ierror {
            parameters.push("int *ierror".to_string());
        }
        parameters.extend(self.hidden_lengths().map(|length| format!("size_t {length}")));
        let helper = procedure.helper.or(procedure.descriptor_helper.filter(|_| self.takes_descriptors()));
        let body = helper.map_or_else(|| self.converting_body(), |helper| self.helper_body(helper));
        format!("({}) {{\n{body}}}\n", list_or_void(parameters))
    }

    pub fn declaration(self, parameter: &Parameter) -> String {
        let pointee = match parameter.kind {
            kind if kind.is_choice() && self.takes_descriptors() => "struct descriptor",
            kind if kind.is_text() => "char",
            kind if kind.is_choice() || parameter.dimensions == Some("3,n") => "void",
            Type::Procedure(_) | Type::Pointer | Type::Detached | Type::F08Status => "void",
            kind => integer_type(kind),
        };
        format!("{pointee} *{}", parameter.name)
    }

    /// What the glue needs to know of the call, such as whose error handler is in charge.
    pub fn call_record(self) -> String {
        let owner = self.procedure.parameters.iter().find_map(|parameter| match parameter.kind {
            Type::Handle(kind @ ("Comm" | "Win" | "File" | "Session")) if parameter.direction == Direction::In => {
                Some(format!(", .kind = OF_{}, .object = {}", kind.to_uppercase(), parameter.name))
            }
            _ => None,
        });
        let (name, profiled) = (self.procedure.c_name(), self.abi.is_profiled(self.interface));
        format!("struct call call = {{.name = \"{name}\", .profiled = {profiled}{}}};", owner.unwrap_or_default())
    }

    fn helper_body(self, helper: &str) -> String {
        let (function, constant) = helper.trim_end_matches(')').split_once('(').unwrap_or((helper, ""));
        let mut arguments = vec!["&call".to_string()];
        match constant {
            "" => {}
            "IS_LARGE" => arguments.push(self.procedure.large.to_string()),
            "IS_WIDE" => arguments.push(self.wide.to_string()),
            constant => arguments.push(constant.to_string()),
        }
        arguments.extend(self.procedure.parameters.iter().map(|parameter| parameter.name.to_string()));
        arguments.extend(self.hidden_lengths());
        let call = format!("call.error = {function}({});", arguments.join(", "));
        lines([self.call_record(), call, "report(finish(&call, NULL), ierror);".to_string()])
    }

    fn converting_body(self) -> String {
        let procedure = self.procedure;
        let conversions: Vec<Conversion> = procedure.parameters.iter().map(|p| self.convert(p)).collect();
        let arguments: Vec<&str> = conversions.iter().map(|conversion| conversion.argument.as_str()).collect();
        let prefix = if self.abi.is_profiled(self.interface) { "" } else { "P" };
        let call = format!("{prefix}{}({})", procedure.c_name(), arguments.join(", "));
        match procedure.returns {
            Returns::Ierror => {}
            Returns::Nothing => return lines([format!("{call};")]),
            Returns::Double | Returns::Aint => return lines([format!("return {call};")]),
        }
        let (start, call, end) = if conversions.iter().any(|conversion| conversion.before.contains("&call")) {
            let end = format!("report(finish(&call, {}), ierror);", self.new_request().unwrap_or("NULL"));
            (self.call_record(), format!("if (!call.error) call.error = {call};"), end)
        } else {
            (String::new(), format!("int error = {call};"), "report(error, ierror);".to_string())
        };
        let (before, after): (Vec<_>, Vec<_>) = conversions.into_iter().map(|c| (c.before, c.after)).unzip();
        lines([vec![start], before, vec![call], after, vec![end]].concat())
    }

    fn new_request(self) -> Option<&'static str> {
        let is_new = |p: &&Parameter| p.kind == Type::Handle("Request") && p.direction == Direction::Out;
        self.procedure.parameters.iter().find(is_new).map(|parameter| parameter.name)
    }

    fn convert(self, parameter: &Parameter) -> Conversion {
        let &Parameter { name, direction, kind, dimensions } = parameter;
        let by_value = direction == Direction::In && dimensions.is_none();
        let through = |before: String, argument: &str, after: String| Conversion {
            before,
            argument: format!("{argument}c_{name}"),
            after,
        };
        if let Some(part) = self.part_of_section(name) {
            return Conversion::plain(part);
        }
        match kind {
            Type::Handle(handle) if self.abi != Abi::Mpich || handle == "File" => convert_handle(parameter, handle),
            _ if kind.is_choice() => self.convert_choice(parameter),
            // MPI_Init's, which is where a program that was linked wrongly is stopped.
            Type::Absent if self.abi == Abi::Standard && name == "argc" => {
                Conversion { before: "check_integer_width(&call);".to_string(), ..Conversion::plain("0".to_string()) }
            }
            Type::Absent => Conversion::plain("0".to_string()),
            Type::Status => Conversion::plain(format!("status_of({name})")),
            Type::Weights => Conversion::plain(format!("weights_of({name})")),
            Type::Logical if by_value => Conversion::plain(format!("*{name} != 0")),
            Type::String { limit } if direction == Direction::Out => through(
                format!("char *c_{name} = text_buffer(&call, {});", limit.map_or("0".to_string(), |n| format!("*{n}"))),
                "",
                format!("give_text(c_{name}, {name}, {name}_length);"),
            ),
            Type::String { .. } | Type::Word => {
                let reader = if kind == Type::Word { "word_of" } else { "text_of" };
                through(format!("char *c_{name} = {reader}(&call, {name}, {name}_length);"), "", String::new())
            }
            Type::Length => through(
                format!("int c_{name} = with_terminator(*{name});"),
                "&",
                format!("if (c_{name} > 0) *{name} = c_{name} - 1;"),
            ),
            Type::Index => match dimensions {
                None => {
                    through(format!("int c_{name} = MPI_UNDEFINED;"), "&", format!("*{name} = from_one(c_{name});"))
                }
                Some(count) => Conversion {
                    before: format!("*{count} = MPI_UNDEFINED;"),
                    argument: name.to_string(),
                    after: format!("for (int i = 0; i < *{count}; i++) {name}[i]++;"),
                },
            },
            Type::Narrow if !by_value => match dimensions {
                None => through(format!("MPI_Aint c_{name} = 0;"), "&", format!("*{name} = (int)c_{name};")),
                Some(n) => through(format!("MPI_Aint *c_{name} = widened(&call, {name}, *{n});"), "", String::new()),
            },
            Type::Detached => through(
                format!("void *c_{name} = NULL;"),
                "&",
                match self.interface {
                    Interface::F08 => format!("*(void **){name} = detached_buffer(c_{name});"),
                    Interface::Old => format!("(void){name};"),
                },
            ),
            Type::AnyLogical | Type::FStatus | Type::F08Status => Conversion::plain(name.to_string()),
            _ => Conversion::plain(format!("{}{name}", if by_value { "*" } else { "" })),
        }
    }

    /// A count or datatype that an array section may replace with its own.
    fn part_of_section(self, name: &str) -> Option<String> {
        self.procedure.parameters.iter().filter(|_| self.takes_descriptors()).find_map(|buffer| match buffer.kind {
            Type::Buffer { described_by: Some((count, _)), .. } if name == count => {
                Some(format!("c_{}.count", buffer.name))
            }
            Type::Buffer { described_by: Some((_, datatype)), .. } if name == datatype => {
                Some(format!("c_{}.datatype", buffer.name))
            }
            _ => None,
        })
    }

    fn convert_choice(self, parameter: &Parameter) -> Conversion {
        let name = parameter.name;
        let pointer = |value: String| Conversion {
            before: format!("void *c_{name} = {value};"),
            argument: format!("c_{name}"),
            after: String::new(),
        };
        if !self.takes_descriptors() {
            return pointer(format!("buffer_of({name})"));
        }
        let section = format!("&call, \"{name}\", {name}");
        let copying = match parameter.kind {
            Type::Location => return pointer(format!("buffer_of({name}->base)")),
            Type::Buffer { described_by: Some((count, datatype)), .. } => {
                let is_partitioned = self.procedure.parameters.iter().any(|other| other.name == "partitions");
                let items = format!("{}, *{count}", if is_partitioned { "*partitions" } else { "1" });
                return Conversion {
                    before: format!("struct data c_{name} = data_of({section}, {items}, Datatype_to_c(*{datatype}));"),
                    ..Conversion::plain(format!("c_{name}.address"))
                };
            }
            Type::Memory => "NO_COPY",
            _ if parameter.direction == Direction::In => "COPY_IN",
            _ => "COPY_IN_AND_OUT",
        };
        pointer(format!("contiguous({section}, {copying})"))
    }
}

fn convert_handle(parameter: &Parameter, handle: &str) -> Conversion {
    let &Parameter { name, direction, dimensions, .. } = parameter;
    let Some(length) = dimensions else {
        let initial = match direction {
            Direction::In => return Conversion::plain(format!("{handle}_to_c(*{name})")),
            Direction::InOut | Direction::InByAddress => format!("{handle}_to_c(*{name})"),
            Direction::Out => "0".to_string(),
        };
        return Conversion {
            before: format!("MPI_{handle} c_{name} = {initial};"),
            argument: format!("&c_{name}"),
            after: match direction {
                Direction::InByAddress => String::new(),
                _ => format!("give_{handle}(c_{name}, {name});"),
            },
        };
    };
    let length = match length {
        "peers" | "sources" | "destinations" => format!("count_{length}(&call)"),
        "peers_unless_in_place" => "c_sendbuf == MPI_IN_PLACE ? 0 : count_peers(&call)".to_string(),
        count => format!("*{count}"),
    };
    let source = if direction == Direction::Out { "NULL" } else { name };
    Conversion {
        before: format!("MPI_{handle} *c_{name} = {handle}_array(&call, {source}, {length});"),
        argument: format!("c_{name}"),
        after: match direction {
            Direction::In => String::new(),
            _ => format!("give_{handle}_array(c_{name}, {name}, {length});"),
        },
    }
}

pub fn lines(statements: impl IntoIterator<Item = String>) -> String {
    statements.into_iter().filter(|statement| !statement.is_empty()).map(|line| format!("    {line}\n")).collect()
}
