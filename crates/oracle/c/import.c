#include <math.h>

#include "harness.h"

static TF_ImportGraphDefOptions* prefixed(const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  return options;
}

static bool node_def_contains(const char* name, const char* text) {
  TF_Buffer* node_def = TF_NewBuffer();
  OK(TF_OperationToNodeDef(node(name), node_def, status));
  return contains(node_def, text);
}

TEST(nodes_come_after_their_inputs) {
  OK(import("negate"));
  EXPECT_TEXT(outline(), "x y(x)");
}

TEST(a_loop_keeps_its_back_edge) {
  OK(import("endless"));
  EXPECT(TF_OperationInput((TF_Input){node("merge"), 1}).oper == node("next"));
}

TENRILL_TEST(copies_of_a_loop_run_side_by_side) {
  OK(import_with("endless", prefixed("p")));
  OK(import_with("endless", prefixed("q")));
  /* The loop goes on while its value equals itself. */
  TF_Tensor *values[] = {scalar(NAN), scalar(NAN)}, *results[2];
  const TF_Output feeds[] = {output("p/start", 0), output("q/start", 0)};
  const TF_Output fetches[] = {output("p/exit", 0), output("q/exit", 0)};
  OK(TF_SessionRun(open_session(NULL), NULL, feeds, values, 2, fetches, results, 2, NULL, 0, NULL, status));
  EXPECT(isnan(first(results[0])) && isnan(first(results[1])));
}

TEST(a_failed_import_adds_nothing) {
  OK(import("negate"));
  const char* names[] = {"negate",        "repeated_name", "cycle",     "control_first",  "missing_attr",
                         "reads_outside", "bad_index",     "bad_dtype", "bad_colocation", "too_new"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) INVALID(import(names[i]));
  INVALID(TF_GraphImportGraphDef(graph, TF_NewBufferFromString("\xff", 1), prefixed(""), status));
  INVALID(import_with("negate", prefixed("not valid")));
  EXPECT_TEXT(outline(), "x y(x)");
}

TEST(colocation_need_not_be_checked) {
  TF_ImportGraphDefOptions* options = prefixed("");
  TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, false);
  OK(import_with("bad_colocation", options));
}

TEST(a_prefix_gets_one_slash) {
  OK(import_with("negate", prefixed("p")));
  OK(import_with("wait", prefixed("q/")));
  EXPECT_TEXT(outline(), "p/x p/y(p/x) q/a q/b(q/a) q/c(q/b,^q/a)");
  EXPECT(node_def_contains("p/y", "loc:@p/x"));
}

TEST(a_prefix_used_twice_makes_a_graph_that_cannot_run) {
  OK(import_with("negate", prefixed("p")));
  OK(import_with("negate", prefixed("p")));
  INVALID(run(open_session(NULL), "p/x", scalar(1), "p/y"));
}

TEST(names_are_uniquified) {
  const char* prefixes[] = {"", "", "", "p", "p"};
  for (int i = 0; i < 5; i++) {
    TF_ImportGraphDefOptions* options = prefixed(prefixes[i]);
    TF_ImportGraphDefOptionsSetUniquifyNames(options, true);
    OK(import_with("negate", options));
  }
  EXPECT_TEXT(outline(), "x y(x) x_1 y_1(x_1) x_2 y_2(x_2) p/x p/y(p/x) p/x_1 p/y_1(p/x_1)");
  EXPECT(node_def_contains("y_2", "loc:@x_2"));
}

TEST(prefixes_are_uniquified) {
  const char* prefixes[] = {"", "p", "p", "x"};
  for (int i = 0; i < 4; i++) {
    TF_ImportGraphDefOptions* options = prefixed(prefixes[i]);
    TF_ImportGraphDefOptionsSetUniquifyPrefix(options, true);
    OK(import_with("negate", options));
  }
  EXPECT_TEXT(outline(), "x y(x) p/x p/y(p/x) p_1/x p_1/y(p_1/x) x_1/x x_1/y(x_1/x)");
}

TEST(mappings_connect_to_the_graph) {
  OK(import("negate"));
  TF_ImportGraphDefOptions* options = prefixed("p");
  TF_ImportGraphDefOptionsAddInputMapping(options, "a", 0, output("y", 0));
  TF_ImportGraphDefOptionsAddInputMapping(options, "c", 0, output("y", 0));
  TF_ImportGraphDefOptionsAddInputMapping(options, "b", 3, output("y", 0));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "a", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "b", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "a");
  EXPECT(TF_ImportGraphDefOptionsNumReturnOutputs(options) == 2);
  EXPECT(TF_ImportGraphDefOptionsNumReturnOperations(options) == 1);
  TF_ImportGraphDefResults* results;
  OK(results = TF_GraphImportGraphDefWithResults(graph, message("wait"), options, status));
  EXPECT_TEXT(outline(), "x y(x) p/a p/b(y) p/c(p/b,^p/a)");

  int count, *indices;
  TF_Output* outputs;
  TF_Operation** nodes;
  const char** names;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  EXPECT(count == 2 && outputs[0].oper == node("y") && outputs[1].oper == node("p/b"));
  TF_ImportGraphDefResultsReturnOperations(results, &count, &nodes);
  EXPECT(count == 1 && nodes[0] == node("p/a"));
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  EXPECT(count == 1 && strcmp(names[0], "b") == 0 && indices[0] == 3);
  TF_DeleteImportGraphDefResults(results);
}

TEST(a_mapping_may_stand_for_an_absent_node_of_the_right_dtype) {
  OK(import("arithmetic"));
  TF_ImportGraphDefOptions* options = prefixed("");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, output("no", 0));
  INVALID(import_with("reads_outside", options));
  options = prefixed("");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, output("two", 0));
  OK(import_with("reads_outside", options));
  EXPECT(first(run(open_session(NULL), NULL, NULL, "b")) == -2);
}

TEST(what_is_returned_must_exist) {
  TF_Output result;
  for (int i = 0; i < 4; i++) {
    TF_ImportGraphDefOptions* options = prefixed("");
    TF_ImportGraphDefOptionsAddReturnOutput(options, i == 0 ? "absent" : "y", i == 1);
    TF_ImportGraphDefOptionsAddReturnOperation(options, i == 2 ? "absent" : "y");
    INVALID(TF_GraphImportGraphDefWithReturnOutputs(graph, message("negate"), options, &result, i < 3, status));
  }
  TF_ImportGraphDefOptions* options = prefixed("");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  OK(TF_GraphImportGraphDefWithReturnOutputs(graph, message("negate"), options, &result, 1, status));
  EXPECT(result.oper == node("y"));
}

TEST(control_dependencies_go_to_nodes_that_do_not_inherit_them) {
  OK(import("negate"));
  TF_ImportGraphDefOptions* options = prefixed("");
  TF_ImportGraphDefOptionsAddInputMapping(options, "a", 0, output("y", 0));
  TF_ImportGraphDefOptionsRemapControlDependency(options, "a", node("y"));
  TF_ImportGraphDefOptionsAddControlDependency(options, node("x"));
  OK(import_with("wait", options));
  EXPECT_TEXT(outline(), "x y(x) a(^x) b(y,^x) c(b,^y)");
}

TEST(the_default_device_fills_only_gaps) {
  TF_ImportGraphDefOptions* options = prefixed("");
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:1");
  OK(import_with("negate", options));
  EXPECT_TEXT(TF_OperationDevice(node("x")), "/device:CPU:1");
  EXPECT_TEXT(TF_OperationDevice(node("y")), "/cpu:0");
}

TEST(the_oldest_producer_is_kept) {
  TF_Buffer *before = TF_NewBuffer(), *after = TF_NewBuffer();
  OK(TF_GraphVersions(graph, before, status));
  EXPECT(contains(before, "\x08\xaa\x13"));
  OK(import("negate"));
  OK(TF_GraphVersions(graph, after, status));
  EXPECT(!contains(after, "\x08"));
}

TEST(an_exported_graph_imports_again) {
  OK(import("wait"));
  OK(import("shapes"));
  TF_Buffer* graph_def = TF_NewBuffer();
  OK(TF_GraphToGraphDef(graph, graph_def, status));
  EXPECT(!contains(graph_def, "_output_shapes"));
  char* before = strdup(outline());
  graph = TF_NewGraph();
  OK(TF_GraphImportGraphDef(graph, graph_def, prefixed(""), status));
  EXPECT_TEXT(outline(), before);
  EXPECT(first(run(open_session(NULL), "x", scalar(3), "called")) == -3);
}

TENRILL_TEST(flaws_fail_only_the_runs_that_reach_them) {
  OK(import("flawed"));
  TF_Session* session = open_session(NULL);
  EXPECT(first(run(session, "x", scalar(3), "y")) == -3);
  EXPECT(TF_NumDims(run(session, NULL, NULL, "wrong")) == 0);
  EXPECT(TF_GraphGetTensorNumDims(graph, output("wrong", 0), status) == 0);
  GIVES(TF_NOT_FOUND, run(session, "x", scalar(3), "after"));
  EXPECT(strstr(TF_Message(status), "NoSuchOp"));
  EXPECT(TF_OperationNumOutputs(node("odd")) == 2 && TF_OperationOutputType(output("odd", 1)) == 0);
}

TENRILL_TEST(options_must_name_nodes_of_the_graph) {
  OK(import("negate"));
  TF_ImportGraphDefOptions *foreign = prefixed("p"), *null = prefixed("p");
  TF_ImportGraphDefOptionsAddControlDependency(foreign, node("x"));
  TF_ImportGraphDefOptionsAddInputMapping(null, "x", 0, output("absent", 0));
  graph = TF_NewGraph();
  INVALID(import_with("negate", foreign));
  INVALID(import_with("negate", null));
  GIVES(TF_UNIMPLEMENTED, TF_GraphImportGraphDefWithResultsNoSerialization(graph, message("negate"), NULL, status));
}
