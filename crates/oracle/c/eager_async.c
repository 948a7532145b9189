/* Executors, cancellation, threads and fork. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "eager.h"

static TFE_Executor *at_once, *background;
static Handle queue;

static void begin(int in_flight_limit) {
  queue = new_queue();
  at_once = TFE_ContextGetExecutorForThread(context);
  background = TFE_NewExecutor(true, true, in_flight_limit);
  EXPECT(TFE_ExecutorIsAsync(background) && !TFE_ExecutorIsAsync(at_once));
  TFE_ContextSetExecutorForThread(context, background);
}

static void end(void) {
  TFE_ExecutorClearError(background);
  OK(TFE_ExecutorWaitForAllPendingNodes(background, status));
  TFE_ContextSetExecutorForThread(context, at_once);
  TFE_DeleteExecutor(background), TFE_DeleteExecutor(at_once);
}

/* Holds up the ops behind it, until `release`. Its result is 5. */
static Handle hold(void) { return execute(dequeue_op(queue)); }

static void release(void) {
  TFE_ContextSetExecutorForThread(context, at_once);
  OK(execute(enqueue_op(queue, number(5))));
  TFE_ContextSetExecutorForThread(context, background);
}

static Handle failing(void) { return apply("MatMul", filled(1, DIMS(2, 3)), filled(1, DIMS(2, 3))); }

EAGER_TEST(ops_run_in_order_in_the_background) {
  begin(0);
  Handle v = variable("", 1), held = hold();
  OK(apply("AssignAddVariableOp", v, held));
  Handle read = execute(read_op(v)), far = copy_to(read, CPU1);
  Handle negated = execute(on(CPU1, op("Neg", read, NULL)));
  EXPECT(TFE_TensorHandleDataType(negated) == TF_FLOAT);
  EXPECT_DEVICE(negated, CPU1);
  release();
  EXPECT(value_of(far) == 6 && value_of(negated) == -6);
  end();
}

EAGER_TEST(a_mistake_leaves_the_executor_healthy) {
  open_context("two_devices", true);
  INVALID(apply("AddV2", number(1), integer(1)));
  EXPECT(value_of(apply("AddV2", number(1), number(1))) == 2);
  OK(TFE_ContextAsyncWait(context, status));
}

EAGER_TEST(a_failure_poisons_what_is_queued_behind_it) {
  begin(0);
  Handle earlier = hold(), bad, unrelated;
  OK(bad = failing());
  OK(unrelated = apply("Neg", number(1), NULL));
  release();
  INVALID(value_of(bad));
  INVALID(value_of(unrelated));
  INVALID(TFE_TensorHandleNumDims(unrelated, status));
  OK(TFE_TensorHandleGetStatus(bad, status));
  EXPECT(TFE_TensorHandleDataType(bad) == TF_FLOAT && value_of(earlier) == 5);
  end();
}

EAGER_TEST(an_error_stays_until_it_is_cleared) {
  begin(0);
  Handle bad;
  OK(bad = failing());
  INVALID(TFE_ExecutorWaitForAllPendingNodes(background, status));
  INVALID(TFE_ExecutorWaitForAllPendingNodes(background, status));
  INVALID(apply("Neg", number(1), NULL));
  TFE_ExecutorClearError(background);
  EXPECT(value_of(apply("Neg", number(1), NULL)) == -1);

  INVALID(value_of(bad));
  OK(apply("Neg", bad, NULL));
  INVALID(TFE_ContextAsyncWait(context, status));
  OK(TFE_ContextAsyncWait(context, status));
  end();
}

EAGER_TEST(a_queued_op_reuses_a_buffer_that_is_released_later) {
  begin(0);
  Handle x = new_filled(1, DIMS(100, 100));
  const void* memory = TFE_TensorHandleDevicePointer(x, status);
  hold();
  Handle sum = apply("AddV2", x, filled(2, DIMS(100, 100)));
  TFE_DeleteTensorHandle(x);
  release();
  EXPECT(value_of(sum) == 3 && TFE_TensorHandleDevicePointer(sum, status) == memory);
  end();
}

static atomic_bool was_released;

/* This thread has the context's own executor, which is synchronous. */
static void* release_later(void* enqueue) {
  TF_Status* own = TF_NewStatus();
  usleep(50 * 1000);
  was_released = true;
  TFE_Execute(enqueue, NULL, (int[]){0}, own);
  EXPECT(TF_GetCode(own) == TF_OK);
  TF_DeleteStatus(own);
  return NULL;
}

EAGER_TEST(the_in_flight_limit_holds_the_caller_back) {
  TFE_Op* enqueue = enqueue_op(new_queue(), number(5));
  begin(2);
  pthread_t other;
  TFE_Op* second = op("Neg", number(1), NULL);
  hold();
  EXPECT(pthread_create(&other, NULL, release_later, enqueue) == 0);
  OK(execute(second));
  EXPECT(was_released && pthread_join(other, NULL) == 0);
  end();
}

static TFE_CancellationManager* manager;

static void on_cancel(void* calls) {
  EXPECT(TFE_CancellationManagerIsCancelling(manager) && !TFE_CancellationManagerIsCancelled(manager));
  ++*(int*)calls;
}

TEST(callbacks_fire_once) {
  int calls = 0;
  const TFE_CancelCallback callback = {on_cancel, &calls};
  manager = TFE_NewCancellationManager();
  for (int token = 0; token < 3; token++) {
    EXPECT(TFE_CancellationManagerGetToken(manager) == token);
    EXPECT(TFE_CancellationManagerRegisterCallback(manager, token, &callback, "count"));
  }
  EXPECT(TFE_CancellationManagerDeregisterCallback(manager, 0) && TFE_CancellationManagerTryDeregisterCallback(manager, 1));
  TFE_CancellationManagerStartCancel(manager);
  TFE_CancellationManagerStartCancel(manager);
  EXPECT(calls == 1 && TFE_CancellationManagerIsCancelled(manager) && !TFE_CancellationManagerIsCancelling(manager));
  EXPECT(!TFE_CancellationManagerRegisterCallback(manager, TFE_CancellationManagerGetToken(manager), &callback, "late"));
  EXPECT(!TFE_CancellationManagerDeregisterCallback(manager, 2));
  EXPECT(!TFE_CancellationManagerTryDeregisterCallback(manager, 2));
  TFE_DeleteCancellationManager(manager);

  manager = TFE_NewCancellationManager();
  EXPECT(TFE_CancellationManagerRegisterCallback(manager, TFE_CancellationManagerGetToken(manager), &callback, "last"));
  TFE_DeleteCancellationManager(manager);
  EXPECT(calls == 2);
}

static TFE_Op* cancellable(TFE_Op* target) {
  OK(TFE_OpSetCancellationManager(target, manager, status));
  return target;
}

EAGER_TEST(cancelling_ends_waits_and_calls_but_not_simple_ops) {
  begin(0);
  manager = TFE_NewCancellationManager();
  Handle blocked = execute(cancellable(dequeue_op(queue)));
  usleep(20 * 1000);
  TFE_CancellationManagerStartCancel(manager);
  GIVES(TF_CANCELLED, value_of(blocked));
  GIVES(TF_CANCELLED, TFE_ExecutorWaitForAllPendingNodes(background, status));
  end();
  EXPECT(value_of(execute(cancellable(op("Neg", number(1), NULL)))) == -1);
  OK(add_function("doubles"));
  GIVES(TF_CANCELLED, execute(cancellable(op("f", number(1), NULL))));
  TFE_DeleteCancellationManager(manager);
}

/* Adds to a variable, with ops that are too large to run at once among those that are not. */
static void* count_up(void* inputs) {
  TF_Status* own = TF_NewStatus();
  Handle* handles = inputs;
  for (int i = 0; i < 200; i++) {
    Handle result = NULL;
    TFE_Op* step = TFE_NewOp(context, i % 4 ? "AssignAddVariableOp" : "AddV2", own);
    TFE_OpAddInput(step, handles[i % 4 ? 0 : 2], own);
    TFE_OpAddInput(step, handles[1], own);
    TFE_Execute(step, &result, (int[]){1}, own);
    EXPECT(TF_GetCode(own) == TF_OK);
    TFE_DeleteOp(step);
    if (i % 4 == 0) TFE_DeleteTensorHandle(result);
  }
  TF_DeleteStatus(own);
  return NULL;
}

EAGER_TEST(threads_share_a_context) {
  for (int is_async = 0; is_async < 2; is_async++) {
    open_context("two_devices", is_async);
    Handle inputs[] = {variable("", 0), number(1), filled(1, DIMS(5000))};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) EXPECT(pthread_create(&threads[i], NULL, count_up, inputs) == 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    EXPECT(value_of(execute(read_op(inputs[0]))) == 600);
  }
}

TENRILL_EAGER_TEST(a_queued_call_outlasts_its_functions_removal) {
  begin(0);
  pthread_t other;
  OK(add_function("doubles"));
  Handle doubled = apply("f", hold(), NULL);
  EXPECT(pthread_create(&other, NULL, release_later, enqueue_op(queue, number(5))) == 0);
  OK(TFE_ContextRemoveFunction(context, "f", status));
  EXPECT(value_of(doubled) == 10 && pthread_join(other, NULL) == 0);
  end();
}

TENRILL_EAGER_TEST(one_thread_means_no_other) {
  open_context("one_thread", true);
  OK(add_function("doubles"));
  Handle x = filled(1, DIMS(200, 200));
  EXPECT(value_of(apply("f", apply("MatMul", x, x), NULL)) == 400);
  int entries = 0;
  DIR* threads = opendir("/proc/self/task");
  while (readdir(threads)) entries++;
  closedir(threads);
  EXPECT(entries == 3);
}

TENRILL_EAGER_TEST(a_forked_child_starts_its_own_thread) {
  begin(0);
  Handle large = filled(1, DIMS(5000)), done = apply("Neg", large, NULL);
  OK(value_of(done));
  Handle held = hold();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    GIVES(TF_ABORTED, value_of(held));
    EXPECT(value_of(apply("AddV2", done, done)) == -2);
    end();
    close_context();
    _exit(EXIT_SUCCESS);
  }
  int ending;
  EXPECT(waitpid(child, &ending, 0) == child && ending == 0);
  release();
  EXPECT(value_of(held) == 5);
  end();
}

EAGER_TEST(a_call_that_waits_holds_nothing_else_up) {
  open_context("one_thread", false);
  OK(add_function("takes"));
  OK(add_function("doubles"));
  begin(0);
  Handle taken = apply("take", queue, NULL);
  TFE_ContextSetExecutorForThread(context, at_once);
  OK(TFE_ContextRemoveFunction(context, "f", status));
  OK(execute(enqueue_op(queue, number(5))));
  EXPECT(value_of(taken) == 5);
  end();
}
