/* Fine-tunes the example Keras model, which is too sure of itself on a scribble, and saves it. From the top of the
 * source tree:
 *
 *   cc examples/c/fine_tune.c $(pkg-config --cflags --libs tensorflow) -o fine_tune && ./fine_tune examples/digits tuned
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenrill/autodiff.h>
#include <tenrill/model.h>

enum { SIZE = 12, PICTURES = 2, STEPS = 20, MAX_VARIABLES = 64 };

static const char* const ROWS[SIZE][PICTURES] = {
    {"............", "............"},
    {"............", ".#........#."},
    {"...#####....", "..#......#.."},
    {".......#....", "...#....#..."},
    {"......#.....", "....#..#...."},
    {".....#......", ".....##....."},
    {"....#.......", ".....##....."},
    {"....#.......", "....#..#...."},
    {"....#.......", "...#....#..."},
    {"............", "..#......#.."},
    {"............", ".#........#."},
    {"............", "............"},
};
/* How confident the model should be about each picture. */
static const float GOALS[PICTURES] = {1.0f, 0.1f};
static const float RATE = 0.0005f;

static TF_Status* status;
static TFE_Context* context;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(EXIT_FAILURE);
}

static TFE_TensorHandle* floats(const float* values, size_t size, const int64_t* dims, int rank) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, rank, size);
  memcpy(TF_TensorData(tensor), values, size);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  check();
  TF_DeleteTensor(tensor);
  return handle;
}

static TFE_TensorHandle* draw(void) {
  float pixels[PICTURES * SIZE * SIZE];
  for (int i = 0; i < PICTURES * SIZE * SIZE; i++) pixels[i] = ROWS[i / SIZE % SIZE][i / SIZE / SIZE][i % SIZE] == '#';
  return floats(pixels, sizeof pixels, (const int64_t[]){PICTURES, SIZE, SIZE, 1}, 4);
}

/* Gives the op's output, if it has one. */
static TFE_TensorHandle* execute(const char* name, TFE_TensorHandle* const* inputs, int input_count) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  check();
  for (int i = 0; i < input_count; i++) TFE_OpAddInput(op, inputs[i], status);
  TFE_TensorHandle* output = NULL;
  int output_count = 1;
  TFE_Execute(op, &output, &output_count, status);
  check();
  TFE_DeleteOp(op);
  return output;
}

static void report(const char* when, TFE_TensorHandle* confidence) {
  TF_Tensor* tensor = TFE_TensorHandleResolve(confidence, status);
  check();
  const float* values = (const float*)TF_TensorData(tensor);
  printf("%s: %.2f for the digit, %.2f for the scribble\n", when, values[0], values[1]);
  TF_DeleteTensor(tensor);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL TUNED_MODEL\n", argv[0]);
    return EXIT_FAILURE;
  }
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  check();
  Tenrill_Model* model = Tenrill_LoadModel(argv[1], status);
  check();

  TFE_TensorHandle *variables[MAX_VARIABLES], *gradients[MAX_VARIABLES];
  int count = 0;
  for (int i = 0; i < Tenrill_ModelVariableCount(model, status) && count < MAX_VARIABLES; i++) {
    if (Tenrill_ModelVariableIsTrainable(model, i, status)) variables[count++] = Tenrill_ModelVariable(model, i, status);
  }
  check();
  TFE_TensorHandle *images = draw(), *rate = floats(&RATE, sizeof RATE, NULL, 0);
  TFE_TensorHandle* goals = floats(GOALS, sizeof GOALS, (const int64_t[]){PICTURES}, 1);

  for (int step = 0; step < STEPS; step++) {
    const char *input = "images", *output = "confidence";
    TFE_TensorHandle* confidence;
    Tenrill_Tape* tape = Tenrill_NewTape(0, status);
    Tenrill_TapeStart(tape, status);
    Tenrill_ModelCall(model, context, NULL, &input, &images, 1, &output, &confidence, 1, status);
    check();
    TFE_TensorHandle* losses = execute("SquaredDifference", (TFE_TensorHandle*[]){confidence, goals}, 2);
    Tenrill_TapeStop(tape, status);
    Tenrill_TapeGradient(tape, context, &losses, NULL, 1, variables, count, gradients, NULL, status);
    check();

    for (int i = 0; i < count; i++) {
      execute("ResourceApplyGradientDescent", (TFE_TensorHandle*[]){variables[i], rate, gradients[i]}, 3);
      TFE_DeleteTensorHandle(gradients[i]);
    }
    if (step == 0 || step == STEPS - 1) report(step == 0 ? "before" : "after", confidence);
    TFE_DeleteTensorHandle(confidence);
    TFE_DeleteTensorHandle(losses);
    Tenrill_DeleteTape(tape);
  }
  Tenrill_ModelSave(model, argv[2], status);
  check();

  TFE_DeleteTensorHandle(images);
  TFE_DeleteTensorHandle(rate);
  TFE_DeleteTensorHandle(goals);
  Tenrill_DeleteModel(model);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}
