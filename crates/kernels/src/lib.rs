//! The thread pool, and SIMD math on slices.
