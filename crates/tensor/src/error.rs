//! The one error type: a TensorFlow status code and a message.

use std::fmt::{self, Display};
use std::io;

/// TensorFlow's status codes, other than OK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Aborted = 10,
    OutOfRange = 11,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
    Unauthenticated = 16,
}

/// Boxed, so that a `Result` costs nothing when it is `Ok`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(Code, String)>);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Display) -> Self {
        Self(Box::new((code, message.to_string())))
    }

    pub fn code(&self) -> Code {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Says where the error happened, in front of the message.
    #[cold]
    pub fn context(self, place: impl Display) -> Self {
        Self::new(self.code(), format_args!("{place}: {self}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.code())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let code = match error.kind() {
            NotFound => Code::NotFound,
            AlreadyExists | AddrNotAvailable => Code::AlreadyExists,
            PermissionDenied | ReadOnlyFilesystem => Code::PermissionDenied,
            NotADirectory | IsADirectory | DirectoryNotEmpty | AddrInUse | ResourceBusy | NotConnected | BrokenPipe
            | ExecutableFileBusy => Code::FailedPrecondition,
            InvalidInput | InvalidFilename | ArgumentListTooLong | NotSeekable => Code::InvalidArgument,
            OutOfMemory | StorageFull | QuotaExceeded | TooManyLinks => Code::ResourceExhausted,
            Interrupted | WouldBlock | ConnectionRefused | ConnectionAborted | ConnectionReset | HostUnreachable
            | NetworkDown | NetworkUnreachable => Code::Unavailable,
            TimedOut => Code::DeadlineExceeded,
            UnexpectedEof | FileTooLarge => Code::OutOfRange,
            Unsupported | CrossesDevices => Code::Unimplemented,
            Deadlock | StaleNetworkFileHandle => Code::Aborted,
            InvalidData => Code::DataLoss,
            _ => Code::Unknown,
        };
        Self::new(code, error)
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(error: std::collections::TryReserveError) -> Self {
        Self::new(Code::ResourceExhausted, error)
    }
}

pub trait ResultExt<T> {
    /// Says where an error happened. `place` runs only on failure.
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    #[inline]
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().context(place()))
    }
}

/// Makes an [`Error`]: `error!(NotFound, "no {name}")`. Without a code it is `InvalidArgument`.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => { $crate::Error::new($crate::Code::$code, format_args!($($message)+)) };
    ($($message:tt)+) => { $crate::error!(InvalidArgument, $($message)+) };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}
