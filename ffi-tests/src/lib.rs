//! What the tests share: the installed tree, and the running of other programs.

pub mod calls;

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn prefix() -> PathBuf {
    std::env::var_os("PREFIX_UNDER_TEST").expect("PREFIX_UNDER_TEST names no installed tree: run `make test`").into()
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

/// How a job ended.
pub struct Ending {
    pub status: i32,
    pub stderr: String,
}

impl Ending {
    pub fn of(command: &mut Command) -> Self {
        // The library would warn that this is no setting.
        let output = command.env_remove("PREFIX_UNDER_TEST").output().unwrap();
        Self {
            status: output.status.code().expect("killed by a signal"),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// The compiler wrapper that a user of `abi` has.
pub fn mpicc(abi: tercet_abi::Abi) -> Command {
    match abi {
        tercet_abi::Abi::Standard => Command::new(prefix().join("bin/mpicc")),
        family => Command::new(format!("mpicc.{}", family.name())),
    }
}

pub fn mpiexec(ranks: u32) -> Command {
    let mut command = Command::new(prefix().join("bin/mpiexec"));
    command.args(["--timeout", "100", "-n", &ranks.to_string()]);
    command
}
