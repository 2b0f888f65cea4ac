//! The import pass: from an ONNX file to the compiler's own float graph.

pub mod graph;
