//! TensorFlow's tape and accumulator, in the one Python process that runs `fixtures/derivatives.py`.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use tenrill_graph::array::{Attr, Call};
use tenrill_graph::{AttrMap, Attrs, FromAttr};
use tenrill_oracle::{python_script, wire};
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{NameAttrList, TensorProto};
use tenrill_tensor::{Result, Tensor, ensure, error};

/// It ends when the socket closes.
static PYTHON: LazyLock<Mutex<(std::process::Child, UnixStream)>> = LazyLock::new(|| {
    let (socket, theirs) = UnixStream::pair().expect("a socket can be made");
    socket.set_read_timeout(Some(Duration::from_secs(120))).expect("the timeout is not zero");
    let child = python_script("derivatives").stdin(OwnedFd::from(theirs)).spawn();
    Mutex::new((child.expect("Python starts: run `make venv`"), socket))
});

/// Gradients or tangents.
pub struct Derivatives {
    /// Zeros where there is none.
    pub values: Vec<Tensor>,
    /// For each, `none`, `dense` or `sparse`.
    pub kinds: Vec<String>,
}

fn ask(request: &NameAttrList) -> Result<AttrMap> {
    let socket = &mut PYTHON.lock().expect("no panic holds the lock").1;
    let reply = wire::send(socket, request).and_then(|()| wire::receive::<NameAttrList>(socket));
    let reply = reply.map_err(|cause| error!("Python has died or hung: {cause}"))?;
    ensure!(reply.name.is_empty(), "TensorFlow raises {}", reply.name);
    Ok(reply.attr)
}

/// For each op in TensorFlow's registry of gradients, whether it has a rule, as against none on purpose.
pub fn registered() -> Result<BTreeMap<String, bool>> {
    Ok(ask(&NameAttrList::default())?.into_iter().map(|(op, has)| (op, has.value == Some(Value::B(true)))).collect())
}

/// The tangents of the outputs `targets` if `forward`, and else the gradients of the inputs `sources`. `seeds` are
/// the derivatives at the other end.
pub fn derivatives(
    call: &Call,
    forward: bool,
    [sources, targets]: [&[usize]; 2],
    seeds: &[Tensor],
) -> Result<Derivatives> {
    let attrs = Attrs { signature: tenrill_ops::registry().get(&call.op)?.1, given: &call.attrs };
    let list_lengths = attrs.signature.input_arg.iter().map(|argument| {
        let is_single = argument.number_attr.is_empty() && argument.type_list_attr.is_empty();
        if is_single { Ok(-1) } else { attrs.argument_len(argument).map(|len| len as i64) }
    });
    let inputs = call.inputs.iter().map(|input| TensorProto::from_tensor(&input.tensor()?));
    let fields: [(&str, Attr); 7] = [
        ("attrs", NameAttrList { attr: call.attrs.clone(), ..Default::default() }.into()),
        ("list_lengths", list_lengths.collect::<Result<_>>()?),
        ("inputs", inputs.collect::<Result<_>>()?),
        ("forward", forward.into()),
        ("sources", sources.into()),
        ("targets", targets.into()),
        ("seeds", seeds.iter().map(TensorProto::from_tensor).collect::<Result<_>>()?),
    ];
    let attr = fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let reply = ask(&NameAttrList { name: call.op.to_string(), attr })?;
    let list = |name: &str| <&ListValue>::from_attr(reply[name].value.as_ref().expect("the reply has a list"));
    Ok(Derivatives {
        values: list("values")?.tensor.iter().map(TensorProto::to_tensor).collect::<Result<_>>()?,
        kinds: list("kinds")?.s.iter().map(|kind| String::from_utf8_lossy(kind).into()).collect(),
    })
}
