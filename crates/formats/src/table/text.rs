//! A table's bytes as UTF-8, a block of whole lines at a time.

use std::io::Read;
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Decoder;
use gengap_core::memory::Gauge;
use gengap_core::{Error, Result, refuse};

use super::sample::MIN_ROWS;
use crate::diagnosis::unreadable;
use crate::source::Source;

const BLOCK: u64 = 1 << 18;
/// The most bytes in one row.
pub(super) const MAX_ROW: usize = 64 << 20;

pub(super) struct Text {
    path: PathBuf,
    reader: Box<dyn Read + Send>,
    /// Chosen by the first block that is not ASCII.
    decoder: Option<Decoder>,
    /// Text read that does not yet end a line.
    pending: String,
    /// The blocks read so far, and the memory that the reader's caller has made of them.
    blocks: usize,
    gauge: Gauge,
    /// Whole lines.
    pub lines: String,
    /// Whether `lines` reaches the end of the file.
    pub ended: bool,
}

impl Text {
    pub fn new(path: &Path, source: Source) -> Result<Self> {
        let mut text = Self {
            path: path.to_owned(),
            reader: source.reader,
            decoder: None,
            pending: String::new(),
            blocks: 0,
            gauge: Gauge::default(),
            lines: String::new(),
            ended: false,
        };
        refuse_other_formats(&source.head).map_err(|error| error.in_file(path))?;
        text.extend()?;
        if text.lines.bytes().take(4096).any(|byte| byte == 0) {
            let cause = "this is binary data, not a table of text; if it is text, save it as UTF-8";
            return Err(Error::input(cause).in_file(path));
        }
        text.lines.drain(..text.lines.len() - text.lines.trim_start_matches('\u{feff}').len());
        Ok(text)
    }

    /// Reads enough rows to judge a table by.
    pub fn sample(&mut self) -> Result<()> {
        let (mut rows, mut counted) = (0, 0);
        while !self.ended && self.lines.len() < MAX_ROW {
            let lines = self.lines[counted..].split(['\n', '\r']);
            rows += lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '%'])).count();
            let is_enough = counted > 0 && rows >= MIN_ROWS;
            counted = self.lines.len();
            if is_enough {
                break;
            }
            self.extend()?;
        }
        Ok(())
    }

    /// Adds at least one line to `lines`, or sets `ended`.
    pub fn extend(&mut self) -> Result<()> {
        let whole = loop {
            let searched = self.pending.len().saturating_sub(1);
            self.ended = self.read_block()? == 0;
            if self.ended {
                break self.pending.len();
            }
            // A CR at the very end may be half of a CRLF.
            let fresh = &self.pending.as_bytes()[searched..];
            let fresh = fresh.strip_suffix(b"\r").unwrap_or(fresh);
            if let Some(last) = memchr::memrchr2(b'\n', b'\r', fresh) {
                break searched + last + 1;
            }
            if self.pending.len() > MAX_ROW {
                refuse!(&self.path, "a line is longer than the limit of {} MiB", MAX_ROW >> 20);
            }
        };
        self.lines.push_str(&self.pending[..whole]);
        self.pending.drain(..whole);
        Ok(())
    }

    fn read_block(&mut self) -> Result<usize> {
        self.blocks += 1;
        if self.blocks.is_multiple_of(4) {
            self.gauge.check("give fewer rows").map_err(|error| error.in_file(&self.path))?;
        }
        let mut block = Vec::new();
        let count = self.reader.by_ref().take(BLOCK).read_to_end(&mut block);
        let count = count.map_err(|error| unreadable(&self.path, error))?;
        if self.decoder.is_none() && !block.is_ascii() {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&block, (count as u64) < BLOCK);
            self.decoder = Some(detector.guess(None, Utf8Detection::Allow).new_decoder());
        }
        let Some(decoder) = &mut self.decoder else {
            self.pending.push_str(&String::from_utf8_lossy(&block));
            return Ok(count);
        };
        self.pending.reserve(3 * count + 16);
        if decoder.decode_to_string(&block, &mut self.pending, count == 0).2 {
            let encoding = decoder.encoding().name();
            refuse!(&self.path, "not all of this is text in {encoding}; save it as UTF-8");
        }
        Ok(count)
    }
}

/// The whole of a text file of at most `limit` bytes, in any encoding that a table may have.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let mut text = Text::new(path, Source::open(path)?)?;
    while !text.ended {
        if text.lines.len() > limit {
            refuse!(path, "this is longer than the limit of {} MiB", limit >> 20);
        }
        text.extend()?;
    }
    Ok(text.lines.replace("\r\n", "\n").replace('\r', "\n"))
}

fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let formats: [(&[u8], &str); 9] = [
        (b"ARROW1", "an Arrow or Feather file; save it as Parquet"),
        (b"PK\x03\x04", "a zip archive or a workbook, which must be a plain file of its own"),
        (
            b"\xd0\xcf\x11\xe0",
            "an xls workbook or an encrypted one; save it as xlsx, without a password",
        ),
        (b"PAR1\x15", "Parquet, which must be a plain file of its own"),
        (b"\x89HDF", "an HDF5 file; save it as CSV or npz"),
        (b"\x93NUMPY", "a NumPy array, not a table of text"),
        (b"\xfd7zXZ", "packed with xz; unpack it, or pack it with gzip"),
        (b"BZh91AY", "packed with bzip2; unpack it, or pack it with gzip"),
        (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or pack it with gzip"),
    ];
    match formats.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, what)) => Err(Error::input(format!("this is {what}"))),
        None => Ok(()),
    }
}
