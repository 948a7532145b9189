#include "building.h"

static void read_from(const char* reader, const char* source) {
  TF_UpdateEdge(graph, named(source), (TF_Input){node(reader), 0}, status);
}

TEST(an_edge_moves_if_its_indices_and_shapes_allow) {
  typed_placeholder("a", TF_FLOAT, DIMS(2)), typed_placeholder("b", TF_INT32, DIMS(-1));
  typed_placeholder("c", TF_FLOAT, DIMS(3)), add("Neg", "y", "a", NULL);
  EXPECT(TF_OperationOutputNumConsumers(named("a")) == 1);
  GIVES(TF_OUT_OF_RANGE, read_from("y", "b:1"));
  GIVES(TF_OUT_OF_RANGE, TF_UpdateEdge(graph, named("b"), (TF_Input){node("y"), 1}, status));
  INVALID(read_from("y", "c"));
  OK(read_from("y", "b"));
  EXPECT_TEXT(outline(), "a b c y(b)");
  EXPECT(TF_OperationOutputNumConsumers(named("a")) == 0 && TF_OperationOutputNumConsumers(named("b")) == 1);
}

TEST(a_session_that_has_run_keeps_the_old_edge) {
  constant("one", 1), constant("two", 2), constant("three", 3), add("Neg", "y", "one", NULL);
  add("Square", "unfetched", "y", NULL);
  TF_Session *session = open_session(NULL), *idle = open_session(NULL);
  OK(read_from("y", "two"));
  EXPECT(compute(session, "y", 0) == -2);
  add("Neg", "seen", "one", NULL);
  EXPECT(compute(session, "y", 0) == -2);
  add("Neg", "unseen", "one", NULL);
  OK(read_from("y", "three"));
  OK(read_from("seen", "three"));
  OK(read_from("unseen", "three"));
  EXPECT(compute(session, "y", 0) == -2 && compute(session, "unfetched", 0) == 4);
  EXPECT(compute(session, "seen", 0) == -1 && compute(session, "unseen", 0) == -3);
  EXPECT(compute(idle, "unfetched", 0) == 9 && compute_anew("seen", 0) == -3);
  TF_DeleteSession(session, status), TF_DeleteSession(idle, status);
}

TEST(extending_a_session_fixes_its_nodes) {
  constant("one", 1), constant("two", 2), add("Neg", "y", "one", NULL);
  TF_Session* session = open_session(NULL);
  OK(TF_ExtendSession(session, status));
  OK(read_from("y", "two"));
  EXPECT(compute(session, "y", 0) == -1);
  TF_DeleteSession(session, status);
}

TEST(an_edit_that_breaks_a_node_fails_its_runs) {
  constant("one", 1), add("Size", "integer", "one", NULL), add("Neg", "y", "one", NULL), add("Neg", "z", "y", NULL);
  OK(read_from("y", "integer"));
  INVALID(compute_anew("z", 0));
  OK(read_from("y", "z"));
  INVALID(compute_anew("z", 0));
}

TENRILL_TEST(a_constant_follows_an_edit) {
  constant("one", 1), add("Neg", "y", "one", NULL), add("Neg", "z", "y", NULL);
  constant("two", 2), constant("three", 3), add("Neg", "later", "two", NULL);
  const char* edits[][2] = {{"y", "later"}, {"later", "three"}};
  TF_Tensor* value;
  for (int i = 0; i < 2; i++) {
    OK(read_from(edits[i][0], edits[i][1]));
    EXPECT(TF_TryEvaluateConstant(graph, named("z"), &value, status) && first(value) == -2 - i);
    TF_DeleteTensor(value);
  }
  OK(read_from("later", "z"));
  EXPECT(!TF_TryEvaluateConstant(graph, named("z"), &value, status));
}

TEST(attrs_devices_and_control_inputs_change) {
  constant("negative", -8), constant("other", 0), add("LeakyRelu", "y", "negative", NULL);
  TF_Buffer half = {"\x25\x00\x00\x00\x3f", 5, NULL}, corrupt = {"\xff", 1, NULL}, any = {"\x08\x02", 2, NULL};
  OK(TF_SetAttr(graph, node("y"), "alpha", &half, status));
  INVALID(TF_SetAttr(graph, node("y"), "alpha", &corrupt, status));
  EXPECT(compute_anew("y", 0) == -4);
  OK(TF_SetAttr(graph, node("y"), "_note", &half, status));
  OK(TF_ClearAttr(graph, node("y"), "_note", status));
  float note;
  GIVES(TF_NOT_FOUND, TF_OperationGetAttrFloat(node("y"), "_note", &note, status));

  TF_SetRequestedDevice(graph, node("y"), "/cpu:0");
  EXPECT_TEXT(TF_OperationDevice(node("y")), "/cpu:0");
  TF_AddOperationControlInput(graph, node("y"), node("other"));
  TF_AddOperationControlInput(graph, node("y"), node("other"));
  EXPECT_TEXT(outline(), "negative other y(negative,^other)");
  EXPECT(TF_OperationNumControlOutputs(node("other")) == 1);
  TF_RemoveAllControlInputs(graph, node("y"));
  EXPECT(TF_OperationNumControlOutputs(node("other")) == 0 && TF_OperationNumControlInputs(node("y")) == 0);

  TF_SetRequireShapeInferenceFns(graph, false);
  TF_SetFullType(graph, node("y"), &any);
  TF_Buffer* def = TF_NewBuffer();
  OK(TF_OperationToNodeDef(node("y"), def, status));
  EXPECT(HOLDS(def, "\x3a\x02\x08\x02"));
}

TEST(a_while_takes_one_more_input) {
  placeholder("a"), placeholder("b");
  TF_OperationDescription* description = describe("While", "loop", NULL, NULL);
  TF_AddInputList(description, (TF_Output[]){named("a")}, 1);
  TF_SetAttrFuncName(description, "cond", "c", 1), TF_SetAttrFuncName(description, "body", "b", 1);
  OK(finish(description));
  TF_Buffer two_floats = {"\x0a\x04\x32\x02\x01\x01", 6, NULL};
  OK(TF_SetAttr(graph, node("loop"), "T", &two_floats, status));
  OK(TF_AddWhileInputHack(graph, named("b"), node("loop"), status));
  EXPECT_TEXT(outline(), "a b loop(a,b)");
  GIVES(TF_INTERNAL, TF_AddWhileInputHack(graph, named("b"), node("a"), status));
}
