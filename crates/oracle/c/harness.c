/* Usage: tests FILE MESSAGES MODEL. Runs the tests of one source file. */
#include "harness.h"

#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TESTS = 1024, PATIENCE_SECONDS = 120 };

static struct {
  const char *file, *name;
  void (*body)(void);
  bool ours_only;
} tests[MAX_TESTS];
static int test_count;
static const char* messages_folder;

TF_Status* status;
TF_Graph* graph;
const char* model_folder;

void add_test(const char* file, const char* name, void (*body)(void), bool ours_only) {
  if (test_count == MAX_TESTS) abort();
  tests[test_count++] = (__typeof__(tests[0])){file, name, body, ours_only};
}

void fail(const char* file, int line, const char* what, const char* detail) {
  printf("%s:%d: expected %s%s; the status is %d %s\n", file, line, what, detail, TF_GetCode(status),
         TF_Message(status));
  fflush(stdout);
  _exit(EXIT_FAILURE);
}

void expect_text(const char* file, int line, const char* actual, const char* expected) {
  if (strcmp(actual, expected) == 0) return;
  printf("got %s\n", actual);
  fail(file, line, "the text ", expected);
}

TF_Buffer* message(const char* name) {
  char bytes[1 << 14];
  snprintf(bytes, sizeof bytes, "%s/%s", messages_folder, name);
  FILE* file = fopen(bytes, "rb");
  EXPECT(file);
  const size_t length = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return TF_NewBufferFromString(bytes, length);
}

bool contains(const TF_Buffer* buffer, const char* text) {
  return memmem(buffer->data, buffer->length, text, strlen(text)) != NULL;
}

void import_with(const char* name, TF_ImportGraphDefOptions* options) {
  TF_Buffer* graph_def = message(name);
  TF_GraphImportGraphDef(graph, graph_def, options, status);
  TF_DeleteBuffer(graph_def);
  TF_DeleteImportGraphDefOptions(options);
}

void import(const char* name) { import_with(name, TF_NewImportGraphDefOptions()); }

TF_Operation* node(const char* name) { return TF_GraphOperationByName(graph, name); }

TF_Output output(const char* name, int index) { return (TF_Output){node(name), index}; }

const char* outline(void) {
  static char text[4096];
  char* end = text;
  *end = '\0';
  size_t position = 0;
  for (TF_Operation* next; (next = TF_GraphNextOperation(graph, &position));) {
    end += sprintf(end, "%s%s", end == text ? "" : " ", TF_OperationName(next));
    TF_Operation* controls[8];
    const int inputs = TF_OperationNumInputs(next), total = inputs + TF_OperationGetControlInputs(next, controls, 8);
    for (int i = 0; i < total; i++) {
      const TF_Output source =
          i < inputs ? TF_OperationInput((TF_Input){next, i}) : (TF_Output){controls[i - inputs], 0};
      end += sprintf(end, "%s%s%s", i ? "," : "(", i < inputs ? "" : "^", TF_OperationName(source.oper));
      if (source.index) end += sprintf(end, ":%d", source.index);
    }
    if (total) end += sprintf(end, ")");
  }
  return text;
}

TF_SessionOptions* session_options(const char* config) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  if (config) {
    TF_Buffer* encoded = message(config);
    OK(TF_SetConfig(options, encoded->data, encoded->length, status));
    TF_DeleteBuffer(encoded);
  }
  return options;
}

TF_Session* open_session(const char* config) {
  TF_SessionOptions* options = session_options(config);
  TF_Session* session;
  OK(session = TF_NewSession(graph, options, status));
  TF_DeleteSessionOptions(options);
  return session;
}

TF_Session* load_digits(const char* config) {
  const char* tag = "serve";
  return TF_LoadSessionFromSavedModel(session_options(config), NULL, model_folder, &tag, 1, graph, NULL, status);
}

TF_Tensor* scalar(float value) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

float first(TF_Tensor* tensor) {
  EXPECT(tensor);
  return *(float*)TF_TensorData(tensor);
}

TF_Tensor* run(TF_Session* session, const char* feed, TF_Tensor* value, const char* fetch) {
  const TF_Output fed = output(feed ? feed : fetch, 0), fetched = output(fetch, 0);
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &fed, &value, feed != NULL, &fetched, &result, 1, NULL, 0, NULL, status);
  EXPECT((result != NULL) == (TF_GetCode(status) == TF_OK));
  return result;
}

int main(int argc, char** argv) {
  if (argc != 4) return EXIT_FAILURE;
  messages_folder = argv[2];
  model_folder = argv[3];
  const bool is_ours = strstr(TF_Version(), "tenrill");
  int found = 0, failed = 0;
  for (int i = 0; i < test_count; i++) {
    if (strcmp(tests[i].file, argv[1]) != 0) continue;
    found++;
    if (tests[i].ours_only && !is_ours) continue;
    fflush(stdout);
    if (fork() == 0) {
      alarm(PATIENCE_SECONDS);
      status = TF_NewStatus();
      graph = TF_NewGraph();
      tests[i].body();
      TF_DeleteGraph(graph);
      TF_DeleteStatus(status);
      _exit(EXIT_SUCCESS);
    }
    int ending;
    wait(&ending);
    if (ending != 0) printf("%s failed, with wait status %d\n", tests[i].name, ending), failed++;
  }
  return found > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
