//! The fuzz targets still build, and still get through to their parsers.

#[path = "../../../../fuzz/src/mutations.rs"]
mod mutations;
#[path = "../../../../fuzz/src/targets.rs"]
mod targets;

use crate::command::{Scratch, fixture};

#[test]
fn each_target_accepts_a_sound_file_and_survives_its_mutations() {
    let read = |name: &str| std::fs::read(fixture(name)).unwrap();
    let formats = |name: &str| read(&format!("../../../formats/tests/fixtures/{name}"));
    for (target, input) in [
        ("table", b"1,2,3\n2,2,4\n".to_vec()),
        ("idx", vec![1, 2, 3, 4, 5]),
        ("npy", formats("models/same/plain.npz")),
        ("pickle", formats("models/same/legacy.pt")),
        ("gguf", [&b"GGUF\x03\0\0\0"[..], &[1, 0, 1].map(u64::to_le_bytes).concat(), b"w\x02\0\0\0", &[32, 2].map(u64::to_le_bytes).concat(), &[2, 0, 0, 0], &[0; 80]].concat()),
        ("adapter", [&br#"{"peft_type": "LORA", "r": 2, "lora_alpha": 2}"#[..], b"\x0c", br#"{"q.lora_A.weight": {"dtype": "F32", "shape": [2, 3]}, "q.lora_B.weight": {"dtype": "F32", "shape": [4, 2]}} "#].concat()),
        ("safetensors", br#"{"0.weight": {"dtype": "F32", "shape": [2, 3]}}"#.to_vec()),
        ("onnx", formats("models/same/scaled.onnx")),
        ("study", read("sweep/s.toml")),
        ("record", read("matrix-1/record.json")),
    ] {
        let folder = Scratch::new();
        assert!(targets::run(target, &input, &folder.path("")), "{target}");
        let mut mutator = mutations::Mutator::new(0, |bytes| bytes.push(b'0'));
        for mutated in (0..50).filter_map(|_| mutator.structured(target, &input)) {
            targets::run(target, &mutated, &folder.path(""));
        }
    }
}
