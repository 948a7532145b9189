/* Custom devices. The one here wraps handles that are on the first CPU. */
#include "eager.h"

#define FIRST LOCAL "CUSTOM:0"
#define SECOND LOCAL "CUSTOM:1"

typedef struct {
  const char* name;
  int copies_in, copies_out, runs, deletions, capacity, plain_inputs;
  char placement[64], target[64];
  TF_Code failure;
} Device;

static Device one = {.name = FIRST}, two = {.name = SECOND};
static bool pins;

static int rank_of(void* inner, TF_Status* own) { return TFE_TensorHandleNumDims(inner, own); }
static int64_t size_of(void* inner, int axis, TF_Status* own) { return TFE_TensorHandleDim(inner, axis, own); }
static void drop(void* inner) { TFE_DeleteTensorHandle(inner); }

static Handle wrap(const char* device, Handle inner, TF_Status* own) {
  const TFE_CustomDeviceTensorHandleMethods methods = {TFE_CUSTOM_DEVICE_VERSION, rank_of, size_of, drop, NULL};
  return TFE_NewCustomDeviceTensorHandle(context, device, TFE_TensorHandleDataType(inner), inner, methods, own);
}

static Handle unwrap(Handle handle, TF_Status* own) {
  const bool is_custom = TFE_IsCustomDevice(context, TFE_TensorHandleDeviceName(handle, own));
  return is_custom ? TFE_TensorHandleDevicePointer(handle, own) : handle;
}

static Handle copy_in(TFE_Context* given, Handle handle, TF_Status* own, void* info) {
  Device* device = info;
  device->copies_in += given == context;
  return wrap(device->name, TFE_TensorHandleCopySharingTensor(unwrap(handle, own), own), own);
}

static Handle copy_out(TFE_Context* given, Handle handle, const char* target, TF_Status* own, void* info) {
  Device* device = info;
  device->copies_out++;
  strcpy(device->target, target);
  if (device->failure) return TF_SetStatus(own, device->failure, "refused"), NULL;
  return TFE_TensorHandleCopyToDevice(unwrap(handle, own), given, target, own);
}

static void run_op(const TFE_Op* original, int* count, Handle* outputs, TF_Status* own, void* info) {
  Device* device = info;
  device->runs++, device->capacity = *count;
  strcpy(device->placement, TFE_OpGetDevice(original, own));
  if (device->failure) {
    TF_SetStatus(own, device->failure, "refused");
    return;
  }
  TFE_Op* inner = TFE_NewOp(TFE_OpGetContext(original, own), TFE_OpGetName(original, own), own);
  TFE_OpAddAttrs(inner, TFE_OpGetAttrs(original));
  for (int i = 0; i < TFE_OpGetFlatInputCount(original, own); i++) {
    Handle input = TFE_OpGetFlatInput(original, i, own);
    device->plain_inputs += unwrap(input, own) == input;
    TFE_OpAddInput(inner, unwrap(input, own), own);
  }
  TFE_Execute(inner, outputs, count, own);
  TFE_DeleteOp(inner);
  for (int i = 0; TF_GetCode(own) == TF_OK && i < *count; i++) outputs[i] = wrap(device->name, outputs[i], own);
}

static void delete_device(void* info) { ((Device*)info)->deletions++; }

static Handle pack_last(TFE_Context* given, Handle* handles, int count, TF_Status* own, void* info) {
  return copy_in(given, handles[count - 1], own, info);
}

static bool shall_pin(const TFE_Op* asked, TF_Status* own) { return TFE_OpGetFlatInputCount(asked, own) && pins; }

static const TFE_CustomDevice basic = {TFE_CUSTOM_DEVICE_VERSION, copy_in, copy_out, run_op, delete_device, NULL, NULL};

static void register_both(void) {
  TFE_CustomDevice full = basic;
  full.pack = pack_last, full.shall_pin_to_this_device = shall_pin;
  OK(TFE_RegisterCustomDevice(context, basic, FIRST, &one, status));
  OK(TFE_RegisterCustomDevice(context, full, SECOND, &two, status));
}

EAGER_TEST(a_name_must_be_whole_and_new) {
  register_both();
  INVALID(TFE_RegisterCustomDevice(context, basic, "/device:CUSTOM:2", &one, status));
  GIVES(TF_ALREADY_EXISTS, TFE_RegisterCustomDevice(context, basic, FIRST, &one, status));
  GIVES(TF_ALREADY_EXISTS, TFE_RegisterCustomDevice(context, basic, CPU0, &one, status));
  EXPECT(one.deletions == 3 && two.deletions == 0);
  EXPECT(TFE_IsCustomDevice(context, FIRST) && !TFE_IsCustomDevice(context, "/device:CUSTOM:0"));
  EXPECT(!TFE_IsCustomDevice(context, CPU0));
  TF_DeviceList* devices = TFE_ContextListDevices(context, status);
  EXPECT(TF_DeviceListCount(devices) == 2);
  TF_DeleteDeviceList(devices);
  close_context();
  EXPECT(one.deletions == 4 && two.deletions == 1);
}

EAGER_TEST(ops_follow_placement_and_then_inputs) {
  register_both();
  Handle outputs[3], x = execute(on(FIRST, op("Neg", filled(1, DIMS(2, 3)), NULL)));
  EXPECT(one.runs == 1 && one.plain_inputs == 1 && one.copies_in == 0 && TFE_TensorHandleDim(x, 1, status) == 3);
  EXPECT_TEXT(one.placement, FIRST);
  EXPECT_DEVICE(x, FIRST);

  int count = 3;
  OK(TFE_Execute(op("AddV2", number(5), x), outputs, &count, status));
  EXPECT(count == 1 && one.runs == 2 && one.capacity == 3 && one.plain_inputs == 2 && one.copies_out == 0);
  EXPECT_TEXT(one.placement, "");
  EXPECT(value_of(keep(outputs[0])) == 4 && one.copies_out == 1);
  EXPECT_TEXT(one.target, CPU0);

  EXPECT_DEVICE(execute(on(CPU1, op("Neg", x, NULL))), CPU1);
  EXPECT(one.runs == 2 && one.copies_out == 2);
  EXPECT_TEXT(one.target, CPU1);
}

EAGER_TEST(two_custom_devices_do_not_mix) {
  register_both();
  Handle x = copy_to(number(1), FIRST), y = copy_to(x, SECOND);
  EXPECT(one.copies_in == 1 && one.copies_out == 0 && two.copies_in == 1);
  INVALID(apply("AddV2", x, y));
}

EAGER_TEST(a_resource_decides_unless_the_device_does) {
  register_both();
  Handle custom = variable(FIRST, 2);
  EXPECT_DEVICE(execute(on(CPU0, read_op(custom))), FIRST);
  const int runs = one.runs;
  OK(apply("AssignAddVariableOp", variable(CPU0, 1), copy_to(number(1), FIRST)));
  EXPECT(one.runs == runs && one.copies_out == 1);

  Handle x = copy_to(number(1), SECOND);
  EXPECT_DEVICE(apply("Neg", x, NULL), CPU0);
  pins = true;
  EXPECT_DEVICE(execute(on(CPU0, op("Neg", x, NULL))), SECOND);
}

EAGER_TEST(a_device_packs_its_own_handles) {
  register_both();
  Handle parts[] = {number(1), copy_to(number(2), SECOND)};
  Handle packed = keep(TFE_CreatePackedTensorHandle(context, parts, (int[]){2}, status));
  EXPECT_DEVICE(packed, SECOND);
  EXPECT(value_of(packed) == 2);
  parts[1] = copy_to(number(2), FIRST);
  GIVES(TF_UNIMPLEMENTED, TFE_CreatePackedTensorHandle(context, parts, (int[]){2}, status));
}

EAGER_TEST(a_devices_errors_reach_the_caller) {
  register_both();
  Handle x = copy_to(number(1), FIRST);
  one.failure = TF_DATA_LOSS;
  GIVES(TF_DATA_LOSS, apply("Neg", x, NULL));
  EXPECT_TEXT(TF_Message(status), "refused");
  GIVES(TF_DATA_LOSS, value_of(x));
  INVALID(wrap(LOCAL "CUSTOM:7", new_filled(1, NULL, 0), status));
}

TENRILL_EAGER_TEST(a_custom_handle_is_of_no_use_without_its_context) {
  register_both();
  Handle x = TFE_TensorHandleCopySharingTensor(copy_to(number(1), FIRST), status);
  open_context("two_devices", false);
  register_both();
  GIVES(TF_FAILED_PRECONDITION, value_of(keep(x)));
  INVALID(apply("Neg", x, NULL));

  OK(TFE_RegisterCustomDevice(context, (TFE_CustomDevice){0}, LOCAL "EMPTY:0", NULL, status));
  GIVES(TF_UNIMPLEMENTED, execute(on(LOCAL "EMPTY:0", op("NoOp", NULL, NULL))));
}
