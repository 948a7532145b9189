//! The tensor: a dtype, a shape, and a contiguous row-major run of shared elements.

use std::any::{Any, type_name};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::buffer::{ALIGNMENT, Buffer};
use crate::storage::{SharedBuffer, Storage};
use crate::{ByteString, Cell, DType, Element, Error, Object, Result, Shape, element_count, ensure, error, for_cell};

/// The values of an index tensor, such as a shape or a list of axes.
pub type Integers = SmallVec<[i64; 8]>;

/// Cloning, reshaping and slicing share the elements; writing copies them first if they are shared.
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    start: usize,
    len: usize,
    storage: Storage,
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: Shape::from_slice(&self.shape), storage: self.storage.clone(), ..*self }
    }
}

/// Equal in dtype, shape and every bit. Objects are equal only to themselves.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let same_values = || match self.dtype() {
            DType::String => self.values::<ByteString>() == other.values(),
            dtype => dtype.is_plain() && self.bytes() == other.bytes(),
        };
        (self.dtype(), self.shape()) == (other.dtype(), other.shape())
            && (self.identity() == other.identity() || same_values())
    }
}

impl Tensor {
    /// The alignment of the memory that tensors allocate, in bytes.
    pub const ALIGNMENT: usize = ALIGNMENT;

    /// A tensor to be filled: numbers have arbitrary values, and strings and objects are empty.
    #[inline]
    pub fn allocate(dtype: DType, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape)?;
        Ok(Self { dtype, shape: Shape::from_slice(shape), start: 0, len, storage: Storage::allocate(dtype, len)? })
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::allocate(dtype, shape)?;
        if dtype.is_plain() {
            tensor.bytes_mut()?.fill(0);
        }
        Ok(tensor)
    }

    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        ensure!(element_count(shape)? == values.len(), "{} values do not fill shape {shape:?}", values.len());
        let mut tensor = Self::allocate(T::DTYPE, shape)?;
        tensor.cells_mut()?.clone_from_slice(values);
        Ok(tensor)
    }

    pub fn vector<T: Element>(values: &[T]) -> Result<Self> {
        Self::new(&[values.len()], values)
    }

    #[inline]
    pub fn scalar<T: Element>(value: T) -> Self {
        let mut storage = Storage::allocate(T::DTYPE, 1).expect("one element can be allocated");
        T::slice_mut(&mut storage, 0..1).expect("the storage is new and of this type")[0] = value;
        Self { dtype: T::DTYPE, shape: Shape::new(), start: 0, len: 1, storage }
    }

    pub fn string(value: impl AsRef<[u8]>) -> Self {
        Self::scalar(ByteString::from_slice(value.as_ref()))
    }

    pub fn from_strings(shape: &[usize], strings: Vec<ByteString>) -> Result<Self> {
        let (len, storage) = (strings.len(), Storage::Strings(Arc::new(strings.into())));
        Self { dtype: DType::String, shape: Shape::new(), start: 0, len, storage }.reshape(shape)
    }

    /// An int32 or int64 tensor. A value that does not fit is an error.
    pub fn from_integers(dtype: DType, shape: &[usize], values: &[i64]) -> Result<Self> {
        if dtype == DType::I64 {
            return Self::new(shape, values);
        }
        ensure!(dtype == DType::I32, "expected int32 or int64, got {dtype}");
        let narrow = |&value| i32::try_from(value).map_err(|_| error!("{value} does not fit in int32"));
        Self::new(shape, &values.iter().map(narrow).collect::<Result<SmallVec<[i32; 8]>>>()?)
    }

    /// A scalar resource or variant.
    pub fn from_object(dtype: DType, object: Arc<dyn Any + Send + Sync>) -> Self {
        assert!(matches!(dtype, DType::Resource | DType::Variant), "a {dtype} tensor holds no objects");
        Self { dtype, shape: Shape::new(), start: 0, len: 1, storage: Storage::Objects(Arc::new(vec![Some(object)])) }
    }

    /// A tensor on a caller's memory, which is never written. `owner` drops with the last reference.
    ///
    /// # Safety
    /// `data` is aligned for the dtype and points to all of the elements, which stay readable until `owner` drops and
    /// do not change while they are read.
    pub unsafe fn from_foreign(
        dtype: DType,
        shape: &[usize],
        data: NonNull<u8>,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Self> {
        ensure!(dtype.is_plain(), "a {dtype} tensor cannot be made from bytes");
        let len = element_count(shape)?;
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::foreign(data, len * dtype.size(), owner) };
        let storage = Storage::Plain(SharedBuffer::new(Arc::new(buffer)));
        Ok(Self { dtype, shape: Shape::from_slice(shape), start: 0, len, storage })
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The shape of a tensor that must have rank `N`.
    #[inline]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| error!("expected rank {N}, got shape {:?}", self.shape))
    }

    #[inline]
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        ensure!(self.dtype == T::DTYPE, "expected {}, got {}", T::DTYPE, self.dtype);
        self.cells()
    }

    #[inline]
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        ensure!(self.dtype == T::DTYPE, "expected {}, got {}", T::DTYPE, self.dtype);
        self.cells_mut()
    }

    /// The one element of a tensor that has exactly one, at any rank.
    #[inline]
    pub fn item<T: Element>(&self) -> Result<&T> {
        ensure!(self.len == 1, "expected a single value, got shape {:?}", self.shape);
        Ok(&self.values()?[0])
    }

    /// The elements as any type of their size: see [`for_cell!`].
    #[inline]
    pub fn cells<C: Cell>(&self) -> Result<&[C]> {
        self.cell_range::<C>().and_then(|range| C::slice(&self.storage, range)).ok_or_else(|| not_a::<C>(self.dtype))
    }

    #[inline]
    pub fn cells_mut<C: Cell>(&mut self) -> Result<&mut [C]> {
        self.unshare()?;
        let dtype = self.dtype;
        self.cell_range::<C>().and_then(|range| C::slice_mut(&mut self.storage, range)).ok_or_else(|| not_a::<C>(dtype))
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        u8::slice(&self.storage, self.byte_range()).ok_or_else(|| not_a::<u8>(self.dtype))
    }

    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.unshare()?;
        let (range, dtype) = (self.byte_range(), self.dtype);
        u8::slice_mut(&mut self.storage, range).ok_or_else(|| not_a::<u8>(dtype))
    }

    /// The values of an int16, int32 or int64 tensor, widened.
    #[inline]
    pub fn integers(&self) -> Result<Integers> {
        match self.dtype {
            DType::I32 => Ok(self.cells::<i32>()?.iter().map(|&value| value.into()).collect()),
            DType::I16 => Ok(self.cells::<i16>()?.iter().map(|&value| value.into()).collect()),
            _ => self.values().map(Integers::from_slice),
        }
    }

    /// The single value of an int16, int32 or int64 tensor.
    #[inline]
    pub fn integer(&self) -> Result<i64> {
        match self.dtype {
            DType::I32 => self.item::<i32>().map(|&value| value.into()),
            DType::I16 => self.item::<i16>().map(|&value| value.into()),
            _ => self.item().copied(),
        }
    }

    /// The resource or variant in the first element.
    #[inline]
    pub fn object<T: Any>(&self) -> Result<&T> {
        let object = self.cells::<Object>()?.first().and_then(Option::as_ref);
        object.and_then(|object| object.downcast_ref()).ok_or_else(|| not_a::<T>(self.dtype))
    }

    /// The variant in the first element, cloned first if it is shared.
    pub fn object_mut<T: Any + Clone + Send + Sync>(&mut self) -> Result<&mut T> {
        let dtype = self.dtype;
        let wrong = || not_a::<T>(dtype);
        let object = self.cells_mut::<Object>()?.first_mut().and_then(Option::as_mut).ok_or_else(wrong)?;
        if Arc::strong_count(object) > 1 {
            *object = Arc::new(object.downcast_ref::<T>().ok_or_else(wrong)?.clone());
        }
        Arc::get_mut(object).and_then(|object| object.downcast_mut()).ok_or_else(wrong)
    }

    #[inline]
    pub fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        ensure!(element_count(shape)? == self.len, "cannot reshape {} elements to {shape:?}", self.len);
        self.shape = Shape::from_slice(shape);
        Ok(self)
    }

    /// The elements from `start` on, shared, in a new shape.
    #[inline]
    pub fn view(&self, start: usize, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape)?;
        ensure!(start <= self.len && len <= self.len - start, "{shape:?} at {start} is outside {:?}", self.shape);
        let (shape, storage) = (Shape::from_slice(shape), self.storage.clone());
        Ok(Self { dtype: self.dtype, shape, start: self.start + start, len, storage })
    }

    /// The same bytes as another dtype and shape.
    pub fn bitcast(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        let (bytes, len) = (self.byte_range(), element_count(shape)?);
        ensure!(
            self.dtype.is_plain() && dtype.is_plain() && len.checked_mul(dtype.size()) == Some(bytes.len()),
            "cannot bitcast {}{:?} to {dtype}{shape:?}",
            self.dtype,
            self.shape
        );
        let aligned = if bytes.start.is_multiple_of(dtype.size()) { self.clone() } else { self.copy()? };
        Ok(Self {
            dtype,
            shape: Shape::from_slice(shape),
            start: aligned.byte_range().start / dtype.size(),
            len,
            ..aligned
        })
    }

    /// Whether the elements can be written without a copy.
    #[inline]
    pub fn is_exclusive(&self) -> bool {
        self.storage.is_exclusive()
    }

    /// This tensor on aligned memory that nothing else refers to, for keeping or handing out.
    pub fn into_exclusive(self) -> Result<Self> {
        if self.is_exclusive() && self.start == 0 { Ok(self) } else { self.copy() }
    }

    /// Equal for two live tensors only if they are the same elements, in whatever shape.
    pub fn identity(&self) -> [usize; 3] {
        [self.storage.address(), self.byte_range().start.max(self.start), self.len]
    }

    #[inline]
    fn unshare(&mut self) -> Result<()> {
        if !self.is_exclusive() {
            *self = self.copy()?;
        }
        Ok(())
    }

    fn copy(&self) -> Result<Self> {
        let mut copy = Self::allocate(self.dtype, &self.shape)?;
        for_cell!(self.dtype, C => copy.cells_mut::<C>()?.clone_from_slice(self.cells()?));
        Ok(copy)
    }

    #[inline]
    fn cell_range<C: Cell>(&self) -> Option<Range<usize>> {
        (self.dtype.size() == size_of::<C>() || !self.dtype.is_plain()).then_some(self.start..self.start + self.len)
    }

    #[inline]
    fn byte_range(&self) -> Range<usize> {
        self.start * self.dtype.size()..(self.start + self.len) * self.dtype.size()
    }
}

#[cold]
fn not_a<T>(dtype: DType) -> Error {
    error!("this {dtype} tensor does not hold a {}", type_name::<T>().rsplit("::").next().unwrap_or_default())
}
