//! Python's pickle, read as data. A call or a class is only ever recorded, by name.

use std::collections::HashMap;

use gengap_core::memory::Gauge;
use gengap_core::{Error, Result};

/// Some ten times what a checkpoint of a hundred thousand tensors needs.
const MAX_OPCODES: usize = 50_000_000;
pub const ADVICE: &str = "save the state_dict alone";

/// An index into [`Pickle::values`]. Values refer to one another by index, so that neither cycles
/// nor deep nesting cost anything.
pub type Id = usize;

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    /// `None`, a float, a huge integer or a set: nothing that weights are made of.
    Other,
    Integer(i64),
    /// A string or bytes.
    Text(&'a [u8]),
    /// A list or a tuple.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dictionary(Vec<Id>),
    /// A module, and the name of a class or function in it.
    Global(&'a [u8], &'a [u8]),
    /// A reference to something outside the pickle.
    Persistent(Id),
    Call(Box<Call>),
}

/// What Python would have called, and what it would then have done to the result.
#[derive(Debug, PartialEq)]
pub struct Call {
    pub callee: Id,
    pub arguments: Id,
    pub state: Option<Id>,
    /// Keys and values in turn, as a subclass of `dict` gets them.
    pub items: Vec<Id>,
}

pub struct Pickle<'a> {
    values: Vec<Value<'a>>,
    pub root: Id,
    /// How many bytes it took up.
    pub length: usize,
}

impl<'a> Pickle<'a> {
    /// Reads the pickle that `bytes` start with.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        let outcome = machine.run();
        let length = bytes.len() - machine.rest.len();
        let cause = match outcome {
            Ok(root) => return Ok(Self { values: machine.values, root, length }),
            Err(Fault::Short) => "the file is truncated: its pickle stops short".to_owned(),
            Err(Fault::Damaged) => format!("its pickle is damaged at byte {length}"),
            Err(Fault::Long) => format!("its pickle has over {MAX_OPCODES} opcodes; {ADVICE}"),
            Err(Fault::Large(error)) => return Err(error),
        };
        Err(Error::input(cause))
    }

    pub fn get(&self, id: Id) -> &Value<'a> {
        &self.values[id]
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn text(&self, id: Id) -> Option<&'a str> {
        if let Value::Text(bytes) = self.values[id] { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        if let Value::Integer(integer) = self.values[id] { integer.try_into().ok() } else { None }
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Value::Sequence(items) = &self.values[id] { Some(items) } else { None }
    }

    /// A class's or function's module and name.
    pub fn global(&self, id: Id) -> Option<(&'a str, &'a str)> {
        let Value::Global(module, name) = self.values[id] else { return None };
        Some((str::from_utf8(module).ok()?, str::from_utf8(name).ok()?))
    }

    /// Every class and function that the pickle names.
    pub fn globals(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        (0..self.count()).filter_map(|id| self.global(id))
    }
}

enum Fault {
    Short,
    Damaged,
    Long,
    Large(Error),
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Result<Id, Fault> {
        let mut gauge = Gauge::default();
        for count in 1..=MAX_OPCODES {
            if count.is_multiple_of(1 << 16) {
                gauge.check(ADVICE).map_err(Fault::Large)?;
            }
            let opcode = self.take(1)?[0];
            if opcode == b'.' {
                return self.pop();
            }
            match self.make(opcode)? {
                Some(value) => {
                    self.stack.push(self.values.len());
                    self.values.push(value);
                }
                None => self.rearrange(opcode)?,
            }
        }
        Err(Fault::Long)
    }

    /// The new value, for an opcode that makes one. The opcodes are those of `pickletools`.
    fn make(&mut self, opcode: u8) -> Result<Option<Value<'a>>, Fault> {
        Ok(Some(match opcode {
            b'N' | 0x8f => Value::Other,
            b'G' => self.take(8).map(|_| Value::Other)?,
            // A class by its number in `copyreg`'s registry, and a buffer that lies elsewhere.
            0x82..=0x84 => self.take(1 << (opcode - 0x82)).map(|_| Value::Other)?,
            0x97 => Value::Other,
            b'F' | b'P' => self.line().map(|_| Value::Other)?,
            0x91 => self.since_mark().map(|_| Value::Other)?,
            0x88 | 0x89 => Value::Integer((opcode == 0x88).into()),
            b'K' => Value::Integer(self.unsigned(1)? as i64),
            b'M' => Value::Integer(self.unsigned(2)? as i64),
            b'J' => signed(self.take(4)?),
            0x8a => signed(self.counted(1)?),
            0x8b => signed(self.counted(4)?),
            b'I' | b'L' => decimal(self.line()?).map_or(Value::Other, Value::Integer),
            b'V' => Value::Text(self.line()?),
            b'S' => match self.line()? {
                [_, unquoted @ .., _] => Value::Text(unquoted),
                _ => return Err(Fault::Damaged),
            },
            b'U' | b'C' | 0x8c => Value::Text(self.counted(1)?),
            b'T' | b'B' | b'X' => Value::Text(self.counted(4)?),
            0x8d | 0x8e | 0x96 => Value::Text(self.counted(8)?),
            b')' | b']' => Value::Sequence(Vec::new()),
            0x85..=0x87 => Value::Sequence(self.last(usize::from(opcode - 0x84))?),
            b't' | b'l' => Value::Sequence(self.since_mark()?),
            b'}' => Value::Dictionary(Vec::new()),
            b'd' => Value::Dictionary(self.since_mark()?),
            b'c' => Value::Global(self.line()?, self.line()?),
            0x93 => {
                let (name, module) = (self.pop()?, self.pop()?);
                match (&self.values[module], &self.values[name]) {
                    (&Value::Text(module), &Value::Text(name)) => Value::Global(module, name),
                    _ => return Err(Fault::Damaged),
                }
            }
            b'Q' => Value::Persistent(self.pop()?),
            b'R' | 0x81 | 0x92 => {
                let parts = self.last(if opcode == 0x92 { 3 } else { 2 })?;
                let (callee, arguments) = (parts[0], parts[1]);
                Value::Call(Box::new(Call { callee, arguments, state: None, items: Vec::new() }))
            }
            // Python 2's old-style instances, which hold no weights.
            b'i' | b'o' => {
                if opcode == b'i' {
                    self.line().and_then(|_| self.line())?;
                }
                self.since_mark().map(|_| Value::Other)?
            }
            _ => return Ok(None),
        }))
    }

    /// The opcodes that move or change values already made.
    fn rearrange(&mut self, opcode: u8) -> Result<(), Fault> {
        match opcode {
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            0x98 => {}
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'1' | 0x90 => drop(self.since_mark()?),
            b'2' => self.stack.push(self.top()?),
            b'p' | b'q' | b'r' | 0x94 => {
                let key = if opcode == 0x94 { self.memo.len() } else { self.key(opcode)? };
                self.memo.insert(key, self.top()?);
            }
            b'g' | b'h' | b'j' => {
                let key = self.key(opcode)?;
                self.stack.push(*self.memo.get(&key).ok_or(Fault::Damaged)?);
            }
            b'a' | b'e' => {
                let new = if opcode == b'a' { self.last(1)? } else { self.since_mark()? };
                let top = self.top()?;
                if let Value::Sequence(items) = &mut self.values[top] {
                    items.extend(new);
                }
            }
            b's' | b'u' => {
                let new = if opcode == b's' { self.last(2)? } else { self.since_mark()? };
                let top = self.top()?;
                match &mut self.values[top] {
                    Value::Dictionary(items) => items.extend(new),
                    Value::Call(call) => call.items.extend(new),
                    _ => return Err(Fault::Damaged),
                }
            }
            b'b' => {
                let (state, top) = (self.pop()?, self.top()?);
                if let Value::Call(call) = &mut self.values[top] {
                    call.state = Some(state);
                }
            }
            _ => return Err(Fault::Damaged),
        }
        Ok(())
    }

    /// The memo's key that follows a PUT or a GET.
    fn key(&mut self, opcode: u8) -> Result<usize, Fault> {
        match opcode {
            b'q' | b'h' => self.unsigned(1),
            b'r' | b'j' => self.unsigned(4),
            _ => decimal(self.line()?).map(|key| key as usize).ok_or(Fault::Damaged),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..count).ok_or(Fault::Short)
    }

    fn unsigned(&mut self, bytes: usize) -> Result<usize, Fault> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their count.
    fn counted(&mut self, bytes_of_count: usize) -> Result<&'a [u8], Fault> {
        self.unsigned(bytes_of_count).and_then(|count| self.take(count))
    }

    fn line(&mut self) -> Result<&'a [u8], Fault> {
        let end = memchr::memchr(b'\n', self.rest).ok_or(Fault::Short)?;
        Ok(&self.take(end + 1)?[..end])
    }

    fn top(&self) -> Result<Id, Fault> {
        self.stack.last().copied().ok_or(Fault::Damaged)
    }

    fn pop(&mut self) -> Result<Id, Fault> {
        self.stack.pop().ok_or(Fault::Damaged)
    }

    fn last(&mut self, count: usize) -> Result<Vec<Id>, Fault> {
        let start = self.stack.len().checked_sub(count).ok_or(Fault::Damaged)?;
        Ok(self.stack.split_off(start))
    }

    fn since_mark(&mut self) -> Result<Vec<Id>, Fault> {
        let mark = self.marks.pop().filter(|&mark| mark <= self.stack.len());
        Ok(self.stack.split_off(mark.ok_or(Fault::Damaged)?))
    }
}

/// A little-endian integer in two's complement.
fn signed(bytes: &[u8]) -> Value<'static> {
    let sign = bytes.last().map_or(0, |&last| -i64::from(last >> 7));
    match bytes.len() {
        0..=8 => Value::Integer(bytes.iter().rev().fold(sign, |n, &byte| n << 8 | i64::from(byte))),
        _ => Value::Other,
    }
}

fn decimal(line: &[u8]) -> Option<i64> {
    str::from_utf8(line).ok()?.trim_end_matches('L').parse().ok()
}
