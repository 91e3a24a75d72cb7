//! Evaluating string templates.

use super::{Result, budget::STEP_BYTES, convert, marks::Influence, template::Part, walk::Scope};
use crate::value::{Type, Value};

#[derive(Default)]
struct Output {
    text: String,
    influence: Influence,
}

impl Scope<'_> {
    pub fn template(&self, parts: &[Part]) -> Result<Value> {
        let mut output = Output::default();
        self.write(parts, &mut output)?;
        output.influence.on_typed(|| Type::String, || Ok(Value::String(output.text)))
    }

    fn write(&self, parts: &[Part], output: &mut Output) -> Result<()> {
        parts.iter().try_for_each(|part| {
            self.budget.spend(STEP_BYTES)?;
            self.write_part(part, output)?;
            self.budget.check_size(output.text.len())
        })
    }

    fn write_part(&self, part: &Part, output: &mut Output) -> Result<()> {
        match part {
            Part::Text(text) => {
                self.budget.spend(text.len())?;
                output.text.push_str(text);
            }
            Part::Value(node) => {
                let value = self.evaluate(node)?;
                output.influence.note(&value);
                if !value.is_unknown() {
                    output.text += &convert::text(&value).map_err(|error| error.within(node.described("${...}")))?;
                }
            }
            Part::If(condition, then, otherwise) => {
                let (holds, influence) = self.condition(condition)?;
                output.influence |= influence;
                if let Some(holds) = holds {
                    let written = self.write(if holds { then } else { otherwise }, output);
                    written.map_err(|error| error.secret_if(influence.secret))?;
                }
            }
            Part::For(head, body) => {
                let collection = self.evaluate(&head.collection)?;
                output.influence.note(&collection);
                self.for_each(head, &collection, |scope| scope.write(body, output))?;
            }
        }
        Ok(())
    }
}
