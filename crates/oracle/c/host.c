/* How the library treats the process that it is in. */
#include <dirent.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

/* Enough images that a run is worth sharing between threads. */
enum { BATCH = 256, PIXELS = 144 };

/* The confidence for a batch of images of one shade, or -1. */
static float classify(TF_Session* session, float shade) {
  TF_Status* own_status = TF_NewStatus();
  TF_Tensor *images = TF_AllocateTensor(TF_FLOAT, DIMS(BATCH, 12, 12, 1), BATCH * PIXELS * sizeof shade), *result;
  for (int i = 0; i < BATCH * PIXELS; i++) ((float*)TF_TensorData(images))[i] = shade;
  const TF_Output feed = output("serving_default_images", 0), fetch = output("StatefulPartitionedCall", 0);
  TF_SessionRun(session, NULL, &feed, &images, 1, &fetch, &result, 1, NULL, 0, NULL, own_status);
  const float confidence = result ? ((float*)TF_TensorData(result))[BATCH - 1] : -1;
  TF_DeleteTensor(images);
  TF_DeleteTensor(result);
  TF_DeleteStatus(own_status);
  return confidence;
}

static bool is_close(float a, float b) { return a > 0 && a - b < 1e-5 && b - a < 1e-5; }

static int thread_count(void) {
  int count = 0;
  DIR* tasks = opendir("/proc/self/task");
  for (struct dirent* entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}

TENRILL_TEST(a_child_runs_after_fork) {
  TF_Session* session = load_digits("two_threads");
  const float expected = classify(session, 0.5);
  if (fork() == 0) {
    alarm(60);
    _exit(!is_close(classify(session, 0.5), expected));
  }
  int ending;
  wait(&ending);
  EXPECT(ending == 0 && is_close(classify(session, 0.5), expected));
}

TENRILL_TEST(one_thread_means_no_other) {
  EXPECT(classify(load_digits("one_thread"), 0.5) > 0 && thread_count() == 1);
}

TEST(the_floating_point_mode_is_left_alone) {
  EXPECT(classify(load_digits(NULL), 0.5) > 0);
  volatile float tiny = 1e-38f;
  EXPECT(tiny / 4 != 0);
}

enum { CALLERS = 8, ROUNDS = 4 };

typedef struct {
  TF_Session* session;
  float shade, confidences[ROUNDS];
} Caller;

static void* call(void* argument) {
  Caller* caller = argument;
  for (int i = 0; i < ROUNDS; i++) caller->confidences[i] = classify(caller->session, caller->shade);
  return NULL;
}

TEST(many_threads_share_a_session) {
  TF_Session* session = load_digits(NULL);
  pthread_t threads[CALLERS];
  Caller callers[CALLERS];
  for (int i = 0; i < CALLERS; i++) {
    callers[i] = (Caller){.session = session, .shade = i * 0.1f};
    pthread_create(&threads[i], NULL, call, &callers[i]);
  }
  for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < CALLERS; i++) {
    const float expected = classify(session, callers[i].shade);
    for (int round = 0; round < ROUNDS; round++) EXPECT(is_close(callers[i].confidences[round], expected));
  }
}

static void* close_soon(void* session) {
  usleep(50000);
  TF_CloseSession(session, TF_NewStatus());
  return NULL;
}

TENRILL_TEST(closing_ends_a_run_in_progress) {
  OK(import("endless"));
  TF_Session* session = open_session(NULL);
  pthread_t closer;
  pthread_create(&closer, NULL, close_soon, session);
  GIVES(TF_CANCELLED, run(session, "start", scalar(1), "exit"));
  pthread_join(closer, NULL);
}
