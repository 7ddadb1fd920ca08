use std::sync::Arc;

use assent_document::{Keys, Node};
use assent_protocol::quoted;
use url::Url;

use super::{Loader, keys};
use crate::cel::{Member, Text, Type};
use crate::issuer::Issuer;

impl<'a> Loader<'a> {
    pub(super) fn issuers(&mut self, top: &Keys<'a>) {
        for (name, _, node) in top.entries("issuers") {
            let keys = node.keys(self.report, "an issuer", keys::ISSUER);
            for (key, _) in ["sub", "issuer"].iter().filter_map(|own| keys.get("claims")?.entry(own)) {
                self.report.error(key.span.clone(), "every user has `sub` and `issuer`", "remove it");
            }
            let audiences = keys.require("audience").map(|node| node.names(self.report)).unwrap_or_default();
            let issuer = Issuer {
                name: name.into(),
                url: keys.require("url").and_then(|url| self.issuer_url(url)).unwrap_or_default(),
                audience: audiences.into_iter().map(|(audience, _)| audience.into()).collect(),
                roles: keys.text("roles").map(str::to_owned),
                claims: self.shape(keys.get("claims"), false),
            };
            self.policy.issuers.push(issuer);
        }

        let each: Vec<_> = self.policy.issuers.iter().map(|one| (quoted(&one.name), one.claims.members())).collect();
        let mut members = Type::members_of_any(&each.iter().map(|(name, all)| (name.clone(), all)).collect::<Vec<_>>());
        let names = Text::Enum(Arc::new(self.policy.issuers.iter().map(|issuer| issuer.name.clone()).collect()));
        members.insert("sub".into(), Member::required(Type::STRING));
        members.insert("issuer".into(), Member::required(Type::Text(names)));
        self.user_type = Type::Object(members.into());
    }

    fn issuer_url(&self, node: &Node) -> Option<String> {
        let text = node.text(self.report)?;
        let is_plain = |url: Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && [url.password(), url.query(), url.fragment()] == [None; 3]
        };
        let (message, suggestion) = match text {
            _ if !Url::parse(text).is_ok_and(is_plain) || text.contains("/.well-known/") => {
                ("this is not an issuer's URL", "write the `iss` of its tokens, such as https://login.example.com")
            }
            _ if self.effort.spend(self.policy.issuers.len())
                && self.policy.issuers.iter().any(|other| other.url == text) =>
            {
                ("two issuers have this URL", "name it once, with a list of audiences")
            }
            _ => return Some(text.into()),
        };
        self.report.fail(node.span.clone(), message, suggestion)
    }
}
