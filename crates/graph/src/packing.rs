//! Weights rearranged for a kernel.

use std::any::Any;
use std::sync::Arc;

use tenrill_tensor::{Result, Tensor, error};

/// A lossless rearrangement of a tensor, which can therefore be the only copy of a variable.
pub trait Packed: Any + Send + Sync {
    /// Writes the original elements into a tensor of the original dtype and size.
    fn unpack(&self, original: &mut Tensor) -> Result<()>;
}

/// Shares packed weights between plans, and with the variable that they came from.
pub trait Packer {
    fn pool(&self) -> tenrill_kernels::Pool;

    fn share(
        &mut self,
        weights: &Tensor,
        layout: &str,
        pack: &dyn Fn() -> Result<Arc<dyn Packed>>,
    ) -> Result<Arc<dyn Packed>>;
}

impl dyn Packer + '_ {
    /// Calls `pack`, unless these weights are already packed in this layout. `layout` names the kernel and all else
    /// that the result depends on, such as `"matmul 128x512 transposed"`.
    pub fn pack<P: Packed>(&mut self, weights: &Tensor, layout: &str, pack: impl Fn() -> Result<P>) -> Result<Arc<P>> {
        let packed: Arc<dyn Any + Send + Sync> = self.share(weights, layout, &|| Ok(Arc::new(pack()?)))?;
        packed.downcast().map_err(|_| error!(Internal, "two kernels both name their layout {layout:?}"))
    }
}
