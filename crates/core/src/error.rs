//! The one error type, which names the file, the place and the cause.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::options_in;

/// A result whose error is gengap's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`ErrorKind::Input`] error, whose cause is formatted from the arguments.
#[macro_export]
macro_rules! bail {
    ($($cause:tt)*) => {
        return Err($crate::Error::input(format_args!($($cause)*)))
    };
}

/// As [`bail!`], for the file that is the first argument.
#[macro_export]
macro_rules! refuse {
    ($file:expr, $($cause:tt)*) => {
        return Err($crate::Error::input(format_args!($($cause)*)).in_file($file))
    };
}

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad option, or an input that is missing or malformed.
    Input,
    /// The system refused a write or a download.
    Io,
    /// Training left the finite numbers.
    Diverged,
    /// Any other failure of the work itself.
    Failed,
    /// The observer asked to stop.
    Interrupted,
}

/// What went wrong, where some caller acts on that. No code reads an error's words.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A back end cannot do what a measure asks of it.
    Unsupported,
    /// A file or a folder is not there.
    NotFound,
    /// Another process is writing in the folder.
    Locked,
    /// A key or a keyword is no option.
    UnknownOption,
    /// A value is not of its option's type.
    BadValue,
}

/// An error with, where they are known, the file and the place in it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    fault: Option<Fault>,
    /// The option at fault, where the cause does not name it.
    option: Option<String>,
    file: Option<PathBuf>,
    place: Option<String>,
    cause: String,
}

#[doc(hidden)]
impl Error {
    /// An error of this kind, with no file or place yet.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, fault: None, option: None, file: None, place: None, cause: cause.to_string() }
    }

    /// A bad option or bad input.
    pub fn input(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    /// A failure that is not the input's fault.
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    /// A back end cannot do this.
    pub fn unsupported(cause: impl fmt::Display) -> Self {
        Self::input(cause).because(Fault::Unsupported)
    }

    #[must_use]
    pub fn because(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }

    #[must_use]
    pub fn about(self, option: &str) -> Self {
        Self { option: Some(option.to_owned()), ..self }
    }

    /// The options that it is about, by their keys, the most likely first.
    pub fn options(&self) -> impl Iterator<Item = String> {
        let named = options_in(&self.cause).map(|at| self.cause[at][2..].replace('-', "_"));
        self.option.clone().into_iter().chain(named)
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The same error in other words.
    #[must_use]
    pub fn reworded(self, cause: impl FnOnce(&str) -> String) -> Self {
        Self { cause: cause(&self.cause), ..self }
    }

    pub fn is(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    /// The observer asked to stop.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// An input that cannot be read, which counts as bad input.
    pub fn reading(file: &Path, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => {
                Self::input("no such file or folder").because(Fault::NotFound)
            }
            _ => Self::input(format!("cannot be read: {error}")),
        }
        .in_file(file)
    }

    /// An output that cannot be written.
    pub fn writing(file: &Path, error: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot be written: {error}")).in_file(file)
    }

    /// Names the file, unless a more exact one is already named.
    #[must_use]
    pub fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        self.file.get_or_insert_with(|| file.as_ref().to_owned());
        self
    }

    /// Names the place, such as `line 7, column "age"`, unless one is already named.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.place.get_or_insert_with(|| place.to_string());
        self
    }
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause alone, without the file and the place.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}
