//! The most used ops, as methods.

use tenrill_tensor::{DType, Result, error};

use super::{Arg, Array, constant};
use crate::{Dim, call};

/// Each row is a method, its inputs after `self`, and the op that it calls.
macro_rules! methods {
    ($($method:ident($($input:ident),*): $op:literal $([$attr:literal])?;)*) => {
        impl Array {$(
            #[doc = concat!("The `", $op, "` op", $(", with `", $attr, "`",)? ".")]
            pub fn $method(&self $(, $input: impl Into<Arg>)*) -> Result<Array> {
                call!($op, self $(, $input)*)$(.attr($attr, true))?.output()
            }
        )*}
    };
}

methods! {
    abs(): "Abs";
    sign(): "Sign";
    floor(): "Floor";
    neg(): "Neg";
    recip(): "Reciprocal";
    square(): "Square";
    sqrt(): "Sqrt";
    rsqrt(): "Rsqrt";
    exp(): "Exp";
    log(): "Log";
    sin(): "Sin";
    cos(): "Cos";
    tanh(): "Tanh";
    sigmoid(): "Sigmoid";
    relu(): "Relu";
    softmax(): "Softmax";
    log_softmax(): "LogSoftmax";
    pow(exponent): "Pow";
    maximum(other): "Maximum";
    minimum(other): "Minimum";
    floor_div(divisor): "FloorDiv";
    floor_mod(divisor): "FloorMod";
    eq(other): "Equal";
    ne(other): "NotEqual";
    lt(other): "Less";
    le(other): "LessEqual";
    gt(other): "Greater";
    ge(other): "GreaterEqual";
    select(if_true, if_false): "SelectV2";
    sum(axes): "Sum";
    sum_keepdim(axes): "Sum" ["keep_dims"];
    mean(axes): "Mean";
    mean_keepdim(axes): "Mean" ["keep_dims"];
    max(axes): "Max";
    max_keepdim(axes): "Max" ["keep_dims"];
    min(axes): "Min";
    prod(axes): "Prod";
    argmax(axis): "ArgMax";
    reshape(shape): "Reshape";
    expand_dims(axis): "ExpandDims";
    broadcast_to(shape): "BroadcastTo";
    transpose(order): "Transpose";
    slice(begin, size): "Slice";
    pad(paddings): "Pad";
    tile(multiples): "Tile";
    gather(indices, axis): "GatherV2";
    zeros_like(): "ZerosLike";
    ones_like(): "OnesLike";
    identity(): "Identity";
    stop_gradient(): "StopGradient";
}

impl Array {
    /// The shape as an int32 vector, which is a constant if it is known.
    pub fn dynamic_shape(&self) -> Result<Array> {
        self.shape().concrete().map_or_else(|| call!("Shape", self).output(), constant)
    }

    /// The rank as an int32 scalar.
    pub fn dynamic_rank(&self) -> Result<Array> {
        self.rank().map_or_else(|| call!("Rank", self).output(), constant)
    }

    /// The size of one axis, counted from the end if negative, as an int32 scalar.
    pub fn dynamic_dim(&self, axis: i32) -> Result<Array> {
        let shape = self.shape();
        let Some(dims) = shape.dims() else {
            return self
                .dynamic_shape()?
                .gather(if axis < 0 { self.dynamic_rank()? + axis } else { constant(axis) }, 0);
        };
        let axis = tenrill_tensor::resolve_axis(axis.into(), dims.len())?;
        dims[axis].size().map_or_else(|| self.dynamic_shape()?.gather(axis, 0), constant)
    }

    /// The number of elements as an int32 scalar.
    pub fn dynamic_len(&self) -> Result<Array> {
        let len = self.shape().dims().and_then(|dims| Dim::product(dims).size());
        len.map_or_else(|| call!("Size", self).output(), constant)
    }

    /// `0, 1, ...` up to the rank.
    pub fn axes(&self) -> Result<Array> {
        match self.rank() {
            Some(rank) => constant((0..rank).collect::<Vec<_>>()),
            None => call!("Range", 0, self.dynamic_rank(), 1).output(),
        }
    }

    pub fn sum_all(&self) -> Result<Array> {
        self.sum(self.axes())
    }

    pub fn mean_all(&self) -> Result<Array> {
        self.mean(self.axes())
    }

    pub fn cast(&self, dtype: DType) -> Result<Array> {
        if self.dtype() == dtype { Ok(self.clone()) } else { call!("Cast", self).attr("DstT", dtype).output() }
    }

    /// The complex conjugate. A real array is its own.
    pub fn conj(&self) -> Result<Array> {
        if self.dtype().is_complex() { call!("Conj", self).output() } else { Ok(self.clone()) }
    }

    /// The product of matrices, or of batches of them.
    pub fn matmul(&self, other: impl Into<Arg>) -> Result<Array> {
        let other = other.into().into_array(Some(self.dtype()), &*super::current_builder()?)?;
        let are_matrices = self.rank() == Some(2) && other.rank() == Some(2);
        call!(if are_matrices { "MatMul" } else { "BatchMatMulV2" }, self, other).output()
    }

    /// Swaps the last two axes.
    pub fn t(&self) -> Result<Array> {
        let rank = self.rank().filter(|&rank| rank >= 2);
        let rank = rank.ok_or_else(|| error!("shape {:?} has no two last axes to swap", self.shape()))?;
        self.transpose((0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())
    }

    /// Removes an axis of size 1.
    pub fn squeeze(&self, axis: i64) -> Result<Array> {
        call!("Squeeze", self).attr("squeeze_dims", [axis]).output()
    }

    pub fn reshape_like(&self, other: &Array) -> Result<Array> {
        if self.shape().same(&other.shape()) { Ok(self.clone()) } else { self.reshape(other.dynamic_shape()) }
    }

    /// Joins arrays along an axis that they have.
    pub fn concat(arrays: impl IntoIterator<Item: Into<Arg>>, axis: impl Into<Arg>) -> Result<Array> {
        let mut arrays: Vec<Arg> = arrays.into_iter().map(Into::into).collect();
        if arrays.len() == 1 {
            return constant(arrays.remove(0));
        }
        call!("ConcatV2").inputs(arrays).input(axis).output()
    }

    /// Joins arrays along a new axis.
    pub fn stack(arrays: impl IntoIterator<Item: Into<Arg>>, axis: i64) -> Result<Array> {
        call!("Pack").inputs(arrays).attr("axis", axis).output()
    }

    /// Undoes a broadcast of `original`: sums over the axes that it added or stretched.
    pub fn sum_like(&self, original: &Array) -> Result<Array> {
        let (from, to) = (self.shape(), original.shape());
        let Some((added, stretched)) = from.dims().zip(to.dims()).and_then(|(from, to)| broadcast_axes(from, to))
        else {
            let [axes, _] = call!("BroadcastGradientArgs", original.dynamic_shape(), self.dynamic_shape()).outputs()?;
            return self.sum(axes)?.reshape(original.dynamic_shape());
        };
        let kept = if stretched.is_empty() { self.clone() } else { self.sum_keepdim(stretched)? };
        if added == 0 { Ok(kept) } else { kept.sum((0..added).collect::<Vec<_>>()) }
    }
}

/// How many axes a broadcast added and which it stretched, if the shapes tell.
fn broadcast_axes(result: &[Dim], original: &[Dim]) -> Option<(usize, Vec<usize>)> {
    let added = result.len().checked_sub(original.len())?;
    let mut stretched = Vec::new();
    for (axis, &dim) in (added..).zip(original).filter(|(axis, dim)| !dim.same(result[*axis])) {
        if dim.size()? == 1 {
            stretched.push(axis);
        }
    }
    Some((added, stretched))
}
