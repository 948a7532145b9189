//! The objects that `tf.saved_model.load` makes: a root with a list `variables` and a map `signatures`.

use tenrill_graph::PartialShape;
use tenrill_proto::saved_object::Kind;
use tenrill_proto::structured_value::Kind as Value;
use tenrill_proto::trackable_object_graph::trackable_object::ObjectReference;
use tenrill_proto::{
    DictValue, Message, SavedBareConcreteFunction, SavedConcreteFunction, SavedConstant, SavedObject, SavedObjectGraph,
    SavedUserObject, SavedVariable, StructuredValue, TensorSpecProto, TupleValue, VersionDef,
};
use tenrill_tensor::DType;

use super::export::Endpoint;

const ROOT: usize = 0;
const VARIABLES: usize = 1;
const SIGNATURES: usize = 2;

pub(super) struct Objects(SavedObjectGraph);

impl Default for Objects {
    fn default() -> Self {
        let user_object = |identifier: &str| {
            let version = Some(VersionDef { producer: 1, min_consumer: 1, ..Default::default() });
            Kind::UserObject(SavedUserObject { identifier: identifier.into(), version, ..Default::default() })
        };
        let mut objects = Self(SavedObjectGraph::default());
        objects.add(user_object("_generic_user_object"));
        objects.add_child(ROOT, "variables", user_object("trackable_list_wrapper"));
        objects.add_child(ROOT, "signatures", user_object("signature_map"));
        objects
    }
}

impl Objects {
    fn add(&mut self, kind: Kind) -> i32 {
        self.0.nodes.push(SavedObject { kind: Some(kind), ..Default::default() });
        self.0.nodes.len() as i32 - 1
    }

    fn add_child(&mut self, parent: usize, name: &str, kind: Kind) -> i32 {
        let node_id = self.add(kind);
        self.0.nodes[parent].children.push(ObjectReference { node_id, local_name: name.into() });
        node_id
    }

    /// `operation` is its node in the graph.
    pub fn add_constant(&mut self, operation: String) -> i32 {
        self.add(Kind::Constant(SavedConstant { operation }))
    }

    /// Also gives the variable's path from the root.
    pub fn add_variable(&mut self, name: String, dtype: DType, shape: &PartialShape) -> (i32, String) {
        let (index, shape) = (self.0.nodes[VARIABLES].children.len().to_string(), Some(shape.to_proto()));
        let variable =
            SavedVariable { name, dtype: dtype.code(), shape, trainable: dtype.is_float(), ..Default::default() };
        (self.add_child(VARIABLES, &index, Kind::Variable(variable)), format!("variables/{index}"))
    }

    /// `bound_inputs` are the objects that the function captures.
    pub fn add_signature(&mut self, name: &str, endpoint: &Endpoint, bound_inputs: Vec<i32>) {
        let Endpoint { trace, inputs, outputs } = endpoint;
        let keywords = specs(inputs.iter().map(|(name, (dtype, shape))| (name, (dtype, shape))));
        let concrete = SavedConcreteFunction {
            bound_inputs,
            canonicalized_input_signature: Some(tuple(vec![tuple(Vec::new()), keywords])),
            output_signature: Some(specs(outputs.iter().zip(trace.dtypes.iter().zip(&trace.shapes)))),
        };
        self.0.concrete_functions.insert(trace.function.name().into(), concrete);
        let function = SavedBareConcreteFunction {
            concrete_function_name: trace.function.name().into(),
            argument_keywords: inputs.keys().cloned().collect(),
            allowed_positional_arguments: (inputs.len() == 1).into(),
            function_spec: None,
        };
        self.add_child(SIGNATURES, name, Kind::BareConcreteFunction(function));
    }

    pub fn encode(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}

fn tuple(values: Vec<StructuredValue>) -> StructuredValue {
    StructuredValue { kind: Some(Value::TupleValue(TupleValue { values })) }
}

/// A dictionary of `tf.TensorSpec`.
fn specs<'a>(entries: impl Iterator<Item = (&'a String, (&'a DType, &'a PartialShape))>) -> StructuredValue {
    let fields = entries.map(|(name, (dtype, shape))| {
        let spec = TensorSpecProto { name: name.clone(), shape: Some(shape.to_proto()), dtype: dtype.code() };
        (name.clone(), StructuredValue { kind: Some(Value::TensorSpecValue(spec)) })
    });
    StructuredValue { kind: Some(Value::DictValue(DictValue { fields: fields.collect() })) }
}
