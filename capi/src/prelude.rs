//! What every chapter needs.

pub use std::borrow::Cow;
pub use std::ffi::{c_char, c_double, c_int, c_void};

pub use tercet::engine::Engine;
pub use tercet::error::{Class, Error, Result};
pub use tercet::object::{Attributes, ErrorHandler, Handle, Info, Table};
pub use tercet::sync::{Lock, Shared};
pub use tercet::{ensure, error, tool};
pub use tercet_abi::Abi;

pub use crate::abi::constants::*;
pub use crate::abi::{ABI, MPI_Status};
pub use crate::attributes::{Attributed, copy_attributes};
pub use crate::errors::handlers::{default_file_handler, read_error_handler};
pub use crate::foundation::buffers::Buffers;
pub use crate::foundation::codes::error_code;
pub use crate::foundation::fast_paths;
pub use crate::foundation::guards::*;
pub use crate::foundation::handles::*;
pub use crate::foundation::lifecycle::{self, engine, thread_level};
pub use crate::foundation::numbers::*;
pub use crate::foundation::pointers::{In, Out, Pointer};
pub use crate::foundation::tables::{Stored, Tables};
pub use crate::foundation::types::*;
pub use crate::info::{give_info, read_info};
pub use crate::op::Reductions;
pub use crate::request::give_request;
