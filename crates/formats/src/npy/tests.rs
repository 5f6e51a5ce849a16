//! The fixtures come from `tools/array_fixtures.py`.

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/arrays").join(name)
}

fn open_altered(name: &str, alter: impl Fn(&mut Vec<u8>)) -> String {
    let mut bytes = std::fs::read(fixture(name)).unwrap();
    alter(&mut bytes);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let read = Arrays::open(file.path()).and_then(|arrays| arrays.floats(&arrays.entries()[0]));
    read.unwrap_err().to_string()
}

#[test]
fn every_type_and_order_gives_the_same_numbers() {
    let counting: Vec<f32> = (0..24_u8).map(f32::from).collect();
    for (file, count) in [("numbers.npz", 44), ("plain.npz", 1), ("fortran.npy", 1)] {
        let arrays = Arrays::open(&fixture(file)).unwrap();
        assert_eq!(arrays.entries().len(), count);
        for entry in arrays.entries() {
            assert_eq!(entry.shape, [2, 3, 4]);
            assert_eq!(arrays.finite_floats(entry).unwrap(), counting, "{}", entry.name);
        }
    }
}

#[test]
fn unusual_arrays_are_read_or_refused_by_name() {
    let arrays = Arrays::open(&fixture("unusual.npz")).unwrap();
    let get = |name| arrays.get(name).unwrap();
    assert_eq!(arrays.texts(get("words")).unwrap(), ["café", "x"]);
    assert_eq!(arrays.texts(get("ASCII")).unwrap(), ["cat", "ox"]);
    assert_eq!(arrays.doubles(get("flags")).unwrap(), [1.0, 0.0]);
    assert_eq!(arrays.doubles(get("scalar")).unwrap(), [-16_777_217.0]);
    let refusal = |name| arrays.finite_floats(get(name)).unwrap_err().to_string();
    assert!(refusal("objects").contains("array \"objects\": it holds pickled"));
    assert!(refusal("holes").contains("element holes[1, 0]: NaN"));
    assert!(refusal("records").contains("record"));
}

#[test]
fn damage_is_found_before_or_while_reading() {
    assert!(open_altered("fortran.npy", |bytes| bytes.truncate(140)).contains("truncated"));
    assert!(open_altered("fortran.npy", |bytes| bytes.truncate(20)).contains("truncated"));
    assert!(open_altered("plain.npz", |bytes| bytes.truncate(250)).contains("truncated"));
    assert!(open_altered("plain.npz", |bytes| bytes[200] ^= 1).contains("damaged"));
    let enlarge = |bytes: &mut Vec<u8>| {
        let at = memchr::memmem::find(bytes, b"(2, 3, 4), }        ").unwrap();
        bytes[at..at + 20].copy_from_slice(b"(99999999999999,), }");
    };
    assert!(open_altered("fortran.npy", enlarge).contains("more than it has"));
}

#[test]
fn an_archive_may_be_gzipped_or_zipped_by_macos() {
    use std::io::Write;

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let array = std::fs::read(fixture("fortran.npy")).unwrap();
    for (name, bytes) in [("x.npy", &array[..]), ("__MACOSX/._x.npy", b"attributes")] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut packer = flate2::write::GzEncoder::new(&file, flate2::Compression::fast());
    packer.write_all(archive.finish().unwrap().get_ref()).unwrap();
    packer.finish().unwrap();
    let arrays = Arrays::open(file.path()).unwrap();
    let counting: Vec<f32> = (0..24_u8).map(f32::from).collect();
    assert_eq!(arrays.floats(arrays.get("x").unwrap()).unwrap(), counting);
}

#[test]
fn a_later_version_of_the_format_is_refused() {
    assert!(open_altered("fortran.npy", |bytes| bytes[6] = 4).contains("version 4"));
}

#[test]
fn an_array_that_is_longer_than_its_header_says_is_refused() {
    let message = open_altered("fortran.npy", |bytes| bytes.extend([0; 8]));
    assert!(message.contains("more bytes than its header"), "{message}");
}
