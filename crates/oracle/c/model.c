/* Tenrill's own functions on a model. */
#include "tenrill/model.h"

#include "harness.h"

static const char* const INPUTS[] = {"images"};
static const char* const OUTPUTS[] = {"digit", "confidence"};

static TF_Tensor* blank_image(void) {
  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, DIMS(1, 12, 12, 1), 144 * sizeof(float));
  memset(TF_TensorData(image), 0, TF_TensorByteSize(image));
  return image;
}

static float confidence(const Tenrill_Model* model) {
  TF_Tensor *image = blank_image(), *outputs[2];
  OK(Tenrill_ModelRun(model, NULL, INPUTS, &image, 1, OUTPUTS, outputs, 2, status));
  EXPECT(TF_TensorType(outputs[0]) == TF_INT64);
  return first(outputs[1]);
}

TENRILL_TEST(a_model_is_run_called_changed_and_saved) {
  Tenrill_Model* model;
  OK(model = Tenrill_LoadModel(model_folder, status));
  const float before = confidence(model);
  EXPECT(before > 0.1f);

  TFE_Context* context = TFE_NewContext(TFE_NewContextOptions(), status);
  TFE_TensorHandle *image = TFE_NewTensorHandle(blank_image(), status), *called;
  OK(Tenrill_ModelCall(model, context, "serving_default", INPUTS, &image, 1, OUTPUTS + 1, &called, 1, status));
  const float difference = first(TFE_TensorHandleResolve(called, status)) - before;
  EXPECT(difference * difference < 1e-10f);

  /* With every weight zero, the ten digits are equally likely. */
  EXPECT(Tenrill_ModelVariableCount(model, status) == 6);
  for (int i = 0; i < 6; i++) {
    EXPECT(Tenrill_ModelVariableIsTrainable(model, i, status) && strstr(Tenrill_ModelVariableName(model, i, status), "/"));
    TFE_TensorHandle *variable = Tenrill_ModelVariable(model, i, status), *value;
    TFE_Op *read = TFE_NewOp(context, "ReadVariableOp", status), *clear = TFE_NewOp(context, "AssignSubVariableOp", status);
    TFE_OpAddInput(read, variable, status);
    TFE_OpSetAttrType(read, "dtype", TF_FLOAT);
    OK(TFE_Execute(read, &value, &(int){1}, status));
    TFE_OpAddInput(clear, variable, status);
    TFE_OpAddInput(clear, value, status);
    OK(TFE_Execute(clear, NULL, &(int){0}, status));
  }
  char folder[] = "/tmp/tenrill-model-XXXXXX", command[64];
  OK(Tenrill_ModelSave(model, mkdtemp(folder), status));
  Tenrill_DeleteModel(model);
  OK(model = Tenrill_LoadModel(folder, status));
  EXPECT(confidence(model) > 0.0999f && confidence(model) < 0.1001f);
  snprintf(command, sizeof command, "rm -r %s", folder);
  EXPECT(system(command) == 0);
}

TENRILL_TEST(model_calls_refuse_bad_input) {
  Tenrill_Model* model = Tenrill_LoadModel(model_folder, status);
  TF_Tensor *image = blank_image(), *missing = NULL, *output = image;
  GIVES(TF_NOT_FOUND, Tenrill_LoadModel("nowhere", status));
  GIVES(TF_NOT_FOUND, Tenrill_ModelRun(model, "other", INPUTS, &image, 1, OUTPUTS, &output, 1, status));
  EXPECT(!output && strstr(TF_Message(status), "serving_default"));
  INVALID(Tenrill_ModelRun(model, NULL, INPUTS, &image, 1, INPUTS, &output, 1, status));
  EXPECT(strstr(TF_Message(status), "confidence"));
  INVALID(Tenrill_ModelRun(model, NULL, OUTPUTS, &image, 1, OUTPUTS, &output, 1, status));
  INVALID(Tenrill_ModelRun(model, NULL, INPUTS, &missing, 1, OUTPUTS, &output, 1, status));
  INVALID(Tenrill_ModelRun(model, NULL, NULL, NULL, 0, OUTPUTS, &output, 1, status));
  INVALID(Tenrill_ModelRun(model, NULL, INPUTS, &image, -1, OUTPUTS, NULL, 1, status));
  INVALID(Tenrill_ModelRun(NULL, NULL, INPUTS, &image, 1, OUTPUTS, &output, 1, status));
  INVALID(Tenrill_ModelCall(model, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, status));
  GIVES(TF_OUT_OF_RANGE, Tenrill_ModelVariable(model, 6, status));
  GIVES(TF_OUT_OF_RANGE, Tenrill_ModelVariableName(model, -1, status));
  INVALID(Tenrill_ModelSave(model, NULL, status));
}
