use std::sync::Arc;

use assent_document::{Keys, Node, Report, parse};
use assent_protocol::admin::Agent;
use assent_protocol::{ApprovalStatus, Call, Diagnostic, Limits, Outcome, User};
use jiff::Timestamp;

use super::{Expectation, Step, Suite, Test};
use crate::fields::parse_timestamp;

const STEP: &[&str] = &[
    "name",
    "steps",
    "agent",
    "user",
    "action",
    "params",
    "resource",
    "facts",
    "session",
    "goal",
    "tokens",
    "annotations",
    "repeat",
    "expect",
    "wait",
    "approval",
    "outcome",
];
/// The keys of a step that are also keys of a call's context.
const CONTEXT: [&str; 6] = ["resource", "facts", "session", "goal", "tokens", "annotations"];
const AGENT: &[&str] = &["id", "roles", "scopes", "verbs", "attributes", "goal", "paused"];

/// Noon on a Monday, so that a test gives the same result whenever it runs.
const DEFAULT_START: Timestamp = Timestamp::constant(1_799_064_000, 0);
const MOST_REPEATS: u64 = 100_000;

impl Suite {
    pub fn load(source: &str) -> Result<Self, Vec<Diagnostic>> {
        let report = Report::new(source);
        let line_starts = source.match_indices('\n').map(|(at, _)| at).collect();
        let suite = parse(&report, &Limits::DEFAULT).map(|root| Reader { report: &report, line_starts }.suite(&root));
        suite.filter(|_| report.error_count() == 0).ok_or_else(|| report.finish())
    }
}

struct Reader<'a> {
    report: &'a Report<'a>,
    line_starts: Vec<usize>,
}

impl Reader<'_> {
    fn suite(&self, root: &Node) -> Suite {
        let keys = root.keys(self.report, "a test file", &["policy", "agent", "now", "tests"]);
        let agent = self.agent(&keys, &Arc::new(Agent { id: "agent".into(), ..Agent::default() }));
        let start = keys.get("now").and_then(|node| {
            let time = parse_timestamp(node.text(self.report)?);
            time.or_else(|| {
                self.report.fail(node.span.clone(), "expected a timestamp", "write it like 2027-01-31T09:00:00Z")
            })
        });
        let tests = keys.require("tests").map_or(&[][..], |tests| tests.one_or_more(self.report));
        Suite {
            policy: keys.text("policy").map(str::to_owned),
            start: start.unwrap_or(DEFAULT_START),
            tests: tests.iter().map(|test| self.test(test, &agent)).collect(),
        }
    }

    fn test(&self, node: &Node, agent: &Arc<Agent>) -> Test {
        let name = node.get("name").and_then(|name| name.text(self.report));
        let steps = match node.get("steps") {
            None => Vec::from_iter(self.step(node, agent)),
            Some(steps) => {
                let agent =
                    self.agent(&node.keys(self.report, "a test with steps", &["name", "agent", "steps"]), agent);
                steps.one_or_more(self.report).iter().filter_map(|step| self.step(step, &agent)).collect()
            }
        };
        if self.report.error_count() == 0 && !steps.iter().any(|(_, step)| matches!(step, Step::Call { .. })) {
            self.report.error(
                node.span.clone(),
                "this test makes no call, so it cannot fail",
                "add an `action` and an `expect`",
            );
        }
        Test { name: name.map_or_else(|| format!("the test at line {}", self.line(node)), str::to_owned), steps }
    }

    fn step(&self, node: &Node, agent: &Arc<Agent>) -> Option<(usize, Step)> {
        let keys = node.keys(self.report, "a test", STEP);
        keys.forbid("steps", "cannot be nested");
        let event = ["wait", "approval", "outcome"].into_iter().find_map(|key| Some((key, keys.get(key)?)));
        if let Some((event, _)) = event {
            STEP.iter()
                .filter(|key| ![event, "name"].contains(key))
                .for_each(|key| keys.forbid(key, "needs a step of its own"));
        }
        let step = match event {
            Some(("wait", time)) => Step::Wait(time.duration(self.report)?),
            Some(("approval", answer)) => {
                let answers = [("approve", ApprovalStatus::Approved), ("reject", ApprovalStatus::Rejected)];
                Step::Settle(answer.choice(self.report, "answer", &answers)?)
            }
            Some((_, outcome)) => {
                let keys = outcome.keys(self.report, "an outcome", &["ok", "tokens"]);
                let tokens = keys.get("tokens").and_then(|tokens| tokens.count(self.report));
                Step::Report(Outcome { ok: keys.require("ok")?.flag(self.report)?, tokens, ..Outcome::OK })
            }
            None => {
                let (call, expect) =
                    (self.call(node, &keys), keys.require("expect").and_then(|expect| self.expectation(expect)));
                let repeat = keys.get("repeat").map_or(Some(1), |node| match node.count(self.report)? {
                    count @ 1..=MOST_REPEATS => Some(count),
                    _ => self.report.fail(
                        node.span.clone(),
                        format!("`repeat` is from 1 to {MOST_REPEATS}"),
                        "choose one of those",
                    ),
                });
                Step::Call { agent: self.agent(&keys, agent), call: call?.into(), repeat: repeat?, expect: expect? }
            }
        };
        Some((self.line(node), step))
    }

    /// Read as the service reads a request, so that a test cannot make a call that an interceptor could not.
    fn call(&self, node: &Node, keys: &Keys) -> Option<Call> {
        let given = |key: &str| keys.get(key).map(Node::json);
        let context = CONTEXT.into_iter().map(|key| (key, given(key))).chain([("parameters", given("params"))]);
        let call = Call::of(keys.require("action")?.text(self.report)?, context);
        let call =
            call.map_err(|error| self.report.error(node.span.clone(), error.to_string(), "correct the call")).ok()?;
        let user = keys.get("user").and_then(|node| {
            let user = User::of(keys.entries("user").map(|(name, _, value)| (name.to_owned(), value.json())).collect());
            user.map_err(|why| self.report.error(node.span.clone(), why, "give the claims of the user's token")).ok()
        });
        Some(Call { user: user.map(Arc::new), ..call })
    }

    fn expectation(&self, node: &Node) -> Option<Expectation> {
        if !node.is_map() {
            return Some(Expectation {
                verdict: node.word(self.report, "verdict")?,
                code: None,
                rule: None,
                params: None,
            });
        }
        let keys = node.keys(self.report, "an expectation", &["verdict", "code", "rule", "params"]);
        let (code, rule) = (keys.word("code"), keys.text("rule").map(str::to_owned));
        let params = keys
            .get("params")
            .map(|_| keys.entries("params").map(|(name, _, value)| (name.to_owned(), value.json())).collect());
        Some(Expectation { verdict: keys.require("verdict")?.word(self.report, "verdict")?, code, rule, params })
    }

    /// The agent under `agent`. What it leaves out is as in the one around it.
    fn agent(&self, keys: &Keys, around: &Arc<Agent>) -> Arc<Agent> {
        let Some(node) = keys.get("agent") else { return around.clone() };
        let (keys, mut agent) = (node.keys(self.report, "an agent", AGENT), Agent::clone(around));
        let texts =
            |nodes: &[Node]| nodes.iter().filter_map(|node| node.text(self.report)).map(str::to_owned).collect();
        agent.id = keys.text("id").map_or(agent.id, str::to_owned);
        agent.roles = keys.get("roles").map_or(agent.roles, |roles| texts(roles.items(self.report)));
        agent.scopes = keys.get("scopes").map(|scopes| texts(scopes.one_or_more(self.report))).or(agent.scopes);
        let verbs = |verbs: &Node| {
            verbs.one_or_more(self.report).iter().filter_map(|verb| verb.word(self.report, "verb")).collect()
        };
        agent.verbs = keys.get("verbs").map(verbs).or(agent.verbs);
        agent.attributes.extend(keys.entries("attributes").map(|(name, _, value)| (name.to_owned(), value.json())));
        agent.goal = keys.text("goal").map(str::to_owned).or(agent.goal);
        agent.paused = keys.flag("paused").unwrap_or(agent.paused);
        agent.into()
    }

    fn line(&self, node: &Node) -> usize {
        self.line_starts.partition_point(|start| *start < node.span.start) + 1
    }
}
