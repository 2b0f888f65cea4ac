//! Why a model was refused.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The model or its external data cannot be opened or read.
    Unreadable,
    NotOnnx,
    Truncated,
    /// The file breaks ONNX's own rules.
    Invalid,
    /// The model is valid, but the chip cannot run it.
    Unsupported,
    /// The model exceeds one of the [`Limits`](crate::Limits).
    Limit,
}

/// An error in a model. It is always the user's to fix, so a retry cannot help.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ImportError {
    pub kind: ErrorKind,
    /// The file, or the name given to a model in memory.
    pub model: String,
    /// The node at fault, as `` `name` (Operator) ``.
    pub node: Option<String>,
    pub message: String,
    /// What else is in the way, so that it need not be found one run at a time.
    pub others: Vec<ImportError>,
}

pub(crate) type Result<T> = std::result::Result<T, ImportError>;

impl ImportError {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self {
            kind,
            model: String::new(),
            node: None,
            message,
            others: Vec::new(),
        }
    }

    /// One error for all of these, if there are any.
    pub(crate) fn of_all(errors: Vec<Self>) -> Result<()> {
        let mut errors = errors.into_iter();
        errors.next().map_or(Ok(()), |mut first| {
            first.others.extend(errors);
            Err(first)
        })
    }

    pub(crate) fn in_model(mut self, model: &str) -> Self {
        model.clone_into(&mut self.model);
        self
    }

    pub(crate) fn at_node(mut self, node: &crate::onnx::Node) -> Self {
        let name = || format!("`{}` ({})", node.label(), node.operator());
        self.node.get_or_insert_with(name);
        self
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_LISTED: usize = 20;
        write!(f, "{}: ", self.model)?;
        let count = 1 + self.others.len();
        if count > 1 {
            write!(f, "{count} things are in the way:")?;
        }
        for error in [self].into_iter().chain(&self.others).take(MOST_LISTED) {
            f.write_str(if count > 1 { "\n  " } else { "" })?;
            if let Some(node) = &error.node {
                write!(f, "node {node}: ")?;
            }
            f.write_str(&error.message)?;
        }
        match count.saturating_sub(MOST_LISTED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

/// Returns from the function with an error of the given kind and a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::ImportError::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use refuse;
