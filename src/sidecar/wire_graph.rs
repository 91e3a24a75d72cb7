//! What requests and outcomes say about other objects, as protobuf, both ways.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    pb,
    wire::{Malformed, parse, record, text},
};
use crate::{
    engine::ClaimHolder,
    graph::{AffectedReader, Effect, Forecast, Impact, Successor},
    manifest::ObjectRef,
    value::Value,
};

pub fn named(reference: Option<pb::ObjectRef>) -> ObjectRef {
    reference.unwrap_or_default().into()
}

impl From<&ClaimHolder> for pb::ClaimHolder {
    fn from(ClaimHolder { claim, owner, is_leaving, record }: &ClaimHolder) -> Self {
        let record = record.clone().unwrap_or_default().into();
        Self { claim: claim.clone(), owner: Some(owner.into()), is_leaving: *is_leaving, record }
    }
}

impl From<pb::ClaimHolder> for ClaimHolder {
    fn from(holder: pb::ClaimHolder) -> Self {
        Self {
            claim: holder.claim,
            owner: named(holder.owner),
            is_leaving: holder.is_leaving,
            record: record(holder.record),
        }
    }
}

impl From<&Successor> for pb::Successor {
    fn from(successor: &Successor) -> Self {
        let Successor { object, fields, imports, has_conflict, has_own_way } = successor.clone();
        let open_fields = fields.iter().filter(|(_, text)| text.is_none()).map(|(path, _)| path.clone()).collect();
        let fields = fields.into_iter().filter_map(|(path, text)| Some((path, text?))).collect();
        Self { object: Some((&object).into()), fields, open_fields, imports, has_conflict, has_own_way }
    }
}

impl From<pb::Successor> for Successor {
    fn from(pb::Successor { object, fields, open_fields, imports, has_conflict, has_own_way }: pb::Successor) -> Self {
        let known = fields.into_iter().map(|(path, text)| (path, Some(text)));
        let fields = known.chain(open_fields.into_iter().map(|path| (path, None))).collect();
        Self { object: named(object), fields, imports, has_conflict, has_own_way }
    }
}

impl From<&AffectedReader> for pb::AffectedReader {
    fn from(&AffectedReader { ref object, impact, is_protected, is_automatic, is_guest }: &AffectedReader) -> Self {
        let impact = match impact {
            Impact::AtRisk => pb::Impact::AtRisk,
            Impact::Replaced => pb::Impact::Replaced,
            Impact::Leaving => pb::Impact::Leaving,
        };
        Self { object: Some(object.into()), impact: impact.into(), is_protected, is_automatic, is_guest }
    }
}

impl From<pb::AffectedReader> for AffectedReader {
    fn from(affected: pb::AffectedReader) -> Self {
        let impact = match affected.impact() {
            pb::Impact::AtRisk => Impact::AtRisk,
            pb::Impact::Replaced => Impact::Replaced,
            pb::Impact::Leaving => Impact::Leaving,
        };
        let pb::AffectedReader { object, is_protected, is_automatic, is_guest, .. } = affected;
        Self { object: named(object), impact, is_protected, is_automatic, is_guest }
    }
}

/// A view with its unknowns and secret marks, neither of which plain JSON can hold.
#[derive(Serialize, Deserialize)]
enum Tagged {
    Unknown,
    Secret(Box<Tagged>),
    List(Vec<Tagged>),
    Set(Vec<Tagged>),
    Object(BTreeMap<String, Tagged>),
    Plain(Json),
}

impl From<&Value> for Tagged {
    fn from(value: &Value) -> Self {
        match value {
            Value::Unknown => Self::Unknown,
            Value::Secret(inner) => Self::Secret(Box::new((&**inner).into())),
            Value::Dynamic(typed) => (&typed.1).into(),
            _ if value.is_known() && !value.has_secret() => Self::Plain(value.reveal()),
            Value::Set(items) => Self::Set(items.iter().map(Into::into).collect()),
            Value::List(items) => Self::List(items.iter().map(Into::into).collect()),
            _ => {
                Self::Object(value.entries().into_iter().flatten().map(|(key, it)| (key.clone(), it.into())).collect())
            }
        }
    }
}

impl From<Tagged> for Value {
    fn from(tagged: Tagged) -> Self {
        match tagged {
            Tagged::Unknown => Self::Unknown,
            Tagged::Secret(inner) => Self::from(*inner).secret(),
            Tagged::List(items) => Self::List(items.into_iter().map(Into::into).collect()),
            Tagged::Set(items) => Self::set(items.into_iter().map(Into::into).collect()),
            Tagged::Object(entries) => Self::Object(entries.into_iter().map(|(key, it)| (key, it.into())).collect()),
            Tagged::Plain(json) => Self::from(&json),
        }
    }
}

/// The view, and the name and values of the Secret.
type Values = (Tagged, Option<(String, Tagged)>);

impl From<&Forecast> for pb::Forecast {
    fn from(forecast: &Forecast) -> Self {
        let (effect, destroys, is_automatic) = match forecast.effect {
            Effect::Unknown => (pb::Effect::Unknown, false, false),
            Effect::Unchanged => (pb::Effect::Unchanged, false, false),
            Effect::Updated => (pb::Effect::Updated, false, false),
            Effect::Replaced { destroys, is_automatic } => (pb::Effect::Replaced, destroys, is_automatic),
        };
        let secret = forecast.secret.as_ref().map(|(name, values)| (name.clone(), (&**values).into()));
        let values: Values = ((&*forecast.view).into(), secret);
        Self {
            effect: effect.into(),
            destroys,
            is_automatic,
            values: text(&values).into(),
            destroyed: forecast.destroyed.clone(),
        }
    }
}

impl TryFrom<pb::Forecast> for Forecast {
    type Error = Malformed;

    fn try_from(forecast: pb::Forecast) -> Result<Self, Malformed> {
        let effect = match forecast.effect() {
            pb::Effect::Unknown => Effect::Unknown,
            pb::Effect::Unchanged => Effect::Unchanged,
            pb::Effect::Updated => Effect::Updated,
            pb::Effect::Replaced => {
                Effect::Replaced { destroys: forecast.destroys, is_automatic: forecast.is_automatic }
            }
        };
        if effect == Effect::Unchanged {
            return Ok(Self::of_old_object(&forecast.destroyed));
        }
        let (view, secret): Values = parse("forecast.values", &String::from_utf8_lossy(&forecast.values))?;
        let secret = secret.map(|(name, values)| (name, Arc::new(values.into())));
        Ok(Self { effect, view: Arc::new(view.into()), secret, destroyed: forecast.destroyed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forecast_keeps_its_unknowns_and_its_secret_marks() {
        let ports = Value::set(vec!["22".into(), Value::Unknown]);
        let view = Value::Object([("key".into(), Value::Unknown.secret()), ("ports".into(), ports)].into());
        let values = Value::Object([("password".into(), Value::from("hunter2").secret())].into());
        let effect = Effect::Replaced { destroys: true, is_automatic: false };
        let sent = Forecast {
            effect,
            view: Arc::new(view),
            secret: Some(("login".into(), Arc::new(values))),
            destroyed: vec!["a".into()],
        };
        let got = Forecast::try_from(pb::Forecast::from(&sent)).unwrap();
        assert!(got == sent && got.view.is_identical(&sent.view) && got.secret.unwrap().1.has_secret());
    }
}
