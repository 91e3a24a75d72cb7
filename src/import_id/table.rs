//! Formats for the types whose providers state none that can be filled in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Format;

const VERSION: u32 = 1;
const BUILT_IN: [&str; 5] = [
    include_str!("../../providers/import-formats/aws.yaml"),
    include_str!("../../providers/import-formats/google.yaml"),
    include_str!("../../providers/import-formats/kubernetes.yaml"),
    include_str!("../../providers/import-formats/postgresql.yaml"),
    include_str!("../../providers/import-formats/utility.yaml"),
];

#[derive(Clone, Debug, Default)]
pub struct Table {
    formats: BTreeMap<String, Vec<Format>>,
    /// By a glob of types.
    suffixes: BTreeMap<String, Format>,
}

#[derive(Deserialize)]
struct Header {
    version: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    suffixes: Option<BTreeMap<String, String>>,
    formats: Option<BTreeMap<String, Vec<String>>>,
}

impl Table {
    pub fn built_in() -> Self {
        let mut table = Self::default();
        BUILT_IN.iter().for_each(|text| table.add(text).expect("the tests read the built-in tables"));
        table
    }

    /// Adds the entries of one file. Each replaces an earlier entry for the same type.
    pub fn add(&mut self, yaml: &str) -> Result<(), String> {
        match read::<Header>(yaml)?.version {
            Some(VERSION) => {}
            Some(other) => return Err(format!("it has version {other}, and this tfbridge reads version {VERSION}")),
            None => return Err(format!("it needs the line `version: {VERSION}`")),
        }
        let file: File = read(yaml)?;
        for (type_name, sources) in file.formats.unwrap_or_default() {
            let formats = sources.iter().map(|source| parse(&type_name, source)).collect::<Result<_, _>>()?;
            self.formats.insert(type_name, formats);
        }
        for (glob, source) in file.suffixes.unwrap_or_default() {
            let suffix = parse(&glob, &source)?;
            self.suffixes.insert(glob, suffix);
        }
        Ok(())
    }

    pub fn formats(&self, type_name: &str) -> &[Format] {
        self.formats.get(type_name).map_or(&[], Vec::as_slice)
    }

    /// What follows any ID of this type when the spec sets the fields that it names. The longest glob wins.
    pub fn suffix(&self, type_name: &str) -> Option<&Format> {
        let matching = self.suffixes.iter().filter(|(glob, _)| WildMatch::new(glob).matches(type_name));
        matching.max_by_key(|(glob, _)| glob.len()).map(|(_, suffix)| suffix)
    }

    /// A file for these types. Each has its entry of this table, or else the formats that are given with it.
    /// The entries of an `earlier` file all stay.
    pub fn yaml_with<'a>(
        &self,
        types: impl Iterator<Item = (&'a str, &'a [Format])>,
        earlier: Option<&str>,
    ) -> Result<String, String> {
        let (mut formats, mut suffixes) = (BTreeMap::new(), BTreeMap::new());
        for (type_name, given) in types {
            let entry = self.formats.get(type_name).map_or(given, Vec::as_slice);
            let sources: Vec<String> = entry.iter().filter_map(Format::source).collect();
            formats.extend((!sources.is_empty()).then(|| (type_name.to_owned(), sources)));
            let matching = self.suffixes.iter().filter(|(glob, _)| WildMatch::new(glob).matches(type_name));
            suffixes.extend(matching.filter_map(|(glob, suffix)| Some((glob.clone(), suffix.source()?))));
        }
        if let Some(earlier) = earlier {
            Self::default().add(earlier).map_err(|why| format!("it is not a table of formats: {why}"))?;
            let file: File = read(earlier)?;
            formats.extend(file.formats.unwrap_or_default());
            suffixes.extend(file.suffixes.unwrap_or_default());
        }
        let suffixes = Some(suffixes).filter(|suffixes| !suffixes.is_empty());
        serde_saphyr::to_string(&File { version: VERSION, suffixes, formats: Some(formats) })
            .map_err(|error| error.to_string())
    }
}

fn read<T: serde::de::DeserializeOwned>(yaml: &str) -> Result<T, String> {
    serde_saphyr::from_str(yaml).map_err(|error| error.without_snippet().to_string())
}

fn parse(entry: &str, source: &str) -> Result<Format, String> {
    source.parse().map_err(|problem| format!("{entry}: {source:?}: {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_file_extends_and_overrides_the_built_in_table() {
        let mut table = Table::built_in();
        assert_eq!(table.formats("aws_db_instance")[0].to_string(), "{identifier}");
        let file = "\u{feff}version: 1\r\nformats:\r\n  aws_db_instance: ['{id}']\r\n  acme_site: ['{team}:{name}']\r\nsuffixes:\r\n  aws_db_*: '#{region}'\r\n";
        table.add(file).unwrap();
        assert_eq!(table.formats("aws_db_instance")[0].to_string(), "{id}");
        assert_eq!(table.formats("acme_site")[0].to_string(), "{team}:{name}");
        let suffix = |type_name| table.suffix(type_name).map(Format::to_string);
        assert_eq!(
            [suffix("aws_db_instance"), suffix("aws_vpc"), suffix("acme_site")],
            [Some("#{region}".to_owned()), Some("@{region}".to_owned()), None]
        );
    }

    #[test]
    fn a_written_file_keeps_entries_whole_and_is_read_back() {
        let given = ["{a}: #{b}".parse().unwrap()];
        let types = ["aws_db_instance", "kubernetes_config_map", "acme_site"].map(|name| (name, given.as_slice()));
        let (built_in, mut read) = (Table::built_in(), Table::default());
        read.add(&built_in.yaml_with(types.into_iter(), None).unwrap()).unwrap();
        assert_eq!(read.formats("kubernetes_config_map"), built_in.formats("kubernetes_config_map"));
        assert_eq!(read.suffix("aws_db_instance"), built_in.suffix("aws_db_instance"));
        assert_eq!((read.formats("acme_site"), read.formats.len()), (given.as_slice(), 3));
    }

    #[test]
    fn a_broken_file_is_explained() {
        let cases = [
            ("formats: {}", "needs the line `version: 1`"),
            ("version: 2\nother: 1", "has version 2"),
            ("version: 1\nformat: {}", "unknown field `format`"),
            ("version: 1\nformats:\n  a_b: ['{name']", "a_b: \"{name\": a { is never closed"),
            ("version: 1\nformats:\n  a_b: [{name}]", "line 3"),
        ];
        for (file, expected) in cases {
            let problem = Table::default().add(file).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
