//! Where a sliding window lies on an image: the arithmetic that convolutions and pooling share.

use tenrill_dense::{Axis, Geometry};
use tenrill_graph::prelude::*;

/// The `data_format` attr.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

impl Layout {
    pub(crate) fn of(node: &Setup) -> Result<Self> {
        match node.get_or("data_format", "NHWC")? {
            "NHWC" | "NDHWC" | "CHANNELS_LAST" => Ok(Self::ChannelsLast),
            "NCHW" | "NCDHW" | "CHANNELS_FIRST" => Ok(Self::ChannelsFirst),
            other => bail!("data format {other} is not supported"),
        }
    }

    /// One item for each axis of an image, as batch, rows, columns and channels.
    pub fn to_nhwc<T: Copy>(self, [a, b, c, d]: [T; 4]) -> [T; 4] {
        if self == Self::ChannelsLast { [a, b, c, d] } else { [a, c, d, b] }
    }

    /// The inverse of [`to_nhwc`](Self::to_nhwc).
    pub fn arrange<T: Copy>(self, [batch, rows, cols, channels]: [T; 4]) -> [T; 4] {
        if self == Self::ChannelsLast { [batch, rows, cols, channels] } else { [batch, channels, rows, cols] }
    }

    /// [`to_nhwc`](Self::to_nhwc) for two or more axes.
    pub(crate) fn channels_to_last<T: Copy>(self, axes: &[T]) -> SmallVec<[T; 5]> {
        let mut axes = SmallVec::from_slice(axes);
        axes[1..].rotate_left((self == Self::ChannelsFirst).into());
        axes
    }

    pub(crate) fn channels_from_last<T: Copy>(self, axes: &[T]) -> SmallVec<[T; 5]> {
        let mut axes = SmallVec::from_slice(axes);
        axes[1..].rotate_right((self == Self::ChannelsFirst).into());
        axes
    }

    /// Strides, dilations or window sizes: a positive number for each of `N` axes, given back with channels last.
    pub(crate) fn steps<const N: usize>(self, name: &str, values: &[i64]) -> Result<[usize; N]> {
        let are_valid = values.len() == N && values.iter().all(|&step| in_range(step, 1));
        ensure!(are_valid, "{name} must be {N} positive int32 values, got {values:?}");
        let steps = self.channels_to_last(values);
        Ok(std::array::from_fn(|axis| steps[axis] as usize))
    }

    /// The [`steps`](Self::steps) of an attr, which are 1 if the op lacks it, and must be for batch and channels.
    pub(crate) fn spatial_steps<const N: usize>(self, node: &Setup, name: &str) -> Result<[usize; N]> {
        let values = Some(node.get_or(name, Vec::new())?).filter(|values| !values.is_empty() || name == "strides");
        let Some(values) = values else { return Ok([1; N]) };
        let steps = self.steps::<N>(name, &values)?;
        ensure!(
            steps[0] == 1 && steps[N - 1] == 1,
            Unimplemented,
            "{name} must be 1 for batch and channels: {values:?}"
        );
        Ok(steps)
    }
}

/// Bounded, so that a window's arithmetic cannot overflow.
fn in_range(value: i64, least: i64) -> bool {
    (least..=i32::MAX.into()).contains(&value)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// What gives one output for each stride of the input, with the odd one after.
    Same,
    /// Before and after, for rows and for columns.
    Explicit([[usize; 2]; 2]),
}

impl Padding {
    pub const VALID: Self = Self::Explicit([[0; 2]; 2]);

    pub(crate) fn of(node: &Setup, layout: Layout) -> Result<Self> {
        let (kind, amounts): (&str, Vec<i64>) = (node.get("padding")?, node.get_or("explicit_paddings", Vec::new())?);
        if kind != "EXPLICIT" {
            ensure!(amounts.is_empty(), "{kind} padding takes no explicit_paddings, got {amounts:?}");
            return Ok(if kind == "SAME" { Self::Same } else { Self::VALID });
        }
        ensure!(
            amounts.len() == 8 && amounts.iter().all(|&amount| in_range(amount, 0)),
            "explicit_paddings must be eight int32 values, none negative, got {amounts:?}"
        );
        let pair = |axis: usize| [amounts[2 * axis] as usize, amounts[2 * axis + 1] as usize];
        let [batch, rows, cols, channels] = layout.to_nhwc([0, 1, 2, 3].map(pair));
        ensure!([batch, channels] == [[0; 2]; 2], "only rows and columns can be padded, got {amounts:?}");
        Ok(Self::Explicit([rows, cols]))
    }
}

/// How a window moves over an image. Pairs are for rows and for columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub layout: Layout,
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub padding: Padding,
}

impl Window {
    /// Reads a convolution's `data_format`, `strides`, `dilations`, `padding` and `explicit_paddings`.
    pub fn of(node: &Setup) -> Result<Self> {
        let layout = Layout::of(node)?;
        let spatial = |name| layout.spatial_steps(node, name).map(|[_, rows, cols, _]| [rows, cols]);
        let (strides, dilations) = (spatial("strides")?, spatial("dilations")?);
        Ok(Self { layout, strides, dilations, padding: Padding::of(node, layout)? })
    }

    /// The shape of the result for a window of `taps`. Both shapes are in the window's layout.
    pub fn output(&self, input: [Dim; 4], taps: [Dim; 2], channels: Dim) -> Result<[Dim; 4]> {
        let [batch, rows, cols, _] = self.layout.to_nhwc(input);
        let (rows, cols) = (self.positions(0, rows, taps[0])?, self.positions(1, cols, taps[1])?);
        Ok(self.layout.arrange([batch, rows, cols, channels]))
    }

    /// Where a window of `taps` lies on an input whose shape is in the window's layout.
    pub fn geometry(&self, input: [usize; 4], taps: [usize; 2]) -> Result<Geometry> {
        let [batch, rows, cols, _] = self.layout.to_nhwc(input);
        Ok(Geometry { batch, rows: self.axis(0, rows, taps[0])?, cols: self.axis(1, cols, taps[1])? })
    }

    pub(crate) fn axis(&self, axis: usize, input: usize, taps: usize) -> Result<Axis> {
        let too_large = || error!("a window of {taps} on an axis of {input} is too large");
        let output = self.positions(axis, input.into(), taps.into())?.size().ok_or_else(too_large)?;
        let stride = self.strides[axis];
        let padding = match self.padding {
            Padding::Explicit(amounts) => amounts[axis][0],
            Padding::Same => {
                let reach = Dim::from(output.saturating_sub(1) * stride) + self.extent(axis, taps.into());
                reach.value().ok_or_else(too_large)?.saturating_sub_unsigned(input as u64).max(0) as usize / 2
            }
        };
        Ok(Axis { input, output, stride, padding: padding as isize })
    }

    /// The inputs from the first tap to the last.
    fn extent(&self, axis: usize, taps: Dim) -> Dim {
        (taps - Dim::ONE) * self.dilations[axis].into() + Dim::ONE
    }

    /// How many places the window has along one axis.
    pub(crate) fn positions(&self, axis: usize, input: Dim, taps: Dim) -> Result<Dim> {
        let stride = Dim::from(self.strides[axis]);
        let extent = self.extent(axis, taps);
        let slack = match self.padding {
            Padding::Same => stride - Dim::ONE,
            Padding::Explicit(amounts) => Dim::from(amounts[axis][0] + amounts[axis][1]) + stride - extent,
        };
        let span = input + slack;
        // The quotient rounds towards zero, so a window that overhangs by less than two strides has no places.
        let positions = if stride == Dim::ONE { span } else { span.combine(stride, i64::checked_div) };
        ensure!(
            positions.value().is_none_or(|positions| positions >= 0),
            "a window that spans {extent:?} does not fit an axis of {input:?} with stride {stride:?}"
        );
        Ok(positions)
    }
}

/// How a window moves through volumes: along their depth, and over each of their planes. Both have channels last.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    /// Only its rows count.
    pub depth: Window,
    pub plane: Window,
}

impl Sweep {
    /// Reads `strides`, `dilations` and `padding`, for five axes in this layout.
    pub fn of(node: &Setup, layout: Layout) -> Result<Self> {
        let [_, deep, down, across, _] = layout.spatial_steps(node, "strides")?;
        let [_, planes, rows, cols, _] = layout.spatial_steps(node, "dilations")?;
        ensure!(node.get::<&str>("padding")? != "EXPLICIT", "the padding of a volume cannot be explicit");
        let padding = Padding::of(node, layout)?;
        let window = |strides, dilations| Window { layout: Layout::ChannelsLast, strides, dilations, padding };
        Ok(Self { depth: window([deep, 1], [planes, 1]), plane: window([down, across], [rows, cols]) })
    }
}
