//! An op's shape rule, applied without running it.

use tenrill_graph::{AttrMap, Attrs, Fact, Facts, Resources, Setup};
use tenrill_proto::attr_value::Value;
use tenrill_proto::{AttrValue, OpDef};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use crate::Operation;

impl Operation {
    /// What is known of each output, given inputs like these. The attrs that inputs would imply need not be set.
    pub fn infer(&self, inputs: &[Fact]) -> Result<Facts> {
        let (op_type, signature) = tenrill_ops::registry().get(self.name())?;
        let mut given = self.all_attrs()?;
        assume_implied(signature, inputs.len(), &mut given);
        let attrs = Attrs { signature, given: &given };
        let infer = || {
            attrs.validate()?;
            let expected = attrs.input_types()?.len();
            ensure!(inputs.len() == expected, "expected {expected} inputs, got {}", inputs.len());
            let setup = Setup { attrs, name: "", path: "", device: "", resources: &Resources::default() };
            let mut outputs = (op_type.build)(&setup)?.infer(&inputs.iter().collect::<Vec<_>>())?;
            outputs.resize(attrs.output_types()?.len(), Fact::UNKNOWN);
            Ok(outputs)
        };
        infer().context(|| self.name())
    }
}

/// Shapes do not depend on dtypes, so any that is allowed will do.
fn assume_implied(signature: &OpDef, input_count: usize, attrs: &mut AttrMap) {
    let lists = signature.input_arg.iter().filter(|argument| !argument.number_attr.is_empty()).count();
    let list_len = input_count.saturating_sub(signature.input_arg.len() - lists) / lists.max(1);
    for attr in &signature.attr {
        let allowed = attr.allowed_values.as_ref().and_then(|allowed| match &allowed.value {
            Some(Value::List(list)) => list.r#type.first().copied(),
            _ => None,
        });
        let value = match attr.r#type.as_str() {
            "type" => Value::Type(allowed.unwrap_or(DType::F32.code())),
            _ if signature.input_arg.iter().any(|input| input.number_attr == attr.name) => Value::I(list_len as i64),
            _ => continue,
        };
        attrs.entry(attr.name.clone()).or_insert(AttrValue { value: Some(value) });
    }
}
