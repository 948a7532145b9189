#include "harness.h"

static TF_Session* session;
static const char* handle;

/* Feeds and fetches at most one output 0 each. */
static float step(const char* feed, float value, const char* fetch) {
  const TF_Output in = feed ? output(feed, 0) : (TF_Output){0}, out = fetch ? output(fetch, 0) : (TF_Output){0};
  TF_Tensor *tensor = scalar(value), *result = NULL;
  TF_SessionPRun(session, handle, &in, &tensor, feed != NULL, &out, &result, fetch != NULL, NULL, 0, status);
  TF_DeleteTensor(tensor);
  return result ? first(result) : 0;
}

static void begin(void) {
  OK(import("two_steps"));
  session = open_session(NULL);
  const TF_Output feeds[] = {output("a", 0), output("b", 0)}, fetches[] = {output("square", 0), output("sum", 0)};
  OK(TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, status));
}

TEST(a_partial_run_takes_feeds_as_they_come) {
  begin();
  EXPECT(step("a", 3, "square") == 9);
  EXPECT(step("b", 1, "sum") == 10);
  INVALID(step(NULL, 0, "sum"));
  TF_DeletePRunHandle(handle);
}

TEST(a_partial_run_survives_wrong_requests) {
  begin();
  INVALID(step("a", 2, "sum"));
  EXPECT(step("a", 3, "square") == 9);
  INVALID(step("a", 4, NULL));
  INVALID(step(NULL, 0, "square"));
  INVALID(step(NULL, 0, "undeclared"));
  EXPECT(step("b", 1, "sum") == 10);
}

TEST(a_feed_may_come_early_and_a_run_may_be_abandoned) {
  begin();
  OK(step("b", 1, NULL));
  EXPECT(step("a", 2, "sum") == 5);
  OK(TF_CloseSession(session, status));
  GIVES(TF_CANCELLED, step(NULL, 0, "square"));
  OK(TF_DeleteSession(session, status));
}

TENRILL_TEST(a_partial_run_refuses_nulls) {
  begin();
  INVALID(TF_SessionPRunSetup(NULL, NULL, 0, NULL, 0, NULL, 0, &handle, status));
  INVALID(TF_SessionPRunSetup(session, NULL, 0, NULL, 0, NULL, 0, NULL, status));
  INVALID(step("a", 1, "square"));
  TF_DeletePRunHandle(NULL);
}

TEST(a_graph_is_partitioned_among_devices) {
  OK(import("two_steps_apart"));
  session = open_session("two_devices");
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  EXPECT(TF_DeviceListCount(devices) == 2);
  EXPECT_TEXT(TF_DeviceListName(devices, 1, status), "/job:localhost/replica:0/task:0/device:CPU:1");
  const TF_Output feed = output("a", 0), fetch = output("back", 0);
  TF_Tensor *value = scalar(3), *result;
  TF_Buffer* metadata = TF_NewBuffer();
  OK(TF_SessionRun(session, message("partitions"), &feed, &value, 1, &fetch, &result, 1, NULL, 0, metadata, status));
  EXPECT(first(result) == -9);
  EXPECT(contains(metadata, "_Send") && contains(metadata, "_Recv") && contains(metadata, "device:CPU:1"));
}

TEST(a_dead_fetch_fails_only_if_it_is_asked_for) {
  OK(import("arithmetic"));
  session = open_session(NULL);
  const TF_Output feed = output("x", 0), fetches[] = {output("dead", 0), output("product", 0)};
  OK(TF_SessionPRunSetup(session, &feed, 1, fetches, 2, NULL, 0, &handle, status));
  EXPECT(step("x", 3, "product") == 6);
  INVALID(step(NULL, 0, "dead"));
}
