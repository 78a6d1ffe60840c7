//! Every system call, behind safe types.
