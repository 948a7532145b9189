//! A graph's functions, decoded only when they are called.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tenrill_proto::attr_value::Value;
use tenrill_proto::{
    AttrValue, Bytes, FunctionDef, FunctionDefLibrary, GradientDef, Message, NameAttrList, OpDef, RegisteredGradient,
    from_binary,
};
use tenrill_tensor::{Result, ensure, error};

use crate::AttrMap;

/// The attr that names a saved gradient as a function, so that it is renamed along with the others.
const SAVED_GRADIENT: &str = "_saved_gradient";

/// An encoded `FunctionDef`. Clones share it.
#[derive(Clone)]
pub struct Function(Arc<Encoded>);

struct Encoded {
    name: String,
    bytes: Bytes,
    signature: OnceLock<Result<OpDef>>,
}

impl Function {
    pub fn new(definition: &FunctionDef) -> Self {
        let signature = definition.signature.clone().unwrap_or_default();
        let (name, bytes) = (signature.name.clone(), definition.encode_to_vec().into());
        Self(Arc::new(Encoded { name, bytes, signature: Ok(signature).into() }))
    }

    /// Reads only the name, so corruption shows when the function is used.
    fn undecoded(bytes: Bytes) -> Result<Self> {
        let name = tenrill_proto::function_name(&bytes).ok_or_else(|| error!("a function has no name"))?.to_owned();
        Ok(Self(Arc::new(Encoded { name, bytes, signature: OnceLock::new() })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn encoded(&self) -> &Bytes {
        &self.0.bytes
    }

    pub fn definition(&self) -> Result<FunctionDef> {
        from_binary(self.0.bytes.clone())
    }

    pub fn signature(&self) -> Result<&OpDef> {
        let signature = self.0.signature.get_or_init(|| Ok(self.definition()?.signature.unwrap_or_default()));
        signature.as_ref().map_err(Clone::clone)
    }

    /// Fails unless the two differ only in their encoding and the order of their nodes.
    fn ensure_same(&self, other: &Self) -> Result<()> {
        let sorted = |function: &Self| -> Result<FunctionDef> {
            let mut definition = function.definition()?;
            definition.node_def.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(definition)
        };
        let is_same = self.encoded() == other.encoded() || sorted(self)? == sorted(other)?;
        ensure!(is_same, "two different functions are named {}", self.name());
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Library {
    functions: BTreeMap<String, Function>,
    /// The name of each function's gradient.
    gradients: BTreeMap<String, String>,
    /// The function that each `_gradient_op_type` of a SavedModel stands for.
    saved_gradients: BTreeMap<String, String>,
}

impl Library {
    /// Adds a function, and the one that computes its gradient. What is there already must be the same, or nothing is
    /// added.
    pub fn add(&mut self, function: &Function, gradient: Option<&Function>) -> Result<()> {
        let mut added = Self::default();
        gradient.into_iter().chain([function]).try_for_each(|function| added.insert(function.clone()))?;
        added.gradients.extend(gradient.map(|gradient| (function.name().into(), gradient.name().into())));
        self.merge(added)
    }

    /// Like [`add`](Self::add), for each function and gradient.
    pub fn extend(&mut self, library: FunctionDefLibrary) -> Result<()> {
        let mut added = Self::default();
        library.function.into_iter().try_for_each(|encoded| added.insert(Function::undecoded(encoded)?))?;
        for GradientDef { function_name, gradient_func } in library.gradient {
            added.check_gradient(&function_name, &gradient_func)?;
            added.gradients.insert(function_name, gradient_func);
        }
        let saved = library.registered_gradients.into_iter();
        added.saved_gradients.extend(saved.map(|saved| (saved.registered_op_type, saved.gradient_func)));
        self.merge(added)
    }

    fn insert(&mut self, function: Function) -> Result<()> {
        self.check_function(&function)?;
        self.functions.insert(function.name().into(), function);
        Ok(())
    }

    fn merge(&mut self, added: Self) -> Result<()> {
        added.functions.values().try_for_each(|function| self.check_function(function))?;
        added.gradients.iter().try_for_each(|(name, gradient)| self.check_gradient(name, gradient))?;
        self.functions.extend(added.functions);
        self.gradients.extend(added.gradients);
        self.saved_gradients.extend(added.saved_gradients);
        Ok(())
    }

    fn check_function(&self, function: &Function) -> Result<()> {
        self.functions.get(function.name()).map_or(Ok(()), |known| known.ensure_same(function))
    }

    fn check_gradient(&self, name: &str, gradient: &str) -> Result<()> {
        let known = self.gradient(name).unwrap_or(gradient);
        ensure!(known == gradient, "the gradient of {name} is {known}, so it cannot be {gradient}");
        Ok(())
    }

    /// Removes a function, and the record of which function is its gradient.
    pub fn remove(&mut self, name: &str) -> Result<Function> {
        let removed = self.functions.remove(name).ok_or_else(|| error!("there is no function {name} to remove"))?;
        self.gradients.remove(name);
        Ok(removed)
    }

    pub fn to_proto(&self) -> FunctionDefLibrary {
        let gradient = |(name, gradient): (&String, &String)| GradientDef {
            function_name: name.clone(),
            gradient_func: gradient.clone(),
        };
        let saved = |(name, function): (&String, &String)| RegisteredGradient {
            registered_op_type: name.clone(),
            gradient_func: function.clone(),
        };
        FunctionDefLibrary {
            function: self.functions().map(|function| function.encoded().clone()).collect(),
            gradient: self.gradients.iter().map(gradient).collect(),
            registered_gradients: self.saved_gradients.iter().map(saved).collect(),
        }
    }

    /// In the order of their names.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.functions.values()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.functions.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<&Function> {
        self.functions.get(name).ok_or_else(|| error!(NotFound, "function {name} is not defined"))
    }

    pub fn definition(&self, name: &str) -> Result<FunctionDef> {
        self.get(name)?.definition()
    }

    pub fn signature(&self, name: &str) -> Result<&OpDef> {
        self.get(name)?.signature()
    }

    /// The name of the function that computes this one's gradient.
    pub fn gradient(&self, name: &str) -> Option<&str> {
        self.gradients.get(name).map(String::as_str)
    }

    /// The function that a SavedModel keeps as the gradient of a node with these attrs.
    pub fn saved_gradient<'a>(&'a self, attrs: &'a AttrMap) -> Option<&'a str> {
        let name = match attrs.get(SAVED_GRADIENT).or(attrs.get("_gradient_op_type"))?.value.as_ref()? {
            Value::Func(function) => &function.name,
            Value::S(name) => self.saved_gradients.get(str::from_utf8(name).ok()?)?,
            _ => return None,
        };
        self.contains(name).then_some(name)
    }

    /// A function with those that it can come to call, and their gradients.
    pub fn needed_by(&self, name: &str) -> Result<Self> {
        let (mut needed, mut pending) = (Self::default(), vec![name.to_owned()]);
        needed.saved_gradients.clone_from(&self.saved_gradients);
        while let Some(name) = pending.pop() {
            let function = self.get(&name)?;
            if needed.functions.insert(name.clone(), function.clone()).is_none() {
                self.visit_callees(&mut function.definition()?, &mut |callee| pending.push(callee.clone()));
                if let Some(gradient) = self.gradients.get(&name) {
                    needed.gradients.insert(name, gradient.clone());
                    pending.push(gradient.clone());
                }
            }
        }
        Ok(needed)
    }

    /// The same functions with longer names, so that they can stand beside another model's.
    pub fn with_suffix(&self, suffix: &str) -> Result<Self> {
        let gradients =
            self.gradients.iter().map(|(name, gradient)| (name.clone() + suffix, gradient.clone() + suffix));
        let mut renamed = Self { gradients: gradients.collect(), ..Self::default() };
        for function in self.functions() {
            let mut definition = function.definition()?;
            definition.signature.get_or_insert_default().name.push_str(suffix);
            self.visit_callees(&mut definition, &mut |callee| callee.push_str(suffix));
            renamed.insert(Function::new(&definition))?;
        }
        Ok(renamed)
    }

    /// Visits each mention of one of these functions.
    fn visit_callees(&self, definition: &mut FunctionDef, visit: &mut dyn FnMut(&mut String)) {
        for node in &mut definition.node_def {
            if let Some(name) = self.saved_gradient(&node.attr) {
                let function = NameAttrList { name: name.into(), ..Default::default() };
                node.attr.insert(SAVED_GRADIENT.into(), AttrValue { value: Some(Value::Func(function.into())) });
            }
            self.visit_call(&mut node.op, &mut node.attr, visit);
        }
    }

    fn visit_call(&self, name: &mut String, attrs: &mut AttrMap, visit: &mut dyn FnMut(&mut String)) {
        if self.contains(name) {
            visit(name);
        }
        for attr in attrs.values_mut() {
            let functions = match &mut attr.value {
                Some(Value::Func(function)) => std::slice::from_mut(&mut **function),
                Some(Value::List(list)) => &mut list.func[..],
                _ => &mut [],
            };
            functions.iter_mut().for_each(|function| self.visit_call(&mut function.name, &mut function.attr, visit));
        }
    }
}
