/* Tenrill's tapes and accumulators. */
#include "eager.h"
#include "tenrill/autodiff.h"
#include "tenrill/model.h"

static Tenrill_Tape* started(int flags, Handle watched) {
  Tenrill_Tape* tape;
  OK(tape = Tenrill_NewTape(flags, status));
  if (watched) OK(Tenrill_TapeWatch(tape, watched, status));
  OK(Tenrill_TapeStart(tape, status));
  return tape;
}

/* Null if there is none, or on failure. */
static Handle gradient(Tenrill_Tape* tape, Handle target, Handle source) {
  Handle found = NULL;
  Tenrill_TapeGradient(tape, context, &target, NULL, 1, &source, 1, &found, NULL, status);
  return keep(found);
}

TENRILL_EAGER_TEST(tapes_nest_and_are_spent) {
  Handle x = number(3);
  Tenrill_Tape *outer = started(0, x), *inner = started(0, x);
  Handle cube = apply("Mul", apply("Square", x, NULL), x), slope = gradient(inner, cube, x);
  EXPECT(value_of(slope) == 27 && value_of(gradient(outer, slope, x)) == 18);
  GIVES(TF_INTERNAL, gradient(inner, cube, x));
  Tenrill_DeleteTape(outer), Tenrill_DeleteTape(inner);
  EXPECT(value_of(apply("Neg", x, NULL)) == -3);
}

TENRILL_EAGER_TEST(a_tape_pauses_and_takes_seeds) {
  Handle x = number(3), apart = number(1), found[2];
  Tenrill_Tape* tape = started(TENRILL_TAPE_PERSISTENT, x);
  OK(Tenrill_TapeStop(tape, status));
  Handle unseen = apply("Square", x, NULL);
  OK(Tenrill_TapeStart(tape, status));
  Handle targets[] = {apply("Mul", unseen, x), x}, seeds[] = {number(10), NULL}, sources[] = {x, apart};
  OK(Tenrill_TapeGradient(tape, context, targets, seeds, 2, sources, 2, found, NULL, status));
  EXPECT(value_of(keep(found[0])) == 91 && !found[1] && value_of(gradient(tape, targets[0], x)) == 9);
  Tenrill_DeleteTape(tape);
}

TENRILL_EAGER_TEST(variables_are_watched_and_gathers_are_sparse) {
  Handle weight = variable(CPU0, 3), table = filled(1, DIMS(5, 2)), values, rows;
  Tenrill_Tape *all = started(0, table), *chosen = started(TENRILL_TAPE_ONLY_WATCHED, NULL);
  Handle y = apply("Mul", execute(read_op(weight)), apply("Gather", table, integer(4)));
  OK(EXPECT(!gradient(chosen, y, weight)));
  Handle found[2], indices[2];
  OK(Tenrill_TapeGradient(all, context, &y, NULL, 1, (Handle[]){table, weight}, 2, found, indices, status));
  values = keep(found[0]), rows = keep(indices[0]);
  EXPECT(value_of(values) == 3 && TFE_TensorHandleNumElements(values, status) == 2);
  EXPECT(TFE_TensorHandleNumElements(rows, status) == 1 && value_of(keep(found[1])) == 2 && !indices[1]);
  Tenrill_DeleteTape(all), Tenrill_DeleteTape(chosen);
}

TENRILL_EAGER_TEST(an_accumulator_over_a_tape_gives_a_hessian_product) {
  Handle x = number(3);
  Tenrill_Accumulator* accumulator = Tenrill_NewAccumulator();
  INVALID(Tenrill_AccumulatorWatch(accumulator, context, x, filled(1, DIMS(2)), status));
  for (int i = 0; i < 2; i++) OK(Tenrill_AccumulatorWatch(accumulator, context, x, number(5), status));
  OK(Tenrill_AccumulatorStart(accumulator, status));
  Tenrill_Tape* tape = started(0, x);
  Handle cube = apply("Mul", apply("Square", x, NULL), x), slope = gradient(tape, cube, x);
  OK(Tenrill_AccumulatorStop(accumulator, status));
  EXPECT(value_of(Tenrill_AccumulatorTangent(accumulator, cube, status)) == 270);
  EXPECT(value_of(Tenrill_AccumulatorTangent(accumulator, slope, status)) == 180);
  OK(EXPECT(!Tenrill_AccumulatorTangent(accumulator, number(3), status)));
  Tenrill_DeleteTape(tape), Tenrill_DeleteAccumulator(accumulator);
}

TENRILL_EAGER_TEST(a_tape_records_a_model_s_call) {
  Tenrill_Model* model = Tenrill_LoadModel(model_folder, status);
  Tenrill_Tape* tape = started(0, NULL);
  Handle image = filled(0.5, DIMS(1, 12, 12, 1)), y;
  OK(Tenrill_ModelCall(model, context, NULL, (const char*[]){"images"}, &image, 1, (const char*[]){"confidence"}, &y, 1, status));
  OK(EXPECT(gradient(tape, keep(y), Tenrill_ModelVariable(model, 0, status))));
  Tenrill_DeleteTape(tape), Tenrill_DeleteModel(model);
}

TENRILL_EAGER_TEST(mistakes_lose_nothing) {
  Handle x = number(3), found;
  INVALID(Tenrill_NewTape(4, status));
  Tenrill_Tape* tape = started(0, x);
  Handle y = apply("Square", x, NULL);
  GIVES(TF_FAILED_PRECONDITION, Tenrill_TapeStart(tape, status));
  INVALID(Tenrill_TapeWatch(tape, NULL, status));
  INVALID(gradient(NULL, y, x));
  INVALID(gradient(tape, NULL, x));
  INVALID(Tenrill_TapeGradient(tape, NULL, &y, NULL, 1, &x, 1, &found, NULL, status));
  INVALID(Tenrill_TapeGradient(tape, context, &y, NULL, -1, &x, 1, &found, NULL, status));
  INVALID(Tenrill_TapeGradient(tape, context, &y, NULL, 1, &x, 1, NULL, NULL, status));
  INVALID(Tenrill_TapeGradient(tape, context, &y, (Handle[]){integer(1)}, 1, &x, 1, &found, NULL, status));
  INVALID(TFE_Execute(op("Neg", x, NULL), NULL, &(int){0}, status));
  OK(Tenrill_TapeStop(tape, status));
  GIVES(TF_FAILED_PRECONDITION, Tenrill_TapeStop(tape, status));
  EXPECT(value_of(gradient(tape, y, x)) == 6);
  Tenrill_DeleteTape(tape), Tenrill_DeleteTape(NULL), Tenrill_DeleteAccumulator(NULL);
}
