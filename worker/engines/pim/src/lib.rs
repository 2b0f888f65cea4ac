//! Compiles a neural network into a pipeline for a many-core crossbar chip.
