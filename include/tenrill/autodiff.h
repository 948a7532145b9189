/* Gradient tapes, forward accumulators and gradient rules. TensorFlow has no C functions for them. */
#ifndef TENRILL_AUTODIFF_H_
#define TENRILL_AUTODIFF_H_

#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tapes ---- */

/* Records the ops that depend on what it watches. It frees a record when the last handle to its outputs is deleted. */
typedef struct Tenrill_Tape Tenrill_Tape;

enum {
  /* It gives gradients more than once. Without this, a second request is TF_INTERNAL. */
  TENRILL_TAPE_PERSISTENT = 1,
  /* It does not watch each variable that is used. */
  TENRILL_TAPE_ONLY_WATCHED = 2
};

TF_CAPI_EXPORT Tenrill_Tape* Tenrill_NewTape(int flags, TF_Status* status);
TF_CAPI_EXPORT void Tenrill_DeleteTape(Tenrill_Tape* tape);

/* In between, the tape sees the ops that this thread executes. It may be started again. A tape or an accumulator also
 * sees the work of those that were started after it, and of any gradient that is asked for meanwhile. */
TF_CAPI_EXPORT void Tenrill_TapeStart(Tenrill_Tape* tape, TF_Status* status);
TF_CAPI_EXPORT void Tenrill_TapeStop(Tenrill_Tape* tape, TF_Status* status);

/* A tensor is known by its handle and those that TFE_TensorHandleCopySharingTensor makes of it. */
TF_CAPI_EXPORT void Tenrill_TapeWatch(Tenrill_Tape* tape, TFE_TensorHandle* handle, TF_Status* status);

/* Gives a new handle to the gradient of the sum of the targets for each source, or null if none flows to it.
 *
 * `output_gradients` is null, or has an entry for each target; null stands for ones. If `rows` is null, every gradient
 * is dense. If not, that of a gather has only some rows, and `rows` gets their indices, which may repeat; it gets null
 * for a dense one. */
TF_CAPI_EXPORT void Tenrill_TapeGradient(Tenrill_Tape* tape, TFE_Context* context, TFE_TensorHandle* const* targets,
                                         TFE_TensorHandle* const* output_gradients, int target_count,
                                         TFE_TensorHandle* const* sources, int source_count,
                                         TFE_TensorHandle** gradients, TFE_TensorHandle** rows, TF_Status* status);

/* ---- Forward accumulators ---- */

/* Computes the tangents of each op's outputs as it runs, and frees each with its tensor. */
typedef struct Tenrill_Accumulator Tenrill_Accumulator;

TF_CAPI_EXPORT Tenrill_Accumulator* Tenrill_NewAccumulator(void);
TF_CAPI_EXPORT void Tenrill_DeleteAccumulator(Tenrill_Accumulator* accumulator);

/* As for a tape. */
TF_CAPI_EXPORT void Tenrill_AccumulatorStart(Tenrill_Accumulator* accumulator, TF_Status* status);
TF_CAPI_EXPORT void Tenrill_AccumulatorStop(Tenrill_Accumulator* accumulator, TF_Status* status);

/* Adds to the tangent of a tensor or a variable. */
TF_CAPI_EXPORT void Tenrill_AccumulatorWatch(Tenrill_Accumulator* accumulator, TFE_Context* context,
                                             TFE_TensorHandle* primal, TFE_TensorHandle* tangent, TF_Status* status);

/* Null if there is none. The accumulator owns it, until the primal is deleted or watched again. */
TF_CAPI_EXPORT TFE_TensorHandle* Tenrill_AccumulatorTangent(Tenrill_Accumulator* accumulator, TFE_TensorHandle* primal,
                                                            TF_Status* status);

/* ---- The same, for the tensors of the unified API, eagerly or while tracing ---- */

TF_CAPI_EXPORT void Tenrill_TapeWatchAbstract(Tenrill_Tape* tape, TF_AbstractTensor* tensor, TF_Status* status);

/* Every gradient is dense. */
TF_CAPI_EXPORT void Tenrill_TapeGradientAbstract(Tenrill_Tape* tape, TF_ExecutionContext* context,
                                                 TF_AbstractTensor* const* targets,
                                                 TF_AbstractTensor* const* output_gradients, int target_count,
                                                 TF_AbstractTensor* const* sources, int source_count,
                                                 TF_AbstractTensor** gradients, TF_Status* status);

TF_CAPI_EXPORT void Tenrill_AccumulatorWatchAbstract(Tenrill_Accumulator* accumulator, TF_ExecutionContext* context,
                                                     TF_AbstractTensor* primal, TF_AbstractTensor* tangent,
                                                     TF_Status* status);

/* The caller deletes this one. */
TF_CAPI_EXPORT TF_AbstractTensor* Tenrill_AccumulatorTangentAbstract(Tenrill_Accumulator* accumulator,
                                                                     TF_AbstractTensor* primal, TF_Status* status);

/* ---- Rules ---- */

/* Registers a rule for the process. It serves the op or function of that name, and each node or op that has the name in
 * its attr "_gradient_op_type". A name that has a rule is TF_ALREADY_EXISTS.
 *
 * The function takes the op's inputs and its outputs' gradients, and gives the inputs' gradients. Its attrs are set from
 * the op's. If it is null, a gradient through the op is TF_INVALID_ARGUMENT. */
TF_CAPI_EXPORT void Tenrill_RegisterGradient(const char* name, const TF_Function* gradient, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
