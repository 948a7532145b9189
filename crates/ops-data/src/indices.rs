//! Reading index tensors, and moving the rows that they name.

use std::borrow::Cow;
use std::ops::Range;

use tenrill_graph::prelude::*;

/// The values of an int16, int32 or int64 tensor of any size.
#[inline]
pub fn widened(tensor: &Tensor) -> Result<Cow<'_, [i64]>> {
    Ok(match tensor.dtype() {
        DType::I64 => Cow::Borrowed(tensor.values()?),
        _ => Cow::Owned(tensor.integers()?.into_vec()),
    })
}

/// Checks an input's rank, and names the input if it is wrong.
#[inline]
pub fn dims_of<const N: usize>(name: &str, tensor: &Tensor) -> Result<[usize; N]> {
    tensor.dims().context(|| name)
}

/// The value of an integer input that must be a scalar and not negative.
pub fn size_of_scalar(name: &str, tensor: &Tensor) -> Result<usize> {
    dims_of::<0>(name, tensor)?;
    let size = tensor.integer()?;
    usize::try_from(size).map_err(|_| error!("{name} is {size}, which is negative"))
}

/// What is known of a scalar input that gives a size.
pub fn size_fact(size: &Fact) -> Dim {
    let element = size.elements().and_then(|elements| elements.first().copied());
    element.filter(|size| size.value().is_none_or(|size| size >= 0)).unwrap_or(Dim::UNKNOWN)
}

pub fn vector_fact(len: Dim) -> Fact {
    Fact::new([len])
}

/// A vector whose length came from an input.
pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len)?;
    items.resize(len, value);
    Ok(items)
}

/// The given rows of a tensor of rank 1 or more, all of which exist.
pub fn take_rows(tensor: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let mut shape = Shape::from_slice(tensor.shape());
    shape[0] = rows.len();
    let mut output = Tensor::allocate(tensor.dtype(), &shape)?;
    let width = output.len().checked_div(rows.len()).unwrap_or(0);
    for_cell!(tensor.dtype(), C => {
        let (source, target) = (tensor.cells::<C>()?, output.cells_mut::<C>()?);
        if width == 1 {
            target.iter_mut().zip(rows).for_each(|(target, &row)| target.clone_from(&source[row]));
        } else {
            for (target, &row) in target.chunks_exact_mut(width.max(1)).zip(rows) {
                target.clone_from_slice(&source[row * width..][..width]);
            }
        }
    });
    Ok(output)
}

/// Where each row of a ragged tensor starts, and then where the last one ends.
pub struct Splits<'a>(Cow<'a, [i64]>);

impl<'a> Splits<'a> {
    /// Checks that the rows cover exactly `values` values.
    pub fn new(tensor: &'a Tensor, values: usize) -> Result<Self> {
        let splits = Self::within(tensor, values)?;
        let (first, last) = (splits.0[0], splits.end());
        ensure!(first == 0 && last == values, "row splits must run from 0 to {values}, got {first} to {last}");
        Ok(splits)
    }

    /// Checks that the rows lie among `values` values.
    pub fn within(tensor: &'a Tensor, values: usize) -> Result<Self> {
        let [len] = dims_of("row splits", tensor)?;
        ensure!(len > 0, "row splits cannot be empty");
        let splits = widened(tensor)?;
        let (first, last) = (splits[0], splits[len - 1]);
        ensure!(first >= 0 && last <= values as i64, "row splits run from {first} to {last}, over {values} values");
        match splits.windows(2).find(|pair| pair[0] > pair[1]) {
            Some(pair) => bail!("row splits must be sorted, but {} comes before {}", pair[0], pair[1]),
            None => Ok(Self(splits)),
        }
    }

    /// From the sorted row of each value.
    pub fn of_row_ids(tensor: &Tensor, rows: usize) -> Result<Self> {
        dims_of::<1>("row ids", tensor)?;
        let ids = widened(tensor)?;
        let used = count_sorted(&ids)?;
        ensure!(used <= rows, "row id {} is not below {rows}", used - 1);
        let mut splits = filled(rows + 1, 0)?;
        ids.iter().enumerate().for_each(|(at, &row)| splits[row as usize + 1] = at as i64 + 1);
        (0..rows).for_each(|row| splits[row + 1] = splits[row + 1].max(splits[row]));
        Ok(Self(splits.into()))
    }

    /// What is known of the number of rows that a tensor of splits describes.
    pub fn rows_fact(splits: &Fact) -> Dim {
        (splits.dim(0) - Dim::ONE).size().map_or(Dim::UNKNOWN, Dim::from)
    }

    pub fn widest(&self) -> usize {
        self.iter().map(|row| row.len()).max().unwrap_or(0)
    }

    pub fn rows(&self) -> usize {
        self.0.len() - 1
    }

    pub fn end(&self) -> usize {
        self.0[self.rows()] as usize
    }

    /// The values of a run of rows.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.0[rows.start] as usize..self.0[rows.end] as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.rows()).map(|row| self.span(row..row + 1))
    }
}

/// The indices and dense shape of the sparse matrix whose rows have these lengths.
pub fn sparse_layout(lengths: impl Iterator<Item = usize> + Clone) -> Result<(Tensor, Tensor)> {
    let mut indices = Tensor::allocate(DType::I64, &[lengths.clone().sum(), 2])?;
    let mut pairs = indices.values_mut::<i64>()?.as_chunks_mut().0.iter_mut();
    let (mut rows, mut widest) = (0, 0);
    for len in lengths {
        (0..len as i64).zip(&mut pairs).for_each(|(column, pair)| *pair = [rows, column]);
        (rows, widest) = (rows + 1, widest.max(len as i64));
    }
    Ok((indices, Tensor::vector(&[rows, widest])?))
}

/// The facts of the indices, values and dense shape of a sparse matrix.
pub fn sparse_matrix_facts(rows: Dim) -> [Fact; 3] {
    let two = Dim::new(2);
    [Fact::new([Dim::UNKNOWN, two]), Fact::of_rank(1), Fact::of_elements([two], smallvec![rows, Dim::UNKNOWN])]
}

/// The row splits of rows with these lengths.
pub fn splits_tensor(dtype: DType, lengths: impl Iterator<Item = usize>) -> Result<Tensor> {
    let ends = lengths.scan(0, |end, len| {
        *end += len as i64;
        Some(*end)
    });
    let splits: Integers = [0].into_iter().chain(ends).collect();
    Tensor::from_integers(dtype, &[splits.len()], &splits)
}

/// Where the element at `offset` in a broadcast tensor comes from.
pub fn source_offset(source: &[usize], broadcast: &[usize], mut offset: usize) -> usize {
    let (mut result, mut stride) = (0, 1);
    for (&own, &size) in source.iter().rev().zip(broadcast.iter().rev()) {
        (result, stride, offset) = (result + offset % size % own * stride, stride * own, offset / size);
    }
    result
}

pub fn check_rows(rows: &[i64], count: usize) -> Result<()> {
    match rows.iter().position(|&row| row as u64 >= count as u64) {
        Some(at) => bail!("index {at} is {}, which is not in [0, {count})", rows[at]),
        None => Ok(()),
    }
}

/// Checks that segment ids are sorted and not negative, and gives the number of segments up to the last.
pub fn count_sorted(segments: &[i64]) -> Result<usize> {
    if let Some(pair) = segments.windows(2).find(|pair| pair[0] > pair[1]) {
        bail!("segment ids must be sorted, but {} comes before {}", pair[0], pair[1]);
    }
    let (Some(&first), Some(&last)) = (segments.first(), segments.last()) else { return Ok(0) };
    ensure!(first >= 0, "segment id {first} is negative");
    Ok(last as usize + 1)
}
