//! Fortran module files suit only the compiler version that made them, so each version gets its own.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, io};

use tercet_launcher::install::Install;

const SOURCES: &str = "share/tercet/fortran";
/// These ask for 8-byte default integers.
pub const WIDE_FLAGS: [&str; 2] = ["-fdefault-integer-8", "-i8"];

/// Of [`WIDE_FLAGS`], the one that the compiler knows.
pub fn wide_flag(compiler: &[OsString]) -> &'static str {
    let is_named = |name| compiler.iter().any(|word| Path::new(word).ends_with(name));
    WIDE_FLAGS[usize::from(["ifx", "ifort", "nvfortran"].into_iter().any(is_named))]
}

/// The folder of the `mpif.h` for these flags, unless it is the ordinary one.
pub fn header_variant<'a>(
    install: &Install, mut flags: impl Iterator<Item = &'a OsString>, wide: bool,
) -> Option<PathBuf> {
    let merges_kinds =
        |flag: &str| flag.starts_with("-freal-") && flag.contains("-real-") || flag == "-finteger-4-integer-8";
    let promoted = flags.any(|flag| flag.to_str().is_some_and(merges_kinds));
    let variant = match (wide, promoted) {
        (false, false) => return None,
        (false, true) => "promoted",
        (true, false) => "i8",
        (true, true) => "i8-promoted",
    };
    Some(install.prefix.join(SOURCES).join(variant))
}

/// The folder of the modules for this compiler, which are built on first use.
/// `None` if the installed ones serve, or there is nothing to build from or with.
pub fn for_compiler(install: &Install, compiler: &[OsString], wide: bool) -> io::Result<Option<PathBuf>> {
    let installed = install.prefix.join(SOURCES).join(if wide { "i8" } else { "" });
    let compiler = &[compiler, &[wide_flag(compiler).into()][..wide.into()]].concat();
    let Ok(Output { stdout: version, .. }) = command(compiler).arg("-dumpversion").output() else { return Ok(None) };
    if fs::read(installed.join("compiler")).is_ok_and(|maker| maker == version) {
        return Ok(None);
    }
    let source = installed.join("mpi.f90");
    let Ok(text) = fs::read(&source) else { return Ok(None) };
    let mut hasher = DefaultHasher::new();
    (version, text).hash(&mut hasher);
    let folder = cache()?.join(format!("modules-{:016x}", hasher.finish()));
    if !folder.is_dir() {
        build(compiler, &source, &folder)?;
    }
    Ok(Some(folder))
}

fn command(compiler: &[OsString]) -> Command {
    let mut command = Command::new(&compiler[0]);
    command.args(&compiler[1..]);
    command
}

fn cache() -> io::Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(folder.ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?.join("tercet"))
}

/// Parallel builds may all get here: the folder appears whole, and the first to finish wins.
fn build(compiler: &[OsString], source: &Path, folder: &Path) -> io::Result<()> {
    let draft = folder.with_extension(std::process::id().to_string());
    fs::create_dir_all(&draft).map_err(|cause| io::Error::other(format!("{}: {cause}", draft.display())))?;
    let compiled = command(compiler).args(["-cpp", "-fsyntax-only", "-J"]).arg(&draft).arg(source).output();
    let outcome = compiled.and_then(|Output { status, stderr, .. }| match status.success() {
        true => fs::rename(&draft, folder).or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(cause) }),
        false => Err(io::Error::other(String::from_utf8_lossy(&stderr).lines().next().unwrap_or("it failed"))),
    });
    _ = fs::remove_dir_all(&draft);
    outcome
}
