//! Provider schemas as one tree, in which attributes, nested attributes and blocks are all fields.

mod diagnostic;
#[cfg(test)]
pub mod fixtures;
pub mod names;
mod paths;
mod view;

use serde::{Deserialize, Serialize};

use crate::value::{Type, Value};
pub use diagnostic::Diagnostic;

/// The schema of a resource type, a data source, a provider's settings or a resource identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "SchemaParts")]
pub struct Schema {
    /// The version that stored state is tagged with.
    pub version: i64,
    pub block: Block,
    #[serde(skip)]
    pub ty: Type,
}

#[derive(Deserialize)]
struct SchemaParts {
    version: i64,
    block: Block,
}

impl From<SchemaParts> for Schema {
    fn from(parts: SchemaParts) -> Self {
        Self::new(parts.version, parts.block)
    }
}

impl Schema {
    pub fn new(version: i64, block: Block) -> Self {
        Self { version, ty: block.ty(), block }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceSchema {
    pub type_name: String,
    pub state: Schema,
    /// Its `required` fields are those required for import.
    pub identity: Option<Schema>,
}

/// The types that a provider's function takes and returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub parameters: Vec<Type>,
    /// Of any further arguments.
    pub variadic: Option<Type>,
    pub returns: Type,
    /// For each parameter, and then for the variadic one.
    pub nullable: Vec<bool>,
}

impl Signature {
    /// Of each argument in turn. With a variadic parameter it has no end.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().chain(self.variadic.iter().cycle())
    }

    /// Providers count on their caller to check this. `argument` counts from zero.
    pub fn takes_null(&self, argument: usize) -> bool {
        self.nullable.get(argument.min(self.parameters.len())) == Some(&true)
    }
}

/// The fields of an object, sorted by the provider's name for them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    fields: Vec<Field>,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Field {
    /// The provider's name: `disk_size_gb`.
    pub name: String,
    /// The manifest's name: `diskSizeGb`. [`Block::new`] fills it in.
    pub key: String,
    pub shape: Shape,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Role,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub computed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sensitive: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub write_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// Bounds on a repeated block. Zero means no bound.
    #[serde(skip_serializing_if = "is_default")]
    pub min_items: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub max_items: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// One value to the plan rules, whatever its type holds.
    #[default]
    Attribute,
    /// An attribute whose own fields have flags (protocol 6).
    NestedAttribute,
    Block,
    /// A single block that is never null.
    Group,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    String,
    Number,
    Bool,
    Dynamic,
    Object(Block),
    List(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<Shape>),
    Tuple(Vec<Shape>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    Single,
    Group,
    List,
    Set,
    Map,
}

impl Block {
    pub fn new(mut fields: Vec<Field>) -> Self {
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let keys = names::field_keys(&fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>());
        fields.iter_mut().zip(keys).for_each(|(field, key)| field.key = key);
        Self { fields, ..Self::default() }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn by_name(&self, name: &str) -> Option<&Field> {
        self.fields.binary_search_by(|field| field.name.as_str().cmp(name)).ok().map(|index| &self.fields[index])
    }

    pub fn by_key(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }

    pub fn ty(&self) -> Type {
        Type::Object(self.fields.iter().map(|field| (field.name.clone(), field.ty())).collect())
    }

    /// A wire object with one value for each field.
    pub fn object(&self, mut value_of: impl FnMut(&Field) -> Value) -> Value {
        Value::Object(self.fields.iter().map(|field| (field.name.clone(), value_of(field))).collect())
    }

    /// The object in which nothing is set.
    pub fn empty(&self) -> Value {
        self.object(Field::absent)
    }
}

impl Field {
    /// An attribute with no flags set.
    pub fn attribute(name: &str, ty: &Type) -> Self {
        Self { name: name.to_owned(), shape: ty.into(), ..Self::default() }
    }

    /// A nested attribute with no flags set.
    pub fn nested_attribute(name: &str, nesting: Nesting, inside: Block) -> Self {
        Self {
            name: name.to_owned(),
            shape: Shape::nesting(nesting, inside),
            role: Role::NestedAttribute,
            ..Self::default()
        }
    }

    pub fn block(name: &str, nesting: Nesting, mut inside: Block, min_items: usize, max_items: usize) -> Self {
        Self {
            name: name.to_owned(),
            role: if nesting == Nesting::Group { Role::Group } else { Role::Block },
            description: std::mem::take(&mut inside.description),
            deprecated: inside.deprecated,
            required: min_items > 0,
            optional: min_items == 0,
            min_items,
            max_items,
            shape: Shape::nesting(nesting, inside),
            ..Self::default()
        }
    }

    fn ty(&self) -> Type {
        match self.shape.ty() {
            ty @ (Type::List(_) | Type::Map(_)) if self.is_block() && ty.has_dynamic() => {
                Type::SentAsDynamic(Box::new(ty))
            }
            ty => ty,
        }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.role, Role::Block | Role::Group)
    }

    pub fn is_computed_only(&self) -> bool {
        self.computed && !self.optional && !self.required
    }

    /// The fields inside a block or a nested attribute.
    pub fn nested(&self) -> Option<&Block> {
        match (self.role, &self.shape) {
            (Role::Attribute, _) => None,
            (_, Shape::List(item) | Shape::Set(item) | Shape::Map(item)) => item.as_object(),
            (_, shape) => shape.as_object(),
        }
    }

    /// Whether the provider holds a list or set of at most one block, which a manifest writes as an object.
    pub fn is_wrapped(&self) -> bool {
        self.is_block() && self.max_items == 1 && matches!(self.shape, Shape::List(_) | Shape::Set(_))
    }

    /// The fields of a block or nested attribute that a manifest writes as one object.
    pub fn single(&self) -> Option<&Block> {
        if self.written_shape().as_object().is_some() { self.nested() } else { None }
    }

    /// The shape that a manifest gives this field.
    pub fn written_shape(&self) -> &Shape {
        match &self.shape {
            Shape::List(item) | Shape::Set(item) if self.is_wrapped() => item,
            shape => shape,
        }
    }

    /// What a provider expects for this field when it is not set.
    pub fn absent(&self) -> Value {
        match (self.role, &self.shape) {
            (Role::Group, Shape::Object(inside)) => inside.empty(),
            (Role::Block, Shape::List(_)) => Value::List(Vec::new()),
            (Role::Block, Shape::Set(_)) => Value::Set(Vec::new()),
            (Role::Block, Shape::Map(_)) => Value::Map(Default::default()),
            _ => Value::Null,
        }
    }

    /// Rebuilds this field's wire value with `change` applied to each nested object in it.
    pub fn map_objects(&self, value: Value, mut change: impl FnMut(&Block, Value) -> Value) -> Value {
        let Some(inside) = self.nested() else { return value };
        let mut change = |object: Value| if object.entries().is_some() { change(inside, object) } else { object };
        if self.shape.as_object().is_some() { change(value) } else { value.map_children(change) }
    }
}

impl Block {
    /// Rebuilds a wire object with `change` applied to every field, at every depth, innermost first.
    pub fn map_fields(&self, mut object: Value, change: &impl Fn(&Field, Value) -> Value) -> Value {
        if let Some(entries) = object.entries_mut() {
            for field in &self.fields {
                if let Some(value) = entries.get_mut(&field.name) {
                    *value = change(
                        field,
                        field.map_objects(std::mem::take(value), |inside, object| inside.map_fields(object, change)),
                    );
                }
            }
        }
        object
    }

    /// Turns null blocks into the empty collections that providers expect.
    pub fn fill_absent(&self, object: Value) -> Value {
        self.map_fields(object, &|field, value| {
            if value.is_null() && field.is_block() { field.absent() } else { value }
        })
    }

    /// State in the form of a configuration.
    pub fn without_computed_only(&self, object: Value) -> Value {
        self.map_fields(object, &|field, value| if field.is_computed_only() { Value::Null } else { value })
    }

    pub fn without_write_only(&self, object: Value) -> Value {
        self.map_fields(object, &|field, value| if field.write_only { Value::Null } else { value })
    }
}

impl Shape {
    fn nesting(nesting: Nesting, inside: Block) -> Self {
        let object = Self::Object(inside);
        match nesting {
            Nesting::Single | Nesting::Group => object,
            Nesting::List => Self::List(Box::new(object)),
            Nesting::Set => Self::Set(Box::new(object)),
            Nesting::Map => Self::Map(Box::new(object)),
        }
    }

    pub fn as_object(&self) -> Option<&Block> {
        match self {
            Self::Object(block) => Some(block),
            _ => None,
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::String => Type::String,
            Self::Number => Type::Number,
            Self::Bool => Type::Bool,
            Self::Dynamic => Type::Dynamic,
            Self::Object(block) => block.ty(),
            Self::List(item) => Type::List(Box::new(item.ty())),
            Self::Set(item) => Type::Set(Box::new(item.ty())),
            Self::Map(item) => Type::Map(Box::new(item.ty())),
            Self::Tuple(items) => Type::Tuple(items.iter().map(Self::ty).collect()),
        }
    }
}

impl From<&Type> for Shape {
    fn from(ty: &Type) -> Self {
        let boxed = |item: &Type| Box::new(Self::from(item));
        match ty {
            Type::String => Self::String,
            Type::Number => Self::Number,
            Type::Bool => Self::Bool,
            Type::Dynamic | Type::SentAsDynamic(_) => Self::Dynamic,
            Type::List(item) => Self::List(boxed(item)),
            Type::Set(item) => Self::Set(boxed(item)),
            Type::Map(item) => Self::Map(boxed(item)),
            Type::Tuple(items) => Self::Tuple(items.iter().map(Self::from).collect()),
            Type::Object(attributes) => {
                let fields = attributes.iter().map(|(name, ty)| Field { optional: true, ..Field::attribute(name, ty) });
                Self::Object(Block::new(fields.collect()))
            }
        }
    }
}
