//! The kiln.v1 API: generated types and their validation.
