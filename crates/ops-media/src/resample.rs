//! Separable interpolation of images: along each source row once, then between those rows.

use std::array;
use std::ops::Range;

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;
use tenrill_kernels::{scratch, simd};

/// The `N` source rows or columns that make one of the output, in rising order: nearest, linear or cubic.
#[derive(Clone, Copy)]
pub(crate) struct Taps<const N: usize> {
    pub indices: [usize; N],
    pub weights: [f32; N],
}

impl<const N: usize> Taps<N> {
    #[inline(always)]
    fn blend(&self, value: impl Fn(usize) -> f32) -> f32 {
        match N {
            1 => value(0),
            // In this form a flat area stays exactly flat, so that 255 is not later truncated to 254.
            2 => value(0) + (value(N - 1) - value(0)) * self.weights[N - 1],
            _ => (1..N).fold(value(0) * self.weights[0], |sum, tap| sum + value(tap) * self.weights[tap]),
        }
    }
}

/// A batch of images of any real dtype, read as `f32`.
pub(crate) struct Images<'a> {
    pub width: usize,
    pub channels: usize,
    pixels: Pixels<'a>,
}

type Convert<'a> = Box<dyn Fn(usize, &mut [f32]) + Sync + 'a>;

enum Pixels<'a> {
    Floats(&'a [f32]),
    Other(Convert<'a>),
}

impl<'a> Images<'a> {
    pub fn new(images: &'a Tensor) -> Result<Self> {
        fn convert<T: AsPrimitive<f32> + Sync>(values: &[T]) -> Pixels<'_> {
            Pixels::Other(Box::new(|start, floats| {
                floats.iter_mut().zip(&values[start..]).for_each(|(to, value)| *to = value.as_());
            }))
        }
        let [_, _, width, channels] = images.dims()?;
        let pixels = match images.dtype() {
            DType::F32 => images.values().map(Pixels::Floats),
            dtype => for_dtype!(dtype, T in [u8, i8, u16, i16, i32, i64, f16, bf16, f64] => {
                images.values::<T>().map(convert)
            }),
        }?;
        Ok(Self { width, channels, pixels })
    }

    /// A row, counted through the whole batch, in which at least these columns are valid.
    fn row<'b>(&'b self, row: usize, columns: &Range<usize>, buffer: &'b mut [f32]) -> &'b [f32] {
        let len = self.width * self.channels;
        match &self.pixels {
            Pixels::Floats(floats) => &floats[row * len..][..len],
            Pixels::Other(convert) => {
                let (start, end) = (columns.start * self.channels, columns.end * self.channels);
                convert(row * len + start, &mut buffer[start..end]);
                buffer
            }
        }
    }

    /// Makes each row of `output` from its taps and those of the `columns`, of which there is at least one.
    pub fn resample<const N: usize>(
        &self,
        columns: &[Taps<N>],
        output: &mut dyn Iterator<Item = (Taps<N>, &mut [f32])>,
    ) {
        let (first, last) = (columns[0].indices, columns[columns.len() - 1].indices);
        let used = first[0].min(last[0])..first[N - 1].max(last[N - 1]) + 1;
        let len = columns.len() * self.channels;
        scratch::with(N * len + self.width * self.channels, |floats| {
            let (kept, converted) = floats.split_at_mut(N * len);
            // The rows of one set of taps are consecutive, so they fall in different places.
            let mut kept_rows = [usize::MAX; N];
            for (taps, output) in output {
                for row in taps.indices {
                    if std::mem::replace(&mut kept_rows[row % N], row) != row {
                        let source = self.row(row, &used, converted);
                        along_row(source, self.channels, columns, &mut kept[row % N * len..][..len]);
                    }
                }
                let rows = taps.indices.map(|row| &kept[row % N * len..]);
                simd::widened(
                    #[inline(always)]
                    || blend_runs(&taps, rows, output),
                );
            }
        });
    }
}

fn along_row<const N: usize>(source: &[f32], channels: usize, columns: &[Taps<N>], output: &mut [f32]) {
    #[inline(always)]
    fn pixels<const N: usize>(source: &[f32], channels: usize, columns: &[Taps<N>], output: &mut [f32]) {
        for (taps, pixel) in columns.iter().zip(output.chunks_exact_mut(channels)) {
            blend_runs(taps, array::from_fn(|tap| &source[taps.indices[tap] * channels..]), pixel);
        }
    }
    simd::widened(
        #[inline(always)]
        || match channels {
            // Grey and colour pixels are unrolled.
            1 => pixels(source, 1, columns, output),
            3 => pixels(source, 3, columns, output),
            _ => pixels(source, channels, columns, output),
        },
    );
}

#[inline(always)]
fn blend_runs<const N: usize>(taps: &Taps<N>, runs: [&[f32]; N], output: &mut [f32]) {
    let (taps, runs): (_, [_; N]) = (*taps, array::from_fn(|tap| &runs[tap][..output.len()]));
    for (index, value) in output.iter_mut().enumerate() {
        *value = taps.blend(|tap| runs[tap][index]);
    }
}
