//! The values of input variables, from the environment, files and flags.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{
    module,
    syntax::{self, Block},
};
use crate::{
    expression::{Expression, types::Constraint},
    source::{Location, SourceError},
    terraform::Environment,
    value::{Entries, Value},
};

const ARGUMENTS: [&str; 8] =
    ["type", "default", "description", "sensitive", "nullable", "validation", "ephemeral", "deprecated"];

/// A `variable` block.
pub struct Variable {
    pub location: Location,
    pub constraint: Constraint,
    /// Text on the command line or in the environment is the value itself, and not HCL.
    takes_text: bool,
    pub default: Option<Value>,
    pub is_nullable: bool,
    pub is_sensitive: bool,
    pub is_ephemeral: bool,
    /// What to tell whoever sets it.
    pub deprecation: Option<String>,
}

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
    declared: &'a BTreeMap<String, Variable>,
    environment: &'a Environment,
    values: BTreeMap<String, (Given, Location)>,
    warnings: &'a mut Vec<String>,
}

/// The values of the root module's variables. One that has none is left out.
pub fn resolve(
    declared: &BTreeMap<String, Variable>,
    folder: &Path,
    flags: &Variables,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Entries, Vec<SourceError>> {
    let mut collected = Collected { declared, environment, values: BTreeMap::new(), warnings };
    collected.gather(folder, flags).map_err(|error| vec![error])?;
    let values = declared.iter().map(|(name, variable)| {
        let given = collected.values.remove(name);
        if let (Some((_, location)), Some(advice)) = (&given, &variable.deprecation) {
            collected.warnings.push(format!("{location}: var.{name} is deprecated: {advice}"));
        }
        Ok(variable.value_of(name, given)?.map(|value| (name.clone(), value)))
    });
    crate::terraform::all(values.filter_map(Result::transpose))
}

impl Collected<'_> {
    fn gather(&mut self, folder: &Path, flags: &Variables) -> Result<(), SourceError> {
        for name in self.declared.keys() {
            let key = format!("TF_VAR_{name}");
            let Some(text) = self.environment.variables.get(OsStr::new(&key)) else { continue };
            let location = Location::named(key);
            let text = text.to_str().ok_or_else(|| location.error("is not UTF-8"))?;
            self.values.insert(name.clone(), (Given::Text(text.to_owned()), location));
        }
        let files = syntax::listing(&*self.environment.files, folder);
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
        let declared = self.declared;
        let hint = || crate::terraform::suggestion(name, declared.keys().map(String::as_str));
        (!declared.contains_key(name)).then(|| format!("no variable {name} is declared{}", hint()))
    }

    fn file(&mut self, path: &Path) -> Result<(), SourceError> {
        for item in syntax::read(&*self.environment.files, path)?.items {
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

impl Variable {
    pub fn read(block: &Block) -> Result<Self, SourceError> {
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
        let flag = |name| module::flag(body.get(name));
        Ok(Self {
            location: block.location.clone(),
            default: default.transpose()?,
            takes_text,
            is_nullable: flag("nullable")?.unwrap_or(true),
            is_sensitive: flag("sensitive")?.unwrap_or(false),
            is_ephemeral: flag("ephemeral")?.unwrap_or(false),
            deprecation: body.get("deprecated").map(module::text).transpose()?,
            constraint,
        })
    }

    fn value_of(&self, name: &str, given: Option<(Given, Location)>) -> Result<Option<Value>, SourceError> {
        let given = given.map(|(given, location)| {
            let value = match given {
                Given::Value(value) => Ok(value),
                Given::Text(text) if self.takes_text => Ok(Value::String(text)),
                Given::Text(text) => Expression::parse(&text)
                    .and_then(|parsed| parsed.evaluate(&Entries::new()))
                    .map_err(|_| r#"expected a constant in HCL, such as ["a", "b"] or {key = "value"}"#.to_owned()),
            };
            let converted = value.and_then(|value| self.constraint.convert(&value));
            converted.map_err(|complaint| location.field_error(&format!("var.{name}"), complaint))
        });
        Ok(given
            .transpose()?
            .into_iter()
            .chain(self.default.clone())
            .find(|value| self.is_nullable || !value.is_null()))
    }

    /// For a variable of the root module.
    pub fn unset(&self, name: &str) -> SourceError {
        let advice = format!("set it with --var {name}=VALUE, in a .tfvars file or as TF_VAR_{name}");
        self.location.error(format!("var.{name} has no value; {advice}"))
    }
}
