//! Small files that ask for much are refused, under a cap on memory and on CPU time.

use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::command::{Outcome, Scratch};

const TRAIN: &str = "train --arch linear --epochs 1 --only parameters --out run --data";

fn capped(scratch: &Scratch, line: &str) -> Outcome {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -v 250000; ulimit -t 120; exec \"$@\"", "sh"]);
    shell.arg(env!("CARGO_BIN_EXE_gengap")).args(line.split(' ')).arg("--threads=1");
    // The allocator otherwise reserves 64 MiB of addresses for each thread.
    shell.env("MALLOC_ARENA_MAX", "1").env("GENGAP_OFFLINE", "1");
    Outcome::of(shell.current_dir(scratch.path("")))
}

#[track_caller]
fn refused(command: &str, file: &str, content: impl AsRef<[u8]>, why: &str) {
    let scratch = Scratch::new();
    scratch.write(file, content);
    capped(&scratch, &format!("{command} {file}")).failed(2, &[file, why]);
}

/// A gzip file of `head`, and then `unit` over and over for about that many MiB.
fn bomb(head: &[u8], unit: &[u8], mebibytes: usize) -> Vec<u8> {
    let packed = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    [packed(head), packed(&unit.repeat((1 << 20) / unit.len())).repeat(mebibytes)].concat()
}

fn npy(kind: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape})}}");
    [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat()
}

#[test]
fn a_header_that_lies_is_refused() {
    refused(TRAIN, "x.npy", npy("<f4", "1000000000, 1000000"), "truncated");
    refused(TRAIN, "x-idx3", [&[0, 0, 8, 2][..], &[127; 8]].concat(), "truncated");
    let market = "%%MatrixMarket matrix coordinate real general\n9 9 99999999999999\n1 1 1\n";
    refused("complete --out run", "r.mtx", market, "truncated");
    refused("measure", "m.safetensors", b"\0\0\0\x7f\0\0\0\0{}", "100 MB");
}

#[test]
fn packed_arrays_that_cannot_fit_are_refused() {
    let idx = [0, 0, 8, 2, 0, 16, 0, 0, 0, 0, 4, 0];
    refused(TRAIN, "x-idx3.gz", bomb(&idx, &[0], 1024), "memory");
    refused(TRAIN, "x.npy.gz", bomb(&npy("<i2", "1048576, 64"), &[0], 128), "memory");
    refused(TRAIN, "x.npy.gz", bomb(&npy("|u1", "33554432, 1"), &[0], 32), "memory");
    refused(TRAIN, "x.npz.gz", bomb(b"PK\x03\x04", &[0], 1024), "memory");
    refused(TRAIN, "data_batch_1.bin.gz", bomb(&[], &[0], 1024), "memory");
}

#[test]
fn tables_that_cannot_fit_are_refused() {
    refused(TRAIN, "t.gz", bomb(b"a,label\n", b"1,0\n", 1024), "memory");
    refused("complete --out run", "r.gz", bomb(b"", b"1,2,3\n", 1024), "memory");
    refused("rank", "t.gz", bomb(b"a,gap\n", b"1,0\n", 1024), "memory");
    refused(TRAIN, "t.gz", bomb(b"", b"1", 1024), "64 MiB");
    refused(TRAIN, "t.csv", format!("sep=,\n{}1\n", "1,".repeat(1 << 20)), "1048576 cells");

    let ragged = format!("{}0\n", "1,".repeat(999)).repeat(60) + &"1\n".repeat(200_000);
    refused(&TRAIN.replace("--data", "--missing mean --data"), "t.csv", ragged, "memory");
    let words = (0..100_000).map(|row| format!("w{},{}\n", row % 1000, row % 2));
    refused(
        &TRAIN.replace("--data", "--allow-repeats --data"),
        "t.csv",
        words.collect::<String>(),
        "--ignore",
    );
}

#[test]
fn pickles_that_nest_or_repeat_are_refused() {
    let pickle = |body: &[u8]| [b"\x80\x02", body, b"."].concat();
    refused("measure", "m.pt", pickle(&[&b"N"[..], &[0x85; 100_000]].concat()), "nests");
    refused("measure", "m.pt", pickle(&[b']'; 20_000_000]), "memory");
    // Each pair holds the one before it twice.
    let array = b"cnumpy\n_reconstruct\n)R";
    refused("measure", "m.pt", pickle(&[&array[..], &b"2\x86".repeat(60)].concat()), "repeats");
}

#[test]
fn studies_that_are_too_large_are_refused() {
    let (sweep, ten) = ("sweep --dry-run", "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]");
    let grid: String = (0..30).map(|key| format!("k{key} = {ten}\n")).collect();
    refused(sweep, "s.toml", format!("[grid]\n{grid}"), "100000 trials");
    refused(sweep, "s.toml", format!("a = {}", "[".repeat(100_000)), "not TOML");
    refused(sweep, "s.toml", format!("[grid]\nseed = [{}]", "1,".repeat(4 << 20)), "memory");
    refused(sweep, "s.toml", format!("{} = 1", "k".repeat(4 << 20)), "did you mean");
    refused(sweep, "s.toml", bomb(b"", b"# a\n", 1024), "16 MiB");
    let (label, seeds) = ("a".repeat(1 << 18), "1,".repeat(10_000));
    let long = format!("[run]\ndata = 'digits'\narch = 'linear'\nlabel = '{label}'\n");
    refused(sweep, "s.toml", format!("{long}[grid]\nseed = [{seeds}]"), "memory");
}

#[test]
fn a_network_that_cannot_fit_is_refused() {
    let scratch = Scratch::new();
    for (arch, why) in [("mlp:30000,30000", "memory"), ("mlp:99999999", "16777216")] {
        capped(&scratch, &format!("train --data digits --arch {arch} --out run")).failed(2, &[why]);
    }
}

#[test]
fn under_any_cap_a_command_finishes_or_names_the_limit() {
    let scratch = Scratch::new();
    scratch.json("train --data digits --arch mlp:1500,1500 --epochs 0 --limit 50 --only parameters --out run");
    let mut statuses = Vec::new();
    for mebibytes in [80, 90, 100, 110, 125, 600] {
        for line in [
            "export run --to run.onnx",
            "predict run digits --threads 1",
            "measure run/model.safetensors --only distance --threads 1",
        ] {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("ulimit -v {}; exec \"$@\"", mebibytes << 10), "sh"]);
            shell.arg(env!("CARGO_BIN_EXE_gengap")).args(line.split(' '));
            let ended =
                Outcome::of(shell.env("MALLOC_ARENA_MAX", "1").current_dir(scratch.path("")));
            assert!(
                ended.status == Some(0)
                    || ended.status.is_some() && ended.stderr.contains("ulimit -v"),
                "{line}: {ended:?}"
            );
            statuses.push(ended.status);
        }
    }
    assert!(statuses.contains(&Some(0)) && statuses.contains(&Some(2)));
}
