/* The unified API. */
#include "harness.h"
#include "tenrill/autodiff.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

static const TF_Shape ANY_SHAPE = {-1, NULL};

static TF_ExecutionContext* new_eager(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_ExecutionContext* context;
  OK(context = TF_NewEagerExecutionContext(options, status));
  TFE_DeleteContextOptions(options);
  return context;
}

static TF_ExecutionContext* new_trace(const char* name) {
  TF_ExecutionContext* context;
  OK(context = TF_CreateFunction(name, status));
  return context;
}

static TF_AbstractTensor* new_parameter(TF_ExecutionContext* context) {
  TF_AbstractTensor* tensor;
  OK(tensor = TF_AddFunctionParameter(context, TF_FLOAT, ANY_SHAPE, status));
  return tensor;
}

static TF_AbstractTensor* new_number(float value) {
  TF_Tensor* tensor = scalar(value);
  TF_AbstractTensor* result;
  OK(result = TF_CreateAbstractTensorFromEagerTensor(TFE_NewTensorHandle(tensor, status), status));
  TF_DeleteTensor(tensor);
  return result;
}

/* Deletes the tensor. */
static float take_number(TF_AbstractTensor* tensor) {
  TF_Tensor* resolved;
  OK(resolved = TFE_TensorHandleResolve(TF_AbstractTensorGetEagerTensor(tensor, status), status));
  const float value = *(float*)TF_TensorData(resolved);
  TF_DeleteTensor(resolved);
  TF_DeleteAbstractTensor(tensor);
  return value;
}

/* An op with one output, which leaves its outcome in `status`. Only a tracing context accepts the name. */
static TF_AbstractTensor* apply_op(TF_ExecutionContext* context, const char* type, int count,
                                   TF_AbstractTensor* const* inputs) {
  TF_AbstractOp* op = TF_NewAbstractOp(context);
  TF_OutputList* outputs = TF_NewOutputList();
  OK(TF_AbstractOpSetOpType(op, type, status));
  TF_AbstractOpSetOpName(op, "step", status);
  OK(TF_OutputListSetNumOutputs(outputs, 1, status));
  TF_ExecuteOperation(op, count, inputs, outputs, status);
  EXPECT(TF_OutputListNumOutputs(outputs) == 1);
  TF_AbstractTensor* output = TF_OutputListGet(outputs, 0);
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  return output;
}

#define APPLY(context, type, ...)                                                               \
  apply_op(context, type, sizeof((TF_AbstractTensor*[]){__VA_ARGS__}) / sizeof(TF_AbstractTensor*), \
           (TF_AbstractTensor*[]){__VA_ARGS__})

/* (x + y) * x, beside a node that nothing uses. */
static TF_AbstractTensor* formula(TF_ExecutionContext* context, TF_AbstractTensor* x, TF_AbstractTensor* y) {
  TF_AbstractTensor *sum, *product;
  OK(sum = APPLY(context, "AddV2", x, y));
  OK(product = APPLY(context, "Mul", sum, x));
  OK(TF_DeleteAbstractTensor(APPLY(context, "Neg", sum)));
  TF_DeleteAbstractTensor(sum);
  return product;
}

static TF_AbstractFunction* finalize(TF_ExecutionContext* context, TF_AbstractTensor* result) {
  TF_OutputList* results = TF_NewOutputList();
  OK(TF_OutputListPushBack(results, result, status));
  TF_AbstractFunction* function = TF_FinalizeFunction(context, results, status);
  TF_DeleteOutputList(results);
  return function;
}

TEST(the_same_code_runs_and_traces) {
  TF_ExecutionContext *eager = new_eager(), *trace = new_trace("my_formula");
  TF_AbstractTensor *two = new_number(2), *three = new_number(3), *x = new_parameter(trace), *y = new_parameter(trace);
  EXPECT(take_number(formula(eager, two, three)) == 10);

  TF_AbstractTensor* result = formula(trace, x, y);
  TF_AbstractFunction* function;
  OK(function = finalize(trace, result));
  OK(TF_ExecutionContextRegisterFunction(eager, function, status));
  TF_DeleteAbstractFunction(function);
  EXPECT(take_number(APPLY(eager, "my_formula", three, two)) == 15);

  TF_Buffer* definition = TF_NewBuffer();
  OK(TFE_ContextGetFunctionDef(TF_ExecutionContextGetTFEContext(eager, status), "my_formula", definition, status));
  const char* parts[] = {"input_0__0", "input_1__1", "step/_2", "step/_3", "step/_4", "Neg", "\x32\x0amy_formula"};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) EXPECT(contains(definition, parts[i]));
  TF_DeleteBuffer(definition);

  TF_AbstractTensor* tensors[] = {two, three, x, y, result};
  for (int i = 0; i < 5; i++) TF_DeleteAbstractTensor(tensors[i]);
  TF_DeleteExecutionContext(eager);
}

TEST(a_type_attr_and_several_results) {
  TF_ExecutionContext *eager = new_eager(), *trace = new_trace("widen");
  TF_AbstractTensor* x = new_parameter(trace);
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  TF_OutputList* list = TF_NewOutputList();
  OK(TF_AbstractOpSetOpType(op, "Cast", status));
  OK(TF_AbstractOpSetOpName(op, "cast", status));
  OK(TF_AbstractOpSetAttrType(op, "DstT", TF_DOUBLE, status));
  OK(TF_OutputListSetNumOutputs(list, 1, status));
  OK(TF_ExecuteOperation(op, 1, &x, list, status));
  OK(TF_OutputListPushBack(list, x, status));
  EXPECT(TF_OutputListNumOutputs(list) == 2 && TF_OutputListGet(list, 1) == x);
  OK(TF_ExecutionContextRegisterFunction(eager, TF_FinalizeFunction(trace, list, status), status));

  TF_AbstractTensor* seven = new_number(7);
  op = TF_NewAbstractOp(eager);
  OK(TF_AbstractOpSetOpType(op, "widen", status));
  OK(TF_OutputListSetNumOutputs(list, 2, status));
  OK(TF_ExecuteOperation(op, 1, &seven, list, status));
  EXPECT(TFE_TensorHandleDataType(TF_AbstractTensorGetEagerTensor(TF_OutputListGet(list, 0), status)) == TF_DOUBLE);
  EXPECT(take_number(TF_OutputListGet(list, 1)) == 7);
}

TEST(tracing_engines) {
  OK(TF_SetTracingImplementation("mlir", status));
  OK(TF_SetTracingImplementation("graphdef", status));
  INVALID(TF_SetTracingImplementation("other", status));
}

TEST(a_traced_op_takes_its_type_then_its_name_then_attrs) {
  TF_AbstractOp* op = TF_NewAbstractOp(new_trace("f"));
  GIVES(TF_FAILED_PRECONDITION, TF_AbstractOpSetOpName(op, "early", status));
  OK(TF_AbstractOpSetOpType(op, "Placeholder", status));
  GIVES(TF_FAILED_PRECONDITION, TF_AbstractOpSetAttrType(op, "dtype", TF_FLOAT, status));
  OK(TF_AbstractOpSetOpName(op, "x", status));
  GIVES(TF_FAILED_PRECONDITION, TF_AbstractOpSetOpName(op, "again", status));
  GIVES(TF_FAILED_PRECONDITION, TF_AbstractOpSetOpType(op, "Neg", status));
  OK(TF_AbstractOpSetAttrType(op, "dtype", TF_FLOAT, status));
}

TEST(eager_and_traced_do_not_mix) {
  TF_ExecutionContext *eager = new_eager(), *trace = new_trace("f");
  TF_AbstractTensor *one = new_number(1), *x = new_parameter(trace);
  TF_AbstractOp* op = TF_NewAbstractOp(eager);
  GIVES(TF_NOT_FOUND, TF_AbstractOpSetOpType(op, "Nothing", status));
  OK(TF_AbstractOpSetOpType(op, "Neg", status));
  INVALID(TF_AbstractOpSetOpName(op, "x", status));
  INVALID(TF_ExecuteOperation(op, 1, &one, TF_NewOutputList(), status));
  INVALID(TF_AddFunctionParameter(eager, TF_FLOAT, ANY_SHAPE, status));
  INVALID(TF_ExecutionContextGetTFEContext(trace, status));
  INVALID(TF_AbstractTensorGetEagerTensor(x, status));
  INVALID(APPLY(trace, "Neg", one));
  INVALID(finalize(eager, one));

  TF_AbstractFunction* function;
  OK(function = finalize(trace, x));
  GIVES(TF_UNIMPLEMENTED, TF_ExecutionContextRegisterFunction(new_trace("g"), function, status));
  GIVES(TF_UNIMPLEMENTED, finalize(new_trace("h"), one));
}

TEST(a_parameters_shape_is_checked_by_what_reads_it) {
  TF_ExecutionContext* trace = new_trace("f");
  TF_AbstractTensor* x = TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){2, (int64_t[]){2, 3}}, status);
  TF_AbstractTensor* y = TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){2, (int64_t[]){3, -1}}, status);
  OK(APPLY(trace, "MatMul", x, y));
  INVALID(APPLY(trace, "MatMul", x, x));
}

TENRILL_TEST(a_list_takes_the_inputs_that_are_left) {
  TF_AbstractTensor* one = new_number(1);
  EXPECT(take_number(APPLY(new_eager(), "AddN", one, one, one)) == 3);
}

TENRILL_TEST(unified_calls_refuse_bad_input) {
  TF_ExecutionContext *eager = new_eager(), *trace = new_trace("f");
  TF_AbstractTensor *one = new_number(1), *x = new_parameter(trace);
  TF_OutputList* list = TF_NewOutputList();
  INVALID(APPLY(eager, "Neg", x));
  INVALID(APPLY(new_trace("g"), "Neg", x));
  INVALID(APPLY(eager, "Neg", NULL));
  INVALID(APPLY(eager, "Neg", one, one));
  INVALID(APPLY(eager, "Unique", one));
  INVALID(TF_AddFunctionParameter(trace, (TF_DataType)99, ANY_SHAPE, status));
  INVALID(TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){2, NULL}, status));
  INVALID(TF_OutputListSetNumOutputs(list, -1, status));
  GIVES(TF_FAILED_PRECONDITION, TF_ExecuteOperation(TF_NewAbstractOp(trace), 1, &x, list, status));
  INVALID(TF_ExecuteOperation(NULL, 1, &x, list, status));
  INVALID(TF_FinalizeFunction(NULL, list, status));
  EXPECT(!TF_NewAbstractOp(NULL) && !TF_OutputListGet(list, 0) && !TF_OutputListGet(list, -1));
  OK(TF_OutputListSetNumOutputs(list, 1, status));
  INVALID(TF_FinalizeFunction(trace, list, status));
}

/* The slope of `formula` in x, by a tape, plus that in y, by an accumulator with y as the tangent. */
static TF_AbstractTensor* slopes(TF_ExecutionContext* context, TF_AbstractTensor* x, TF_AbstractTensor* y) {
  Tenrill_Tape* tape = Tenrill_NewTape(0, status);
  Tenrill_Accumulator* accumulator = Tenrill_NewAccumulator();
  OK(Tenrill_TapeWatchAbstract(tape, x, status));
  OK(Tenrill_AccumulatorWatchAbstract(accumulator, context, y, y, status));
  Tenrill_TapeStart(tape, status), Tenrill_AccumulatorStart(accumulator, status);
  TF_AbstractTensor *result = formula(context, x, y), *in_x, *in_y;
  OK(in_y = Tenrill_AccumulatorTangentAbstract(accumulator, result, status));
  Tenrill_DeleteAccumulator(accumulator);
  OK(Tenrill_TapeGradientAbstract(tape, context, &result, NULL, 1, &x, 1, &in_x, status));
  Tenrill_DeleteTape(tape);
  TF_AbstractTensor* sum = APPLY(context, "AddV2", in_x, in_y);
  TF_DeleteAbstractTensor(result), TF_DeleteAbstractTensor(in_x), TF_DeleteAbstractTensor(in_y);
  return sum;
}

TENRILL_TEST(tapes_and_accumulators_run_and_trace) {
  TF_ExecutionContext *eager = new_eager(), *trace = new_trace("slopes");
  TF_AbstractTensor *two = new_number(2), *three = new_number(3), *x = new_parameter(trace), *y = new_parameter(trace);
  EXPECT(take_number(slopes(eager, two, three)) == 7 + 6);
  TF_AbstractTensor* result = slopes(trace, x, y);
  TF_AbstractFunction* function = finalize(trace, result);
  OK(TF_ExecutionContextRegisterFunction(eager, function, status));
  EXPECT(take_number(APPLY(eager, "slopes", three, two)) == 8 + 6);

  TF_AbstractTensor* tensors[] = {two, three, x, y, result};
  for (int i = 0; i < 5; i++) TF_DeleteAbstractTensor(tensors[i]);
  TF_DeleteAbstractFunction(function);
  TF_DeleteExecutionContext(eager);
}
