//! Encodings and hashes.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use super::{Arguments, Function, charset::Charset, computing, csv, gzip, json, private_key, yaml_read, yaml_write};
use crate::{
    expression::{ExpressionError, Result, error::fail},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    computing("base64decode", 1, 1, |args| utf8(base64_bytes(args)?)),
    computing("base64encode", 1, 1, |args| Ok(Value::String(BASE64.encode(args.text(0)?)))),
    computing("base64gunzip", 1, 1, |args| utf8(gzip::decompress(&base64_bytes(args)?, args.budget)?)),
    computing("base64gzip", 1, 1, base64_gzip),
    computing("base64sha256", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha256::digest(args.text(0)?))))),
    computing("base64sha512", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha512::digest(args.text(0)?))))),
    computing("csvdecode", 1, 1, |args| csv::decode(&args.text(0)?, args.budget)),
    computing("jsondecode", 1, 1, |args| json::decode(&args.text(0)?, args.budget)),
    computing("jsonencode", 1, 1, |args| json::encode(args.value(0)).map(Value::String)),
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

/// Go ignores the bits that the last letter has to spare.
const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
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
    from_base64(&args.text(0)?)
}

pub fn from_base64(text: &str) -> Result<Vec<u8>> {
    BASE64.decode(text.replace(['\r', '\n'], "")).or_else(|_| fail("not valid base64"))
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
    let namespace = match given.as_str() {
        "dns" => Ok(Uuid::NAMESPACE_DNS),
        "url" => Ok(Uuid::NAMESPACE_URL),
        "oid" => Ok(Uuid::NAMESPACE_OID),
        "x500" => Ok(Uuid::NAMESPACE_X500),
        other => Uuid::try_parse(&other.to_ascii_lowercase()),
    };
    let unknown = |_| ExpressionError::new("the namespace is not dns, url, oid, x500 or a UUID").quoting(&given);
    let digest = Sha1::new().chain_update(namespace.map_err(unknown)?).chain_update(args.text(1)?).finalize();
    Ok(Value::String(uuid::Builder::from_sha1_bytes(std::array::from_fn(|at| digest[at])).into_uuid().to_string()))
}
