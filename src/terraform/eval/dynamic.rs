//! `dynamic` blocks.

use super::{
    fields::{Blocks, Fields, Nested, block_schema, label_count},
    partial::{Evaluator, Result, Scope, gathered, names_in, pairs},
};
use crate::{
    expression::tree::{For, Node},
    schema::Field,
    terraform::config::syntax::{Block, Body, Item},
    value::Value,
};

pub struct Dynamic<'b> {
    block: &'b Block,
    field: &'b Field,
    for_each: &'b Item,
    iterator: String,
    content: Body,
}

impl<'b> Dynamic<'b> {
    pub fn read(block: &'b Block, field: &'b Field) -> Result<Self> {
        let body = &block.body;
        body.allow_only(&["for_each", "iterator", "labels", "content"], "a dynamic block")?;
        let (Some(for_each), Some(content)) = (body.get("for_each"), body.only_block("content")?) else {
            return Err(block.location.error("a dynamic block takes for_each and one content block").into());
        };
        let iterator = match body.get("iterator") {
            Some(item) => names_in(&item.reference()?).ok_or_else(|| item.error("expected a name"))?.join("."),
            None => field.name.clone(),
        };
        Ok(Self { block, field, for_each, iterator, content: content.body })
    }

    pub fn expand(&self, it: &mut Evaluator, fields: &Fields, scope: &Scope) -> Result<Blocks> {
        let collection = it.argument(self.for_each, scope)?;
        // A converted manifest goes on following the collection, and needs no fact for that.
        let is_live = it.facts.purpose == crate::terraform::Purpose::Convert && label_count(self.field) == 0;
        let stays_open = is_live && !collection.is_known() && pairs(&collection).is_none();
        let elements = if stays_open { None } else { it.elements(&collection, self.for_each)? };
        let Some((_, elements)) = elements else { return self.left_open(it, fields, &collection, scope) };
        let nested =
            elements.into_iter().map(|(key, value)| self.nested(it, scope.iterating(&self.iterator, key, value)));
        gathered(nested).map(Blocks::Known)
    }

    fn nested(&self, it: &mut Evaluator, scope: Scope) -> Result<Nested> {
        let (location, wanted) = (self.block.location.clone(), label_count(self.field));
        let labels =
            self.block.body.get("labels").map(|item| it.forced_argument(item, &scope)).transpose()?.unwrap_or_default();
        let label =
            if labels.has_secret() { None } else { labels.items().and_then(<[_]>::first).and_then(Value::to_text) };
        if usize::from(label.is_some()) != wanted {
            return Err(location.field_error(&self.field.name, format!("this block takes {wanted} labels")).into());
        }
        Ok(Nested { location, label, body: self.content.clone(), scope })
    }

    fn left_open(&self, it: &mut Evaluator, fields: &Fields, collection: &Value, scope: &Scope) -> Result<Blocks> {
        let (location, (head, key, value)) = (self.block.location.clone(), it.open_loop(&self.iterator, collection));
        let (schema, scope) = (block_schema(self.field, &location)?, scope.iterating(&self.iterator, key, value));
        let value = fields.whole(it, &self.content, schema, &scope)?;
        Ok(Blocks::Open(Node::For(Box::new(For { head, key: None, value, filter: None, grouped: false })), location))
    }
}
