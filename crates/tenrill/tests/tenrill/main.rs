//! The public API, as a program meets it.

mod arrays;
mod autodiff;
mod contexts;
mod functions;
mod generated;
mod interrupted;
mod models;
mod saving;
mod training;

use tenrill::{Array, Code, Result};

#[track_caller]
fn assert_fails<T>(result: Result<T>, code: Code, mentions: &[&str]) {
    let error = result.err().expect("it should fail");
    assert!(error.code() == code && mentions.iter().all(|text| error.message().contains(text)), "{error:?}");
}

#[track_caller]
fn floats(array: Result<Array>) -> Vec<f32> {
    array.unwrap().to_vec().unwrap()
}
