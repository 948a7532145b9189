//! Separable interpolation of images: along each source row once, then between those rows.

use std::ops::Range;

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;
use tenrill_kernels::interpolate::{Taps, interpolate};
use tenrill_kernels::scratch;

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
    pub fn row<'b>(&'b self, row: usize, columns: &Range<usize>, buffer: &'b mut [f32]) -> &'b [f32] {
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
                        interpolate(source, self.channels, columns, &mut kept[row % N * len..][..len]);
                    }
                }
                interpolate(kept, len, &[Taps { indices: taps.indices.map(|row| row % N), ..taps }], output);
            }
        });
    }
}
