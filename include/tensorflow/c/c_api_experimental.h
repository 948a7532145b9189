/* The functions that TensorFlow calls experimental. */
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A new buffer with a ConfigProto that has this count of CPUs. The two flags have no effect. */
TF_CAPI_EXPORT TF_Buffer* TF_CreateConfig(unsigned char use_xla, unsigned char grow_gpu_memory, unsigned int cpus);

/* A new buffer with a RunOptions that does, or does not, ask for a trace. */
TF_CAPI_EXPORT TF_Buffer* TF_CreateRunOptions(unsigned char trace);

/* XLA's switches are accepted and remembered, and mean nothing: every graph is compiled. A setter that has a result
 * gives the earlier value. */
TF_CAPI_EXPORT void TF_EnableXLACompilation(TF_SessionOptions* options, unsigned char on);
TF_CAPI_EXPORT unsigned char TF_SetXlaEnableLazyCompilation(unsigned char on);
TF_CAPI_EXPORT unsigned char TF_SetTfXlaCpuGlobalJit(unsigned char on);
TF_CAPI_EXPORT void TF_SetXlaAutoJitMode(const char* mode);
TF_CAPI_EXPORT unsigned char TF_GetXlaAutoJitEnabled(void);
TF_CAPI_EXPORT void TF_SetXlaMinClusterSize(int size);
TF_CAPI_EXPORT void TF_SetXlaConstantFoldingDisabled(unsigned char on);
TF_CAPI_EXPORT unsigned char TF_GetXlaConstantFoldingDisabled(void);

/* Protobuf's text format, in a string for the program to free(). */
TF_CAPI_EXPORT const char* TF_GraphDebugString(TF_Graph* graph, size_t* length);
TF_CAPI_EXPORT char* TF_FunctionDebugString(TF_Function* function, size_t* length);

/* Runs the node "fifo_queue_enqueue_ID" with the tensor fed to "arg_tensor_enqueue_ID". It waits for room. */
TF_CAPI_EXPORT void TF_EnqueueNamedTensor(TF_Session* session, int id, TF_Tensor* tensor, TF_Status* status);

/* Fetches a new tensor from the node "fifo_queue_dequeue_ID". It waits for one. */
TF_CAPI_EXPORT TF_Tensor* TF_DequeueNamedTensor(TF_Session* session, int id, TF_Status* status);

/* The tensors of a V2 or V1 checkpoint. One that is stored in slices is listed and read whole. */
typedef struct TF_CheckpointReader TF_CheckpointReader;

TF_CAPI_EXPORT TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader* reader);

/* The count of tensors, and their names in sorted order. An index that is out of range gives null. */
TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader* reader);
TF_CAPI_EXPORT const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index);

/* For a name that is absent, the dtype is 0 and the rank is -1. */
TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name);
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name, int64_t* dims,
                                                        int rank, TF_Status* status);

/* Gives a new tensor. */
TF_CAPI_EXPORT TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name,
                                                       TF_Status* status);

/* The attr that holds the length of an op's list argument. The library owns the string. */
TF_CAPI_EXPORT const char* TF_GetNumberAttrForOpListInput(const char* op, int index, TF_Status* status);
TF_CAPI_EXPORT int TF_OpIsStateful(const char* op, TF_Status* status);

/* Does nothing. */
TF_CAPI_EXPORT void TF_InitMain(const char* usage, int* argc, char*** argv);

/* A TCP port that is free on the loopback address, or -1. */
TF_CAPI_EXPORT int TF_PickUnusedPortOrDie(void);

/* Like TF_LoadLibrary, these are not supported. */
TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char* file, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);

/* Sessions that have run keep the function. */
TF_CAPI_EXPORT void TF_GraphRemoveFunction(TF_Graph* graph, const char* name, TF_Status* status);

TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status* status, const char* message);

/* Whether a node that asks to be placed with an absent one fails the import, as it does by default. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* options,
                                                                             unsigned char on);

/* ---- For eager execution ---- */

/* A new handle, on a copy of one element. A string is given as a TF_TString. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType dtype, void* data, size_t length,
                                                               TF_Status* status);

/* The context's collectives, those that are waiting and later ones, fail with the error that is passed in. */
TF_CAPI_EXPORT void TFE_AbortCollectiveOps(TFE_Context* context, TF_Status* reason);

/* These need a cluster, and give TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT TF_Buffer* TFE_GetServerDef(const char* text, TF_Status* status);
TF_CAPI_EXPORT void TFE_EnableCollectiveOps(TFE_Context* context, const void* server_def, size_t length,
                                            TF_Status* status);
TF_CAPI_EXPORT void TFE_CollectiveOpsCheckPeerHealth(TFE_Context* context, const char* task, int64_t timeout_ms,
                                                     TF_Status* status);

/* An op with some type attrs. The check gives TF_NOT_FOUND unless the op takes those on a kind of device, as "CPU". */
typedef struct TF_AttrBuilder TF_AttrBuilder;

TF_CAPI_EXPORT TF_AttrBuilder* TF_NewAttrBuilder(const char* op);
TF_CAPI_EXPORT void TF_DeleteAttrBuilder(TF_AttrBuilder* builder);
TF_CAPI_EXPORT void TF_AttrBuilderSetType(TF_AttrBuilder* builder, const char* name, TF_DataType value);
TF_CAPI_EXPORT void TF_AttrBuilderSetTypeList(TF_AttrBuilder* builder, const char* name, const TF_DataType* values,
                                              int count);
TF_CAPI_EXPORT void TF_AttrBuilderCheckCanRunOnDevice(TF_AttrBuilder* builder, const char* kind, TF_Status* status);

/* A rank or a size of -1 is unknown, as is a dtype of 0. Read the fields, and change them through the functions. */
typedef struct TF_ShapeAndType {
  int num_dims;
  int64_t* dims;
  TF_DataType dtype;
} TF_ShapeAndType;

typedef struct TF_ShapeAndTypeList {
  int num_items;
  TF_ShapeAndType* items;
} TF_ShapeAndTypeList;

/* The items begin as scalars. An index that is out of range changes nothing. */
TF_CAPI_EXPORT TF_ShapeAndTypeList* TF_NewShapeAndTypeList(int count);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetShape(TF_ShapeAndTypeList* list, int index, const int64_t* dims, int rank);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetUnknownShape(TF_ShapeAndTypeList* list, int index);
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetDtype(TF_ShapeAndTypeList* list, int index, TF_DataType dtype);
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeList(TF_ShapeAndTypeList* list);

/* Deletes the lists, and frees the array. */
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeListArray(TF_ShapeAndTypeList** lists, int count);

/* Gives a new list of the shapes of the op's outputs. The op's own inputs play no part: `shapes` has an item for each.
 * The next three may be null, and otherwise say more about each input: its value, its value read as a shape, and what
 * its resource holds. `held_results` may be null, and receives null. */
TF_CAPI_EXPORT void TFE_InferShapes(TFE_Op* op, TF_ShapeAndTypeList* shapes, TF_Tensor** values,
                                    TF_ShapeAndTypeList* values_as_shapes, TF_ShapeAndTypeList** held,
                                    TF_ShapeAndTypeList** results, TF_ShapeAndTypeList*** held_results,
                                    TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
