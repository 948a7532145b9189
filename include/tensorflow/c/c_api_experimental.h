/* The functions that TensorFlow calls experimental. */
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A new buffer with a ConfigProto that has this count of CPUs. The two flags have no effect. */
TF_CAPI_EXPORT TF_Buffer* TF_CreateConfig(unsigned char use_xla, unsigned char grow_gpu_memory, unsigned int cpus);

/* A new buffer with a RunOptions that does, or does not, ask for a trace. */
TF_CAPI_EXPORT TF_Buffer* TF_CreateRunOptions(unsigned char trace);

/* Sessions that have run keep the function. */
TF_CAPI_EXPORT void TF_GraphRemoveFunction(TF_Graph* graph, const char* name, TF_Status* status);

TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status* status, const char* message);

/* Whether a node that asks to be placed with an absent one fails the import, as it does by default. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* options,
                                                                             unsigned char on);

#ifdef __cplusplus
}
#endif

#endif
