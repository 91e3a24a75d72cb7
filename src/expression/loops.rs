//! `for` expressions.

use std::collections::BTreeMap;

use super::{
    ExpressionError, Result,
    budget::STEP_BYTES,
    convert,
    marks::{Influence, is_pending, is_secret, secret_if},
    syntax::{For, Loop},
    types::is_set,
    walk::{Scope, Take},
};
use crate::value::{Entries, Value};

impl Scope<'_> {
    /// Visits each element with the loop's variables set. A collection that is not known yet has none.
    pub fn for_each(&self, head: &Loop, collection: &Value, mut visit: impl FnMut(&Scope) -> Result<()>) -> Result<()> {
        let secret = is_secret(collection);
        let elements: Vec<(Value, &Value)> = match collection.bare() {
            _ if is_pending(collection) => Vec::new(),
            Value::List(items) if is_set(collection) => items.iter().map(|item| (item.clone(), item)).collect(),
            Value::List(items) => items.iter().enumerate().map(|(at, item)| (convert::count(at), item)).collect(),
            Value::Map(entries) | Value::Object(entries) => {
                entries.iter().map(|(key, item)| (key.as_str().into(), item)).collect()
            }
            _ => return Err(convert::mismatch("a list or a map", collection).within(head.collection.described("for"))),
        };
        elements.into_iter().try_for_each(|(key, value)| {
            self.budget.spend(STEP_BYTES)?;
            let mut variables = Entries::from_iter(head.key.clone().map(|name| (name, secret_if(secret, key))));
            variables.insert(head.value.clone(), secret_if(secret, value.clone()));
            visit(&self.with(&variables)).map_err(|error| error.secret_if(secret))
        })
    }

    pub fn for_expression(&self, parts: &For, take: Take) -> Result<Value> {
        let collection = self.evaluate(&parts.head.collection)?;
        let mut influence = Influence::of_outlines([&collection]);
        let is_empty =
            collection.items().is_some_and(<[_]>::is_empty) || collection.entries().is_some_and(Entries::is_empty);
        // HCL tries the filter on unknowns first, so one that is wrong for any element fails even with none.
        if is_empty && let Some(filter) = &parts.filter {
            let names = parts.head.key.iter().chain([&parts.head.value]);
            let unknowns = names.map(|name| (name.clone(), Value::Unknown)).collect();
            self.with(&unknowns).condition(filter).map_err(|error| error.secret_if(influence.secret))?;
        }
        let mut results = Vec::new();
        let visited = self.for_each(&parts.head, &collection, |scope| {
            results.extend(scope.element(parts, take, &mut influence)?);
            Ok(())
        });
        visited.map_err(|error| error.secret_if(influence.secret))?;
        influence.on(|| match parts.key {
            None => Ok(Value::List(results.into_iter().map(|(_, value)| value).collect())),
            Some(_) if parts.grouped => Ok(grouped(results)),
            Some(_) => keyed(results),
        })
    }

    /// The key and value that one turn of the loop adds, if any.
    fn element(&self, parts: &For, take: Take, influence: &mut Influence) -> Result<Option<(String, Value)>> {
        if let Some(filter) = &parts.filter {
            let (holds, of_filter) = self.condition(filter)?;
            *influence |= of_filter;
            if holds != Some(true) {
                return Ok(None);
            }
        }
        let key = parts.key.as_ref().map(|key| self.key(key, influence)).transpose()?;
        Ok(Some((key.flatten().unwrap_or_default(), take(self, &parts.value)?)))
    }
}

fn grouped(results: Vec<(String, Value)>) -> Value {
    let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    results.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    Value::Object(groups.into_iter().map(|(key, group)| (key, Value::List(group))).collect())
}

fn keyed(results: Vec<(String, Value)>) -> Result<Value> {
    let mut entries = Entries::new();
    for (key, value) in results {
        if entries.contains_key(&key) {
            let message = "for: two elements give the same key (write ... after the value to group them)";
            return Err(ExpressionError::new(message).quoting(&key));
        }
        entries.insert(key, value);
    }
    Ok(Value::Object(entries))
}
