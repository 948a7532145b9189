/* What the library says of its ops, of checkpoints and of itself. */
#include "building.h"
#include "tensorflow/c/logging.h"
#include "tensorflow/c/tf_shape.h"

TEST(ops_and_kernels_are_listed) {
  EXPECT(HOLDS(TF_GetAllRegisteredKernels(status), "\x0a\x06MatMul\x12\x03" "CPU"));
  EXPECT(HOLDS(TF_GetRegisteredKernelsForOp("Neg", status), "\x0a\x03Neg\x12\x03" "CPU"));
  TF_Buffer* none;
  OK(none = TF_GetRegisteredKernelsForOp("NoSuchOp", status));
  EXPECT(none->length == 0);
  TF_DeleteBuffer(none);
  EXPECT(TF_OpIsStateful("RandomUniform", status) == 1 && TF_OpIsStateful("Neg", status) == 0);
  GIVES(TF_NOT_FOUND, TF_OpIsStateful("NoSuchOp", status));
  EXPECT_TEXT(TF_GetNumberAttrForOpListInput("ConcatV2", 0, status), "N");
  GIVES(TF_NOT_FOUND, TF_GetNumberAttrForOpListInput("ConcatV2", 1, status));
  INVALID(TF_GetNumberAttrForOpListInput("ConcatV2", 2, status));
}

static void put(TF_ApiDefMap* map, const char* text) { TF_ApiDefMapPut(map, text, strlen(text), status); }

TEST(api_defs_are_merged) {
  TF_Buffer* ops = TF_GetAllOpList();
  TF_ApiDefMap* map;
  OK(map = TF_NewApiDefMap(ops, status));
  TF_DeleteBuffer(ops);
  OK(put(map, "op { graph_op_name: 'Neg' summary: 'Old.' in_arg { name: 'x' rename_to: 'value' } }"));
  OK(put(map, "op {\n graph_op_name: 'Neg'\n summary: 'Of `x`.'\n description: <<END\n\"One\"\nTwo\nEND\n}"));
  OK(put(map, "op { graph_op_name: 'NoSuchOp' summary: 'Ignored.' }"));
  GIVES(TF_FAILED_PRECONDITION, put(map, "op { graph_op_name: 'Neg' in_arg { name: 'absent' } }"));
  GIVES(TF_FAILED_PRECONDITION, put(map, "op { graph_op_name: 'Sub' arg_order: 'y' arg_order: 'y' }"));
  EXPECT(HOLDS(TF_ApiDefMapGet(map, "Neg", 3, status), "\x3a\x0bOf `value`.\x42\x09\"One\"\nTwo"));
  EXPECT(HOLDS(TF_ApiDefMapGet(map, "Sub", 3, status), "\x0a\x03Sub\x10\x01\x1a\x05\x0a\x03Sub\x22\x06\x0a\x01x\x12\x01x"));
  EXPECT(TF_ApiDefMapGet(map, "NoSuchOp", 8, status) == NULL);
  TF_DeleteApiDefMap(map);
}

static TF_CheckpointReader* open_checkpoint(void) {
  char prefix[256];
  snprintf(prefix, sizeof prefix, "%s/variables/variables", model_folder);
  return TF_NewCheckpointReader(prefix, status);
}

TEST(a_checkpoint_lists_and_reads_its_tensors) {
  GIVES(TF_NOT_FOUND, TF_NewCheckpointReader("absent/checkpoint", status));
  TF_CheckpointReader* reader;
  OK(reader = open_checkpoint());
  EXPECT(TF_CheckpointReaderSize(reader) > 2);
  EXPECT(TF_CheckpointReaderGetVariableDataType(reader, "_CHECKPOINTABLE_OBJECT_GRAPH") == TF_STRING);
  const char* previous = "";
  for (int i = 0; i < TF_CheckpointReaderSize(reader); i++) {
    const char* name = TF_CheckpointReaderGetVariable(reader, i);
    EXPECT(strcmp(previous, name) < 0 && TF_CheckpointReaderHasTensor(reader, name));
    const int rank = TF_CheckpointReaderGetVariableNumDims(reader, name);
    int64_t dims[8];
    TF_Tensor* tensor;
    INVALID(TF_CheckpointReaderGetVariableShape(reader, name, dims, rank + 1, status));
    OK(TF_CheckpointReaderGetVariableShape(reader, name, dims, rank, status));
    OK(tensor = TF_CheckpointReaderGetTensor(reader, name, status));
    EXPECT(TF_NumDims(tensor) == rank && TF_TensorType(tensor) == TF_CheckpointReaderGetVariableDataType(reader, name));
    for (int axis = 0; axis < rank; axis++) EXPECT(TF_Dim(tensor, axis) == dims[axis]);
    TF_DeleteTensor(tensor);
    previous = name;
  }
  EXPECT(!TF_CheckpointReaderHasTensor(reader, "absent"));
  GIVES(TF_NOT_FOUND, TF_CheckpointReaderGetTensor(reader, "absent", status));
  TF_DeleteCheckpointReader(reader);
}

TENRILL_TEST(a_checkpoint_survives_wrong_questions) {
  TF_CheckpointReader* reader = open_checkpoint();
  EXPECT(!TF_CheckpointReaderGetVariable(reader, -1) && !TF_CheckpointReaderGetVariable(reader, 1000));
  EXPECT(TF_CheckpointReaderGetVariableNumDims(reader, "absent") == -1 && TF_CheckpointReaderSize(NULL) == 0);
  GIVES(TF_NOT_FOUND, TF_CheckpointReaderGetVariableShape(reader, "absent", NULL, 0, status));
  TF_DeleteCheckpointReader(reader);
}

TEST(a_missing_library_is_not_found) {
  GIVES(TF_NOT_FOUND, TF_LoadLibrary("absent/library.so", status));
  GIVES(TF_NOT_FOUND, TF_LoadPluggableDeviceLibrary("absent/library.so", status));
  GIVES(TF_NOT_FOUND, TF_RegisterFilesystemPlugin("absent/library.so", status));
}

TENRILL_TEST(plugins_and_servers_say_that_they_are_unsupported) {
  GIVES(TF_UNIMPLEMENTED, TF_LoadLibrary("Makefile", status));
  GIVES(TF_UNIMPLEMENTED, TF_NewServer("", 0, status));
}

TEST(the_xla_switches_are_remembered) {
  EXPECT(TF_SetXlaEnableLazyCompilation(0) && !TF_SetXlaEnableLazyCompilation(1));
  EXPECT(!TF_SetTfXlaCpuGlobalJit(1) && TF_SetTfXlaCpuGlobalJit(0));
  EXPECT(!TF_GetXlaAutoJitEnabled() && !TF_GetXlaConstantFoldingDisabled());
  TF_SetXlaAutoJitMode("single-gpu(2)"), TF_SetXlaConstantFoldingDisabled(1), TF_SetXlaMinClusterSize(2);
  EXPECT(TF_GetXlaAutoJitEnabled() && TF_GetXlaConstantFoldingDisabled());
  TF_SetXlaAutoJitMode("0");
  EXPECT(!TF_GetXlaAutoJitEnabled());
}

static char heard[64];
static void listen_to(const char* text) { strncat(heard, text, 32); }

TEST(a_listener_gets_what_would_be_printed) {
  TF_Tensor* text = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(text)), TF_StringCopy(TF_TensorData(text), "hello", 5);
  tensor_constant("text", text);
  const TF_Operation* print = add("PrintV2", "print", "text", NULL).oper;
  TF_RegisterLogListener(listen_to);
  TF_Session* session = open_session(NULL);
  OK(TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &print, 1, NULL, status));
  EXPECT_TEXT(heard, "hello\n");
  TF_DeleteSession(session, status);
}

TEST(logging_holds_to_the_levels) {
  char logged[64] = "";
  FILE* real = stderr;
  stderr = fmemopen(logged, sizeof logged, "w");
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", true), TF_Log(TF_INFO, "dropped"), TF_Log(TF_WARNING, "%d", 1);
  unsetenv("TF_CPP_MIN_LOG_LEVEL"), setenv("TF_CPP_MAX_VLOG_LEVEL", "1", true);
  TF_VLog(1, "%s", "two"), TF_DVLog(2, "dropped");
  fclose(stderr), stderr = real;
  EXPECT_TEXT(logged, "W 1\nI two\n");
}

TENRILL_TEST(a_new_shape_is_unknown) {
  TF_Shape* shape = TF_NewShape();
  EXPECT(TF_ShapeDims(shape) == -1 && TF_ShapeDimSize(shape, 0) == -1);
  TF_DeleteShape(shape);
}
