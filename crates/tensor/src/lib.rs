//! Dtypes, shapes, buffers and the error type.
