use std::collections::{BTreeSet, HashMap};

pub const DEFAULT: &str = "default";

/// A role, by its place in the policy.
pub type RoleId = usize;

/// The roles that an agent holds, inherited ones included.
pub type Held = BTreeSet<RoleId>;

#[derive(Debug, Default)]
pub struct Roles {
    ids: HashMap<String, RoleId>,
    roles: Vec<Role>,
}

#[derive(Debug)]
struct Role {
    name: String,
    inherits: Vec<RoleId>,
}

impl Roles {
    pub fn define(&mut self, name: &str) -> RoleId {
        *self.ids.entry(name.to_owned()).or_insert_with(|| {
            self.roles.push(Role { name: name.to_owned(), inherits: Vec::new() });
            self.roles.len() - 1
        })
    }

    pub fn inherit(&mut self, role: RoleId, parents: Vec<RoleId>) {
        if let Some(role) = self.roles.get_mut(role) {
            role.inherits = parents;
        }
    }

    pub fn id(&self, name: &str) -> Option<RoleId> {
        self.ids.get(name).copied()
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().map(|role| role.name.as_str())
    }

    pub fn names<'a>(&'a self, ids: impl IntoIterator<Item = &'a RoleId>) -> impl Iterator<Item = &'a str> {
        ids.into_iter().filter_map(|id| self.roles.get(*id)).map(|role| role.name.as_str())
    }

    /// Roles that the policy does not define grant nothing.
    pub fn held_by<'a>(&self, given: impl IntoIterator<Item = &'a str>) -> Held {
        let mut waiting: Vec<_> = given.into_iter().chain([DEFAULT]).filter_map(|name| self.id(name)).collect();
        let mut held = Held::new();
        while let Some(role) = waiting.pop() {
            if held.insert(role) {
                waiting.extend(self.parents(role));
            }
        }
        held
    }

    /// One of each cycle's paths, from a role back to itself.
    pub fn cycles(&self) -> Vec<Vec<RoleId>> {
        let (mut cycles, mut seen, mut done) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for start in 0..self.roles.len() {
            let mut path = Vec::from_iter(seen.insert(start).then(|| (start, self.parents(start).iter())));
            while let Some((role, parents)) = path.last_mut() {
                match parents.next() {
                    None => {
                        done.insert(*role);
                        path.pop();
                    }
                    Some(parent) if seen.insert(*parent) => path.push((*parent, self.parents(*parent).iter())),
                    Some(parent) if done.insert(*parent) && cycles.len() < 100 => {
                        let cycle = path.iter().map(|(role, _)| *role).skip_while(|role| role != parent);
                        cycles.push(cycle.chain([*parent]).collect());
                    }
                    Some(_) => {}
                }
            }
        }
        cycles
    }

    fn parents(&self, role: RoleId) -> &[RoleId] {
        self.roles.get(role).map_or(&[], |role| &role.inherits)
    }
}

/// An absent list restricts nothing.
pub fn admits(roles: Option<&[RoleId]>, held: &Held) -> bool {
    roles.is_none_or(|roles| roles.iter().any(|role| held.contains(role)))
}
