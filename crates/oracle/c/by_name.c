#include "building.h"

static TF_DeprecatedSession* session;

static void extend(const char* name) {
  TF_Buffer* graph_def = message(name);
  TF_ExtendGraph(session, graph_def->data, graph_def->length, status);
  TF_DeleteBuffer(graph_def);
}

static void begin(void) {
  TF_SessionOptions* options = session_options(NULL);
  OK(session = TF_NewDeprecatedSession(options, status));
  TF_DeleteSessionOptions(options);
  OK(extend("two_steps"));
}

/* A whole run if `handle` is null. */
static float step(const char* handle, const char* feed, float value, const char* fetch) {
  TF_Tensor *tensor = scalar(value), *result = NULL;
  if (handle) TF_PRun(session, handle, &feed, &tensor, 1, &fetch, &result, 1, NULL, 0, status);
  else TF_Run(session, NULL, &feed, &tensor, 1, &fetch, &result, 1, NULL, 0, NULL, status);
  const float computed = result ? first(result) : 0;
  TF_DeleteTensor(tensor), TF_DeleteTensor(result);
  return computed;
}

TEST(an_older_session_grows_and_runs_by_names) {
  begin();
  EXPECT(step(NULL, "a", 3, "square:0") == 9);
  OK(extend("after_two_steps"));
  INVALID(extend("after_two_steps"));
  INVALID(TF_ExtendGraph(session, "\xff", 1, status));
  EXPECT(step(NULL, "a:0", 3, "later") == -9);
  INVALID(step(NULL, "a", 3, "absent"));
  INVALID(step(NULL, "a", 3, "sum"));
  const char* target = "square";
  INVALID(TF_Run(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status));
  TF_DeviceList* devices = TF_DeprecatedSessionListDevices(session, status);
  EXPECT_TEXT(TF_DeviceListType(devices, 0, status), "CPU");
  TF_DeleteDeviceList(devices);
  OK(TF_CloseDeprecatedSession(session, status));
  GIVES(TF_CANCELLED, step(NULL, "a", 3, "square"));
  OK(TF_DeleteDeprecatedSession(session, status));
}

TEST(an_older_session_runs_in_parts) {
  begin();
  const char *feeds[] = {"a:0", "b:0"}, *fetches[] = {"square:0", "sum:0"}, *handle;
  OK(TF_PRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, status));
  EXPECT(step(handle, "a:0", 3, "square:0") == 9 && step(handle, "b:0", 1, "sum:0") == 10);
  TF_DeletePRunHandle(handle);
  TF_DeleteDeprecatedSession(session, status);
}

TEST(a_reset_closes_the_sessions_that_are_open) {
  begin();
  constant("one", 1);
  TF_Session* newer = open_session(NULL);
  TF_SessionOptions* options = session_options(NULL);
  OK(TF_Reset(options, NULL, 0, status));
  GIVES(TF_CANCELLED, step(NULL, "a", 3, "square"));
  GIVES(TF_CANCELLED, compute(newer, "one", 0));
  EXPECT(compute_anew("one", 0) == 1);
  TF_DeleteSessionOptions(options), TF_DeleteSession(newer, status), TF_DeleteDeprecatedSession(session, status);
}

TEST(tensors_pass_through_a_named_queue) {
  const TF_DataType dtype = TF_FLOAT;
  const TF_Output fed = placeholder("arg_tensor_enqueue_7");
  TF_OperationDescription* description = describe("FIFOQueueV2", "queue", NULL, NULL);
  TF_SetAttrTypeList(description, "component_types", &dtype, 1);
  OK(finish(description));
  description = describe("QueueEnqueueV2", "fifo_queue_enqueue_7", "queue", NULL);
  TF_AddInputList(description, &fed, 1);
  OK(finish(description));
  description = describe("QueueDequeueV2", "fifo_queue_dequeue_7", "queue", NULL);
  TF_SetAttrTypeList(description, "component_types", &dtype, 1);
  OK(finish(description));
  TF_Session* queues = open_session(NULL);
  TF_Tensor *sent = scalar(5), *received;
  OK(TF_EnqueueNamedTensor(queues, 7, sent, status));
  GIVES(TF_INTERNAL, TF_EnqueueNamedTensor(queues, 8, sent, status));
  OK(received = TF_DequeueNamedTensor(queues, 7, status));
  EXPECT(first(received) == 5);
  GIVES(TF_INTERNAL, TF_DequeueNamedTensor(queues, 8, status));
  TF_DeleteTensor(sent), TF_DeleteTensor(received), TF_DeleteSession(queues, status);
}
