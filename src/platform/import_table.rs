//! Changing where a loaded object's calls to an imported function lead.

use std::ffi::CStr;

use object::elf;
use rustix::mm::{MprotectFlags, mprotect};

use super::loader::{self, Object};

/// Points each of the object's references to a function elsewhere. `redirect` is given the function's name, and
/// gives the address that the reference must have now, unless it is not bound yet, and the new one.
///
/// # Safety
/// The object is loaded and relocated, and each new function can stand in for the old at any moment.
pub unsafe fn redirect(object: &Object, redirect: impl Fn(&CStr) -> Option<(usize, usize)>) {
    let segments = |kind| loader::segments(object.bias, &object.headers, kind);
    let Some(dynamic) = segments(libc::PT_DYNAMIC).next() else { return };
    // SAFETY: the dynamic segment is mapped, and holds pairs of words.
    let entries = unsafe { std::slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
    let value =
        |tag: usize| entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|it| it[1]);
    // The loader has added the bias, unless the segment is read-only.
    let address = |tag| value(tag).map(|value| if value < object.bias { value + object.bias } else { value });
    let (Some(symbols), Some(names)) = (address(elf::DT_SYMTAB.0 as usize), address(elf::DT_STRTAB.0 as usize)) else {
        return;
    };
    let page = rustix::param::page_size();
    for (table, size, is_lazy) in [(elf::DT_RELA, elf::DT_RELASZ, false), (elf::DT_JMPREL, elf::DT_PLTRELSZ, true)] {
        let (Some(table), Some(bytes)) = (address(table.0 as usize), value(size.0 as usize)) else { continue };
        // SAFETY: a relocation is an offset, a symbol's number above its type, and an addend.
        let relocations = unsafe { std::slice::from_raw_parts(table as *const [usize; 3], bytes / 24) };
        for [offset, info, _] in relocations.iter().filter(|relocation| relocation[1] >> 32 != 0) {
            // SAFETY: the loader has used the same symbol and name.
            let name = unsafe {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add(info >> 32);
                CStr::from_ptr((names + symbol.st_name as usize) as *const _)
            };
            let (slot, Some((old, new))) = (object.bias + offset, redirect(name)) else { continue };
            let is_sealed = segments(libc::PT_GNU_RELRO).any(|it| (it.start..it.end / page * page).contains(&slot));
            let holds = |it: &&libc::Elf64_Phdr| (it.p_vaddr..it.p_vaddr + it.p_memsz).contains(&(*offset as u64));
            let is_data = object.headers.iter().filter(holds).any(|it| it.p_flags & libc::PF_W != 0);
            // SAFETY: the slot is a word of the object's data, and its page is left as the loader left it.
            unsafe {
                let protect = |flags| !is_sealed || mprotect((slot / page * page) as *mut _, page, flags).is_ok();
                let is_wanted = is_data && (is_lazy || (slot as *const usize).read_unaligned() == old);
                if is_wanted && protect(MprotectFlags::READ | MprotectFlags::WRITE) {
                    (slot as *mut usize).write_unaligned(new);
                    protect(MprotectFlags::READ);
                }
            }
        }
    }
}
