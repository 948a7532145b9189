use tenrill_proto::*;
use tenrill_tensor::{Bool, ByteString, Code, Complex32, DType, Result, Tensor, f16};

fn tensor(dtype: &str, dims: &[i64], values: &str) -> Result<Tensor> {
    let dims: String = dims.iter().map(|size| format!("dim {{ size: {size} }}")).collect();
    from_text::<TensorProto>(&format!("dtype: {dtype} tensor_shape {{ {dims} }} {values}"))?.to_tensor()
}

#[test]
fn the_last_value_fills_the_rest() {
    assert_eq!(tensor("DT_FLOAT", &[3], "float_val: [1, 2.5]"), Tensor::vector(&[1f32, 2.5, 2.5]));
    assert_eq!(tensor("DT_INT8", &[2], "int_val: -3"), Tensor::vector(&[-3i8, -3]));
    assert_eq!(tensor("DT_INT64", &[2], ""), Tensor::vector(&[0i64, 0]));
    assert_eq!(tensor("DT_UINT32", &[1], "uint32_val: [4, 5]"), Tensor::vector(&[4u32]));
    assert_eq!(tensor("DT_HALF", &[2], "half_val: 15360"), Tensor::vector(&[f16::ONE; 2]));
    assert_eq!(tensor("DT_BOOL", &[], "bool_val: true"), Ok(Tensor::scalar(Bool::from(true))));
    assert_eq!(tensor("DT_COMPLEX64", &[2], "scomplex_val: [1, 2]"), Tensor::vector(&[Complex32::new(1., 2.); 2]));
    assert_eq!(tensor("DT_STRING", &[], r"string_val: 'a\377'"), Ok(Tensor::string(b"a\xff")));
}

#[test]
fn packed_strings_are_split() {
    let expected = Tensor::vector(&[ByteString::from_slice(b"a"), ByteString::from_slice(b"bc")]);
    assert_eq!(tensor("DT_STRING", &[2], r"tensor_content: '\001\002abc'"), expected);
    assert!(tensor("DT_STRING", &[2], r"tensor_content: '\001\003abc'").is_err());
}

#[test]
fn every_dtype_survives_a_round_trip() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_plain()) {
        let mut tensor = Tensor::allocate(dtype, &[2, 3]).unwrap();
        tensor.bytes_mut().unwrap().iter_mut().zip(1..).for_each(|(byte, value)| *byte = value);
        let encoded = TensorProto::from_tensor(&tensor).unwrap().encode_to_vec();
        assert_eq!(from_binary::<TensorProto>(encoded.into()).unwrap().to_tensor(), Ok(tensor));
    }
    let string = Tensor::string("text");
    assert_eq!(TensorProto::from_tensor(&string).unwrap().to_tensor(), Ok(string));
}

#[test]
fn false_claims_are_errors() {
    let code = |dtype, dims, values| tensor(dtype, dims, values).unwrap_err().code();
    assert_eq!(code("DT_FLOAT", &[1 << 50], "tensor_content: 'abcd'"), Code::InvalidArgument);
    assert_eq!(code("DT_STRING", &[1 << 50], "tensor_content: 'abcd'"), Code::InvalidArgument);
    assert_eq!(code("DT_FLOAT", &[1 << 40, 1 << 40], ""), Code::InvalidArgument);
    assert_eq!(code("DT_FLOAT", &[1 << 58], "float_val: 1"), Code::ResourceExhausted);
    assert_eq!(code("DT_FLOAT", &[-1], ""), Code::InvalidArgument);
    assert_eq!(code("DT_INVALID", &[], ""), Code::InvalidArgument);
}

const GRAPH: &str = r#"
    # A comment with a { brace.
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    library { function { attr { key: "_noinline" value { b: true } } signature { name: "f" } } }
    debug_info { files: "model.py" }
"#;

#[test]
fn decode_tells_the_formats_apart() {
    let graph: GraphDef = decode(GRAPH.into()).unwrap();
    assert_eq!(graph.node[0].attr["dtype"].value, Some(attr_value::Value::Type(DType::F32.code())));
    assert_eq!(function_name(&graph.library.as_ref().unwrap().function[0]), Some("f"));
    assert_eq!(decode(graph.encode_to_vec().into()), Ok(graph.clone()));
    assert_eq!(decode(format!("\u{feff}{}", GRAPH.replace('\n', "\r\n")).into()), Ok(graph));
}

#[test]
fn any_fields_are_packed() {
    let text = "any_list { value { [type.googleapis.com/tensorflow.AssetFileDef] { filename: 'words.txt' } } }";
    let Some(collection_def::Kind::AnyList(list)) = from_text::<CollectionDef>(text).unwrap().kind else { panic!() };
    assert_eq!(AssetFileDef::decode(list.value[0].value.as_slice()).unwrap().filename, "words.txt");
}

#[test]
fn bad_text_is_located() {
    let error = decode::<GraphDef>("node {\n  nam: 'x'\n}".into()).unwrap_err();
    assert!(error.message().starts_with("line 2: ") && error.message().contains("nam"), "{error}");
    let deep = "func { attr { value { ".repeat(100_000);
    assert!(from_text::<AttrValue>(&deep).unwrap_err().message().contains("nested"));
}
