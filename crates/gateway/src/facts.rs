//! Finding out what a rule needs to know, without taking the model's word for it.

use assent_protocol::{Json, Object};
use futures_util::future::try_join_all;
use rust_decimal::Decimal;

use crate::config::{Fact, Lookup, Scope, follow};
use crate::recent::Recent;

/// A longer list leaves its fact absent, as one call must not set off any number of lookups.
const MOST_ITEMS: usize = 100;

#[derive(Default)]
pub struct Facts {
    cache: Recent<Json>,
}

#[derive(Default)]
pub struct Gathered<'a> {
    pub facts: Object,
    /// What to tell the model about the lookups that found nothing.
    pub reasons: Vec<&'a str>,
}

impl Facts {
    /// `ask` calls one of the upstream's tools, and gives `None` if the tool itself failed. The cache keeps one
    /// `asker`'s answers from another.
    pub async fn gather<'a, E, F: Future<Output = Result<Option<Json>, E>>>(
        &self,
        wanted: &[&'a (String, Fact)],
        scope: Scope<'_>,
        asker: &str,
        ask: impl Fn(&'a str, Json) -> F,
    ) -> Result<Gathered<'a>, E> {
        let mut gathered = Gathered::default();
        for (name, fact) in wanted.iter().copied() {
            let scope = Scope { facts: Some(&gathered.facts), ..scope };
            let found = match fact {
                Fact::Value(template) => template.fill(scope),
                Fact::Lookup(lookup) => match questions(lookup, scope) {
                    Some(questions) => {
                        let answers =
                            questions.into_iter().map(|arguments| self.answer(lookup, arguments, asker, &ask));
                        let answers: Option<Vec<_>> = try_join_all(answers).await?.into_iter().collect();
                        let found = answers.and_then(|answers| combine(lookup, answers));
                        gathered.reasons.extend(lookup.reason.as_deref().filter(|_| found.is_none()));
                        found
                    }
                    None => None,
                },
            };
            match found {
                Some(value) => gathered.facts.insert(name.clone(), value),
                None => gathered.facts.remove(name),
            };
        }
        Ok(gathered)
    }

    async fn answer<'a, E, F: Future<Output = Result<Option<Json>, E>>>(
        &self,
        lookup: &'a Lookup,
        arguments: Json,
        asker: &str,
        ask: &impl Fn(&'a str, Json) -> F,
    ) -> Result<Option<Json>, E> {
        let key = format!("{:?}", (asker, &lookup.tool, &lookup.pick, lookup.cache, arguments.canonical()));
        if let Some(known) = self.cache.get(&key) {
            return Ok(Some(known));
        }
        let answer = ask(&lookup.tool, arguments).await?;
        let picked = answer.as_ref().and_then(|answer| follow(answer, &lookup.pick)).cloned();
        if let (Some(picked), Some(lifetime)) = (&picked, lookup.cache) {
            self.cache.keep(&key, picked.clone(), lifetime);
        }
        Ok(picked)
    }
}

/// The arguments of each call to make. `None` if a value that they need is absent.
fn questions(lookup: &Lookup, scope: Scope) -> Option<Vec<Json>> {
    match lookup.each.as_ref().map(|each| each.fill(scope)) {
        None => Some(vec![lookup.args.fill(scope)?]),
        Some(Some(Json::Array(items))) if items.len() <= MOST_ITEMS => {
            items.iter().map(|item| lookup.args.fill(Scope { item: Some(item), ..scope })).collect()
        }
        Some(_) => None,
    }
}

fn combine(lookup: &Lookup, mut answers: Vec<Json>) -> Option<Json> {
    let add = |total: Decimal, answer: &Json| match answer {
        Json::Number(number) => total.checked_add(number.to_decimal()?),
        _ => None,
    };
    match (&lookup.each, lookup.sum) {
        (None, _) => answers.pop(),
        (Some(_), false) => Some(Json::Array(answers)),
        (Some(_), true) => Some(Json::Number(answers.iter().try_fold(Decimal::ZERO, add)?.into())),
    }
}
