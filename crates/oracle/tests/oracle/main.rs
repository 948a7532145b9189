//! One module for each family of ops: `cargo test -p tenrill-oracle FAMILY` runs one.

mod array;
mod audio;
mod batch_norm;
mod c_library;
mod conv;
mod conv_fusion;
mod features;
mod fourier;
mod identity;
mod image;
mod math;
mod parsing;
mod pooling;
mod products;
mod random;
mod segments;
mod signatures;
mod sparse;
mod spectra_fusion;
mod strings;
mod traced;
mod transformer_fusion;
