//! The nodes that cannot be converted, grouped by operator and reason.

use tensorcell_sdk::{Node, Result};

/// With this many nodes refused, later versions are not tried.
const MAX_REFUSED: usize = 2000;
const MAX_GROUPS: usize = 30;
const MAX_NAMES_IN_GROUP: usize = 20;
const MAX_NAME_CHARS: usize = 200;

/// How a message names a node of the original model.
#[derive(Clone)]
pub struct Label {
    pub operator: String,
    place: String,
}

impl Label {
    pub fn of(node: Node) -> Self {
        let wiring = node.wiring();
        let (kind, name) = match node.name() {
            name if name.is_empty() => ("output", wiring.outputs.iter().flatten().next().map_or(name, |it| it.name())),
            name => ("node", name),
        };
        let name = String::from_iter(name.chars().take(MAX_NAME_CHARS).map(|it| if it == '\n' { ' ' } else { it }));
        Self { operator: wiring.operator, place: format!("{kind} \"{name}\"") }
    }
}

struct Group {
    operator: String,
    reason: String,
    places: Vec<String>,
    unlisted: usize,
}

#[derive(Default)]
pub struct Refusals {
    groups: Vec<Group>,
    /// Nodes in no group.
    unlisted: usize,
    count: usize,
}

impl Refusals {
    pub fn add(&mut self, Label { operator, place }: Label, reason: String) {
        self.count += 1;
        let has_room = self.groups.len() < MAX_GROUPS;
        match self.groups.iter_mut().find(|group| group.operator == operator && group.reason == reason) {
            // Several nodes may have been added for one.
            Some(group) if group.places.contains(&place) => {}
            Some(group) if group.places.len() < MAX_NAMES_IN_GROUP => group.places.push(place),
            Some(group) => group.unlisted += 1,
            None if has_room => self.groups.push(Group { operator, reason, places: vec![place], unlisted: 0 }),
            None => self.unlisted += 1,
        }
    }

    pub fn is_full(&self) -> bool {
        self.count >= MAX_REFUSED
    }

    /// An error with one line for each group, if there is any.
    pub fn into_result(self) -> Result {
        let mut lines = Vec::new();
        for Group { operator, reason, places, unlisted } in &self.groups {
            let more = if *unlisted > 0 { format!(" and {unlisted} more") } else { String::new() };
            lines.push(format!("{operator} at {}{more}: {reason}", places.join(", ")));
        }
        if self.unlisted > 0 {
            lines.push(format!("and {} more nodes", self.unlisted));
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n").into()) }
    }
}
