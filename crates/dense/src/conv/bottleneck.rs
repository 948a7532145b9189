//! A convolution, a depthwise one and a pointwise one, run depth first so that what is between them stays in cache.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, scratch, simd};

use super::depthwise::RowStarts;
use super::geometry::{extent, product};
use super::{Convolution, Depthwise, Filter, Geometry, direct};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::Panels;
use crate::vector::{Edge, Unit, lanes};
use crate::{Shared, matmul, split};

/// The pixels to take through every stage at a time, rounded to whole rows.
const STRIP_PIXELS: usize = 128;

/// One convolution of a [`Bottleneck`]. Its result is never whole, so its epilogue can have no residual.
#[derive(Clone, Copy)]
pub struct Stage<'a, F> {
    pub filter: F,
    pub geometry: Geometry,
    pub epilogue: Epilogue<'a>,
}

/// A depthwise convolution with a multiplier of 1, and the ungrouped convolution before it, if there is one.
/// The methods panic if sizes disagree.
pub struct Bottleneck<'a> {
    pub expand: Option<Stage<'a, &'a Filter>>,
    pub depthwise: Stage<'a, Depthwise<'a>>,
}

/// What one task does with the depthwise results.
#[derive(Clone, Copy)]
enum Sink<'a> {
    /// Stores them, and adds them to the sums for each image and channel, if there are any.
    Store(&'a Target, Option<Shared>),
    Project(&'a Filter, &'a Target),
}

impl Bottleneck<'_> {
    /// Gives the depthwise convolution's result, and if asked, its mean for each image and channel.
    pub fn convolve(&self, pool: Pool, input: &[f32], out: &mut [f32], means: Option<&mut [f32]>) {
        let (geometry, channels) = (&self.depthwise.geometry, self.depthwise.filter.channels);
        self.assert_describes(input, out, channels);
        let target =
            &Target::new(&mut MatrixMut::new(out, geometry.output_pixels(), channels), &self.depthwise.epilogue);
        let (lines, panels) = (self.lines(), Panels::new(channels).count());
        let tasks = split::tasks_for(pool, self.work());
        let by_channels = self.splits_by_channels(tasks);
        let sums_len = if means.is_some() { geometry.batch * channels } else { 0 };
        scratch::with(sums_len * if by_channels { 1 } else { tasks }, |all_sums| {
            all_sums.fill(0.0);
            let start = Shared(all_sums.as_mut_ptr());
            let sink = |task: usize| Sink::Store(target, (sums_len > 0).then(|| start.after(task * sums_len)));
            // SAFETY: tasks have disjoint channels, or else disjoint lines and their own sums.
            unsafe {
                if by_channels {
                    pool.run(panels, &|panel| self.run_part(input, 0..lines, panel..panel + 1, sink(0)));
                } else {
                    pool.run(tasks, &|task| {
                        self.run_part(input, split::share(lines, tasks, task), 0..panels, sink(task))
                    });
                }
            }
            if let Some(means) = means {
                assert_eq!(means.len(), sums_len);
                means.fill(0.0);
                for sums in all_sums.chunks(sums_len.max(1)) {
                    means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum);
                }
                let pixels = (geometry.rows.output * geometry.cols.output) as f32;
                means.iter_mut().for_each(|mean| *mean /= pixels);
            }
        });
    }

    /// Gives the result of a pointwise convolution that follows the depthwise one.
    pub fn project(&self, pool: Pool, input: &[f32], filter: &Filter, out: &mut [f32], epilogue: &Epilogue) {
        let (pixels, channels) = (self.depthwise.geometry.output_pixels(), self.depthwise.filter.channels);
        assert!(filter.shape.is_pointwise() && filter.shape.inputs == channels);
        self.assert_describes(input, out, filter.shape.outputs);
        let mut out = MatrixMut::new(out, pixels, filter.shape.outputs);
        let tasks = split::tasks_for(pool, self.work().saturating_add(product([pixels, channels, out.cols])));
        if self.splits_by_channels(tasks) {
            return scratch::with(pixels * channels, |middle| {
                self.convolve(pool, input, middle, None);
                matmul(pool, Matrix::new(middle, pixels, channels), filter.weights(0), out, epilogue);
            });
        }
        let (target, panels) = (&Target::new(&mut out, epilogue), Panels::new(channels).count());
        pool.run(tasks, &|task| {
            // SAFETY: tasks have disjoint lines.
            unsafe {
                self.run_part(input, split::share(self.lines(), tasks, task), 0..panels, Sink::Project(filter, target))
            }
        });
    }

    fn assert_describes(&self, input: &[f32], out: &[f32], outputs: usize) {
        let Stage { filter, geometry, .. } = &self.depthwise;
        assert_eq!(filter.data.len(), product([filter.height, filter.width, filter.channels]));
        assert!(filter.multiplier == 1 && !filter.data.is_empty());
        let mut whole = *geometry;
        let mut inputs = filter.channels;
        if let Some(Stage { filter: expand, geometry: first, .. }) = &self.expand {
            assert_eq!((expand.shape.groups, expand.shape.outputs), (1, filter.channels));
            let sizes = [first.batch, first.rows.output, first.cols.output];
            assert_eq!(sizes, [geometry.batch, geometry.rows.input, geometry.cols.input]);
            (whole.rows.input, whole.cols.input) = (first.rows.input, first.cols.input);
            inputs = expand.shape.inputs;
        }
        whole.assert_describes(input, inputs, out, outputs);
    }

    /// Rows of output, over all images.
    fn lines(&self) -> usize {
        let geometry = &self.depthwise.geometry;
        if geometry.cols.output == 0 { 0 } else { geometry.batch * geometry.rows.output }
    }

    fn work(&self) -> usize {
        let Stage { filter, geometry, .. } = &self.depthwise;
        let depth = self.expand.map_or(0, |expand| expand.filter.shape.depth());
        filter.work(geometry.output_pixels()).saturating_add(product([geometry.input_pixels(), depth, filter.channels]))
    }

    /// Tasks that share an image by rows must each expand the rows where they meet. On a tiny image that costs
    /// more than passing the result from core to core.
    fn splits_by_channels(&self, tasks: usize) -> bool {
        let Stage { filter, geometry, .. } = &self.depthwise;
        let repeated_rows = extent(filter.height, filter.dilations[0]).saturating_sub(geometry.rows.stride);
        let few_rows = geometry.batch * geometry.rows.input < 3 * repeated_rows.max(1) * (tasks - 1);
        few_rows && self.expand.is_some() && Panels::new(filter.channels).count() >= 2 * tasks
    }

    /// # Safety
    /// This task owns these lines of the sink in the channels of these panels, which to project are all of them.
    unsafe fn run_part(&self, input: &[f32], mut lines: Range<usize>, panels: Range<usize>, sink: Sink) {
        if lines.is_empty() {
            return;
        }
        let Stage { filter, geometry: Geometry { rows, cols, .. }, epilogue } = &self.depthwise;
        let all_panels = Panels::new(filter.channels);
        let channels = all_panels.columns(panels.start).start..all_panels.columns(panels.end - 1).end;
        let width = Unit::get().padded(channels.len());
        let span = extent(filter.height, filter.dilations[0]);
        let strip_rows = STRIP_PIXELS.div_ceil(cols.output).min(rows.output);
        let ring_rows = rows.reach(0..strip_rows, span).len().min(rows.input);
        let ring_len = if self.expand.is_some() { ring_rows * cols.input * width } else { 0 };
        let middle_len = if matches!(sink, Sink::Project(..)) { strip_rows * cols.output * width } else { 0 };
        scratch::with(ring_len + middle_len, |scratch| {
            let (ring, middle) = scratch.split_at_mut(ring_len);
            let mut source = match self.expand {
                Some(_) => Source { start: ring.as_mut_ptr(), rows: ring_rows, pixel_step: width, ready: 0 },
                None => {
                    Source { start: input.as_ptr().cast_mut(), rows: rows.input, pixel_step: filter.channels, ready: 0 }
                }
            };
            let mut starts = RowStarts::new();
            while !lines.is_empty() {
                let (image, first) = (lines.start / rows.output, lines.start % rows.output);
                let band = first..rows.output.min(first + lines.len());
                lines.start += band.len();
                source.ready = 0;
                if self.expand.is_none() {
                    let offset = image * rows.input * cols.input * filter.channels + channels.start;
                    source.start = input.as_ptr().wrapping_add(offset).cast_mut();
                }
                for strip in split::blocks(band, strip_rows) {
                    let (first_pixel, pixels) =
                        ((image * rows.output + strip.start) * cols.output, strip.len() * cols.output);
                    let target = match sink {
                        Sink::Store(target, _) => target.at(first_pixel, channels.start),
                        Sink::Project(..) => Target::scratch(middle.as_mut_ptr(), width, filter.channels, epilogue),
                    };
                    // SAFETY: the ring holds the rows that a strip reads, and `middle` a strip's results. The rest
                    // is the caller's promise.
                    unsafe {
                        let needed = rows.clip(&rows.reach(strip.clone(), span));
                        self.expand_rows(input, image, needed, &panels, &mut source);
                        for y in strip.clone() {
                            let first_tap = filter.find_rows(rows, y, &mut starts, |row| source.row(row, cols.input));
                            let target = &target.at((y - strip.start) * cols.output, 0);
                            let line = filter.line(&starts, first_tap, *cols, 0..cols.output, target);
                            line.of_channels(channels.clone(), source.pixel_step).run();
                            if let Sink::Store(_, Some(sums)) = sink {
                                let sums = sums.slice(image * filter.channels + channels.start, channels.len());
                                let (start, stride) = target.written();
                                simd::dispatch(AddRows { start, stride, count: cols.output, sums });
                            }
                        }
                        if let Sink::Project(filter, target) = sink {
                            let left = Matrix::strided(middle, pixels, channels.len(), width, 1);
                            let panels = 0..Panels::new(filter.shape.outputs).count();
                            matmul::multiply_part(
                                &left,
                                0..pixels,
                                &filter.weights(0),
                                panels,
                                &target.at(first_pixel, 0),
                            );
                        }
                    }
                }
            }
        });
    }

    /// Puts in the ring those of the `needed` rows of an image that it lacks.
    ///
    /// # Safety
    /// The ring has room for as many rows, in the channels of these panels.
    unsafe fn expand_rows(
        &self,
        input: &[f32],
        image: usize,
        needed: Range<usize>,
        panels: &Range<usize>,
        ring: &mut Source,
    ) {
        let Some(Stage { filter, geometry, epilogue }) = &self.expand else { return };
        let (outputs, line_pixels) = (filter.shape.outputs, geometry.cols.output);
        let first_channel = Panels::new(outputs).columns(panels.start).start;
        let mut row = needed.start.max(ring.ready);
        while row < needed.end && line_pixels > 0 {
            let count = (needed.end - row).min(ring.rows - row % ring.rows);
            let first = (image * geometry.rows.output + row) * line_pixels;
            let out = ring.row(row, line_pixels).cast_mut().wrapping_sub(first_channel);
            let target = &Target::scratch(out, ring.pixel_step, outputs, epilogue);
            // SAFETY: the caller's promise; these rows are consecutive in the ring.
            unsafe {
                direct::run_part(
                    &Convolution { filter, geometry, input },
                    first..first + count * line_pixels,
                    panels.clone(),
                    target,
                );
            }
            row += count;
        }
        ring.ready = row;
    }
}

/// Rows of the depthwise convolution's input: a whole image, or a ring of the latest few.
struct Source {
    start: *mut f32,
    rows: usize,
    pixel_step: usize,
    /// The first row that has not been expanded.
    ready: usize,
}

impl Source {
    #[inline]
    fn row(&self, row: usize, pixels: usize) -> *const f32 {
        self.start.wrapping_add(row % self.rows * pixels * self.pixel_step)
    }
}

struct AddRows<'a> {
    start: *const f32,
    stride: usize,
    count: usize,
    sums: &'a mut [f32],
}

impl SimdOp for AddRows<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, Self { start, stride, count, sums }) = (isa.f32(), self);
        for (index, sums) in sums.chunks_mut(lanes::<I>()).enumerate() {
            let (edge, column) = (Edge::new(isa, sums.len()), start.wrapping_add(index * lanes::<I>()));
            let mut pair = [ops.zero(); 2];
            // SAFETY: the rows are as long as `sums`.
            unsafe {
                for row in 0..count {
                    pair = [pair[1], ops.add(pair[0], edge.load(column.add(row * stride)))];
                }
                edge.store(ops.add(edge.load(sums.as_ptr()), ops.add(pair[0], pair[1])), sums.as_mut_ptr());
            }
        }
    }
}
