//! The JSON encoding of values: stored state, as in a Terraform state file.

use std::{borrow::Cow, cell::Cell, collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
    ser::Error as _,
};
use serde_json::value::RawValue;

use super::{CodecError, MAX_DEPTH, Step, Type, Value};

/// Unknowns and infinities cannot be stored.
pub fn encode(value: &Value, ty: &Type) -> Result<Box<RawValue>, CodecError> {
    serde_json::value::to_raw_value(&Typed(value, ty)).map_err(CodecError::new)
}

/// A missing attribute reads as null. An attribute that the type lacks is an error unless it is null.
pub fn decode(text: &[u8], ty: &Type) -> Result<Value, CodecError> {
    read(valid_text(text).as_bytes(), ty, 0)
}

/// A Go string may hold any bytes. OpenTofu stores each byte that is not UTF-8 as U+FFFD, as Go's JSON does.
///
/// `String::from_utf8_lossy` would differ from its state: that gives one U+FFFD for a sequence that is cut short.
pub fn valid_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text.into()
}

struct Typed<'a>(&'a Value, &'a Type);

#[derive(Serialize, Deserialize)]
struct WithType<V, T> {
    value: V,
    #[serde(rename = "type")]
    ty: T,
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(value, ty) = *self;
        match (ty, value) {
            (_, Value::Null) => out.serialize_unit(),
            (_, Value::Unknown) => Err(S::Error::custom("an unknown value cannot be stored")),
            (_, Value::Secret(inner)) => Typed(inner, ty).serialize(out),
            (Type::Dynamic | Type::SentAsDynamic(_), _) => {
                let (ty, value) = value.clone().infer();
                WithType { value: Typed(&value, &ty), ty: ty.to_json() }.serialize(out)
            }
            (_, Value::Dynamic(typed)) => Typed(&typed.1, ty).serialize(out),
            (Type::Bool, Value::Bool(flag)) => out.serialize_bool(*flag),
            (Type::String, Value::String(text)) => out.serialize_str(text),
            (Type::Number, Value::Number(number)) if number.finite().is_some() => {
                RawValue::from_string(number.to_string()).map_err(S::Error::custom)?.serialize(out)
            }
            (Type::List(item) | Type::Set(item), Value::List(items) | Value::Set(items)) => {
                out.collect_seq(items.iter().map(|value| Typed(value, item)))
            }
            (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
                out.collect_seq(items.iter().zip(types).map(|(value, ty)| Typed(value, ty)))
            }
            (Type::Map(item), Value::Map(entries) | Value::Object(entries)) => {
                out.collect_map(entries.iter().map(|(key, value)| (key, Typed(value, item))))
            }
            (Type::Object(types), Value::Object(_) | Value::Map(_)) => {
                out.collect_map(types.iter().map(|(name, ty)| (name, Typed(value.get(name), ty))))
            }
            _ => Err(S::Error::custom(CodecError::mismatch(ty))),
        }
    }
}

fn read(text: &[u8], ty: &Type, depth: usize) -> Result<Value, CodecError> {
    let (fault, mut input) = (Cell::new(None), serde_json::Deserializer::from_slice(text));
    let value = Reader { ty, depth, fault: &fault }.deserialize(&mut input);
    let value = value.and_then(|value| input.end().map(|()| value));
    value.map_err(|error| match fault.take() {
        Some(fault) if error.is_data() => fault,
        _ => CodecError::new("not JSON"),
    })
}

/// Reads a value of one type in a single pass.
#[derive(Clone, Copy)]
struct Reader<'a> {
    ty: &'a Type,
    depth: usize,
    /// Stands in for serde's error, which has no path and quotes the value.
    fault: &'a Cell<Option<CodecError>>,
}

impl Reader<'_> {
    fn fail<E: de::Error>(self, fault: CodecError) -> E {
        self.fault.set(Some(fault));
        E::custom("")
    }

    /// Reads an item or an entry with `next`, and puts its step before the path of a fault.
    fn child<T, E>(
        self,
        ty: &Type,
        step: impl FnOnce() -> Step,
        next: impl FnOnce(Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let read = next(Reader { ty, depth: self.depth + 1, fault: self.fault });
        read.inspect_err(|_| self.fault.set(self.fault.take().map(|fault| fault.under(step()))))
    }

    /// The type may follow the value, which is therefore set aside as text.
    fn dynamic(self, typed: WithType<&RawValue, &RawValue>) -> Result<Value, CodecError> {
        let actual = Type::parse(typed.ty.get().as_bytes())?;
        Ok(self.ty.adopt(&actual, read(typed.value.get().as_bytes(), &actual, self.depth + 1)?))
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(self.fail(CodecError::new(format!("nested more than {MAX_DEPTH} levels deep"))));
        }
        let read = input.deserialize_option(self);
        read.inspect_err(|_| self.fault.set(self.fault.take().or_else(|| Some(CodecError::mismatch(self.ty)))))
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.ty)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        match self.ty {
            Type::Bool => bool::deserialize(input).map(Value::Bool),
            Type::String => String::deserialize(input).map(Value::String),
            // From the text, because serde's own numbers would round.
            Type::Number => {
                <&RawValue>::deserialize(input)?.get().parse().map(Value::Number).map_err(de::Error::custom)
            }
            Type::List(_) | Type::Set(_) | Type::Tuple(_) => input.deserialize_seq(self),
            Type::Map(_) | Type::Object(_) => input.deserialize_map(self),
            Type::Dynamic | Type::SentAsDynamic(_) => {
                self.dynamic(WithType::deserialize(input)?).map_err(|fault| self.fail(fault))
            }
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        let type_at = |index| match self.ty {
            Type::List(item) | Type::Set(item) => Some(&**item),
            Type::Tuple(types) => types.get(index),
            _ => None,
        };
        while let Some(ty) = type_at(items.len())
            && let Some(item) = self.child(ty, || Step::Index(items.len()), |it| input.next_element_seed(it))?
        {
            items.push(item);
        }
        match self.ty {
            Type::Tuple(types) if types.len() != items.len() || input.next_element::<IgnoredAny>()?.is_some() => {
                Err(self.fail(CodecError::mismatch(self.ty)))
            }
            Type::Set(_) => Ok(Value::set(items)),
            _ => Ok(Value::List(items)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = input.next_key::<String>()? {
            let (ty, step): (_, fn(String) -> Step) = match self.ty {
                Type::Map(item) => (Some(&**item), Step::Key),
                Type::Object(types) => (types.get(&key), Step::Name),
                _ => (None, Step::Name),
            };
            if let Some(ty) = ty {
                let value = self.child(ty, || step(key.clone()), |it| input.next_value_seed(it))?;
                entries.insert(key, value);
            } else if input.next_value::<Option<IgnoredAny>>()?.is_some() {
                return Err(self.fail(CodecError::new("the schema has no such attribute").under(step(key))));
            }
        }
        let Type::Object(types) = self.ty else { return Ok(Value::Map(entries)) };
        if entries.len() < types.len() {
            for name in types.keys() {
                entries.entry(name.clone()).or_insert(Value::Null);
            }
        }
        Ok(Value::Object(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_text_survives_exactly() {
        let ty = Type::parse(br#"["object",{"d":"dynamic","n":"number"}]"#).unwrap();
        let text = r#"{"d":{"value":["a"],"type":["set","string"]},"n":123456789012345678901234567890.5}"#;
        assert_eq!(encode(&decode(text.as_bytes(), &ty).unwrap(), &ty).unwrap().get(), text);
    }

    #[test]
    fn the_annotations_of_the_evaluator_do_not_get_in_the_way() {
        let ty = Type::list(Type::String);
        let null = Value::Dynamic(Box::new((Type::String, Value::Null)));
        let list = Value::Dynamic(Box::new((ty.clone(), Value::List(vec!["a".into(), null]))));
        assert_eq!(encode(&list, &ty).unwrap().get(), r#"["a",null]"#);
    }

    #[test]
    fn a_missing_attribute_is_null_and_an_extra_one_is_refused() {
        let ty = Type::parse(br#"["object",{"a":"bool"}]"#).unwrap();
        assert!(decode(b"{}", &ty).unwrap().get("a").is_null());
        assert!(decode(br#"{"b":1}"#, &ty).is_err());
    }

    #[test]
    fn a_fault_has_its_path_and_never_the_value() {
        let ty = br#"["object",{"d":"dynamic","m":["map",["list","number"]],"t":["tuple",["bool"]]}]"#;
        let ty = Type::parse(ty).unwrap();
        for (text, path, said) in [
            (r#"{"m":{"k":[1,"canary"]}}"#, r#"m["k"][1]"#, "expected a number"),
            (r#"{"m":"canary"}"#, "m", "expected"),
            (r#"{"t":[]}"#, "t", "expected"),
            (r#"{"t":[true,"canary"]}"#, "t", "expected"),
            (r#"{"d":{"value":["canary"],"type":["list","bool"]}}"#, "d[0]", "expected"),
            (r#"{"d":"canary"}"#, "d", "expected"),
            (r#"{"gone":null,"x":"canary"}"#, "x", "no such attribute"),
            (r#"{"m":{"k":[1,"#, "", "not JSON"),
            ("{} canary", "", "not JSON"),
        ] {
            let fault = decode(text.as_bytes(), &ty).unwrap_err();
            assert_eq!(fault.path.to_string(), path, "{text}");
            assert!(fault.to_string().contains(said) && !fault.to_string().contains("canary"), "{text}: {fault}");
        }
    }

    #[test]
    fn each_byte_that_is_not_text_is_replaced() {
        assert_eq!(decode(b"\"\xc3\xa9\xff\xf0\x9f\x98!\"", &Type::String).unwrap(), Value::from("é����!"));
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| {
            let ty = (0..depth).fold(Type::Bool, |ty, _| Type::List(Box::new(ty)));
            decode(format!("{}true{}", "[".repeat(depth), "]".repeat(depth)).as_bytes(), &ty)
        };
        assert!(nested(MAX_DEPTH).is_ok());
        assert!(nested(MAX_DEPTH + 1).unwrap_err().to_string().contains("levels deep"));
    }

    #[test]
    fn an_unknown_cannot_be_stored() {
        assert!(encode(&Value::Unknown, &Type::String).is_err());
    }
}
