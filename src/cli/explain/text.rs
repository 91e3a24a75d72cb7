//! Explanations for a terminal. Every text of a provider goes through `paint` or `harmless`.

use super::{
    module::{Field, ModulePage},
    page::{Class, Entry, Import, Overview, Page},
};
use crate::ui::terminal::{BOLD, DIM, YELLOW, harmless, paint};

const INDENT: &str = "  ";

pub fn overview(overview: &Overview) -> String {
    let mut lines = vec![fact("PROVIDER", &format!("{} {}", overview.provider.source, overview.provider.version))];
    let width = overview.kinds.iter().map(|it| it.kind.len()).max().unwrap_or(0);
    let kinds = overview.kinds.iter().map(|it| harmless(&format!("{:width$}  {}", it.kind, it.type_name)));
    lines.extend(section("KINDS", kinds.collect()));
    lines.extend(section("DATA SOURCES", overview.data_sources.iter().map(|name| harmless(name)).collect()));
    lines.extend(section("EPHEMERAL RESOURCES", overview.ephemeral_resources.iter().map(|it| harmless(it)).collect()));
    lines.join("\n") + "\n"
}

pub fn page(page: &Page) -> String {
    let deprecated = if page.deprecated { " (deprecated)" } else { "" };
    let type_label = match page.class {
        Class::Resource | Class::ProviderConfig => "TYPE",
        Class::DataSource => "DATA SOURCE",
        Class::EphemeralResource => "EPHEMERAL",
    };
    let facts = [
        ("KIND", page.kind.clone()),
        ("API VERSION", page.api_version.clone()),
        (type_label, page.type_name.as_ref().map(|name| format!("{name}{deprecated}"))),
        ("PROVIDER", Some(format!("{} {}", page.provider.source, page.provider.version))),
    ];
    let mut lines: Vec<String> = facts.into_iter().filter_map(|(label, value)| Some(fact(label, &value?))).collect();
    match &page.field {
        Some(field) => lines.extend(section("FIELD", entry(field))),
        None => lines.extend(section("DESCRIPTION", prose(&page.description))),
    }
    lines.extend(section("FIELDS", page.fields.iter().flat_map(entry).collect()));
    if let (Some(known), None) = (&page.import, &page.field) {
        lines.extend(section("IMPORT", import(known)));
    }
    lines.join("\n") + "\n"
}

pub fn module(page: &ModulePage) -> String {
    let mut lines = vec![
        fact("KIND", &page.kind),
        fact("API VERSION", &page.api_version),
        fact("MODULE", &format!("{}, revision {}", page.module, page.revision)),
    ];
    lines.extend((!page.providers.is_empty()).then(|| fact("PROVIDERS", &page.providers.join(", "))));
    for (title, fields) in [
        ("FIELD", page.field.as_slice()),
        ("FIELDS", &page.fields),
        ("VARIABLES", &page.variables),
        ("OUTPUTS", &page.outputs),
    ] {
        lines.extend(section(title, fields.iter().flat_map(module_field).collect()));
    }
    lines.join("\n") + "\n"
}

fn module_field(field: &Field) -> Vec<String> {
    let flags =
        [(field.required, "required"), (field.sensitive, "sensitive"), (field.deprecation.is_some(), "deprecated")];
    let flags = Vec::from_iter(flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)));
    let head = [
        Some(paint(BOLD, &field.name)),
        field.ty.as_ref().map(|ty| paint(DIM, &format!("<{ty}>"))),
        (!flags.is_empty()).then(|| paint(YELLOW, &flags.join(", "))),
    ];
    let mut about = prose(&field.description);
    about.extend(field.default.iter().map(|default| harmless(&format!("Default: {default}"))));
    about.extend(field.deprecation.iter().flat_map(|advice| prose(&format!("Deprecated: {advice}"))));
    about.extend(field.fields.iter().flat_map(module_field));
    [vec![Vec::from_iter(head.into_iter().flatten()).join("  ")], indented(about)].concat()
}

fn fact(label: &str, value: &str) -> String {
    format!("{}{}", paint(BOLD, &format!("{label:13}")), harmless(value))
}

fn section(title: &str, lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { lines } else { [vec![String::new(), paint(BOLD, title)], indented(lines)].concat() }
}

fn indented(lines: Vec<String>) -> Vec<String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("{INDENT}{line}") }).collect()
}

fn prose(text: &str) -> Vec<String> {
    text.trim().lines().map(|line| harmless(line.replace('\t', " ").trim_end())).collect()
}

fn entry(field: &Entry) -> Vec<String> {
    let flags = [
        (field.required, "required"),
        (field.read_only, "read-only"),
        (field.computed && !field.read_only, "computed if unset"),
        (field.sensitive, "sensitive"),
        (field.write_only, "write-only"),
        (field.deprecated, "deprecated"),
    ];
    let flags: Vec<&str> = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
    let flags = if flags.is_empty() { String::new() } else { format!("  {}", paint(YELLOW, &flags.join(", "))) };
    let head = format!("{}  {}{flags}", paint(BOLD, &field.name), paint(DIM, &format!("<{}>", field.ty)));
    [vec![head], indented(prose(&field.description)), indented(field.fields.iter().flat_map(entry).collect())].concat()
}

fn import(import: &Import) -> Vec<String> {
    let mut lines = Vec::new();
    if !import.identity.is_empty() {
        lines.push("By spec.import.fields:".to_owned());
        lines.extend(indented(import.identity.iter().flat_map(entry).collect()));
    }
    if import.formats.is_empty() {
        lines.push(
            "No ID format is on record. If an import fails, its status lists those that the provider states.".into(),
        );
    } else {
        lines.push("By spec.import.id:".to_owned());
        lines.extend(indented(import.formats.iter().map(|format| harmless(format)).collect()));
    }
    lines.extend(import.suffix.iter().map(|suffix| harmless(&format!("An ID may end with {suffix}"))));
    lines
}
