//! `gengap export`, and ONNX files as models.

use crate::command::Scratch;
use crate::measure::table;

#[test]
fn an_export_predicts_and_measures_as_its_run_does() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table(0));
    for (data, options) in [("t.csv", "mlp:6"), ("digits", "conv:2,pool,dense:4 --limit 50")] {
        scratch.json(&format!(
            "train --data {data} --arch {options} --epochs 2 --out run --overwrite"
        ));
        scratch.run("export run --to new/model.onnx --overwrite").succeeded();
        let predict = |model| scratch.json(&format!("predict {model} {data} --outputs"));
        assert_eq!(predict("new/model.onnx"), predict("run"));
        let measured = scratch.json("measure new/model.onnx --init run/init.safetensors");
        assert_eq!(measured["layers"], scratch.json("measure run")["layers"]);
    }
}

#[test]
fn an_export_replaces_no_other_file() {
    let scratch = Scratch::with("cases");
    scratch.write("mine.onnx", "another program's");
    scratch.run("export trained.safetensors --to a.onnx").failed(2, &["--arch"]);
    let export = |rest| scratch.run(&format!("export trained.safetensors --arch mlp --to {rest}"));
    export("trained.safetensors --overwrite").failed(2, &[".onnx"]);
    export("mine.onnx").failed(2, &["mine.onnx", "--overwrite"]);
    assert_eq!(scratch.read("mine.onnx"), b"another program's");
    assert!(export("mine.onnx --overwrite").succeeded().contains("batch × 64"));
}
