/* A custom device that prints each op and copy, and leaves the work to the CPU.
 *
 *   cc logging_device.c $(pkg-config --cflags --libs tensorflow) -o logging_device && ./logging_device
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"

static const char NAME[] = "/job:localhost/replica:0/task:0/device:LOGGING:0";

/* A tensor on this device is a handle on the CPU, wrapped. */
static int rank_of(void* inner, TF_Status* status) { return TFE_TensorHandleNumDims(inner, status); }
static int64_t size_of(void* inner, int axis, TF_Status* status) { return TFE_TensorHandleDim(inner, axis, status); }
static void release(void* inner) { TFE_DeleteTensorHandle(inner); }

/* Takes `inner`, which is null after an error. */
static TFE_TensorHandle* wrap(TFE_Context* context, TFE_TensorHandle* inner, TF_Status* status) {
  const TFE_CustomDeviceTensorHandleMethods methods = {TFE_CUSTOM_DEVICE_VERSION, rank_of, size_of, release, NULL};
  if (!inner) return NULL;
  return TFE_NewCustomDeviceTensorHandle(context, NAME, TFE_TensorHandleDataType(inner), inner, methods, status);
}

/* An op's inputs may be on any device. */
static TFE_TensorHandle* unwrap(TFE_TensorHandle* handle, TF_Status* status) {
  const bool is_ours = strcmp(TFE_TensorHandleDeviceName(handle, status), NAME) == 0;
  return is_ours ? TFE_TensorHandleDevicePointer(handle, status) : handle;
}

static TFE_TensorHandle* copy_in(TFE_Context* context, TFE_TensorHandle* handle, TF_Status* status, void* log) {
  fprintf(log, "copy in\n");
  return wrap(context, TFE_TensorHandleCopyToDevice(unwrap(handle, status), context, "CPU:0", status), status);
}

static TFE_TensorHandle* copy_out(TFE_Context* context, TFE_TensorHandle* handle, const char* target,
                                  TF_Status* status, void* log) {
  fprintf(log, "copy out\n");
  return TFE_TensorHandleCopyToDevice(unwrap(handle, status), context, target, status);
}

static void execute(const TFE_Op* original, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* log) {
  TFE_Context* context = TFE_OpGetContext(original, status);
  const char* name = TFE_OpGetName(original, status);
  fprintf(log, "run %s\n", name);
  TFE_Op* op = TFE_NewOp(context, name, status);
  if (!op) return;
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(original));
  for (int i = 0; i < TFE_OpGetFlatInputCount(original, status); i++) {
    TFE_OpAddInput(op, unwrap(TFE_OpGetFlatInput(original, i, status), status), status);
  }
  TFE_Execute(op, outputs, count, status);
  TFE_DeleteOp(op);
  for (int i = 0; TF_GetCode(status) == TF_OK && i < *count; i++) outputs[i] = wrap(context, outputs[i], status);
}

static void delete_device(void* log) { fflush(log); }

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(EXIT_FAILURE);
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  check(status);
  const TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, copy_in, copy_out, execute, delete_device, NULL, NULL};
  TFE_RegisterCustomDevice(context, device, NAME, stdout, status);
  check(status);

  float three = 3;
  TFE_TensorHandle* on_cpu = TFE_NewTensorHandleFromScalar(TF_FLOAT, &three, sizeof three, status);
  TFE_TensorHandle* logged = TFE_TensorHandleCopyToDevice(on_cpu, context, NAME, status);
  check(status);

  /* The op is not placed, so it follows its input to the device. */
  TFE_Op* op = TFE_NewOp(context, "Mul", status);
  TFE_OpAddInput(op, logged, status);
  TFE_OpAddInput(op, on_cpu, status);
  TFE_TensorHandle* product;
  int count = 1;
  TFE_Execute(op, &product, &count, status);
  check(status);
  TF_Tensor* result = TFE_TensorHandleResolve(product, status);
  check(status);
  printf("%g\n", *(float*)TF_TensorData(result));

  TF_DeleteTensor(result);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(product);
  TFE_DeleteTensorHandle(logged);
  TFE_DeleteTensorHandle(on_cpu);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}
