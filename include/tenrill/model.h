/* Running a model by the names in its signatures, training it, and saving it. TensorFlow has none of these. */
#ifndef TENRILL_MODEL_H_
#define TENRILL_MODEL_H_

#include <stdbool.h>

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any number of threads may use one at once. */
typedef struct Tenrill_Model Tenrill_Model;

/* Loads a SavedModel's only meta graph, or the one tagged "serve"; or else a GraphDef or meta graph file. */
TF_CAPI_EXPORT Tenrill_Model* Tenrill_LoadModel(const char* path, TF_Status* status);

TF_CAPI_EXPORT void Tenrill_DeleteModel(Tenrill_Model* model);

/* Runs a signature; null means the only one, or "serving_default". The caller deletes the outputs, which are null
 * after a failure. */
TF_CAPI_EXPORT void Tenrill_ModelRun(const Tenrill_Model* model, const char* signature, const char* const* input_names,
                                     TF_Tensor* const* inputs, int input_count, const char* const* output_names,
                                     TF_Tensor** outputs, int output_count, TF_Status* status);

/* Like Tenrill_ModelRun, but as an eager op of `context`, so that a tape records it. */
TF_CAPI_EXPORT void Tenrill_ModelCall(const Tenrill_Model* model, TFE_Context* context, const char* signature,
                                      const char* const* input_names, TFE_TensorHandle* const* inputs, int input_count,
                                      const char* const* output_names, TFE_TensorHandle** outputs, int output_count,
                                      TF_Status* status);

/* The resource variables that the signatures use. Handles and names belong to the model. An op that assigns to a
 * handle changes the model. */
TF_CAPI_EXPORT int Tenrill_ModelVariableCount(const Tenrill_Model* model, TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Tenrill_ModelVariable(const Tenrill_Model* model, int index, TF_Status* status);
TF_CAPI_EXPORT const char* Tenrill_ModelVariableName(const Tenrill_Model* model, int index, TF_Status* status);
TF_CAPI_EXPORT bool Tenrill_ModelVariableIsTrainable(const Tenrill_Model* model, int index, TF_Status* status);

/* Writes the SavedModel that was loaded, with its state as it is now. The folder must be absent, be empty or hold a
 * SavedModel. Wherever the save stops, it has all of the old model or all of the new one. */
TF_CAPI_EXPORT void Tenrill_ModelSave(const Tenrill_Model* model, const char* folder, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
