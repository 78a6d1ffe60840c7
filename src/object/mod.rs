//! What all kinds of object have in common.

mod attributes;
mod datatypes;
mod error_handler;
mod handle;
mod info;
mod table;

pub use attributes::{AttributeValue, Attributes, CopyAttribute, DeleteAttribute, Keyval};
pub use datatypes::{DatatypeEntry, Labels, PredefinedTypes, UserOperation};
pub use error_handler::{ErrorHandler, UserHandler};
pub use handle::{Handle, Kind};
pub use info::Info;
pub use table::Table;
