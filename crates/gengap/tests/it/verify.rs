//! `gengap verify`.

use gengap_formats::safetensors::Safetensors;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::command::Scratch;

/// Changes one value in a JSON file of the scratch folder.
fn edit(scratch: &Scratch, file: &str, pointer: &str, value: Value) {
    let mut document: Value = serde_json::from_slice(&scratch.read(file)).unwrap();
    *document.pointer_mut(pointer).unwrap() = value;
    scratch.write(file, document.to_string());
}

#[test]
fn certificates_of_format_1_still_verify() {
    for fixture in ["certificate-1/learned", "certificate-1/data-free"] {
        let found = Scratch::with(fixture).json("verify .");
        assert_eq!(found["verified"], true);
        let unchecked = found["not_checked"].to_string();
        assert!(unchecked.contains("drawn independently"));
        assert!(unchecked.contains("disintegrated_certificate: its draw"));
        assert!(!found["certificates"].to_string().contains("disintegrated"));
        let first = &found["certificates"][0];
        assert!(first["status"] == "certified" && first["delta"].as_f64().unwrap() >= 0.025);
        assert_eq!(unchecked.contains("prior was trained"), fixture.ends_with("learned"));
    }
}

#[test]
fn a_changed_record_fails_with_the_reason() {
    let changes = [
        ("record.json", "/measures/pac_bayes_certificate/value", json!(0.01), "recorded as 0.01"),
        ("record.json", "/measures/holdout_certificate/details/examples", json!(9000), "holdout_"),
        ("record.json", "/measures/disintegrated_certificate/status", json!("measure"), "status"),
        ("record.json", "/measures/holdout_certificate/details/covers", json!("all"), "terms"),
        ("record.json", "/measures/holdout_certificate/assumptions", json!([]), "terms"),
        ("record.json", "/measures/holdout_certificate/details/steps/0/value", json!(0), "terms"),
        ("record.json", "/test/error", json!(0.9), "test error"),
        ("record.json", "/spec/delta", json!(0.001), "settings have changed"),
        ("certificate.json", "/bound_examples/0", json!(59), "split"),
        ("certificate.json", "/prior_deviations/0/0", json!(7.0), "declared in advance"),
        ("certificate.json", "/draw", json!(1), "declared in advance"),
        ("certificate.json", "/format", json!(3), "newer"),
    ];
    for (file, pointer, value, words) in changes {
        let scratch = Scratch::with("certificate-1/learned");
        edit(&scratch, file, pointer, value);
        scratch.run("verify .").failed(1, &[file, words]);
    }
}

#[test]
fn changed_weights_fail_even_where_their_hash_was_changed_too() {
    let changes = [
        ("model.safetensors", "not the network that the seed draws"),
        ("prior.safetensors", "not the data-free prior"),
        ("posterior.safetensors", "not verified"),
    ];
    for (file, words) in changes {
        let scratch = Scratch::with("certificate-1/data-free");
        let mut bytes = scratch.read(file);
        let last = bytes.len() - 4;
        bytes[last..].copy_from_slice(&0.75_f32.to_le_bytes());
        scratch.write(file, &bytes);
        scratch.run("verify .").failed(1, &[file, "SHA-256"]);
        let hash = format!("{:x}", Sha256::digest(&bytes));
        edit(&scratch, "certificate.json", &format!("/files/{file}"), hash.into());
        scratch.run("verify .").failed(1, &[words]);
        std::fs::remove_file(scratch.path(file)).unwrap();
        let outcome = scratch.run("verify . --json");
        assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["verified"], false);
        outcome.failed(1, &[file, "no such file"]);
    }
}

#[test]
fn data_may_move_but_not_change() {
    let scratch = Scratch::new();
    let rows: String = (0..60).map(|at| format!("{at},{}\n", at / 30)).collect();
    scratch.write("a.csv", format!("x,y\n{rows}"));
    scratch.json("certify --data a.csv --keep x --arch linear --posterior-epochs 5 --out run");
    std::fs::rename(scratch.path("a.csv"), scratch.path("b.csv")).unwrap();
    scratch.run("verify run").failed(1, &["a.csv", "give --data"]);
    scratch.run("verify run --data b.csv").succeeded();
    for row in ["\n7,0", "\n8,0", "\n9,0"] {
        scratch.write("a.csv", format!("x,y\n{rows}").replace(row, "\n7,1"));
        scratch.run("verify run").failed(1, &["data has changed"]);
    }
    scratch.run("verify cache").failed(2, &["no certificate here"]);
}

#[test]
fn the_certified_draw_changes_with_the_posterior() {
    let scratch = Scratch::new();
    let noise = |epochs: usize| {
        let options = "--data digits --limit 100 --arch linear --prior-fraction 0.5 --epochs 5";
        scratch.json(&format!("certify {options} --posterior-epochs {epochs} --out c{epochs}"));
        let file =
            |name: &str| Safetensors::open(&scratch.path(&format!("c{epochs}/{name}"))).unwrap();
        let bias = |file: Safetensors, prefix: &str| {
            let name = file
                .tensors
                .iter()
                .map(|it| &it.name)
                .find(|it| it.starts_with(prefix) && it.ends_with("bias"));
            file.values(name.unwrap(), &[10]).unwrap()
        };
        let (drawn, mean) =
            (bias(file("model.safetensors"), ""), bias(file("posterior.safetensors"), "mean."));
        Vec::from_iter(drawn.iter().zip(mean).map(|(drawn, mean)| *drawn > mean))
    };
    assert_ne!(noise(1), noise(2));
}
