//! The ops that gradients are made of, and their relatives.

mod conv;
mod elementwise;
mod images;
mod layers;
mod pooling;
mod shapes;
