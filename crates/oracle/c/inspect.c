#include "harness.h"

TEST(nodes_have_types_and_edges) {
  OK(import("arithmetic"));
  TF_Operation* sum = node("sum");
  EXPECT(!node("absent") && !node("sum:0"));
  EXPECT_TEXT(TF_OperationOpType(sum), "AddN");
  EXPECT(TF_OperationNumOutputs(node("switch")) == 2 && TF_OperationOutputType(output("no", 0)) == TF_BOOL);
  EXPECT(TF_OperationInputType((TF_Input){node("switch"), 1}) == TF_BOOL);
  EXPECT(TF_OperationOutputType(output("variable", 0)) == TF_FLOAT + 100);
  EXPECT(TF_OperationInputListLength(sum, "inputs", status) == 2);
  EXPECT(TF_OperationOutputListLength(sum, "sum", status) == 1);
  INVALID(EXPECT(TF_OperationOutputListLength(sum, "absent", status) == -1));

  TF_Output inputs[2] = {0};
  TF_OperationAllInputs(node("switch"), inputs, 1);
  EXPECT(inputs[0].oper == node("two") && !inputs[1].oper);
  TF_Input consumer;
  EXPECT(TF_OperationOutputNumConsumers(output("two", 0)) == 4);
  EXPECT(TF_OperationOutputNumConsumers(output("switch", 0)) == 0);
  EXPECT(TF_OperationOutputConsumers(output("no", 0), &consumer, 1) == 1);
  EXPECT(consumer.oper == node("switch") && consumer.index == 1);
  TF_Operation* waiter;
  EXPECT(TF_OperationNumControlInputs(sum) == 1 && TF_OperationNumControlInputs(node("x")) == 0);
  EXPECT(TF_OperationNumControlOutputs(sum) == 0 && TF_OperationNumControlOutputs(node("no")) == 1);
  EXPECT(TF_OperationGetControlOutputs(node("no"), &waiter, 1) == 1 && waiter == sum);

  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, output("two", 0));
  OK(import_with("reads_outside", options));
  EXPECT(TF_OperationOutputNumConsumers(output("two", 0)) == 5 && node("sum") == sum);
}

static bool has_shape(const char* name, const int64_t* expected, int rank) {
  int64_t dims[4];
  OK(TF_GraphGetTensorShape(graph, output(name, 0), dims, rank, status));
  return memcmp(dims, expected, rank * sizeof *dims) == 0;
}

TEST(shapes_are_inferred) {
  OK(import("shapes"));
  EXPECT(has_shape("x", DIMS(-1, 6)) && has_shape("size", DIMS(2)) && has_shape("reshaped", DIMS(-1, 6)));
  EXPECT(has_shape("claimed", DIMS(4, 6)) && has_shape("variable", DIMS(3)) && has_shape("read", DIMS(5)));
  OK(EXPECT(TF_GraphGetTensorNumDims(graph, output("any", 0), status) == -1));
  OK(TF_GraphGetTensorShape(graph, output("any", 0), NULL, -1, status));
  EXPECT(TF_GraphGetTensorNumDims(graph, output("scalar", 0), status) == 0);
  INVALID(TF_GraphGetTensorShape(graph, output("x", 0), (int64_t[3]){0}, 3, status));
}

TENRILL_TEST(shapes_are_inferred_through_calls_and_loops) {
  OK(import("shapes"));
  EXPECT(has_shape("called", DIMS(-1, 6)));
  OK(import("endless"));
  OK(EXPECT(TF_GraphGetTensorNumDims(graph, output("exit", 0), status) == -1));
}

TEST(an_old_placeholder_with_an_empty_shape_takes_any) {
  OK(import("legacy"));
  OK(EXPECT(TF_GraphGetTensorNumDims(graph, output("scalar", 0), status) == -1));
}

TEST(signatures_are_listed) {
  OK(import("shapes"));
  TF_Buffer *op = TF_NewBuffer(), *function = TF_NewBuffer();
  GIVES(TF_NOT_FOUND, TF_GraphGetOpDef(graph, "NoSuchOp", op, status));
  OK(TF_GraphGetOpDef(graph, "MatMul", op, status));
  OK(TF_GraphGetOpDef(graph, "negate", function, status));
  EXPECT(contains(op, "transpose_a") && contains(function, "negate") && contains(TF_GetAllOpList(), "Conv2D"));
}

static bool has_metadata(const char* name, const char* attr, int list_size, TF_AttrType type, int total_size) {
  TF_AttrMetadata metadata;
  OK(metadata = TF_OperationGetAttrMetadata(node(name), attr, status));
  return metadata.is_list == (list_size >= 0) && metadata.list_size == list_size && metadata.type == type &&
         metadata.total_size == total_size;
}

TEST(attrs_have_metadata) {
  OK(import("attrs"));
  EXPECT(has_metadata("all", "_string", -1, TF_ATTR_STRING, 5));
  EXPECT(has_metadata("all", "_strings", 3, TF_ATTR_STRING, 5));
  EXPECT(has_metadata("all", "_int", -1, TF_ATTR_INT, -1) && has_metadata("all", "_floats", 2, TF_ATTR_FLOAT, -1));
  EXPECT(has_metadata("all", "_shape", -1, TF_ATTR_SHAPE, 2) && has_metadata("all", "_shapes", 3, TF_ATTR_SHAPE, 1));
  EXPECT(has_metadata("all", "_tensors", 1, TF_ATTR_TENSOR, -1) && has_metadata("all", "_type", -1, TF_ATTR_TYPE, -1));
}

TEST(default_attrs_are_visible) {
  OK(import("attrs"));
  EXPECT(has_metadata("squeeze", "squeeze_dims", 0, TF_ATTR_INT, -1));
  EXPECT(has_metadata("x", "shape", -1, TF_ATTR_SHAPE, -1));
  TF_Operation* x = node("x");
  EXPECT(TF_OperationGetNumAttrs(x) == 2 && TF_OperationGetAttrNameLength(x, 1) == 5);
  char names[11] = "";
  for (int i = 0; i < 2; i++) OK(TF_OperationGetAttrName(x, i, names + 5 * i, status));
  EXPECT(strstr(names, "dtype") && strstr(names, "shape") && TF_OperationGetAttrNameLength(x, 2) == -1);
  GIVES(TF_OUT_OF_RANGE, TF_OperationGetAttrName(x, 2, names, status));
  TF_Buffer* node_def = TF_NewBuffer();
  OK(TF_OperationToNodeDef(node("squeeze"), node_def, status));
  EXPECT(contains(node_def, "squeeze_dims"));
}

TEST(numbers_are_read) {
  OK(import("attrs"));
  TF_Operation* all = node("all");
  int64_t ints[4] = {0};
  float floats[3];
  unsigned char bools[3];
  TF_DataType types[3];
  OK(TF_OperationGetAttrInt(all, "_int", ints, status));
  OK(TF_OperationGetAttrIntList(all, "_ints", ints + 1, 2, status));
  EXPECT(ints[0] == 7 && ints[2] == 2 && ints[3] == 0);
  OK(TF_OperationGetAttrFloat(all, "_float", floats, status));
  OK(TF_OperationGetAttrFloatList(all, "_floats", floats + 1, 2, status));
  EXPECT(floats[0] == 0.5 && floats[2] == 2.5);
  OK(TF_OperationGetAttrBool(all, "_bool", bools, status));
  OK(TF_OperationGetAttrBoolList(all, "_bools", bools + 1, 2, status));
  EXPECT(bools[0] && !bools[1] && bools[2]);
  OK(TF_OperationGetAttrType(all, "_type", types, status));
  OK(TF_OperationGetAttrTypeList(all, "_types", types + 1, 2, status));
  EXPECT(types[0] == TF_INT64 && types[2] == TF_HALF);

  GIVES(TF_NOT_FOUND, TF_OperationGetAttrInt(all, "absent", ints, status));
  INVALID(TF_OperationGetAttrInt(all, "_float", ints, status));
  INVALID(TF_OperationGetAttrIntList(all, "_int", ints, 4, status));
  INVALID(TF_OperationGetAttrValueProto(all, "absent", TF_NewBuffer(), status));
  INVALID(TF_OperationGetAttrMetadata(all, "absent", status));
}

TEST(strings_shapes_and_tensors_are_read) {
  OK(import("attrs"));
  TF_Operation* all = node("all");
  char text[8] = "";
  void* strings[3];
  size_t lengths[3];
  OK(TF_OperationGetAttrString(all, "_string", text, 4, status));
  EXPECT_TEXT(text, "hell");
  INVALID(TF_OperationGetAttrString(all, "absent", text, 4, status));
  INVALID(TF_OperationGetAttrStringList(all, "_strings", strings, lengths, 3, text, 4, status));
  OK(TF_OperationGetAttrStringList(all, "_strings", strings, lengths, 3, text, 5, status));
  EXPECT(strcmp(text, "abcde") == 0 && strings[2] == text + 2 && lengths[1] == 0 && lengths[2] == 3);

  int64_t dims[2], *shapes[3];
  int ranks[3];
  OK(TF_OperationGetAttrShape(all, "_shape", dims, 2, status));
  EXPECT(dims[0] == 2 && dims[1] == -1);
  INVALID(TF_OperationGetAttrShapeList(all, "_shapes", shapes, ranks, 3, dims, 0, status));
  OK(TF_OperationGetAttrShapeList(all, "_shapes", shapes, ranks, 3, dims, 1, status));
  EXPECT(shapes[0][0] == 5 && ranks[0] == 1 && ranks[1] == -1 && ranks[2] == 0);

  TF_Buffer *shape = TF_NewBuffer(), *value = TF_NewBuffer(), *buffers[3];
  OK(TF_OperationGetAttrTensorShapeProto(all, "_shape", shape, status));
  OK(TF_OperationGetAttrTensorShapeProtoList(all, "_shapes", buffers, 3, status));
  OK(TF_OperationGetAttrValueProto(all, "_string", value, status));
  EXPECT(contains(shape, "\x08\x02") && contains(buffers[0], "\x08\x05") && contains(value, "hello"));

  TF_Tensor* tensors[2];
  OK(TF_OperationGetAttrTensor(all, "_tensor", tensors, status));
  OK(TF_OperationGetAttrTensorList(all, "_tensors", tensors + 1, 1, status));
  EXPECT(first(tensors[0]) == 3 && first(tensors[1]) == 4);
}

TENRILL_TEST(bad_indices_and_nulls_are_survived) {
  OK(import("negate"));
  GIVES(TF_OUT_OF_RANGE, TF_GraphGetTensorNumDims(graph, output("x", 1), status));
  GIVES(TF_OUT_OF_RANGE, TF_GraphGetTensorNumDims(graph, output("x", -1), status));
  INVALID(TF_GraphGetTensorNumDims(graph, output("absent", 0), status));
  INVALID(TF_GraphToGraphDef(NULL, TF_NewBuffer(), status));
  INVALID(TF_GraphToGraphDef(graph, NULL, status));
  INVALID(TF_OperationGetAttrType(NULL, "T", &(TF_DataType){0}, status));
  INVALID(TF_OperationGetAttrType(node("y"), "T", NULL, status));
  EXPECT(TF_OperationOutputType(output("x", 7)) == 0 && !TF_OperationInput((TF_Input){node("y"), 1}).oper);
  EXPECT(!*TF_OperationName(NULL) && TF_OperationNumOutputs(NULL) == 0 && !TF_GraphOperationByName(NULL, "x"));
  EXPECT(!TF_GraphOperationByName(graph, NULL) && TF_GraphGetTensorNumDims(graph, output("x", 1), NULL) == -1);
}
