use assent_protocol::{Json, Object, fold};
use rust_decimal::Decimal;

use crate::fields::exact;

const MASKED: &str = "***";

/// One change to a call's arguments.
#[derive(Debug)]
pub struct Rewrite {
    /// The objects that lead to the field.
    pub parents: Vec<String>,
    pub field: String,
    pub change: Change,
}

#[derive(Debug)]
pub enum Change {
    Remove,
    Cap(Decimal),
    Mask,
    Default(Json),
    Set(Json),
}

impl Rewrite {
    /// Fails where a glob has brought the rule to an action whose argument has another form.
    pub fn apply(&self, mut arguments: &mut Object) -> Result<(), String> {
        let creates = matches!(self.change, Change::Default(_) | Change::Set(_));
        for parent in &self.parents {
            spelt_once(arguments, parent)?;
            if creates && arguments.get(parent).is_none_or(|value| *value == Json::Null) {
                arguments.insert(parent.clone(), Json::Object(Object::new()));
            }
            arguments = match arguments.get_mut(parent) {
                Some(Json::Object(inner)) => inner,
                None | Some(Json::Null) => return Ok(()),
                Some(_) => return Err(format!("`{parent}` is not an object")),
            };
        }
        spelt_once(arguments, &self.field)?;
        let current = arguments.get(&self.field).filter(|value| **value != Json::Null);
        let new = match (&self.change, current) {
            (Change::Remove, _) => {
                arguments.remove(&self.field);
                return Ok(());
            }
            (Change::Cap(max), Some(value))
                if exact(value, false).map_err(|why| format!("`{}` {why}", self.field))? > *max =>
            {
                Json::Number((*max).into())
            }
            (Change::Mask, Some(_)) => MASKED.into(),
            (Change::Set(value), _) | (Change::Default(value), None) => value.clone(),
            _ => return Ok(()),
        };
        arguments.insert(self.field.clone(), new);
        Ok(())
    }
}

/// A tool that ignores letter case would read the other spelling, which the rewrite leaves as it is.
fn spelt_once(arguments: &Object, name: &str) -> Result<(), String> {
    let folded = fold(name);
    match arguments.keys().any(|other| other != name && fold(other) == folded) {
        true => Err(format!("an argument differs from `{name}` only by letter case")),
        false => Ok(()),
    }
}

pub fn mask() -> Json {
    MASKED.into()
}
