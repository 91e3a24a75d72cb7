//! `terraform_remote_state`: the outputs in another configuration's state file.

use std::path::{Path, PathBuf};

use crate::{
    expression::types::from_wire,
    runner::load::state,
    statefile::{StateOutput, address::Address},
    value::{Type, Value, json},
};

/// Its view. `given` has a file for each name or address on the command line.
pub fn read(address: &Address, mut arguments: Value, given: &[(String, PathBuf)]) -> Result<Value, String> {
    let named = |name: &str| given.iter().rfind(|(own, _)| own == name).map(|(_, path)| path.clone());
    let path = match named(&address.to_string()).or_else(|| named(&address.name)) {
        Some(path) => path,
        None if arguments.get("backend").as_str() == Some("local") => local_path(&arguments),
        None => {
            let (backend, name) = (arguments.get("backend").as_str().unwrap_or_default(), &address.name);
            return Err(format!(
                "the backend {backend:?} is not read. Save that state with `tofu state pull`, and give --remote-state {name}=FILE"
            ));
        }
    };
    let file =
        state::read(&path).map_err(|errors| Vec::from_iter(errors.iter().map(ToString::to_string)).join("; "))?;
    let mut outputs = arguments.get("defaults").entries().cloned().unwrap_or_default();
    for (name, entry) in &file.heading.outputs {
        let value =
            output(entry.get()).ok_or_else(|| format!("{}: the output {name} cannot be read", path.display()))?;
        outputs.insert(name.clone(), value);
    }
    if let Some(entries) = arguments.entries_mut() {
        ["config", "defaults", "workspace"].into_iter().for_each(|key| _ = entries.entry(key.to_owned()).or_default());
        entries.insert("outputs".to_owned(), Value::Object(outputs));
    }
    Ok(arguments)
}

fn local_path(arguments: &Value) -> PathBuf {
    let setting = |key, default| Path::new(arguments.get("config").get(key).as_str().unwrap_or(default));
    match arguments.get("workspace").as_str() {
        None | Some("default") => setting("path", "terraform.tfstate").to_owned(),
        Some(workspace) => setting("workspace_dir", "terraform.tfstate.d").join(workspace).join("terraform.tfstate"),
    }
}

fn output(entry: &str) -> Option<Value> {
    let StateOutput { value, ty, sensitive } = serde_json::from_str(entry).ok()?;
    let ty = Type::parse(ty.get().as_bytes()).ok()?;
    let value = from_wire(json::decode(value.get().as_bytes(), &ty).ok()?, &ty);
    Some(if sensitive { value.secret() } else { value })
}
