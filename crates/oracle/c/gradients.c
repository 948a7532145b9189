/* TF_AddGradients and SymbolicGradient. */
#include "building.h"
#include "tenrill/autodiff.h"

#define NEAR(actual, expected) EXPECT(((actual) - (expected)) * ((actual) - (expected)) < 1e-8)

static TF_Output dy;

static void differentiate(const char* prefix, const char* y, const char* x) {
  TF_AddGradientsWithPrefix(graph, prefix, (TF_Output[]){named(y)}, 1, (TF_Output[]){named(x)}, 1, NULL, status, &dy);
}

static bool is_under(const char* scope) { return strncmp(TF_OperationName(dy.oper), scope, strlen(scope)) == 0; }

/* Runs with `fed` as the node "x". */
static TF_Tensor* fetch(TF_Session* session, TF_Tensor* fed, TF_Output fetched) {
  TF_Tensor* result;
  OK(TF_SessionRun(session, NULL, (TF_Output[]){named("x")}, &fed, 1, &fetched, &result, 1, NULL, 0, NULL, status));
  return result;
}

static float at(float x) { return first(fetch(open_session(NULL), scalar(x), dy)); }

static TF_Tensor* numbers(TF_DataType dtype, const void* values, const int64_t* dims, int rank) {
  size_t bytes = 4;
  for (int i = 0; i < rank; i++) bytes *= dims[i];
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims, rank, bytes);
  memcpy(TF_TensorData(tensor), values, bytes);
  return tensor;
}

static void integer(const char* name, int32_t value) { tensor_constant(name, numbers(TF_INT32, &value, NULL, 0)); }

static void add_n(const char* name, const char* a, const char* b) {
  TF_OperationDescription* description = describe("AddN", name, NULL, NULL);
  TF_AddInputList(description, (TF_Output[]){named(a), named(b)}, 2);
  OK(finish(description));
}

/* A function of `x` and, if `op` takes two inputs, `dy`. */
static TF_Function* function_of(const char* name, const char* op, int inputs) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output parameters[] = {placeholder("x"), inputs > 1 ? placeholder("dy") : named("x")};
  TF_Output result = add(op, "y", "x", inputs > 1 ? "dy" : NULL);
  TF_Function* function;
  OK(function = TF_GraphToFunction(graph, name, false, -1, NULL, inputs, parameters, 1, &result, NULL, NULL, NULL, status));
  TF_DeleteGraph(graph), graph = outer;
  return function;
}

TEST(each_call_has_a_scope_of_its_own) {
  placeholder("x"), add("Square", "y", "x", NULL), add("Neg", "taken/z", "x", NULL);
  OK(differentiate(NULL, "y", "x"));
  EXPECT(is_under("gradients/") && at(3) == 6);
  OK(differentiate(NULL, "y", "x"));
  EXPECT(is_under("gradients_1/"));
  OK(differentiate("take", "y", "x"));
  EXPECT(is_under("take/"));
  INVALID(differentiate("y", "y", "x"));
  INVALID(differentiate("taken", "y", "x"));
  INVALID(differentiate("gradients", "y", "x"));
}

TEST(seeds_are_ones_or_given_and_terms_are_summed) {
  placeholder("x"), add("Square", "y", "x", NULL), add("Neg", "z", "x", NULL);
  OK(differentiate(NULL, "x", "x"));
  EXPECT_TEXT(TF_OperationOpType(dy.oper), "OnesLike");
  TF_Output ys[] = {named("y"), named("z")}, seeds[] = {constant("ten", 10), constant("two", 2)}, x = named("x");
  OK(TF_AddGradients(graph, ys, 2, &x, 1, seeds, status, &dy));
  EXPECT_TEXT(TF_OperationOpType(dy.oper), "AddN");
  EXPECT(at(3) == 58);
}

TEST(an_unconnected_source_is_an_error_and_a_stopped_one_is_null) {
  placeholder("x"), placeholder("apart"), add("StopGradient", "stopped", "x", NULL), add("Floor", "floor", "x", NULL);
  INVALID(differentiate(NULL, "floor", "apart"));
  OK(differentiate(NULL, "stopped", "x"));
  EXPECT(!dy.oper);
  OK(differentiate(NULL, "floor", "x"));
  EXPECT(!dy.oper);
}

static void add_op_without_gradient(void) {
  TF_OperationDescription* description = describe("Bitcast", "bits", "x", NULL);
  TF_SetAttrType(description, "type", TF_FLOAT);
  finish(description), add("Square", "y", "bits", NULL);
}

TEST(an_op_without_a_gradient_is_not_found) {
  placeholder("x"), add_op_without_gradient();
  GIVES(TF_NOT_FOUND, differentiate(NULL, "y", "x"));
  EXPECT(strstr(TF_Message(status), "Bitcast"));
  integer("axis", 0), add("ArgMax", "largest", "x", "axis");
  GIVES(TF_NOT_FOUND, differentiate(NULL, "largest", "x"));
  add("StopGradient", "stopped", "largest", NULL);
  OK(differentiate(NULL, "stopped", "x"));
  EXPECT(!dy.oper);
}

TENRILL_TEST(a_failure_adds_nothing) {
  TF_Output x = placeholder("x"), y = (add_op_without_gradient(), named("y")), none = {NULL, 0};
  GIVES(TF_NOT_FOUND, differentiate(NULL, "y", "x"));
  INVALID(differentiate("no spaces", "x", "x"));
  INVALID(TF_AddGradients(NULL, &y, 1, &x, 1, NULL, status, &dy));
  INVALID(TF_AddGradients(graph, &none, 1, &x, 1, NULL, status, &dy));
  INVALID(TF_AddGradients(graph, &x, -1, &x, 1, NULL, status, &dy));
  INVALID(TF_AddGradients(graph, &x, 1, &x, 1, NULL, status, NULL));
  GIVES(TF_OUT_OF_RANGE, differentiate(NULL, "x:1", "x"));
  EXPECT_TEXT(outline(), "x bits(x) y(bits)");
  integer("count", 1);
  INVALID(TF_AddGradients(graph, &x, 1, &x, 1, (TF_Output[]){named("count")}, status, &dy));
}

/* Applies `op` to the variable and `step` while it is under 10. */
static void add_loop(const char* op, TF_Tensor* limit, TF_Tensor* step) {
  static TF_Output start, end;
  start = named("x");
  TF_Graph* outer = graph;
  TF_WhileParams loop = TF_NewWhile(graph, &start, 1, status);
  graph = loop.cond_graph;
  tensor_constant("limit", limit);
  loop.cond_output = add("Less", "less", TF_OperationName(loop.cond_inputs[0].oper), "limit");
  graph = loop.body_graph;
  const char* variable = TF_OperationName(loop.body_inputs[0].oper);
  const char* other = step ? (tensor_constant("step", step), "step") : variable;
  if (strcmp(op, "AddN")) add(op, "next", variable, other);
  else add_n("next", variable, other);
  loop.body_outputs[0] = named("next"), loop.name = "L", graph = outer;
  OK(TF_FinishWhile(&loop, status, &end));
}

TEST(a_loop_of_integers_has_a_gradient) {
  typed_placeholder("x", TF_INT32, NULL, -1);
  add_loop("AddN", numbers(TF_INT32, &(int32_t){10}, NULL, 0), numbers(TF_INT32, &(int32_t){1}, NULL, 0));
  OK(differentiate(NULL, "L/Exit", "x"));
  EXPECT(*(int32_t*)TF_TensorData(fetch(open_session(NULL), numbers(TF_INT32, &(int32_t){0}, NULL, 0), dy)) == 1);
}

TENRILL_TEST(a_loop_keeps_the_values_of_each_turn) {
  placeholder("x"), add_loop("Mul", scalar(10), NULL);
  OK(differentiate(NULL, "L/Exit", "x"));
  EXPECT(at(2) == 4 * 8 && at(4) == 8 && at(11) == 1);
  OK(TF_AddGradients(graph, (TF_Output[]){dy}, 1, (TF_Output[]){named("x")}, 1, NULL, status, &dy));
  EXPECT(at(2) == 12 * 4);
  GIVES(TF_UNIMPLEMENTED, differentiate(NULL, "L/body/next", "x"));
  GIVES(TF_UNIMPLEMENTED, differentiate(NULL, "L/Exit", "L/body/next"));
}

static void add_symbolic_gradient(const char* of) {
  TF_OperationDescription* description = describe("SymbolicGradient", of, NULL, NULL);
  TF_AddInputList(description, (TF_Output[]){named("x"), named("ten")}, 2);
  TF_SetAttrTypeList(description, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  TF_SetAttrFuncName(description, "f", of, strlen(of));
  OK(dy = finish(description));
}

TEST(a_symbolic_gradient_is_derived_or_declared) {
  placeholder("x"), constant("ten", 10);
  OK(TF_GraphCopyFunction(graph, function_of("Derived", "Square", 1), NULL, status));
  OK(TF_GraphCopyFunction(graph, function_of("Declared", "Square", 1), function_of("Rule", "Sub", 2), status));
  add_symbolic_gradient("Derived");
  EXPECT(at(3) == 60);
  add_symbolic_gradient("Declared");
  EXPECT(at(3) == -7);
}

TENRILL_TEST(calls_and_symbolic_gradients_have_gradients) {
  placeholder("x"), constant("ten", 10);
  OK(TF_GraphCopyFunction(graph, function_of("Derived", "Square", 1), NULL, status));
  OK(TF_GraphCopyFunction(graph, function_of("Declared", "Square", 1), function_of("Rule", "Sub", 2), status));
  add("Derived", "first", "x", NULL), add("Declared", "second", "first", NULL), add_symbolic_gradient("Derived");
  OK(differentiate(NULL, "second", "x"));
  EXPECT(at(3) == (9 - 1) * 6);
  OK(differentiate(NULL, "Derived", "x"));
  EXPECT(at(3) == 20);
}

TENRILL_TEST(a_rule_can_be_registered) {
  placeholder("x"), add_op_without_gradient(), add("Floor", "floor", "x", NULL);
  TF_Function* rule = function_of("Rule", "Sub", 2);
  OK(Tenrill_RegisterGradient("Bitcast", rule, status));
  GIVES(TF_ALREADY_EXISTS, Tenrill_RegisterGradient("Bitcast", rule, status));
  GIVES(TF_ALREADY_EXISTS, Tenrill_RegisterGradient("Square", rule, status));
  TF_DeleteFunction(rule);
  OK(differentiate(NULL, "y", "x"));
  EXPECT(at(3) == 3 - 6);
  OK(Tenrill_RegisterGradient("Floor", NULL, status));
  INVALID(differentiate(NULL, "floor", "x"));
}

/* Whether `y` has this gradient at these values of a vector `x`. */
static bool has_gradient(const char* y, const float* x, const float* expected, int len) {
  OK(differentiate(NULL, y, "x"));
  const float* found = TF_TensorData(fetch(open_session(NULL), numbers(TF_FLOAT, x, DIMS(len)), dy));
  for (int i = 0; i < len; i++) NEAR(found[i], expected[i]);
  return true;
}

TENRILL_TEST(ops_that_tensorflow_s_library_cannot_differentiate) {
  placeholder("x"), integer("zero", 0), integer("two", 2);
  const float x[] = {0, 2, 3};
  add("Cumprod", "running", "x", "zero"), add("Prod", "product", "x", "zero"), add("TopKV2", "top", "x", "two");
  EXPECT(has_gradient("running", x, (float[]){9, 0, 0}, 3) && has_gradient("product", x, (float[]){2, 0}, 2));
  EXPECT(has_gradient("top", x, (float[]){0, 1, 1}, 3));

  TF_OperationDescription* concat = describe("Concat", "joined", "zero", NULL);
  TF_AddInputList(concat, (TF_Output[]){named("x"), named("x")}, 2);
  finish(concat), add("ExpandDims", "logits", "x", "zero"), add("ExpandDims", "labels", "zero", "zero");
  add("SparseSoftmaxCrossEntropyWithLogits", "loss", "logits", "labels");
  EXPECT(has_gradient("joined", x, (float[]){2, 2, 2}, 3));
  EXPECT(has_gradient("loss", (float[]){1, 1}, (float[]){-0.5, 0.5}, 2));
}

TENRILL_TEST(a_loaded_model_s_call_has_a_gradient) {
  TF_Session* session = load_digits(NULL);
  const char *images = "serving_default_images", *confidence = "StatefulPartitionedCall";
  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, DIMS(1, 12, 12, 1), 144 * sizeof(float));
  float* pixels = TF_TensorData(image);
  for (int i = 0; i < 144; i++) pixels[i] = i * i % 149 / 149.0f;
  const float before = first(run(session, images, image, confidence));

  OK(differentiate(NULL, confidence, images));
  const float* slopes = TF_TensorData(run(session, images, image, TF_OperationName(dy.oper)));
  float predicted = 0;
  for (int i = 0; i < 144; i++) pixels[i] += slopes[i] > 0 ? 1e-4f : -1e-4f, predicted += 1e-4f * (slopes[i] > 0 ? slopes[i] : -slopes[i]);
  const float ratio = (first(run(session, images, image, confidence)) - before) / predicted;
  EXPECT(ratio > 0.95f && ratio < 1.05f);
}
