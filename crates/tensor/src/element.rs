//! The Rust types that tensors hold, and dispatch from a dtype to one of them.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use smallvec::SmallVec;

use crate::DType;
use crate::storage::Storage;

/// A string element: any bytes, short ones without an allocation.
pub type ByteString = SmallVec<[u8; 16]>;

/// A resource or variant element.
pub type Object = Option<Arc<dyn Any + Send + Sync>>;

/// A boolean element. Unlike `bool` it may be any byte, since C programs write these.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    #[inline]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl PartialEq for Bool {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// A type through which elements can be moved without being understood. Its default is zero, or empty.
pub trait Cell: Clone + Default + Send + Sync + 'static {
    #[doc(hidden)]
    fn slice(storage: &Storage, range: Range<usize>) -> Option<&[Self]>;
    #[doc(hidden)]
    fn slice_mut(storage: &mut Storage, range: Range<usize>) -> Option<&mut [Self]>;
}

/// The Rust type of one dtype.
pub trait Element: Cell {
    const DTYPE: DType;
}

macro_rules! plain_cells {
    ($($type:ty $(= $dtype:ident)?),*) => {$(
        impl Cell for $type {
            #[inline]
            fn slice(storage: &Storage, range: Range<usize>) -> Option<&[Self]> {
                let Storage::Plain(buffer) = storage else { return None };
                let bytes = buffer.bytes().get(range.start * size_of::<Self>()..range.end * size_of::<Self>())?;
                bytemuck::try_cast_slice(bytes).ok()
            }

            #[inline]
            fn slice_mut(storage: &mut Storage, range: Range<usize>) -> Option<&mut [Self]> {
                let Storage::Plain(buffer) = storage else { return None };
                let bytes = buffer.bytes_mut()?.get_mut(range.start * size_of::<Self>()..range.end * size_of::<Self>())?;
                bytemuck::try_cast_slice_mut(bytes).ok()
            }
        }

        $(impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })?
    )*};
}

plain_cells! {
    f16 = F16, bf16 = BF16, f32 = F32, f64 = F64, Complex32 = Complex64, Complex64 = Complex128, Bool = Bool,
    i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64, [u64; 2]
}

macro_rules! owned_cells {
    ($($type:ty = $variant:ident),*) => {$(
        impl Cell for $type {
            #[inline]
            fn slice(storage: &Storage, range: Range<usize>) -> Option<&[Self]> {
                let Storage::$variant(elements) = storage else { return None };
                elements.get(range)
            }

            #[inline]
            fn slice_mut(storage: &mut Storage, range: Range<usize>) -> Option<&mut [Self]> {
                let Storage::$variant(elements) = storage else { return None };
                Arc::get_mut(elements)?.get_mut(range)
            }
        }
    )*};
}

owned_cells!(ByteString = Strings, Object = Objects);

impl Element for ByteString {
    const DTYPE: DType = DType::String;
}

/// Evaluates a `Result` with `T` as the Rust type of a dtype; other dtypes are an error.
///
/// `for_dtype!(dtype, T in [f32, i32] => ...)`. In place of the list: `floats`, `integers`, `reals` (both of those),
/// `numbers` (and the complex types) or `elements` (and booleans and strings).
#[macro_export]
macro_rules! for_dtype {
    ($dtype:expr, $T:ident in [$($type:ty),+] => $body:expr) => {{
        let dtype: $crate::DType = $dtype;
        $(if dtype == <$type as $crate::Element>::DTYPE {
            type $T = $type;
            $body
        } else)+ {
            Err($crate::error!("dtype {dtype} is not supported here"))
        }
    }};
    ($dtype:expr, $T:ident in floats => $body:expr) => {
        $crate::for_dtype!($dtype, $T in [f32, f64, $crate::f16, $crate::bf16] => $body)
    };
    ($dtype:expr, $T:ident in integers => $body:expr) => {
        $crate::for_dtype!($dtype, $T in [i32, i64, u8, i8, i16, u16, u32, u64] => $body)
    };
    ($dtype:expr, $T:ident in reals => $body:expr) => {
        $crate::for_dtype!(@reals $dtype, $T, [] => $body)
    };
    ($dtype:expr, $T:ident in numbers => $body:expr) => {
        $crate::for_dtype!(@reals $dtype, $T, [$crate::Complex32, $crate::Complex64] => $body)
    };
    ($dtype:expr, $T:ident in elements => $body:expr) => {
        $crate::for_dtype!(
            @reals $dtype, $T, [$crate::Complex32, $crate::Complex64, $crate::Bool, $crate::ByteString] => $body
        )
    };
    (@reals $dtype:expr, $T:ident, [$($more:ty),*] => $body:expr) => {
        $crate::for_dtype!(
            $dtype, $T in [f32, i32, i64, f64, $crate::f16, $crate::bf16, u8, i8, i16, u16, u32, u64 $(, $more)*] => $body
        )
    };
}

/// Evaluates an expression with `C` as the [`Cell`] that moves a dtype: seven instantiations serve every dtype.
#[macro_export]
macro_rules! for_cell {
    ($dtype:expr, $C:ident => $body:expr) => {{
        let dtype: $crate::DType = $dtype;
        $crate::for_cell!(
            @sizes dtype, $C => $body; 4: u32, 8: u64, 1: u8, 2: u16, 16: [u64; 2]
        )
    }};
    (@sizes $dtype:ident, $C:ident => $body:expr; $($size:literal: $cell:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $C = $cell;
                $body
            })*
            _ if $dtype == $crate::DType::String => {
                type $C = $crate::ByteString;
                $body
            }
            _ => {
                type $C = $crate::Object;
                $body
            }
        }
    };
}
