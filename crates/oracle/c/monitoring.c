#include "tensorflow/c/eager/monitoring.h"

#include <float.h>

#include "building.h"

TEST(a_counter_has_a_cell_for_each_label) {
  TFE_MonitoringCounter2* counter;
  TFE_MonitoringCounter0* twin;
  OK(counter = TFE_MonitoringNewCounter2("test/counter", status, "Counts.", "a", "b"));
  TFE_MonitoringCounterCell* cell = TFE_MonitoringGetCellCounter2(counter, "x", "y");
  TFE_MonitoringCounterCellIncrementBy(cell, 5), TFE_MonitoringCounterCellIncrementBy(cell, -2);
  EXPECT(cell == TFE_MonitoringGetCellCounter2(counter, "x", "y") && TFE_MonitoringCounterCellValue(cell) == 3);
  EXPECT(TFE_MonitoringCounterCellValue(TFE_MonitoringGetCellCounter2(counter, "xy", "")) == 0);
  OK(twin = TFE_MonitoringNewCounter0("test/counter", status, "Counts too."));
  TFE_MonitoringDeleteCounter0(twin), TFE_MonitoringDeleteCounter2(counter);
}

TEST(a_gauge_keeps_its_last_value) {
  TFE_MonitoringIntGauge1* integers = TFE_MonitoringNewIntGauge1("test/int", status, "", "a");
  TFE_MonitoringIntGaugeCell* integer = TFE_MonitoringGetCellIntGauge1(integers, "x");
  TFE_MonitoringIntGaugeCellSet(integer, 1), TFE_MonitoringIntGaugeCellSet(integer, -5);
  EXPECT(TFE_MonitoringIntGaugeCellValue(integer) == -5);
  TFE_MonitoringDeleteIntGauge1(integers);

  TFE_MonitoringBoolGauge0* flags = TFE_MonitoringNewBoolGauge0("test/bool", status, "");
  EXPECT(!TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringGetCellBoolGauge0(flags)));
  TFE_MonitoringBoolGaugeCellSet(TFE_MonitoringGetCellBoolGauge0(flags), true);
  EXPECT(TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringGetCellBoolGauge0(flags)));
  TFE_MonitoringDeleteBoolGauge0(flags);

  TFE_MonitoringStringGauge4* texts = TFE_MonitoringNewStringGauge4("test/string", status, "", "a", "b", "c", "d");
  TFE_MonitoringStringGaugeCell* text = TFE_MonitoringGetCellStringGauge4(texts, "1", "2", "3", "4");
  TFE_MonitoringStringGaugeCellSet(text, "hello");
  TF_Buffer* value = TF_NewBuffer();
  TFE_MonitoringStringGaugeCellValue(text, value);
  EXPECT(value->length == 5 && HOLDS(value, "hello"));
  TFE_MonitoringDeleteStringGauge4(texts);
}

TEST(a_sample_at_a_limit_is_in_the_next_bucket) {
  TFE_MonitoringBuckets* buckets = TFE_MonitoringNewExponentialBuckets(1, 2, 3);
  TFE_MonitoringSampler0* sampler;
  OK(sampler = TFE_MonitoringNewSampler0("test/sampler", buckets, status, ""));
  TFE_MonitoringSamplerCell* cell = TFE_MonitoringGetCellSampler0(sampler);
  TFE_MonitoringSamplerCellAdd(cell, 1), TFE_MonitoringSamplerCellAdd(cell, 1.5), TFE_MonitoringSamplerCellAdd(cell, 9);
  TF_Buffer* histogram = TF_NewBuffer();
  TFE_MonitoringSamplerCellValue(cell, histogram);
  /* Five fields of a tag and a double, then two of a tag, a length and four doubles. */
  const char* bytes = histogram->data;
  const double fields[] = {1, 9, 3, 11.5, 84.25}, limits[] = {1, 2, 4, DBL_MAX}, counts[] = {0, 2, 0, 1};
  EXPECT(histogram->length == 5 * 9 + 2 * 34);
  for (int i = 0; i < 5; i++) EXPECT(memcmp(bytes + 9 * i + 1, fields + i, 8) == 0);
  EXPECT(memcmp(bytes + 47, limits, 32) == 0 && memcmp(bytes + 81, counts, 32) == 0);
  TF_DeleteBuffer(histogram), TFE_MonitoringDeleteSampler0(sampler), TFE_MonitoringDeleteBuckets(buckets);
}

TENRILL_TEST(buckets_must_rise) {
  TFE_MonitoringBuckets* wrong[] = {TFE_MonitoringNewExponentialBuckets(1, 1, 3),
                                    TFE_MonitoringNewExponentialBuckets(1, 2, -1), NULL};
  for (int i = 0; i < 3; i++) {
    INVALID(TFE_MonitoringNewSampler0("test/sampler", wrong[i], status, ""));
    TFE_MonitoringDeleteBuckets(wrong[i]);
  }
}

TENRILL_TEST(a_reader_counts_from_when_it_was_made) {
  TFE_MonitoringCounter1* counter = TFE_MonitoringNewCounter1("test/counter", status, "", "a");
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter1(counter, "x"), 5);
  TFE_MonitoringCounterReader* reader = TFE_MonitoringNewCounterReader("test/counter");
  TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter1(counter, "x"), 2);
  EXPECT(TFE_MonitoringReadCounter1(reader, "x") == 2 && TFE_MonitoringReadCounter1(reader, "untouched") == 0);
  EXPECT(TFE_MonitoringReadCounter0(reader) == INT64_MIN);
  TFE_MonitoringDeleteCounter1(counter);
  EXPECT(TFE_MonitoringReadCounter1(reader, "x") == INT64_MIN);
  TFE_MonitoringDeleteCounterReader(reader);
}

TENRILL_TEST(the_runtime_counts_its_own_work) {
  TFE_MonitoringCounterReader* loads = TFE_MonitoringNewCounterReader("/tensorflow/core/saved_model/read/count");
  TF_Session* session = load_digits(NULL);
  EXPECT(TFE_MonitoringReadCounter1(loads, "2") == 1 && TFE_MonitoringReadCounter1(loads, "1") == 0);
  TFE_MonitoringCounterReader* runs = TFE_MonitoringNewCounterReader("/tensorflow/core/graph_runs");
  TFE_MonitoringCounterReader* compilations = TFE_MonitoringNewCounterReader("/tensorflow/core/graph_build_calls");
  constant("one", 1);
  for (int i = 0; i < 3; i++) EXPECT(compute(session, "one", 0) == 1);
  EXPECT(TFE_MonitoringReadCounter0(runs) == 3 && TFE_MonitoringReadCounter0(compilations) == 1);
}
