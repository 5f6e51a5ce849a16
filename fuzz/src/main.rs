//! libFuzzer's entry points. `FUZZ_TARGET` names the target, and `FUZZ_SCRATCH` a folder for its files.

#![no_main]

mod mutations;
mod targets;

use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use mutations::Mutator;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target"));
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let parent = std::env::var_os("FUZZ_SCRATCH").map_or_else(std::env::temp_dir, PathBuf::from);
    let folder = parent.join(format!("gengap-fuzz-{}", *TARGET));
    std::fs::create_dir_all(&folder).expect("the scratch folder can be made");
    folder
});

fuzz_target!(|input: &[u8]| {
    targets::run(&TARGET, input, &SCRATCH);
});

fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut mutator = Mutator::new(seed.into(), |bytes| {
        let size = bytes.len();
        bytes.resize(size + size / 2 + 32, 0);
        let room = bytes.len();
        let size = fuzzer_mutate(bytes, size, room);
        bytes.truncate(size);
    });
    match mutator.structured(&TARGET, &input[..size]).filter(|mutated| mutated.len() <= most) {
        Some(mutated) => {
            input[..mutated.len()].copy_from_slice(&mutated);
            mutated.len()
        }
        None => fuzzer_mutate(input, size, most),
    }
});
