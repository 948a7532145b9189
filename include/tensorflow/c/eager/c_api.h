/* Running ops one by one, with no graph. docs/eager.md explains how. */
#ifndef TENSORFLOW_C_EAGER_C_API_H_
#define TENSORFLOW_C_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Contexts ---- */

typedef struct TFE_ContextOptions TFE_ContextOptions;

/* The devices, functions and named resources that ops share. Any number of threads may use it at once. */
typedef struct TFE_Context TFE_Context;

/* What becomes of an input that is on another device than its op. */
typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,        /* It is an error. */
  TFE_DEVICE_PLACEMENT_WARN = 1,            /* It is copied, with a warning on stderr. */
  TFE_DEVICE_PLACEMENT_SILENT = 2,          /* It is copied. This is the default. */
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3 /* It is copied if it is int32, and is otherwise an error. */
} TFE_ContextDevicePlacementPolicy;

TF_CAPI_EXPORT TFE_ContextOptions* TFE_NewContextOptions(void);
TF_CAPI_EXPORT void TFE_DeleteContextOptions(TFE_ContextOptions* options);

/* An encoded ConfigProto, as for a session. allow_soft_placement and log_device_placement take effect too. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* config, size_t length,
                                                TF_Status* status);

/* Whether TFE_Execute may return before the op has run. See TFE_Executor. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char on);
TF_CAPI_EXPORT void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                               TFE_ContextDevicePlacementPolicy policy);

TF_CAPI_EXPORT TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);

/* Waits for the ops that the context's own executor has queued. Handles outlive it, and its ops can only be deleted. */
TF_CAPI_EXPORT void TFE_DeleteContext(TFE_Context* context);

/* A new list, which leaves out custom devices. */
TF_CAPI_EXPORT TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status);

/* Drops every kernel, so that seeded random streams start again. Named resources stay. */
TF_CAPI_EXPORT void TFE_ContextClearCaches(TFE_Context* context);

/* Both are for the calling thread. */
TF_CAPI_EXPORT void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
                                                                   TFE_ContextDevicePlacementPolicy policy);
TF_CAPI_EXPORT TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context);

/* Always TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT void TFE_ContextSetServerDef(TFE_Context* context, int keep_alive_seconds, const void* server_def,
                                            size_t length, TF_Status* status);

/* These do nothing: a resource with no name is freed with its last handle. */
TF_CAPI_EXPORT void TFE_ContextStartStep(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextEndStep(TFE_Context* context);

/* ---- Handles ---- */

/* A counted reference to a tensor on a device. Asking for its shape or value waits until it is computed. */
typedef struct TFE_TensorHandle TFE_TensorHandle;

/* A new handle on the first CPU. It shares the tensor's memory, unless that holds strings. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);

/* The same pointer, to be deleted once more. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status);

/* A new handle. The device's name may be as short as "CPU:1". Copies between CPUs share their memory. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
                                                              const char* device, TF_Status* status);

/* A new tensor on the host. It may share memory with handles and variables, so do not write to it. */
TF_CAPI_EXPORT TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);

/* On failure the last three give -1. */
TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);

/* Where the op that made it ran, and where its bytes are. The library owns the strings. */
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status);

/* The shape that a tensor has on its device, which is its own. */
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;

TF_CAPI_EXPORT TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info);
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int axis);

/* ---- Ops ---- */

/* One use of an op, or of a function of the context. One thread at a time may use it. */
typedef struct TFE_Op TFE_Op;

TF_CAPI_EXPORT TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteOp(TFE_Op* op);

/* The op owns the name, and the program owns the context. */
TF_CAPI_EXPORT const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);

/* A whole name, or a part such as "/cpu:1". After a run, the getter gives the whole name of the device that was used. */
TF_CAPI_EXPORT void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status);
TF_CAPI_EXPORT const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);

/* The op takes a reference of its own, and sets the attrs for dtypes and counts. It stops setting them if a list is
 * added one handle at a time. If the op has the only reference when it runs, it may reuse the input's memory. */
TF_CAPI_EXPORT void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status);

/* The inputs of all arguments, in order. The op keeps its reference. */
TF_CAPI_EXPORT int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status);

/* How many tensors an argument stands for. It is TF_NOT_FOUND until the attr that says so is set. */
TF_CAPI_EXPORT int TFE_OpGetInputLength(TFE_Op* op, const char* argument, TF_Status* status);
TF_CAPI_EXPORT int TFE_OpGetOutputLength(TFE_Op* op, const char* argument, TF_Status* status);

TF_CAPI_EXPORT TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list, TF_Status* status);
TF_CAPI_EXPORT TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* op, const char* name,
                                                 unsigned char* is_list, TF_Status* status);

/* The first value that an attr is given, or that an input implies, stays. One that the op does not declare is ignored.
 * A setter with no status reports its failure through TFE_Execute. A rank or a size of -1 is unknown. */
TF_CAPI_EXPORT void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value);
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value);
TF_CAPI_EXPORT void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value);
TF_CAPI_EXPORT void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value);
TF_CAPI_EXPORT void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(TFE_Op* op, const char* name, const TFE_Op* value);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* value, size_t length);
TF_CAPI_EXPORT void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values,
                                            const size_t* lengths, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count);
TF_CAPI_EXPORT void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* ranks,
                                           int count, TF_Status* status);
TF_CAPI_EXPORT void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* name, const TFE_Op** values, int count);

/* Runs the op, or queues it, and gives a new handle for each output. `*count` is the room in `outputs`, and becomes
 * their number. The op lets go of its inputs, and keeps its attrs. */
TF_CAPI_EXPORT void TFE_Execute(TFE_Op* op, TFE_TensorHandle** outputs, int* count, TF_Status* status);

/* ---- Functions ---- */

/* Makes a function's name an op of the context. Its body is checked at its first call. A function that is added twice
 * must be the same, and takes two removals. */
TF_CAPI_EXPORT void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextAddFunctionDef(TFE_Context* context, const char* function_def, size_t length,
                                              TF_Status* status);

/* Waits first for the calls that are queued. */
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status);
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name);

/* While it is enabled, each call adds its graphs to a RunMetadata. Exporting waits for the calling thread's queued ops,
 * and empties it, as disabling does. */
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(TFE_Context* context, TF_Buffer* result, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
