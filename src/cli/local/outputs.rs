//! The outputs of Terraform files, after an apply.

use serde_json::{Value as Json, json};

use crate::{
    runner::{Run, View},
    source::SourceError,
    terraform::Output,
    ui::terminal::{BOLD, DIM, harmless, paint},
};

/// `None` stands for a secret value.
#[derive(Default)]
pub struct Outputs(Vec<(String, Option<Json>)>);

impl Outputs {
    /// Also returns why others have no value, unless that is a resource which says so itself.
    pub async fn read(run: &Run, outputs: &[Output]) -> (Self, Vec<SourceError>) {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for Output { is_sensitive, formula, .. } in outputs.iter().filter(|output| !output.is_provisional) {
            let (object, name) = (&formula.object, &formula.object.id.name);
            match run.evaluate(formula, View::Applied).await {
                Err(_) if run.is_held_up(formula, View::Applied) => {}
                Ok(fields) if *is_sensitive || fields.has_secret() => values.push((name.clone(), None)),
                Ok(fields) if fields.get("value").is_null() => {}
                Ok(fields) => values.push((name.clone(), Some(fields.get("value").reveal()))),
                Err(problems) => errors.extend(problems.into_iter().map(|problem| {
                    object.origin.location(&problem.field).error(format!("output {name}: {}", problem.message))
                })),
            }
        }
        (Self(values), errors)
    }

    pub fn text(&self) -> String {
        let lines = self.0.iter().map(|(name, value)| {
            let shown = value.as_ref().map_or_else(|| paint(DIM, "(sensitive)"), |json| harmless(&format!("{json:#}")));
            format!("{} = {shown}\n", harmless(name))
        });
        if self.0.is_empty() {
            String::new()
        } else {
            format!("\n{}\n{}", paint(BOLD, "Outputs:"), lines.collect::<String>())
        }
    }

    pub fn json(&self) -> Json {
        let entry = |value: &Option<Json>| match value {
            Some(value) => json!({"sensitive": false, "value": value}),
            None => json!({"sensitive": true}),
        };
        self.0.iter().map(|(name, value)| (name, entry(value))).collect()
    }
}
