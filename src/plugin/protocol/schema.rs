//! Turns encoded schemas into ours. Protocol 5's is first lifted to protocol 6's, which can say more.

use prost::Message;

use super::{
    handshake::Protocol,
    proto::{tfplugin as wire, tfplugin5 as v5, tfplugin6 as v6},
};
use crate::{
    schema::{Block, Field, Nesting, Schema, Signature},
    value::Type,
};

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("{0} has no valid type")]
    Type(String),
    #[error("{0} has an unknown nesting mode")]
    Nesting(String),
}

pub fn schema(protocol: Protocol, encoded: &[u8]) -> Result<Schema, SchemaError> {
    let (version, root) = match protocol {
        Protocol::V5 => v5::Schema::decode(encoded).map(|schema| (schema.version, schema.block.map(lift_block)))?,
        Protocol::V6 => v6::Schema::decode(encoded).map(|schema| (schema.version, schema.block))?,
    };
    Ok(Schema::new(version, block(root.unwrap_or_default())?))
}

pub fn identity(encoded: &[u8]) -> Result<Schema, SchemaError> {
    let schema = wire::IdentitySchema::decode(encoded)?;
    let fields = schema.identity_attributes.into_iter().map(|attribute| {
        Ok(Field {
            required: attribute.required_for_import,
            optional: !attribute.required_for_import,
            description: attribute.description,
            ..typed(&attribute.name, &attribute.r#type)?
        })
    });
    Ok(Schema::new(schema.version, Block::new(fields.collect::<Result<_, SchemaError>>()?)))
}

pub fn signature(encoded: &[u8]) -> Result<Signature, SchemaError> {
    let function = wire::Function::decode(encoded)?;
    let ty = |of: &str, json: &[u8]| Type::parse(json).map_err(|_| SchemaError::Type(of.to_owned()));
    let parameter = |parameter: &wire::function::Input| ty("a parameter", &parameter.r#type);
    Ok(Signature {
        parameters: function.parameters.iter().map(parameter).collect::<Result<_, _>>()?,
        variadic: function.variadic_parameter.as_ref().map(parameter).transpose()?,
        nullable: function
            .parameters
            .iter()
            .chain(&function.variadic_parameter)
            .map(|it| it.allow_null_value)
            .collect(),
        returns: ty("the result", &function.r#return.unwrap_or_default().r#type)?,
    })
}

fn block(wire: v6::Block) -> Result<Block, SchemaError> {
    let fields = wire.attributes.into_iter().map(attribute).chain(wire.block_types.into_iter().map(nested_block));
    let mut block = Block::new(fields.collect::<Result<_, _>>()?);
    block.description = wire.description;
    block.deprecated = wire.deprecated;
    Ok(block)
}

fn nested_block(wire: v6::NestedBlock) -> Result<Field, SchemaError> {
    let nesting = nesting(&wire.type_name, wire.nesting())?;
    let [min_items, max_items] = [wire.min_items, wire.max_items].map(|bound| usize::try_from(bound).unwrap_or(0));
    Ok(Field::block(&wire.type_name, nesting, block(wire.block.unwrap_or_default())?, min_items, max_items))
}

fn attribute(wire: v6::Attribute) -> Result<Field, SchemaError> {
    let shaped = match wire.nested_type {
        None => typed(&wire.name, &wire.r#type)?,
        Some(nested) => {
            let nesting = nesting(&wire.name, nested.nesting())?;
            let inside = nested.attributes.into_iter().map(attribute).collect::<Result<_, _>>()?;
            Field::nested_attribute(&wire.name, nesting, Block::new(inside))
        }
    };
    Ok(Field {
        description: wire.description,
        required: wire.required,
        optional: wire.optional,
        computed: wire.computed,
        sensitive: wire.sensitive,
        write_only: wire.write_only,
        deprecated: wire.deprecated,
        ..shaped
    })
}

fn typed(name: &str, ty: &[u8]) -> Result<Field, SchemaError> {
    Type::parse(ty).map(|ty| Field::attribute(name, &ty)).map_err(|_| SchemaError::Type(name.to_owned()))
}

fn nesting(name: &str, wire: wire::Nesting) -> Result<Nesting, SchemaError> {
    match wire {
        wire::Nesting::Single => Ok(Nesting::Single),
        wire::Nesting::List => Ok(Nesting::List),
        wire::Nesting::Set => Ok(Nesting::Set),
        wire::Nesting::Map => Ok(Nesting::Map),
        wire::Nesting::Group => Ok(Nesting::Group),
        wire::Nesting::Invalid => Err(SchemaError::Nesting(name.to_owned())),
    }
}

fn lift_block(block: v5::Block) -> v6::Block {
    let nested = block.block_types.into_iter().map(|nested| {
        let v5::NestedBlock { type_name, block, nesting, min_items, max_items } = nested;
        v6::NestedBlock { type_name, block: block.map(lift_block), nesting, min_items, max_items }
    });
    v6::Block {
        attributes: block.attributes.into_iter().map(lift_attribute).collect(),
        block_types: nested.collect(),
        description: block.description,
        deprecated: block.deprecated,
    }
}

fn lift_attribute(attribute: v5::Attribute) -> v6::Attribute {
    v6::Attribute {
        name: attribute.name,
        r#type: attribute.r#type,
        nested_type: None,
        description: attribute.description,
        required: attribute.required,
        optional: attribute.optional,
        computed: attribute.computed,
        sensitive: attribute.sensitive,
        deprecated: attribute.deprecated,
        write_only: attribute.write_only,
    }
}
