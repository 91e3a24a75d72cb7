//! The functions that only lowering has: those that read files, and `nonsensitive`.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::Digest;

use super::{
    Evaluator, Failure, Result, Scope, Term,
    nodes::{self, attribute},
};
use crate::{
    expression::tree::Function,
    source::files::{FileKind, Files},
    terraform::config::syntax,
    value::Value,
};

const MAX_FILE_MIB: u64 = 64;

pub const EXTERNAL: &[Function] = &[
    Function::external("file", 1),
    Function::external("filebase64", 1),
    Function::external("filebase64sha256", 1),
    Function::external("fileexists", 1),
    Function::external("filemd5", 1),
    Function::external("filesha1", 1),
    Function::external("filesha256", 1),
    Function::external("nonsensitive", 1),
    Function::external("templatefile", 2),
];

impl<'a> Evaluator<'a> {
    pub fn external(&mut self, name: &str, arguments: &[Term<'a>]) -> Result<Term<'a>> {
        let refused = |complaint: &str| Failure::Refused(format!("{name}(): {complaint}"));
        let first = arguments.first().ok_or_else(|| refused("takes an argument"))?;
        let given = first.value().ok_or_else(|| refused(&first.why_unknown()))?;
        if name == "nonsensitive" {
            return Ok(given.bare().clone().into());
        }
        let path = first.public().and_then(Value::as_str);
        let path = path.ok_or_else(|| refused("the path must be a string that is not sensitive"))?;
        let (files, home) = (self.environment.files, self.environment.home.as_ref());
        let path = path.strip_prefix("~/").zip(home).map_or(path.into(), |(rest, home)| home.join(rest));
        if name == "fileexists" {
            return Ok(Value::Bool(files.kind(&path) == Some(FileKind::Regular)).into());
        }
        let bytes = read(files, &path).map_err(|why| Failure::Value {
            message: format!("{name}(): cannot read {}: {why}", path.display()),
            replay: Box::new(attribute(nodes::object([]), &format!("the file {}", path.display()))),
            is_secret: false,
        })?;
        self.spend(bytes.len() >> 10)?;
        let text = |bytes| String::from_utf8(bytes).map_err(|_| refused("the file is not UTF-8; use filebase64()"));
        let result = match name {
            "filebase64" => STANDARD.encode(bytes),
            "filebase64sha256" => STANDARD.encode(sha2::Sha256::digest(bytes)),
            "filemd5" => hex::encode(md5::Md5::digest(bytes)),
            "filesha1" => hex::encode(sha1::Sha1::digest(bytes)),
            "filesha256" => hex::encode(sha2::Sha256::digest(bytes)),
            "templatefile" => {
                let bound = arguments.get(1).and_then(Term::entries);
                let bound = bound.ok_or_else(|| refused("the variables must be an object whose keys are known"))?;
                let within = |why| refused(&format!("{}: {why}", path.display()));
                return self
                    .evaluate(&syntax::template(&text(bytes)?).map_err(within)?, &Scope { bound, is_sealed: true });
            }
            _ => text(bytes)?,
        };
        Ok(Value::String(result).into())
    }
}

fn read(files: &dyn Files, path: &Path) -> Result<Vec<u8>, String> {
    let bytes = files.read(path, MAX_FILE_MIB << 20).map_err(|error| error.to_string())?;
    bytes.ok_or_else(|| format!("it is larger than the limit of {MAX_FILE_MIB} MiB"))
}
