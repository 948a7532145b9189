/* A dtype, a shape, and elements in row-major order. The elements of a TF_STRING tensor are TF_TString. */
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Tensor TF_Tensor;

/* A tensor with `length` bytes for the program to fill. Numbers begin with any value. Strings begin empty, and are
 * freed with the tensor. Returns null if the dtype or shape is invalid, or if the numbers need more bytes. */
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int rank, size_t length);

/* A tensor on the program's memory, which the library never writes. Numbers that are not aligned to
 * TF_TensorDefaultAlignment are copied. Strings are never copied, and never freed.
 *
 * `deallocator` runs once, on the thread that drops the last reference to the memory. That is before this call
 * returns if the data is copied, or if the call fails and returns null. */
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                                       void (*deallocator)(void* data, size_t length, void* argument),
                                       void* argument);

TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);

/* -1 if there is no such axis. */
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);

TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);

/* Not null, even for an empty tensor. */
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);

TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

/* Does nothing if the shape is invalid, or needs more bytes than the tensor has. */
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank);

/* Returns `tensor` if the library allocated its memory and nothing shares it, and otherwise null. */
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

/* Makes `to` share the bytes of `from`, under a dtype and shape of the same byte size. */
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to, const int64_t* dims,
                                         int rank, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
