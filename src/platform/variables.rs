//! What an object's debug information says of its variables: where they lie, and of what type they are.
//!
//! Whatever is not plainly stated is left out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{AttributeValue as Value, DwAt, EndianSlice, NativeEndian, Operation, UnitOffset};
use memmap2::Mmap;
use object::{Object, ObjectSection};

use super::caller::Frame;
use super::debug_file;

type Reader<'a> = EndianSlice<'a, NativeEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

const DEEPEST_TYPE: usize = 16;
const STACK_POINTER: u16 = if cfg!(target_arch = "x86_64") { 7 } else { 31 };

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Signed,
    Unsigned,
    /// Enumerations, truth values and addresses, which may travel as either.
    Integer,
    Real,
}

pub struct Type {
    pub bytes: usize,
    pub form: Form,
}

pub enum Form {
    Scalar(Class, String),
    Array(Box<Type>),
    /// Members and their offsets.
    Record(Vec<(usize, Type)>),
    /// Unions and arrays of characters, which may hold anything.
    Untyped,
}

impl Type {
    fn untyped(bytes: usize) -> Self {
        Self { bytes, form: Form::Untyped }
    }

    fn array(self, bytes: usize) -> Self {
        if self.bytes == 1 { Self::untyped(bytes) } else { Self { bytes, form: Form::Array(self.into()) } }
    }

    /// The size, class and name of the scalar that covers `offset`, and the offset within that.
    pub fn scalar_at(&self, offset: usize) -> Option<(usize, Class, &str, usize)> {
        match &self.form {
            _ if offset >= self.bytes => None,
            Form::Scalar(class, name) => Some((self.bytes, *class, name, offset)),
            Form::Array(of) => of.scalar_at(offset % of.bytes),
            Form::Record(members) => {
                match members.iter().find(|(start, of)| (*start..start + of.bytes).contains(&offset)) {
                    Some((start, of)) => of.scalar_at(offset - start),
                    None => Some((1, Class::Integer, "padding", 0)),
                }
            }
            Form::Untyped => None,
        }
    }
}

pub struct Variable {
    pub name: String,
    pub of: Type,
    /// For a pointer, what it points to.
    pub pointee: Option<Type>,
}

/// Where a local variable is, from one end of its frame.
#[derive(Clone, Copy)]
enum Offset {
    Top(i64),
    Bottom(i64),
}

impl Offset {
    fn from(self, offset: i64) -> Self {
        if let Self::Top(base) = self { Self::Top(base + offset) } else { Self::Bottom(offset) }
    }

    fn in_frame(self, frame: Frame) -> usize {
        match self {
            Self::Top(offset) => frame.top.wrapping_add_signed(offset as isize),
            Self::Bottom(offset) => frame.bottom.wrapping_add_signed(offset as isize),
        }
    }
}

/// The variables that are in scope at one instruction.
#[derive(Default)]
pub struct Locals {
    variables: Vec<(Offset, Arc<Variable>)>,
    /// Arrays of variable length: where their addresses and their last indices are kept, and an element's size.
    arrays: Vec<([Offset; 2], usize, Arc<Variable>)>,
    /// Optimised code keeps some in registers.
    pub are_all_known: bool,
}

impl Locals {
    /// Each with its addresses. `word` reads from the frame.
    pub fn in_frame(
        &self, frame: Frame, word: impl Fn(usize) -> Option<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &Arc<Variable>)> {
        let fixed = self.variables.iter().map(move |(offset, it)| (offset.in_frame(frame), it.of.bytes, it));
        let arrays = self.arrays.iter().filter_map(move |(offsets, size, it)| {
            let [start, last] = offsets.map(|offset| word(offset.in_frame(frame)));
            let (start, bytes) = (start?, last?.checked_add(1)?.checked_mul(*size)?);
            // Both words are anything until the array's declaration has been reached.
            (frame.bottom <= start && start.checked_add(bytes)? <= frame.top).then_some((start, bytes, it))
        });
        fixed.chain(arrays).map(|(start, bytes, variable)| (start..start + bytes, variable))
    }
}

enum Section {
    Mapped(Range<usize>),
    Decompressed(Vec<u8>),
}

/// Addresses are the file's own.
pub struct DebugInfo {
    file: Mmap,
    sections: gimli::DwarfSections<Section>,
}

impl DebugInfo {
    pub fn open(path: &Path) -> Option<Self> {
        let file = debug_file::map(&debug_file::of(path))?;
        let object = object::File::parse(&*file).ok().filter(|object| object.has_debug_symbols())?;
        let load = |id: gimli::SectionId| {
            Ok::<_, object::Error>(
                match object.section_by_name(id.name()).map(|it| it.uncompressed_data()).transpose()? {
                    Some(Cow::Borrowed(bytes @ [first, ..])) => {
                        let start = std::ptr::from_ref(first).addr() - file.as_ptr().addr();
                        Section::Mapped(start..start + bytes.len())
                    }
                    other => Section::Decompressed(other.unwrap_or_default().into()),
                },
            )
        };
        let sections = gimli::DwarfSections::load(load).ok()?;
        Some(Self { file, sections })
    }

    fn find_in_units<T>(&self, mut visit: impl FnMut(Unit) -> Option<T>) -> Option<T> {
        let dwarf = self.sections.borrow(|section| match section {
            Section::Mapped(range) => Reader::new(&self.file[range.clone()], NativeEndian),
            Section::Decompressed(bytes) => Reader::new(bytes, NativeEndian),
        });
        dwarf.units().map_while(Result::ok).find_map(|header| visit(Unit(dwarf.unit(header).ok()?.unit_ref(&dwarf))))
    }

    pub fn locals(&self, instruction: u64) -> Locals {
        let in_unit = |unit: Unit| {
            let mut tree = unit.0.entries_tree(None).ok()?;
            let root = tree.root().ok().filter(|root| unit.covers(root.entry(), instruction) == Some(true))?;
            let mut locals = Locals { are_all_known: unit.is_optimised() != Some(true), ..Locals::default() };
            unit.collect(root, instruction, None, &mut locals)?;
            Some(locals)
        };
        self.find_in_units(in_unit).unwrap_or_default()
    }

    /// The variables with fixed addresses, but for those that Fortran lets run into each other.
    pub fn globals(&self) -> BTreeMap<usize, Arc<Variable>> {
        let mut all = Vec::new();
        self.find_in_units(|unit| {
            let (mut entries, mut common_block) = (unit.0.entries(), None);
            while let Some(entry) = entries.next_dfs().ok()? {
                common_block = common_block.filter(|&depth| entry.depth() > depth);
                match entry.tag() {
                    gimli::DW_TAG_common_block => common_block = Some(entry.depth()),
                    gimli::DW_TAG_variable if common_block.is_none() => {
                        all.extend(
                            unit.fixed_address(entry).and_then(|address| Some((address, unit.variable(entry)?))),
                        );
                    }
                    _ => {}
                }
            }
            None::<()>
        });
        all.sort_by_key(|(address, variable)| (*address, variable.of.bytes));
        all.dedup_by(|a, b| (a.0, &a.1.name, a.1.of.bytes) == (b.0, &b.1.name, b.1.of.bytes));
        let (mut apart, mut reach) = (Vec::<(usize, Arc<Variable>)>::new(), 0);
        for (address, variable) in all {
            let end = address + variable.of.bytes;
            if address >= reach {
                apart.push((address, variable));
            } else {
                apart.pop_if(|(start, earlier)| *start + earlier.of.bytes > address);
            }
            reach = reach.max(end);
        }
        apart.into_iter().collect()
    }
}

#[derive(Clone, Copy)]
struct Unit<'a, 'file>(gimli::UnitRef<'a, Reader<'file>>);

impl<'file> Unit<'_, 'file> {
    /// `None` if the entry has no code.
    fn covers(self, entry: &Entry<'file>, instruction: u64) -> Option<bool> {
        let mut ranges = self.0.die_ranges(entry).ok()?;
        let all = std::iter::from_fn(|| ranges.next().ok()?);
        all.map(|range| range.begin != 0 && (range.begin..range.end).contains(&instruction)).max()
    }

    /// The only operation of a location.
    fn location(self, entry: &Entry<'file>, name: DwAt) -> Option<Operation<Reader<'file>>> {
        let mut operations = entry.attr_value(name)?.exprloc_value()?.operations(self.0.encoding());
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn fixed_address(self, entry: &Entry<'file>) -> Option<usize> {
        let address = match self.location(entry, gimli::DW_AT_location)? {
            Operation::Address { address } => address,
            Operation::AddressIndex { index } => self.0.address(index).ok()?,
            _ => return None,
        };
        // The linker gives what it has dropped an address of 0 or -1.
        usize::try_from(address as i64).ok().filter(|&address| address > 0)
    }

    fn collect(
        self, scope: gimli::EntriesTreeNode<'_, '_, Reader<'file>>, instruction: u64, base: Option<Offset>,
        locals: &mut Locals,
    ) -> Option<()> {
        let is_in_function = self.covers(scope.entry(), instruction) == Some(true) && base.is_some();
        let mut children = scope.children();
        while let Some(child) = children.next().ok()? {
            let entry = child.entry();
            match (entry.tag(), self.covers(entry, instruction)) {
                (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, _) if is_in_function => {
                    let offset = match self.location(entry, gimli::DW_AT_location) {
                        Some(Operation::FrameOffset { offset }) => Some(base?.from(offset)),
                        _ => None,
                    };
                    let array = self.array_of_variable_length(entry, base?);
                    let is_unused = || !entry.has_attr(gimli::DW_AT_location) && self.is_optimised() == Some(false);
                    locals.are_all_known &=
                        offset.is_some() || is_unused() || array.is_some() || self.fixed_address(entry).is_some();
                    locals.arrays.extend(array);
                    locals.variables.extend(offset.and_then(|offset| Some((offset, self.variable(entry)?))));
                }
                (gimli::DW_TAG_subprogram, Some(true)) => {
                    let base = match self.location(entry, gimli::DW_AT_frame_base) {
                        Some(Operation::CallFrameCFA) => Some(Offset::Top(0)),
                        Some(Operation::Register { register }) if register.0 == STACK_POINTER => {
                            Some(Offset::Bottom(0))
                        }
                        // Above the frame pointer lie its saved value and the return address.
                        Some(Operation::Register { register: gimli::X86_64::RBP }) if cfg!(target_arch = "x86_64") => {
                            Some(Offset::Top(-16))
                        }
                        _ => None,
                    };
                    self.collect(child, instruction, base, locals)?;
                }
                (_, Some(true)) => self.collect(child, instruction, base, locals)?,
                // These may hold the function.
                (gimli::DW_TAG_namespace | gimli::DW_TAG_module | gimli::DW_TAG_subprogram, _) => {
                    self.collect(child, instruction, None, locals)?;
                }
                _ => {}
            }
        }
        Some(())
    }

    /// In C, as gcc describes one without optimising.
    fn array_of_variable_length(
        self, entry: &Entry<'file>, base: Offset,
    ) -> Option<([Offset; 2], usize, Arc<Variable>)> {
        let kept_at = |entry: &Entry<'file>, name| {
            let mut steps = entry.attr_value(name)?.exprloc_value()?.operations(self.0.encoding());
            match [(); 3].map(|()| steps.next().ok()) {
                [
                    Some(Some(Operation::FrameOffset { offset })),
                    Some(Some(Operation::Deref { size: 8, .. })),
                    Some(None),
                ] => Some(base.from(offset)),
                _ => None,
            }
        };
        let start = kept_at(entry, gimli::DW_AT_location).filter(|_| !self.is_fortran())?;
        let array = self.type_entry(entry).filter(|it| it.tag() == gimli::DW_TAG_array_type)?;
        let ([dimension], of) = (&<[_; 1]>::try_from(self.children(array.offset())?).ok()?, self.type_of(&array, 1)?);
        let (last, size) = (kept_at(dimension, gimli::DW_AT_upper_bound)?, of.bytes);
        Some((
            [start, last],
            size,
            Variable { name: self.name(entry)?, of: of.array(usize::MAX), pointee: None }.into(),
        ))
    }

    fn referred(self, value: Value<Reader<'file>>) -> Option<Entry<'file>> {
        if let Value::UnitRef(offset) = value { self.0.entry(offset).ok() } else { None }
    }

    /// An attribute of the entry, or of its declaration.
    fn inherited(self, entry: &Entry<'file>, name: DwAt) -> Option<Value<Reader<'file>>> {
        let origin = || entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        entry.attr_value(name).or_else(|| self.referred(origin()?)?.attr_value(name))
    }

    fn name(self, entry: &Entry<'file>) -> Option<String> {
        Some(self.0.attr_string(self.inherited(entry, gimli::DW_AT_name)?).ok()?.to_string_lossy().into())
    }

    /// The entry's type, without aliases and qualifiers.
    fn type_entry(self, entry: &Entry<'file>) -> Option<Entry<'file>> {
        use gimli::{
            DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type,
        };
        let aliases =
            [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type];
        let next = |entry: &Entry<'file>| self.referred(self.inherited(entry, gimli::DW_AT_type)?);
        std::iter::successors(next(entry), next).take(DEEPEST_TYPE).find(|entry| !aliases.contains(&entry.tag()))
    }

    fn variable(self, entry: &Entry<'file>) -> Option<Arc<Variable>> {
        let is_pointer = |of: &Entry| of.tag() == gimli::DW_TAG_pointer_type;
        let pointee = self
            .type_entry(entry)
            .filter(is_pointer)
            .map(|pointer| self.type_of(&pointer, 0).filter(|it| it.bytes > 1).unwrap_or(Type::untyped(1)));
        Some(Arc::new(Variable { name: self.name(entry)?, of: self.type_of(entry, 0)?, pointee }))
    }

    fn children(self, offset: UnitOffset) -> Option<Vec<Entry<'file>>> {
        let (mut tree, mut all) = (self.0.entries_tree(Some(offset)).ok()?, Vec::new());
        let mut children = tree.root().ok()?.children();
        while let Some(child) = children.next().ok()? {
            all.push(child.entry().clone());
        }
        Some(all)
    }

    fn length(self, dimension: &Entry<'file>, first: i64) -> Option<usize> {
        let number = |value: Value<Reader>| {
            if let Value::Sdata(it) = value { Some(it) } else { value.udata_value()?.try_into().ok() }
        };
        let length = match dimension.attr_value(gimli::DW_AT_count) {
            Some(count) => number(count)?,
            None => {
                let first = dimension.attr_value(gimli::DW_AT_lower_bound).map_or(Some(first), number)?;
                number(dimension.attr_value(gimli::DW_AT_upper_bound)?)?.checked_sub(first)?.checked_add(1)?
            }
        };
        usize::try_from(length).ok().filter(|&length| length > 0)
    }

    /// Known if the compiler has listed its flags, as gcc does.
    fn is_optimised(self) -> Option<bool> {
        let producer = self.0.entry(self.0.header.root_offset()).ok()?.attr_value(gimli::DW_AT_producer)?;
        let flags = self.0.attr_string(producer).ok()?.to_string_lossy();
        flags.contains(" -g").then(|| flags.split(' ').any(|flag| flag.starts_with("-O") && flag != "-O0"))
    }

    fn is_fortran(self) -> bool {
        let language =
            self.0.entry(self.0.header.root_offset()).ok().and_then(|root| root.attr_value(gimli::DW_AT_language));
        matches!(language, Some(Value::Language(language)) if language.default_lower_bound() != Some(0))
    }

    /// The type of a variable, a member, an array's elements or a pointer's target. `None` if its size is not fixed.
    fn type_of(self, owner: &Entry<'file>, depth: usize) -> Option<Type> {
        let entry =
            self.type_entry(owner).filter(|it| depth < DEEPEST_TYPE && !it.has_attr(gimli::DW_AT_data_location))?;
        let number = |entry: &Entry, name| Some(entry.attr_value(name)?.udata_value()? as usize);
        let bytes = number(&entry, gimli::DW_AT_byte_size);
        let scalar =
            |class, bytes| Type { bytes, form: Form::Scalar(class, self.name(&entry).unwrap_or("enum".into())) };
        Some(match (entry.tag(), entry.attr_value(gimli::DW_AT_encoding)) {
            (gimli::DW_TAG_array_type, _) => {
                let (of, first) = (self.type_of(&entry, depth + 1)?, self.is_fortran().into());
                let grow = |bytes: usize, dimension: &Entry<'file>| bytes.checked_mul(self.length(dimension, first)?);
                let bytes =
                    self.children(entry.offset()).filter(|all| !all.is_empty())?.iter().try_fold(of.bytes, grow)?;
                of.array(bytes)
            }
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type, _) => {
                let is_member = |it: &Entry| matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
                let (mut members, mut rest) = (Vec::new(), None);
                for member in self.children(entry.offset())?.into_iter().filter(is_member) {
                    match number(&member, gimli::DW_AT_data_member_location) {
                        Some(offset) if !member.has_attr(gimli::DW_AT_bit_size) => {
                            members.push((offset, self.type_of(&member, depth + 1)?));
                        }
                        // What looks like padding may be a bit field.
                        _ => rest = Some((0, Type::untyped(bytes?))),
                    }
                }
                // A base class may have lent its padding, and one without members shows nothing.
                members.sort_by_key(|(offset, of)| (std::cmp::Reverse(*offset), std::cmp::Reverse(of.bytes)));
                members.extend(rest);
                Type { bytes: bytes?, form: if members.is_empty() { Form::Untyped } else { Form::Record(members) } }
            }
            (gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type, _) => {
                Type { bytes: size_of::<usize>(), form: Form::Scalar(Class::Integer, "pointer".into()) }
            }
            (gimli::DW_TAG_enumeration_type, _) => scalar(Class::Integer, bytes?),
            (gimli::DW_TAG_base_type, Some(Value::Encoding(encoding))) => match encoding {
                gimli::DW_ATE_signed => scalar(Class::Signed, bytes?),
                gimli::DW_ATE_unsigned => scalar(Class::Unsigned, bytes?),
                gimli::DW_ATE_float => scalar(Class::Real, bytes?),
                gimli::DW_ATE_complex_float => scalar(Class::Real, bytes? / 2).array(bytes?),
                _ => scalar(Class::Integer, bytes?),
            },
            _ => Type::untyped(bytes?),
        })
    }
}
