/* The functions on TF_TString, for programs that cannot use the inline ones. */
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/core/platform/ctstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes raw memory an empty string. The other functions need an initialized one. */
TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);

/* Frees what the string owns, and leaves it empty. */
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);

TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* data, size_t size);

/* Points the string at bytes that the program keeps alive. */
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* data, size_t size);

/* The bytes may include NULs, and need not end with one. */
TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);

TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);

/* 0 unless the string owns its bytes. */
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);

TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

#ifdef __cplusplus
}
#endif

#endif
