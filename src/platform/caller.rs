//! Where in the program a call into this library came from.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use elf::ElfStream;
use elf::endian::NativeEndian;
use elf::symbol::SymbolTable;
use once_cell::sync::OnceCell;

unsafe extern "C-unwind" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// A loaded piece of an executable or library.
#[derive(Default)]
struct Segment {
    addresses: Range<usize>,
    /// What the loader added to the file's addresses.
    bias: usize,
    /// Empty for the executable.
    file: String,
}

fn segment_at(address: usize) -> Option<Segment> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with its headers and name, and `found` is the segment below.
        let (bias, headers, name, found) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr as usize, headers, CStr::from_ptr(object.dlpi_name), &mut *found.cast::<Segment>())
        };
        let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let mut ranges =
            loaded.map(|header| bias + header.p_vaddr as usize..bias + (header.p_vaddr + header.p_memsz) as usize);
        let Some(addresses) = ranges.find(|range| range.contains(&found.addresses.start)) else { return 0 };
        *found = Segment { addresses, bias, file: name.to_string_lossy().into() };
        1
    }
    let mut found = Segment { addresses: address..address, ..Segment::default() };
    // SAFETY: `visit` gets the segment that it expects, which outlives the call.
    (unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) } == 1).then_some(found)
}

/// Shows `inside` each call on this thread's stack that the library made, and returns the first that it did not.
fn walk_out(inside: &mut dyn FnMut(usize)) -> usize {
    struct Walk<'a> {
        inside: &'a mut dyn FnMut(usize),
        address: usize,
    }
    unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        static OWN_CODE: OnceCell<Range<usize>> = OnceCell::new();
        let own_code = OWN_CODE.get_or_init(|| segment_at(place as *const () as usize).unwrap_or_default().addresses);
        // SAFETY: the unwinder passes a valid frame, and `walk` is the value below.
        let (address, walk) = unsafe { (_Unwind_GetIP(frame), &mut *walk.cast::<Walk>()) };
        // The address is the one to return to, which may belong to the next line.
        walk.address = address.wrapping_sub(1);
        if !own_code.contains(&walk.address) {
            return STOP;
        }
        (walk.inside)(walk.address);
        GO_ON
    }
    let mut walk = Walk { inside, address: 0 };
    // SAFETY: `visit` gets the value that it expects, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.address
}

fn exported_name_at(address: usize) -> Option<String> {
    // SAFETY: all zeros is an empty record, `dladdr` only compares the address, and a name that it gives is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut found);
        (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname).to_string_lossy().into())
    }
}

/// The MPI function that this thread is in, unless it has left no frame by ending in a jump.
pub fn function() -> Option<String> {
    let mut name = None;
    walk_out(&mut |address| name = name.take().or_else(|| exported_name_at(address)));
    name.map(|name| name.trim_start_matches(['P', 'p']).into())
}

/// The nearest call on this thread's stack from outside the library, as `FILE+0xADDRESS`, which any process that
/// has the file can give to [`source_line`].
pub fn place() -> String {
    let address = walk_out(&mut |_| ());
    let Some(Segment { bias, mut file, .. }) = segment_at(address) else { return "an unknown place".into() };
    if file.is_empty() {
        file = std::env::current_exe().unwrap_or_default().display().to_string();
    }
    format!("{file}+{:#x}", address - bias)
}

fn last_part(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().display().to_string()
}

/// In a stripped file, `addr2line` names the last exported symbol before an address, however far away.
fn is_in_named_function(file: &str, address: &str) -> Option<bool> {
    let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
    let mut elf = ElfStream::<NativeEndian, _>::open_stream(File::open(file).ok()?).ok()?;
    let covers = |symbols: SymbolTable<NativeEndian>| {
        symbols.iter().any(|symbol| address.wrapping_sub(symbol.st_value) < symbol.st_size)
    };
    let is_in_full_table = elf.symbol_table().ok()?.is_some_and(|(symbols, _)| covers(symbols));
    Some(is_in_full_table || elf.dynamic_symbol_table().ok()?.is_some_and(|(symbols, _)| covers(symbols)))
}

/// `solver.c:12` where the file has debug information, else the function, as far as binutils' `addr2line` can tell.
pub fn source_line(place: &str) -> String {
    let Some((file, address)) = place.rsplit_once('+') else { return place.into() };
    let mut asking = Command::new("addr2line");
    asking.args(["--functions", "--demangle", "--exe", file, address]).env_remove("LD_PRELOAD");
    let answer = asking.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let answer = String::from_utf8_lossy(&answer);
    let (function, line) = answer.trim().split_once('\n').unwrap_or(("??", "??"));
    let line = line.split(" (discriminator").next().unwrap_or(line);
    if line.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok_and(|number| number > 0)) {
        last_part(line)
    } else if function != "??" && is_in_named_function(file, address) == Some(true) {
        format!("{function} in {}+{address}", last_part(file))
    } else {
        format!("{}+{address}", last_part(file))
    }
}
