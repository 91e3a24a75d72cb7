//! Encodings and hashes.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Arguments, Function, charset::Charset, computing, gzip, json, private_key, yaml_read, yaml_write};
use crate::{
    expression::{ExpressionError, Result, error::fail, types},
    value::{Entries, Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("base64decode", 1, 1, |args| utf8(base64_bytes(args)?)),
    computing("base64encode", 1, 1, |args| Ok(Value::String(BASE64.encode(args.text(0)?)))),
    computing("base64gunzip", 1, 1, |args| utf8(gzip::decompress(&base64_bytes(args)?, args.budget)?)),
    computing("base64gzip", 1, 1, base64_gzip),
    computing("base64sha256", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha256::digest(args.text(0)?))))),
    computing("base64sha512", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha512::digest(args.text(0)?))))),
    computing("csvdecode", 1, 1, csv_decode),
    computing("jsondecode", 1, 1, |args| json::decode(&args.text(0)?, args.budget)),
    computing("jsonencode", 1, 1, |args| Ok(Value::String(json::encode(args.value(0))))),
    computing("md5", 1, 1, hash::<Md5>),
    computing("rsadecrypt", 2, 2, private_key::decrypt),
    computing("sha1", 1, 1, hash::<Sha1>),
    computing("sha256", 1, 1, hash::<Sha256>),
    computing("sha512", 1, 1, hash::<Sha512>),
    computing("textdecodebase64", 2, 2, text_decode),
    computing("textencodebase64", 2, 2, text_encode),
    computing("urldecode", 1, 1, url_decode),
    computing("urlencode", 1, 1, url_encode),
    computing("uuidv5", 2, 2, uuid_v5),
    computing("yamldecode", 1, 1, |args| yaml_read::decode(&args.text(0)?, args.budget)),
    computing("yamlencode", 1, 1, |args| yaml_write::encode(args.value(0), args.budget).map(Value::String)),
];

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

fn hash<D: Digest>(args: &Arguments) -> Result<Value> {
    Ok(Value::String(hex::encode(D::digest(args.text(0)?))))
}

fn url_encode(args: &Arguments) -> Result<Value> {
    Ok(Value::String(utf8_percent_encode(&args.text(0)?, ESCAPED_IN_QUERY).to_string().replace(' ', "+")))
}

fn url_decode(args: &Arguments) -> Result<Value> {
    let text = args.text(0)?.replace('+', " ");
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return fail("a % is not followed by two hex digits");
    }
    utf8(percent_decode_str(&text).collect())
}

/// Those of the first argument.
pub fn base64_bytes(args: &Arguments) -> Result<Vec<u8>> {
    BASE64.decode(args.text(0)?.replace(['\r', '\n'], "")).or_else(|_| fail("not valid base64"))
}

pub fn utf8(bytes: Vec<u8>) -> Result<Value> {
    String::from_utf8(bytes).map(Value::String).or_else(|_| fail("the decoded bytes are not UTF-8 text"))
}

fn base64_gzip(args: &Arguments) -> Result<Value> {
    Ok(Value::String(BASE64.encode(gzip::compress(args.text(0)?.as_bytes(), args.budget)?)))
}

fn text_encode(args: &Arguments) -> Result<Value> {
    match Charset::named(&args.text(1)?)?.encode(&args.text(0)?) {
        Some(bytes) => Ok(Value::String(BASE64.encode(bytes))),
        None => fail("the text has a character that the encoding lacks"),
    }
}

fn text_decode(args: &Arguments) -> Result<Value> {
    let text = Charset::named(&args.text(1)?)?.decode(&base64_bytes(args)?);
    text.map(Value::String).ok_or_else(|| ExpressionError::new("the decoded bytes are no text in that encoding"))
}

fn uuid_v5(args: &Arguments) -> Result<Value> {
    let given = args.text(0)?;
    let known = |digit| format!("6ba7b81{digit}9dad11d180b400c04fd430c8");
    let digits = match given.as_str() {
        "dns" => known(0),
        "url" => known(1),
        "oid" => known(2),
        "x500" => known(4),
        other => other.trim_start_matches("urn:uuid:").trim_matches(['{', '}']).replace('-', ""),
    };
    let mut namespace = [0; 16];
    if hex::decode_to_slice(digits, &mut namespace).is_err() {
        return Err(ExpressionError::new("the namespace is not dns, url, oid, x500 or a UUID").quoting(&given));
    }
    let mut bytes = Sha1::new().chain_update(namespace).chain_update(args.text(1)?).finalize();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    Ok(Value::String([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")))
}

fn csv_decode(args: &Arguments) -> Result<Value> {
    let text = args.text(0)?;
    let mut records = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
    let Some(Ok(header)) = records.next() else { return fail("the header line is missing") };
    if header.iter().collect::<std::collections::BTreeSet<_>>().len() < header.len() {
        return fail("two columns have the same name");
    }
    let rows = records.map(|record| {
        let record = record.map_err(|error| ExpressionError::new("not valid CSV").detailed(error.to_string()))?;
        let row: Entries = header.iter().map(str::to_owned).zip(record.iter().map(Value::from)).collect();
        args.budget.admit(Value::Object(row))
    });
    let row = Type::Object(header.iter().map(|name| (name.to_owned(), Type::String)).collect());
    rows.collect::<Result<_>>().map(|rows| types::list(row, rows))
}
