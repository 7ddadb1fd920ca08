//! What servers are called in the policy. Two that shared a name there would share their rules.

use std::collections::HashMap;

use assent_protocol::cut;

use super::clients::ConfigFile;
use super::entries;
use crate::files;
use crate::proxy::fits_a_name;

/// Leaves room for a number, within the longest name.
const LONGEST_STEM: usize = 120;

/// The name in clients' configs that each system stands for. Clients that share a name are taken to share the server.
pub struct Systems(HashMap<String, String>);

impl Systems {
    pub fn among(found: &[ConfigFile]) -> Self {
        let (mut systems, mut unwrapped) = (Self(HashMap::new()), Vec::new());
        for file in found {
            // Its plan reports a file that cannot be read.
            let Ok(root) = files::read(&file.path).and_then(|source| file.syntax.parse(&source)) else { continue };
            for entry in entries(file, &root) {
                match entry.launch().and_then(|launch| launch.system()) {
                    Some(system) => _ = systems.0.entry(system.into()).or_insert(entry.name.into()),
                    None => unwrapped.push(entry.name.to_owned()),
                }
            }
        }
        // A name that fits as it is comes first.
        unwrapped.sort_by_key(|name| stem(name) != *name);
        for name in unwrapped {
            systems.0.insert(systems.of(&name), name);
        }
        systems
    }

    pub fn of(&self, name: &str) -> String {
        let stem = stem(name);
        let mut choices = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        choices.find(|system| self.0.get(system).is_none_or(|owner| owner == name)).unwrap_or_default()
    }
}

fn stem(name: &str) -> String {
    let words = name.split(|c| !fits_a_name(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    Some(cut(words.trim_start_matches('-'), LONGEST_STEM)).filter(|stem| !stem.is_empty()).unwrap_or("server").into()
}
