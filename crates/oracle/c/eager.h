/* Short ways to run eager ops. What these functions give is deleted when the test ends, and so is `context`. */
#ifndef EAGER_H_
#define EAGER_H_

#include "building.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#define LOCAL "/job:localhost/replica:0/task:0/device:"
#define CPU0 LOCAL "CPU:0"
#define CPU1 LOCAL "CPU:1"
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

/* The test begins with a synchronous context that has two CPUs. */
#define DEFINE_EAGER_TEST(name, ours_only) \
  static void name##_body(void);           \
  DEFINE_TEST(name, ours_only) {           \
    open_context("two_devices", false);    \
    name##_body();                         \
    close_context();                       \
  }                                        \
  static void name##_body(void)
#define EAGER_TEST(name) DEFINE_EAGER_TEST(name, false)
#define TENRILL_EAGER_TEST(name) DEFINE_EAGER_TEST(name, true)

#define EXPECT_DEVICE(handle, name) EXPECT_TEXT(TFE_TensorHandleDeviceName(handle, status), name)

typedef TFE_TensorHandle* Handle;

enum { MAX_KEPT = 256 };
static TFE_Context* context;
static Handle kept_handles[MAX_KEPT];
static TFE_Op* kept_ops[MAX_KEPT];
static int handle_count, op_count;

static inline void close_context(void) {
  for (; op_count; kept_ops[op_count] = NULL) TFE_DeleteOp(kept_ops[--op_count]);
  for (; handle_count; kept_handles[handle_count] = NULL) TFE_DeleteTensorHandle(kept_handles[--handle_count]);
  if (context) TFE_DeleteContext(context);
  context = NULL;
}

/* Replaces the context. `config` names a message. */
static inline void open_context(const char* config, bool is_async) {
  close_context();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_Buffer* encoded = message(config);
  OK(TFE_ContextOptionsSetConfig(options, encoded->data, encoded->length, status));
  TFE_ContextOptionsSetAsync(options, is_async);
  OK(context = TFE_NewContext(options, status));
  TF_DeleteBuffer(encoded);
  TFE_DeleteContextOptions(options);
}

static inline Handle keep(Handle handle) {
  EXPECT(handle_count < MAX_KEPT);
  return kept_handles[handle_count++] = handle;
}

/* The caller deletes this one. */
static inline Handle new_filled(float value, const int64_t* dims, int rank) {
  TF_Tensor* tensor = TFE_AllocateHostTensor(context, TF_FLOAT, dims, rank, status);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) ((float*)TF_TensorData(tensor))[i] = value;
  Handle handle = TFE_NewTensorHandleFromTensor(context, tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

static inline Handle filled(float value, const int64_t* dims, int rank) { return keep(new_filled(value, dims, rank)); }
static inline Handle number(float value) { return filled(value, NULL, 0); }

static inline Handle integer(int32_t value) {
  return keep(TFE_NewTensorHandleFromScalar(TF_INT32, &value, sizeof value, status));
}

static inline Handle copy_to(Handle handle, const char* device) {
  return keep(TFE_TensorHandleCopyToDevice(handle, context, device, status));
}

/* The first element, or 0 on failure. */
static inline float value_of(Handle handle) {
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  const float value = tensor ? first(tensor) : 0;
  TF_DeleteTensor(tensor);
  return value;
}

/* Null inputs are left out. */
static inline TFE_Op* op(const char* name, Handle a, Handle b) {
  TFE_Op* made;
  EXPECT(op_count < MAX_KEPT);
  OK(made = kept_ops[op_count++] = TFE_NewOp(context, name, status));
  if (a) OK(TFE_OpAddInput(made, a, status));
  if (b) OK(TFE_OpAddInput(made, b, status));
  return made;
}

static inline TFE_Op* on(const char* device, TFE_Op* placed) {
  OK(TFE_OpSetDevice(placed, device, status));
  return placed;
}

/* The only output. It is null on failure, or if there is none. */
static inline Handle execute(TFE_Op* ready) {
  Handle result = NULL;
  int count = 1;
  TFE_Execute(ready, &result, &count, status);
  return TF_GetCode(status) == TF_OK && count == 1 ? keep(result) : NULL;
}

static inline Handle apply(const char* name, Handle a, Handle b) { return execute(op(name, a, b)); }

static inline void set_text(TFE_Op* target, const char* name, const char* text) {
  TFE_OpSetAttrString(target, name, text, strlen(text));
}

static inline TFE_Op* variable_op(const char* name) {
  TFE_Op* made = op("VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(made, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrShape(made, "shape", NULL, 0, status));
  set_text(made, "shared_name", name);
  return made;
}

static inline Handle variable(const char* device, float value) {
  Handle made;
  OK(made = execute(on(device, variable_op(ANONYMOUS))));
  OK(apply("AssignVariableOp", made, number(value)));
  return made;
}

static inline TFE_Op* read_op(Handle resource) {
  TFE_Op* read = op("ReadVariableOp", resource, NULL);
  TFE_OpSetAttrType(read, "dtype", TF_FLOAT);
  return read;
}

/* A queue of floats, at which an op can be made to wait. */
static inline Handle new_queue(void) {
  TFE_Op* made = op("FIFOQueueV2", NULL, NULL);
  TFE_OpSetAttrTypeList(made, "component_types", (TF_DataType[]){TF_FLOAT}, 1);
  set_text(made, "shared_name", "queue");
  return execute(made);
}

static inline TFE_Op* dequeue_op(Handle queue) {
  TFE_Op* dequeue = op("QueueDequeueV2", queue, NULL);
  TFE_OpSetAttrTypeList(dequeue, "component_types", (TF_DataType[]){TF_FLOAT}, 1);
  return dequeue;
}

static inline TFE_Op* enqueue_op(Handle queue, Handle value) {
  TFE_Op* enqueue = op("QueueEnqueueV2", queue, NULL);
  OK(TFE_OpAddInputList(enqueue, &value, 1, status));
  return enqueue;
}

/* Adds the function of this name in messages.txt. */
static inline void add_function(const char* name) {
  TF_Buffer* encoded = message(name);
  TFE_ContextAddFunctionDef(context, encoded->data, encoded->length, status);
  TF_DeleteBuffer(encoded);
}

#endif
