/* Tests of the C API, which run on Tenrill and on TensorFlow. Each has a process of its own. */
#ifndef HARNESS_H_
#define HARNESS_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_experimental.h"

#define DEFINE_TEST(name, ours_only)                          \
  static void name(void);                                     \
  __attribute__((constructor)) static void add_##name(void) { \
    add_test(__FILE__, #name, name, ours_only);               \
  }                                                           \
  static void name(void)

#define TEST(name) DEFINE_TEST(name, false)
/* For what TensorFlow gets wrong, or does not survive. */
#define TENRILL_TEST(name) DEFINE_TEST(name, true)

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, ""))
#define EXPECT_TEXT(actual, expected) expect_text(__FILE__, __LINE__, actual, expected)
/* Makes a call that takes `status`, and checks the code. */
#define GIVES(code, call) (TF_SetStatus(status, TF_OK, ""), (void)(call), EXPECT(TF_GetCode(status) == (code)))
#define OK(call) GIVES(TF_OK, call)
#define INVALID(call) GIVES(TF_INVALID_ARGUMENT, call)
#define DIMS(...) (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

extern TF_Status* status;
/* The graph that the functions below work on. It begins empty. */
extern TF_Graph* graph;
/* The example SavedModel. */
extern const char* model_folder;

void add_test(const char* file, const char* name, void (*body)(void), bool ours_only);
void fail(const char* file, int line, const char* what, const char* detail);
void expect_text(const char* file, int line, const char* actual, const char* expected);

/* An encoded message from messages.txt. */
TF_Buffer* message(const char* name);
bool contains(const TF_Buffer* buffer, const char* text);

void import_with(const char* name, TF_ImportGraphDefOptions* options);
void import(const char* name);
TF_Operation* node(const char* name);
TF_Output output(const char* name, int index);

/* The nodes in order, each with its inputs: "a b(a:1,^c)". */
const char* outline(void);

/* `config` names a message, or is null. */
TF_SessionOptions* session_options(const char* config);
TF_Session* open_session(const char* config);
TF_Session* load_digits(const char* config);

TF_Tensor* scalar(float value);
float first(TF_Tensor* tensor);

/* Feeds and fetches one output 0. `feed` may be null. */
TF_Tensor* run(TF_Session* session, const char* feed, TF_Tensor* value, const char* fetch);

#endif
