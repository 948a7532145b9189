//! What the Rust API saves, through the C loader of both libraries.

use tenrill::{Export, Model, Variable, array, while_loop};
use tenrill_oracle::prelude::*;

#[test]
fn an_export_loads_and_runs() -> tenrill::Result<()> {
    let (folder, weights) = (tempfile::tempdir()?, Variable::new("weights", [[0.5f32, 1.], [-1., 2.]])?);
    let offset = array([1f32, 2.])?;
    let export = Export::new().signature("serving_default", [("x", F32, &[-1, 2])], |[x]| {
        weights.assign_add([[1, 0], [0, 1]])?;
        let step = |[turn, x]: [tenrill::Array; 2]| Ok([(turn + 1)?, (x.matmul(&weights) + &offset)?]);
        let [_, y] = while_loop([array(0)?, x], |[turn, _]| turn.lt(2), step)?;
        Ok([("y", y)])
    })?;
    export.save(&folder)?;

    let model = Model::load(&folder)?;
    let signature = model.default_signature()?;
    let (x, y) = (signature.inputs[0].tensor.as_str(), signature.outputs[0].tensor.as_str());
    let mut sessions = Sessions::of_saved_model(folder.path());
    sessions.run().feed(x, f32s(&[3, 2])).fetch(y).check();
    sessions.run().feed(x, filled(&[1, 2], 0.0)).fetch(y).expect([values(&[1, 2], &[1.5, 11.])]);
    Ok(())
}
