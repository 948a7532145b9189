/* The parallel device, which TensorFlow does not offer to C. */
#include "tenrill/parallel_device.h"

#include "eager.h"

#define BOTH LOCAL "PARALLEL:0"

static void register_both(void) {
  OK(Tenrill_RegisterParallelDevice(context, BOTH, (const char*[]){"CPU:0", CPU1}, 2, status));
}

static Handle pack_on(const char* device, Handle* parts, int count) {
  TFE_Op* packing = on(device, op("TPUReplicatedInput", NULL, NULL));
  OK(TFE_OpAddInputList(packing, parts, count, status));
  return execute(packing);
}

static Handle pack(Handle a, Handle b) { return pack_on(BOTH, (Handle[]){a, b}, 2); }

static void unpack_on(const char* device, Handle packed, int replicas, Handle parts[3]) {
  TFE_Op* unpacking = on(device, op("TPUReplicatedOutput", packed, NULL));
  int count = 3;
  TFE_OpSetAttrInt(unpacking, "num_replicas", replicas);
  TFE_Execute(unpacking, parts, &count, status);
  for (int i = 0; TF_GetCode(status) == TF_OK && i < count; i++) keep(parts[i]);
}

static bool has_parts(Handle packed, float a, float b) {
  Handle parts[3];
  OK(unpack_on(BOTH, packed, 2, parts));
  EXPECT_DEVICE(parts[0], CPU0);
  EXPECT_DEVICE(parts[1], CPU1);
  return value_of(parts[0]) == a && value_of(parts[1]) == b;
}

static TFE_Op* reduce_op(const char* device, Handle value, Handle size, Handle key) {
  TFE_Op* reduce = on(device, op("CollectiveReduceV2", value, size));
  for (int i = 0; i < 2; i++) OK(TFE_OpAddInput(reduce, key, status));
  set_text(reduce, "merge_op", "Add");
  set_text(reduce, "final_op", "Id");
  return reduce;
}

static Handle all_reduce(Handle value) {
  return execute(reduce_op(BOTH, value, pack(integer(2), integer(2)), pack(integer(1), integer(1))));
}

TENRILL_EAGER_TEST(ops_run_once_on_each_component) {
  register_both();
  Handle x = pack(number(1), number(2)), v = execute(on(BOTH, variable_op("v")));
  EXPECT_DEVICE(x, BOTH);
  EXPECT(has_parts(execute(on(BOTH, op("Neg", x, NULL))), -1, -2));
  OK(execute(on(BOTH, op("AssignVariableOp", v, x))));
  OK(add_function("scales"));
  EXPECT(has_parts(execute(on(BOTH, op("scales", v, x))), 1, 4));
  EXPECT(has_parts(execute(on(BOTH, op("_EagerConst", number(7), NULL))), 7, 7));
  EXPECT(has_parts(all_reduce(x), 3, 3));

  TF_Buffer* summary = TF_NewBuffer();
  OK(Tenrill_TensorHandleSummary(x, summary, status));
  EXPECT(contains(summary, "{\"CPU:0\": ") && HOLDS(summary, ", \"CPU:1\": "));
}

TENRILL_EAGER_TEST(tensors_get_on_and_off_only_by_packing) {
  register_both();
  Handle x = pack(number(1), number(2)), parts[3];
  INVALID(pack_on(BOTH, (Handle[]){number(1)}, 1));
  INVALID(pack(x, x));
  GIVES(TF_INTERNAL, pack(number(1), integer(1)));
  INVALID(unpack_on(BOTH, x, 3, parts));
  INVALID(unpack_on(BOTH, number(1), 2, parts));
  INVALID(execute(on(BOTH, op("AddV2", x, number(1)))));
  GIVES(TF_INTERNAL, apply("Neg", x, NULL));
  GIVES(TF_UNIMPLEMENTED, value_of(x));
  GIVES(TF_UNIMPLEMENTED, copy_to(x, CPU0));
  GIVES(TF_UNIMPLEMENTED, copy_to(number(1), BOTH));
  INVALID(Tenrill_RegisterParallelDevice(context, LOCAL "PARALLEL:1", (const char*[]){"CPU:2"}, 1, status));
  INVALID(Tenrill_RegisterParallelDevice(context, LOCAL "PARALLEL:1", NULL, 0, status));
}

TENRILL_EAGER_TEST(components_may_differ_in_size) {
  register_both();
  Handle ragged = pack(filled(1, DIMS(2, 3)), filled(1, DIMS(2, 4)));
  OK(EXPECT(TFE_TensorHandleDim(ragged, 0, status) == 2 && TFE_TensorHandleDim(ragged, 1, status) == -1));
  GIVES(TF_UNIMPLEMENTED, TFE_TensorHandleNumDims(pack(number(1), filled(1, DIMS(2))), status));
}

TENRILL_EAGER_TEST(a_failure_cancels_the_other_components) {
  register_both();
  /* The first would wait for a peer for ever, and the second is given a group that cannot be. */
  INVALID(execute(reduce_op(BOTH, pack(number(1), number(2)), pack(integer(2), integer(-1)), pack(integer(1), integer(1)))));
  EXPECT(has_parts(all_reduce(pack(number(1), number(2))), 3, 3));

  TF_SetStatus(status, TF_UNAVAILABLE, "a peer is gone");
  TFE_AbortCollectiveOps(context, status);
  GIVES(TF_UNAVAILABLE, all_reduce(pack(number(1), number(2))));
}

TENRILL_EAGER_TEST(a_started_op_meets_another_before_it_is_joined) {
  const char* names[] = {LOCAL "PARALLEL:1", LOCAL "PARALLEL:2"};
  Tenrill_ParallelRun* runs[2];
  Handle result, parts[3];
  for (int i = 0; i < 2; i++) {
    OK(Tenrill_RegisterParallelDevice(context, names[i], (const char*[]){i ? CPU1 : CPU0}, 1, status));
    Handle inputs[] = {number(i + 1), integer(2), integer(1)};
    for (int j = 0; j < 3; j++) inputs[j] = pack_on(names[i], &inputs[j], 1);
    OK(runs[i] = Tenrill_ParallelStartExecute(reduce_op(names[i], inputs[0], inputs[1], inputs[2]), status));
  }
  INVALID(Tenrill_ParallelJoin(runs[1], &result, (int[]){0}, status));
  OK(Tenrill_ParallelJoin(runs[0], &result, (int[]){1}, status));
  OK(unpack_on(names[0], keep(result), 1, parts));
  EXPECT(value_of(parts[0]) == 3);
  INVALID(Tenrill_ParallelStartExecute(op("Neg", number(1), NULL), status));
}

TENRILL_EAGER_TEST(a_callers_cancellation_reaches_the_components) {
  open_context("two_devices", true);
  register_both();
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  TFE_Op* lonely = reduce_op(BOTH, pack(number(1), number(2)), pack(integer(3), integer(3)), pack(integer(1), integer(1)));
  OK(TFE_OpSetCancellationManager(lonely, manager, status));
  Tenrill_ParallelRun* run = Tenrill_ParallelStartExecute(lonely, status);
  TFE_DeleteCancellationManager(manager);
  GIVES(TF_CANCELLED, Tenrill_ParallelJoin(run, NULL, (int[]){0}, status));
  EXPECT(has_parts(all_reduce(pack(number(1), number(2))), 3, 3));
}

TENRILL_EAGER_TEST(parallel_devices_nest) {
  const char* outer = LOCAL "PARALLEL:1";
  register_both();
  OK(Tenrill_RegisterParallelDevice(context, outer, (const char*[]){BOTH, CPU0}, 2, status));
  Handle x = pack_on(outer, (Handle[]){pack(number(1), number(2)), number(3)}, 2), parts[3];
  OK(unpack_on(outer, execute(on(outer, op("Neg", x, NULL))), 2, parts));
  EXPECT(has_parts(parts[0], -1, -2) && value_of(parts[1]) == -3);
}
