//! One object with its inputs, readers and children: as text, as JSON, and for Graphviz and Mermaid.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::{
    findings::{state, style},
    terminal::{BOLD, DIM, harmless, paint},
};
use crate::{
    graph::{
        health::Health,
        overview::{Overview, Relation},
    },
    manifest::ObjectRef,
    status::{Awaited, Tally},
};

const SECTIONS: [(Relation, &str); 4] = [
    (Relation::Instance, "instance"),
    (Relation::Inputs, "inputs"),
    (Relation::Children, "children"),
    (Relation::Readers, "readers"),
];

pub struct Tree<'a> {
    overview: &'a Overview,
    root: &'a ObjectRef,
    /// Each with its number in a drawing.
    members: BTreeMap<&'a ObjectRef, usize>,
}

/// From an input to its reader, or from an instance to its child.
struct Edge {
    from: usize,
    to: usize,
    is_child: bool,
}

/// The start of an item's own line, and of the lines below it.
fn branch(prefix: &str, is_last: bool) -> (String, String) {
    let (own, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
    (format!("{prefix}{own}"), format!("{prefix}{below}"))
}

fn colour(health: Health) -> &'static str {
    match health {
        Health::Failing | Health::Missing => "#f8d7da",
        Health::Healthy => "#d4edda",
        Health::Unknown | Health::Paused => "#e9ecef",
        Health::AwaitingApproval | Health::Waiting | Health::Drifted | Health::Progressing => "#fff3cd",
    }
}

impl<'a> Tree<'a> {
    pub fn new(overview: &'a Overview, root: &'a ObjectRef) -> Self {
        Self { overview, root, members: overview.around(root).into_iter().zip(0..).collect() }
    }

    /// Its name, its address if it has one, and its state.
    fn label(&self, id: &ObjectRef) -> (String, Option<&str>, String) {
        let is_near = ["", self.root.namespace.as_str()].contains(&id.namespace.as_str());
        // Every provider has a kind of this name.
        let provider = id.provider_name().filter(|_| id.is_config()).map(|name| format!(".{name}"));
        let name = format!("{}{}/{}", id.kind, provider.unwrap_or_default(), id.name);
        let name = if is_near { name } else { format!("{name} (namespace {})", id.namespace) };
        (name, self.overview.nodes().get(id).and_then(|node| node.address.as_deref()), state(self.overview, id))
    }

    fn line(&self, id: &ObjectRef) -> String {
        let (name, address, state) = self.label(id);
        let address = address.map(|address| paint(DIM, &format!(" ({address})"))).unwrap_or_default();
        format!("{}{address}: {}", paint(BOLD, &name), paint(style(self.overview.health(id)), &state))
    }

    /// What the root's status says of its children, if not all of them are in sight.
    fn unseen_children(&self) -> Option<Tally> {
        let tally = self.overview.nodes().get(self.root)?.object.as_ref()?.status().resources?;
        (self.overview.related(self.root, Relation::Children).len() < tally.total).then_some(tally)
    }

    pub fn text(&self) -> String {
        let mut lines = vec![self.line(self.root)];
        let note = |relation| {
            let Tally { total, ready } = self.unseen_children().filter(|_| relation == Relation::Children)?;
            Some(format!(": {ready} of {total} ready, not all of which can be shown"))
        };
        let has_any =
            |(it, _): &(Relation, &str)| note(*it).is_some() || !self.overview.related(self.root, *it).is_empty();
        let sections = Vec::from_iter(SECTIONS.into_iter().filter(has_any));
        for (at, &(relation, heading)) in sections.iter().enumerate() {
            let (own, below) = branch("", at + 1 == sections.len());
            lines.push(format!("{own}{heading}{}", note(relation).unwrap_or_default()));
            self.descend(relation, &below, &mut lines);
        }
        lines.join("\n") + "\n"
    }

    /// An object that is reached again is not opened again, which also ends a cycle.
    fn descend(&self, relation: Relation, prefix: &str, lines: &mut Vec<String>) {
        let below = |id: &ObjectRef, prefix: &str| {
            let related = self.overview.related(id, relation).into_iter().rev().enumerate();
            Vec::from_iter(related.map(|(at, id)| (id, branch(prefix, at == 0))))
        };
        let (mut opened, mut pending) = (BTreeSet::from([self.root]), below(self.root, prefix));
        while let Some((id, (own, prefix))) = pending.pop() {
            let (further, is_new) = (below(id, &prefix), opened.insert(id));
            let repeat = if is_new || further.is_empty() { String::new() } else { paint(DIM, "  (see above)") };
            lines.push(format!("{own}{}{repeat}", self.line(id)));
            if is_new {
                pending.extend(further);
            }
        }
    }

    fn edges(&self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (id, &to) in &self.members {
            for relation in [Relation::Inputs, Relation::Instance] {
                let origins = self.overview.related(id, relation).into_iter().filter_map(|id| self.members.get(id));
                edges.extend(origins.map(|&from| Edge { from, to, is_child: relation == Relation::Instance }));
            }
        }
        edges
    }

    pub fn json(&self) -> Json {
        let node = |id: &&ObjectRef| {
            let (mut item, node) = (json!(Awaited::from(*id)), self.overview.nodes().get(*id));
            item["health"] = json!(self.overview.health(id));
            item["reason"] = json!(node.map(|node| &node.reason).filter(|reason| !reason.is_empty()));
            item["address"] = json!(node.and_then(|node| node.address.as_ref()));
            item
        };
        let edge =
            |it: &Edge| json!({"from": it.from, "to": it.to, "type": if it.is_child { "Child" } else { "Reader" }});
        json!({
            "root": self.members.get(self.root),
            "nodes": Json::from_iter(self.members.keys().map(node)),
            "edges": Json::from_iter(self.edges().iter().map(edge)),
        })
    }

    fn drawn_label(&self, id: &ObjectRef, escape: fn(char) -> String, line_break: &str) -> String {
        let (name, address, state) = self.label(id);
        let parts = [Some(name.as_str()), address, Some(state.as_str())].into_iter().flatten();
        Vec::from_iter(parts.map(|part| String::from_iter(harmless(part).replace('\n', " ").chars().map(escape))))
            .join(line_break)
    }

    pub fn dot(&self) -> String {
        let escape = |c: char| if matches!(c, '"' | '\\') { format!("\\{c}") } else { c.to_string() };
        let mut text = "digraph tfbridge {\n  rankdir=LR;\n  node [shape=box, style=\"rounded,filled\"];\n".to_owned();
        for (id, at) in &self.members {
            let (label, fill) = (self.drawn_label(id, escape, "\\n"), colour(self.overview.health(id)));
            let border = if *id == self.root { ", penwidth=3" } else { "" };
            text += &format!("  n{at} [label=\"{label}\", fillcolor=\"{fill}\"{border}];\n");
        }
        for Edge { from, to, is_child } in self.edges() {
            text += &format!("  n{from} -> n{to}{};\n", if is_child { " [style=dashed]" } else { "" });
        }
        text + "}\n"
    }

    pub fn mermaid(&self) -> String {
        let escape = |c: char| if "\"#&<>`".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
        let mut text = "flowchart LR\n".to_owned();
        for (id, at) in &self.members {
            let (label, fill) = (self.drawn_label(id, escape, "<br>"), colour(self.overview.health(id)));
            let border = if *id == self.root { ",stroke-width:3px" } else { "" };
            text += &format!("  n{at}[\"{label}\"]\n  style n{at} fill:{fill},color:#000{border}\n");
        }
        for Edge { from, to, is_child } in self.edges() {
            text += &format!("  n{from} {} n{to}\n", if is_child { "-.->" } else { "-->" });
        }
        text
    }
}
