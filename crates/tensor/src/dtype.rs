//! Element types, numbered as TensorFlow numbers them.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $size:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $($variant = $code,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$variant),*];

            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Bytes in one element; 0 for strings, resources and variants.
            #[inline]
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", 4;
    F64 = 2, "float64", 8;
    I32 = 3, "int32", 4;
    U8 = 4, "uint8", 1;
    I16 = 5, "int16", 2;
    I8 = 6, "int8", 1;
    String = 7, "string", 0;
    Complex64 = 8, "complex64", 8;
    I64 = 9, "int64", 8;
    Bool = 10, "bool", 1;
    QI8 = 11, "qint8", 1;
    QU8 = 12, "quint8", 1;
    QI32 = 13, "qint32", 4;
    BF16 = 14, "bfloat16", 2;
    QI16 = 15, "qint16", 2;
    QU16 = 16, "quint16", 2;
    U16 = 17, "uint16", 2;
    Complex128 = 18, "complex128", 16;
    F16 = 19, "float16", 2;
    Resource = 20, "resource", 0;
    Variant = 21, "variant", 0;
    U32 = 22, "uint32", 4;
    U64 = 23, "uint64", 8;
    F8E5M2 = 24, "float8_e5m2", 1;
    F8E4M3FN = 25, "float8_e4m3fn", 1;
    F8E4M3FNUZ = 26, "float8_e4m3fnuz", 1;
    F8E4M3B11FNUZ = 27, "float8_e4m3b11fnuz", 1;
    F8E5M2FNUZ = 28, "float8_e5m2fnuz", 1;
    I4 = 29, "int4", 1;
    U4 = 30, "uint4", 1;
    I2 = 31, "int2", 1;
    U2 = 32, "uint2", 1;
    F4E2M1FN = 33, "float4_e2m1fn", 1;
}

impl DType {
    pub fn code(self) -> i32 {
        self as i32
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether the elements are plain bytes.
    pub const fn is_plain(self) -> bool {
        self.size() != 0
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
