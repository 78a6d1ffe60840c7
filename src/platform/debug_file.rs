//! Finding the file that has an object's debug information, in the places where gdb looks.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::Object;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: programs and their debug files are not rewritten in place while they run.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// The object itself, unless its debug information has been split off into a file that is there.
pub fn of(path: &Path) -> PathBuf {
    separate(path).unwrap_or_else(|| path.into())
}

fn separate(path: &Path) -> Option<PathBuf> {
    let (bytes, real) = (map(path)?, path.canonicalize().ok()?);
    let object = object::File::parse(&*bytes).ok().filter(|object| !object.has_debug_symbols())?;
    let (id, folder, system) = (object.build_id().ok()?, real.parent()?, Path::new(SYSTEM_FOLDER));
    let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        system.join(format!(".build-id/{first:02x}/{rest}.debug"))
    });
    let folders = [folder.into(), folder.join(".debug"), system.join(folder.strip_prefix("/").ok()?)];
    let link = object.gnu_debuglink().ok()?;
    let by_link = folders.iter().filter_map(|folder| Some(folder.join(OsStr::from_bytes(link?.0))));
    // A file that another build left behind would give wrong lines.
    let is_its_own = |bytes: Mmap| {
        object::File::parse(&*bytes).is_ok_and(|other| other.has_debug_symbols() && other.build_id() == Ok(id))
    };
    by_id.into_iter().chain(by_link).find(|candidate| map(candidate).is_some_and(is_its_own))
}

/// The file into which `dwz` has moved what several debug files share.
pub fn supplement(debug_file: &Path) -> Option<PathBuf> {
    let bytes = map(debug_file)?;
    let (name, _) = object::File::parse(&*bytes).ok()?.gnu_debugaltlink().ok()??;
    Some(debug_file.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name))).filter(|path| path.exists())
}
