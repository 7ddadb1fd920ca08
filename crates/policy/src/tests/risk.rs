use assent_protocol::{Verb, Verdict};

use super::*;

fn judged(policy: &str, action: &str, context: &str) -> String {
    let Decision { impact, verdict, rule, .. } =
        decision(&prepare_as(&load(&format!("fallback: risk\n{policy}")), &setting(r#"{"id": "a"}"#), action, context));
    let rule = rule.unwrap_or_default();
    format!(
        "{} {} {} {} {} by {}: {verdict} {rule}",
        impact.verb, impact.reversibility, impact.blast_radius, impact.externality, impact.count, impact.source
    )
}

#[test]
fn a_tool_that_nobody_described_gets_a_sensible_verdict() {
    let (one, staging) = (r#"{"parameters": {"id": "c_88"}}"#, "systems: {crm: {environment: staging}}");
    let thirty = format!(r#"{{"parameters": {{"ids": "{}"}}}}"#, ["c"; 30].join(", "));
    for (policy, action, context, expected) in [
        ("", "crm.get_contact", one, "read reversible single internal 1 by name: allow risk/read_only_internal"),
        (
            "",
            "crm.sync_contacts",
            "{}",
            "execute irreversible systemic outbound 1 by floor: deny risk/irreversible_systemic_prod",
        ),
        (
            staging,
            "crm.sync_contacts",
            "{}",
            "execute irreversible systemic outbound 1 by floor: allow risk/default_allow",
        ),
        ("", "crm.delete_contact", one, "delete irreversible single internal 1 by name: allow risk/default_allow"),
        (
            "",
            "crm.delete_contacts",
            &thirty,
            "delete irreversible broad internal 30 by name: escalate risk/irreversible_broad_prod",
        ),
        (
            "protected: [C_8*]",
            "crm.update_contact",
            one,
            "update recoverable single internal 1 by name: escalate risk/protected_asset",
        ),
        ("", "iam.addRole", one, "create recoverable single internal 1 by name: escalate risk/authority_change"),
        (
            "actions: {crm.sync: {risk: {verb: update}}}",
            "crm.sync",
            one,
            "update recoverable single internal 1 by mapping: allow risk/default_allow",
        ),
    ] {
        assert_eq!(judged(policy, action, context), expected);
    }
}

#[test]
fn the_arguments_say_how_far_a_call_reaches() {
    for (params, radius) in [
        (r#"{"owner": "o", "repoName": "r", "issue_number": 3}"#, "single"),
        (r#"{"contactIds": [1, "2,3"]}"#, "scoped"),
        (r#"{"body": {"contacts": [{"id": 1}, {"id": 2}]}}"#, "scoped"),
        (r#"{"account_id": 1, "ids": []}"#, "broad"),
        (r#"{"id": "*"}"#, "broad"),
        (r#"{"id": 1, "filter": {"a": 1}}"#, "broad"),
        ("{}", "broad"),
    ] {
        let context = format!(r#"{{"parameters": {params}}}"#);
        assert!(judged("", "crm.delete_contacts", &context).contains(radius), "{params}");
        let mapped = "actions: {x: {risk: {verb: delete, blast_radius: broad}}}";
        assert!(judged(mapped, "x", &context).contains("broad internal"), "{params}");
    }
}

#[test]
fn untrusted_annotations_only_add_risk() {
    let trusted = "systems: {crm: {trust_annotations: true}}";
    for (policy, action, hints, expected) in [
        ("", "crm.frob", r#""readOnlyHint": true, "openWorldHint": false"#, "execute irreversible systemic outbound"),
        (trusted, "crm.frob", r#""readOnlyHint": true"#, "read reversible broad internal 1 by annotation"),
        (trusted, "crm.frob", r#""destructiveHint": false"#, "update recoverable"),
        (trusted, "crm.frob", "", "execute irreversible systemic outbound 1 by floor"),
        ("", "crm.get_x", r#""readOnlyHint": false"#, "execute"),
        ("", "crm.get_x", r#""openWorldHint": true"#, "read reversible broad outbound"),
        ("", "crm.update_x", r#""destructiveHint": true"#, "update irreversible"),
    ] {
        let found = judged(policy, action, &format!(r#"{{"annotations": {{{hints}}}}}"#));
        assert!(found.starts_with(expected), "{action} {hints}: {found}");
    }
}

fn verb(action: &str) -> Verb {
    decision(&prepare(&load(""), action, "{}")).impact.verb
}

#[test]
fn a_read_word_is_believed_only_where_it_is_the_verb() {
    for name in "get_contact getContact contacts.get jira-get-issue get_refund x.order_get pods_list list_and_count read_message".split(' ') {
        assert_eq!(verb(name), Verb::Read, "{name}");
    }
    let writes = "get_or_create_user promote_read_replica search.reindex x.search_reindex run_query read_query sql.exec \
                  mark_as_read flag_as_read find_and_replace search_replace list_clear mailing_list_subscribe delete.list \
                  check_out_book get_or_init sanitize_list reset_status set_view unpublish_view fetch_then_frob";
    for name in writes.split_whitespace() {
        assert_ne!(verb(name), Verb::Read, "{name}");
    }
    assert_eq!(
        ["issue_create", "get_or_create_user", "send_email", "db.drop_table"].map(verb),
        [Verb::Create, Verb::Create, Verb::Send, Verb::Delete]
    );
    assert_eq!(
        decision(&prepare(&load("fallback: risk"), "mail.send", r#"{"to": "a@b.c", "cc": []}"#)).verdict,
        Verdict::Allow
    );
}

#[test]
#[ignore = "needs ASSENT_TEST_DATA"]
fn names_alone_find_most_reads_and_hardly_any_writes() {
    let tools =
        std::fs::read_to_string(format!("{}/mcp-tools/tools.jsonl", std::env::var("ASSENT_TEST_DATA").unwrap()))
            .unwrap();
    let tools: Vec<serde_json::Value> = tools.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let share = |label: &str, wanted: &dyn Fn(&serde_json::Value) -> bool| {
        let names: Vec<_> =
            tools.iter().filter(|tool| wanted(tool)).map(|tool| tool["name"].as_str().unwrap()).collect();
        let reads = names.iter().filter(|name| verb(&format!("server.{name}")) == Verb::Read).count();
        println!("{label}: {reads} of {} taken for reads", names.len());
        reads as f64 / names.len() as f64
    };
    assert!(share("read-only", &|tool| tool["readOnlyHint"] == true) >= 0.8);
    assert!(share("others", &|tool| tool["readOnlyHint"] != true) <= 0.02);
    assert!(share("destructive", &|tool| tool["readOnlyHint"] != true && tool["destructiveHint"] == true) == 0.0);
}
