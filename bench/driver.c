// Times a SavedModel on any library that implements TensorFlow's C API, and prints one line of JSON.
//
//   driver LIBRARY MODEL SECONDS whole|sweep [-i TENSOR FILE]... [-o TENSOR FILE]...
//
// A step is one run, or with `sweep` a run for each length of the first input. The first run's outputs are written to
// FILE. Three steps follow, then SECONDS of timed ones, and the last outputs are written to FILE.last.
// cases.py describes the tensor files.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { STRING = 7, TSTRING_BYTES = 24, MAX_RANK = 32, MAX_TENSORS = 64, MAX_SAMPLES = 100000 };
typedef void *Handle;
typedef struct {
  Handle operation;
  int index;
} Output;

// The library is opened at run time, so that loading it is part of the time to the first result.
#define FUNCTIONS(X)                                                                                              \
  X(Handle, TF_NewStatus, void)                                                                                   \
  X(int, TF_GetCode, Handle)                                                                                      \
  X(const char *, TF_Message, Handle)                                                                             \
  X(size_t, TF_DataTypeSize, int)                                                                                 \
  X(Handle, TF_AllocateTensor, int, const int64_t *, int, size_t)                                                 \
  X(void, TF_DeleteTensor, Handle)                                                                                \
  X(int, TF_TensorType, Handle)                                                                                   \
  X(int, TF_NumDims, Handle)                                                                                      \
  X(int64_t, TF_Dim, Handle, int)                                                                                 \
  X(size_t, TF_TensorByteSize, Handle)                                                                            \
  X(void *, TF_TensorData, Handle)                                                                                \
  X(void, TF_StringInit, Handle)                                                                                  \
  X(void, TF_StringCopy, Handle, const char *, size_t)                                                            \
  X(Handle, TF_NewGraph, void)                                                                                    \
  X(Handle, TF_GraphOperationByName, Handle, const char *)                                                        \
  X(Handle, TF_NewSessionOptions, void)                                                                           \
  X(Handle, TF_LoadSessionFromSavedModel, Handle, Handle, const char *, const char **, int, Handle, Handle,       \
    Handle)                                                                                                       \
  X(void, TF_SessionRun, Handle, Handle, const Output *, Handle *, int, const Output *, Handle *, int, Handle *, \
    int, Handle, Handle)

#define DECLARE(Result, name, ...) static Result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

static Handle status, graph, session, feed_values[MAX_TENSORS], fetch_values[MAX_TENSORS];
static Output feeds[MAX_TENSORS], fetches[MAX_TENSORS];
static const char *fetch_paths[MAX_TENSORS];
static int feed_count, fetch_count;

static _Noreturn void die(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(1);
}

static void check(const char *what) {
  if (TF_GetCode(status)) die(what, TF_Message(status));
}

static void open_library(const char *path) {
  Handle library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
  if (!library) die("dlopen", dlerror());
#define LOOK_UP(Result, name, ...) \
  if (!(name = dlsym(library, #name))) die("missing symbol", #name);
  FUNCTIONS(LOOK_UP)
}

static FILE *open_file(const char *path, const char *mode) {
  FILE *file = fopen(path, mode);
  if (!file) die(path, "cannot open");
  return file;
}

static void read_exactly(void *to, size_t bytes, FILE *file) {
  if (fread(to, 1, bytes, file) != bytes) die("tensor file", "cut short");
}

static int64_t read_integer(FILE *file) {
  int64_t value;
  read_exactly(&value, sizeof value, file);
  return value;
}

static void write_integer(int64_t value, FILE *file) { fwrite(&value, sizeof value, 1, file); }

static void read_string(Handle to, FILE *file) {
  size_t size = read_integer(file);
  char *text = malloc(size + 1);
  read_exactly(text, size, file);
  TF_StringInit(to);
  TF_StringCopy(to, text, size);
  free(text);
}

static Handle read_tensor(const char *path) {
  FILE *file = open_file(path, "rb");
  int dtype = read_integer(file), rank = read_integer(file);
  if (rank > MAX_RANK) die(path, "too many dimensions");
  int64_t dims[MAX_RANK];
  size_t bytes = dtype == STRING ? TSTRING_BYTES : TF_DataTypeSize(dtype);
  for (int i = 0; i < rank; i++) bytes *= dims[i] = read_integer(file);
  Handle tensor = TF_AllocateTensor(dtype, dims, rank, bytes);
  char *data = TF_TensorData(tensor);
  if (dtype == STRING) {
    for (size_t offset = 0; offset < bytes; offset += TSTRING_BYTES) read_string(data + offset, file);
  } else {
    read_exactly(data, bytes, file);
  }
  fclose(file);
  return tensor;
}

static void write_outputs(const char *suffix) {
  for (int i = 0; i < fetch_count; i++) {
    Handle tensor = fetch_values[i];
    char path[4096];
    snprintf(path, sizeof path, "%s%s", fetch_paths[i], suffix);
    FILE *file = open_file(path, "wb");
    write_integer(TF_TensorType(tensor), file);
    write_integer(TF_NumDims(tensor), file);
    for (int axis = 0; axis < TF_NumDims(tensor); axis++) write_integer(TF_Dim(tensor, axis), file);
    fwrite(TF_TensorData(tensor), 1, TF_TensorByteSize(tensor), file);
    fclose(file);
  }
}

static Output find_output(char *name) {
  char *colon = strrchr(name, ':');
  if (colon) *colon = 0;
  Output output = {TF_GraphOperationByName(graph, name), colon ? atoi(colon + 1) : 0};
  if (!output.operation) die("no such operation", name);
  return output;
}

static void load(const char *model, char **tensors) {
  const char *tag = "serve";
  status = TF_NewStatus();
  graph = TF_NewGraph();
  session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, model, &tag, 1, graph, NULL, status);
  check("load");
  for (; tensors[0] && tensors[1] && tensors[2]; tensors += 3) {
    if (feed_count == MAX_TENSORS || fetch_count == MAX_TENSORS) die(model, "too many tensors");
    if (strcmp(tensors[0], "-i") == 0) {
      feeds[feed_count] = find_output(tensors[1]);
      feed_values[feed_count++] = read_tensor(tensors[2]);
    } else {
      fetches[fetch_count] = find_output(tensors[1]);
      fetch_paths[fetch_count++] = tensors[2];
    }
  }
}

static void run(void) {
  for (int i = 0; i < fetch_count; i++) {
    if (fetch_values[i]) TF_DeleteTensor(fetch_values[i]);
  }
  TF_SessionRun(session, NULL, feeds, feed_values, feed_count, fetches, fetch_values, fetch_count, NULL, 0, NULL,
                status);
  check("run");
}

static void sweep(void) {
  Handle whole = feed_values[0];
  int64_t dims[MAX_RANK], rows = TF_Dim(whole, 0);
  for (int axis = 0; axis < TF_NumDims(whole); axis++) dims[axis] = TF_Dim(whole, axis);
  for (dims[0] = 1; dims[0] <= rows; dims[0]++) {
    size_t bytes = TF_TensorByteSize(whole) / rows * dims[0];
    feed_values[0] = TF_AllocateTensor(TF_TensorType(whole), dims, TF_NumDims(whole), bytes);
    memcpy(TF_TensorData(feed_values[0]), TF_TensorData(whole), bytes);
    run();
    TF_DeleteTensor(feed_values[0]);
  }
  feed_values[0] = whole;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

static double median_seconds(void (*step)(void), double seconds) {
  static double samples[MAX_SAMPLES];
  int count = 0;
  for (double end = now() + seconds; count < MAX_SAMPLES && (count < 5 || now() < end); count++) {
    double start = now();
    step();
    samples[count] = now() - start;
  }
  qsort(samples, count, sizeof *samples, by_value);
  return samples[count / 2];
}

// getrusage would also count the memory of the process that started this one.
static double peak_megabytes(void) {
  char line[256];
  double kilobytes = 0;
  FILE *file = open_file("/proc/self/status", "r");
  while (fgets(line, sizeof line, file)) sscanf(line, "VmHWM: %lf", &kilobytes);
  fclose(file);
  return kilobytes / 1024;
}

int main(int argc, char **argv) {
  if (argc < 5) die("usage", "driver LIBRARY MODEL SECONDS whole|sweep [-i TENSOR FILE]... [-o TENSOR FILE]...");
  double seconds = atof(argv[3]), start = now(), typical = 0;
  void (*step)(void) = strcmp(argv[4], "sweep") == 0 ? sweep : run;
  open_library(argv[1]);
  load(argv[2], argv + 5);
  run();
  double first_result = now() - start;
  write_outputs("");
  for (int i = 0; i < 3; i++) step();
  if (seconds > 0) {
    for (double end = now() + seconds / 4; now() < end;) step();
    typical = median_seconds(step, seconds);
  }
  write_outputs(".last");
  printf("{\"run_ms\": %.6f, \"first_result_ms\": %.3f, \"peak_mb\": %.1f}\n", typical * 1e3, first_result * 1e3,
         peak_megabytes());
  return 0;
}
