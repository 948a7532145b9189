//! The passes, in their order.

mod activations;
mod attention;
mod convolutions;
mod elementwise;
mod embedding;
mod epilogue;
mod features;
mod formula;
mod hoist;
mod infer;
mod layer_norm;
mod layout;
mod linear;
mod perceptron;
mod planes;
mod prepare;
mod prune;
mod recurrent;
mod reshapes;
mod simplify;
mod spectra;
mod variables;
mod windows;

use tenrill_graph::Fact;
use tenrill_kernels::Pool;
use tenrill_ops::state::variable::Snapshot;
use tenrill_tensor::Result;

use self::simplify::simplify;
use crate::Stage;
use crate::program::Program;

type Pass = fn(&mut Program) -> Result<()>;

/// The rewrites between freezing variables and packing weights.
const REWRITES: &[Pass] = &[
    variables::merge_reads,
    simplify,
    // Canonical forms, which later patterns look for.
    layout::merge_moves,
    linear::recognize_linear,
    activations::recognize_activations,
    layer_norm::fuse_layer_norms,
    windows::fold_into_windows,
    hoist::hoist_invariants,
    recurrent::rewrite_recurrences,
    simplify,
    // Fusions: the large patterns first, then epilogues, then what is left of elementwise math.
    embedding::fuse_lookups,
    features::parse_into_matrices,
    spectra::fuse_spectra,
    attention::fuse_attention,
    epilogue::fuse_epilogues,
    perceptron::fuse_perceptrons,
    convolutions::skip_unread_pixels,
    convolutions::fuse_bottlenecks,
    convolutions::fuse_prologues,
    layout::merge_moves,
    simplify,
    layout::broadcast_repeats,
    planes::split_into_planes,
    elementwise::fuse_updates,
    elementwise::fuse_elementwise,
];

/// Rewrites programs for any sizes of their parameters. They are valid while the returned snapshots are current.
pub fn optimize(stages: &mut [Stage<Program>], pool: Pool) -> Result<Vec<Snapshot>> {
    let (mut snapshots, is_whole) = (Vec::new(), stages.len() == 1);
    for (index, Stage { work: program, .. }) in stages.iter_mut().enumerate() {
        simplify(program)?;
        // A variable may change while a later stage waits to begin, and any stage may change its shape.
        let frozen = if index == 0 { variables::freeze_variables(program)? } else { Vec::new() };
        snapshots.extend(frozen.iter().map(|(_, snapshot)| snapshot.clone()));
        if is_whole {
            snapshots.extend(variables::assume_shapes(program)?);
        }
        REWRITES.iter().try_for_each(|pass| pass(program))?;
        prepare::prepare_kernels(program, frozen, pool)?;
    }
    Ok(snapshots)
}

/// Specializes an optimized program to the shapes of its parameters. No arithmetic changes, so no result does.
pub fn bind<'a>(program: &Program, shapes: impl Iterator<Item = &'a [usize]>, pool: Pool) -> Result<Program> {
    let mut bound = program.clone();
    for (&parameter, shape) in program.parameters.iter().zip(shapes) {
        bound.learn(parameter, Fact::new(shape));
    }
    simplify(&mut bound)?;
    prepare::prepare_kernels(&mut bound, Vec::new(), pool)?;
    Ok(bound)
}
