//! One module for each family of ops: `cargo test -p tenrill-oracle FAMILY` runs one.

mod array;
mod audio;
mod batch_norm;
mod c_library;
mod checkpoints;
mod conv;
mod conv_fusion;
mod features;
mod fourier;
mod identity;
mod image;
mod lists;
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
mod tables;
mod tensor_arrays;
mod traced;
mod transformer_fusion;
