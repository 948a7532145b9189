//! The ops of `tf.data`. A dataset is a value that opens cursors, and whoever asks for an element does the work.
#![forbid(unsafe_code)]

mod batch;
mod cache;
mod consume;
mod dataset;
mod files;
mod interleave;
mod iterator;
mod map;
mod node;
mod select;
mod shuffle;
mod tensors;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    batch::OPS,
    cache::OPS,
    consume::OPS,
    files::OPS,
    interleave::OPS,
    iterator::OPS,
    map::OPS,
    select::OPS,
    shuffle::OPS,
    tensors::OPS,
];
