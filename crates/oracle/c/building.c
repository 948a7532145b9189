#include "building.h"

static TF_Buffer* attr_value(const char* name, const char* attr) {
  TF_Buffer* value = TF_NewBuffer();
  TF_OperationGetAttrValueProto(node(name), attr, value, status);
  return value;
}

TEST(a_built_graph_runs_and_a_session_sees_later_nodes) {
  placeholder("x"), constant("two", 2);
  OK(add("Mul", "product", "x", "two"));
  TF_Session* session = open_session(NULL);
  EXPECT(compute(session, "product", 4) == 8);
  TF_OperationDescription* sum = TF_NewOperationLocked(graph, "AddN", "sum");
  TF_AddInputList(sum, (TF_Output[]){named("x"), named("product"), named("two")}, 3);
  OK(TF_FinishOperationLocked(sum, status));
  EXPECT(compute(session, "sum", 4) == 14);
  EXPECT_TEXT(outline(), "x two product(x,two) sum(x,product,two)");
  int64_t count;
  OK(TF_OperationGetAttrInt(node("sum"), "N", &count, status));
  EXPECT(count == 3 && TF_OperationOutputType(named("sum")) == TF_FLOAT);
  TF_DeleteSession(session, status);
}

TEST(a_wrong_node_is_refused_and_not_left_behind) {
  typed_placeholder("x", TF_FLOAT, DIMS(2, 3)), typed_placeholder("i", TF_INT32, NULL, -1);
  INVALID(add("NoSuchOp", "y", NULL, NULL));
  INVALID(add("Neg", "x", "x", NULL));
  INVALID(add("Placeholder", "y", NULL, NULL));
  INVALID(add("Neg", "y", NULL, NULL));
  INVALID(add("Neg", "y", "x", "x"));
  INVALID(add("AddV2", "y", "x", "i"));
  INVALID(add("LogicalNot", "y", "x", NULL));
  INVALID(add("Sqrt", "y", "i", NULL));
  INVALID(add("Neg", "y", "x:1", NULL));
  INVALID(add("MatMul", "y", "x", "x"));
  INVALID(add("AddN", "y", "x", NULL));
  INVALID(add("Assign", "y", "x", "x"));
  TF_OperationDescription* description = describe("Neg", "y", NULL, NULL);
  TF_AddInputList(description, (TF_Output[]){named("x")}, 1);
  INVALID(finish(description));
  description = describe("Neg", "y", "x", NULL);
  TF_SetAttrType(description, "T", TF_DOUBLE);
  INVALID(finish(description));
  description = describe("NoOp", "y", NULL, NULL);
  TF_SetAttrInt(description, "_n", 1), TF_SetAttrInt(description, "_n", 2);
  INVALID(finish(description));
  description = describe("Placeholder", "y", NULL, NULL);
  TF_SetAttrInt(description, "dtype", 1);
  INVALID(finish(description));
  EXPECT_TEXT(outline(), "x i");
  EXPECT(TF_OperationOutputNumConsumers(named("x")) == 0);
  OK(add("Neg", "y", "x", NULL));
}

TENRILL_TEST(null_and_foreign_arguments_fail_the_node) {
  const TF_Output x = placeholder("x");
  TF_Graph* other = graph;
  graph = TF_NewGraph();
  INVALID(add("Neg", "y", "absent", NULL));
  TF_OperationDescription* description = describe("Neg", "y", NULL, NULL);
  TF_AddInput(description, x);
  INVALID(finish(description));
  description = describe("NoOp", "y", NULL, NULL);
  TF_AddControlInput(description, NULL);
  INVALID(finish(description));
  description = describe("NoOp", "y", NULL, NULL);
  TF_SetAttrIntList(description, "_list", NULL, 3);
  INVALID(TF_SetAttrTensor(description, "_tensor", NULL, status));
  INVALID(finish(description));
  INVALID(finish(TF_NewOperation(NULL, "NoOp", "y")));
  INVALID(finish(NULL));
  EXPECT_TEXT(outline(), "");
  TF_DeleteGraph(other);
}

TEST(an_illegal_name_fails_only_a_run) {
  constant("fine", 1);
  TF_OperationDescription* description = describe("NoOp", "not fine!", NULL, NULL);
  TF_SetAttrInt(description, "undeclared", 1);
  TF_SetDevice(description, "nonsense");
  OK(finish(description));
  EXPECT_TEXT(TF_OperationDevice(node("not fine!")), "nonsense");
  INVALID(compute_anew("fine", 0));
}

TEST(what_only_a_kernel_objects_to_fails_only_a_run) {
  constant("x", 1), add("Size", "axis", "x", NULL);
  OK(add("ArgMax", "position", "x", "axis"));
  TF_OperationDescription* description = describe("Bucketize", "bucket", "x", NULL);
  TF_SetAttrFloatList(description, "boundaries", (float[]){2, 1}, 2);
  OK(finish(description));
  INVALID(compute_anew("bucket", 0));
}

TEST(nodes_of_one_op_keep_their_own_attrs_and_shapes) {
  typed_placeholder("a", TF_FLOAT, DIMS(2, 3)), typed_placeholder("b", TF_FLOAT, DIMS(3, 3));
  typed_placeholder("c", TF_DOUBLE, DIMS(3, 3));
  const char* names[] = {"plain", "transposed", "plain_again"};
  for (int i = 0; i < 3; i++) {
    TF_OperationDescription* description = describe("MatMul", names[i], "b", i == 1 ? "a" : "b");
    TF_SetAttrBool(description, "transpose_b", i == 1);
    OK(finish(description));
    EXPECT_TEXT(shape_text(names[i]), i == 1 ? "[3,2]" : "[3,3]");
  }
  OK(add("MatMul", "first", "a", "b"));
  INVALID(add("MatMul", "wrong", "b", "a"));
  INVALID(add("MatMul", "wrong", "b", "c"));
  EXPECT(TF_OperationOutputType(add("MatMul", "doubles", "c", "c")) == TF_DOUBLE);
}

TEST(an_old_variable_with_an_empty_shape_takes_any) {
  TF_OperationDescription* description = describe("Variable", "v", NULL, NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT), TF_SetAttrShape(description, "shape", NULL, 0);
  OK(finish(description));
  OK(add("MatMul", "product", "v", "v"));
}

TEST(a_removed_op_is_unimplemented) {
  TF_OperationDescription* description = describe("PlaceholderV2", "x", NULL, NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", NULL, 0);
  GIVES(TF_UNIMPLEMENTED, finish(description));
  TF_Buffer* versions = TF_NewBuffer();
  OK(TF_GraphVersions(graph, versions, status));
  EXPECT(HOLDS(versions, "\x08\xaa\x13"));
}

TEST(defaults_control_inputs_and_colocation_are_recorded) {
  placeholder("x"), placeholder("a");
  TF_OperationDescription* description = describe("MatMul", "y", "x", "x");
  TF_AddControlInput(description, node("a")), TF_AddControlInput(description, node("a"));
  TF_ColocateWith(description, node("x")), TF_ColocateWith(description, node("a"));
  TF_SetDevice(description, "/cpu:0");
  OK(finish(description));
  EXPECT_TEXT(outline(), "x a y(x,x,^a)");
  EXPECT(TF_OperationNumControlOutputs(node("y")) == 0 && TF_OperationNumControlInputs(node("x")) == 0);
  EXPECT_TEXT(TF_OperationDevice(node("y")), "/cpu:0");
  EXPECT(HOLDS(attr_value("y", "_class"), "\x12\x06loc:@a\x12\x06loc:@x"));
  TF_Buffer* def = TF_NewBuffer();
  OK(TF_OperationToNodeDef(node("y"), def, status));
  EXPECT(HOLDS(def, "transpose_b"));

  description = describe("NoOp", "z", NULL, NULL);
  TF_ColocateWith(description, node("x"));
  TF_SetAttrStringList(description, "_class", (const void*[]){"loc:@y"}, (size_t[]){6}, 1);
  OK(finish(description));
  EXPECT(HOLDS(attr_value("z", "_class"), "\x0a\x08\x12\x06loc:@y"));
}

TEST(each_setter_gives_the_attr_that_a_file_would) {
  OK(import("attrs"));
  TF_OperationDescription* d = describe("NoOp", "built", NULL, NULL);
  TF_SetAttrString(d, "_string", "hello", 5);
  TF_SetAttrStringList(d, "_strings", (const void*[]){"ab", "", "cde"}, (size_t[]){2, 0, 3}, 3);
  TF_SetAttrInt(d, "_int", 7), TF_SetAttrIntList(d, "_ints", DIMS(1, 2, 3));
  TF_SetAttrFloat(d, "_float", 0.5), TF_SetAttrFloatList(d, "_floats", (float[]){1.5, 2.5}, 2);
  TF_SetAttrBool(d, "_bool", 2), TF_SetAttrBoolList(d, "_bools", (unsigned char[]){0, 9}, 2);
  TF_SetAttrType(d, "_type", TF_INT64), TF_SetAttrTypeList(d, "_types", (TF_DataType[]){TF_BOOL, TF_HALF}, 2);
  TF_SetAttrShape(d, "_shape", DIMS(2, -1));
  TF_SetAttrShapeList(d, "_shapes", (const int64_t*[]){(int64_t[]){5}, NULL, NULL}, (int[]){1, -1, 0}, 3);
  TF_Tensor* four = scalar(4);
  OK(TF_SetAttrTensorList(d, "_tensors", &four, 1, status));
  TF_DeleteTensor(four);
  OK(TF_SetAttrValueProto(d, "_proto", "\x18\x07", 2, status));
  OK(TF_SetAttrTensorShapeProto(d, "_shape_proto", "\x12\x02\x08\x05", 4, status));
  OK(TF_SetAttrTensorShapeProtoList(d, "_shape_protos", (const void*[]){"\x12\x02\x08\x05"}, (size_t[]){4}, 1, status));
  INVALID(TF_SetAttrValueProto(d, "_corrupt", "\xff", 1, status));
  INVALID(TF_SetAttrTensorShapeProto(d, "_corrupt", "\xff", 1, status));
  TF_SetAttrFuncName(d, "_function", "fg", 1);
  TF_SetAttrIntList(d, "_empty", NULL, 0);
  OK(finish(d));

  const char* same[] = {"_string", "_strings", "_int",  "_ints",  "_float", "_floats",
                        "_bool",   "_bools",   "_type", "_types", "_shape", "_shapes"};
  for (size_t i = 0; i < sizeof same / sizeof *same; i++) {
    TF_Buffer* expected = attr_value("all", same[i]);
    EXPECT(expected->length && holds(attr_value("built", same[i]), expected->data, expected->length));
    TF_DeleteBuffer(expected);
  }
  OK(TF_OperationGetAttrTensorList(node("built"), "_tensors", &four, 1, status));
  EXPECT(first(four) == 4);
  TF_DeleteTensor(four);
  EXPECT(HOLDS(attr_value("built", "_proto"), "\x18\x07"));
  EXPECT(HOLDS(attr_value("built", "_shape_proto"), "\x3a\x04\x12\x02\x08\x05"));
  EXPECT(HOLDS(attr_value("built", "_shape_protos"), "\x0a\x06\x3a\x04\x12\x02\x08\x05"));
  EXPECT(HOLDS(attr_value("built", "_function"), "\x52\x03\x0a\x01\x66"));
  EXPECT(HOLDS(attr_value("built", "_empty"), "\x0a\x00"));
}

TEST(a_set_shape_is_merged_and_reaches_only_later_nodes) {
  OK(import("wait"));
  add("Neg", "before", "a", NULL);
  OK(TF_GraphSetTensorShape(graph, named("a"), DIMS(2, -1), status));
  OK(TF_GraphSetTensorShape(graph, named("a"), DIMS(-1, 3), status));
  OK(TF_GraphSetTensorShape(graph, named("a"), NULL, -1, status));
  INVALID(TF_GraphSetTensorShape(graph, named("a"), DIMS(2, 4), status));
  INVALID(TF_GraphSetTensorShape(graph, named("a"), DIMS(6), status));
  add("Neg", "after", "a", NULL);
  EXPECT_TEXT(shape_text("a"), "[2,3]");
  EXPECT_TEXT(shape_text("after"), "[2,3]");
  EXPECT_TEXT(shape_text("before"), "?");
  EXPECT_TEXT(shape_text("c"), "?");
}

/* The element at `index` of a constant of 32-bit elements, as its bits; -1 if it is not a constant. */
static int32_t evaluated(const char* name, int index) {
  TF_Tensor* value = NULL;
  unsigned char is_constant;
  OK(is_constant = TF_TryEvaluateConstant(graph, named(name), &value, status));
  const int32_t bits = is_constant ? ((int32_t*)TF_TensorData(value))[index] : -1;
  if (is_constant) TF_DeleteTensor(value);
  return bits;
}

TEST(constants_are_evaluated) {
  typed_placeholder("x", TF_FLOAT, DIMS(20, 300)), typed_placeholder("open", TF_FLOAT, DIMS(-1, 3));
  add("Shape", "shape", "x", NULL), add("Shape", "open_shape", "open", NULL), add("Size", "size", "x", NULL);
  add("Fill", "large", "shape", "size"), add("AddV2", "sum", "large", "large");
  EXPECT(evaluated("shape", 1) == 300 && evaluated("sum", 5999) == 12000);
  EXPECT(evaluated("x", 0) == -1 && evaluated("open_shape", 1) == -1);
  EXPECT_TEXT(shape_text("sum"), "[20,300]");

  TF_OperationDescription* description = describe("PlaceholderWithDefault", "optional", "shape", NULL);
  TF_SetAttrShape(description, "shape", DIMS(-1));
  OK(finish(description));
  EXPECT(evaluated("optional", 0) == -1);
  EXPECT_TEXT(shape_text("optional"), "[?]");
  description = describe("RandomUniform", "random", "shape", NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  OK(finish(description));
  EXPECT(evaluated("random", 0) == -1);
}

TEST(a_handle_carries_the_shape_behind_it) {
  OK(import("shapes"));
  add("Identity", "passed", "handle", NULL);
  EXPECT(TF_GetHandleShapeAndType(graph, named("x")) == NULL);
  TF_Buffer* data = TF_GetHandleShapeAndType(graph, named("passed"));
  typed_placeholder("given", TF_RESOURCE, NULL, 0);
  EXPECT(TF_GetHandleShapeAndType(graph, named("given")) == NULL);
  OK(TF_SetHandleShapeAndType(graph, named("given"), data->data, data->length, status));
  INVALID(TF_SetHandleShapeAndType(graph, named("given"), "\xff", 1, status));
  TF_DeleteBuffer(data);
  EXPECT(HOLDS(TF_GetHandleShapeAndType(graph, named("given")), "\x0a\x04\x12\x02\x08\x05\x10\x01"));
  TF_OperationDescription* description = describe("ReadVariableOp", "value", "given", NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  OK(finish(description));
  EXPECT_TEXT(shape_text("value"), "[5]");
}

TEST(a_graph_prints_as_text) {
  placeholder("x");
  size_t length;
  const char* text = TF_GraphDebugString(graph, &length);
  EXPECT(strlen(text) == length && strstr(text, "op: \"Placeholder\""));
  free((void*)text);
}
