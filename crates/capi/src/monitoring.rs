//! The `TFE_Monitoring` metrics. A cell lasts as long as its metric.

use std::ffi::c_int;
use std::sync::Arc;

use tenrill_runtime::metrics::{Buckets, Counter, CounterReader, Gauge, Metric, Sampler};
use tenrill_tensor::Result;

use crate::boundary::{Text, guard, required};
use crate::buffer::Buffer;
use crate::status::Status;

struct Handle<Cell>(Arc<Metric<Cell>>);

/// Making buckets has no status, so making a sampler reports their error.
struct BucketsHandle(Result<Buckets>);

type IntGauge = Gauge<i64>;
type BoolGauge = Gauge<bool>;
type StringGauge = Gauge<Vec<u8>>;

fn with_labels<T>(labels: &[Text], call: impl FnOnce(&[&str]) -> T) -> T {
    let labels: Vec<_> = labels.iter().map(Text::get).collect();
    call(&labels.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

fn cell<'a, Cell>(metric: Option<&'a Handle<Cell>>, labels: &[Text]) -> Option<&'a Cell> {
    let cell = with_labels(labels, |labels| Some(metric?.0.cell(labels)))?.ok()?;
    // SAFETY: the metric keeps its cells.
    Some(unsafe { &*Arc::as_ptr(&cell) })
}

/// Each row gives the three functions for one kind of cell and one count of labels.
macro_rules! metrics {
    ($($cell:ident $([$buckets:ident])?: $new:ident, $get:ident, $delete:ident ($($label:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $new(
            name: Text,
            $($buckets: Option<&BucketsHandle>,)?
            status: Option<&mut Status>,
            description: Text,
            $($label: Text,)*
        ) -> Option<Box<Handle<$cell>>> {
            guard(status, || with_labels(&[$($label),*], |labels| {
                let metric = $cell::metric(&name.get(), &description.get(), labels $(, required($buckets)?.0.clone()?)?);
                Ok(Box::new(Handle(metric)))
            }))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get(metric: Option<&Handle<$cell>> $(, $label: Text)*) -> Option<&$cell> {
            cell(metric, &[$($label),*])
        }

        #[unsafe(no_mangle)]
        extern "C" fn $delete(_: Option<Box<Handle<$cell>>>) {}
    )*};
}

metrics! {
    Counter: TFE_MonitoringNewCounter0, TFE_MonitoringGetCellCounter0, TFE_MonitoringDeleteCounter0 ();
    Counter: TFE_MonitoringNewCounter1, TFE_MonitoringGetCellCounter1, TFE_MonitoringDeleteCounter1 (a);
    Counter: TFE_MonitoringNewCounter2, TFE_MonitoringGetCellCounter2, TFE_MonitoringDeleteCounter2 (a, b);
    IntGauge: TFE_MonitoringNewIntGauge0, TFE_MonitoringGetCellIntGauge0, TFE_MonitoringDeleteIntGauge0 ();
    IntGauge: TFE_MonitoringNewIntGauge1, TFE_MonitoringGetCellIntGauge1, TFE_MonitoringDeleteIntGauge1 (a);
    IntGauge: TFE_MonitoringNewIntGauge2, TFE_MonitoringGetCellIntGauge2, TFE_MonitoringDeleteIntGauge2 (a, b);
    BoolGauge: TFE_MonitoringNewBoolGauge0, TFE_MonitoringGetCellBoolGauge0, TFE_MonitoringDeleteBoolGauge0 ();
    BoolGauge: TFE_MonitoringNewBoolGauge1, TFE_MonitoringGetCellBoolGauge1, TFE_MonitoringDeleteBoolGauge1 (a);
    BoolGauge: TFE_MonitoringNewBoolGauge2, TFE_MonitoringGetCellBoolGauge2, TFE_MonitoringDeleteBoolGauge2 (a, b);
    StringGauge: TFE_MonitoringNewStringGauge0, TFE_MonitoringGetCellStringGauge0, TFE_MonitoringDeleteStringGauge0 ();
    StringGauge: TFE_MonitoringNewStringGauge1, TFE_MonitoringGetCellStringGauge1, TFE_MonitoringDeleteStringGauge1 (a);
    StringGauge: TFE_MonitoringNewStringGauge2, TFE_MonitoringGetCellStringGauge2,
        TFE_MonitoringDeleteStringGauge2 (a, b);
    StringGauge: TFE_MonitoringNewStringGauge3, TFE_MonitoringGetCellStringGauge3,
        TFE_MonitoringDeleteStringGauge3 (a, b, c);
    StringGauge: TFE_MonitoringNewStringGauge4, TFE_MonitoringGetCellStringGauge4,
        TFE_MonitoringDeleteStringGauge4 (a, b, c, d);
    Sampler [buckets]: TFE_MonitoringNewSampler0, TFE_MonitoringGetCellSampler0, TFE_MonitoringDeleteSampler0 ();
    Sampler [buckets]: TFE_MonitoringNewSampler1, TFE_MonitoringGetCellSampler1, TFE_MonitoringDeleteSampler1 (a);
    Sampler [buckets]: TFE_MonitoringNewSampler2, TFE_MonitoringGetCellSampler2, TFE_MonitoringDeleteSampler2 (a, b);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringCounterCellIncrementBy(cell: Option<&Counter>, amount: i64) {
    cell.inspect(|cell| cell.add(amount));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringCounterCellValue(cell: Option<&Counter>) -> i64 {
    cell.map_or(0, Counter::value)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringIntGaugeCellSet(cell: Option<&IntGauge>, value: i64) {
    cell.inspect(|cell| cell.set(value));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringIntGaugeCellValue(cell: Option<&IntGauge>) -> i64 {
    cell.map_or(0, Gauge::value)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringBoolGaugeCellSet(cell: Option<&BoolGauge>, value: bool) {
    cell.inspect(|cell| cell.set(value));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringBoolGaugeCellValue(cell: Option<&BoolGauge>) -> bool {
    cell.is_some_and(Gauge::value)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringStringGaugeCellSet(cell: Option<&StringGauge>, value: Text) {
    cell.inspect(|cell| cell.set(value.bytes().into()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringStringGaugeCellValue(cell: Option<&StringGauge>, result: Option<&mut Buffer>) {
    guard(None, || required(result)?.overwrite(&required(cell)?.value()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringSamplerCellAdd(cell: Option<&Sampler>, sample: f64) {
    cell.inspect(|cell| cell.add(sample));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringSamplerCellValue(cell: Option<&Sampler>, result: Option<&mut Buffer>) {
    guard(None, || required(result)?.overwrite(&prost::Message::encode_to_vec(&required(cell)?.value())));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringNewExponentialBuckets(first: f64, factor: f64, count: c_int) -> Box<BucketsHandle> {
    Box::new(BucketsHandle(Buckets::exponential(first, factor, count.max(0) as usize)))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringDeleteBuckets(_: Option<Box<BucketsHandle>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringNewCounterReader(name: Text) -> Box<CounterReader> {
    Box::new(CounterReader::new(&name.get()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringDeleteCounterReader(_: Option<Box<CounterReader>>) {}

fn read(reader: Option<&CounterReader>, labels: &[Text]) -> i64 {
    guard(None, || with_labels(labels, |labels| required(reader)?.read(labels))).unwrap_or(i64::MIN)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringReadCounter0(reader: Option<&CounterReader>) -> i64 {
    read(reader, &[])
}

#[unsafe(no_mangle)]
extern "C" fn TFE_MonitoringReadCounter1(reader: Option<&CounterReader>, label: Text) -> i64 {
    read(reader, &[label])
}
