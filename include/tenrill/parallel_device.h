/* A custom device that runs each op once on each of several devices. TensorFlow has no C functions for it. */
#ifndef TENRILL_PARALLEL_DEVICE_H_
#define TENRILL_PARALLEL_DEVICE_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Adds a parallel device under a whole name. A component's name may be as short as "CPU:1".
 *
 * Ops must be placed on it by that name, and take only its own tensors. TPUReplicatedInput packs a tensor for each
 * component into one of those, and TPUReplicatedOutput unpacks it. Each component has a thread, so collectives meet. */
TF_CAPI_EXPORT void Tenrill_RegisterParallelDevice(TFE_Context* context, const char* name,
                                                   const char* const* components, int count, TF_Status* status);

/* An op that is running on the components. */
typedef struct Tenrill_ParallelRun Tenrill_ParallelRun;

/* Like TFE_Execute for an op on a parallel device, but it does not wait. Every run that it gives must be joined. */
TF_CAPI_EXPORT Tenrill_ParallelRun* Tenrill_ParallelStartExecute(TFE_Op* op, TF_Status* status);

/* Waits for every component, and deletes the run. A component that fails cancels the others, and its error is the one
 * that is reported. `outputs` and `*count` are as for TFE_Execute. */
TF_CAPI_EXPORT void Tenrill_ParallelJoin(Tenrill_ParallelRun* run, TFE_TensorHandle** outputs, int* count,
                                         TF_Status* status);

/* Any handle's value in words, with no NUL after them. A parallel tensor lists that of each component. */
TF_CAPI_EXPORT void Tenrill_TensorHandleSummary(TFE_TensorHandle* handle, TF_Buffer* result, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
