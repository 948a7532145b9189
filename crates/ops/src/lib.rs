//! The registry of every op.
#![forbid(unsafe_code)]

use std::sync::LazyLock;

use tenrill_graph::Registry;
pub use {
    tenrill_ops_array as array, tenrill_ops_codec as codec, tenrill_ops_data as data, tenrill_ops_dataset as dataset,
    tenrill_ops_linalg as linalg, tenrill_ops_math as math, tenrill_ops_media as media, tenrill_ops_nn as nn,
    tenrill_ops_state as state,
};

pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let families = [
            array::FAMILIES,
            codec::FAMILIES,
            data::FAMILIES,
            dataset::FAMILIES,
            linalg::FAMILIES,
            math::FAMILIES,
            media::FAMILIES,
            nn::FAMILIES,
            state::FAMILIES,
        ];
        Registry::new(families.into_iter().flatten().copied().flatten())
    });
    &REGISTRY
}
