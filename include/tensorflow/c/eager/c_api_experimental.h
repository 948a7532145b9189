/* The eager functions that TensorFlow calls experimental. */
#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/monitoring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Contexts ---- */

/* With soft placement, an op that asks for an absent device runs on the CPU. The log goes to stderr. */
TF_CAPI_EXPORT void TFE_ContextSetSoftDevicePlacement(TFE_Context* context, unsigned char on, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char on, TF_Status* status);

/* Gives the task that `prefix` names, or this one if it is empty, `count` CPU devices. It must have none yet but the
 * first. No other call may use the context meanwhile. */
TF_CAPI_EXPORT void TFE_SetLogicalCpuDevices(TFE_Context* context, int count, const char* prefix, TF_Status* status);

/* The job, replica and task of this process. */
TF_CAPI_EXPORT void TFE_HostAddressSpace(TFE_Context* context, TF_Buffer* result);

/* The same as TFE_ContextEnableRunMetadata and TFE_ContextDisableRunMetadata. */
TF_CAPI_EXPORT void TFE_ContextEnableGraphCollection(TFE_Context* context);
TF_CAPI_EXPORT void TFE_ContextDisableGraphCollection(TFE_Context* context);

/* A function of the context: encoded, or as a new TF_Function. */
TF_CAPI_EXPORT void TFE_ContextGetFunctionDef(TFE_Context* context, const char* name, TF_Buffer* result,
                                              TF_Status* status);
TF_CAPI_EXPORT TF_Function* TFE_ContextGetFunction(TFE_Context* context, const char* name, TF_Status* status);

/* Both results are always empty. */
TF_CAPI_EXPORT void TFE_ContextGetGraphDebugInfo(TFE_Context* context, const char* function, TF_Buffer* result,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TFE_GetExecutedOpNames(TFE_Context* context, TF_Buffer* result, TF_Status* status);

/* These are accepted, and mean nothing. */
TF_CAPI_EXPORT void TFE_ContextSetRunEagerOpAsFunction(TFE_Context* context, unsigned char on, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextSetJitCompileRewrite(TFE_Context* context, unsigned char on, TF_Status* status);

/* If it is on, TFE_NewContext gives TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT void TFE_ContextOptionsSetTfrt(TFE_ContextOptions* options, bool on);

/* ---- Handles ---- */

/* A new tensor, for the program to fill. */
TF_CAPI_EXPORT TF_Tensor* TFE_AllocateHostTensor(TFE_Context* context, TF_DataType dtype, const int64_t* dims, int rank,
                                                 TF_Status* status);

/* The same as TFE_NewTensorHandle. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* context, TF_Tensor* tensor,
                                                               TF_Status* status);

/* A new handle on the program's memory, which is never written. `deallocate` runs once nothing needs it, even on
 * failure. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromDeviceMemory(
    TFE_Context* context, const char* device, TF_DataType dtype, const int64_t* dims, int rank, void* data,
    size_t length, void (*deallocate)(void* data, size_t length, void* argument), void* argument, TF_Status* status);

/* A new handle, on a COMPOSITE device, that stands for whichever of these is on the device of the op that reads it. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_CreatePackedTensorHandle(TFE_Context* context, TFE_TensorHandle** handles,
                                                              int* count, TF_Status* status);

/* The bytes of a numeric tensor, which last as long as the handle. On a custom device, the pointer is its `data`. */
TF_CAPI_EXPORT void* TFE_TensorHandleDevicePointer(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle* handle, TF_Status* status);

/* The end of the device's name, such as "CPU" and 0. */
TF_CAPI_EXPORT const char* TFE_TensorHandleDeviceType(TFE_TensorHandle* handle, TF_Status* status);
TF_CAPI_EXPORT int TFE_TensorHandleDeviceID(TFE_TensorHandle* handle, TF_Status* status);

/* TF_OK for any handle: a poisoned one gives its error when it is read. */
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle* handle, TF_Status* status);

/* ---- Ops ---- */

/* Makes it a new op, with no inputs or attrs. `device` may be null. */
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op* op, const char* name, const char* device, TF_Status* status);

/* Sets an attr to an encoded AttrValue. */
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* name, const void* value, size_t length,
                                            TF_Status* status);

/* An op's attrs, which last as long as it does. */
typedef struct TFE_OpAttrs TFE_OpAttrs;

TF_CAPI_EXPORT const TFE_OpAttrs* TFE_OpGetAttrs(const TFE_Op* op);

/* Sets those that the op does not have yet. */
TF_CAPI_EXPORT void TFE_OpAddAttrs(TFE_Op* op, const TFE_OpAttrs* attrs);

/* Gives a NameAttrList, with the defaults of the attrs that are not set. */
TF_CAPI_EXPORT void TFE_OpAttrsSerialize(const TFE_OpAttrs* attrs, TF_Buffer* result, TF_Status* status);

/* ---- Executors ---- */

/* Runs ops in the order that they are given. If it is asynchronous, a kernel's error poisons its outputs and those of
 * the ops queued behind it, and is the result of every later op and wait until it is cleared. */
typedef struct TFE_Executor TFE_Executor;

/* TFE_Execute does not return while `in_flight_limit` ops are unfinished; 0 sets no limit. `streams` has no effect. */
TF_CAPI_EXPORT TFE_Executor* TFE_NewExecutor(bool is_async, bool streams, int in_flight_limit);

/* It does not wait. Queued ops still run, and threads that were given the executor keep it. */
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);

TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor* executor);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);

/* Handles that were poisoned stay so. */
TF_CAPI_EXPORT void TFE_ExecutorClearError(TFE_Executor* executor);

/* The executor of the calling thread's ops. The getter's result is to be deleted. */
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context* context, TFE_Executor* executor);
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context);

/* Waits for the executors of all threads. It clears their errors, and reports the first. */
TF_CAPI_EXPORT void TFE_ContextAsyncWait(TFE_Context* context, TF_Status* status);

/* ---- Cancellation ---- */

/* Cancels, once and for good, the calls of functions and the ops that wait. Other ops run regardless. */
typedef struct TFE_CancellationManager TFE_CancellationManager;
typedef int64_t TFE_CancellationToken;

/* It runs on the thread that cancels. */
typedef struct TFE_CancelCallback {
  void (*callback)(void* context);
  void* context;
} TFE_CancelCallback;

/* Deleting a manager cancels. */
TF_CAPI_EXPORT TFE_CancellationManager* TFE_NewCancellationManager(void);
TF_CAPI_EXPORT void TFE_DeleteCancellationManager(TFE_CancellationManager* manager);
TF_CAPI_EXPORT void TFE_OpSetCancellationManager(TFE_Op* op, TFE_CancellationManager* manager, TF_Status* status);

/* A manager is cancelling while its callbacks run, and cancelled afterwards. */
TF_CAPI_EXPORT void TFE_CancellationManagerStartCancel(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelling(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelled(TFE_CancellationManager* manager);

/* A token names one callback. The three that follow give false once it is too late. Deregistering then waits for the
 * callbacks to finish, so a callback must use the form that only tries. */
TF_CAPI_EXPORT TFE_CancellationToken TFE_CancellationManagerGetToken(TFE_CancellationManager* manager);
TF_CAPI_EXPORT bool TFE_CancellationManagerRegisterCallback(TFE_CancellationManager* manager,
                                                            TFE_CancellationToken token,
                                                            const TFE_CancelCallback* callback, const char* name);
TF_CAPI_EXPORT bool TFE_CancellationManagerDeregisterCallback(TFE_CancellationManager* manager,
                                                              TFE_CancellationToken token);
TF_CAPI_EXPORT bool TFE_CancellationManagerTryDeregisterCallback(TFE_CancellationManager* manager,
                                                                 TFE_CancellationToken token);

/* ---- Custom devices ---- */

#define TFE_CUSTOM_DEVICE_VERSION 4

#ifdef __cplusplus
#define TFE_INITIALLY(value) = value
#else
#define TFE_INITIALLY(value)
#endif

/* A device that the program implements, as examples/c/logging_device.c does. The functions run on whichever threads use
 * the context, and their errors reach the caller unchanged. They borrow the handles that they get, and give new ones. */
typedef struct TFE_CustomDevice {
  int version TFE_INITIALLY(TFE_CUSTOM_DEVICE_VERSION);
  TFE_TensorHandle* (*copy_tensor_to_device)(TFE_Context* context, TFE_TensorHandle* handle, TF_Status* status,
                                             void* info);
  TFE_TensorHandle* (*copy_tensor_from_device)(TFE_Context* context, TFE_TensorHandle* handle, const char* target,
                                               TF_Status* status, void* info);

  /* Gets an op that is placed on the device, or that is not placed and has an input there. The inputs are as they were
   * given. `*count` is as for TFE_Execute. */
  void (*execute)(const TFE_Op* op, int* count, TFE_TensorHandle** outputs, TF_Status* status, void* info);

  /* Runs when the context is deleted, or when registering fails. */
  void (*delete_device)(void* info);

  /* May be null. Does the work of TFE_CreatePackedTensorHandle when a handle is on the device. */
  TFE_TensorHandle* (*pack)(TFE_Context* context, TFE_TensorHandle** handles, int count, TF_Status* status,
                            void* info) TFE_INITIALLY(NULL);

  /* May be null. Decides whether an op with an input on the device runs there. Without it, a resource decides. */
  bool (*shall_pin_to_this_device)(const TFE_Op* op, TF_Status* status) TFE_INITIALLY(NULL);
} TFE_CustomDevice;

/* The name must be whole, as "/job:localhost/replica:0/task:0/device:CUSTOM:0" is, and not be taken. */
TF_CAPI_EXPORT void TFE_RegisterCustomDevice(TFE_Context* context, TFE_CustomDevice device, const char* name,
                                             void* info, TF_Status* status);
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context* context, const char* name);

typedef struct TFE_CustomDeviceTensorHandleMethods {
  int version TFE_INITIALLY(TFE_CUSTOM_DEVICE_VERSION);
  int (*num_dims)(void* data, TF_Status* status);
  int64_t (*dim)(void* data, int axis, TF_Status* status);
  void (*deallocator)(void* data);

  /* May be null. Gives a new buffer with the value in words. */
  TF_Buffer* (*summarize)(void* data, TF_Status* status) TFE_INITIALLY(NULL);
} TFE_CustomDeviceTensorHandleMethods, TFE_CustomDeviceTensorHandle;

#undef TFE_INITIALLY

/* A new handle on a custom device. It owns `data`, even on failure. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewCustomDeviceTensorHandle(TFE_Context* context, const char* device,
                                                                 TF_DataType dtype, void* data,
                                                                 TFE_CustomDeviceTensorHandleMethods methods,
                                                                 TF_Status* status);

/* ---- Clusters ---- */

/* A context is never in a cluster, so these give TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeout(TFE_Context* context, int keep_alive_seconds,
                                                       const void* server_def, size_t length, int64_t timeout_ms,
                                                       TF_Status* status, bool clear_contexts);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context* context, int keep_alive_seconds,
                                                                 const void* server_def, size_t length,
                                                                 int64_t timeout_ms, int retries, TF_Status* status,
                                                                 bool clear_contexts);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDef(TFE_Context* context, int keep_alive_seconds, const void* server_def,
                                               size_t length, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDefWithTimeout(TFE_Context* context, int keep_alive_seconds,
                                                          const void* server_def, size_t length, int64_t timeout_ms,
                                                          TF_Status* status);
TF_CAPI_EXPORT void TFE_InitializeLocalOnlyContext(TFE_Context* context, int keep_alive_seconds, const void* server_def,
                                                   size_t length, TF_Status* status);

/* False, with TF_INVALID_ARGUMENT. */
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(TFE_Context* context, const char* task, TF_Status* status);

/* Always 0. */
TF_CAPI_EXPORT uint64_t TFE_GetContextId(TFE_Context* context);

/* There is no coordination service, so these give TF_FAILED_PRECONDITION. */
TF_CAPI_EXPORT void TFE_InsertConfigKeyValue(TFE_Context* context, const char* key, const char* value,
                                             TF_Status* status);
TF_CAPI_EXPORT void TFE_GetConfigKeyValue(TFE_Context* context, const char* key, int64_t timeout_ms, TF_Buffer* result,
                                          TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteConfigKeyValue(TFE_Context* context, const char* key, TF_Status* status);
TF_CAPI_EXPORT void TFE_ReportErrorToCluster(TFE_Context* context, int code, const char* message, TF_Status* status);
TF_CAPI_EXPORT void TFE_WaitAtBarrier(TFE_Context* context, const char* barrier, int64_t timeout_ms, TF_Status* status);
#ifdef __cplusplus
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context* context, const TF_Buffer& tasks, void* states, TF_Status* status);
#else
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context* context, const TF_Buffer* tasks, void* states, TF_Status* status);
#endif

#ifdef __cplusplus
}
#endif

#endif
