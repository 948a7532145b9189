#include "building.h"

static TF_Output exits[2];

/* Makes the condition "variable 0 < limit". */
static void set_limit(TF_WhileParams* loop, float limit) {
  TF_Graph* outer = graph;
  graph = loop->cond_graph;
  constant("limit", limit);
  loop->cond_output = add("Less", "less", TF_OperationName(loop->cond_inputs[0].oper), "limit");
  graph = outer;
}

/* Makes the body "variable 0 + step". */
static void set_step(TF_WhileParams* loop, float step) {
  TF_Graph* outer = graph;
  graph = loop->body_graph;
  constant("step", step);
  loop->body_outputs[0] = add("AddV2", "next", TF_OperationName(loop->body_inputs[0].oper), "step");
  graph = outer;
}

/* A loop that counts from `x` to 10, ready to finish. */
static TF_WhileParams counting(const char* name) {
  static TF_Output start;
  start = node("x") ? named("x") : placeholder("x");
  TF_WhileParams loop = TF_NewWhile(graph, &start, 1, status);
  set_limit(&loop, 10), set_step(&loop, 1);
  loop.name = name;
  return loop;
}

static bool has(const char* described) { return strstr(outline(), described) != NULL; }

TEST(a_loop_is_lowered_to_a_frame) {
  TF_WhileParams loop = counting("L");
  EXPECT(loop.ninputs == 1 && TF_OperationOutputType(loop.body_inputs[0]) == TF_FLOAT);
  OK(TF_FinishWhile(&loop, status, exits));
  EXPECT(has("x L/Enter(x) L/Merge(L/Enter,L/NextIteration) L/cond/limit(^L/Merge) L/cond/less(L/Merge,L/cond/limit)"));
  EXPECT(has("L/LoopCond(L/cond/less) L/Switch(L/Merge,L/LoopCond) L/body/step(^L/Switch)"));
  EXPECT(has("L/body/next(L/Switch:1,L/body/step) L/NextIteration(L/body/next) L/Exit(L/Switch)") && !has("input"));
  EXPECT(exits[0].oper == node("L/Exit") && TF_OperationOutputNumConsumers(named("L/NextIteration")) == 1);
  EXPECT(compute_anew("L/Exit", 0.5) == 10.5 && compute_anew("L/Exit", 12) == 12);
}

TEST(loops_nest_and_have_several_variables) {
  TF_Graph* outer = graph;
  TF_Output starts[] = {placeholder("x"), constant("zero", 0)};
  TF_WhileParams loop = TF_NewWhile(graph, starts, 2, status);
  set_limit(&loop, 3), set_step(&loop, 1);
  graph = loop.body_graph;
  TF_Output start = loop.body_inputs[0];
  TF_WhileParams inner = TF_NewWhile(graph, &start, 1, status);
  set_limit(&inner, 10), set_step(&inner, 4);
  inner.name = "inner";
  OK(TF_FinishWhile(&inner, status, exits));
  loop.body_outputs[1] = add("AddV2", "total", "inner/Exit", TF_OperationName(loop.body_inputs[1].oper));
  graph = outer, loop.name = "L";
  OK(TF_FinishWhile(&loop, status, exits));
  EXPECT(exits[1].oper == node("L/Exit_1") && compute_anew("L/Exit_1", 0) == 12 + 13 + 10);
}

TEST(a_variable_may_pass_through) {
  TF_Output starts[] = {placeholder("x"), constant("seven", 7)};
  TF_WhileParams loop = TF_NewWhile(graph, starts, 2, status);
  set_limit(&loop, 3), set_step(&loop, 1);
  loop.body_outputs[1] = loop.body_inputs[1], loop.name = "L";
  OK(TF_FinishWhile(&loop, status, exits));
  EXPECT(compute_anew("L/Exit_1", 0) == 7);
}

/* Finishes a counting loop after this change to it. */
#define REFUSED(name, change)                        \
  do {                                               \
    TF_WhileParams loop = counting(name);            \
    change;                                          \
    INVALID(TF_FinishWhile(&loop, status, exits));   \
  } while (0)

TEST(a_wrong_loop_is_refused) {
  INVALID(TF_NewWhile(graph, NULL, 0, status));
  REFUSED("A", loop.cond_output.oper = NULL);
  REFUSED("B", loop.body_outputs[0].oper = NULL);
  REFUSED(NULL, (void)0);
  REFUSED("C", loop.cond_output = loop.cond_inputs[0]);
  REFUSED("D", loop.cond_output.index = 100);
  REFUSED("E", loop.body_outputs[0].index = 100);
  REFUSED("F", loop.body_outputs[0] = named("x"));
  TF_WhileParams aborted = counting("L"), finished = counting("L");
  TF_AbortWhile(&aborted);
  OK(TF_FinishWhile(&finished, status, exits));
  REFUSED("L", (void)0);
}

TENRILL_TEST(a_refused_loop_leaves_nothing_behind) {
  REFUSED("L", loop.body_outputs[0].index = 100);
  EXPECT_TEXT(outline(), "x");
  TF_WhileParams loop = counting("L");
  OK(TF_FinishWhile(&loop, status, exits));
  EXPECT(compute_anew("L/Exit", 0) == 10);
}
