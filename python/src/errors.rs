//! The libraries' errors as the exceptions of `kiln.errors`.

use kiln_proto::v1::FailureClass;
use pyo3::prelude::*;

/// An exception that has yet to be made, which takes the interpreter.
pub(crate) struct Error {
    /// A failure class, or another key of `kiln.errors.CLASSES`.
    class: String,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(class: impl ToString, message: impl ToString) -> Self {
        Self {
            class: class.to_string(),
            message: message.to_string(),
        }
    }

    pub(crate) fn bad_input(message: impl ToString) -> Self {
        Self::new(FailureClass::BadInput, message)
    }

    /// For when a thread cannot be started, or has panicked.
    pub(crate) fn crash(message: impl ToString) -> Self {
        Self::new(FailureClass::Crash, message)
    }
}

impl From<kiln_client::Error> for Error {
    fn from(error: kiln_client::Error) -> Self {
        match error.exit_status() {
            2 => Self::bad_input(error),
            3 => Self::new("unreachable", error),
            _ => Self::new(FailureClass::Deterministic, error),
        }
    }
}

impl From<kiln_gather::Error> for Error {
    fn from(error: kiln_gather::Error) -> Self {
        if let kiln_gather::Error::OutOfRange { .. } = error {
            return Self::new("out_of_range", error);
        }
        let failure = kiln::library::gather_failure(error);
        Self::new(failure.class(), failure.message)
    }
}

impl<'py> IntoPyObject<'py> for Error {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (py.import("kiln.errors")?).call_method1("of_class", (self.class, self.message))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| {
            error
                .into_pyobject(py)
                .map_or_else(|it| it, PyErr::from_value)
        })
    }
}
