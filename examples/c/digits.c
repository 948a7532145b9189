/* Reads the picture of a digit with the example model. From the top of the source tree:
 *
 *   cc examples/c/digits.c $(pkg-config --cflags --libs tensorflow) -o digits && ./digits examples/digits
 */
#include <stdio.h>
#include <stdlib.h>

#include <tensorflow/c/c_api.h>

enum { SIZE = 12 };

static const char* const PICTURE[SIZE] = {
    "............",
    "............",
    "...#####....",
    ".......#....",
    "......#.....",
    ".....#......",
    "....#.......",
    "....#.......",
    "....#.......",
    "............",
    "............",
    "............",
};

static void check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(EXIT_FAILURE);
}

static TF_Tensor* draw(void) {
  const int64_t dims[] = {1, SIZE, SIZE, 1};
  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, dims, 4, SIZE * SIZE * sizeof(float));
  float* pixels = (float*)TF_TensorData(image);
  for (int i = 0; i < SIZE * SIZE; i++) pixels[i] = PICTURE[i / SIZE][i % SIZE] == '#';
  return image;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return EXIT_FAILURE;
  }
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  check(status);

  /* `tenrill inspect examples/digits` shows these names. */
  TF_Operation* call = TF_GraphOperationByName(graph, "StatefulPartitionedCall");
  const TF_Output feed = {TF_GraphOperationByName(graph, "serving_default_images"), 0};
  const TF_Output fetches[] = {{call, 0}, {call, 1}};
  TF_Tensor* image = draw();
  TF_Tensor* results[2];
  TF_SessionRun(session, NULL, &feed, &image, 1, fetches, results, 2, NULL, 0, NULL, status);
  check(status);

  const float confidence = *(const float*)TF_TensorData(results[0]);
  const int64_t digit = *(const int64_t*)TF_TensorData(results[1]);
  printf("digit %d, confidence %.2f\n", (int)digit, confidence);

  TF_DeleteTensor(results[0]);
  TF_DeleteTensor(results[1]);
  TF_DeleteTensor(image);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}
