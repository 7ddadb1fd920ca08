//! Whose each task is. The server sees one client, the gateway, so it cannot keep people's tasks apart.

use std::collections::{HashMap, VecDeque};

use assent_protocol::Json;
use parking_lot::Mutex;

use super::ask::Link;
use super::message::Message;
use super::raw;
use super::request::Request;

/// Past this many entries, a person's oldest task is forgotten, and then nobody can read it.
const MOST_FOR_EACH: usize = 20_000;

/// The tasks of people who have signed in. Without signing in, all clients are one.
#[derive(Default)]
pub struct Tasks(Mutex<Owners>);

#[derive(Default)]
struct Owners {
    /// The subjects.
    by_task: HashMap<Key, String>,
    /// Oldest first.
    by_user: HashMap<String, VecDeque<Key>>,
}

/// Some servers number tasks anew in each session. Others let a task be read from a later one.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    InSession { session: Option<String>, task: String },
    Latest { task: String },
}

impl Tasks {
    /// Whether the request may go to the server. One about a task has to come from that task's owner.
    pub fn admit(&self, link: &Link, request: &Request) -> bool {
        let is_about_one = request.method().starts_with("tasks/") && !request.message.is("tasks/list");
        link.user.is_none() || !is_about_one || request.text("taskId").is_some_and(|task| self.is_own(link, task))
    }

    /// Notes the task that a response hands out, and takes other people's tasks out of a list. `method` is that of its
    /// request, if that is known.
    pub fn see_response(&self, link: &Link, method: Option<&str>, response: &mut Message) {
        let Some(user) = &link.user else { return };
        let Some(result) = raw::get(&response.text, &["result"]).and_then(raw::fields) else { return };
        let handle = result.get("task").and_then(|task| raw::get(task, &["taskId"])).or(result.get("taskId").copied());
        let handle = handle.filter(|_| method.is_none_or(|method| !method.starts_with("tasks/")));
        if let Some(Json::String(task)) = handle.and_then(|handle| raw::value(handle, &[])) {
            self.0.lock().add(user.sub(), link, task);
        }
        let listed = result.get("tasks").filter(|_| method.is_none_or(|method| method == "tasks/list"));
        if let Some(mut listed) = listed.and_then(|listed| raw::items(listed)) {
            listed.retain(|task| self.names_own(link, raw::value(task, &["taskId"])));
            let own = format!("[{}]", listed.join(","));
            response.set(&["result", "tasks"], &own);
        }
    }

    /// Whether a server's notification may go to this client.
    pub fn may_see(&self, link: &Link, message: &Message) -> bool {
        let is_about_one = message.method.as_deref().is_some_and(|method| method.starts_with("notifications/tasks"));
        link.user.is_none() || !is_about_one || self.names_own(link, message.get(&["params", "taskId"]))
    }

    fn names_own(&self, link: &Link, task: Option<Json>) -> bool {
        task.as_ref().and_then(Json::as_str).is_some_and(|task| self.is_own(link, task))
    }

    fn is_own(&self, link: &Link, task: &str) -> bool {
        let owners = self.0.lock();
        let owner = Key::both(link, task.into()).iter().find_map(|key| owners.by_task.get(key));
        owner.map(String::as_str) == link.user.as_ref().map(|user| user.sub())
    }
}

impl Owners {
    fn add(&mut self, user: &str, link: &Link, task: String) {
        let own = self.by_user.entry(user.into()).or_default();
        for key in Key::both(link, task) {
            self.by_task.insert(key.clone(), user.into());
            own.push_back(key);
        }
        for oldest in own.drain(..own.len().saturating_sub(MOST_FOR_EACH)) {
            if self.by_task.get(&oldest).is_some_and(|owner| owner == user) {
                self.by_task.remove(&oldest);
            }
        }
    }
}

impl Key {
    /// The more exact one first.
    fn both(link: &Link, task: String) -> [Self; 2] {
        [Self::InSession { session: link.session.clone(), task: task.clone() }, Self::Latest { task }]
    }
}
