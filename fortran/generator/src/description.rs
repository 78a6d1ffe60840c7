//! Reads `procedures.txt`, whose first lines explain the notation.

pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

type Text = &'static str;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Aint,
    Offset,
    Count,
    Logical,
    AnyLogical,
    Handle(Text),
    Status,
    FStatus,
    F08Status,
    String {
        limit: Option<Text>,
    },
    Word,
    Length,
    Index,
    Narrow,
    Buffer {
        asynchronous: bool,
        described_by: Option<(Text, Text)>,
    },
    Memory,
    Location,
    Pointer,
    Detached,
    Address,
    Weights,
    Errcodes,
    Procedure(Text),
    Absent,
    /// An integer, or a handle of this kind, that is written when a request completes.
    Deferred(Option<Text>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    InByAddress,
    Out,
    InOut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub name: Text,
    pub direction: Direction,
    pub kind: Type,
    /// What stands between the brackets of an array.
    pub dimensions: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Returns {
    Ierror,
    Nothing,
    Double,
    Aint,
}

/// One form of a procedure: a line with large counts gives two.
#[derive(Clone, Debug)]
pub struct Procedure {
    pub name: Text,
    /// `MPI`, or `MPIX` for an extension.
    pub prefix: Text,
    pub large: bool,
    pub in_f08: bool,
    pub is_callback: bool,
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    pub helper: Option<Text>,
    pub descriptor_helper: Option<Text>,
}

impl Type {
    /// Whether the argument may be data of any type, kind and rank.
    pub fn is_choice(self) -> bool {
        matches!(self, Type::Buffer { .. } | Type::Memory | Type::Location)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Type::String { .. } | Type::Word)
    }
}

impl Procedure {
    pub fn c_name(&self) -> String {
        format!("{}_{}{}", self.prefix, self.name, if self.large { "_c" } else { "" })
    }

    pub fn with_types(&self, change: impl Fn(Type) -> Type) -> Self {
        let parameters = self.parameters.iter().map(|old| Parameter { kind: change(old.kind), ..*old }).collect();
        Self { parameters, ..self.clone() }
    }

    pub fn has(&self, wanted: impl Fn(Type) -> bool) -> bool {
        self.parameters.iter().any(|parameter| wanted(parameter.kind))
    }

    pub fn fortran_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.kind != Type::Absent)
    }
}

pub fn parse(description: Text) -> Result<Vec<Procedure>, String> {
    let mut procedures = Vec::new();
    for line in description.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        procedures.push(procedure(line, false)?);
        if line.contains('|') {
            procedures.push(procedure(line, true)?);
        }
    }
    Ok(procedures)
}

fn split(text: Text, separator: &str) -> (Text, Option<Text>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn procedure(line: Text, large: bool) -> Result<Procedure, String> {
    let (rest, descriptor_helper) = split(line, " ~> ");
    let (rest, helper) = split(rest, " => ");
    let (rest, result) = split(rest, " -> ");
    let mut words = rest.split(' ').peekable();
    let in_f08 = words.next_if_eq(&"not-f08").is_none();
    let prefix = words.next_if_eq(&"MPIX").unwrap_or("MPI");
    let is_callback = words.next_if_eq(&"callback").is_some();
    let name = words.next().ok_or(format!("no name in: {line}"))?;
    let returns = match result {
        None if !is_callback => Returns::Ierror,
        None | Some("nothing") => Returns::Nothing,
        Some("double") => Returns::Double,
        Some("aint") => Returns::Aint,
        Some(other) => return Err(format!("{name}: unknown result {other}")),
    };
    let parameters = words.filter_map(|word| parameter(word, large).transpose()).collect::<Result<_, _>>();
    let parameters = parameters.map_err(|problem| format!("{name}: {problem}"))?;
    Ok(Procedure { name, prefix, large, in_f08, is_callback, parameters, returns, helper, descriptor_helper })
}

fn parameter(word: Text, large: bool) -> Result<Option<Parameter>, String> {
    let (direction, word) = [("<>", Direction::InOut), (">", Direction::Out), ("&", Direction::InByAddress)]
        .into_iter()
        .find_map(|(mark, direction)| Some((direction, word.strip_prefix(mark)?)))
        .unwrap_or((Direction::In, word));
    let (word, dimensions) = split(word.trim_end_matches(']'), "[");
    let (name, types) = split(word, ":");
    let chosen = match split(types.unwrap_or("int"), "|") {
        (_, Some(wide)) if large => wide,
        ("", _) => return Ok(None),
        (small, _) => small,
    };
    Ok(Some(Parameter { name, direction, kind: kind(chosen)?, dimensions }))
}

fn kind(text: Text) -> Result<Type, String> {
    Ok(match split(text.trim_end_matches(')'), "(") {
        ("int", None) => Type::Int,
        ("aint", None) => Type::Aint,
        ("offset", None) => Type::Offset,
        ("count", None) => Type::Count,
        ("logical", None) => Type::Logical,
        ("any_logical", None) => Type::AnyLogical,
        ("Status", None) => Type::Status,
        ("f_status", None) => Type::FStatus,
        ("f08_status", None) => Type::F08Status,
        ("string", limit) => Type::String { limit },
        ("word", None) => Type::Word,
        ("length", None) => Type::Length,
        ("index", None) => Type::Index,
        ("narrow", None) => Type::Narrow,
        (name @ ("buffer" | "async"), pair) => {
            Type::Buffer { asynchronous: name == "async", described_by: pair.and_then(|pair| pair.split_once(',')) }
        }
        ("memory", None) => Type::Memory,
        ("location", None) => Type::Location,
        ("pointer", None) => Type::Pointer,
        ("detached", None) => Type::Detached,
        ("address", None) => Type::Address,
        ("weights", None) => Type::Weights,
        ("errcodes", None) => Type::Errcodes,
        ("procedure", Some(interface)) => Type::Procedure(interface),
        ("deferred", handle) => Type::Deferred(handle),
        ("absent", None) => Type::Absent,
        (handle, None) if HANDLES.contains(&handle) => Type::Handle(handle),
        _ => return Err(format!("unknown type {text}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_with_large_counts_gives_two_forms() {
        let forms = parse("Count >n:int|count[] extra:|aint <>comm:Comm").unwrap();
        let kinds = |form: &Procedure| form.parameters.iter().map(|parameter| parameter.kind).collect::<Vec<_>>();
        assert_eq!(kinds(&forms[0]), [Type::Int, Type::Handle("Comm")]);
        assert_eq!(kinds(&forms[1]), [Type::Count, Type::Aint, Type::Handle("Comm")]);
        assert_eq!(forms[1].c_name(), "MPI_Count_c");
        assert_eq!(forms[1].parameters[0].dimensions, Some(""));
        assert_eq!(forms[1].parameters[2].direction, Direction::InOut);
    }

    #[test]
    fn an_unknown_type_is_named() {
        assert_eq!(parse("Send buf:bufer").unwrap_err(), "Send: unknown type bufer");
    }
}
