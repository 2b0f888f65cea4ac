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
pub mod graph;
mod import;
mod limits;
mod model;
mod onnx;
mod order;
pub mod runtime;
mod seeded;
pub mod zoo;

pub use error::{ErrorKind, ImportError};
pub use evaluate::{evaluate, evaluate_with};
pub use import::supported_operators;
pub use limits::Limits;
pub use model::{Model, external_files, import};
pub use order::{to_onnx_order, to_stored_order};
pub use seeded::seeded_inputs;
