//! The units of durations. Parquet has them as bare integers, and only Arrow's schema says more.

use base64::prelude::{BASE64_STANDARD, Engine};
use planus::ReadAsRoot;
use polars_arrow_format::ipc::{MessageHeaderRef, MessageRef, TimeUnit, TypeRef};

/// For each field of an encoded `schema` that is a duration: its place, and the decimals of a second
/// in its unit.
pub(super) fn durations(schema: &str) -> Option<Vec<(usize, i32)>> {
    let bytes = BASE64_STANDARD.decode(schema).ok()?;
    // A marker and a length come first.
    let message = MessageRef::read_as_root(bytes.get(8..)?).ok()?;
    let MessageHeaderRef::Schema(schema) = message.header().ok()?? else { return None };
    let found = schema.fields().ok()??.iter().enumerate().filter_map(|(at, field)| {
        let TypeRef::Duration(duration) = field.ok()?.type_().ok()?? else { return None };
        let decimals = match duration.unit().ok()? {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        };
        Some((at, decimals))
    });
    Some(found.collect())
}
