//! Changes that keep JSON and protobuf well formed, and so get past their decoders.

use gengap_core::random::{Rng, Stream, stream};
use serde_json::{Value, json};

const INTEGERS: [i64; 14] =
    [0, 1, 2, 3, 4, -1, -2, 255, 1 << 14, 1 << 24, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: [f64; 12] = [
    0.0,
    -0.0,
    0.5,
    1.0,
    1.000_000_000_000_000_2,
    -1.0,
    1e-40,
    5e-324,
    1e17,
    1e39,
    1.7e308,
    -1.7e308,
];

pub struct Mutator {
    random: Stream,
    /// Changes bytes that have no structure.
    scramble: fn(&mut Vec<u8>),
}

/// A field of a protobuf message.
#[derive(Clone)]
enum Field {
    Integer(u64),
    Fixed([u8; 4]),
    /// Text, numbers or another message.
    Counted(Vec<u8>),
}

impl Mutator {
    pub fn new(seed: u64, scramble: fn(&mut Vec<u8>)) -> Self {
        Self { random: stream(seed, "mutation", 0), scramble }
    }

    /// `input` with one part changed, or `None` where any change of its bytes will do.
    pub fn structured(&mut self, target: &str, input: &[u8]) -> Option<Vec<u8>> {
        match target {
            _ if self.below(8) == 0 => None,
            "onnx" => self.message(input),
            "record" | "safetensors" => self.document(input),
            _ => None,
        }
    }

    fn below(&mut self, count: usize) -> usize {
        self.random.random_range(0..count)
    }

    fn integer(&mut self, old: i64) -> i64 {
        match self.below(3) {
            0 => old.wrapping_add(self.below(5) as i64 - 2),
            1 => self.below(24) as i64 - 4,
            _ => INTEGERS[self.below(INTEGERS.len())],
        }
    }

    fn document(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let mut value: Value = serde_json::from_slice(text).ok()?;
        self.value(&mut value);
        serde_json::to_vec(&value).ok()
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                let at = self.below(items.len());
                match self.below(10) {
                    0 => items.truncate(at),
                    1 => items.push(items[at].clone()),
                    _ => self.value(&mut items[at]),
                }
            }
            Value::Object(entries) if !entries.is_empty() => {
                let mut key = entries.keys().nth(self.below(entries.len())).cloned().unwrap();
                match self.below(16) {
                    0 => drop(entries.remove(&key)),
                    1 => {
                        let copy = entries[&key].clone();
                        self.text(&mut key);
                        entries.insert(key, copy);
                    }
                    _ => self.value(&mut entries[&key]),
                }
            }
            _ if self.below(12) == 0 => {
                *value = json!([null, true, 1, 0.5, "a", [], [0], {}])[self.below(8)].take();
            }
            Value::String(text) => self.text(text),
            Value::Bool(flag) => *flag ^= true,
            Value::Number(number) if number.is_f64() => {
                *value = json!(FLOATS[self.below(FLOATS.len())]);
            }
            _ if self.below(8) == 0 => *value = json!(u64::MAX),
            _ => *value = json!(self.integer(value.as_i64().unwrap_or(0))),
        }
    }

    fn text(&mut self, text: &mut String) {
        let mut bytes = std::mem::take(text).into_bytes();
        self.bytes(&mut bytes);
        *text = String::from_utf8_lossy(&bytes).into_owned();
    }

    /// Metadata holds JSON inside a string.
    fn bytes(&mut self, bytes: &mut Vec<u8>) {
        match bytes.starts_with(b"{").then(|| self.document(bytes)).flatten() {
            Some(document) => *bytes = document,
            None => (self.scramble)(bytes),
        }
    }

    fn message(&mut self, encoded: &[u8]) -> Option<Vec<u8>> {
        let mut fields = decode(encoded).filter(|fields| !fields.is_empty())?;
        // Of two fields the longer one, since most of a file is in its graph.
        let size = |&at: &usize| if let Field::Counted(it) = &fields[at].1 { it.len() } else { 0 };
        let picked: Vec<usize> = (0..=self.below(3)).map(|_| self.below(fields.len())).collect();
        let (at, other) = (picked.into_iter().max_by_key(size)?, self.below(fields.len()));
        match (self.below(24), &mut fields[at].1) {
            (0, _) => drop(fields.remove(at)),
            (1, _) => fields.insert(other, fields[at].clone()),
            (2, _) => fields.swap(at, other),
            (_, Field::Integer(integer)) => *integer = self.integer(*integer as i64) as u64,
            (_, Field::Fixed(bytes)) => {
                *bytes = (FLOATS[self.below(FLOATS.len())] as f32).to_le_bytes();
            }
            (_, Field::Counted(bytes)) => match self.message(bytes) {
                Some(message) => *bytes = message,
                // Raw data keeps its length, which must fit its shape.
                None if !bytes.is_empty()
                    && bytes.len().is_multiple_of(8)
                    && self.below(2) == 0 =>
                {
                    let at = 8 * self.below(bytes.len() / 8);
                    bytes[at..at + 8].copy_from_slice(&self.integer(1).to_le_bytes());
                }
                None => self.bytes(bytes),
            },
        }
        Some(encode(&fields))
    }
}

fn decode(mut bytes: &[u8]) -> Option<Vec<(u64, Field)>> {
    let varint = |bytes: &mut &[u8]| {
        let length = 1 + bytes.iter().take(10).position(|&byte| byte < 0x80)?;
        Some(bytes.split_off(..length)?.iter().rfold(0, |n, &byte| n << 7 | u64::from(byte & 0x7f)))
    };
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        // ONNX's field numbers end here, which tells most text from a message.
        let key = varint(&mut bytes).filter(|key| matches!(key >> 3, 1..=20))?;
        let field = match key & 7 {
            0 => Field::Integer(varint(&mut bytes)?),
            2 => {
                let length = varint(&mut bytes)? as usize;
                Field::Counted(bytes.split_off(..length)?.to_vec())
            }
            5 => Field::Fixed(bytes.split_off(..4)?.try_into().ok()?),
            _ => return None,
        };
        fields.push((key, field));
    }
    Some(fields)
}

fn encode(fields: &[(u64, Field)]) -> Vec<u8> {
    let varint = |mut number: u64, bytes: &mut Vec<u8>| {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    };
    let mut bytes = Vec::new();
    for (key, field) in fields {
        varint(*key, &mut bytes);
        match field {
            Field::Integer(integer) => varint(*integer, &mut bytes),
            Field::Fixed(fixed) => bytes.extend(fixed),
            Field::Counted(counted) => {
                varint(counted.len() as u64, &mut bytes);
                bytes.extend(counted);
            }
        }
    }
    bytes
}
