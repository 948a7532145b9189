use tenrill_oracle::prelude::*;

fn multinomial(logits: Input, count: i32) -> Case {
    case("Multinomial").input(logits).input(count).attr("seed", 3).attr("seed2", 8)
}

#[test]
fn classes_are_drawn_as_in_tensorflow() {
    multinomial(f32s(&[3, 5]), 7).sweep("T").check();
    multinomial(f32s(&[1, 40]), 900).attr("output_dtype", I32).check();
    multinomial(filled(&[1, 5], 1000.0), 30).check();
    multinomial(values(&[1, 4], &[f64::NEG_INFINITY, 0.0, f64::NAN, 1.0]), 20).check();
    multinomial(f32s(&[0, 5]), 7).check();
    multinomial(f32s(&[2, 5]), 0).check();
    multinomial(f32s(&[2, 0]), 1).fails();
    multinomial(f32s(&[5]), 1).fails();
    multinomial(f32s(&[2, 5]), -1).fails();
    case("StatelessMultinomial").input(f32s(&[3, 5])).input(9).input([4, 5]).sweep("T").sweep("Tseed").check();
    case("StatelessMultinomial").input(f32s(&[3, 5])).input(9).input([4]).fails();
}

#[test]
fn a_batch_draws_what_one_long_row_does_however_it_is_shared_out() {
    let batch = case("StatelessMultinomial").input(filled(&[101, 9], 0.0)).input(33).input([4, 5]);
    let row = case("StatelessMultinomial").input(filled(&[1, 9], 0.0)).input(101 * 33).input([4, 5]);
    batch.expect([row.reference().remove(0).reshape(&[101, 33]).unwrap()]);
}

#[test]
fn rows_are_shuffled_as_in_tensorflow() {
    let shuffle = |shape: &[usize]| case("RandomShuffle").input(f32s(shape)).attr("seed", 1).attr("seed2", 2);
    shuffle(&[9, 2]).sweep("T").check();
    for shape in [&[][..], &[0], &[1, 4], &[2], &[5, 0], &[300]] {
        shuffle(shape).check();
    }
}
