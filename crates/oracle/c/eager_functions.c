/* The functions of an eager context. */
#include "eager.h"

EAGER_TEST(functions_are_counted) {
  OK(add_function("doubles"));
  OK(add_function("doubles"));
  INVALID(add_function("squares"));
  OK(TFE_ContextRemoveFunction(context, "f", status));
  EXPECT(TFE_ContextHasFunction(context, "f") && value_of(apply("f", number(3), NULL)) == 6);
  OK(TFE_ContextRemoveFunction(context, "f", status));
  EXPECT(!TFE_ContextHasFunction(context, "f"));
  INVALID(TFE_ContextRemoveFunction(context, "f", status));
  GIVES(TF_NOT_FOUND, TFE_NewOp(context, "f", status));

  OK(add_function("squares"));
  EXPECT(value_of(apply("f", number(3), NULL)) == 9);
  INVALID(apply("f", number(3), number(3)));
  INVALID(apply("f", integer(3), NULL));
}

EAGER_TEST(functions_go_in_and_come_out) {
  INVALID(TFE_ContextAddFunctionDef(context, "\xff", 1, status));
  INVALID(add_function("named_as_an_op"));
  OK(add_function("broken"));
  GIVES(TF_NOT_FOUND, apply("broken", number(1), NULL));

  TF_Buffer* buffer = TF_NewBuffer();
  GIVES(TF_NOT_FOUND, TFE_ContextGetFunctionDef(context, "f", buffer, status));
  GIVES(TF_NOT_FOUND, TFE_ContextGetFunction(context, "f", status));
  GIVES(TF_NOT_FOUND, TFE_ContextGetGraphDebugInfo(context, "f", buffer, status));
  OK(add_function("doubles"));
  OK(TFE_ContextGetFunctionDef(context, "f", buffer, status));
  TF_Function* function = TFE_ContextGetFunction(context, "f", status);
  EXPECT_TEXT(TF_FunctionName(function), "f");
  TF_DeleteFunction(function);
  function = TF_FunctionImportFunctionDef(buffer->data, buffer->length, status);
  TF_DeleteBuffer(buffer);
  open_context("two_devices", true);
  OK(TFE_ContextAddFunction(context, function, status));
  TF_DeleteFunction(function);
  EXPECT(value_of(apply("f", number(4), NULL)) == 8);
}

EAGER_TEST(ops_call_functions) {
  OK(add_function("doubles"));
  OK(add_function("is_small"));
  Handle one = number(1);
  TFE_Op* loop = op("While", NULL, NULL);
  OK(TFE_OpAddInputList(loop, &one, 1, status));
  TFE_OpSetAttrFunction(loop, "cond", op("is_small", NULL, NULL));
  TFE_OpSetAttrFunctionName(loop, "body", "f", 1);
  EXPECT(value_of(execute(loop)) == 128);
}

EAGER_TEST(a_function_sees_each_change_of_a_variable) {
  Handle v = variable("", 1);
  OK(add_function("scales"));
  for (int i = 1; i < 6; i++) {
    EXPECT(value_of(apply("scales", v, number(2))) == 2 * i);
    OK(apply("AssignAddVariableOp", v, number(1)));
  }
}

TENRILL_EAGER_TEST(removing_a_function_leaves_no_stale_call_and_restarts_no_stream) {
  OK(add_function("draws"));
  const float draws[] = {value_of(apply("draws", NULL, NULL)), value_of(apply("draws", NULL, NULL))};
  TFE_ContextClearCaches(context);
  EXPECT(draws[0] != draws[1] && value_of(apply("draws", NULL, NULL)) == draws[0]);
  const char* bodies[] = {"doubles", "squares"};
  for (int i = 0; i < 2; i++) {
    Handle three = number(3);
    TFE_Op* call = op("PartitionedCall", NULL, NULL);
    OK(add_function(bodies[i]));
    OK(TFE_OpAddInputList(call, &three, 1, status));
    TFE_OpSetAttrTypeList(call, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
    TFE_OpSetAttrFunctionName(call, "f", "f", 1);
    EXPECT(value_of(execute(call)) == (i ? 9 : 6));
    OK(TFE_ContextRemoveFunction(context, "f", status));
  }
  EXPECT(value_of(apply("draws", NULL, NULL)) == draws[1]);
}

static TF_Buffer* exported(void) {
  TF_Buffer* metadata = TF_NewBuffer();
  OK(TFE_ContextExportRunMetadata(context, metadata, status));
  return metadata;
}

EAGER_TEST(run_metadata_holds_the_graphs_of_calls) {
  OK(add_function("doubles"));
  TFE_ContextEnableGraphCollection(context);
  TFE_ContextEnableRunMetadata(context);
  OK(apply("f", number(1), NULL));
  TF_Buffer* metadata = exported();
  /* The first field is a partition graph. */
  EXPECT(metadata->length > 0 && *(const char*)metadata->data == 0x1a && HOLDS(metadata, "twice"));
  EXPECT(!HOLDS(exported(), "twice"));
  TFE_ContextDisableGraphCollection(context);
  TFE_ContextDisableRunMetadata(context);
  OK(apply("f", number(1), NULL));
  EXPECT(!HOLDS(exported(), "twice"));
}

EAGER_TEST(switches_that_mean_nothing_are_accepted) {
  TF_Buffer* names = TF_NewBuffer();
  OK(TFE_ContextSetRunEagerOpAsFunction(context, true, status));
  OK(TFE_ContextSetJitCompileRewrite(context, true, status));
  TFE_ContextStartStep(context);
  EXPECT(value_of(apply("Neg", number(1), NULL)) == -1);
  TFE_ContextEndStep(context);
  OK(TFE_GetExecutedOpNames(context, names, status));
  EXPECT(names->length == 0);
  TF_DeleteBuffer(names);
}

EAGER_TEST(a_destroyed_queue_comes_back_empty) {
  Handle queue = new_queue();
  OK(execute(enqueue_op(queue, number(1))));
  OK(apply("DestroyResourceOp", queue, NULL));
  TFE_ContextClearCaches(context);
  queue = new_queue();
  OK(execute(enqueue_op(queue, number(2))));
  EXPECT(value_of(execute(dequeue_op(queue))) == 2);
}

EAGER_TEST(a_list_in_a_variable_is_its_own) {
  TF_Tensor* rows = TFE_AllocateHostTensor(context, TF_FLOAT, DIMS(1), status);
  *(float*)TF_TensorData(rows) = 1;
  Handle list = apply("TensorListFromTensor", keep(TFE_NewTensorHandle(rows, status)), integer(-1));
  TFE_Op* make = op("VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(make, "dtype", TF_VARIANT);
  OK(TFE_OpSetAttrShape(make, "shape", NULL, 0, status));
  Handle resource = execute(make);
  OK(apply("AssignVariableOp", resource, list));
  *(float*)TF_TensorData(rows) = 7;
  TFE_Op* read = op("ReadVariableOp", resource, NULL);
  TFE_OpSetAttrType(read, "dtype", TF_VARIANT);
  TFE_Op* stack = op("TensorListStack", execute(read), integer(-1));
  TFE_OpSetAttrType(stack, "element_dtype", TF_FLOAT);
  EXPECT(value_of(execute(stack)) == 1);
  TF_DeleteTensor(rows);
}
