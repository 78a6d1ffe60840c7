use std::io::Write;
use std::process::{Command, Stdio};

use super::api::{CONSTANTS, LAYOUTS};

#[test]
#[ignore = "needs UCC, with its prefix in UCC_PREFIX"]
fn numbers_and_layouts_are_those_of_the_header() {
    let mut facts: Vec<_> = CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")).collect();
    for (name, size, fields) in LAYOUTS {
        facts.push(format!("sizeof({name}) == {size}"));
        let named = fields.iter().filter(|(field, _)| !field.starts_with('_'));
        facts.extend(named.map(|(field, at)| format!("offsetof({name}, {}) == {at}", field.trim_start_matches("r#"))));
    }
    let source: String = facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")).collect();
    let include = std::env::var("UCC_PREFIX").unwrap() + "/include";
    let arguments = ["-fsyntax-only", "-I", &include, "-include", "ucc/api/ucc.h", "-x", "c", "-"];
    let mut compiler = Command::new("cc").args(arguments).stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
