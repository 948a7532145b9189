//! One module for each family of ops: `cargo test -p tenrill-oracle FAMILY` runs one.

mod identity;
mod signatures;
