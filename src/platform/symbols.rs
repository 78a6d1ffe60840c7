//! From a place, as `caller` writes it, to functions and lines of source.

use std::collections::BTreeMap;
use std::path::Path;

use addr2line::{Loader, Location};

use super::debug_file;

/// Brackets a place within a text.
pub const PLACE_MARK: char = '\0';

/// Reads each file once.
#[derive(Default)]
pub struct Symbols(BTreeMap<String, Option<Loader>>);

fn last_part(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().display().to_string()
}

fn line_of(location: Location) -> Option<String> {
    Some(format!("{}:{}", last_part(location.file?), location.line?))
}

impl Symbols {
    fn open(&mut self, place: &str) -> Option<(&Loader, u64)> {
        let (file, offset) = place.rsplit_once("+0x")?;
        let tables = self.0.entry(file.into()).or_insert_with(|| {
            let file = debug_file::of(file.as_ref());
            Loader::new_with_sup(&file, debug_file::supplement(&file)).ok()
        });
        Some((tables.as_ref()?, u64::from_str_radix(offset, 16).ok()?))
    }

    /// `solver.c:12` where the file has debug information, else the function, if its symbol is left.
    pub fn line(&mut self, place: &str) -> String {
        let Some((tables, address)) = self.open(place) else { return last_part(place) };
        match (tables.find_location(address).ok().flatten().and_then(line_of), tables.find_symbol(address)) {
            (Some(line), _) => line,
            (_, Some(symbol)) => format!("{} in {}", addr2line::demangle_auto(symbol.into(), None), last_part(place)),
            _ => last_part(place),
        }
    }

    /// Such as `solve at solver.c:12`, after the functions that are inlined there.
    pub fn calls(&mut self, place: &str) -> Vec<String> {
        let mut calls = Vec::new();
        if let Some(mut frames) = self.open(place).and_then(|(tables, address)| tables.find_frames(address).ok()) {
            while let Ok(Some(addr2line::Frame { function: Some(function), location, .. })) = frames.next() {
                let name = function.demangle().unwrap_or_default();
                calls.extend(location.and_then(line_of).map(|line| format!("{name} at {line}")));
            }
        }
        if calls.is_empty() { vec![self.line(place)] } else { calls }
    }

    /// The text, with a line for each place between two marks.
    pub fn with_lines(&mut self, text: &str) -> String {
        let parts = text.split(PLACE_MARK).enumerate();
        parts.map(|(index, part)| if index % 2 == 1 { self.line(part) } else { part.into() }).collect()
    }
}

pub fn source_line(place: &str) -> String {
    Symbols::default().line(place)
}
