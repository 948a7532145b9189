//! Histograms, in TensorFlow's buckets: each is a tenth wider than the one nearer to zero.

use std::iter::successors;

use tenrill_proto::HistogramProto;
use tenrill_tensor::{Result, ensure};

/// The upper end of each bucket, which belongs to the next.
fn limits() -> Vec<f64> {
    let growing = successors(Some(1e-12), |limit| Some(limit * 1.1)).take_while(|&limit| limit < 1e20);
    let positive: Vec<f64> = growing.chain([f64::MAX]).collect();
    positive.iter().rev().map(|limit| -limit).chain([0.0]).chain(positive.iter().copied()).collect()
}

pub(super) fn of(values: &[f64]) -> Result<HistogramProto> {
    let limits = limits();
    let mut counts = vec![0.0; limits.len()];
    let mut histogram = HistogramProto { min: f64::MAX, max: f64::MIN, num: values.len() as f64, ..Default::default() };
    for &value in values {
        ensure!(value.is_finite(), "the values include {value}");
        counts[limits.partition_point(|&limit| limit <= value).min(limits.len() - 1)] += 1.0;
        (histogram.min, histogram.max) = (histogram.min.min(value), histogram.max.max(value));
        histogram.sum += value;
        histogram.sum_squares += value * value;
    }
    // A run of empty buckets becomes one.
    for (index, (&limit, &count)) in limits.iter().zip(&counts).enumerate() {
        if count > 0.0 || counts.get(index + 1) != Some(&0.0) {
            histogram.bucket_limit.push(limit);
            histogram.bucket.push(count);
        }
    }
    Ok(histogram)
}
