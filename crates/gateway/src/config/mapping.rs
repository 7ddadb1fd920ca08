use std::collections::{BTreeMap, HashSet};

use assent_protocol::{Call, Json, Object, fold, quoted};

use super::Fact;
use crate::{Clearance, Refusal};

/// How a tool's arguments become a call, and a verdict's parameters become arguments again.
#[derive(Default)]
pub struct Mapping<'a> {
    pub action: String,
    /// The argument that is bound as the resource.
    pub resource: Option<&'a str>,
    pub rename: BTreeMap<&'a str, &'a str>,
    /// Whether a PATCH may hold nulls.
    pub(crate) clears: bool,
    pub(crate) facts: Vec<&'a (String, Fact)>,
}

impl Mapping<'_> {
    pub(crate) fn call(&self, arguments: &Object) -> Result<Call, Refusal> {
        self.check_case(arguments)?;
        let mut call = Call { action: self.action.clone(), ..Call::default() };
        for (name, value) in arguments {
            if self.resource == Some(name) && *value != Json::Null {
                let unfit = || Refusal::invalid(format!("{} must be a string or an integer.", quoted(name)));
                call.resource = Some(Call::resource_of(value.clone()).ok_or_else(unfit)?);
                continue;
            }
            let parameter = self.rename.get(name.as_str()).copied().unwrap_or(name);
            // An argument that bears another's new name would be judged in its place.
            if !self.rename.contains_key(name.as_str()) && self.rename.values().any(|taken| taken == name)
                || call.parameters.insert(parameter.into(), value.clone()).is_some()
            {
                return Err(Refusal::invalid(format!("The argument {} collides with another.", quoted(name))));
            }
        }
        Ok(call)
    }

    /// The arguments to run the tool with, if they are not those that were `sent`.
    pub(crate) fn rewritten(
        &self,
        sent: &Object,
        call: &Call,
        clearance: &Clearance,
    ) -> Result<Option<Object>, Refusal> {
        if *clearance.arguments() == call.parameters {
            return Ok(None);
        }
        let name_of = |parameter: &String| {
            self.rename.iter().find(|(_, to)| *to == parameter).map_or(parameter.clone(), |(from, _)| (*from).into())
        };
        let mut arguments: Object =
            clearance.arguments().iter().map(|(key, value)| (name_of(key), value.clone())).collect();
        let resource = self.resource.filter(|_| call.resource.is_some()).and_then(|name| Some((name, sent.get(name)?)));
        arguments.extend(resource.map(|(name, value)| (name.to_owned(), value.clone())));
        // What is forwarded has to map to the very call that the verdict is bound to.
        match self.call(&arguments) {
            Ok(again)
                if again.parameters == *clearance.arguments()
                    && (self.resource.is_none() || again.resource == call.resource) =>
            {
                Ok(Some(arguments))
            }
            _ => Err(Refusal::unfit()),
        }
    }

    /// Some servers ignore the case of names, and could read an argument other than the one that was mapped.
    fn check_case(&self, arguments: &Object) -> Result<(), Refusal> {
        if self.resource.is_none() && self.rename.is_empty() && self.facts.is_empty() {
            return Ok(());
        }
        let names = arguments.keys().map(String::as_str).chain(self.resource).chain(self.rename.keys().copied());
        let mut folded = HashSet::new();
        match names.collect::<HashSet<_>>().into_iter().find(|name| !folded.insert(fold(name))) {
            Some(name) => {
                Err(Refusal::invalid(format!("{} differs from another argument only by letter case.", quoted(name))))
            }
            None => Ok(()),
        }
    }
}
