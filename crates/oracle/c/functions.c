#include "building.h"

#define PORTS(...) sizeof((TF_Output[]){__VA_ARGS__}) / sizeof(TF_Output), (TF_Output[]){__VA_ARGS__}
#define NODES(...) sizeof((const void*[]){__VA_ARGS__}) / sizeof(void*), (const TF_Operation*[]){__VA_ARGS__}
#define NONE 0, NULL
#define ALL -1, NULL
/* The body, the inputs, the outputs, and the outputs' names. */
#define FUNCTION(name, ...) TF_GraphToFunction(graph, name, false, __VA_ARGS__, NULL, NULL, status)

static TF_Buffer* definition(TF_Function* function) {
  TF_Buffer* encoded = TF_NewBuffer();
  OK(TF_FunctionToFunctionDef(function, encoded, status));
  return encoded;
}

/* Whether the definition has this string, whole. */
static bool says(TF_Function* function, const char* text) {
  char field[64];
  return holds(definition(function), field, sprintf(field, "%c%s", (char)strlen(text), text));
}

static void begin_anew(void) { TF_DeleteGraph(graph), graph = TF_NewGraph(); }

/* A function of one op. The graph is left empty. */
static TF_Function* unary(const char* name, const char* op) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  placeholder("x"), add(op, "y", "x", NULL);
  TF_Function* function = FUNCTION(name, ALL, PORTS(named("x")), PORTS(named("y")), NULL);
  TF_DeleteGraph(graph), graph = outer;
  return function;
}

/* Calls the function, which is then deleted, on `x` in a new graph. */
static void call(TF_Function* function) {
  begin_anew();
  OK(TF_GraphCopyFunction(graph, function, NULL, status));
  placeholder("x");
  OK(add(TF_FunctionName(function), "call", "x", NULL));
  TF_DeleteFunction(function);
}

TEST(names_go_to_outputs_then_inputs_then_nodes) {
  placeholder("1My/In"), placeholder("sum"), placeholder("123");
  add("AddV2", "Sum", "1My/In", "sum"), add("Mul", "my_in", "Sum", "123");
  TF_Function* f = FUNCTION("F", ALL, PORTS(named("1My/In"), named("sum"), named("123")),
                            PORTS(named("Sum"), named("Sum"), named("my_in")), NULL);
  const char* texts[] = {"sum", "sum_0", "my_in", "my_in_0", "sum_1", "unknown", "Sum:z:0", "my_in_1:z:0"};
  for (int i = 0; i < 8; i++) EXPECT(says(f, texts[i]));
  EXPECT(HOLDS(definition(f), "\x1a\x07my_in_0\x1a\x05sum_1") && !says(f, "sum_2"));
  TF_DeleteFunction(f);
}

TEST(a_function_returns_its_input_or_a_tensor_twice) {
  placeholder("x"), add("Neg", "y", "x", NULL);
  const char *repeated[] = {"a", "b", "a"}, *names[] = {"Odd Name", "b", "c"};
  INVALID(FUNCTION("F", ALL, PORTS(named("x")), PORTS(named("y"), named("x"), named("y")), repeated));
  TF_Function* f = FUNCTION("F", ALL, PORTS(named("x")), PORTS(named("y")), names);
  EXPECT(says(f, "Odd Name"));
  TF_DeleteFunction(f);
  call(FUNCTION("F", ALL, PORTS(named("x")), PORTS(named("y"), named("x"), named("y")), NULL));
  add("Identity", "same", "call:1", NULL), add("Mul", "square", "call", "call:2");
  EXPECT(compute_anew("same", 3) == 3 && compute_anew("square", 3) == 9);
}

TEST(a_body_may_be_part_of_a_graph_and_read_lists) {
  placeholder("outer"), add("Neg", "cut", "outer", NULL);
  TF_OperationDescription* description = describe("IdentityN", "many", NULL, NULL);
  TF_AddInputList(description, (TF_Output[]){named("cut"), named("cut")}, 2);
  finish(description), add("Mul", "y", "many", "many:1");
  INVALID(FUNCTION("F", ALL, PORTS(named("many")), PORTS(named("y")), NULL));
  TF_Function* whole = FUNCTION("F", ALL, PORTS(named("cut")), PORTS(named("cut")), NULL);
  EXPECT(says(whole, "Placeholder") && says(whole, "Mul"));
  TF_DeleteFunction(whole);
  TF_Function* f = FUNCTION("F", NODES(node("many"), node("y")), PORTS(named("cut")), PORTS(named("y")), NULL);
  EXPECT(says(f, "many:output:1") && !says(f, "Neg"));
  call(f);
  EXPECT(compute_anew("call", 3) == 9);
}

TEST(a_wrong_function_is_refused) {
  OK(import("arithmetic"));
  const TF_Output x = named("x"), product = named("product");
  INVALID(FUNCTION("F", NONE, PORTS(x, x), NONE, NULL));
  INVALID(FUNCTION("F", NONE, PORTS(named("absent")), NONE, NULL));
  INVALID(FUNCTION("F", NONE, NONE, PORTS(named("absent")), NULL));
  INVALID(FUNCTION("F", NODES(product.oper), PORTS(x), PORTS(product), NULL));
  INVALID(FUNCTION("F", NONE, PORTS(x), PORTS(product), NULL));
  INVALID(FUNCTION("F", NONE, PORTS(named("variable")), NONE, NULL));
  INVALID(FUNCTION("F", NODES(node("variable")), NONE, PORTS(named("variable")), NULL));
  INVALID(FUNCTION("F", NODES(node("two"), node("sum")), NONE, PORTS(named("sum")), NULL));
  GIVES(TF_OUT_OF_RANGE, FUNCTION("F", NONE, PORTS(named("x:1")), NONE, NULL));
  GIVES(TF_OUT_OF_RANGE, FUNCTION("F", NONE, NONE, PORTS(named("x:1")), NULL));
  INVALID(TF_FunctionImportFunctionDef("\xff", 1, status));
}

TEST(control_edges_and_outputs_are_kept) {
  OK(import("state"));
  TF_OperationDescription* description = describe("Neg", "y", "x", NULL);
  TF_AddControlInput(description, node("x")), TF_AddControlInput(description, node("handle"));
  finish(description);
  const char* name = "must_run";
  TF_Function* f;
  OK(f = TF_GraphToFunctionWithControlOutputs(graph, "F", false, NODES(node("handle"), node("assign"), node("y")),
                                              PORTS(named("x")), PORTS(named("y")), NULL, NODES(node("assign")), &name,
                                              NULL, "Described.", status));
  EXPECT(HOLDS(definition(f), "\x1a\x07^handle\x1a\x02^x") && says(f, "Described."));
  EXPECT(HOLDS(definition(f), "\x0a\x08must_run\x12\x06" "assign"));
  const char* is_stateful = "\x88\x01\x01";
  EXPECT(holds(definition(f), is_stateful, 3));
  TF_DeleteFunction(f);
  INVALID(TF_GraphToFunctionWithControlOutputs(graph, "F", false, NONE, NONE, NONE, NULL, NODES(node("assign")), NULL,
                                               NULL, NULL, status));
}

TEST(the_hash_in_a_name_follows_the_definition) {
  placeholder("x"), add("Neg", "y", "x", NULL);
  TF_Function* f[3];
  for (int i = 0; i < 3; i++) {
    f[i] = TF_GraphToFunction(graph, "F", true, ALL, PORTS(named("x")), PORTS(named(i < 2 ? "y" : "x")), NULL, NULL,
                              NULL, status);
    EXPECT(strlen(TF_FunctionName(f[i])) == 13 && strncmp(TF_FunctionName(f[i]), "F_", 2) == 0);
  }
  EXPECT_TEXT(TF_FunctionName(f[0]), TF_FunctionName(f[1]));
  EXPECT(strcmp(TF_FunctionName(f[0]), TF_FunctionName(f[2])) != 0);
  for (int i = 0; i < 3; i++) TF_DeleteFunction(f[i]);
}

TEST(a_placeholder_attr_becomes_the_functions) {
  TF_OperationDescription* description = describe("Placeholder", "x", NULL, NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT), TF_SetAttrInt(description, "_note", 1);
  finish(description);
  description = describe("LeakyRelu", "y", "x", NULL);
  TF_SetAttrPlaceholder(description, "alpha", "slope");
  OK(finish(description));
  TF_Function* f = FUNCTION("F", ALL, PORTS(named("x")), PORTS(named("y")), NULL);
  EXPECT(HOLDS(definition(f), "\x0a\x05slope\x12\x05" "float") && says(f, "_note") && says(f, "_output_shapes"));
  begin_anew();
  OK(TF_GraphCopyFunction(graph, f, NULL, status));
  TF_DeleteFunction(f);
  placeholder("x");
  description = describe("F", "call", "x", NULL);
  TF_SetAttrFloat(description, "slope", 0.25);
  OK(finish(description));
  EXPECT(compute_anew("call", -8) == -2);
}

TEST(a_graph_has_one_body_and_one_gradient_for_a_name) {
  TF_Function *f = unary("F", "Neg"), *other = unary("F", "Square"), *g = unary("G", "Neg"), *h = unary("H", "Neg");
  TF_Function *primitive = unary("Neg", "Neg"), *listed[3];
  OK(TF_GraphCopyFunction(graph, f, NULL, status));
  OK(TF_GraphCopyFunction(graph, f, NULL, status));
  EXPECT(TF_GraphNumFunctions(graph) == 1);
  OK(TF_GraphCopyFunction(graph, f, g, status));
  OK(TF_GraphCopyFunction(graph, f, g, status));
  OK(TF_GraphCopyFunction(graph, f, NULL, status));
  INVALID(TF_GraphCopyFunction(graph, other, NULL, status));
  INVALID(TF_GraphCopyFunction(graph, primitive, NULL, status));
  INVALID(TF_GraphCopyFunction(graph, NULL, NULL, status));
  EXPECT(TF_GraphNumFunctions(graph) == 2 && TF_GraphGetFunctions(graph, listed, 1, status) == 1);
  EXPECT(TF_GraphGetFunctions(graph, listed + 1, 2, status) == 2 && says(listed[2], "Neg"));
  TF_Buffer* graph_def = TF_NewBuffer();
  OK(TF_GraphToGraphDef(graph, graph_def, status));
  EXPECT(HOLDS(graph_def, "\x0a\x01\x46\x12\x01\x47"));
  INVALID(TF_GraphCopyFunction(graph, f, h, status));

  OK(TF_GraphRemoveFunction(graph, "F", status));
  INVALID(TF_GraphRemoveFunction(graph, "F", status));
  INVALID(add("F", "call", NULL, NULL));
  TF_Function* all[] = {f, g, h, primitive, listed[0], listed[1], listed[2], other};
  for (int i = 0; i < 8; i++) TF_DeleteFunction(all[i]);
}

TENRILL_TEST(a_session_that_has_run_keeps_a_removed_function) {
  call(unary("F", "Neg"));
  add("Identity", "later", "call", NULL), add("Identity", "last", "call", NULL);
  TF_Session* session = open_session(NULL);
  EXPECT(compute(session, "call", 3) == -3);
  OK(TF_GraphRemoveFunction(graph, "F", status));
  EXPECT(compute(session, "later", 3) == -3);
  TF_Function* replacement = unary("F", "Square");
  OK(TF_GraphCopyFunction(graph, replacement, NULL, status));
  INVALID(compute(session, "last", 3));
  EXPECT(compute_anew("last", 3) == 9);
  TF_DeleteFunction(replacement), TF_DeleteSession(session, status);
}

TEST(a_function_keeps_its_attrs_through_bytes) {
  TF_Function* f = unary("F", "Square");
  OK(TF_FunctionSetAttrValueProto(f, "note", "\x18\x01", 2, status));
  OK(TF_FunctionSetAttrValueProto(f, "note", "\x18\x07", 2, status));
  INVALID(TF_FunctionSetAttrValueProto(f, "note", "\xff", 1, status));
  TF_Buffer *encoded = definition(f), *value = TF_NewBuffer();
  TF_DeleteFunction(f);
  OK(f = TF_FunctionImportFunctionDef(encoded->data, encoded->length, status));
  TF_DeleteBuffer(encoded);
  INVALID(TF_FunctionGetAttrValueProto(f, "absent", value, status));
  OK(TF_FunctionGetAttrValueProto(f, "note", value, status));
  EXPECT(HOLDS(value, "\x18\x07"));
  size_t length;
  char* text = TF_FunctionDebugString(f, &length);
  EXPECT(strlen(text) == length && strstr(text, "Square"));
  free(text);
  call(f);
  EXPECT(compute_anew("call", 3) == 9);
}
