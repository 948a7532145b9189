/* Short ways to add nodes to `graph`. Inputs are named "node", or "node:index" with one digit. */
#ifndef BUILDING_H_
#define BUILDING_H_

#include "harness.h"

static inline TF_Output named(const char* name) {
  char own[64] = "";
  const size_t length = strcspn(name, ":");
  return output(strncat(own, name, length), name[length] ? name[length + 1] - '0' : 0);
}

/* Null inputs are left out. */
static inline TF_OperationDescription* describe(const char* op, const char* name, const char* a, const char* b) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  if (a) TF_AddInput(description, named(a));
  if (b) TF_AddInput(description, named(b));
  return description;
}

static inline TF_Output finish(TF_OperationDescription* description) {
  TF_Operation* finished = TF_FinishOperation(description, status);
  EXPECT((finished != NULL) == (TF_GetCode(status) == TF_OK));
  return (TF_Output){finished, 0};
}

static inline TF_Output add(const char* op, const char* name, const char* a, const char* b) {
  return finish(describe(op, name, a, b));
}

static inline TF_Output typed_placeholder(const char* name, TF_DataType dtype, const int64_t* dims, int rank) {
  TF_OperationDescription* description = describe("Placeholder", name, NULL, NULL);
  TF_SetAttrType(description, "dtype", dtype);
  TF_SetAttrShape(description, "shape", dims, rank);
  return finish(description);
}

static inline TF_Output placeholder(const char* name) { return typed_placeholder(name, TF_FLOAT, NULL, -1); }

/* Deletes the tensor. */
static inline TF_Output tensor_constant(const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = describe("Const", name, NULL, NULL);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  OK(TF_SetAttrTensor(description, "value", value, status));
  TF_DeleteTensor(value);
  return finish(description);
}

static inline TF_Output constant(const char* name, float value) { return tensor_constant(name, scalar(value)); }

/* "[2,?]", or "?" for an unknown rank. */
static inline const char* shape_text(const char* name) {
  static char text[128];
  int64_t dims[8];
  int rank;
  OK(rank = TF_GraphGetTensorNumDims(graph, named(name), status));
  if (rank < 0) return "?";
  OK(TF_GraphGetTensorShape(graph, named(name), dims, rank, status));
  char* end = text + sprintf(text, "[");
  for (int i = 0; i < rank; i++) end += sprintf(end, dims[i] < 0 ? "%s?" : "%s%d", i ? "," : "", (int)dims[i]);
  strcpy(end, "]");
  return text;
}

/* The first element of a fetch, with `x` fed unless the graph lacks it. 0 if the run fails. */
static inline float compute(TF_Session* session, const char* fetch, float x) {
  TF_Tensor *value = scalar(x), *result = run(session, node("x") ? "x" : NULL, value, fetch);
  const float computed = result ? first(result) : 0;
  TF_DeleteTensor(value);
  TF_DeleteTensor(result);
  return computed;
}

static inline float compute_anew(const char* fetch, float x) {
  TF_Session* session = open_session(NULL);
  const float computed = compute(session, fetch, x);
  TF_Status* ignored = TF_NewStatus();
  TF_DeleteSession(session, ignored);
  TF_DeleteStatus(ignored);
  return computed;
}

/* Whether the buffer, which is then deleted, holds these bytes. */
#define HOLDS(buffer, literal) holds(buffer, literal, sizeof literal - 1)
static inline bool holds(TF_Buffer* buffer, const char* bytes, size_t length) {
  const bool found = buffer && memmem(buffer->data, buffer->length, bytes, length);
  TF_DeleteBuffer(buffer);
  return found;
}

#endif
