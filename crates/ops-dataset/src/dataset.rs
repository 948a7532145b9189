//! A dataset, and a position in one.

use tenrill_graph::prelude::*;

/// How many datasets may stand on one another. Each takes some of the caller's stack.
pub const MAX_DEPTH: usize = 1000;

/// The tensors of one element.
pub type Components = Outputs;

/// An element, or `None` at the end.
pub type Next = Result<Option<Components>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cardinality {
    Finite(u64),
    Infinite,
    Unknown,
}

impl Cardinality {
    pub fn map(self, change: impl FnOnce(u64) -> u64) -> Self {
        if let Self::Finite(len) = self { Self::Finite(change(len)) } else { self }
    }
}

/// The dtype and shape of each component.
#[derive(Clone, Debug, Default)]
pub struct Structure(pub Arc<[(DType, PartialShape)]>);

impl Structure {
    pub fn declared(node: &Setup) -> Result<Self> {
        // The sources that declare no structure give strings.
        let dtypes = node.get_or("output_types", node.get_or("Toutput_types", vec![DType::String])?)?;
        let shapes = node.get_or("output_shapes", vec![PartialShape::of_rank(0)])?;
        ensure!(dtypes.len() == shapes.len(), "there are {} output_shapes for {} types", shapes.len(), dtypes.len());
        Ok(Self(dtypes.into_iter().zip(shapes).collect()))
    }

    /// Fails unless some element could have both structures.
    pub fn check_agrees(&self, other: &Self) -> Result<()> {
        let mut pairs = self.0.iter().zip(&*other.0);
        let agrees = self.0.len() == other.0.len() && pairs.all(|(a, b)| a.0 == b.0 && a.1.merge(&b.1).is_ok());
        ensure!(agrees, "expected elements of {self}, got {other}");
        Ok(())
    }

    #[inline]
    pub fn check(&self, element: &[Tensor]) -> Result<()> {
        let mut pairs = self.0.iter().zip(element);
        let fits = self.0.len() == element.len()
            && pairs.all(|((dtype, shape), tensor)| tensor.dtype() == *dtype && shape.admits(tensor.shape()));
        let given = || Self(element.iter().map(|tensor| (tensor.dtype(), tensor.shape().into())).collect());
        ensure!(fits, "expected an element of {self}, got {}", given());
        Ok(())
    }

    pub fn facts(&self) -> Facts {
        self.0.iter().map(|(_, shape)| Fact::new(shape.clone())).collect()
    }
}

impl std::fmt::Display for Structure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let components: Vec<_> = self.0.iter().map(|(dtype, shape)| format!("{dtype}{shape:?}")).collect();
        write!(f, "({})", components.join(", "))
    }
}

/// What a variant holds. The op that makes it fills in its structure and depth.
#[derive(Clone)]
pub struct Dataset {
    pub len: Cardinality,
    pub structure: Structure,
    pub depth: usize,
    /// Whether its last stage is a shuffle.
    pub is_shuffle: bool,
    open: Arc<dyn Fn() -> Cursor + Send + Sync>,
}

impl Dataset {
    pub fn new(len: Cardinality, open: impl Fn() -> Cursor + Send + Sync + 'static) -> Self {
        Self { len, structure: Structure::default(), depth: 0, is_shuffle: false, open: Arc::new(open) }
    }

    pub fn empty() -> Self {
        Self::new(Cardinality::Finite(0), Cursor::default)
    }

    /// The dataset whose elements are made from their positions.
    pub fn indexed(len: u64, element: impl Fn(u64) -> Result<Components> + Send + Sync + 'static) -> Self {
        let element = Arc::new(element);
        Self::new(Cardinality::Finite(len), move || {
            let (element, mut positions) = (element.clone(), 0..len);
            Cursor::new(move |_| positions.next().map(&*element).transpose())
        })
    }

    pub fn of(variant: &Tensor) -> Result<&Self> {
        variant.dims::<0>().context(|| "the dataset")?;
        variant.object()
    }

    pub fn open(&self) -> Cursor {
        (self.open)()
    }
}

type Advance = dyn FnMut(&dyn Host) -> Next + Send;

/// It goes on after an error. At its end it lets go of what it holds, and stays there.
#[derive(Default)]
pub struct Cursor(Option<Box<Advance>>);

impl Cursor {
    pub fn new(advance: impl FnMut(&dyn Host) -> Next + Send + 'static) -> Self {
        Self(Some(Box::new(advance)))
    }

    #[inline]
    pub fn next(&mut self, host: &dyn Host) -> Next {
        let Some(advance) = &mut self.0 else { return Ok(None) };
        host.check_limits()?;
        let next = advance(host);
        if let Ok(None) = next {
            self.0 = None;
        }
        next
    }

    /// Up to `count` elements.
    pub fn take(&mut self, count: usize, host: &dyn Host) -> Result<Vec<Components>> {
        const MAX_RESERVED: usize = 1024;
        let mut elements = Vec::with_capacity(count.min(MAX_RESERVED));
        while elements.len() < count
            && let Some(element) = self.next(host)?
        {
            elements.try_reserve(1)?;
            elements.push(element);
        }
        Ok(elements)
    }
}
