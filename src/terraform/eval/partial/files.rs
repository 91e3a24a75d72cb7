//! The functions of files and paths, and those that render a template.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::Digest;

use super::{
    Evaluator, Failure, Result, Scope, Term,
    calls::catchable,
    gathered,
    holes::{pairs, secret_if},
};
use crate::{
    expression::types::convert,
    source::files::{FileKind, Files},
    terraform::{
        Sight,
        config::{syntax, tree::cleaned},
    },
    value::{Type, Value},
};

const MAX_FILE_MIB: u64 = 64;
/// What looking at one entry of a folder counts towards the limit on work.
const ENTRY_WORK: usize = 200;

impl Evaluator<'_> {
    pub fn file_function(&mut self, name: &str, arguments: &[Term], scope: &Scope) -> Result<Term> {
        let leading = if name == "fileset" { 2 } else { 1 };
        let forced = gathered(arguments.iter().take(leading).map(|term| self.force(term)))?;
        if !forced.iter().all(Value::is_known) {
            return Ok(self.unknown().into());
        }
        let is_secret = forced.iter().any(Value::has_secret);
        let failed = |why: String| {
            catchable(
                format!("{name}(): {}", if is_secret { "it fails on a sensitive value" } else { &why }),
                is_secret,
            )
        };
        let texts = forced.iter().map(Value::to_text).collect::<Option<Vec<_>>>();
        let texts = texts.ok_or_else(|| failed("expected a string".into()))?;
        let environment = &self.loader.environment;
        let home = texts[0]
            .strip_prefix('~')
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .zip(environment.home.as_ref());
        let path = home
            .map_or_else(|| PathBuf::from(&texts[0]), |(rest, home)| cleaned(&home.join(rest.trim_start_matches('/'))));
        let shown = |path: &Path| Term::from(Value::String(path.display().to_string()));
        self.sights.extend(match name {
            "pathexpand" => home.map(|_| Sight::Place("pathexpand()")),
            "abspath" => Some(Sight::Place("abspath()")),
            "fileset" | "templatestring" => None,
            _ => (environment.files.kind(&path) == Some(FileKind::Regular)).then(|| Sight::File(path.clone())),
        });
        let result = match name {
            "pathexpand" => shown(&path),
            "abspath" => shown(&cleaned(&environment.working_folder.clone().map_err(failed)?.join(&texts[0]))),
            "fileexists" => match environment.files.kind(&path) {
                Some(FileKind::Folder | FileKind::Special) => {
                    return Err(failed(format!("{} is no regular file", path.display())));
                }
                kind => Value::Bool(kind.is_some()).into(),
            },
            "fileset" => self.file_set(&path, &texts[1], failed)?,
            "templatestring" => self.render(&texts[0], &arguments[1], scope, failed)?,
            _ => {
                let bytes = read(&*environment.files, &path)
                    .map_err(|why| failed(format!("cannot read {}: {why}", path.display())))?;
                self.spend(bytes.len() >> 10)?;
                match (encoded(name, bytes).map_err(failed)?, arguments.get(1)) {
                    (text, Some(bound)) => {
                        self.render(&text, bound, scope, |why| failed(format!("{}: {why}", path.display())))?
                    }
                    (text, None) => Value::String(text).into(),
                }
            }
        };
        Ok(self.ephemeral_like(&arguments[..leading], secret_if(is_secret, result)))
    }

    fn render(
        &mut self,
        text: &str,
        variables: &Term,
        scope: &Scope,
        failed: impl Fn(String) -> Failure,
    ) -> Result<Term> {
        let template = syntax::template(text).map_err(&failed)?;
        let outline = if variables.is_unknown() { self.force(variables)? } else { Value::clone(variables) };
        if outline.is_unknown() {
            return Ok(self.unknown().into());
        }
        let bound = outline.entries().and_then(|_| pairs(&outline));
        let mut inner = scope.sealed();
        for (key, value) in bound.ok_or_else(|| failed("the variables must be a map or an object".into()))? {
            let value = if variables.is_unknown() { self.select(variables, &key, false)? } else { value.into() };
            inner = inner.with(key.as_str().unwrap_or_default(), value);
        }
        match self.evaluate(&template, &inner) {
            // It is no mistake in the files, so `try` catches a variable that the template lacks.
            Err(Failure::Refused(why)) if !self.is_exhausted() => Err(failed(why)),
            result => result,
        }
    }

    fn file_set(&mut self, folder: &Path, pattern: &str, failed: impl Fn(String) -> Failure) -> Result<Term> {
        let whole = cleaned(Path::new(pattern.trim_start_matches('/')));
        let glob =
            globset::GlobBuilder::new(&whole.to_string_lossy()).literal_separator(true).empty_alternates(true).build();
        let matcher = glob.map_err(|error| failed(error.to_string()))?.compile_matcher();
        // The search starts below the parts that are spelt out, and goes no deeper than the pattern can match.
        let start = PathBuf::from_iter(
            whole.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '[', '{', '\\'])),
        );
        let depth = if pattern.contains("**") { usize::MAX } else { whole.components().count() };
        let (files, mut pending, mut found) = (&self.loader.environment.files, vec![start], Vec::new());
        while let Some(relative) = pending.pop() {
            self.spend(ENTRY_WORK)?;
            let path = cleaned(&folder.join(&relative));
            match files.kind(&path) {
                Some(FileKind::Regular) if matcher.is_match(&relative) => {
                    self.sights.insert(Sight::File(path));
                    found.push(relative.display().to_string().as_str().into())
                }
                Some(FileKind::Folder) if relative.components().count() < depth => {
                    let entries = files
                        .list(&path)
                        .map_err(|error| failed(format!("cannot list {}: {error}", path.display())))?;
                    pending.extend(entries.iter().filter_map(|entry| Some(relative.join(entry.file_name()?))));
                }
                _ => {}
            }
        }
        Ok(convert(Value::List(found), &Type::Set(Box::new(Type::String)))
            .map_err(|error| failed(error.to_string()))?
            .into())
    }
}

fn encoded(function: &str, bytes: Vec<u8>) -> Result<String, String> {
    Ok(match function {
        "filebase64" => STANDARD.encode(bytes),
        "filebase64sha256" => STANDARD.encode(sha2::Sha256::digest(bytes)),
        "filebase64sha512" => STANDARD.encode(sha2::Sha512::digest(bytes)),
        "filemd5" => hex::encode(md5::Md5::digest(bytes)),
        "filesha1" => hex::encode(sha1::Sha1::digest(bytes)),
        "filesha256" => hex::encode(sha2::Sha256::digest(bytes)),
        "filesha512" => hex::encode(sha2::Sha512::digest(bytes)),
        _ => String::from_utf8(bytes).map_err(|_| "the file is not UTF-8; use filebase64()")?,
    })
}

fn read(files: &dyn Files, path: &Path) -> Result<Vec<u8>, String> {
    let bytes = files.read(path, MAX_FILE_MIB << 20).map_err(|error| error.to_string())?;
    bytes.ok_or_else(|| format!("it is larger than the limit of {MAX_FILE_MIB} MiB"))
}
