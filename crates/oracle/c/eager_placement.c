/* Where eager ops run, and how their inputs get there. */
#include <pthread.h>
#include <unistd.h>

#include "eager.h"

static int device_count(void) {
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  const int count = TF_DeviceListCount(devices);
  EXPECT_TEXT(TF_DeviceListName(devices, 0, status), CPU0);
  TF_DeleteDeviceList(devices);
  return count;
}

static Handle negate_on(const char* device, Handle x) { return execute(on(device, op("Neg", x, NULL))); }

EAGER_TEST(devices_are_named_in_several_ways) {
  EXPECT(device_count() == 2);
  TFE_Op* negate = op("Neg", number(1), NULL);
  INVALID(TFE_OpSetDevice(negate, "CPU:0", status));
  EXPECT_TEXT(TFE_OpGetDevice(on("/cpu:1", negate), status), "/device:CPU:1");
  EXPECT_DEVICE(execute(negate), CPU1);
  EXPECT_TEXT(TFE_OpGetDevice(negate, status), CPU1);
  const char* names[] = {"CPU:1", "/device:CPU:1", CPU1};
  for (int i = 0; i < 3; i++) EXPECT_DEVICE(copy_to(number(1), names[i]), CPU1);
  INVALID(copy_to(number(1), "CPU:2"));

  TF_Buffer* task = TF_NewBuffer();
  TFE_HostAddressSpace(context, task);
  EXPECT(task->length == 31 && HOLDS(task, "/job:localhost/replica:0/task:0"));
}

EAGER_TEST(logical_devices_can_be_added) {
  open_context("two_threads", false);
  Handle old = variable("", 4);
  OK(TFE_SetLogicalCpuDevices(context, 3, "", status));
  EXPECT(device_count() == 3 && value_of(execute(read_op(old))) == 4);
  EXPECT_DEVICE(negate_on("/cpu:2", number(1)), LOCAL "CPU:2");
  INVALID(TFE_SetLogicalCpuDevices(context, 3, "", status));
}

static void* expect_silent(void* unused) {
  EXPECT(TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_SILENT);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_WARN);
  return unused;
}

EAGER_TEST(the_policy_decides_about_copies) {
  EXPECT(value_of(negate_on(CPU1, number(1))) == -1);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_EXPLICIT);
  for (int i = 0; i < 2; i++) {
    pthread_t other;
    EXPECT(pthread_create(&other, NULL, expect_silent, NULL) == 0 && pthread_join(other, NULL) == 0);
    if (!strstr(TF_Version(), "tenrill")) break; /* There, a thread inherits the policy of one with the same id. */
  }
  INVALID(negate_on(CPU1, number(1)));
  INVALID(negate_on(CPU1, integer(1)));
  OK(negate_on(CPU1, copy_to(number(1), CPU1)));

  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
  INVALID(negate_on(CPU1, number(1)));
  OK(negate_on(CPU1, integer(1)));
}

TEST(the_options_give_the_policy) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetDevicePlacementPolicy(options, TFE_DEVICE_PLACEMENT_EXPLICIT);
  context = TFE_NewContext(options, status);
  EXPECT(TFE_ContextGetDevicePlacementPolicy(context) == TFE_DEVICE_PLACEMENT_EXPLICIT);
  TFE_DeleteContextOptions(options);
  close_context();
}

TENRILL_EAGER_TEST(warnings_and_placements_go_to_stderr) {
  FILE* log = tmpfile();
  char text[512] = "";
  dup2(fileno(log), STDERR_FILENO);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_WARN);
  EXPECT(value_of(negate_on(CPU1, number(1))) == -1);
  OK(TFE_ContextSetLogDevicePlacement(context, true, status));
  OK(apply("Abs", number(1), NULL));
  rewind(log);
  EXPECT(fread(text, 1, sizeof text - 1, log) && strstr(text, "is copied") && strstr(text, "Abs runs on " CPU0));
  fclose(log);
}

EAGER_TEST(an_absent_device_needs_soft_placement) {
  INVALID(negate_on("/gpu:0", number(1)));
  OK(TFE_ContextSetSoftDevicePlacement(context, true, status));
  EXPECT_DEVICE(negate_on("/gpu:0", number(1)), CPU0);
  INVALID(negate_on("/job:worker/cpu:0", number(1)));
}

EAGER_TEST(only_resources_pin_ops) {
  EXPECT_DEVICE(apply("Neg", copy_to(number(1), CPU1), NULL), CPU0);
  Handle far = variable(CPU1, 3), value = execute(on(CPU0, read_op(far)));
  EXPECT_DEVICE(value, CPU1);
  EXPECT(value_of(value) == 3);
  EXPECT_DEVICE(execute(read_op(copy_to(far, CPU0))), CPU1);

  OK(apply("AssignVariableOp", execute(on(CPU0, variable_op("v"))), number(1)));
  GIVES(TF_FAILED_PRECONDITION, execute(read_op(execute(on(CPU1, variable_op("v"))))));
}

EAGER_TEST(a_packed_handle_is_each_devices_own_part) {
  Handle parts[] = {variable(CPU0, 1), variable(CPU1, 10)};
  Handle packed = keep(TFE_CreatePackedTensorHandle(context, parts, (int[]){2}, status));
  EXPECT_DEVICE(packed, LOCAL "COMPOSITE:0");
  EXPECT(TFE_TensorHandleDataType(packed) == TF_RESOURCE && TFE_TensorHandleNumDims(packed, status) == 0);
  EXPECT_DEVICE(keep(TFE_CreatePackedTensorHandle(context, parts, (int[]){2}, status)), LOCAL "COMPOSITE:0");
  OK(add_function("read_both"));
  EXPECT(value_of(apply("read_both", packed, NULL)) == -9);
  INVALID(TFE_CreatePackedTensorHandle(context, parts, (int[]){0}, status));
}

TENRILL_EAGER_TEST(a_single_op_reads_its_part_of_a_packed_handle) {
  Handle parts[] = {variable(CPU0, 1), variable(CPU1, 10)};
  Handle packed = keep(TFE_CreatePackedTensorHandle(context, parts, (int[]){2}, status));
  EXPECT(value_of(execute(on(CPU1, read_op(packed)))) == 10);
  INVALID(value_of(packed));
  INVALID(TFE_CreatePackedTensorHandle(context, (Handle[]){number(1), integer(1)}, (int[]){2}, status));
  INVALID(execute(on(CPU1, read_op(keep(TFE_CreatePackedTensorHandle(context, parts, (int[]){1}, status))))));
}

EAGER_TEST(a_lone_context_has_no_coordination) {
  TF_Buffer* buffer = TF_NewBuffer();
  GIVES(TF_FAILED_PRECONDITION, TFE_InsertConfigKeyValue(context, "key", "value", status));
  GIVES(TF_FAILED_PRECONDITION, TFE_GetConfigKeyValue(context, "key", 1, buffer, status));
  GIVES(TF_FAILED_PRECONDITION, TFE_WaitAtBarrier(context, "barrier", 1, status));
  EXPECT(TFE_GetContextId(context) == 0);
  TF_DeleteBuffer(buffer);
}

TENRILL_EAGER_TEST(clusters_are_refused_with_a_status) {
  GIVES(TF_FAILED_PRECONDITION, TFE_DeleteConfigKeyValue(context, "key", status));
  GIVES(TF_FAILED_PRECONDITION, TFE_ReportErrorToCluster(context, TF_ABORTED, "", status));
  GIVES(TF_FAILED_PRECONDITION, TFE_GetTaskStates(context, NULL, NULL, status));
  INVALID(EXPECT(!TFE_ContextCheckAlive(context, "/job:worker/task:1", status)));
  GIVES(TF_UNIMPLEMENTED, TFE_GetServerDef("", status));
  GIVES(TF_UNIMPLEMENTED, TFE_ContextSetServerDef(context, 0, "", 0, status));
  GIVES(TF_UNIMPLEMENTED, TFE_ContextSetServerDefWithTimeout(context, 0, "", 0, 1, status, false));
  GIVES(TF_UNIMPLEMENTED, TFE_ContextSetServerDefWithTimeoutAndRetries(context, 0, "", 0, 1, 1, status, false));
  GIVES(TF_UNIMPLEMENTED, TFE_ContextUpdateServerDef(context, 0, "", 0, status));
  GIVES(TF_UNIMPLEMENTED, TFE_ContextUpdateServerDefWithTimeout(context, 0, "", 0, 1, status));
  GIVES(TF_UNIMPLEMENTED, TFE_InitializeLocalOnlyContext(context, 0, "", 0, status));
  GIVES(TF_UNIMPLEMENTED, TFE_EnableCollectiveOps(context, "", 0, status));
  GIVES(TF_UNIMPLEMENTED, TFE_CollectiveOpsCheckPeerHealth(context, "/job:worker/task:1", 1, status));
}
