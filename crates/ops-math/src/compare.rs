//! Ops whose results are booleans.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::Comparison::{self, *};

use crate::cast::{computing_dtype, run_in};
use crate::loops::{Map, Zip, broadcast_fact, broadcast_shape, no_kernel, scalars};

const EQUALITY: &str = "(x: T, y: T) -> (z: bool) where T: type; incompatible_shape_error: bool = true; commutative";
const ORDER: &str = "(x: T, y: T) -> (z: bool) where T: {floats, integers}";
const CONNECTIVE: &str = "(x: bool, y: bool) -> (z: bool) where commutative";
const CLASS: &str = "(x: T) -> (y: bool) where T: {floats}";

pub const OPS: &[OpType] = &[
    op!("Equal", EQUALITY, |node| Compare::new(Equal, node)?).no_gradient(),
    op!("NotEqual", EQUALITY, |node| Compare::new(NotEqual, node)?).no_gradient(),
    op!("Less", ORDER, |node| Compare::new(Less, node)?).no_gradient(),
    op!("LessEqual", ORDER, |node| Compare::new(LessEqual, node)?).no_gradient(),
    op!("Greater", ORDER, |node| Compare::new(Greater, node)?).no_gradient(),
    op!("GreaterEqual", ORDER, |node| Compare::new(GreaterEqual, node)?).no_gradient(),
    op!("LogicalAnd", CONNECTIVE, |_| Logical::And).no_gradient(),
    op!("LogicalOr", CONNECTIVE, |_| Logical::Or).no_gradient(),
    op!("LogicalNot", "(x: bool) -> (y: bool)", |_| Logical::Not).no_gradient(),
    op!("IsNan", CLASS, |_| Classify::Nan).no_gradient(),
    op!("IsInf", CLASS, |_| Classify::Infinite).no_gradient(),
    op!("IsFinite", CLASS, |_| Classify::Finite).no_gradient(),
];

pub struct Compare {
    pub comparison: Comparison,
    /// Without this, shapes that do not broadcast are simply unequal.
    pub incompatible_shape_error: bool,
}

impl Compare {
    fn new(comparison: Comparison, node: &Setup) -> Result<Self> {
        Ok(Self { comparison, incompatible_shape_error: node.get_or("incompatible_shape_error", true)? })
    }

    fn ordered<T: Element + Copy + PartialOrd>(&self, zip: Zip) -> Result<Tensor> {
        let [x, y] = zip.inputs;
        let zip =
            Zip { inputs: if matches!(self.comparison, Greater | GreaterEqual) { [y, x] } else { [x, y] }, ..zip };
        match self.comparison {
            Less | Greater => zip.each(|x: T, y| Bool::from(x < y)),
            LessEqual | GreaterEqual => zip.each(|x: T, y| Bool::from(x <= y)),
            Equal | NotEqual => self.equal::<T>(zip),
        }
    }

    fn equal<T: Element + PartialEq>(&self, zip: Zip) -> Result<Tensor> {
        let negated = self.comparison == NotEqual;
        zip.each_ref(move |x: &T, y| Bool::from((x == y) != negated))
    }
}

impl Op for Compare {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let result = broadcast_fact(inputs);
        let may_be_incompatible = || {
            let concrete = inputs.iter().all(|input| input.shape.concrete().is_some());
            !concrete && !inputs[0].shape.same(&inputs[1].shape) && inputs.iter().all(|input| input.rank() != Some(0))
        };
        Ok(facts![match result {
            _ if self.incompatible_shape_error => result?,
            Err(_) => Fact::scalar(),
            Ok(_) if may_be_incompatible() => Fact::UNKNOWN,
            Ok(fact) => fact,
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        // As in the test of most loops.
        if let (Less, Some([x, y])) = (self.comparison, scalars::<i32>(inputs)) {
            return Ok(SmallVec::from_buf([Tensor::scalar(Bool::from(x < y))]));
        }
        let shape = match broadcast_shape(inputs) {
            Err(_) if !self.incompatible_shape_error => {
                return Ok(outputs![Tensor::scalar(Bool::from(self.comparison == NotEqual))]);
            }
            shape => shape?,
        };
        let (dtype, zip) = (inputs[0].dtype(), Zip::new(inputs, &shape, host.pool()));
        Ok(outputs![match dtype {
            DType::F32 | DType::F64 | DType::I32 | DType::I64 | DType::U64 => {
                for_dtype!(dtype, T in [i32, f32, i64, f64, u64] => self.ordered::<T>(zip))
            }
            DType::Bool | DType::String | DType::Complex64 | DType::Complex128 => {
                for_dtype!(dtype, T in [Bool, ByteString, Complex32, Complex64] => self.equal::<T>(zip))
            }
            _ if computing_dtype(dtype) != dtype =>
                return run_in(computing_dtype(dtype), 2, self, inputs, host.pool()),
            _ => no_kernel(self.comparison, dtype),
        }?])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    And,
    Or,
    Not,
}

impl Op for Logical {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![broadcast_fact(inputs)?])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = broadcast_shape(inputs)?;
        let zip = || Zip::new(inputs, &shape, host.pool());
        Ok(outputs![match self {
            Self::And => zip().each(|x: Bool, y| Bool::from(x.get() & y.get())),
            Self::Or => zip().each(|x: Bool, y| Bool::from(x.get() | y.get())),
            Self::Not => Map::new(&inputs[0], host.pool()).each(|x: Bool| Bool::from(!x.get())),
        }?])
    }
}

enum Classify {
    Nan,
    Infinite,
    Finite,
}

impl Op for Classify {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let map = Map::new(&inputs[0], host.pool());
        let result = for_dtype!(inputs[0].dtype(), T in floats => match self {
            Self::Nan => map.each(|x: T| Bool::from(x.is_nan())),
            Self::Infinite => map.each(|x: T| Bool::from(x.is_infinite())),
            Self::Finite => map.each(|x: T| Bool::from(x.is_finite())),
        });
        Ok(outputs![result?])
    }
}
