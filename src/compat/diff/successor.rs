//! The likely new name of something that was removed. A wrong guess misleads, so only a clear one is made.

use std::{collections::BTreeSet, mem::discriminant};

use crate::schema::{Block, Field};

/// The manifest's name for the field of `new` that took the place of `removed`.
pub fn of_field<'a>(removed: &Field, old: &Block, new: &'a Block) -> Option<&'a str> {
    let peers = || new.fields().iter().filter(|field| !field.is_computed_only() || removed.is_computed_only());
    let advice = removed.description.to_lowercase();
    let is_advised = |field: &&Field| {
        let named = [format!("`{}`", field.name), format!("'{}'", field.name), format!("{} instead", field.name)];
        ["use", "favor of", "favour of"]
            .iter()
            .any(|lead| named.iter().any(|it| advice.contains(&format!("{lead} {it}"))))
    };
    let is_alike = |field: &&Field| {
        let same_shape = discriminant(field.written_shape()) == discriminant(removed.written_shape());
        let same_text = !field.description.is_empty() && field.description == removed.description;
        old.by_key(&field.key).is_none()
            && (stems(&field.name) == stems(&removed.name)
                || same_shape && (same_text || differs_by_a_word(field, removed)))
    };
    let advised = if removed.deprecated { only(peers().filter(is_advised)) } else { None };
    Some(&advised.or_else(|| only(peers().filter(is_alike)))?.key)
}

/// The one among the `added` types whose name is that of `removed` in other spelling.
pub fn of_type<'a>(removed: &str, added: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let is_alike = |name: &&str| stems(name) == stems(removed) || name.replace('_', "") == removed.replace('_', "");
    only(added.filter(is_alike))
}

fn only<T>(mut candidates: impl Iterator<Item = T>) -> Option<T> {
    let first = candidates.next()?;
    candidates.next().is_none().then_some(first)
}

/// Its words in any order, singular or plural.
fn stems(name: &str) -> BTreeSet<&str> {
    name.split('_').map(|word| word.trim_end_matches('s')).collect()
}

/// One shared word is too common to mean anything, except among the few required fields.
fn differs_by_a_word(a: &Field, b: &Field) -> bool {
    let least_shared = if a.required && b.required { 1 } else { 2 };
    let (a, b) = (stems(&a.name), stems(&b.name));
    a.symmetric_difference(&b).count() == 1 && a.intersection(&b).count() >= least_shared
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::fixtures::{NUMBER, STRING, attribute};

    #[test]
    fn only_a_clear_successor_is_named() {
        let text = |name| attribute(name, STRING, "o");
        let told = |name, description: &str| Field { description: description.into(), deprecated: true, ..text(name) };
        for (removed, added, expected) in [
            (text("source_range"), vec![attribute("source_ranges", r#"["list","string"]"#, "o")], Some("sourceRanges")),
            (text("disk_size"), vec![text("disk_size_gb"), text("other")], Some("diskSizeGb")),
            (text("disk_size"), vec![text("disk_size_gb"), text("disk_size_mb")], None),
            (text("disk_size"), vec![attribute("disk_size_limit", NUMBER, "o")], None),
            (text("disk_size"), vec![attribute("disk_size_gb", STRING, "c")], None),
            (text("size"), vec![text("disk_size")], None),
            (attribute("size", STRING, "r"), vec![attribute("disk_size", STRING, "r")], Some("diskSize")),
            (text("kept_fields"), vec![], None),
            (told("number", "Deprecated: use `kept_field` instead."), vec![], Some("keptField")),
            (told("number", "Conflicts with `kept_field`."), vec![], None),
            (told("zone", "Where it runs."), vec![told("location", "Where it runs.")], Some("location")),
        ] {
            let old = Block::new(vec![removed.clone(), text("kept_field")]);
            let new = Block::new([added, vec![text("kept_field")]].concat());
            assert_eq!(of_field(&removed, &old, &new), expected, "{}", removed.name);
        }
    }

    #[test]
    fn a_type_is_found_under_another_spelling() {
        let added = ["x_big_query_table", "x_queue_policy", "x_rules"];
        let found = ["x_bigquery_table", "x_rule", "x_queue"].map(|removed| of_type(removed, added.into_iter()));
        assert_eq!(found, [Some("x_big_query_table"), Some("x_rules"), None]);
    }
}
