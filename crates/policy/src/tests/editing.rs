use assent_protocol::{Json, Object};

use crate::{Edit, EditError, rules_of};

fn rule(id: &str) -> Object {
    let text = format!(
        r#"{{"id": "{id}", "action": ["a.*", "*"], "when": "!has(resource)", "effect": "deny", "reason": "é: \"no\" #1\n"}}"#
    );
    Json::parse(text.as_bytes(), 64).unwrap().as_object().unwrap().clone()
}

fn ids(source: &str) -> Vec<String> {
    super::load(source).rule_ids().map(str::to_owned).collect()
}

#[test]
fn a_rule_is_added_replaced_and_deleted_in_any_layout() {
    let block = "# top\nrules: # list\n  # above\n  - id: a # inside\n    action: t\n    effect: allow\n    reason: >\n      Fine.\n\n  # between\n  -\n    {id: b, action: t, effect: deny} # after\nroles: {x: {}} # end";
    for source in [
        block.to_owned(),
        format!("\u{feff}{}", block.replace('\n', "\r\n")),
        "rules:\n- id: a\n  action: t\n  effect: allow\n  reason: |\n    Fine.\n".into(),
        "rules: [{id: a, action: t, effect: allow}, {id: b, action: t, effect: deny},] # end".into(),
        "{\n  \"rules\": [\n    {\"id\": \"a\", \"action\": \"t\", \"effect\": \"allow\"}\n  ]\n}".into(),
        "rules: [] # end".into(),
        "rules: # list\nroles: {}\n".into(),
        "rules: null\n".into(),
        "roles: {x: {}} # end\n".into(),
        "{\"roles\": {}}".into(),
        "{}".into(),
        "# top".into(),
        String::new(),
    ] {
        let is_json = |text: &str| Json::parse(text.as_bytes(), 64).is_ok();
        let mut text = Edit::Add(rule("new")).apply(&source).unwrap_or_else(|error| panic!("{error:?}: {source}"));
        assert_eq!(ids(&text), [ids(&source), vec!["new".into()]].concat());
        for id in ids(&text) {
            text =
                Edit::Replace(id.clone(), rule(&id)).apply(&text).unwrap_or_else(|error| panic!("{error:?}: {text}"));
            assert!(rules_of(&text).contains(&Json::Object(rule(&id))));
        }
        for id in ids(&text) {
            assert_eq!(is_json(&text), is_json(&source), "{text}");
            text = Edit::Delete(id).apply(&text).unwrap_or_else(|error| panic!("{error:?}: {text}"));
        }
        assert_eq!(ids(&text), [""; 0]);
        for comment in ["# top", "# list", "# above", "# between", "# end"] {
            assert_eq!(text.contains(comment), source.contains(comment), "{comment} in {text}");
        }
    }
}

#[test]
fn an_edit_that_would_change_other_rules_is_refused() {
    let source = "rules:\n- &base {id: a, action: t, effect: allow}\n- {<<: *base, id: b}\n";
    assert_eq!(Edit::Replace("a".into(), rule("a")).apply(source), Err(EditError::Entangled));
    assert_eq!(Edit::Delete("a".into()).apply(source), Err(EditError::Entangled));
    assert_eq!(Edit::Add(rule("b")).apply(source), Err(EditError::IdTaken));
    assert_eq!(Edit::Delete("c".into()).apply(source), Err(EditError::NoSuchRule));
}
