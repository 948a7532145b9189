//! Non-maximum suppression over batches and classes, and by a given matrix of overlaps.

use std::cmp::Reverse;

use tenrill_graph::prelude::*;
use tenrill_ops_array::transpose;

use super::{Rule, Score, ensure_scalars, padded, size_limit};
use crate::rows_per_task;

pub const OPS: &[OpType] = &[
    op!(
        "CombinedNonMaxSuppression",
        "(boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, \
         iou_threshold: float32, score_threshold: float32) \
         -> (nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32) \
         where pad_per_class: bool = false; clip_boxes: bool = true",
        |node| Combined { pads_per_class: node.get("pad_per_class")?, clips: node.get("clip_boxes")? }
    ),
    op!(
        "NonMaxSuppressionWithOverlaps",
        "(overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, \
         score_threshold: float32) -> (selected_indices: int32)",
        |_| ByOverlaps
    )
    .no_gradient(),
];

/// Suppresses within each class of each image, and keeps the image's best.
struct Combined {
    /// Whether the results are no longer than all the classes could fill.
    pads_per_class: bool,
    clips: bool,
}

impl Combined {
    fn len(&self, per_class: Dim, total: Dim, classes: Dim) -> Dim {
        if self.pads_per_class { total.combine(per_class * classes, |a, b| Some(a.min(b))) } else { total }
    }
}

impl Op for Combined {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [batch, _, classes] = inputs[1].ranked()?;
        let size = |input: usize| inputs[input].integer().filter(|&size| size > 0).map_or(Dim::UNKNOWN, Dim::new);
        let len = self.len(size(2), size(3), classes);
        let each = Fact::new([batch, len]);
        Ok(facts![Fact::new([batch, len, Dim::new(4)]), each.clone(), each, Fact::new([batch])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (given @ [batch, count, classes], shape) = (inputs[1].dims().context(|| "scores")?, inputs[0].shape());
        ensure!(
            shape == [batch, count, 1, 4] || shape == [batch, count, classes, 4],
            "boxes of shape {shape:?} do not go with scores of shape {given:?}"
        );
        ensure_scalars(inputs)?;
        let (per_class, total, pool) = (size_limit(&inputs[2])?, size_limit(&inputs[3])?, host.pool());
        ensure!(per_class > 0 && total > 0, "the output sizes must be positive, not {per_class} and {total}");
        let rule = Rule::new(per_class.min(total), *inputs[4].item()?, *inputs[5].item()?, 0.0)?;
        let len = self.len(per_class.into(), total.into(), classes.into()).size().unwrap_or(total);
        let floats = |shape: &[usize]| Tensor::zeros(DType::F32, shape);
        let (mut edges, mut best) = (floats(&[batch, len, 4])?, floats(&[batch, len])?);
        let (mut labels, mut counts) = (floats(&[batch, len])?, Tensor::zeros(DType::I32, &[batch])?);

        let (boxes, scores) = (transpose(&inputs[0], &[0, 2, 1, 3], pool)?, transpose(&inputs[1], &[0, 2, 1], pool)?);
        let (boxes, scores) = (boxes.values::<f32>()?.as_chunks::<4>().0, scores.values::<f32>()?);
        let boxes_of = |list: usize| &boxes[if shape[2] == 1 { list / classes } else { list } * count..][..count];
        let mut lists = vec![Vec::new(); scores.len().checked_div(count).unwrap_or(0)];
        let lists_per_task = rows_per_task(count);
        pool.chunks(&mut lists, lists_per_task, |task, lists| {
            for (list, chosen) in (task * lists_per_task..).zip(lists) {
                *chosen = rule.choose(boxes_of(list), &scores[list * count..][..count]);
            }
        });

        for (image, lists) in lists.chunks(classes.max(1)).enumerate() {
            let label = |class: usize| lists[class].iter().map(move |&(index, score)| (score, class, index as usize));
            let mut found: Vec<_> = (0..classes).flat_map(label).collect();
            found.sort_by_key(|&(score, ..)| Reverse(Score::new(score)));
            found.truncate(len);
            counts.values_mut()?[image] = found.len() as i32;
            for (slot, (score, class, index)) in (image * len..).zip(found) {
                let corners = boxes_of(image * classes + class)[index];
                let corners = if self.clips { corners.map(|edge| edge.clamp(0.0, 1.0)) } else { corners };
                edges.values_mut::<f32>()?.as_chunks_mut().0[slot] = corners;
                (best.values_mut()?[slot], labels.values_mut()?[slot]) = (score, class as f32);
            }
        }
        Ok(outputs![edges, best, labels, counts])
    }
}

struct ByOverlaps;

impl Op for ByOverlaps {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let ([count], shape) = (inputs[1].dims().context(|| "scores")?, inputs[0].shape());
        ensure!(shape == [count, count], "{count} scores need overlaps of shape [{count}, {count}], not {shape:?}");
        ensure_scalars(inputs)?;
        let (overlaps, scores, limit) =
            (inputs[0].values::<f32>()?, inputs[1].values::<f32>()?, size_limit(&inputs[2])?);
        let (most_overlap, least_score): (f32, f32) = (*inputs[3].item()?, *inputs[4].item()?);
        let mut candidates: Vec<_> = (0..count).filter(|&index| scores[index] > least_score).collect();
        candidates.sort_by_key(|&index| Reverse(Score::new(scores[index])));
        let mut chosen: Vec<usize> = Vec::new();
        for index in candidates {
            if chosen.len() < limit && !chosen.iter().any(|other| overlaps[index * count + other] > most_overlap) {
                chosen.push(index);
            }
        }
        Ok(outputs![padded(&[chosen.len()], chosen.iter().map(|&index| index as i32))?])
    }
}
