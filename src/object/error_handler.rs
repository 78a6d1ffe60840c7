//! What an object does when a call on it fails.

use crate::sync::{Lock, Shared};

#[derive(Clone, Default)]
pub enum ErrorHandler {
    #[default]
    Fatal,
    Abort,
    Return,
    User(Shared<UserHandler>),
}

/// Takes the object, as the program names it, and the error code, which it may change.
type HandlerFunction = dyn Fn(usize, &mut i32) + Send + Sync;

pub struct UserHandler {
    /// The kind of object that it was made for, in words.
    pub serves: &'static str,
    pub call: Box<HandlerFunction>,
    /// The program's handle as an integer, and how often it has yet to free it.
    pub held: Lock<Option<(i32, usize)>>,
}
