/* Metrics, which any thread may use.
 *
 * The digit in a name is the count of labels. A metric is made with the labels' names, and has a cell for each
 * combination of their values. The same values give the same cell, which lasts as long as the metric. */
#ifndef TENSORFLOW_C_EAGER_MONITORING_H_
#define TENSORFLOW_C_EAGER_MONITORING_H_

#include <stdbool.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Counters, which begin at 0 ---- */

typedef struct TFE_MonitoringCounterCell TFE_MonitoringCounterCell;
TF_CAPI_EXPORT void TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringCounterCell* cell, int64_t amount);
TF_CAPI_EXPORT int64_t TFE_MonitoringCounterCellValue(TFE_MonitoringCounterCell* cell);

typedef struct TFE_MonitoringCounter0 TFE_MonitoringCounter0;
TF_CAPI_EXPORT TFE_MonitoringCounter0* TFE_MonitoringNewCounter0(const char* name, TF_Status* status,
                                                                 const char* description);
TF_CAPI_EXPORT TFE_MonitoringCounterCell* TFE_MonitoringGetCellCounter0(TFE_MonitoringCounter0* metric);
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter0(TFE_MonitoringCounter0* metric);

typedef struct TFE_MonitoringCounter1 TFE_MonitoringCounter1;
TF_CAPI_EXPORT TFE_MonitoringCounter1* TFE_MonitoringNewCounter1(const char* name, TF_Status* status,
                                                                 const char* description, const char* label1);
TF_CAPI_EXPORT TFE_MonitoringCounterCell* TFE_MonitoringGetCellCounter1(TFE_MonitoringCounter1* metric,
                                                                        const char* label1);
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter1(TFE_MonitoringCounter1* metric);

typedef struct TFE_MonitoringCounter2 TFE_MonitoringCounter2;
TF_CAPI_EXPORT TFE_MonitoringCounter2* TFE_MonitoringNewCounter2(const char* name, TF_Status* status,
                                                                 const char* description, const char* label1,
                                                                 const char* label2);
TF_CAPI_EXPORT TFE_MonitoringCounterCell* TFE_MonitoringGetCellCounter2(TFE_MonitoringCounter2* metric,
                                                                        const char* label1, const char* label2);
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter2(TFE_MonitoringCounter2* metric);

/* ---- Gauges of integers ---- */

typedef struct TFE_MonitoringIntGaugeCell TFE_MonitoringIntGaugeCell;
TF_CAPI_EXPORT void TFE_MonitoringIntGaugeCellSet(TFE_MonitoringIntGaugeCell* cell, int64_t value);
TF_CAPI_EXPORT int64_t TFE_MonitoringIntGaugeCellValue(TFE_MonitoringIntGaugeCell* cell);

typedef struct TFE_MonitoringIntGauge0 TFE_MonitoringIntGauge0;
TF_CAPI_EXPORT TFE_MonitoringIntGauge0* TFE_MonitoringNewIntGauge0(const char* name, TF_Status* status,
                                                                   const char* description);
TF_CAPI_EXPORT TFE_MonitoringIntGaugeCell* TFE_MonitoringGetCellIntGauge0(TFE_MonitoringIntGauge0* metric);
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge0(TFE_MonitoringIntGauge0* metric);

typedef struct TFE_MonitoringIntGauge1 TFE_MonitoringIntGauge1;
TF_CAPI_EXPORT TFE_MonitoringIntGauge1* TFE_MonitoringNewIntGauge1(const char* name, TF_Status* status,
                                                                   const char* description, const char* label1);
TF_CAPI_EXPORT TFE_MonitoringIntGaugeCell* TFE_MonitoringGetCellIntGauge1(TFE_MonitoringIntGauge1* metric,
                                                                          const char* label1);
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge1(TFE_MonitoringIntGauge1* metric);

typedef struct TFE_MonitoringIntGauge2 TFE_MonitoringIntGauge2;
TF_CAPI_EXPORT TFE_MonitoringIntGauge2* TFE_MonitoringNewIntGauge2(const char* name, TF_Status* status,
                                                                   const char* description, const char* label1,
                                                                   const char* label2);
TF_CAPI_EXPORT TFE_MonitoringIntGaugeCell* TFE_MonitoringGetCellIntGauge2(TFE_MonitoringIntGauge2* metric,
                                                                          const char* label1, const char* label2);
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge2(TFE_MonitoringIntGauge2* metric);

/* ---- Gauges of booleans ---- */

typedef struct TFE_MonitoringBoolGaugeCell TFE_MonitoringBoolGaugeCell;
TF_CAPI_EXPORT void TFE_MonitoringBoolGaugeCellSet(TFE_MonitoringBoolGaugeCell* cell, bool value);
TF_CAPI_EXPORT bool TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringBoolGaugeCell* cell);

typedef struct TFE_MonitoringBoolGauge0 TFE_MonitoringBoolGauge0;
TF_CAPI_EXPORT TFE_MonitoringBoolGauge0* TFE_MonitoringNewBoolGauge0(const char* name, TF_Status* status,
                                                                     const char* description);
TF_CAPI_EXPORT TFE_MonitoringBoolGaugeCell* TFE_MonitoringGetCellBoolGauge0(TFE_MonitoringBoolGauge0* metric);
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge0(TFE_MonitoringBoolGauge0* metric);

typedef struct TFE_MonitoringBoolGauge1 TFE_MonitoringBoolGauge1;
TF_CAPI_EXPORT TFE_MonitoringBoolGauge1* TFE_MonitoringNewBoolGauge1(const char* name, TF_Status* status,
                                                                     const char* description, const char* label1);
TF_CAPI_EXPORT TFE_MonitoringBoolGaugeCell* TFE_MonitoringGetCellBoolGauge1(TFE_MonitoringBoolGauge1* metric,
                                                                            const char* label1);
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge1(TFE_MonitoringBoolGauge1* metric);

typedef struct TFE_MonitoringBoolGauge2 TFE_MonitoringBoolGauge2;
TF_CAPI_EXPORT TFE_MonitoringBoolGauge2* TFE_MonitoringNewBoolGauge2(const char* name, TF_Status* status,
                                                                     const char* description, const char* label1,
                                                                     const char* label2);
TF_CAPI_EXPORT TFE_MonitoringBoolGaugeCell* TFE_MonitoringGetCellBoolGauge2(TFE_MonitoringBoolGauge2* metric,
                                                                            const char* label1, const char* label2);
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge2(TFE_MonitoringBoolGauge2* metric);

/* ---- Gauges of strings. The value fills an empty buffer ---- */

typedef struct TFE_MonitoringStringGaugeCell TFE_MonitoringStringGaugeCell;
TF_CAPI_EXPORT void TFE_MonitoringStringGaugeCellSet(TFE_MonitoringStringGaugeCell* cell, const char* value);
TF_CAPI_EXPORT void TFE_MonitoringStringGaugeCellValue(TFE_MonitoringStringGaugeCell* cell, TF_Buffer* result);

typedef struct TFE_MonitoringStringGauge0 TFE_MonitoringStringGauge0;
TF_CAPI_EXPORT TFE_MonitoringStringGauge0* TFE_MonitoringNewStringGauge0(const char* name, TF_Status* status,
                                                                         const char* description);
TF_CAPI_EXPORT TFE_MonitoringStringGaugeCell* TFE_MonitoringGetCellStringGauge0(TFE_MonitoringStringGauge0* metric);
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge0(TFE_MonitoringStringGauge0* metric);

typedef struct TFE_MonitoringStringGauge1 TFE_MonitoringStringGauge1;
TF_CAPI_EXPORT TFE_MonitoringStringGauge1* TFE_MonitoringNewStringGauge1(const char* name, TF_Status* status,
                                                                         const char* description, const char* label1);
TF_CAPI_EXPORT TFE_MonitoringStringGaugeCell* TFE_MonitoringGetCellStringGauge1(TFE_MonitoringStringGauge1* metric,
                                                                                const char* label1);
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge1(TFE_MonitoringStringGauge1* metric);

typedef struct TFE_MonitoringStringGauge2 TFE_MonitoringStringGauge2;
TF_CAPI_EXPORT TFE_MonitoringStringGauge2* TFE_MonitoringNewStringGauge2(const char* name, TF_Status* status,
                                                                         const char* description, const char* label1,
                                                                         const char* label2);
TF_CAPI_EXPORT TFE_MonitoringStringGaugeCell* TFE_MonitoringGetCellStringGauge2(TFE_MonitoringStringGauge2* metric,
                                                                                const char* label1, const char* label2);
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge2(TFE_MonitoringStringGauge2* metric);

typedef struct TFE_MonitoringStringGauge3 TFE_MonitoringStringGauge3;
TF_CAPI_EXPORT TFE_MonitoringStringGauge3* TFE_MonitoringNewStringGauge3(const char* name, TF_Status* status,
                                                                         const char* description, const char* label1,
                                                                         const char* label2, const char* label3);
TF_CAPI_EXPORT TFE_MonitoringStringGaugeCell* TFE_MonitoringGetCellStringGauge3(TFE_MonitoringStringGauge3* metric,
                                                                                const char* label1, const char* label2,
                                                                                const char* label3);
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge3(TFE_MonitoringStringGauge3* metric);

typedef struct TFE_MonitoringStringGauge4 TFE_MonitoringStringGauge4;
TF_CAPI_EXPORT TFE_MonitoringStringGauge4* TFE_MonitoringNewStringGauge4(
    const char* name, TF_Status* status, const char* description, const char* label1, const char* label2,
    const char* label3, const char* label4);
TF_CAPI_EXPORT TFE_MonitoringStringGaugeCell* TFE_MonitoringGetCellStringGauge4(TFE_MonitoringStringGauge4* metric,
                                                                                const char* label1, const char* label2,
                                                                                const char* label3, const char* label4);
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge4(TFE_MonitoringStringGauge4* metric);

/* ---- Samplers. The value is a HistogramProto, and fills an empty buffer ---- */

typedef struct TFE_MonitoringBuckets TFE_MonitoringBuckets;

/* `count` limits from `first`, each `factor` times the one before, and then the largest double. A sample equal to a
 * limit is in the next bucket. Limits that do not rise fail the making of a sampler, which copies them. */
TF_CAPI_EXPORT TFE_MonitoringBuckets* TFE_MonitoringNewExponentialBuckets(double first, double factor, int count);
TF_CAPI_EXPORT void TFE_MonitoringDeleteBuckets(TFE_MonitoringBuckets* buckets);

typedef struct TFE_MonitoringSamplerCell TFE_MonitoringSamplerCell;
TF_CAPI_EXPORT void TFE_MonitoringSamplerCellAdd(TFE_MonitoringSamplerCell* cell, double sample);
TF_CAPI_EXPORT void TFE_MonitoringSamplerCellValue(TFE_MonitoringSamplerCell* cell, TF_Buffer* result);

typedef struct TFE_MonitoringSampler0 TFE_MonitoringSampler0;
TF_CAPI_EXPORT TFE_MonitoringSampler0* TFE_MonitoringNewSampler0(const char* name, TFE_MonitoringBuckets* buckets,
                                                                 TF_Status* status, const char* description);
TF_CAPI_EXPORT TFE_MonitoringSamplerCell* TFE_MonitoringGetCellSampler0(TFE_MonitoringSampler0* metric);
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler0(TFE_MonitoringSampler0* metric);

typedef struct TFE_MonitoringSampler1 TFE_MonitoringSampler1;
TF_CAPI_EXPORT TFE_MonitoringSampler1* TFE_MonitoringNewSampler1(const char* name, TFE_MonitoringBuckets* buckets,
                                                                 TF_Status* status, const char* description,
                                                                 const char* label1);
TF_CAPI_EXPORT TFE_MonitoringSamplerCell* TFE_MonitoringGetCellSampler1(TFE_MonitoringSampler1* metric,
                                                                        const char* label1);
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler1(TFE_MonitoringSampler1* metric);

typedef struct TFE_MonitoringSampler2 TFE_MonitoringSampler2;
TF_CAPI_EXPORT TFE_MonitoringSampler2* TFE_MonitoringNewSampler2(const char* name, TFE_MonitoringBuckets* buckets,
                                                                 TF_Status* status, const char* description,
                                                                 const char* label1, const char* label2);
TF_CAPI_EXPORT TFE_MonitoringSamplerCell* TFE_MonitoringGetCellSampler2(TFE_MonitoringSampler2* metric,
                                                                        const char* label1, const char* label2);
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler2(TFE_MonitoringSampler2* metric);

/* ---- Reading a counter by its name, the program's or the runtime's ---- */

typedef struct TFE_MonitoringCounterReader TFE_MonitoringCounterReader;

TF_CAPI_EXPORT TFE_MonitoringCounterReader* TFE_MonitoringNewCounterReader(const char* name);
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounterReader(TFE_MonitoringCounterReader* reader);

/* How much a cell has grown since the reader was made. INT64_MIN if no counter has that name and count of labels. */
TF_CAPI_EXPORT int64_t TFE_MonitoringReadCounter0(TFE_MonitoringCounterReader* reader);
TF_CAPI_EXPORT int64_t TFE_MonitoringReadCounter1(TFE_MonitoringCounterReader* reader, const char* label);

#ifdef __cplusplus
}
#endif

#endif
