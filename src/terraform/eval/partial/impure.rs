//! The functions of time, chance and marks, which no manifest has.

use sha2::{Digest, Sha256};

use super::{Evaluator, Result, Scope, Source, Term, holes::has_only_holes};
use crate::{
    expression::tree::{self, Node},
    terraform::Purpose,
    value::{Type, Value},
};

const BCRYPT_COST: u64 = 10;

impl Evaluator<'_> {
    pub fn external(&mut self, name: &str, arguments: &[Term], scope: &Scope) -> Result<Term> {
        let internal =
            |name| move |arguments| Node::Call { function: tree::internal(name), arguments, expand_last: false };
        match (name, arguments) {
            ("plantimestamp", _) => Ok(Value::String(self.facts.time.clone()).into()),
            ("timestamp", _) => Ok(self.impure(name, self.facts.time.clone())),
            ("uuid", _) => {
                let id = uuid::Builder::from_random_bytes(self.draw(scope)).into_uuid();
                Ok(self.impure(name, id.to_string()))
            }
            ("bcrypt", [text, rest @ ..]) => {
                let salt = hex::encode(self.draw(scope));
                let cost = rest.first().cloned().unwrap_or_else(|| Value::Number(BCRYPT_COST.into()).into());
                let terms = [text.clone(), cost, self.impure(name, salt)];
                self.reduce(&terms, internal("bcrypt"))
            }
            ("nonsensitive", [term]) if !term.is_unknown() && has_only_holes(term) => Ok(match &**term {
                Value::Secret(inner) => Value::clone(inner).into(),
                _ => term.clone(),
            }),
            ("nonsensitive", _) => self.reduce(arguments, internal("nonsensitive")),
            ("ephemeralasnull", [term]) => Ok(self.without_ephemeral(Value::clone(term)).into()),
            _ => self.file_function(name, arguments, scope),
        }
    }

    fn impure(&mut self, name: &str, text: String) -> Term {
        match self.facts.purpose {
            Purpose::Convert => {
                let effect = if self.facts.is_for_module {
                    "for as long as an instance lives"
                } else {
                    "now: the manifests have its result"
                };
                self.warnings.insert(format!("{name}() is evaluated once, {effect}"));
                Value::String(text).into()
            }
            _ if self.facts.is_applying => Value::String(text).into(),
            _ => self.held_back(Source::Impure(Value::String(text)), Type::String).into(),
        }
    }

    /// Random bytes that differ for each call and each instance, and are the same in the run's next expansion.
    fn draw(&mut self, scope: &Scope) -> [u8; 16] {
        self.outermost_read = 0;
        let count = self.draws.entry(scope.owner.to_string()).or_default();
        *count += 1;
        let digest =
            Sha256::new().chain_update(self.facts.seed).chain_update(format!("{} {count}", scope.owner)).finalize();
        std::array::from_fn(|at| digest[at])
    }

    fn without_ephemeral(&self, value: Value) -> Value {
        match value.is_unknown() {
            true if self.is_ephemeral(&self.node(&value)) => Value::Null,
            true => value,
            false => value.map_children(|child| self.without_ephemeral(child)),
        }
    }
}
