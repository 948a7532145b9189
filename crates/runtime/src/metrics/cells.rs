//! The kinds of cells.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;
use tenrill_proto::HistogramProto;
use tenrill_tensor::{Result, ensure};

use super::{Metric, reader};

#[derive(Default)]
pub struct Counter(AtomicI64);

impl Counter {
    /// While the metric lives, a [`CounterReader`](super::CounterReader) can find it by its name.
    pub fn metric(name: &str, description: &str, label_names: &[&str]) -> Arc<Metric<Self>> {
        let metric = Metric::new(name, description, label_names, Self::default);
        reader::register(&metric);
        metric
    }

    pub fn add(&self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn value(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Gauge<T>(Mutex<T>);

impl<T: Clone + Default + 'static> Gauge<T> {
    pub fn metric(name: &str, description: &str, label_names: &[&str]) -> Arc<Metric<Self>> {
        Metric::new(name, description, label_names, Self::default)
    }

    pub fn set(&self, value: T) {
        *self.0.lock() = value;
    }

    pub fn value(&self) -> T {
        self.0.lock().clone()
    }
}

/// The limits of a histogram's buckets, rising to the largest float. A sample equal to a limit is in the next bucket.
#[derive(Clone)]
pub struct Buckets(Vec<f64>);

impl Buckets {
    const MAX_COUNT: usize = 1 << 20;

    /// `count` limits from `first`, each `factor` times the one before.
    pub fn exponential(first: f64, factor: f64, count: usize) -> Result<Self> {
        ensure!((1..=Self::MAX_COUNT).contains(&count), "expected 1 to {} buckets, got {count}", Self::MAX_COUNT);
        let limits = std::iter::successors(Some(first), |limit| Some(limit * factor));
        let limits: Vec<_> = limits.take(count).chain([f64::MAX]).collect();
        ensure!(limits.is_sorted_by(|a, b| a < b), "{count} limits from {first} by a factor of {factor} do not rise");
        Ok(Self(limits))
    }
}

pub struct Sampler(Mutex<HistogramProto>);

impl Sampler {
    pub fn metric(name: &str, description: &str, label_names: &[&str], buckets: Buckets) -> Arc<Metric<Self>> {
        let (bucket, bucket_limit) = (vec![0.0; buckets.0.len()], buckets.0);
        let empty = HistogramProto { min: f64::MAX, max: f64::MIN, bucket_limit, bucket, ..Default::default() };
        Metric::new(name, description, label_names, move || Self(empty.clone().into()))
    }

    pub fn add(&self, sample: f64) {
        let HistogramProto { min, max, num, sum, sum_squares, bucket_limit, bucket } = &mut *self.0.lock();
        bucket[bucket_limit[..bucket_limit.len() - 1].partition_point(|&limit| limit <= sample)] += 1.0;
        (*min, *max) = (min.min(sample), max.max(sample));
        *num += 1.0;
        *sum += sample;
        *sum_squares += sample * sample;
    }

    pub fn value(&self) -> HistogramProto {
        self.0.lock().clone()
    }
}
