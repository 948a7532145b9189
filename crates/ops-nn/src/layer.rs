//! A product with weights, and the elementwise steps after it that its kernel does on the way to memory.

use tenrill_dense::{self as dense, Matrix, OutOfMemory, Residual};
use tenrill_graph::prelude::*;
use tenrill_kernels::math::Activation;
use tenrill_tensor::Error;

/// `activation(product * scale + bias + residual)`, in float32.
#[derive(Clone, Debug, Default)]
pub struct Epilogue {
    /// One factor for each of the product's columns, or channels.
    pub scale: Option<Tensor>,
    /// One term for each of them.
    pub bias: Option<Tensor>,
    /// Whether the op's last input is added. It has as many elements as the result, whose channels are last.
    pub residual: bool,
    pub activation: Option<Activation>,
}

impl Epilogue {
    pub const NONE: Self = Self { scale: None, bias: None, residual: false, activation: None };

    /// All but the residual, as kernels take it.
    #[inline]
    pub(crate) fn terms(&self) -> Result<dense::Epilogue<'_>> {
        let (scale, bias) = (self.scale.as_ref().map(Tensor::values), self.bias.as_ref().map(Tensor::values));
        let (scale, bias) = (scale.transpose()?, bias.transpose()?);
        Ok(dense::Epilogue { scale, bias, residual: Residual::None, activation: self.activation })
    }

    /// Has `kernel` fill a result with `cols` columns. A residual that nothing else needs is overwritten.
    #[inline]
    pub(crate) fn fill(
        &self,
        inputs: &mut Inputs,
        shape: &[usize],
        cols: usize,
        kernel: impl FnOnce(&Inputs, &mut [f32], &dense::Epilogue) -> Result<()>,
    ) -> Result<Tensor> {
        let (mut epilogue, last) = (self.terms()?, inputs.len() - 1);
        let in_place = self.residual
            && inputs.is_reusable(last)
            && !inputs.iter().take(last).any(|operand| std::ptr::eq(operand, &inputs[last]));
        let mut out = if in_place { inputs.take(last).reshape(shape)? } else { Tensor::allocate(DType::F32, shape)? };
        if in_place {
            epilogue.residual = Residual::Output;
        } else if self.residual {
            let terms = &inputs[last];
            ensure!(terms.len() == out.len(), "cannot add {:?} to a product of shape {shape:?}", terms.shape());
            epilogue.residual = Residual::Matrix(Matrix::new(terms.values()?, out.len() / cols.max(1), cols));
        }
        if !out.is_empty() {
            kernel(inputs, out.values_mut()?, &epilogue)?;
        }
        Ok(out)
    }
}

/// A product with its weights packed, and which of the original inputs it takes.
pub type PackedProduct = (Arc<dyn Product>, Vec<usize>);

/// An op whose kernel takes an epilogue.
pub trait Product: Op {
    /// Runs the op. A residual follows its own inputs.
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs>;

    /// [`Op::prepare`], to a product.
    fn pack(&self, _inputs: &[&Fact], _packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        Ok(None)
    }
}

/// The `run` and `prepare` of a [`Product`].
macro_rules! run_as_product {
    () => {
        fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
            self.run_with(inputs, host.pool(), &$crate::Epilogue::NONE)
        }

        fn prepare(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<Prepared>> {
            Ok(self.pack(inputs, packer)?.map(|(op, inputs)| Prepared { op, inputs }))
        }
    };
}
pub(crate) use run_as_product;

/// Takes the product's inputs, and then the residual if there is one.
#[derive(Clone)]
pub struct Layer {
    pub product: Arc<dyn Product>,
    pub epilogue: Epilogue,
}

impl Layer {
    /// The product, if it is a `T`.
    pub fn product<T: Product>(&self) -> Option<&T> {
        (&*self.product as &dyn Op).downcast()
    }

    /// The inputs that are the product's.
    pub fn operands<'a, T>(&self, inputs: &'a [T]) -> &'a [T] {
        &inputs[..inputs.len() - usize::from(self.epilogue.residual)]
    }
}

impl Op for Layer {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.product.infer(self.operands(inputs))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        self.product.run_with(inputs, host.pool(), &self.epilogue)
    }

    fn prepare(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<Prepared>> {
        let residual = self.epilogue.residual.then(|| inputs.len() - 1);
        Ok(self.product.pack(self.operands(inputs), packer)?.map(|(product, kept)| {
            Prepared::new(Self { product, epilogue: self.epilogue.clone() }, kept.into_iter().chain(residual))
        }))
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        self.product.multiply_adds(inputs)
    }
}

pub(crate) fn exhausted(cause: OutOfMemory) -> Error {
    error!(ResourceExhausted, "{cause}")
}

/// Packs weights for one run.
pub(crate) struct Unshared(pub Pool);

impl Packer for Unshared {
    fn pool(&self) -> Pool {
        self.0
    }

    fn share(&mut self, _: &Tensor, _: &str, pack: &dyn Fn() -> Result<Arc<dyn Packed>>) -> Result<Arc<dyn Packed>> {
        pack()
    }
}
