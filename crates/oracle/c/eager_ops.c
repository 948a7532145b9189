/* Eager ops: their attrs, inputs, errors and state. */
#include "eager.h"

/* Whether the op's encoded attrs hold these bytes. */
#define HAS_ATTR(target, literal) HOLDS(serialized(target), literal)
static TF_Buffer* serialized(TFE_Op* target) {
  TF_Buffer* buffer = TF_NewBuffer();
  OK(TFE_OpAttrsSerialize(TFE_OpGetAttrs(target), buffer, status));
  return buffer;
}

EAGER_TEST(unknown_ops_and_runtimes_are_refused) {
  GIVES(TF_NOT_FOUND, EXPECT(!TFE_NewOp(context, "Nothing", status)));
  GIVES(TF_NOT_FOUND, TFE_OpReset(op("Neg", NULL, NULL), "Nothing", NULL, status));
  TFE_ContextOptions* options = TFE_NewContextOptions();
  INVALID(TFE_ContextOptionsSetConfig(options, "\xff", 1, status));
  TFE_ContextOptionsSetTfrt(options, true);
  GIVES(TF_UNIMPLEMENTED, EXPECT(!TFE_NewContext(options, status)));
  TFE_DeleteContextOptions(options);
}

EAGER_TEST(inputs_imply_attrs) {
  EXPECT(value_of(apply("AddV2", number(1), number(2))) == 3);
  EXPECT(TFE_TensorHandleNumDims(apply("ExpandDims", number(1), integer(0)), status) == 1);

  Handle parts[] = {number(1), number(2), number(4)};
  TFE_Op* sum = op("AddN", NULL, NULL);
  GIVES(TF_NOT_FOUND, EXPECT(TFE_OpGetInputLength(sum, "inputs", status) == -1));
  OK(TFE_OpAddInputList(sum, parts, 3, status));
  EXPECT(TFE_OpGetInputLength(sum, "inputs", status) == 3 && TFE_OpGetOutputLength(sum, "sum", status) == 1);
  INVALID(EXPECT(TFE_OpGetInputLength(sum, "other", status) == -1));
  EXPECT(TFE_OpGetFlatInputCount(sum, status) == 3 && TFE_OpGetFlatInput(sum, 1, status) == parts[1]);
  EXPECT(value_of(execute(sum)) == 7);

  Handle mixed[] = {number(1), integer(2)}, outputs[3];
  TFE_Op* identity = op("IdentityN", NULL, NULL);
  OK(TFE_OpAddInputList(identity, mixed, 2, status));
  EXPECT(TFE_OpGetOutputLength(identity, "output", status) == 2);
  int count = 3;
  OK(TFE_Execute(identity, outputs, &count, status));
  EXPECT(count == 2 && value_of(keep(outputs[0])) == 1 && TFE_TensorHandleDataType(keep(outputs[1])) == TF_INT32);
  INVALID(TFE_OpAddInputList(op("Neg", NULL, NULL), parts, 1, status));
}

EAGER_TEST(exp_rounds_a_near_tie_correctly) { EXPECT(value_of(apply("Exp", number(10), NULL)) == 22026.46484375f); }

EAGER_TEST(a_list_added_piecemeal_implies_nothing) {
  INVALID(apply("AddN", number(1), number(2)));
  TFE_Op* sum = op("AddN", number(1), number(2));
  TFE_OpSetAttrInt(sum, "N", 2);
  TFE_OpSetAttrType(sum, "T", TF_FLOAT);
  EXPECT(value_of(execute(sum)) == 3);
}

EAGER_TEST(the_first_value_of_an_attr_stays) {
  TFE_Op* product = op("MatMul", filled(1, DIMS(2, 3)), filled(1, DIMS(2, 3)));
  TFE_OpSetAttrType(product, "T", TF_INT32);
  TFE_OpSetAttrBool(product, "transpose_a", true);
  TFE_OpSetAttrBool(product, "transpose_a", false);
  TFE_OpSetAttrInt(product, "undeclared", 1);
  EXPECT(HAS_ATTR(product, "MatMul") && HAS_ATTR(product, "transpose_a\x12\x02\x28\x01"));
  EXPECT(HAS_ATTR(product, "transpose_b\x12\x02\x28\x00") && HAS_ATTR(product, "T\x12\x02\x30\x01"));
  EXPECT(value_of(execute(product)) == 2);

  TFE_Op* other = op("MatMul", NULL, NULL);
  TFE_OpSetAttrType(other, "T", TF_DOUBLE);
  TFE_OpAddAttrs(other, TFE_OpGetAttrs(product));
  EXPECT(HAS_ATTR(other, "T\x12\x02\x30\x02") && HAS_ATTR(other, "transpose_a\x12\x02\x28\x01"));
  OK(TFE_OpAddInput(other, filled(1, DIMS(1, 1)), status));
  OK(TFE_OpAddInput(other, filled(1, DIMS(1, 1)), status));
  INVALID(execute(other));
}

EAGER_TEST(every_kind_of_attr_can_be_set) {
  TFE_Op* conv = op("Conv2D", filled(1, DIMS(1, 3, 3, 2)), filled(1, DIMS(2, 2, 2, 1)));
  TFE_OpSetAttrIntList(conv, "strides", DIMS(1, 1, 1, 1));
  set_text(conv, "padding", "VALID");
  EXPECT(value_of(execute(conv)) == 8);

  TFE_Op* leaky = op("LeakyRelu", number(-8), NULL);
  TFE_OpSetAttrFloat(leaky, "alpha", 0.25);
  EXPECT(value_of(execute(leaky)) == -2);
  leaky = op("LeakyRelu", number(-8), NULL);
  OK(TFE_OpSetAttrValueProto(leaky, "alpha", "\x25\x00\x00\x00\x3f", 5, status));
  INVALID(TFE_OpSetAttrValueProto(leaky, "other", "\xff", 1, status));
  EXPECT(value_of(execute(leaky)) == -4);

  TFE_Op* literal = op("Const", NULL, NULL);
  TF_Tensor* five = scalar(5);
  TFE_OpSetAttrType(literal, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrTensor(literal, "value", five, status));
  TF_DeleteTensor(five);
  EXPECT(value_of(execute(literal)) == 5);

  TFE_Op* bag = op("NoOp", NULL, NULL);
  const TFE_Op* callee = op("Neg", NULL, NULL);
  TFE_OpSetAttrStringList(bag, "s", (const void*[]){"ab", "c"}, (size_t[]){2, 1}, 2);
  TFE_OpSetAttrFloatList(bag, "f", (float[]){2}, 1);
  TFE_OpSetAttrBoolList(bag, "b", (unsigned char[]){1, 0}, 2);
  OK(TFE_OpSetAttrShapeList(bag, "h", (const int64_t*[]){(int64_t[]){7}, NULL}, (int[]){1, -1}, 2, status));
  TFE_OpSetAttrFunctionList(bag, "g", &callee, 1);
  EXPECT(HAS_ATTR(bag, "\x12\002ab\x12\001c") && HAS_ATTR(bag, "\x22\x04\0\0\0\x40"));
  EXPECT(HAS_ATTR(bag, "\x2a\x02\x01\0") && HAS_ATTR(bag, "\x3a\x04\x12\x02\x08\x07\x3a\x02\x18\x01"));
  EXPECT(HAS_ATTR(bag, "\x4a\x05\x0a\x03Neg"));

  unsigned char is_list;
  EXPECT(TFE_OpGetAttrType(conv, "strides", &is_list, status) == TF_ATTR_INT && is_list);
  EXPECT(TFE_OpNameGetAttrType(context, "If", "then_branch", &is_list, status) == TF_ATTR_FUNC && !is_list);
  INVALID(TFE_OpGetAttrType(conv, "other", &is_list, status));
  GIVES(TF_NOT_FOUND, TFE_OpNameGetAttrType(context, "Nothing", "T", &is_list, status));
}

EAGER_TEST(mistakes_are_found_at_execution) {
  INVALID(apply("AddV2", number(1), NULL));
  INVALID(apply("Neg", number(1), number(1)));
  INVALID(apply("AddV2", number(1), integer(1)));
  INVALID(apply("Sin", integer(1), NULL));
  INVALID(apply("AddV2", filled(1, DIMS(2)), filled(1, DIMS(3))));
  GIVES(TF_NOT_FOUND, apply("Cast", number(1), NULL));
  GIVES(TF_NOT_FOUND, apply("Unpack", filled(1, DIMS(2)), NULL));
  INVALID(apply("EnsureShape", number(1), NULL));
  INVALID(apply("AddV2", NULL, NULL));
  TFE_Op* einsum = op("Einsum", NULL, NULL);
  OK(TFE_OpAddInputList(einsum, (Handle[]){number(1), number(1), number(1)}, 3, status));
  set_text(einsum, "equation", ",,->");
  INVALID(execute(einsum));
  Handle result;
  int count = 0;
  INVALID(TFE_Execute(op("Neg", number(1), NULL), &result, &count, status));
}

EAGER_TEST(running_takes_the_inputs_and_resetting_takes_all) {
  TFE_Op* reused = op("Neg", number(1), NULL);
  EXPECT(TFE_OpGetContext(reused, status) == context);
  EXPECT_TEXT(TFE_OpGetDevice(reused, status), "");
  EXPECT(value_of(execute(reused)) == -1 && TFE_OpGetFlatInputCount(reused, status) == 0);
  EXPECT_TEXT(TFE_OpGetDevice(reused, status), CPU0);
  INVALID(execute(reused));
  OK(TFE_OpAddInput(reused, number(2), status));
  EXPECT(value_of(execute(reused)) == -2);

  OK(TFE_OpReset(reused, "Abs", NULL, status));
  EXPECT_TEXT(TFE_OpGetName(reused, status), "Abs");
  EXPECT_TEXT(TFE_OpGetDevice(reused, status), "");
  OK(TFE_OpAddInput(reused, integer(-3), status));
  EXPECT(TFE_TensorHandleDataType(execute(reused)) == TF_INT32);
  OK(TFE_OpReset(reused, "Abs", "/cpu:1", status));
  EXPECT_TEXT(TFE_OpGetDevice(reused, status), "/device:CPU:1");
}

EAGER_TEST(an_input_that_was_released_lends_its_buffer) {
  for (int releases = 0; releases < 2; releases++) {
    Handle x = new_filled(1, DIMS(100, 100));
    const void* memory = TFE_TensorHandleDevicePointer(x, status);
    TFE_Op* sum = op("AddV2", x, filled(2, DIMS(100, 100)));
    if (releases) TFE_DeleteTensorHandle(x);
    Handle result = execute(sum);
    EXPECT(value_of(result) == 3 && (TFE_TensorHandleDevicePointer(result, status) == memory) == releases);
    if (!releases) EXPECT(value_of(keep(x)) == 1);
  }
}

EAGER_TEST(variables_are_shared_by_name) {
  const char* names[] = {"v", ""};
  for (int i = 0; i < 2; i++) {
    Handle one = execute(variable_op(names[i]));
    GIVES(TF_FAILED_PRECONDITION, execute(read_op(one)));
    OK(apply("AssignVariableOp", one, number(1)));
    TFE_ContextClearCaches(context);
    Handle before = execute(read_op(one));
    OK(apply("AssignAddVariableOp", execute(variable_op(names[i])), number(2)));
    EXPECT(value_of(execute(read_op(one))) == 3 && value_of(before) == 1);
  }
  Handle a = variable("", 1), b = variable("", 2);
  EXPECT(value_of(execute(read_op(a))) == 1 && value_of(execute(read_op(b))) == 2);
  TFE_Op* wrong = op("ReadVariableOp", a, NULL);
  TFE_OpSetAttrType(wrong, "dtype", TF_INT32);
  INVALID(execute(wrong));
}

/* The order of the attrs makes no other op of it. */
static float draw(int64_t seed, bool dtype_first) {
  TF_Tensor* shape = TFE_AllocateHostTensor(context, TF_INT32, DIMS(0), status);
  Handle input = TFE_NewTensorHandle(shape, status), result;
  TFE_Op* random = TFE_NewOp(context, "RandomUniform", status);
  TFE_OpAddInput(random, input, status);
  if (dtype_first) TFE_OpSetAttrType(random, "dtype", TF_FLOAT);
  TFE_OpSetAttrInt(random, "seed", seed);
  TFE_OpSetAttrType(random, "dtype", TF_FLOAT);
  OK(TFE_Execute(random, &result, (int[]){1}, status));
  const float drawn = value_of(result);
  TFE_DeleteOp(random), TFE_DeleteTensorHandle(result), TFE_DeleteTensorHandle(input), TF_DeleteTensor(shape);
  return drawn;
}

EAGER_TEST(a_seeded_stream_goes_on_until_the_caches_are_cleared) {
  const float one = draw(1, true), two = draw(1, true), other = draw(2, true);
  EXPECT(one != two && one != other);
  TFE_ContextClearCaches(context);
  EXPECT(draw(1, true) == one && draw(2, false) == other && draw(1, false) == two);
}

TENRILL_EAGER_TEST(the_cache_forgets_a_stream_only_after_very_many_others) {
  const float one = draw(1, true), two = draw(1, true);
  TFE_ContextClearCaches(context);
  EXPECT(draw(1, true) == one);
  for (int seed = 2; seed < 2500; seed++) draw(seed, true);
  EXPECT(draw(1, true) == two);
}

TENRILL_EAGER_TEST(ops_are_counted) {
  TFE_MonitoringCounterReader* reader = TFE_MonitoringNewCounterReader("/tenrill/eager/ops");
  OK(apply("Neg", apply("Neg", number(1), NULL), NULL));
  EXPECT(TFE_MonitoringReadCounter0(reader) == 2);
  TFE_MonitoringDeleteCounterReader(reader);
}

EAGER_TEST(shapes_are_inferred_without_running) {
  TF_ShapeAndTypeList *inputs = TF_NewShapeAndTypeList(2), *results;
  TF_ShapeAndTypeListSetShape(inputs, 0, DIMS(3, -1));
  TF_ShapeAndTypeListSetUnknownShape(inputs, 1);
  TF_ShapeAndTypeListSetDtype(inputs, 1, TF_FLOAT);
  EXPECT(inputs->items[1].num_dims == -1 && inputs->items[1].dtype == TF_FLOAT);
  TFE_Op* product = op("MatMul", NULL, NULL);
  OK(TFE_InferShapes(product, inputs, NULL, NULL, NULL, &results, NULL, status));
  EXPECT(results->num_items == 1 && results->items[0].num_dims == 2);
  EXPECT(results->items[0].dims[0] == 3 && results->items[0].dims[1] == -1);
  TF_DeleteShapeAndTypeList(results);
  TF_ShapeAndTypeListSetShape(inputs, 1, DIMS(1, 2, 3));
  INVALID(TFE_InferShapes(product, inputs, NULL, NULL, NULL, &results, NULL, status));

  TF_Tensor* values[] = {NULL, TFE_AllocateHostTensor(context, TF_INT32, DIMS(2), status)};
  memcpy(TF_TensorData(values[1]), (int32_t[]){-1, 2}, 8);
  TF_DeleteShapeAndTypeList(inputs);
  inputs = TF_NewShapeAndTypeList(2);
  TF_ShapeAndTypeListSetShape(inputs, 0, DIMS(3, 4));
  TF_ShapeAndTypeListSetShape(inputs, 1, DIMS(2));
  TFE_Op* reshape = op("Reshape", NULL, NULL);
  TFE_OpSetAttrType(reshape, "T", TF_FLOAT);
  OK(TFE_InferShapes(reshape, inputs, values, NULL, NULL, &results, NULL, status));
  EXPECT(results->items[0].dims[0] == 6 && results->items[0].dims[1] == 2);
  TF_DeleteTensor(values[1]);
  TF_ShapeAndTypeList** both = malloc(2 * sizeof *both);
  both[0] = inputs, both[1] = results;
  TF_DeleteShapeAndTypeListArray(both, 2);
}

static void check_kernel(const char* name, TF_DataType dtype, const char* kind) {
  TF_AttrBuilder* builder = TF_NewAttrBuilder(name);
  if (strcmp(name, "IdentityN") == 0) TF_AttrBuilderSetTypeList(builder, "T", &dtype, 1);
  else TF_AttrBuilderSetType(builder, "T", dtype);
  TF_AttrBuilderCheckCanRunOnDevice(builder, kind, status);
  TF_DeleteAttrBuilder(builder);
}

TEST(an_attr_builder_finds_kernels) {
  OK(check_kernel("Sin", TF_FLOAT, "CPU"));
  OK(check_kernel("IdentityN", TF_STRING, "CPU"));
  GIVES(TF_NOT_FOUND, check_kernel("Sin", TF_STRING, "CPU"));
  GIVES(TF_NOT_FOUND, check_kernel("Sin", TF_FLOAT, "GPU"));
  GIVES(TF_NOT_FOUND, check_kernel("Nothing", TF_FLOAT, "CPU"));
}

TENRILL_EAGER_TEST(bad_arguments_to_ops_give_a_status) {
  Handle result;
  INVALID(TFE_NewOp(NULL, "Neg", status));
  INVALID(TFE_NewContext(NULL, status));
  INVALID(TFE_Execute(NULL, &result, (int[]){1}, status));
  INVALID(TFE_OpAddInput(op("Neg", NULL, NULL), NULL, status));
  INVALID(TFE_OpAddInputList(op("AddN", NULL, NULL), (Handle[]){number(1), NULL}, 2, status));
  INVALID(TFE_OpAddInputList(op("AddN", NULL, NULL), NULL, -1, status));
  TFE_Op* negate = op("Neg", number(1), NULL);
  INVALID(TFE_OpGetFlatInput(negate, 1, status));
  INVALID(TFE_Execute(negate, NULL, (int[]){1}, status));
  INVALID(TFE_Execute(negate, &result, NULL, status));
  INVALID(TFE_Execute(negate, &result, (int[]){-1}, status));
  INVALID(TFE_OpSetAttrShape(negate, "shape", DIMS(-2), status));
  EXPECT(value_of(execute(negate)) == -1);

  negate = op("Neg", number(1), NULL);
  TFE_OpSetAttrIntList(negate, "list", NULL, 3);
  INVALID(execute(negate));
  EXPECT(strstr(TF_Message(status), "attr list"));
  TFE_Op* reference = op("VariableV2", NULL, NULL);
  TFE_OpSetAttrType(reference, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrShape(reference, "shape", NULL, 0, status));
  GIVES(TF_UNIMPLEMENTED, execute(reference));
  TFE_DeleteOp(NULL), TFE_DeleteTensorHandle(NULL), TFE_DeleteContext(NULL), TFE_DeleteExecutor(NULL);
}
