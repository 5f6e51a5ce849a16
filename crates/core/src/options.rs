//! A command's options, filled in from named values: a study file's keys, Python's keywords, or the
//! settings in a record.
//!
//! Options are plain structs that derive `Deserialize`. A field that is renamed to start with `+` is
//! a group of options, whose own fields are filled in from the same values.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::de::value::{Error as Refusal, SeqDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::{Map, Value};

use crate::study::typed;
use crate::{Error, Fault, Result, bail, nearest, unknown};

const GROUP: char = '+';

/// One option's value. The option's type decides how a text is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(untagged)]
pub enum Given {
    Switch(bool),
    /// A word or a number, or several with commas between them.
    Text(String),
    #[display("{}", _0.join(","))]
    List(Vec<String>),
}

/// Values by their options' names, which have underscores.
pub type Settings = IndexMap<String, Given>;

/// The options that `settings` give. None may be unknown, and those that are `needed` have no default.
pub fn fill<T: DeserializeOwned>(settings: &Settings, needed: &[&str]) -> Result<T> {
    let keys = keys::<T>();
    if let Some(name) = settings.keys().find(|name| !keys.contains(&name.as_str())) {
        let cause = unknown("option", name, keys);
        return Err(Error::input(cause).because(Fault::UnknownOption).about(name));
    }
    if let Some(name) = needed.iter().find(|&&name| !settings.contains_key(name)) {
        bail!("--{name} is needed");
    }
    T::deserialize(Group(settings, &RefCell::default()))
        .map_err(|cause| Error::input(cause).because(Fault::BadValue))
}

/// The options among the settings of a record.
pub fn from_spec<T: DeserializeOwned>(spec: &Map<String, Value>) -> Result<T> {
    let given = |(name, value): (&String, &Value)| {
        (name.clone(), Given::deserialize(value).unwrap_or_else(|_| Given::Text(typed(value))))
    };
    T::deserialize(Group(&spec.iter().map(given).collect(), &RefCell::default()))
        .map_err(|error| Error::input(format!("the record's settings cannot be read: {error}")))
}

/// Options as a record has them. Those that are not set are left out, and a list is one text
/// unless an item has a comma, so that it is one cell in a table of results.
pub fn to_spec(options: impl Serialize) -> Map<String, Value> {
    let Ok(Value::Object(fields)) = serde_json::to_value(options) else { return Map::new() };
    let mut spec = Map::new();
    for (name, value) in fields {
        match &value {
            Value::Null => {}
            _ if name.starts_with(GROUP) => spec.extend(to_spec(value)),
            Value::Array(items) if !items.iter().any(|item| typed(item).contains(',')) => {
                spec.extend((!items.is_empty()).then(|| (name, typed(&value).into())));
            }
            _ => spec.extend([(name, value)]),
        }
    }
    spec
}

/// The names of `T`'s options.
pub fn keys<T: DeserializeOwned>() -> Vec<&'static str> {
    let keys = RefCell::default();
    let _ = T::deserialize(Group(&Settings::new(), &keys));
    keys.into_inner()
}

/// For `deserialize_with`: reads any value as it would be typed on the command line.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(
    from: D,
) -> Result<T, D::Error> {
    Given::deserialize(from)?.to_string().parse().map_err(D::Error::custom)
}

/// As [`parsed`], for an option that may be left out.
pub fn some_parsed<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    parsed(from).map(Some)
}

/// Fills in one struct, and lists the options that it meets.
#[derive(Clone, Copy)]
struct Group<'a>(&'a Settings, &'a RefCell<Vec<&'static str>>);

/// The fields that are left of a struct, the next one first.
struct Fields<'a>(Group<'a>, &'static [&'static str]);

impl<'de> Deserializer<'de> for Group<'_> {
    type Error = Refusal;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        self.1.borrow_mut().extend(fields.iter().filter(|field| !field.starts_with(GROUP)));
        visitor.visit_map(Fields(self, fields))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Refusal> {
        Err(Refusal::custom("options are structs"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> serde::de::MapAccess<'de> for Fields<'_> {
    type Error = Refusal;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Refusal> {
        let is_given = |name: &&str| name.starts_with(GROUP) || self.0.0.contains_key(*name);
        self.1 = &self.1[self.1.iter().position(is_given).unwrap_or(self.1.len())..];
        self.1.first().map(|name| seed.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        let name = self.1.split_off_first().copied().unwrap_or_default();
        let Some(given) = self.0.0.get(name) else { return seed.deserialize(self.0) };
        seed.deserialize(given.clone()).map_err(|cause| {
            let (option, text) = (name.replace('_', "-"), given.to_string());
            Refusal::custom(format_args!("--{option} cannot be {text:?}: {cause}"))
        })
    }
}

impl Given {
    fn one<T: FromStr>(self, advice: &str) -> Result<T, Refusal> {
        match self {
            Self::Text(text) => text.parse().map_err(|_| Refusal::custom(advice)),
            Self::Switch(_) => Err(Refusal::custom("it takes a value, not true or false")),
            Self::List(_) => Err(Refusal::custom("it takes one value at a time")),
        }
    }

    fn items(self) -> Result<Vec<Self>, Refusal> {
        Ok(match self {
            Self::List(items) => items.into_iter().map(Self::Text).collect(),
            _ => self
                .one::<String>("")?
                .split_terminator(',')
                .map(|it| Self::Text(it.trim().into()))
                .collect(),
        })
    }
}

impl IntoDeserializer<'_> for Given {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Methods that read one value of a type, or else give this advice.
macro_rules! values {
    ($($method:ident $visit:ident $advice:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
            visitor.$visit(self.one($advice)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Given {
    type Error = Refusal;

    values! {
        deserialize_u64 visit_u64 "write a whole number, 0 or more",
        deserialize_f64 visit_f64 "write a number",
        deserialize_string visit_string "",
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self {
            Self::Switch(on) => visitor.visit_bool(on),
            Self::Text(text) => visitor.visit_string(text),
            Self::List(_) => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self {
            Self::Switch(on) => visitor.visit_bool(on),
            _ => Err(Refusal::custom("it must be true or false, without quotes")),
        }
    }

    /// False leaves an option out, which a grid has no other way to say.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        if self == Self::Switch(false) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_seq(SeqDeserializer::new(self.items()?.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match self.clone().items()?.len() == count {
            true => self.deserialize_seq(visitor),
            false => Err(Refusal::custom(format_args!("write {count} numbers"))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        let word = self.one::<String>("")?.to_lowercase().replace('_', "-");
        match nearest(&word, words.iter().copied()).filter(|_| !words.contains(&&*word)) {
            Some(near) => Err(Refusal::custom(format_args!("did you mean {near}?"))),
            None => visitor.visit_enum(word.into_deserializer()),
        }
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 char str bytes byte_buf unit unit_struct newtype_struct
        tuple_struct map struct identifier ignored_any
    }
}
