/* Statuses, buffers, strings and tensors. These tests free all that they make, so that leaks show. */
#include <errno.h>

#include "harness.h"

static void count_payload(const char* key, const char* value, void* count) {
  EXPECT(strcmp(key, "key") == 0 && strcmp(value, "second") == 0);
  ++*(int*)count;
}

static int payloads(void) {
  int count = 0;
  TF_ForEachPayload(status, count_payload, &count);
  return count;
}

TEST(a_status_holds_a_code_a_message_and_payloads) {
  EXPECT_TEXT(TF_Message(status), "");
  GIVES(TF_ABORTED, TF_SetStatus(status, TF_ABORTED, "why"));
  EXPECT_TEXT(TF_Message(status), "why");
  TF_SetPayload(status, "key", "first");
  TF_SetPayload(status, "key", "second");
  EXPECT(payloads() == 1);
  GIVES(TF_INTERNAL, TF_MakeInternalErrorStatus(status, "other"));
  EXPECT(payloads() == 0);
  OK(TF_SetStatus(status, TF_OK, "dropped"));
  TF_SetPayload(status, "key", "second");
  EXPECT(payloads() == 0 && !*TF_Message(status));
}

TEST(errno_values_have_codes) {
  const int codes[][2] = {
      {0, TF_OK}, {EEXIST, TF_ALREADY_EXISTS}, {EPERM, TF_PERMISSION_DENIED}, {EACCES, TF_PERMISSION_DENIED},
      {ENOTDIR, TF_FAILED_PRECONDITION}, {EISDIR, TF_FAILED_PRECONDITION}, {ENOTEMPTY, TF_FAILED_PRECONDITION},
      {EINVAL, TF_INVALID_ARGUMENT}, {ENOMEM, TF_RESOURCE_EXHAUSTED}, {ENOSPC, TF_RESOURCE_EXHAUSTED},
      {EINTR, TF_UNAVAILABLE}, {EAGAIN, TF_UNAVAILABLE}, {ETIMEDOUT, TF_DEADLINE_EXCEEDED}, {EIO, TF_UNKNOWN},
      {ENOENT, TF_NOT_FOUND}};
  for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
    GIVES((TF_Code)codes[i][1], TF_SetStatusFromIOError(status, codes[i][0], "file"));
  }
  EXPECT_TEXT(TF_Message(status), "file; No such file or directory");
}

static int released;
static void release_buffer(void* data, size_t length) { released += data && length; }
static void release_tensor(void* data, size_t length, void* count) { (void)data, (void)length, ++*(int*)count; }

TEST(a_program_may_fill_a_buffer_itself) {
  TF_Buffer* buffer = TF_NewBuffer();
  EXPECT(!buffer->data && !buffer->length && !buffer->data_deallocator);
  *buffer = (TF_Buffer){"abc", 3, release_buffer};
  EXPECT(TF_GetBuffer(buffer).length == 3);
  INVALID(TF_GraphVersions(graph, buffer, status));
  TF_DeleteBuffer(buffer);
  EXPECT(released == 1);
}

static const char TEXT[] = "0123456789012345678901234567890123456789";

TEST(the_library_and_the_inline_functions_share_strings) {
  const size_t capacities[][2] = {{0, 22}, {22, 22}, {23, 31}, {40, 47}};
  for (int i = 0; i < 4; i++) {
    const size_t size = capacities[i][0];
    TF_TString theirs, inlined;
    TF_StringInit(&theirs);
    TF_TString_Init(&inlined);
    TF_StringCopy(&theirs, TEXT, size);
    TF_TString_Copy(&inlined, TEXT, size);
    EXPECT(TF_StringGetType(&inlined) == (size > 22 ? TF_TSTR_LARGE : TF_TSTR_SMALL));
    EXPECT(TF_TString_GetType(&theirs) == TF_StringGetType(&inlined));
    EXPECT(TF_TString_GetSize(&theirs) == size && TF_StringGetSize(&inlined) == size);
    EXPECT(TF_TString_GetCapacity(&theirs) == capacities[i][1] && TF_StringGetCapacity(&inlined) == capacities[i][1]);
    EXPECT_TEXT(TF_TString_GetDataPointer(&theirs), TF_StringGetDataPointer(&inlined));
    TF_StringDealloc(&inlined);
    TF_TString_Dealloc(&theirs);
    TF_StringAssignView(&theirs, TEXT, size);
    EXPECT(TF_TString_GetDataPointer(&theirs) == TEXT && TF_StringGetCapacity(&theirs) == 0);
  }
}

TEST(the_inline_functions_edit_strings) {
  TF_TString a, b;
  TF_TString_Init(&a);
  TF_TString_Init(&b);
  TF_TString_AssignView(&a, TEXT, 3);
  TF_TString_GetMutableDataPointer(&a)[0] = 'x';
  EXPECT_TEXT(TF_TString_Resize(&a, 4, '!'), "x12!");
  for (int i = 0; i < 3; i++) TF_TString_Append(&a, &a);
  TF_TString_Assign(&b, &a);
  TF_TString_AppendN(&b, "end", 3);
  TF_TString_Move(&a, &b);
  EXPECT_TEXT(TF_TString_GetDataPointer(&a), "x12!x12!x12!x12!x12!x12!x12!x12!end");
  EXPECT(TF_TString_GetSize(&b) == 0);
  EXPECT_TEXT(TF_TString_ResizeUninitialized(&a, 2), "x1");
  EXPECT(TF_TString_GetType(&a) == TF_TSTR_SMALL);
}

static _Alignas(64) float memory[32];

TEST(an_aligned_buffer_is_adopted) {
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, DIMS(2, 3), memory, 32, release_tensor, &released);
  EXPECT(TF_TensorData(tensor) == memory && TF_TensorIsAligned(tensor) && released == 0);
  EXPECT(TF_TensorType(tensor) == TF_FLOAT && TF_NumDims(tensor) == 2 && TF_Dim(tensor, 1) == 3);
  EXPECT(TF_TensorElementCount(tensor) == 6 && TF_TensorByteSize(tensor) == 32 && !TF_TensorMaybeMove(tensor));
  TF_DeleteTensor(tensor);
  EXPECT(released == 1);
}

TEST(a_misaligned_buffer_is_copied_unless_it_has_strings) {
  memory[1] = 5;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, DIMS(2), memory + 1, 8, release_tensor, &released);
  EXPECT(released == 1 && TF_TensorIsAligned(tensor) && first(tensor) == 5);
  TF_DeleteTensor(tensor);
  tensor = TF_NewTensor(TF_STRING, DIMS(1), memory + 2, sizeof(TF_TString), release_tensor, &released);
  EXPECT(released == 1 && TF_TensorData(tensor) == memory + 2);
  TF_DeleteTensor(tensor);
  EXPECT(released == 2);
}

TEST(too_few_bytes_give_null) {
  EXPECT(!TF_NewTensor(TF_FLOAT, DIMS(3), memory, 8, release_tensor, &released) && released == 1);
  EXPECT(!TF_AllocateTensor(TF_FLOAT, DIMS(3), 8));
}

TEST(dtypes_have_sizes) {
  EXPECT(TF_DataTypeSize(TF_COMPLEX128) == 16 && TF_DataTypeSize(TF_HALF) == 2 && TF_DataTypeSize(TF_INT4) == 1);
  EXPECT(TF_DataTypeSize(TF_STRING) == 0 && TF_DataTypeSize(TF_RESOURCE) == 0 && TF_DataTypeSize(TF_VARIANT) == 0);
  EXPECT(TF_TensorDefaultAlignment() == 64);
}

TEST(a_bitcast_shares_memory) {
  TF_Tensor *from = TF_AllocateTensor(TF_INT64, DIMS(3), 24), *to = scalar(0);
  EXPECT(TF_TensorMaybeMove(from) == from);
  INVALID(TF_TensorBitcastFrom(from, TF_FLOAT, to, DIMS(5), status));
  OK(TF_TensorBitcastFrom(from, TF_FLOAT, to, DIMS(3, 2), status));
  EXPECT(TF_TensorData(to) == TF_TensorData(from) && TF_Dim(to, 1) == 2 && !TF_TensorMaybeMove(from));
  TF_SetShape(to, DIMS(1, 1, 4));
  EXPECT(TF_NumDims(to) == 3 && TF_TensorElementCount(to) == 4 && TF_TensorData(to) == TF_TensorData(from));
  TF_DeleteTensor(from);
  TF_DeleteTensor(to);
}

TEST(a_tensor_is_read_from_a_message) {
  TF_Buffer* pair = message("pair");
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, DIMS(2), 8);
  OK(TF_TensorFromProto(pair, tensor, status));
  EXPECT(((float*)TF_TensorData(tensor))[1] == 7);
  TF_DeleteTensor(tensor);
  TF_DeleteBuffer(pair);
}

TEST(an_allocated_tensor_frees_its_strings) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, DIMS(2), 2 * sizeof(TF_TString));
  TF_TString* strings = TF_TensorData(tensor);
  for (int i = 0; i < 2; i++) TF_TString_Init(&strings[i]), TF_TString_Copy(&strings[i], TEXT, 40);
  EXPECT(TF_TensorByteSize(tensor) == 48);
  TF_DeleteTensor(tensor);
}

TENRILL_TEST(a_bad_shape_or_dtype_gives_null) {
  EXPECT(!TF_AllocateTensor(TF_FLOAT, DIMS(2, -1), 8) && !TF_AllocateTensor(TF_FLOAT, NULL, -1, 8));
  EXPECT(!TF_AllocateTensor(TF_FLOAT, DIMS(INT64_MAX, INT64_MAX), 8) && !TF_AllocateTensor(99, DIMS(1), 8));
  EXPECT(!TF_AllocateTensor(TF_FLOAT, DIMS(1), SIZE_MAX));
  EXPECT(!TF_NewTensor(TF_FLOAT, DIMS(-1), memory, 8, release_tensor, &released) && released == 1);
  TF_Tensor* empty = TF_NewTensor(TF_FLOAT, DIMS(0), NULL, 0, NULL, NULL);
  TF_SetShape(empty, DIMS(100));
  EXPECT(TF_TensorData(empty) && TF_Dim(empty, 0) == 0 && TF_Dim(empty, 1) == -1 && TF_Dim(empty, -1) == -1);
  TF_DeleteTensor(empty);
}

TEST(deleting_null_does_nothing) {
  TF_DeleteStatus(NULL);
  TF_DeleteBuffer(NULL);
  TF_DeleteTensor(NULL);
  TF_DeleteGraph(NULL);
  TF_DeleteImportGraphDefOptions(NULL);
  TF_DeleteImportGraphDefResults(NULL);
  TF_DeleteSessionOptions(NULL);
  TF_DeleteDeviceList(NULL);
  OK(TF_DeleteSession(NULL, status));
}
