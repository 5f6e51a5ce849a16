//! One column of a Parquet file, as the numbers and the texts that a CSV file of it would have.

use std::ops::Range;

use chrono::{DateTime, NaiveDateTime};
use gengap_core::{Error, Result};
use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::SchemaDescriptor;

use crate::guard::damaged;
use crate::table::records::{flag, is_midnight, time_text};

const SECOND: i128 = 1_000_000_000;

/// What its stored integers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Half,
    Uuid,
    /// With so many digits after the point.
    Decimal(i32),
    /// With so many nanoseconds in a unit.
    Instant(i128),
    TimeOfDay(i128),
    Unfit(&'static str),
}

enum Value<'a> {
    Number(f64),
    Borrowed(&'a str),
    Text(String),
    Time(NaiveDateTime),
}

pub struct Column {
    pub name: String,
    /// What its numbers stand for, as Hugging Face's `ClassLabel` says.
    pub classes: Vec<String>,
    leaf: usize,
    meaning: Meaning,
    is_optional: bool,
    reader: Option<ColumnReader>,
    /// Where each of the block's rows has its text in `joined`; empty if none has one.
    pub texts: Vec<Range<usize>>,
    joined: String,
    /// Whether its first block of times had only midnights.
    has_dates: Option<bool>,
}

impl Column {
    pub fn new(schema: &SchemaDescriptor, leaf: usize) -> Self {
        let (own, root) = (schema.column(leaf), schema.get_column_root(leaf));
        let length = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => SECOND / 1000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        let meaning = match (own.logical_type_ref(), own.converted_type()) {
            _ if root.is_group() || own.max_rep_level() > 0 => {
                Meaning::Unfit("lists or other nested values")
            }
            (Some(Logical::Float16), _) => Meaning::Half,
            (Some(Logical::Uuid), _) => Meaning::Uuid,
            (Some(Logical::Timestamp(it)), _) => Meaning::Instant(length(&it.unit)),
            (Some(Logical::Time(it)), _) => Meaning::TimeOfDay(length(&it.unit)),
            (_, Converted::DECIMAL) => Meaning::Decimal(own.type_scale()),
            (_, Converted::DATE) => Meaning::Instant(86_400 * SECOND),
            (_, Converted::TIMESTAMP_MILLIS) => Meaning::Instant(SECOND / 1000),
            (_, Converted::TIMESTAMP_MICROS) => Meaning::Instant(1000),
            (_, Converted::TIME_MILLIS) => Meaning::TimeOfDay(SECOND / 1000),
            (_, Converted::TIME_MICROS) => Meaning::TimeOfDay(1000),
            (_, Converted::UINT_32 | Converted::UINT_64) => Meaning::Unsigned,
            (_, Converted::INTERVAL | Converted::BSON)
            | (Some(Logical::Geometry(_) | Logical::Geography(_)), _) => {
                Meaning::Unfit("intervals, documents or shapes")
            }
            _ => Meaning::Plain,
        };
        let (name, is_optional) = (root.name().trim().to_owned(), own.max_def_level() > 0);
        let (texts, joined) = Default::default();
        Self {
            name,
            classes: Vec::new(),
            leaf,
            meaning,
            is_optional,
            reader: None,
            texts,
            joined,
            has_dates: None,
        }
    }

    /// Takes its integers for durations, whose unit has so many `decimals` of a second.
    pub fn read_in_seconds(&mut self, decimals: i32) {
        if self.meaning == Meaning::Plain {
            self.meaning = Meaning::Decimal(decimals);
        }
    }

    pub fn is_unnamed_index(&self) -> bool {
        self.name.starts_with("__index_level_") || self.name.starts_with("Unnamed: 0")
    }

    pub fn unfit(&self) -> Option<&'static str> {
        if let Meaning::Unfit(what) = self.meaning { Some(what) } else { None }
    }

    pub fn start(&mut self, group: &dyn RowGroupReader) -> Result<()> {
        let reader = self.unfit().is_none().then(|| group.get_column_reader(self.leaf));
        self.reader = reader.transpose().map_err(damaged)?;
        Ok(())
    }

    pub fn text(&self, row: usize) -> &str {
        &self.joined[self.texts[row].clone()]
    }

    /// Decodes the next `rows`. Their numbers go into `numbers`, `stride` apart.
    pub fn decode(&mut self, rows: usize, (numbers, stride): (&mut [f64], usize)) -> Result<()> {
        let Self { meaning, reader: Some(reader), texts, joined, has_dates, .. } = self else {
            return Ok(());
        };
        texts.clear();
        joined.clear();
        let (meaning, mut times) = (*meaning, Vec::new());
        let mut put_text = |row: usize, text: &str| {
            texts.resize(rows, 0..0);
            texts[row] = joined.len()..joined.len() + text.len();
            joined.push_str(text);
        };
        let mut put_other = |row: usize, value: Value| match value {
            Value::Number(_) => {}
            Value::Borrowed(text) => put_text(row, text),
            Value::Text(text) => put_text(row, &text),
            Value::Time(time) => times.push((row, time)),
        };
        let mut out = Block {
            rows,
            is_optional: self.is_optional,
            numbers,
            stride,
            put_other: &mut put_other,
        };
        let is_unsigned = meaning == Meaning::Unsigned;
        match reader {
            ColumnReader::FloatColumnReader(own) => {
                out.fill(own, |&it| Some(Value::Number(it.into())))
            }
            ColumnReader::DoubleColumnReader(own) => out.fill(own, |&it| Some(Value::Number(it))),
            ColumnReader::BoolColumnReader(own) => {
                out.fill(own, |&it| Some(Value::Borrowed(flag(it))))
            }
            ColumnReader::Int32ColumnReader(own) => out.fill(own, |&it| {
                meaning.of_integer(if is_unsigned { it.cast_unsigned().into() } else { it.into() })
            }),
            ColumnReader::Int64ColumnReader(own) => out.fill(own, |&it| {
                meaning.of_integer(if is_unsigned { it.cast_unsigned().into() } else { it.into() })
            }),
            ColumnReader::Int96ColumnReader(own) => {
                out.fill(own, |it| Meaning::Instant(1000).of_integer(it.to_micros().into()))
            }
            ColumnReader::ByteArrayColumnReader(own) => {
                out.fill(own, |it| meaning.of_bytes(it.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(own) => {
                out.fill(own, |it| meaning.of_bytes(it.data()))
            }
        }?;
        for &(row, time) in &times {
            let has_dates =
                has_dates.get_or_insert_with(|| times.iter().all(|it| is_midnight(it.1)));
            put_text(row, &time_text(time, *has_dates));
        }
        Ok(())
    }
}

impl Meaning {
    #[inline]
    fn of_integer(self, number: i128) -> Option<Value<'static>> {
        let time = |unit: i128| {
            let (seconds, rest) =
                ((number * unit).div_euclid(SECOND), (number * unit).rem_euclid(SECOND));
            Some(DateTime::from_timestamp(seconds.try_into().ok()?, rest as u32)?.naive_utc())
        };
        Some(match self {
            // Beyond this, a year has no name.
            Self::Instant(unit) => {
                time(unit).map_or_else(|| Value::Text(format!("time {number}")), Value::Time)
            }
            Self::TimeOfDay(unit) => Value::Text(time(unit)?.time().to_string()),
            Self::Decimal(scale) if scale != 0 => {
                Value::Number(format!("{number}e{}", -scale).parse().ok()?)
            }
            _ if number.unsigned_abs() < 10_u128.pow(15) => Value::Number(number as i64 as f64),
            _ => Value::Text(number.to_string()),
        })
    }

    fn of_bytes(self, bytes: &[u8]) -> Option<Value<'_>> {
        match self {
            Self::Half => {
                Some(Value::Number(half::f16::from_le_bytes(bytes.try_into().ok()?).into()))
            }
            Self::Decimal(_) => {
                let sign = -i128::from(*bytes.first()? >> 7);
                self.of_integer(
                    bytes
                        .iter()
                        .try_fold(sign, |sum, &it| Some(sum.checked_mul(256)? + i128::from(it)))?,
                )
            }
            _ => Some(match str::from_utf8(bytes) {
                Ok(text) if self != Self::Uuid => Value::Borrowed(text),
                _ => Value::Text(bytes.escape_ascii().to_string()),
            }),
        }
    }
}

/// Where a block's values go.
struct Block<'a> {
    rows: usize,
    is_optional: bool,
    numbers: &'a mut [f64],
    stride: usize,
    put_other: &'a mut dyn FnMut(usize, Value),
}

impl Block<'_> {
    fn fill<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Option<Value<'_>>,
    ) -> Result<()> {
        let (mut levels, mut values) =
            (Vec::with_capacity(self.rows), Vec::with_capacity(self.rows));
        let read = reader.read_records(
            self.rows,
            self.is_optional.then_some(&mut levels),
            None,
            &mut values,
        );
        if read.map_err(damaged)?.0 != self.rows {
            return Err(damaged("it has fewer values than the file has rows"));
        }
        let mut put = |(row, value): (usize, &T::T)| {
            match convert(value)? {
                Value::Number(number) => {
                    self.numbers[row * self.stride] =
                        if number.is_finite() { number } else { f64::NAN }
                }
                other => (self.put_other)(row, other),
            }
            Some(())
        };
        let done = match values.len() == self.rows {
            true => values.iter().enumerate().try_for_each(put),
            false => {
                (0..levels.len()).filter(|&row| levels[row] > 0).zip(&values).try_for_each(&mut put)
            }
        };
        done.ok_or_else(|| {
            Error::input("a value is out of its type's range, or has over 38 digits")
        })
    }
}
