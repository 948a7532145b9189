/* Tensor handles, their memory, and DLPack. */
#include "eager.h"
#include "tensorflow/c/eager/dlpack.h"

typedef struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* manager;
  void (*deleter)(struct Managed*);
} Managed;

/* The names that both libraries have. */
Managed* to_dlpack(Handle, TF_Status*) __asm__("_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status");
Handle from_dlpack(Managed*, TF_Status*, TFE_Context*) __asm__(
    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context");
int32_t* dl_device(Handle, TF_Status*) __asm__("_ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status");
void delete_dlpack(Managed*) __asm__("_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv");

static int releases;
static _Alignas(64) float memory[6] = {1, 2, 3, 4, 5, 6};

static void release(void* data, size_t length, void* argument) {
  releases += data == memory && length == sizeof memory && argument == &releases;
}

static void release_managed(Managed* managed) { releases += managed != NULL; }

static Managed matrix(int64_t* strides) {
  static int64_t shape[] = {2, 3};
  return (Managed){memory, 1, 0, 2, 2, 32, 1, shape, strides, 0, NULL, release_managed};
}

EAGER_TEST(a_handle_describes_its_tensor) {
  Handle x = filled(1, DIMS(2, 3));
  EXPECT(TFE_TensorHandleDataType(x) == TF_FLOAT && TFE_TensorHandleNumDims(x, status) == 2);
  EXPECT(TFE_TensorHandleDim(x, 1, status) == 3 && TFE_TensorHandleNumElements(x, status) == 6);
  EXPECT(TFE_TensorHandleDeviceMemorySize(x, status) == 24);
  EXPECT_DEVICE(x, CPU0);
  EXPECT(keep(TFE_TensorHandleCopySharingTensor(x, status)) == x);
  OK(TFE_TensorHandleGetStatus(x, status));
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(x, status);
  EXPECT(TFE_TensorDebugInfoOnDeviceNumDims(info) == 2 && TFE_TensorDebugInfoOnDeviceDim(info, 1) == 3);
  TFE_DeleteTensorDebugInfo(info);

  Handle y = execute(on(CPU1, op("Neg", x, NULL)));
  EXPECT_TEXT(TFE_TensorHandleBackingDeviceName(y, status), CPU1);
  EXPECT_TEXT(TFE_TensorHandleDeviceType(y, status), "CPU");
  EXPECT(TFE_TensorHandleDeviceID(y, status) == 1);
}

TEST(a_null_handle_is_invalid) {
  INVALID(EXPECT(TFE_TensorHandleNumDims(NULL, status) == -1));
  INVALID(EXPECT(TFE_TensorHandleDim(NULL, 0, status) == -1));
  INVALID(EXPECT(TFE_TensorHandleNumElements(NULL, status) == -1));
  INVALID(EXPECT(TFE_TensorHandleDeviceID(NULL, status) == -1));
  INVALID(EXPECT(!TFE_TensorHandleResolve(NULL, status)));
  INVALID(EXPECT(!TFE_TensorHandleDeviceName(NULL, status)));
  INVALID(EXPECT(!TFE_TensorHandleBackingDeviceName(NULL, status)));
  INVALID(EXPECT(!TFE_TensorHandleDeviceType(NULL, status)));
  INVALID(EXPECT(!TFE_TensorHandleCopySharingTensor(NULL, status)));
  INVALID(EXPECT(!TFE_TensorHandleDevicePointer(NULL, status)));
}

EAGER_TEST(handles_share_memory_with_tensors) {
  TF_Tensor* tensor = scalar(1);
  Handle x = TFE_NewTensorHandle(tensor, status), copy = TFE_TensorHandleCopyToDevice(x, context, "CPU:0", status);
  TF_Tensor* resolved = TFE_TensorHandleResolve(copy, status);
  EXPECT(TF_TensorData(resolved) == TF_TensorData(tensor) && !TF_TensorMaybeMove(tensor));
  TFE_DeleteTensorHandle(x), TFE_DeleteTensorHandle(copy), TF_DeleteTensor(resolved);
  EXPECT(TF_TensorMaybeMove(tensor));
  TF_DeleteTensor(tensor);
}

EAGER_TEST(strings_go_through_handles) {
  const char* text = "more than the bytes that fit inside a TF_TString";
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_TString_Init(TF_TensorData(tensor));
  TF_TString_Copy(TF_TensorData(tensor), text, strlen(text));
  Handle x = keep(TFE_NewTensorHandle(tensor, status));
  TF_DeleteTensor(tensor);
  tensor = TFE_TensorHandleResolve(apply("Add", x, x), status);
  EXPECT(TF_TString_GetSize(TF_TensorData(tensor)) == 2 * strlen(text));
  TF_DeleteTensor(tensor);
}

EAGER_TEST(a_programs_memory_is_borrowed_and_never_written) {
  Handle x = TFE_NewTensorHandleFromDeviceMemory(context, CPU1, TF_FLOAT, DIMS(6), memory, sizeof memory, release,
                                                 &releases, status);
  EXPECT(TFE_TensorHandleDevicePointer(x, status) == memory);
  EXPECT_DEVICE(x, CPU1);
  TFE_Op* negate = on(CPU1, op("Neg", x, NULL));
  TFE_DeleteTensorHandle(x);
  EXPECT(releases == 0 && value_of(execute(negate)) == -1 && memory[0] == 1 && releases == 1);
  INVALID(TFE_NewTensorHandleFromDeviceMemory(context, LOCAL "CPU:7", TF_FLOAT, DIMS(6), memory, sizeof memory, release,
                                              &releases, status));
  EXPECT(releases == 2);
}

EAGER_TEST(dlpack_exports_without_a_copy) {
  Handle x = new_filled(7, DIMS(2, 3));
  Managed* managed = to_dlpack(x, status);
  EXPECT(managed->data == TFE_TensorHandleDevicePointer(x, status));
  int32_t* device = dl_device(x, status);
  EXPECT(device[0] == 1 && device[1] == 0 && managed->device_type == 1);
  free(device);
  TFE_DeleteTensorHandle(x);
  EXPECT(managed->code == 2 && managed->bits == 32 && managed->lanes == 1 && managed->rank == 2);
  EXPECT(managed->shape[1] == 3 && managed->strides[0] == 3 && managed->strides[1] == 1);
  EXPECT(value_of(keep(from_dlpack(managed, status, context))) == 7);

  managed = to_dlpack(apply("Less", number(1), number(2)), status);
  EXPECT(managed->code == 6 && managed->bits == 8 && managed->rank == 0 && *(bool*)managed->data);
  delete_dlpack(managed);
}

EAGER_TEST(dlpack_imports_only_row_major_tensors) {
  Managed plain = matrix(NULL), strided = matrix((int64_t[]){3, 1}), transposed = matrix((int64_t[]){1, 2});
  Handle x = from_dlpack(&plain, status, context), y = from_dlpack(&strided, status, context);
  EXPECT(TFE_TensorHandleDevicePointer(x, status) == memory && TFE_TensorHandleDim(y, 1, status) == 3);
  INVALID(from_dlpack(&transposed, status, context));
  EXPECT(releases == 0);
  TFE_DeleteTensorHandle(x), TFE_DeleteTensorHandle(y);
  EXPECT(releases == 2);
}

TENRILL_EAGER_TEST(dlpack_has_c_names_and_refuses_what_it_cannot_share) {
  Managed managed = matrix(NULL);
  managed.rank = 1, managed.byte_offset = 8;
  Handle tail = TFE_HandleFromDLPack(&managed, status, context);
  EXPECT(TFE_TensorHandleDevicePointer(tail, status) == memory + 2 && value_of(tail) == 3);
  TFE_CallDLManagedTensorDeleter(TFE_HandleToDLPack(tail, status));
  free(TFE_GetDLDevice(tail, status));
  TFE_DeleteTensorHandle(tail);

  Managed bad[] = {matrix(NULL), matrix(NULL), matrix(NULL), matrix(NULL), matrix(NULL)};
  bad[0].device_type = 2, bad[1].lanes = 4, bad[2].rank = -1, bad[3].data = NULL, bad[4].shape = (int64_t[]){-1, 2};
  for (int i = 0; i < 5; i++) INVALID(TFE_HandleFromDLPack(&bad[i], status, context));
  EXPECT(releases == 1);
  INVALID(TFE_HandleFromDLPack(NULL, status, context));
  INVALID(TFE_HandleToDLPack(variable("", 1), status));
}

TENRILL_EAGER_TEST(bad_arguments_to_handles_give_a_status) {
  INVALID(EXPECT(TFE_TensorHandleDim(filled(1, DIMS(2)), 1, status) == -1));
  INVALID(TFE_TensorHandleDim(number(1), -1, status));
  INVALID(TFE_NewTensorHandle(NULL, status));
  INVALID(TFE_NewTensorHandleFromScalar(TF_DOUBLE, memory, 4, status));
  INVALID(TFE_AllocateHostTensor(context, TF_FLOAT, DIMS(-1), status));
  INVALID(TFE_NewTensorHandleFromDeviceMemory(context, CPU0, TF_FLOAT, DIMS(7), memory, sizeof memory, release,
                                              &releases, status));
  EXPECT(releases == 1);

  Handle survivor = TFE_TensorHandleCopySharingTensor(execute(on(CPU1, op("Neg", number(1), NULL))), status);
  close_context();
  EXPECT(value_of(keep(survivor)) == -1);
  EXPECT_DEVICE(survivor, CPU1);
}
