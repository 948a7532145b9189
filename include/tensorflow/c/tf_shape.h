/* A shape that may be unknown, in whole or in part. */
#ifndef TENSORFLOW_C_TF_SHAPE_H_
#define TENSORFLOW_C_TF_SHAPE_H_

#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Shape TF_Shape;

/* Its rank is unknown. */
TF_CAPI_EXPORT TF_Shape* TF_NewShape(void);
TF_CAPI_EXPORT void TF_DeleteShape(TF_Shape* shape);

/* The rank, and one size. What is unknown is -1. */
TF_CAPI_EXPORT int TF_ShapeDims(const TF_Shape* shape);
TF_CAPI_EXPORT int64_t TF_ShapeDimSize(const TF_Shape* shape, int axis);

#ifdef __cplusplus
}
#endif

#endif
