//! The import pass: from an ONNX file to the compiler's own float graph.
//!
//! ```
//! use kiln_pim_model::{Limits, evaluate, seeded_inputs, zoo};
//!
//! let graph = zoo::model("tiny").unwrap().import(&Limits::default())?;
//! let tensors = evaluate(&graph, &seeded_inputs(&graph, 0));
//! assert_eq!(tensors[graph.outputs[0].tensor.index()].len(), 10);
//! # Ok::<(), kiln_pim_model::ImportError>(())
//! ```

pub mod builder;
#[cfg(feature = "cases")]
pub mod cases;
mod error;
mod evaluate;
mod filters;
mod function;
pub mod graph;
mod host;
mod import;
mod limits;
mod model;
mod onnx;
mod panels;
pub mod runtime;
mod seeded;
mod signature;
mod table;
mod view;
mod window;
pub mod zoo;

pub use error::{ErrorKind, ImportError};
pub use evaluate::{FloatModel, evaluate, evaluate_with, propagate_back};
pub use filters::Filters;
pub use import::{MASK_THRESHOLD, import, supported_operators};
pub use limits::Limits;
pub use model::{Model, external_files};
pub use panels::Panels;
pub use seeded::{seeded_inputs, seeded_sample};
pub use signature::{DeclaredInput, Size};
