//! What entry points are made of: C's types and pointers, the process's engine, and the raising of errors.

pub mod announcements;
pub mod buffers;
pub mod codes;
pub mod fast_paths;
pub mod guards;
pub mod handles;
pub mod lifecycle;
pub mod numbers;
pub mod pointers;
pub mod raw;
pub mod status;
pub mod tables;
pub mod types;
