//! A cloud in memory, with the behaviours that have cost real tools their users' data.

use std::collections::BTreeMap;

use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The cloud names it. It cannot be deleted while it has subnets.
    Network,
    /// The cloud names it.
    Subnet,
    /// The user names it, and a second create fails. Its schemas are deleted with it.
    Database,
    /// The user names it within its database.
    Schema,
    /// The user names it, and a second create lands on the first.
    Queue,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Network, Self::Subnet, Self::Database, Self::Schema, Self::Queue];

    pub fn type_name(self) -> String {
        format!("sim_{self:?}").to_lowercase()
    }

    pub fn is_named(self) -> bool {
        !matches!(self, Self::Network | Self::Subnet)
    }

    pub fn parent(self) -> Option<Self> {
        match self {
            Self::Subnet => Some(Self::Network),
            Self::Schema => Some(Self::Database),
            _ => None,
        }
    }
}

/// An empty text stands for null.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub name: String,
    pub zone: String,
    /// The ID of the object that it lies in.
    pub parent: String,
    /// The ID of any other object.
    pub link: String,
    pub size: String,
    /// No read returns it.
    pub password: String,
    /// Says for which of the user's resources it was last written.
    pub label: String,
}

impl Fields {
    pub const IMMUTABLE: [&str; 3] = ["name", "zone", "parent"];
    pub const NAMES: [&str; 7] = ["name", "zone", "parent", "link", "size", "password", "label"];

    pub fn from_fn(text: impl FnMut(&str) -> String) -> Self {
        let [name, zone, parent, link, size, password, label] = Self::NAMES.map(text);
        Self { name, zone, parent, link, size, password, label }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { name, zone, parent, link, size, password, label } = self;
        Self::NAMES.into_iter().zip([name, zone, parent, link, size, password, label].map(String::as_str))
    }
}

#[derive(Clone)]
pub struct Object {
    pub kind: Kind,
    pub fields: Fields,
    /// Tells it from earlier objects with the same ID.
    pub birth: u64,
    /// Reads do not find it until then.
    pub visible_at: Instant,
}

#[derive(Default)]
pub struct Cloud {
    pub objects: BTreeMap<String, Object>,
    births: u64,
}

pub type Refusal = &'static str;

impl Cloud {
    /// `None` if the cloud chooses it.
    pub fn id_of(kind: Kind, fields: &Fields) -> Option<String> {
        let scope = if fields.parent.is_empty() { kind.type_name() } else { fields.parent.clone() };
        kind.is_named().then(|| format!("{scope}/{}", fields.name))
    }

    pub fn children<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a String> {
        self.objects.iter().filter(move |(_, object)| object.fields.parent == id).map(|(id, _)| id)
    }

    /// Returns the ID.
    pub fn create(&mut self, kind: Kind, fields: Fields, visible_at: Instant) -> Result<String, Refusal> {
        if kind.parent().is_some() && !self.objects.contains_key(&fields.parent) {
            return Err("its parent does not exist");
        }
        self.births += 1;
        let id = Self::id_of(kind, &fields).unwrap_or_else(|| format!("{}-{}", kind.type_name(), self.births));
        match self.objects.get_mut(&id) {
            Some(object) if kind == Kind::Queue => object.fields = fields,
            Some(_) => return Err("the name is taken"),
            None => drop(self.objects.insert(id.clone(), Object { kind, fields, birth: self.births, visible_at })),
        }
        Ok(id)
    }

    pub fn read(&self, id: &str) -> Option<&Object> {
        self.objects.get(id).filter(|object| object.visible_at <= Instant::now())
    }

    /// Like a provider, it sends the password only if that differs from the `prior` one.
    pub fn update(&mut self, id: &str, prior: &Fields, mut fields: Fields) -> Result<(), Refusal> {
        let object = self.objects.get_mut(id).ok_or("there is no such object")?;
        if fields.password == prior.password {
            fields.password.clone_from(&object.fields.password);
        }
        object.fields = fields;
        Ok(())
    }

    pub fn refuses_deletion(&self, id: &str) -> Option<Refusal> {
        let is_blocked = self.objects.get(id)?.kind == Kind::Network && self.children(id).next().is_some();
        is_blocked.then_some("the network still has subnets")
    }

    pub fn delete(&mut self, id: &str) -> Result<(), Refusal> {
        self.refuses_deletion(id).map_or(Ok(()), Err)?;
        self.objects.retain(|other, object| other != id && object.fields.parent != id);
        Ok(())
    }
}
