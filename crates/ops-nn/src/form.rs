//! Bringing tensors to the dtypes and the layout that kernels take, and back.

use tenrill_graph::prelude::*;
use tenrill_ops_array::transpose;
use tenrill_ops_math::cast;

use crate::Layout;

/// Halves are computed in float32, and integers other than int32 in int64.
pub(crate) fn widened(tensor: &Tensor, pool: Pool) -> Result<Tensor> {
    let wide = match tensor.dtype() {
        DType::F16 | DType::BF16 => DType::F32,
        dtype if dtype.is_integer() && dtype != DType::I32 => DType::I64,
        dtype => dtype,
    };
    cast(tensor.clone(), wide, pool)
}

impl Layout {
    /// Images of rank 2 or more, widened and with their channels last.
    pub(crate) fn enter(self, images: &Tensor, pool: Pool) -> Result<Tensor> {
        let order: Shape = (0..images.rank()).collect();
        transpose(&widened(images, pool)?, &self.channels_to_last(&order), pool)
    }

    /// The inverse of [`enter`](Self::enter).
    pub(crate) fn leave(self, images: Tensor, dtype: DType, pool: Pool) -> Result<Tensor> {
        let order: Shape = (0..images.rank()).collect();
        cast(transpose(&images, &self.channels_from_last(&order), pool)?, dtype, pool)
    }

    /// Gives `kernel` the images, and a result of `shape` to fill, widened and with channels last.
    pub(crate) fn in_kernel_form(
        self,
        pool: Pool,
        images: &Tensor,
        shape: &[usize],
        kernel: impl FnOnce(&Tensor, &mut Tensor) -> Result<()>,
    ) -> Result<Tensor> {
        let converted = self.enter(images, pool)?;
        let mut out = Tensor::allocate(converted.dtype(), &self.channels_to_last(shape))?;
        kernel(&converted, &mut out)?;
        self.leave(out, images.dtype(), pool)
    }
}

/// The `N` sizes that a fact of a shape operand tells of.
pub(crate) fn known_sizes<const N: usize>(sizes: &Fact) -> Result<[Dim; N]> {
    Fact::new(sizes.as_shape()?).ranked()
}

/// The shape of rank `N` that the operand with this name describes.
pub(crate) fn sizes<const N: usize>(name: &str, sizes: &Tensor) -> Result<[usize; N]> {
    ensure!(sizes.shape() == [N], "{name} must have {N} values, got {sizes:?}");
    let shape = Dim::concrete(&sizes.integers()?.into_iter().map(Dim::new).collect::<Dims>()).context(|| name)?;
    element_count(&shape)?;
    Ok(std::array::from_fn(|axis| shape[axis]))
}

/// Checks that the operand with this name has the shape that the others imply.
pub(crate) fn ensure_shape(name: &str, actual: &[Dim], expected: &[Dim]) -> Result<()> {
    let agrees = actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, &b)| a.merge(b).is_some());
    ensure!(agrees, "{name} must have shape {expected:?}, got {actual:?}");
    Ok(())
}
