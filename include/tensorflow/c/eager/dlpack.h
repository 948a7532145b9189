/* Sharing tensors with other libraries through DLPack, without a copy. Its own header describes its structs. */
#ifndef TENSORFLOW_C_EAGER_DLPACK_H_
#define TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A new DLManagedTensor on the handle's memory, which lasts until its deleter is called. */
TF_CAPI_EXPORT void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status);

/* A new handle on a row-major DLManagedTensor in the host's memory, which is never written. The handle calls its
 * deleter. On failure it stays the program's. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_HandleFromDLPack(void* tensor, TF_Status* status, TFE_Context* context);

TF_CAPI_EXPORT void TFE_CallDLManagedTensorDeleter(void* tensor);

/* A DLDevice, for the program to free(). */
TF_CAPI_EXPORT void* TFE_GetDLDevice(TFE_TensorHandle* handle, TF_Status* status);

#ifdef __cplusplus
}

/* TensorFlow has them only here. The library exports those C++ names too. */
namespace tensorflow {
const char* const kDlTensorCapsuleName = "dltensor";
using ::TFE_CallDLManagedTensorDeleter;
using ::TFE_GetDLDevice;
using ::TFE_HandleFromDLPack;
using ::TFE_HandleToDLPack;
}
#endif

#endif
