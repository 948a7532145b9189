//! Non-maximum suppression: choosing the best of overlapping boxes.

mod variants;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

pub use self::variants::OPS as VARIANT_OPS;

macro_rules! signature {
    ($inputs:literal -> $outputs:literal where $attrs:literal) => {
        concat!(
            "(boxes: T, scores: T, max_output_size: int32, ",
            $inputs,
            ") -> (selected_indices: int32",
            $outputs,
            ") where T: {float16, float32} = float32; ",
            $attrs
        )
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "NonMaxSuppression",
        "(boxes: float32, scores: float32, max_output_size: int32) -> (selected_indices: int32) \
         where iou_threshold: float = 0.5",
        |node| Suppress::new(node)?
    )
    .no_gradient(),
    op!(
        "NonMaxSuppressionV2",
        signature!("iou_threshold: T_threshold" -> "" where "T_threshold: {float16, float32} = float32"),
        |node| Suppress::new(node)?
    )
    .no_gradient(),
    op!(
        "NonMaxSuppressionV3",
        signature!("iou_threshold: T_threshold, score_threshold: T_threshold" -> ""
            where "T_threshold: {float16, float32} = float32"),
        |node| Suppress::new(node)?
    ),
    op!(
        "NonMaxSuppressionV4",
        signature!("iou_threshold: T_threshold, score_threshold: T_threshold" -> ", valid_outputs: int32"
            where "T_threshold: {float16, float32} = float32; pad_to_max_output_size: bool = false"),
        |node| Suppress::new(node)?
    ),
    op!(
        "NonMaxSuppressionV5",
        signature!("iou_threshold: T, score_threshold: T, soft_nms_sigma: T"
            -> ", selected_scores: T, valid_outputs: int32" where "pad_to_max_output_size: bool = false"),
        |node| Suppress::new(node)?
    ),
];

struct Suppress {
    /// For the first version, in which it is no input.
    iou_threshold: f32,
    pad: bool,
    /// The indices; with two, their count too; with three, their scores between those.
    outputs: usize,
}

impl Suppress {
    fn new(node: &Setup) -> Result<Self> {
        let (iou_threshold, pad) = (node.get_or("iou_threshold", 0.0)?, node.get_or("pad_to_max_output_size", false)?);
        Ok(Self { iou_threshold, pad, outputs: node.signature.output_arg.len() })
    }
}

impl Op for Suppress {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let padded = inputs[2].integer().filter(|&limit| self.pad && limit >= 0);
        let mut facts: Facts = facts![Fact::new([padded.map_or(Dim::UNKNOWN, Dim::new)]); self.outputs];
        if let [_, .., count] = &mut facts[..] {
            *count = Fact::scalar();
        }
        Ok(facts)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (boxes, scores) = (&inputs[0], &inputs[1]);
        ensure!(
            boxes.shape() == [scores.len(), 4] && scores.rank() == 1,
            "expected boxes of shape [n, 4] and scores of shape [n], got {:?} and {:?}",
            boxes.shape(),
            scores.shape()
        );
        ensure_scalars(inputs)?;
        let limit = size_limit(&inputs[2])?;
        let setting = |index, default| inputs.iter().nth(index).map_or(Ok(default), |x| floats(x).map(|x| x[0]));
        let rule = Rule::new(limit, setting(3, self.iou_threshold)?, setting(4, f32::MIN)?, setting(5, 0.0)?)?;
        let chosen = rule.choose(floats(boxes)?.as_chunks().0, &floats(scores)?);
        let len = [if self.pad { limit } else { chosen.len() }];
        let mut outputs: Outputs = outputs![padded(&len, chosen.iter().map(|&(index, _)| index as i32))?];
        if self.outputs == 3 {
            let chosen = chosen.iter().map(|&(_, score)| score);
            let half = scores.dtype() == DType::F16;
            outputs.push(if half { padded(&len, chosen.map(f16::from_f32)) } else { padded(&len, chosen) }?);
        }
        if self.outputs > 1 {
            outputs.push(Tensor::scalar(chosen.len() as i32));
        }
        Ok(outputs)
    }
}

/// Checks the inputs after the boxes and the scores.
fn ensure_scalars(inputs: &Inputs) -> Result<()> {
    match inputs.iter().skip(2).find(|input| input.rank() != 0) {
        Some(input) => bail!("output sizes and thresholds must be scalars, but one has shape {:?}", input.shape()),
        None => Ok(()),
    }
}

fn size_limit(size: &Tensor) -> Result<usize> {
    let limit = size.integer()?;
    usize::try_from(limit).map_err(|_| error!("an output size is negative: {limit}"))
}

fn floats(tensor: &Tensor) -> Result<Cow<'_, [f32]>> {
    match tensor.dtype() {
        DType::F16 => Ok(tensor.values::<f16>()?.iter().map(|half| half.to_f32()).collect()),
        _ => tensor.values().map(Cow::Borrowed),
    }
}

fn padded<T: Element>(shape: &[usize], values: impl Iterator<Item = T>) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
    tensor.values_mut()?.iter_mut().zip(values).for_each(|(to, value)| *to = value);
    Ok(tensor)
}

struct Rule {
    limit: usize,
    most_overlap: f32,
    least_score: f32,
    /// If positive, an overlap lowers a box's score instead of removing the box.
    sigma: f32,
}

/// Ordered so that the best is the greatest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    score: Score,
    index: Reverse<u32>,
    /// How many of the chosen boxes the score already accounts for.
    compared: u32,
}

/// A number that is not NaN, as an integer with the same order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score(i32);

impl Score {
    fn new(score: f32) -> Self {
        let magnitude = score.abs().to_bits() as i32;
        Self(if score < 0.0 { -magnitude } else { magnitude })
    }

    fn get(self) -> f32 {
        f32::from_bits(self.0.unsigned_abs()).copysign(self.0 as f32)
    }
}

impl Rule {
    fn new(limit: usize, most_overlap: f32, least_score: f32, sigma: f32) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&most_overlap), "iou_threshold must be in [0, 1], got {most_overlap}");
        ensure!(sigma >= 0.0, "soft_nms_sigma must not be negative, got {sigma}");
        Ok(Self { limit, most_overlap, least_score, sigma })
    }

    /// The index and final score of each chosen box, best first.
    fn choose(&self, boxes: &[[f32; 4]], scores: &[f32]) -> Vec<(u32, f32)> {
        let candidate = |(index, &score)| Candidate { score: Score::new(score), index: Reverse(index), compared: 0 };
        let mut queue: BinaryHeap<_> =
            (0..).zip(scores).filter(|(_, x)| **x > self.least_score).map(candidate).collect();
        let (mut chosen, mut rectangles) = (Vec::new(), Rectangles::default());
        while chosen.len() < self.limit
            && let Some(best) = queue.pop()
        {
            let (rectangle, score) = (Rectangle::new(boxes[best.index.0 as usize]), best.score.get());
            if self.sigma > 0.0 {
                let lowered = self.soften(score, rectangle, &rectangles, best.compared as usize);
                if lowered != score {
                    if lowered > self.least_score {
                        queue.push(Candidate { score: Score::new(lowered), compared: chosen.len() as u32, ..best });
                    }
                    continue;
                }
            } else if rectangles.overlap(rectangle, self.most_overlap) {
                continue;
            }
            rectangles.push(rectangle);
            chosen.push((best.index.0, score));
        }
        chosen
    }

    fn soften(&self, mut score: f32, rectangle: Rectangle, chosen: &Rectangles, first: usize) -> f32 {
        for other in (first..chosen.len).rev() {
            let overlap = rectangle.overlap(chosen.groups[other / GROUP].get(other % GROUP));
            score *= (-0.5 / self.sigma * overlap * overlap).exp();
            if score <= self.least_score {
                break;
            }
        }
        score
    }
}

/// Top, left, bottom and right.
#[derive(Clone, Copy)]
struct Rectangle([f32; 4]);

impl Rectangle {
    /// From any two opposite corners.
    fn new([y1, x1, y2, x2]: [f32; 4]) -> Self {
        Self([y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2)])
    }

    /// Intersection over union.
    #[inline(always)]
    fn overlap(self, other: Self) -> f32 {
        let (min, max) = (|a: f32, b: f32| if a < b { a } else { b }, |a: f32, b: f32| if a > b { a } else { b });
        let area = |[top, left, bottom, right]: [f32; 4]| max(bottom - top, 0.0) * max(right - left, 0.0);
        let (a, b) = (self.0, other.0);
        let shared = area([max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])]);
        if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
    }
}

const GROUP: usize = 16;

/// Rectangles edge by edge, so that one vector compares them all. Unused ones are empty, and overlap nothing.
#[derive(Clone, Default)]
struct Group([[f32; GROUP]; 4]);

impl Group {
    #[inline(always)]
    fn get(&self, lane: usize) -> Rectangle {
        Rectangle([self.0[0][lane], self.0[1][lane], self.0[2][lane], self.0[3][lane]])
    }
}

#[derive(Default)]
struct Rectangles {
    groups: Vec<Group>,
    len: usize,
}

impl Rectangles {
    fn push(&mut self, rectangle: Rectangle) {
        self.groups.resize(self.len / GROUP + 1, Group::default());
        let edges = self.groups[self.len / GROUP].0.iter_mut();
        edges.zip(rectangle.0).for_each(|(edges, edge)| edges[self.len % GROUP] = edge);
        self.len += 1;
    }

    /// Whether any overlaps `rectangle` by more than `most`.
    fn overlap(&self, rectangle: Rectangle, most: f32) -> bool {
        simd::widened(
            #[inline(always)]
            || {
                // Neighbours have similar scores, so the latest are the likeliest.
                for group in self.groups.iter().rev() {
                    let mut count = 0;
                    for lane in 0..GROUP {
                        count += u32::from(rectangle.overlap(group.get(lane)) > most);
                    }
                    if count > 0 {
                        return true;
                    }
                }
                false
            },
        )
    }
}
