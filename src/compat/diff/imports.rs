//! Compares how two versions import each type.

use anyhow::Result;

use super::{
    finding::{Difference, Finding, Subject},
    subjects::{Release, Upgrade},
};
use crate::{
    compat::probe::{self, ImportFacts, Probing, Settings},
    import_id::Format,
    plugin::Plugins,
    ui::progress::Progress,
};

pub const ID: &str = "spec.import.id";
const FIELDS: &str = "spec.import.fields";

/// Adds to the findings of these kinds, which both versions must have. Returns why the answer may be incomplete.
pub async fn add(
    kinds: Vec<&mut Subject>,
    upgrade: &Upgrade,
    plugins: &Plugins,
    progress: &Progress,
) -> Result<Vec<String>> {
    if kinds.is_empty() {
        return Ok(Vec::new());
    }
    let (types, settings) = (Vec::from_iter(kinds.iter().map(|kind| kind.type_name.as_str())), Settings::default());
    let probe = async |release: &Release| probe::imports(plugins, &release.binary, &types, &settings, progress).await;
    let (old, new) = (probe(&upgrade.old).await?, probe(&upgrade.new).await?);
    for kind in kinds {
        let both = old.types.get(&kind.type_name).zip(new.types.get(&kind.type_name));
        kind.findings.extend(both.map(|(old, new)| compare(old, new)).unwrap_or_default());
    }
    let caveat = |probing: &Probing, release: &Release| Some(format!("{}: {}", release.binary, probing.caveat()?));
    Ok(caveat(&old.probing, &upgrade.old).into_iter().chain(caveat(&new.probing, &upgrade.new)).collect())
}

fn compare(old: &ImportFacts, new: &ImportFacts) -> Vec<Finding> {
    if (old.importable, new.importable) == (Some(true), Some(false)) {
        return vec![Finding::breaking(Difference::ImportFormat, ID, "it can no longer be imported")];
    }
    let mut found = formats(&old.stated, &new.stated);
    if !old.identity.is_empty() {
        let was_required = |name: &str| old.identity.iter().any(|it| it.name == name && it.required);
        let lost = old.identity.iter().filter(|field| new.identity.iter().all(|it| it.name != field.name));
        let needed = new.identity.iter().filter(|field| field.required && !was_required(&field.name));
        let said = lost.map(|it| format!("the identity no longer has {}", it.name));
        let said = said.chain(needed.map(|it| format!("the identity now requires {}", it.name)));
        found.extend(said.map(|message| Finding::breaking(Difference::ImportFormat, FIELDS, message)));
    }
    found
}

/// A version that states no format is not known to refuse any.
fn formats(old: &[Format], new: &[Format]) -> Vec<Finding> {
    match (old, new) {
        ([], _) => return Vec::new(),
        (_, []) => return vec![Finding::note(Difference::ImportFormat, ID, "its formats are no longer stated")],
        _ => {}
    }
    let mut found = Vec::from_iter(old.iter().filter_map(|format| impact(format, new)));
    let added = new.iter().filter(|format| old.iter().all(|known| sample(known) != sample(format)));
    found.extend(added.map(|format| Finding::note(Difference::Added, ID, format!("{format} is now accepted"))));
    found.dedup();
    found
}

fn impact(old: &Format, new: &[Format]) -> Option<Finding> {
    if new.iter().any(|format| format.to_string() == old.to_string()) {
        return None;
    }
    let id = sample(old);
    let reader =
        new.iter().find(|format| sample(format) == id).or_else(|| new.iter().find(|format| format.matches(&id)));
    Some(match reader {
        Some(format) => Finding::note(Difference::ImportFormat, ID, format!("{old} is now read as {format}")),
        None => {
            let others = Vec::from_iter(new.iter().map(Format::to_string)).join(" or ");
            Finding::breaking(Difference::ImportFormat, ID, format!("{old} is no longer accepted; use {others}"))
        }
    })
}

/// An ID in this format, the same whatever its parts are called.
fn sample(format: &Format) -> String {
    format.part_names().fold(format.to_string(), |id, name| id.replace(&format!("{{{name}}}"), "x"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        compat::probe::IdentityField,
        import_id::{Refusal, classify},
    };

    fn stating(patterns: &str) -> ImportFacts {
        let text = format!("Import id \"?\" doesn't match any of the accepted formats: [{patterns}]");
        let stated = match classify(&text, "?") {
            Refusal::BadId(formats) => formats,
            _ => Vec::new(),
        };
        ImportFacts { importable: Some(true), stated, ..ImportFacts::default() }
    }

    fn said(old: &ImportFacts, new: &ImportFacts) -> String {
        let line = |it: Finding| format!("{}{}", if it.breaking { "!" } else { "" }, it.message);
        Vec::from_iter(compare(old, new).into_iter().map(line)).join(", ")
    }

    #[test]
    fn only_an_id_that_stops_working_breaks() {
        let (short, long) = ("(?P<name>[^/]+)", "(?P<zone>[^/]+)/(?P<name>[^/]+)");
        let both = &*format!("{long} {short}");
        for (old, new, expected) in [
            (long, "^(?P<zone>[^/]+)/(?P<name>[^/]+)$", ""),
            (long, "(?P<zone>[^/]+)/(?P<name>.+)", ""),
            (long, both, "{name} is now accepted"),
            (both, long, "!{name} is no longer accepted; use {zone}/{name}"),
            (long, "(?P<location>[^/]+)/(?P<name>[^/]+)", "{zone}/{name} is now read as {location}/{name}"),
            (both, "(?P<name>.+)", "{zone}/{name} is now read as {name}"),
            (long, "", "its formats are no longer stated"),
            ("", long, ""),
        ] {
            assert_eq!(said(&stating(old), &stating(new)), expected, "{old} to {new}");
        }
    }

    #[test]
    fn a_lost_import_or_a_stricter_identity_breaks() {
        let identified = |fields: &[(&str, bool)]| {
            let identity = fields.iter().map(|&(name, required)| IdentityField { name: name.into(), required });
            ImportFacts { identity: identity.collect(), ..stating("") }
        };
        let (old, new) = (identified(&[("id", true), ("zone", false)]), identified(&[("zone", true)]));
        assert_eq!(said(&old, &new), "!the identity no longer has id, !the identity now requires zone");
        assert_eq!(said(&stating(""), &new), "");
        let refusing = ImportFacts { importable: Some(false), ..ImportFacts::default() };
        assert_eq!(said(&old, &refusing), "!it can no longer be imported");
    }
}
