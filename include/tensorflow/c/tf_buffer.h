/* A run of bytes, usually an encoded protocol buffer. */
#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A program may set the fields itself. A buffer that is to receive a result must have null data. */
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  /* Called by TF_DeleteBuffer, unless it is null. */
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);

/* Copies the bytes. */
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* data, size_t length);

TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);

/* The fields by value. The data still belongs to `buffer`. */
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
