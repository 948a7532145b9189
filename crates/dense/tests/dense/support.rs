use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use tenrill_dense::{Epilogue, Matrix, Residual};
use tenrill_kernels::Pool;
use tenrill_kernels::math::Activation;

/// The error allowed, as a share of the sum of the magnitudes of an output's terms.
pub const TOLERANCE: f64 = 1.0 / (1 << 20) as f64;

/// Random floats between two pages that fault, and touching one of them.
pub struct Guarded {
    mapping: *mut libc::c_void,
    mapped_bytes: usize,
    start: *mut f32,
    len: usize,
}

impl Guarded {
    pub fn random(rng: &mut Rng, len: usize) -> Self {
        const GUARD: usize = 64 << 10;
        let usable = (len * 4).next_multiple_of(GUARD);
        let mapped_bytes = usable + 2 * GUARD;
        // SAFETY: a fresh mapping, whose middle is made accessible.
        let mut this = unsafe {
            let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(std::ptr::null_mut(), mapped_bytes, libc::PROT_NONE, kind, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping.byte_add(GUARD), usable, libc::PROT_READ | libc::PROT_WRITE), 0);
            let offset = if rng.u8(..4) == 0 { 0 } else { usable - len * 4 };
            Self { mapping, mapped_bytes, start: mapping.byte_add(GUARD + offset).cast(), len }
        };
        this.fill_with(|| rng.f32() * 2.0 - 1.0);
        this
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.mapping, self.mapped_bytes) };
    }
}

impl Deref for Guarded {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the floats lie in the accessible part of the mapping.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn any_pool(rng: &mut Rng) -> Pool {
    pick(rng, &[Pool::SERIAL, Pool::new(0)])
}

/// An exact sum, and the sum of the magnitudes of its terms.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    pub magnitude: f64,
}

impl Sum {
    pub fn add(&mut self, x: f32, y: f32) {
        let term = f64::from(x) * f64::from(y);
        self.value += term;
        self.magnitude += term.abs();
    }
}

/// A random epilogue, with the terms that it borrows.
pub struct Terms {
    rows: usize,
    cols: usize,
    scale: Option<Guarded>,
    bias: Option<Guarded>,
    residual: Option<Guarded>,
    in_place: bool,
    activation: Option<Activation>,
}

impl Terms {
    pub fn none(rows: usize, cols: usize) -> Self {
        Self { rows, cols, scale: None, bias: None, residual: None, in_place: false, activation: None }
    }

    pub fn random(rng: &mut Rng, rows: usize, cols: usize) -> Self {
        let [scale, bias, residual] =
            [cols, cols, rows * cols].map(|len| rng.bool().then(|| Guarded::random(rng, len)));
        let in_place = residual.is_none() && rng.bool();
        let activation =
            pick(rng, &[None, None, Some(Activation::Relu), Some(Activation::Relu6), Some(Activation::Tanh)]);
        Self { rows, cols, scale, bias, residual, in_place, activation }
    }

    pub fn without_residual(self) -> Self {
        Self { residual: None, in_place: false, ..self }
    }

    pub fn epilogue(&self) -> Epilogue<'_> {
        let residual = match &self.residual {
            Some(terms) => Residual::Matrix(Matrix::new(terms, self.rows, self.cols)),
            None if self.in_place => Residual::Output,
            None => Residual::None,
        };
        Epilogue { scale: self.scale.as_deref(), bias: self.bias.as_deref(), residual, activation: self.activation }
    }

    /// The exact result for element `index`, which held `before`.
    pub fn apply(&self, index: usize, sum: f64, before: f32) -> f64 {
        let term = |terms: &Option<Guarded>, at: usize| terms.as_ref().map(|terms| f64::from(terms[at]));
        let col = index % self.cols;
        let residual = if self.in_place { Some(f64::from(before)) } else { term(&self.residual, index) };
        let x = sum * term(&self.scale, col).unwrap_or(1.0)
            + term(&self.bias, col).unwrap_or(0.0)
            + residual.unwrap_or(0.0);
        match self.activation {
            None => x,
            Some(Activation::Relu) => x.max(0.0),
            Some(Activation::Relu6) => x.clamp(0.0, 6.0),
            Some(_) => x.tanh(),
        }
    }

    /// Checks element `index`, which held `before`.
    #[track_caller]
    pub fn check(&self, case: &str, index: usize, sum: Sum, before: f32, got: f32) {
        let expected = self.apply(index, sum.value, before);
        let close = (f64::from(got) - expected).abs() <= TOLERANCE * (sum.magnitude + 1.0);
        assert!(close, "{case}: element {index} is {got}, not {expected}");
    }
}
