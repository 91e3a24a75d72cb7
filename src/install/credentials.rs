//! A registry's token, from where OpenTofu keeps it: a variable, or else the CLI configuration.

use std::{
    collections::BTreeMap,
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use serde_json::Value as Json;

use super::layout;

const VARIABLE_PREFIX: &str = "TF_TOKEN_";

type Variables = BTreeMap<String, String>;

/// A file that cannot be read only gets a warning, since most registries need no token.
pub fn token(host: &str, warn: fn(&str)) -> Option<String> {
    let texts = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let variables: Variables = texts.filter(|(_, value)| !value.is_empty()).collect();
    let in_file = |path: &PathBuf| {
        let settings =
            read(path).inspect_err(|error| warn(&format!("no token is read from {}: {error}", path.display())));
        in_settings(&settings.ok()?, host).map(str::to_owned)
    };
    let in_files = || files(&variables, dirs::home_dir().as_deref()).iter().rev().find_map(in_file);
    in_variables(&variables, host).map(str::to_owned).or_else(in_files).map(|token| token.trim().to_owned())
}

/// Shells allow neither `-` nor `.` in a name, so any of them may be written as `__` and `_`.
fn in_variables<'a>(variables: &'a Variables, host: &str) -> Option<&'a str> {
    let spelled_out = |name: &str| name.replace("__", "-").replace('_', ".");
    let is_for_host = |name: &str| same_host(&spelled_out(name), &spelled_out(host));
    let found = variables.iter().find(|(name, _)| name.strip_prefix(VARIABLE_PREFIX).is_some_and(is_for_host));
    found.map(|(_, token)| token.as_str())
}

fn same_host(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|host| host.strip_suffix(":443").unwrap_or(host));
    a.eq_ignore_ascii_case(b)
}

/// The files of the CLI configuration, of which a later one wins. `tofu login` writes one of those in the folder.
fn files(variables: &Variables, home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(only) = ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"].iter().find_map(|name| variables.get(*name)) {
        return vec![only.into()];
    }
    let in_home = |name: &str| home.map(|home| home.join(name)).filter(|path| path.exists());
    let xdg = variables.get("XDG_CONFIG_HOME").map(|folder| Path::new(folder).join("opentofu"));
    let main = in_home(".tofurc").or_else(|| in_home(".terraformrc")).or_else(|| Some(xdg.as_ref()?.join("tofurc")));
    let others = in_home(".terraform.d").or(xdg).map(|folder| layout::children(&folder)).unwrap_or_default();
    let others = others.into_iter().filter(|(name, _)| name.ends_with(".tfrc") || name.ends_with(".tfrc.json"));
    main.into_iter().chain(others.map(|(_, path)| path)).collect()
}

fn read(path: &Path) -> Result<Json> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Json::Null),
        text => parse(&text?),
    }
}

/// The parsers' own errors are dropped, because they quote the file.
fn parse(text: &str) -> Result<Json> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|error| anyhow!("it is not valid JSON at line {}", error.line()))
    } else {
        hcl::from_str(text).map_err(|_| anyhow!("it is not valid HCL"))
    }
}

fn in_settings<'a>(settings: &'a Json, host: &str) -> Option<&'a str> {
    let hosts = blocks(&settings["credentials"]).iter().filter_map(Json::as_object).flatten();
    let logins = hosts.filter(|(name, _)| same_host(name, host)).flat_map(|(_, login)| blocks(login));
    logins.filter_map(|login| login["token"].as_str()).next_back()
}

/// A block that is repeated reads as a list.
fn blocks(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "my-own-tf.example.com";

    #[test]
    fn a_variable_names_its_host_in_any_spelling() {
        for (name, expected) in [
            ("my__own__tf_example_com", true),
            ("my-own-tf.example.com", true),
            ("my__own-tf.example_com", true),
            ("MY__OWN__TF_EXAMPLE_COM", true),
            ("my-own-tf_example_com:443", true),
            ("my-own-tf_example_com:8443", false),
            ("my_own_tf_example_com", false),
            ("example_com", false),
        ] {
            let variables = Variables::from([(format!("TF_TOKEN_{name}"), "t".to_owned())]);
            assert_eq!(in_variables(&variables, HOST), expected.then_some("t"), "{name}");
        }
    }

    #[test]
    fn a_file_gives_only_the_token_of_the_host() {
        for (text, expected) in [
            (r#"{"credentials": {"a.com": {"token": "a"}, "My-Own-TF.example.com:443": {"token": "t"}}}"#, Some("t")),
            (r#"{"credentials": [{"HOST": [{"token": "t"}]}]}"#, Some("t")),
            ("cache = \"${HOME}/x\"\ncredentials \"HOST\" { token = \"t\" }\ncredentials \"a.com\" {}", Some("t")),
            ("credentials \"HOST\" { token = \"old\" }\ncredentials \"HOST\" { token = \"t\" }", Some("t")),
            ("credentials \"example.com\" { token = \"t\" }", None),
            ("", None),
        ] {
            assert_eq!(in_settings(&parse(&text.replace("HOST", HOST)).unwrap(), HOST), expected, "{text}");
        }
    }
}
