//! What the tests share: the installed tree, and the running of other programs.

pub mod calls;

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn prefix() -> PathBuf {
    std::env::var_os("TERCET_TEST_PREFIX").expect("TERCET_TEST_PREFIX names no installed tree: run `make test`").into()
}

/// The standard output of a command that has to succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A program built from one source file, in a folder that goes with it.
pub struct Program(tempfile::TempDir);

impl Program {
    pub fn build(compiler: &mut Command, file_name: &str, source: &str) -> Self {
        let program = Self(tempfile::tempdir().unwrap());
        let file = program.0.path().join(file_name);
        std::fs::write(&file, source).unwrap();
        output_of(compiler.arg(file).arg("-o").arg(program.path()));
        program
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }
}
