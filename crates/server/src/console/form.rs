//! What a person typed, and the controls that show it to them again.

use std::str::FromStr;
use std::sync::Arc;

use assent_store::Error;
use assent_store::Staff;
use axum::body::Body;
use maud::{Markup, html};
use url::form_urlencoded;

use crate::problem::Result;
use crate::{App, body};

/// A posted form or a query.
#[derive(Clone, Default)]
pub struct Form(Arc<[(String, String)]>);

impl Form {
    /// A browser sends every line break as CRLF, whatever was typed.
    pub fn parse(bytes: &[u8]) -> Self {
        Self(form_urlencoded::parse(bytes).map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }

    pub async fn read(app: &App, sender: Option<&Staff>, body: Body, limit: usize) -> Result<Self> {
        let sender = sender.map(|person| person.tenant.id).unwrap_or_default();
        Ok(Self::parse(&body::read(app, sender, body, limit).await?.0))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Exactly as it was typed.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// Trimmed, and `None` if it was left blank.
    pub fn filled(&self, name: &str) -> Option<String> {
        Some(self.text(name).trim()).filter(|text| !text.is_empty()).map(Into::into)
    }

    pub fn optional<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.filled(name).map(|text| text.parse()).transpose();
        Ok(parsed.map_err(|why| Error::invalid(format!("The field `{name}` cannot be read: {why}.")))?)
    }

    pub fn required<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.ok_or_else(|| Error::invalid(format!("The field `{name}` is required.")))?)
    }

    /// Split at commas.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.text(name).split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    /// As a query, with `name` set to `value` and without blank fields.
    pub fn query_with(&self, name: &str, value: &str) -> String {
        let others = self.0.iter().map(|(key, value)| (&**key, &**value)).filter(|(key, _)| *key != name);
        query(others.chain([(name, value)]))
    }

    pub fn input(&self, name: &str, label: &str, hint: &str) -> Markup {
        let control = html! {
            input id=(name) name=(name) value=(self.text(name)) aria-describedby=[hint_id(name, hint)]
                autocomplete="off" autocapitalize="off" spellcheck="false";
        };
        field(name, label, hint, control)
    }

    pub fn textarea(&self, name: &str, label: &str, hint: &str) -> Markup {
        // A browser drops the first line break of a textarea.
        let control = html! {
            textarea id=(name) name=(name) rows="2" aria-describedby=[hint_id(name, hint)] { "\n" (self.text(name)) }
        };
        field(name, label, hint, control)
    }

    /// Each option is a value and its label.
    pub fn select<'a>(&self, name: &str, label: &str, options: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
        let control = html! {
            select id=(name) name=(name) {
                @for (value, label) in options { option value=(value) selected[value == self.text(name)] { (label) } }
            }
        };
        field(name, label, "", control)
    }

    /// Takes these fields along to the next page.
    pub fn carry(&self, names: &[&str]) -> Markup {
        html! { @for name in names { input type="hidden" name=(name) value=(self.text(name)); } }
    }
}

/// With its `?`, and without blank values.
pub fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let filled = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish())
}

fn field(name: &str, label: &str, hint: &str, control: Markup) -> Markup {
    html! {
        .field {
            label for=(name) { (label) }
            (control)
            @if let Some(id) = hint_id(name, hint) { p.hint id=(id) { (hint) } }
        }
    }
}

fn hint_id(name: &str, hint: &str) -> Option<String> {
    (!hint.is_empty()).then(|| format!("{name}-hint"))
}
