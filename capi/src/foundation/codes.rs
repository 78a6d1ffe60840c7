//! Error codes: the classes, the codes of recent errors with their messages, and what the program added.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use tercet::error::{Class, Error, Result};
use tercet::sync::ProcessLock;
use tercet::{ensure, error};
use tercet_abi::Abi;

use crate::abi::ABI;
use crate::abi::constants::{MPI_ERR_LASTCODE, MPI_MAX_ERROR_STRING, MPI_SUCCESS};

/// A recent error's code is its class plus a multiple of this, above the tool interface's codes.
const CLASS_SPAN: c_int = 128;
const FIRST_DETAILED: c_int = 1024;
const RECENT_KEPT: usize = 120;
const LAST_DETAILED: c_int = FIRST_DETAILED + CLASS_SPAN * RECENT_KEPT as c_int - 1;
/// Programs built for Open MPI compare a code with a class.
const DETAILED_CODES: bool = !matches!(ABI, Abi::OpenMpi);

/// The attribute `MPI_LASTUSEDCODE`.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

static CODES: ProcessLock<Codes> = ProcessLock::new(Codes::NONE);

struct Codes {
    /// A ring, whose next place is `raised % RECENT_KEPT`.
    recent: Vec<(Class, String)>,
    raised: usize,
    added: BTreeMap<c_int, Added>,
}

struct Added {
    /// A class is its own class.
    class: c_int,
    text: Option<String>,
}

impl Codes {
    const NONE: Self = Self { recent: Vec::new(), raised: 0, added: BTreeMap::new() };

    fn added(&mut self, code: c_int) -> Result<&mut Added> {
        self.added.get_mut(&code).ok_or_else(|| error!(Arg, "{code} is no error class or code that the program added"))
    }

    fn add(&mut self, class: Option<c_int>) -> Result<c_int> {
        let highest = self.added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&code, _)| code);
        let code = highest.checked_add(1).ok_or_else(|| error!(Other, "no error code is left"))?;
        self.added.insert(code, Added { class: class.unwrap_or(code), text: None });
        LAST_USED.store(code, Relaxed);
        Ok(code)
    }

    /// The message that `code` was raised with, if it is still kept.
    fn message(&self, code: c_int, class: Class) -> Option<&str> {
        let (raised, message) = self.recent.get(usize::try_from(code - FIRST_DETAILED).ok()? / CLASS_SPAN as usize)?;
        (*raised == class).then_some(message)
    }

    fn latest_message(&self, class: Class) -> Option<&str> {
        let (newer, older) = self.recent.split_at(self.raised % RECENT_KEPT);
        older.iter().chain(newer).rfind(|(raised, _)| *raised == class).map(|(_, message)| message.as_str())
    }
}

pub const fn number_of(class: Class) -> c_int {
    tercet_abi::classes::numbers(class).of(ABI)
}

/// A job that has not asked for fault tolerance hears of another job's failure by the standard's own class.
pub fn as_reported(error: &Error) -> Error {
    let is_tolerant = || super::lifecycle::job().is_some_and(|job| job.is_fault_tolerant());
    if error.class() == Class::ProcFailed && !is_tolerant() {
        error!(ProcAborted, "{}", error.message())
    } else {
        error.clone()
    }
}

/// The code that a call returns for `error`. The standard names two classes as codes, so those stay bare.
#[cold]
pub fn error_code(call: &str, error: &Error) -> c_int {
    let error = as_reported(error);
    let class = error.class();
    if let Some(code) = error.callback_code() {
        return code;
    }
    if matches!(class, Class::InStatus | Class::Pending) {
        return number_of(class);
    }
    let mut message = format!("{call}: {error}");
    message.truncate(message.floor_char_boundary(MPI_MAX_ERROR_STRING as usize));
    log::debug!("{message}");
    let codes = &mut *CODES.lock();
    let place = codes.raised % RECENT_KEPT;
    codes.raised += 1;
    match codes.recent.get_mut(place) {
        Some(oldest) => *oldest = (class, message),
        None => codes.recent.push((class, message)),
    }
    number_of(class) + if DETAILED_CODES { FIRST_DETAILED + CLASS_SPAN * place as c_int } else { 0 }
}

fn predefined_class(code: c_int) -> Option<Class> {
    let number =
        if (FIRST_DETAILED..=LAST_DETAILED).contains(&code) && DETAILED_CODES { code % CLASS_SPAN } else { code };
    Class::ALL.iter().copied().find(|&class| number_of(class) == number)
}

/// What the codes that are no engine's class mean.
fn other_meaning(code: c_int) -> Option<String> {
    match code {
        MPI_SUCCESS => Some("no error (MPI_SUCCESS)".into()),
        _ if code > MPI_ERR_LASTCODE => None,
        MPI_ERR_LASTCODE => Some("the last predefined error code (MPI_ERR_LASTCODE)".into()),
        _ => tercet_abi::constants::INTEGERS.iter().find_map(|(name, numbers)| {
            let words = name.strip_prefix("MPI_T_ERR_").filter(|_| numbers.of(ABI) == code)?;
            Some(format!("tool interface: {} ({name})", words.to_lowercase().replace('_', " ")))
        }),
    }
}

fn unknown(code: c_int) -> Error {
    error!(Arg, "{code} is no error code")
}

pub fn class_of(code: c_int) -> Result<c_int> {
    let class = other_meaning(code).map(|_| code).or_else(|| predefined_class(code).map(number_of));
    class.or_else(|| Some(CODES.lock().added.get(&code)?.class)).ok_or_else(|| unknown(code))
}

pub fn text_of(code: c_int) -> Result<String> {
    if let Some(meaning) = other_meaning(code) {
        return Ok(meaning);
    }
    let codes = CODES.lock();
    let Some(class) = predefined_class(code) else {
        return Ok(codes.added.get(&code).ok_or_else(|| unknown(code))?.text.clone().unwrap_or_default());
    };
    let meaning = format!("{} ({})", class.meaning(), class.name());
    Ok(match codes.latest_message(class) {
        Some(latest) if !DETAILED_CODES => format!("{}; most recently {latest}", class.meaning()),
        _ => codes.message(code, class).map_or(meaning, String::from),
    })
}

pub fn add_class() -> Result<c_int> {
    CODES.lock().add(None)
}

pub fn add_code(class: c_int) -> Result<c_int> {
    ensure!(class != MPI_SUCCESS && class_of(class).ok() == Some(class), Arg, "{class} is no error class");
    CODES.lock().add(Some(class))
}

pub fn add_text(code: c_int, text: &str) -> Result<()> {
    let limit = MPI_MAX_ERROR_STRING as usize;
    ensure!(text.len() <= limit, Arg, "string has {} characters, but MPI_MAX_ERROR_STRING is {limit}", text.len());
    CODES.lock().added(code)?.text = Some(text.into());
    Ok(())
}

pub fn remove_text(code: c_int) -> Result<()> {
    CODES.lock().added(code)?.text.take().map(drop).ok_or_else(|| error!(Arg, "error code {code} has no string"))
}

pub fn remove(code: c_int, as_class: bool) -> Result<()> {
    let codes = &mut *CODES.lock();
    let added = codes.added(code)?;
    let (is_class, noun) = if added.class == code { (true, "class") } else { (false, "code") };
    ensure!(is_class == as_class, Arg, "{code} is an error {noun}");
    ensure!(added.text.is_none(), Arg, "error {noun} {code} still has a string");
    let has_codes = is_class && codes.added.iter().any(|(&other, added)| other != code && added.class == code);
    ensure!(!has_codes, Arg, "error class {code} still has codes");
    codes.added.remove(&code);
    LAST_USED.store(codes.added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&code, _)| code), Relaxed);
    Ok(())
}

pub fn release() {
    *CODES.lock() = Codes::NONE;
}
