/* One way to apply ops, which either runs them or traces them into a function. */
#ifndef TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_ExecutionContext TF_ExecutionContext;
typedef struct TF_AbstractTensor TF_AbstractTensor;
typedef struct TF_AbstractOp TF_AbstractOp;
typedef struct TF_AbstractFunction TF_AbstractFunction;
typedef struct TF_OutputList TF_OutputList;

/* A rank or a size of -1 is unknown. */
typedef struct TF_Shape {
  int num_dims;
  int64_t* dim_sizes;
} TF_Shape;

/* Contexts */

/* Accepts "graphdef" and "mlir", which trace alike. */
TF_CAPI_EXPORT void TF_SetTracingImplementation(const char* name, TF_Status* status);

/* A context that traces a function of this name. */
TF_CAPI_EXPORT TF_ExecutionContext* TF_CreateFunction(const char* name, TF_Status* status);

TF_CAPI_EXPORT TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions* options, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteExecutionContext(TF_ExecutionContext* context);

/* The result belongs to `context`, which must be eager. */
TF_CAPI_EXPORT TFE_Context* TF_ExecutionContextGetTFEContext(TF_ExecutionContext* context, TF_Status* status);

/* Functions */

TF_CAPI_EXPORT TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext* context, TF_DataType dtype,
                                                          TF_Shape shape, TF_Status* status);

/* Ends a trace and deletes its context, even on failure. The results must have been traced in it. */
TF_CAPI_EXPORT TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext* context, TF_OutputList* results,
                                                        TF_Status* status);

TF_CAPI_EXPORT void TF_DeleteAbstractFunction(TF_AbstractFunction* function);

/* Makes the function's name an op type of an eager context. */
TF_CAPI_EXPORT void TF_ExecutionContextRegisterFunction(TF_ExecutionContext* context, TF_AbstractFunction* function,
                                                        TF_Status* status);

/* Tensors */

/* Takes over the handle: delete the result in its place. */
TF_CAPI_EXPORT TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle* handle, TF_Status* status);

/* The result belongs to `tensor`, which must be eager. */
TF_CAPI_EXPORT TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* tensor, TF_Status* status);

TF_CAPI_EXPORT void TF_DeleteAbstractTensor(TF_AbstractTensor* tensor);

/* Ops. Set the type, then in a trace the name, and then any attrs. An eager op takes no name. */

TF_CAPI_EXPORT TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext* context);
TF_CAPI_EXPORT void TF_DeleteAbstractOp(TF_AbstractOp* op);
TF_CAPI_EXPORT void TF_AbstractOpSetOpType(TF_AbstractOp* op, const char* const type, TF_Status* status);

/* The node's name gets a number, so names may repeat. */
TF_CAPI_EXPORT void TF_AbstractOpSetOpName(TF_AbstractOp* op, const char* const name, TF_Status* status);

TF_CAPI_EXPORT void TF_AbstractOpSetAttrType(TF_AbstractOp* op, const char* const name, TF_DataType value,
                                             TF_Status* status);

/* Puts new tensors in `outputs`, for the caller to delete. An eager op needs TF_OutputListSetNumOutputs first. */
TF_CAPI_EXPORT void TF_ExecuteOperation(TF_AbstractOp* op, int input_count, TF_AbstractTensor* const* inputs,
                                        TF_OutputList* outputs, TF_Status* status);

/* Lists, which do not own their tensors */

TF_CAPI_EXPORT TF_OutputList* TF_NewOutputList(void);
TF_CAPI_EXPORT void TF_DeleteOutputList(TF_OutputList* list);

/* Replaces the contents with this many empty places. */
TF_CAPI_EXPORT void TF_OutputListSetNumOutputs(TF_OutputList* list, int count, TF_Status* status);

TF_CAPI_EXPORT int TF_OutputListNumOutputs(TF_OutputList* list);
TF_CAPI_EXPORT TF_AbstractTensor* TF_OutputListGet(TF_OutputList* list, int index);
TF_CAPI_EXPORT void TF_OutputListPushBack(TF_OutputList* list, TF_AbstractTensor* tensor, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
