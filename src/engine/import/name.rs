//! Works out which object `spec.import` names.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{
    formats::{self, Stated},
    lookup::{ID_FIELD, IMPORT_FIELD, Lookup, refused, unsupported},
};
use crate::{
    engine::{
        pass::{Notes, Pass},
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    import_id::{
        Format, Sources, Table,
        build::{self, Unbuilt},
        fields_path, has_empty_part,
    },
    manifest::Import,
    schema::names,
    status::{Problem, ProblemReason, Reason},
    value::Value,
};

pub enum Named {
    Object(Lookup),
    /// These fields are known only after apply.
    NotYet(Vec<String>),
}

pub async fn name_object(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    import: &Import,
    table: &Table,
    notes: &mut Notes,
) -> Step<Named> {
    if let Some(id) = &import.id {
        return check_id(pass, target, id, table, notes).await.map(|()| Named::Object(Lookup::id(id.clone())));
    }
    let sources = Sources {
        type_name: &target.schema.type_name,
        schema: target.block(),
        fields: &field_texts(import)?,
        spec: &desired.view,
        provider: &target.connection.settings.view,
    };
    match build_lookup(pass, target, &sources, table, notes).await? {
        Ok(lookup) => Ok(Named::Object(lookup)),
        Err(Unbuilt::Unknown(fields)) => Ok(Named::NotYet(fields)),
        Err(unbuilt) => {
            let formats = formats::known(pass, target, table, notes).await;
            Err(Stop::failed(Reason::ImportFailed, explain(unbuilt, target, &formats)))
        }
    }
}

/// Some providers would skip over an empty part, and take the rest for another object's ID.
async fn check_id(pass: &Pass<'_>, target: &Target, id: &str, table: &Table, notes: &Notes) -> Step<()> {
    let complaint = if id.trim().is_empty() {
        "the ID is empty"
    } else if has_empty_part(id)
        && !formats::known(pass, target, table, notes).await.iter().any(|format| format.matches(id))
    {
        "the ID has an empty part"
    } else {
        return Ok(());
    };
    let problem = Problem::at(ProblemReason::InvalidImportId, ID_FIELD, complaint);
    Err(refused(problem.hint("Complete it, or use import: {} to build it from the spec.")))
}

/// By identity, else by a stated format, else by the table. The last of those that applies gives the reason why not.
async fn build_lookup(
    pass: &Pass<'_>,
    target: &Target,
    sources: &Sources<'_>,
    table: &Table,
    notes: &mut Notes,
) -> Step<Result<Lookup, Unbuilt>> {
    let is_final = |outcome: &Result<Lookup, Unbuilt>| matches!(outcome, Ok(_) | Err(Unbuilt::Unknown(_)));
    let mut outcome = match &target.schema.identity {
        Some(schema) => build::identity(&schema.block, sources).map(Lookup::identity),
        None => Err(Unbuilt::NoFormat),
    };
    if is_final(&outcome) {
        return Ok(outcome);
    }
    let Stated::Formats(stated) = formats::stated(pass, target, notes).await? else { return Err(unsupported(target)) };
    for formats in [&stated, table.formats(sources.type_name)] {
        if !formats.is_empty() && !is_final(&outcome) {
            outcome = build::id(formats, table.suffix(sources.type_name), sources).map(|built| {
                built.secret_parts.iter().for_each(|part| notes.secrets.learn(&Value::from(part.as_str()).secret()));
                Lookup::id(built.id)
            });
        }
    }
    Ok(outcome)
}

fn field_texts(import: &Import) -> Step<BTreeMap<String, String>> {
    let (mut texts, mut problems) = (BTreeMap::new(), Vec::new());
    for (key, value) in import.fields.iter().flatten() {
        let text = match value {
            Json::Null => continue,
            Json::String(text) => text.clone(),
            Json::Number(_) | Json::Bool(_) => value.to_string(),
            Json::Array(_) | Json::Object(_) => String::new(),
        };
        if text.is_empty() {
            problems.push(Problem::at(
                ProblemReason::InvalidValue,
                fields_path(key),
                "expected a number, or text that is not empty",
            ));
        }
        texts.insert(key.clone(), text);
    }
    if problems.is_empty() { Ok(texts) } else { Err(Stop::failed(Reason::ImportFailed, problems)) }
}

fn explain(unbuilt: Unbuilt, target: &Target, formats: &[Format]) -> Vec<Problem> {
    let identity = target.schema.identity.iter().flat_map(|schema| schema.block.fields());
    let mut parts: Vec<&str> =
        identity.map(|part| part.name.as_str()).chain(formats.iter().flat_map(Format::part_names)).collect();
    parts.sort_unstable();
    parts.dedup();
    let give_id = "Give spec.import.id instead.";
    vec![match unbuilt {
        Unbuilt::Missing(fields) | Unbuilt::Unknown(fields) => {
            let missing =
                |field| Problem::at(ProblemReason::MissingField, field, "is needed to name the object to import");
            return fields.into_iter().map(|field| missing(field).hint("Set it, or give spec.import.id.")).collect();
        }
        Unbuilt::NoFormat => {
            let complaint =
                format!("is required, because no import ID format is known for {}", target.schema.type_name);
            Problem::at(ProblemReason::MissingField, ID_FIELD, complaint)
                .hint("Take the ID from the provider's documentation, or add the type to a table of import formats.")
        }
        Unbuilt::Unused(key) => {
            let complaint = format!("is not one of the parts that name this object: {}", parts.join(", "));
            Problem::at(ProblemReason::UnknownField, fields_path(&key), complaint)
                .did_you_mean(names::nearest(&key, parts))
        }
        Unbuilt::Misfit(field) => {
            Problem::at(ProblemReason::InvalidValue, field, "does not fit its place in the import ID").hint(give_id)
        }
        Unbuilt::Ambiguous(fields) => {
            let complaint = format!("{} could name more than one object", fields.join(" and "));
            Problem::at(ProblemReason::Conflict, IMPORT_FIELD, complaint).hint(give_id)
        }
    }]
}
