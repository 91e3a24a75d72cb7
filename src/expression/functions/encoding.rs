//! Encodings and hashes.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Arguments, Function, computing, json, yaml_read, yaml_write};
use crate::{
    expression::{ExpressionError, Result, error::fail},
    value::{Entries, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("base64decode", 1, 1, base64_decode),
    computing("base64encode", 1, 1, |args| Ok(Value::String(BASE64.encode(args.text(0)?)))),
    computing("base64sha256", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha256::digest(args.text(0)?))))),
    computing("base64sha512", 1, 1, |args| Ok(Value::String(BASE64.encode(Sha512::digest(args.text(0)?))))),
    computing("csvdecode", 1, 1, csv_decode),
    computing("jsondecode", 1, 1, |args| json::decode(&args.text(0)?, args.budget)),
    computing("jsonencode", 1, 1, |args| Ok(Value::String(json::encode(args.value(0))))),
    computing("md5", 1, 1, hash::<Md5>),
    computing("sha1", 1, 1, hash::<Sha1>),
    computing("sha256", 1, 1, hash::<Sha256>),
    computing("sha512", 1, 1, hash::<Sha512>),
    computing("urlencode", 1, 1, url_encode),
    computing("yamldecode", 1, 1, |args| yaml_read::decode(&args.text(0)?, args.budget)),
    computing("yamlencode", 1, 1, |args| yaml_write::encode(args.value(0)).map(Value::String)),
];

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

fn hash<D: Digest>(args: &Arguments) -> Result<Value> {
    Ok(Value::String(hex::encode(D::digest(args.text(0)?))))
}

fn url_encode(args: &Arguments) -> Result<Value> {
    Ok(Value::String(utf8_percent_encode(&args.text(0)?, ESCAPED_IN_QUERY).to_string().replace(' ', "+")))
}

fn base64_decode(args: &Arguments) -> Result<Value> {
    let Ok(bytes) = BASE64.decode(args.text(0)?.replace(['\r', '\n'], "")) else { return fail("not valid base64") };
    String::from_utf8(bytes).map(Value::String).or_else(|_| fail("the decoded bytes are not UTF-8 text"))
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
    rows.collect::<Result<_>>().map(Value::List)
}
