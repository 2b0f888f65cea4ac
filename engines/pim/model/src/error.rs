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
}

pub(crate) type Result<T> = std::result::Result<T, ImportError>;

impl ImportError {
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self {
            kind,
            model: String::new(),
            node: None,
            message,
        }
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
        write!(f, "{}: ", self.model)?;
        if let Some(node) = &self.node {
            write!(f, "node {node}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Returns from the function with an error of the given kind and a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::ImportError::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use refuse;
