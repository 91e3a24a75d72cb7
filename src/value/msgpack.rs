//! The encoding of values in plugin calls.

use std::borrow::Cow;

use rmp::{Marker, decode as read, encode as write};

use super::{CodecError, Entries, MAX_DEPTH, Number, Step, Type, Value, json::valid_text};

const UNKNOWN: [u8; 3] = [0xd4, 0, 0];

pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, CodecError> {
    let mut out = Vec::with_capacity(256);
    write_value(&mut out, value, ty)?;
    Ok(out)
}

/// No bytes at all stand for null.
pub fn decode(mut bytes: &[u8], ty: &Type) -> Result<Value, CodecError> {
    if bytes.is_empty() { Ok(Value::Null) } else { read_value(&mut bytes, ty, 0) }
}

fn length(count: usize) -> Result<u32, CodecError> {
    count.try_into().map_err(CodecError::new)
}

fn write_value(out: &mut Vec<u8>, value: &Value, ty: &Type) -> Result<(), CodecError> {
    match (ty, value) {
        (_, Value::Null) => out.push(Marker::Null.to_u8()),
        (_, Value::Unknown) => out.extend(UNKNOWN),
        (_, Value::Secret(inner)) => write_value(out, inner, ty)?,
        (Type::Dynamic, Value::Dynamic(typed)) => write_typed(out, &typed.0, &typed.1)?,
        (Type::Dynamic | Type::SentAsDynamic(_), _) => {
            let (ty, value) = value.clone().infer();
            write_typed(out, &ty, &value)?;
        }
        (Type::Bool, Value::Bool(flag)) => write::write_bool(out, *flag).map_err(CodecError::new)?,
        (Type::String, Value::String(text)) => write::write_str(out, text).map_err(CodecError::new)?,
        (Type::Number, Value::Number(number)) => write_number(out, number).map_err(CodecError::new)?,
        (Type::List(item) | Type::Set(item), Value::List(items) | Value::Set(items)) => {
            write_items(out, items, std::iter::repeat(&**item))?
        }
        (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
            write_items(out, items, types.iter())?
        }
        (Type::Map(item), Value::Map(entries) | Value::Object(entries)) => {
            write_entries(out, entries.iter().map(|(key, value)| (key, value, &**item)))?;
        }
        (Type::Object(types), Value::Object(_) | Value::Map(_)) => {
            write_entries(out, types.iter().map(|(name, ty)| (name, value.get(name), ty)))?;
        }
        _ => return Err(CodecError::mismatch(ty)),
    }
    Ok(())
}

fn write_typed(out: &mut Vec<u8>, ty: &Type, value: &Value) -> Result<(), CodecError> {
    write::write_array_len(out, 2).map_err(CodecError::new)?;
    write::write_bin(out, ty.to_json().to_string().as_bytes()).map_err(CodecError::new)?;
    write_value(out, value, ty)
}

fn write_number(out: &mut Vec<u8>, number: &Number) -> Result<(), write::ValueWriteError> {
    if let Some(integer) = number.as_i64() {
        return write::write_sint(out, integer).map(drop);
    }
    let is_integer = number.finite().is_some_and(|decimal| decimal.is_integer());
    match number.as_exact_f64() {
        Some(float) if !is_integer => write::write_f64(out, float),
        _ => write::write_str(out, &number.to_string()),
    }
}

fn write_items<'a>(
    out: &mut Vec<u8>,
    items: &[Value],
    types: impl Iterator<Item = &'a Type>,
) -> Result<(), CodecError> {
    write::write_array_len(out, length(items.len())?).map_err(CodecError::new)?;
    let mut typed = items.iter().zip(types).enumerate();
    typed
        .try_for_each(|(index, (item, ty))| write_value(out, item, ty).map_err(|error| error.under(Step::Index(index))))
}

fn write_entries<'a>(
    out: &mut Vec<u8>,
    mut entries: impl ExactSizeIterator<Item = (&'a String, &'a Value, &'a Type)>,
) -> Result<(), CodecError> {
    write::write_map_len(out, length(entries.len())?).map_err(CodecError::new)?;
    entries.try_for_each(|(key, value, ty)| {
        write::write_str(out, key).map_err(CodecError::new)?;
        write_value(out, value, ty).map_err(|error| error.under(Step::Name(key.clone())))
    })
}

fn take<'a>(input: &mut &'a [u8], count: u32) -> Result<&'a [u8], CodecError> {
    input.split_off(..count as usize).ok_or_else(|| CodecError::new("the value is cut short"))
}

fn peek(input: &[u8]) -> Result<Marker, CodecError> {
    read::read_marker(&mut &*input).map_err(|_| CodecError::new("the value is cut short"))
}

fn read_value(input: &mut &[u8], ty: &Type, depth: usize) -> Result<Value, CodecError> {
    use Marker::{Ext8, Ext16, Ext32, FixExt1, FixExt2, FixExt4, FixExt8, FixExt16};
    if depth > MAX_DEPTH {
        return Err(CodecError::new(format!("nested more than {MAX_DEPTH} levels deep")));
    }
    let mismatch = |_| CodecError::mismatch(ty);
    match (peek(input)?, ty) {
        (Marker::Null, _) => take(input, 1).map(|_| Value::Null),
        // Refinements only narrow an unknown, so it is safe to forget them.
        (FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32, _) => {
            let size = read::read_ext_meta(input).map_err(mismatch)?.size;
            take(input, size).map(|_| Value::Unknown)
        }
        (_, Type::Bool) => read::read_bool(input).map(Value::Bool).map_err(mismatch),
        (_, Type::String) => Ok(Value::String(read_text(input)?.into_owned())),
        (marker, Type::Number) => read_number(input, marker).map(Value::Number).ok_or_else(|| CodecError::mismatch(ty)),
        (_, Type::List(item)) => read_items(input, ty, |_| Some(item), depth).map(Value::List),
        (_, Type::Set(item)) => read_items(input, ty, |_| Some(item), depth).map(Value::set),
        (_, Type::Tuple(types)) => {
            let items = read_items(input, ty, |index| types.get(index), depth)?;
            (items.len() == types.len()).then_some(Value::List(items)).ok_or_else(|| CodecError::mismatch(ty))
        }
        (_, Type::Map(item)) => read_entries(input, ty, |_| Some(item), depth).map(Value::Map),
        (_, Type::Object(types)) => {
            let entries = read_entries(input, ty, |name| types.get(name), depth)?;
            (entries.len() == types.len())
                .then_some(Value::Object(entries))
                .ok_or_else(|| CodecError::new("an attribute is missing"))
        }
        (Marker::FixArray(2), Type::Dynamic | Type::SentAsDynamic(_)) => {
            take(input, 1)?;
            let actual = Type::parse(read_text(input)?.as_bytes())?;
            Ok(ty.adopt(&actual, read_value(input, &actual, depth + 1)?))
        }
        (_, Type::Dynamic | Type::SentAsDynamic(_)) => Err(CodecError::mismatch(ty)),
    }
}

fn read_text<'a>(input: &mut &'a [u8]) -> Result<Cow<'a, str>, CodecError> {
    let size = match peek(input)? {
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => read::read_bin_len(input),
        _ => read::read_str_len(input),
    };
    let size = size.map_err(|_| CodecError::mismatch(&Type::String))?;
    take(input, size).map(valid_text)
}

fn read_number(input: &mut &[u8], marker: Marker) -> Option<Number> {
    match marker {
        Marker::F32 => Number::from_f64(read::read_f32(input).ok()?.into()).ok(),
        Marker::F64 => Number::from_f64(read::read_f64(input).ok()?).ok(),
        Marker::U64 => read::read_u64(input).ok().map(Number::from),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => read_text(input).ok()?.parse().ok(),
        _ => read::read_int::<i64, _>(input).ok().map(Number::from),
    }
}

fn read_items<'t>(
    input: &mut &[u8],
    ty: &Type,
    type_at: impl Fn(usize) -> Option<&'t Type>,
    depth: usize,
) -> Result<Vec<Value>, CodecError> {
    let count = read::read_array_len(input).map_err(|_| CodecError::mismatch(ty))?;
    let items = (0..count as usize).map(|index| {
        let item = type_at(index).ok_or_else(|| CodecError::mismatch(ty))?;
        read_value(input, item, depth + 1).map_err(|error| error.under(Step::Index(index)))
    });
    items.collect()
}

fn read_entries<'t>(
    input: &mut &[u8],
    ty: &Type,
    type_of: impl Fn(&str) -> Option<&'t Type>,
    depth: usize,
) -> Result<Entries, CodecError> {
    let count = read::read_map_len(input).map_err(|_| CodecError::mismatch(ty))?;
    let entries = (0..count).map(|_| {
        let key = read_text(input)?;
        let item = type_of(&key).ok_or_else(|| CodecError::new("the schema has no such attribute"));
        let value = item.and_then(|item| read_value(input, item, depth + 1));
        Ok((key.to_string(), value.map_err(|error| error.under(Step::Name(key.to_string())))?))
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Value {
        Value::Number(text.parse().unwrap())
    }

    #[test]
    fn numbers_take_the_narrowest_exact_form() {
        let bytes = |text| encode(&number(text), &Type::Number).unwrap();
        assert_eq!(bytes("5"), [5]);
        assert_eq!(bytes("9007199254740993"), [0xcf, 0, 0x20, 0, 0, 0, 0, 0, 1]);
        assert_eq!(bytes("0.5"), [0xcb, 0x3f, 0xe0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(bytes("0.1"), b"\xa30.1");
        assert_eq!(bytes("9223372036854775808"), b"\xb39223372036854775808");
    }

    #[test]
    fn a_refined_unknown_is_an_unknown() {
        let list = [0x92, 0xc7, 3, 12, 0x81, 1, 0xc2, 0xa1, b'x'];
        assert_eq!(
            decode(&list, &Type::List(Box::new(Type::String))).unwrap(),
            Value::List(vec![Value::Unknown, "x".into()])
        );
    }

    #[test]
    fn bytes_that_are_not_text_are_replaced_in_strings_and_keys() {
        let map = decode(b"\x81\xa2k\xff\xa3\xe2\x82v", &Type::Map(Box::new(Type::String))).unwrap();
        assert_eq!(map, Value::Map([("k\u{fffd}".into(), "\u{fffd}\u{fffd}v".into())].into()));
    }

    #[test]
    fn a_dynamic_value_carries_its_type() {
        assert_eq!(encode(&Value::from("x"), &Type::Dynamic).unwrap(), b"\x92\xc4\x08\"string\"\xa1x");
        assert!(decode(b"\xa1x", &Type::Dynamic).is_err());
    }

    #[test]
    fn an_object_must_have_exactly_its_attributes() {
        let ty = Type::parse(br#"["object",{"a":"bool"}]"#).unwrap();
        assert!(decode(&[0x80], &ty).is_err());
        assert_eq!(decode(b"\x81\xa1b\xc3", &ty).unwrap_err().to_string(), "b: the schema has no such attribute");
    }

    #[test]
    fn a_block_sent_as_dynamic_comes_back_in_its_own_form() {
        let ty = Type::SentAsDynamic(Box::new(Type::parse(br#"["list",["object",{"v":"dynamic"}]]"#).unwrap()));
        let item = |value: Value| Value::Object([("v".to_owned(), value.into_dynamic())].into());
        let value = Value::List(vec![item("x".into()), item(number("1")), item(Value::Null)]);
        let bytes = encode(&value, &ty).unwrap();
        assert!(
            matches!(decode(&bytes, &Type::Dynamic).unwrap(), Value::Dynamic(typed) if matches!(typed.0, Type::Tuple(_)))
        );
        assert_eq!(decode(&bytes, &ty).unwrap(), value);
    }
}
