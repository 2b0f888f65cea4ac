//! Kiln's Rust SDK and client commands.
