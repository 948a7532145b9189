//! The gradient of max pooling.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::Pooling;
use crate::Pool;
use crate::simd::{self, Span};

impl Pooling {
    /// Gives each element of `gradient` to the first of its window's largest inputs.
    pub fn max_gradient(&self, pool: Pool, input: &[f32], gradient: &[f32], out: &mut [f32]) {
        let (image_len, pooled_len) =
            (self.rows.input * self.line_len(), self.rows.output * self.cols.output * self.channels);
        assert_eq!(input.len(), out.len());
        pool.rows(out, image_len, input.len() / 2 + gradient.len(), &|images, out| {
            for (image, out) in images.zip(out.chunks_exact_mut(image_len)) {
                let (input, gradient) = (&input[image * image_len..], &gradient[image * pooled_len..][..pooled_len]);
                simd::dispatch(Image { pooling: self, input: &input[..image_len], gradient, out });
            }
        });
    }
}

struct Image<'a> {
    pooling: &'a Pooling,
    input: &'a [f32],
    gradient: &'a [f32],
    out: &'a mut [f32],
}

impl SimdOp for Image<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Pooling { rows, cols, .. } = *self.pooling;
        // The usual window, with constants that unroll its loops.
        if [rows, cols]
            .iter()
            .all(|axis| (axis.taps, axis.stride, axis.padding) == (2, 2, 0) && axis.input == 2 * axis.output)
        {
            self.windows::<I, true>(isa);
        } else {
            self.out.fill(0.0);
            self.windows::<I, false>(isa);
        }
    }
}

impl Image<'_> {
    /// With `HALVES`, the windows are two by two and tile the image, so each input is written once.
    #[inline(always)]
    fn windows<I: Isa, const HALVES: bool>(self, isa: I) {
        let (Pooling { rows, cols, channels }, line_len) = (*self.pooling, self.pooling.line_len());
        let (ops, ints, span) = (isa.f32(), isa.i32(), Span::new(isa, channels));
        for y in 0..rows.output {
            for x in 0..cols.output {
                let (down, across) = (rows.window(y), cols.window(x));
                let (height, width) = if HALVES { (2, 2) } else { (down.len(), across.len()) };
                let gradient = &self.gradient[(y * cols.output + x) * channels..][..channels];
                span.for_each(
                    #[inline(always)]
                    |lanes| {
                        let first = down.start * line_len + across.start * channels + lanes.index;
                        let (input, out) =
                            (self.input.as_ptr().wrapping_add(first), self.out.as_mut_ptr().wrapping_add(first));
                        let (mut largest, mut winner) = (ops.zero(), ints.zero());
                        for row in 0..height {
                            for col in 0..width {
                                // SAFETY: the window lies within the image, and the lanes within a pixel.
                                let value = unsafe { lanes.read(input.add(row * line_len + col * channels)) };
                                let wins = ops.gt(value, largest);
                                largest = if row + col == 0 { value } else { ops.select(value, largest, wins) };
                                winner = ints.select(ints.splat((row * width + col) as i32), winner, wins);
                            }
                        }
                        let gradient = lanes.load(gradient);
                        for row in 0..height {
                            for col in 0..width {
                                let wins = ints.eq(winner, ints.splat((row * width + col) as i32));
                                let share = ops.select(gradient, ops.zero(), wins);
                                // SAFETY: as above.
                                unsafe {
                                    let out = out.add(row * line_len + col * channels);
                                    lanes.write(if HALVES { share } else { ops.add(lanes.read(out), share) }, out);
                                }
                            }
                        }
                    },
                );
            }
        }
    }
}
