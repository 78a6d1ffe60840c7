//! Copies the protocols out of the engine's sources, without their imports, so that `protocols.rs` can give them loom's
//! atomics. A rule keeps a type or a function by its name, and a method as `Type::name` or `Type::*`.

use quote::ToTokens;
use syn::{ImplItem, Item};

const RULES: &[(&str, &str, &str)] = &[
    ("spin", "rma/spin.rs", "Backoff Backoff::* SpinLock SpinLock::* SpinGuard SpinGuard::*"),
    ("ticket_lock", "rma/ticket_lock.rs", "LockKind LockKind::* Ticket TicketLock TicketLock::*"),
    (
        "control",
        "rma/control.rs",
        "Signal Signals EpochLock Slot AWAITS_NOTHING AWAITS_SHARED AWAITS_EXCLUSIVE Control::handle Control::queue_for_lock \
         Control::claim_lock Control::has_turn Control::unlock Control::take_post Control::completions",
    ),
    (
        "queue",
        "rma/backend/cma/queue.rs",
        "Entry Entry::* Cursor CommandQueue CommandQueue::next_to_serve CommandQueue::has_commands CommandQueue::serve \
         CommandQueue::serve_under CommandQueue::is_drained CommandQueue::drain CommandQueue::posted \
         CommandQueue::producer CommandQueue::drop_commands Producer Producer::*",
    ),
    (
        "single_copy",
        "transport/shm/single_copy.rs",
        "SMALLEST_CHUNK LARGEST_CHUNK CLOSED ACCEPTED FAILED CopyShare CopyShare::* SharedCopy SharedCopy::*",
    ),
    ("news", "transport/shm/control_block.rs", "DEATHS ControlBlock::notify ControlBlock::take_news set_bits"),
    ("slot", "coll/modules/shm/segment.rs", "Code CODE_BITS DISPUTED Slot Slot::publish Slot::published"),
];

fn main() {
    for (name, file, rules) in RULES {
        let path = format!("../../src/{file}");
        println!("cargo::rerun-if-changed={path}");
        let is_kept = |name: String| rules.split_whitespace().any(|rule| rule == name);
        let mut source = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
        source.attrs.clear();
        source.items.retain_mut(|item| match item {
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Type(syn::ItemType { ident, .. })
            | Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. }) => is_kept(ident.to_string()),
            Item::Impl(block) => {
                let owner = block.self_ty.to_token_stream().into_iter().next().unwrap();
                let is_named =
                    |item: &ImplItem| matches!(item, ImplItem::Fn(it) if is_kept(format!("{owner}::{}", it.sig.ident)));
                block.items.retain(|item| is_kept(format!("{owner}::*")) || is_named(item));
                !block.items.is_empty()
            }
            _ => false,
        });
        let text = source.to_token_stream().to_string().replace("std :: thread", "loom :: thread");
        std::fs::write(format!("{}/{name}.rs", std::env::var("OUT_DIR").unwrap()), text).unwrap();
    }
}
