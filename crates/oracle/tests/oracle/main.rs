//! One module for each family of ops: `cargo test -p tenrill-oracle FAMILY` runs one.

mod conv;
mod conv_fusion;
mod identity;
mod signatures;
