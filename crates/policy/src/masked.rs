//! A call's values as they may be shown.

use std::collections::HashSet;

use assent_protocol::secrets::{MASK, looks_like_a_secret, mask_text};
use assent_protocol::{Call, Json, Object};
use percent_encoding::percent_decode_str;

use crate::cel::Root;
use crate::prepare::Prepared;

/// Values, and masked copies of those among them that hold a secret.
#[derive(Clone, Copy)]
pub struct Masked<'a> {
    pub values: &'a Object,
    masks: &'a Object,
}

impl Prepared {
    /// The resource, with the credentials in its text masked.
    pub fn resource(&self) -> Option<&str> {
        self.resource_mask.as_deref().or(self.call().resource.as_deref())
    }

    pub fn has_secret_resource(&self) -> bool {
        self.resource_mask.is_some()
    }

    /// `None` if the resource holds no secret. It may repeat a secret argument, as the path `/reset/{token}` does.
    pub(crate) fn masked_resource(&self, is_declared_secret: impl Fn(&str) -> bool) -> Option<String> {
        let resource = self.call().resource.as_deref()?;
        let hidden = self.parameter_masks.iter().filter(|(_, mask)| mask.as_str() == Some(MASK));
        let texts =
            hidden.filter_map(|(name, _)| Some((name, Call::resource_of(self.call().parameters.get(name)?.clone())?)));
        // A caller must not hide `prod` in the resource by sending that word as a password.
        let secrets = texts.filter(|(name, text)| is_declared_secret(name) || looks_like_a_secret(text));
        let secrets: HashSet<_> = secrets.map(|(_, text)| text).collect();
        if secrets.contains(resource) {
            return Some(MASK.into());
        }
        let is_secret =
            |part: &str| !part.is_empty() && secrets.contains(&*percent_decode_str(part).decode_utf8_lossy());
        if secrets.is_empty() || !resource.split('/').any(is_secret) {
            return mask_text(resource);
        }
        let parts: Vec<_> = resource.split('/').map(|part| if is_secret(part) { MASK } else { part }).collect();
        let shown = parts.join("/");
        Some(mask_text(&shown).unwrap_or(shown))
    }

    /// The arguments as they were sent.
    pub fn parameters(&self) -> Masked<'_> {
        Masked { values: &self.inputs.call.parameters, masks: &self.parameter_masks }
    }

    /// The arguments that were judged: as rewritten, if they were.
    pub fn arguments(&self) -> Masked<'_> {
        self.rewritten.as_ref().map_or(self.parameters(), |(masks, values)| Masked { values, masks })
    }

    /// The declared facts.
    pub fn facts(&self) -> Masked<'_> {
        Masked { values: &self.facts.1, masks: &self.facts.0 }
    }

    pub fn attributes(&self) -> Masked<'_> {
        Masked { values: &self.inputs.agent.attributes, masks: &self.attribute_masks }
    }

    /// The user's claims that the policy names.
    pub fn claims(&self) -> Masked<'_> {
        Masked { values: &self.claims.values, masks: &self.claims.masks }
    }

    /// The values under a root that can hold secrets.
    pub(crate) fn masked(&self, root: Root) -> Option<Masked<'_>> {
        match root {
            Root::Params => Some(self.arguments()),
            Root::Facts => Some(self.facts()),
            Root::AgentAttributes => Some(self.attributes()),
            Root::User => Some(self.claims()),
            _ => None,
        }
    }
}

impl<'a> Masked<'a> {
    pub fn is_secret(&self, name: &str) -> bool {
        self.masks.contains_key(name)
    }

    /// Each value, with its secrets masked.
    pub fn iter(self) -> impl Iterator<Item = (&'a String, &'a Json)> {
        self.values.iter().map(move |(name, value)| (name, self.masks.get(name).unwrap_or(value)))
    }

    pub fn to_object(self) -> Object {
        self.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(crate) fn mask_of(&self, name: &str) -> Option<&'a Json> {
        self.masks.get(name)
    }
}
