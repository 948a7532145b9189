#include "harness.h"

static TF_Session* open_on(const char* name) {
  OK(import(name));
  return open_session(NULL);
}

TEST(any_tensor_can_be_fed_in_any_shape) {
  TF_Session* session = open_on("arithmetic");
  EXPECT(first(run(session, "x", scalar(3), "product")) == 6);
  EXPECT(first(run(session, "two", scalar(5), "sum")) == 10);
  TF_Tensor* results[2];
  const TF_Output twice[] = {output("sum", 0), output("sum", 0)};
  OK(TF_SessionRun(session, NULL, NULL, NULL, 0, twice, results, 2, NULL, 0, NULL, status));
  EXPECT(first(results[0]) == 4 && first(results[1]) == 4);
}

TEST(bad_requests_are_refused) {
  TF_Session* session = open_on("arithmetic");
  INVALID(run(session, NULL, NULL, "product"));
  INVALID(run(session, "x", TF_AllocateTensor(TF_INT32, DIMS(2), 8), "product"));
  INVALID(run(session, "x", scalar(1), "x"));
  INVALID(run(session, NULL, NULL, "dead"));
  TF_Tensor *values[] = {scalar(1), scalar(2)}, *result;
  const TF_Output feeds[] = {output("x", 0), output("x", 0)}, fetch = output("product", 0), beyond = output("two", 1);
  INVALID(TF_SessionRun(session, NULL, feeds, values, 2, &fetch, &result, 1, NULL, 0, NULL, status));
  INVALID(TF_SessionRun(session, NULL, feeds, values, 1, NULL, NULL, 0, NULL, 0, NULL, status));
  result = values[0];
  GIVES(TF_OUT_OF_RANGE, TF_SessionRun(session, NULL, NULL, NULL, 0, &beyond, &result, 1, NULL, 0, NULL, status));
  EXPECT(!result);
  TF_Buffer* garbage = TF_NewBufferFromString("\xff", 1);
  INVALID(TF_SessionRun(session, garbage, feeds, values, 1, &fetch, &result, 1, NULL, 0, NULL, status));
  INVALID(TF_SessionRun(session, NULL, feeds, values, 1, &fetch, &result, 1, NULL, 0, garbage, status));
  EXPECT(first(run(session, "x", scalar(3), "product")) == 6);
}

TENRILL_TEST(nulls_and_strangers_are_refused) {
  TF_Session* session = open_on("arithmetic");
  INVALID(run(session, "absent", scalar(1), "product"));
  INVALID(run(session, "x", scalar(1), "absent"));
  INVALID(run(session, "x", NULL, "product"));
  INVALID(run(NULL, "x", scalar(1), "product"));
  const TF_Operation* target = node("absent");
  INVALID(TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status));
  INVALID(TF_SessionRun(session, NULL, NULL, NULL, 1, NULL, NULL, -1, NULL, 0, NULL, status));
  INVALID(run(session, "text", TF_AllocateTensor(TF_STRING, DIMS(2), 8), "echo"));
  INVALID(TF_NewSession(NULL, NULL, status));
  graph = TF_NewGraph();
  OK(import("arithmetic"));
  INVALID(run(session, NULL, NULL, "two"));
}

TEST(strings_of_every_kind_are_fed) {
  static const char LONG[] = "a string that is too long to lie in its slot";
  static struct { TF_TString slots[4]; char tail[8]; } memory = {.tail = "offset"};
  TF_Tensor* text = TF_NewTensor(TF_STRING, DIMS(4), &memory, sizeof memory, NULL, NULL);
  TF_TString_Copy(&memory.slots[0], "small", 5);
  TF_TString_Copy(&memory.slots[1], LONG, strlen(LONG));
  TF_TString_AssignView(&memory.slots[2], "view", 4);
  memory.slots[3].u.offset = (TF_TString_Offset){6 << 2 | TF_TSTR_OFFSET, sizeof(TF_TString), 0};
  const TF_TString* echoed = TF_TensorData(run(open_on("arithmetic"), "text", text, "echo"));
  const char* expected[] = {"small", LONG, "view", "offset"};
  for (int i = 0; i < 4; i++) {
    EXPECT(TF_TString_GetSize(&echoed[i]) == strlen(expected[i]));
    EXPECT(memcmp(TF_TString_GetDataPointer(&echoed[i]), expected[i], strlen(expected[i])) == 0);
  }
}

static void overwrite(TF_Tensor* tensor) { *(float*)TF_TensorData(tensor) = -99; }

TENRILL_TEST(a_program_may_write_to_its_tensors) {
  TF_Session* session = open_on("arithmetic");
  TF_Tensor* x = scalar(3);
  overwrite(run(session, NULL, NULL, "two"));
  overwrite(run(session, "x", x, "same"));
  overwrite(run(session, "x", x, "assign"));
  EXPECT(first(run(session, NULL, NULL, "two")) == 2 && first(x) == 3);
  overwrite(x);
  EXPECT(first(run(session, NULL, NULL, "variable")) == 3);

  graph = TF_NewGraph();
  session = open_on("state");
  x = scalar(4);
  overwrite(run(session, "x", x, "assigned"));
  overwrite(run(session, NULL, NULL, "read"));
  overwrite(x);
  EXPECT(first(run(session, NULL, NULL, "read")) == 4);
}

TEST(a_session_sees_new_nodes_and_outlives_its_graph) {
  TF_Session* session = open_on("negate");
  EXPECT(first(run(session, "x", scalar(1), "y")) == -1);
  OK(import("wait"));
  const TF_Output feed = output("a", 0), fetch = output("c", 0);
  TF_DeleteGraph(graph);
  graph = NULL;
  TF_Tensor *value = scalar(2), *result;
  OK(TF_SessionRun(session, NULL, &feed, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status));
  EXPECT(first(result) == 2);
  OK(TF_DeleteSession(session, status));
}

TEST(a_closed_session_is_cancelled) {
  TF_Session* session = open_on("negate");
  EXPECT(first(run(session, "x", scalar(1), "y")) == -1);
  OK(TF_CloseSession(session, status));
  OK(TF_CloseSession(session, status));
  GIVES(TF_CANCELLED, run(session, "x", scalar(1), "y"));
}

TEST(bad_options_are_refused) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  INVALID(TF_SetConfig(options, "\xff", 1, status));
  TF_Buffer* config = TF_CreateConfig(false, true, 1);
  OK(TF_SetConfig(options, config->data, config->length, status));
  TF_SetTarget(options, "nonsense");
  GIVES(TF_NOT_FOUND, EXPECT(!TF_NewSession(graph, options, status)));
}

TEST(a_run_times_out) {
  TF_Session* session = open_on("endless");
  const TF_Output feed = output("start", 0), fetch = output("exit", 0);
  TF_Tensor *value = scalar(1), *result;
  GIVES(TF_DEADLINE_EXCEEDED,
        TF_SessionRun(session, message("brief"), &feed, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status));
}

TEST(a_traced_run_reports_its_steps) {
  TF_Session* session = open_on("negate");
  const TF_Output feed = output("x", 0), fetch = output("y", 0);
  for (int trace = 0; trace < 2; trace++) {
    TF_Tensor *value = scalar(1), *result;
    TF_Buffer *options = TF_CreateRunOptions(trace), *metadata = TF_NewBuffer();
    OK(TF_SessionRun(session, options, &feed, &value, 1, &fetch, &result, 1, NULL, 0, metadata, status));
    EXPECT(contains(metadata, "device:CPU:0") == trace && contains(metadata, "y = ") == trace);
  }
}

TEST(the_cpu_is_listed) {
  TF_DeviceList* devices = TF_SessionListDevices(open_session(NULL), status);
  EXPECT(TF_DeviceListCount(devices) == 1 && TF_DeviceListIncarnation(devices, 0, status) != 0);
  EXPECT_TEXT(TF_DeviceListName(devices, 0, status), "/job:localhost/replica:0/task:0/device:CPU:0");
  EXPECT_TEXT(TF_DeviceListType(devices, 0, status), "CPU");
  EXPECT(TF_DeviceListMemoryBytes(devices, 0, status) == 268435456);
  INVALID(EXPECT(!TF_DeviceListName(devices, 1, status)));
  TF_DeleteDeviceList(devices);
}

TEST(a_saved_model_is_loaded_by_its_tags_into_an_empty_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tags[] = {"serve", "gpu"};
  GIVES(TF_NOT_FOUND, TF_LoadSessionFromSavedModel(options, NULL, model_folder, tags, 2, graph, NULL, status));
  GIVES(TF_NOT_FOUND, TF_LoadSessionFromSavedModel(options, NULL, model_folder, tags, 0, graph, NULL, status));
  GIVES(TF_NOT_FOUND, TF_LoadSessionFromSavedModel(options, NULL, "absent", tags, 1, graph, NULL, status));
  TF_Buffer* meta_graph = TF_NewBuffer();
  OK(TF_LoadSessionFromSavedModel(options, NULL, model_folder, tags, 1, graph, meta_graph, status));
  EXPECT(contains(meta_graph, "serving_default_images:0"));
  OK(EXPECT(TF_GraphGetTensorNumDims(graph, output("serving_default_images", 0), status) == 4));
  INVALID(EXPECT(!load_digits(NULL)));
}
