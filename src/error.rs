//! An error is an MPI error class and a sentence that names the argument and its value.

use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! classes {
    ($($variant:ident $(($extension:literal))? $name:literal $meaning:literal,)*) => {
        /// In the order of the standard ABI, whose number for a class is its index plus one; then the extensions.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum Class { $($variant),* }

        impl Class {
            pub const ALL: &[Class] = &[$(Class::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Class::$variant => concat!("MPI", $($extension,)? "_ERR_", $name)),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Class::$variant => $meaning),* }
            }
        }
    };
}

classes! {
    Buffer "BUFFER" "invalid buffer",
    Count "COUNT" "invalid count",
    Type "TYPE" "invalid datatype",
    Tag "TAG" "invalid tag",
    Comm "COMM" "invalid communicator",
    Rank "RANK" "invalid rank",
    Request "REQUEST" "invalid request",
    Root "ROOT" "invalid root",
    Group "GROUP" "invalid group",
    Op "OP" "invalid operation",
    Topology "TOPOLOGY" "invalid topology",
    Dims "DIMS" "invalid dimensions",
    Arg "ARG" "invalid argument",
    Unknown "UNKNOWN" "unknown error",
    Truncate "TRUNCATE" "message longer than the receive buffer",
    Other "OTHER" "error of no other class",
    Intern "INTERN" "internal error",
    Pending "PENDING" "request still pending",
    InStatus "IN_STATUS" "the statuses hold the error codes",
    Access "ACCESS" "permission denied",
    Amode "AMODE" "invalid file access mode",
    Assert "ASSERT" "invalid assertion",
    BadFile "BAD_FILE" "invalid file name",
    Base "BASE" "invalid base address",
    Conversion "CONVERSION" "a data conversion function failed",
    Disp "DISP" "invalid displacement",
    DupDatarep "DUP_DATAREP" "data representation already defined",
    FileExists "FILE_EXISTS" "file exists",
    FileInUse "FILE_IN_USE" "file is in use",
    File "FILE" "invalid file handle",
    InfoKey "INFO_KEY" "invalid info key",
    InfoNokey "INFO_NOKEY" "no such info key",
    InfoValue "INFO_VALUE" "invalid info value",
    Info "INFO" "invalid info",
    Io "IO" "input or output failed",
    Keyval "KEYVAL" "invalid attribute key",
    Locktype "LOCKTYPE" "invalid lock type",
    Name "NAME" "no such service name",
    NoMem "NO_MEM" "out of memory",
    NotSame "NOT_SAME" "collective arguments differ between processes",
    NoSpace "NO_SPACE" "no space left",
    NoSuchFile "NO_SUCH_FILE" "no such file",
    Port "PORT" "invalid port",
    Quota "QUOTA" "quota exceeded",
    ReadOnly "READ_ONLY" "file or file system is read-only",
    RmaAttach "RMA_ATTACH" "memory cannot be attached",
    RmaConflict "RMA_CONFLICT" "conflicting window accesses",
    RmaRange "RMA_RANGE" "target memory is outside the window",
    RmaShared "RMA_SHARED" "memory cannot be shared",
    RmaSync "RMA_SYNC" "wrong window synchronisation",
    Service "SERVICE" "invalid service name",
    Size "SIZE" "invalid size",
    Spawn "SPAWN" "processes could not be started",
    UnsupportedDatarep "UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation "UNSUPPORTED_OPERATION" "unsupported operation",
    Win "WIN" "invalid window",
    RmaFlavor "RMA_FLAVOR" "wrong window flavour",
    ProcAborted "PROC_ABORTED" "a process aborted",
    ValueTooLarge "VALUE_TOO_LARGE" "value too large for its argument",
    Session "SESSION" "invalid session",
    Errhandler "ERRHANDLER" "invalid error handler",
    Abi "ABI" "ABI already set or not supported",
    ProcFailed ("X") "PROC_FAILED" "a process has failed",
    ProcFailedPending ("X") "PROC_FAILED_PENDING" "a process that might send to this receive has failed",
    Revoked ("X") "REVOKED" "the communicator has been revoked",
}

/// One pointer wide, so that results stay in registers.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    class: Class,
    message: String,
    callback_code: Option<i32>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { class, message: message.to_string(), callback_code: None }))
    }

    /// A user's callback returned `code`, which the MPI call has to return unchanged.
    #[cold]
    pub fn from_callback(callback: &str, code: i32) -> Self {
        let mut error = Self::new(Class::Other, format_args!("the {callback} returned error code {code}"));
        error.0.callback_code = Some(code);
        error
    }

    /// A failed system call, with the limit that it ran into, if it did.
    #[cold]
    pub fn from_os(doing: impl fmt::Display, cause: &io::Error) -> Self {
        let (class, limit) = match cause.raw_os_error() {
            Some(libc::ENOMEM) => (Class::NoMem, "; see the limits on address space (ulimit -v) and vm.max_map_count"),
            Some(libc::EMFILE) => (Class::Other, "; raise the limit on open files (ulimit -n)"),
            Some(libc::ENFILE) => (Class::Other, "; raise the system's limit on open files (fs.file-max)"),
            Some(libc::EFBIG) => (Class::NoMem, "; raise the limit on file size (ulimit -f)"),
            Some(libc::ESRCH) => (Class::ProcFailed, ""),
            Some(libc::EAGAIN) => (Class::Other, "; see the limit on processes and threads (ulimit -u)"),
            _ => (Class::Other, ""),
        };
        Self::new(class, format_args!("cannot {doing}: {cause}{limit}"))
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// Whether a process has failed or the communicator was revoked, which a program may recover from.
    pub fn is_fault(&self) -> bool {
        matches!(self.class(), Class::ProcFailed | Class::Revoked)
    }

    /// For what has to go on after those.
    pub fn unless_fault(self) -> Result<()> {
        if self.is_fault() { Ok(()) } else { Err(self) }
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn callback_code(&self) -> Option<i32> {
        self.0.callback_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.message(), self.class().name())
    }
}

impl std::error::Error for Error {}

/// `error!(Rank, "dest is {dest}, but ...")` makes an [`Error`].
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Class::$class, format_args!($($message)+))
    };
}

/// `ensure!(count >= 0, Count, "count is {count}")` returns the error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error!($class, $($message)+));
        }
    };
}
