//! Gradient rules. As in TensorFlow, no gradient flows to or from the statistics.

use tenrill_graph::prelude::*;

pub fn first_order(b: &Backward, op: &'static str) -> Result<Gradients> {
    let statistics = if b.get("is_training")? { &b.outputs[3..5] } else { &b.inputs[3..5] };
    let floats = [b.input(1)].into_iter().chain(statistics).chain(b.outputs.get(5)).map(|array| array.cast(DType::F32));
    let all = floats.fold(b.call(op).input(b.grad()).input(b.input(0)), |call, input| call.input(input)).all()?;
    b.each(|index| (index < 3).then(|| all[index].cast(b.input(index).dtype())))
}

/// The gradient op gives `scale * factor * project(dy)`, and the sums of `dy * normal` and of `dy`.
pub fn second_order(b: &Backward) -> Result<Gradients> {
    let (format, is_training) = (b.get::<&str>("data_format")?, b.get::<bool>("is_training")?);
    let rank = b.input(1).rank().unwrap_or(format.len());
    let channel_axis = if format.starts_with("NC") { 1 } else { rank - 1 };
    let axes: Vec<_> = (0..rank).filter(|&axis| axis != channel_axis).collect();
    let channel_shape: Vec<_> = (0..rank).map(|axis| if axis == channel_axis { -1 } else { 1 }).collect();
    let per_channel = |vector: &Array| vector.reshape(&channel_shape);
    let mean = |terms: Result<Array>| terms?.mean_keepdim(&axes);

    let (dy, x, scale) = (&b.input(0).cast(DType::F32)?, &b.input(1).cast(DType::F32)?, &per_channel(b.input(2))?);
    let centered = (x - if is_training { x.mean_keepdim(&axes) } else { per_channel(b.input(3)) })?;
    let variance = if is_training { mean(centered.square()) } else { per_channel(b.input(4)) };
    let factor = &(variance? + b.get::<f32>("epsilon")?)?.rsqrt()?;
    let (normal, gain) = (&(centered * factor)?, &(scale * factor)?);
    // It removes what a change of the batch's own statistics would undo.
    let project = |terms: &Array| match is_training {
        true => (terms - terms.mean_keepdim(&axes))? - normal * mean(terms * normal),
        false => Ok(terms.clone()),
    };

    let (of_dx, of_dscale) = (&b.grad_of(0)?.cast(DType::F32)?, &per_channel(&b.grad_of(1)?)?);
    let of_dy = || ((gain * project(of_dx))? + of_dscale * normal)? + per_channel(&b.grad_of(2)?);
    let of_x = || {
        if !is_training {
            return (of_dscale * dy) * factor;
        }
        let crossed = (of_dx * mean(dy * normal))? + dy * mean(of_dx * normal);
        let of_normal = ((of_dscale * dy)? - gain * crossed)?;
        (project(&of_normal)? - (gain * normal)? * mean(of_dx * project(dy))) * factor
    };
    let dtype = b.input(1).dtype();
    gradients![b => of_dy()?.cast(dtype), of_x()?.cast(dtype), ((of_dx * project(dy)) * factor)?.sum(&axes)]
}
