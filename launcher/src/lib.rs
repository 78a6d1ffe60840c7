//! What the programs in `bin/` share. Of the library they use only the boot protocol, the settings and the system
//! calls, except that `tercet info` asks what it would find.

pub mod install;
