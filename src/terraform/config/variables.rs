//! The values of input variables, from the environment, files and flags.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{
    module::{self, Module},
    syntax::{self, Block},
    types::Constraint,
};
use crate::{
    expression::Expression,
    source::{Location, SourceError},
    terraform::Environment,
    value::{Entries, Value},
};

const ARGUMENTS: [&str; 6] = ["type", "default", "description", "sensitive", "nullable", "validation"];

/// `--var` and `--var-file` in the order of the command line, where the last wins.
#[derive(Clone, Default)]
pub struct Variables(pub Vec<Assignment>);

#[derive(Clone)]
pub enum Assignment {
    Value { name: String, text: String },
    File(PathBuf),
}

enum Given {
    /// What it means depends on the variable's type.
    Text(String),
    Value(Value),
}

/// The last value given for each variable, and where.
struct Collected<'a> {
    module: &'a Module,
    environment: &'a Environment<'a>,
    values: BTreeMap<String, (Given, Location)>,
    warnings: &'a mut Vec<String>,
}

/// Sensitive values are marked.
pub fn resolve(
    module: &Module,
    flags: &Variables,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Entries, Vec<SourceError>> {
    let mut collected = Collected { module, environment, values: BTreeMap::new(), warnings };
    collected.gather(flags).map_err(|error| vec![error])?;
    let values = module
        .variables
        .iter()
        .map(|(name, block)| value_of(name, block, collected.values.remove(name)).map(|value| (name.clone(), value)));
    crate::terraform::all(values)
}

impl Collected<'_> {
    fn gather(&mut self, flags: &Variables) -> Result<(), SourceError> {
        for name in self.module.variables.keys() {
            let key = format!("TF_VAR_{name}");
            let Some(text) = self.environment.variables.get(OsStr::new(&key)) else { continue };
            let location = Location::named(key);
            let text = text.to_str().ok_or_else(|| location.error("is not UTF-8"))?;
            self.values.insert(name.clone(), (Given::Text(text.to_owned()), location));
        }
        let files = syntax::listing(self.environment.files, &self.module.folder);
        let named = |path: &&PathBuf| path.ends_with("terraform.tfvars") || path.ends_with("terraform.tfvars.json");
        let is_auto = |path: &&PathBuf| {
            [".auto.tfvars", ".auto.tfvars.json"].iter().any(|it| path.to_string_lossy().ends_with(it))
        };
        files.iter().filter(named).chain(files.iter().filter(is_auto)).try_for_each(|path| self.file(path))?;
        flags.0.iter().try_for_each(|assignment| match assignment {
            Assignment::File(path) => self.file(path),
            Assignment::Value { name, text } => {
                let location = Location::named(format!("--var {name}"));
                if let Some(message) = self.undeclared(name) {
                    return Err(location.error(message));
                }
                self.values.insert(name.clone(), (Given::Text(text.clone()), location));
                Ok(())
            }
        })
    }

    fn undeclared(&self, name: &str) -> Option<String> {
        let declared = &self.module.variables;
        let hint = || crate::terraform::suggestion(name, declared.keys().map(String::as_str));
        (!declared.contains_key(name)).then(|| format!("no variable {name} is declared{}", hint()))
    }

    fn file(&mut self, path: &Path) -> Result<(), SourceError> {
        for item in syntax::read(self.environment.files, path)?.items {
            if item.is_block() {
                return Err(item.error("a file of values holds only lines such as name = \"value\""));
            }
            if let Some(message) = self.undeclared(&item.name) {
                self.warnings.push(item.location.error(message).to_string());
                continue;
            }
            // The cause could quote a secret that lacks its quotes.
            let value =
                module::constant(&item).map_err(|_| item.error("must be a constant; text takes double quotes"))?;
            self.values.insert(item.name.clone(), (Given::Value(value), item.location.clone()));
        }
        Ok(())
    }
}

fn value_of(name: &str, block: &Block, given: Option<(Given, Location)>) -> Result<Value, SourceError> {
    let body = &block.body;
    body.allow_only(&ARGUMENTS, "a variable")?;
    let declared = body.get("type").map(|item| {
        let (parsed, source) = item.syntax()?;
        Constraint::read(&parsed, &source).map_err(|complaint| item.error(complaint))
    });
    let declared = declared.transpose()?;
    let takes_text = declared.as_ref().is_none_or(Constraint::is_primitive);
    let constraint = declared.unwrap_or(Constraint::Any);
    let default = body
        .get("default")
        .map(|item| constraint.convert(&module::constant(item)?).map_err(|complaint| item.error(complaint)));
    let default = default.transpose()?;
    let given = given.map(|(given, location)| {
        let value = match given {
            Given::Value(value) => Ok(value),
            Given::Text(text) if takes_text => Ok(Value::String(text)),
            Given::Text(text) => Expression::parse(&text)
                .and_then(|parsed| parsed.evaluate(&Entries::new()))
                .map_err(|_| r#"expected a constant in HCL, such as ["a", "b"] or {key = "value"}"#.to_owned()),
        };
        let converted = value.and_then(|value| constraint.convert(&value));
        converted.map_err(|complaint| location.field_error(&format!("var.{name}"), complaint))
    });
    let is_nullable = module::flag(body.get("nullable"))?.unwrap_or(true);
    let value = given.transpose()?.into_iter().chain(default).find(|value| is_nullable || !value.is_null());
    let advice = format!("set it with --var {name}=VALUE, in a .tfvars file or as TF_VAR_{name}");
    let value = value.ok_or_else(|| block.location.error(format!("var.{name} has no value; {advice}")))?;
    Ok(if module::flag(body.get("sensitive"))? == Some(true) { value.secret() } else { value })
}
