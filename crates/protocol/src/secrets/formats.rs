//! Credentials that are known by their form, wherever they stand.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::{Scan, leading};

/// How a kind of credential goes on after the text that it starts with.
#[derive(Clone, Copy)]
enum Form {
    /// At least this many letters, digits, `-` and `_`.
    Key(usize),
    /// The same, with dots between its parts.
    DottedKey(usize),
    /// Exactly this many capitals and digits.
    Capitals(usize),
    /// The rest of a URL's path, which is all that it takes to post there.
    Hook,
    Jwt,
    /// The lines of a private key, up to its closing line.
    Pem,
}

const FORMS: &[(Form, &[&str])] = &[
    (Form::Key(40), &["assent_agent_", "assent_key_"]),
    (Form::Key(20), &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "gldt-"]),
    (Form::Key(20), &["sk-", "gsk_", "xai-", "pplx-", "r8_", "hf_", "AIza", "GOCSPX-", "AGE-SECRET-KEY-"]),
    (Form::Key(16), &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"]),
    (Form::Key(24), &["whsec_", "npm_", "pypi-", "dckr_pat_", "dop_v1_", "shpat_", "lin_api_", "ntn_", "sbp_"]),
    (Form::Key(24), &["sb_secret_", "glsa_", "sntrys_", "ATATT3", "PMAK-", "tskey-"]),
    (Form::DottedKey(24), &["SG.", "ya29.", "hvs."]),
    (Form::Capitals(16), &["AKIA", "ASIA"]),
    (Form::Hook, &["hooks.slack.com/services/", "discord.com/api/webhooks/", "api.telegram.org/bot"]),
    (Form::Jwt, &["eyJ"]),
    (Form::Pem, &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]),
];

struct Starts {
    searcher: AhoCorasick,
    /// In the order of the searcher's patterns.
    forms: Vec<Form>,
}

static STARTS: LazyLock<Option<Starts>> = LazyLock::new(|| {
    let starts = FORMS.iter().flat_map(|(_, starts)| *starts);
    let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(starts).ok()?;
    let forms = FORMS.iter().flat_map(|(form, starts)| starts.iter().map(|_| *form)).collect();
    Some(Starts { searcher, forms })
});

impl Scan<'_> {
    pub(super) fn find_formats(&mut self) {
        let Some(Starts { searcher, forms }) = &*STARTS else { return };
        let mut read = 0;
        for found in searcher.find_iter(self.text) {
            let Some(form) = forms.get(found.pattern().as_usize()) else { continue };
            if found.start() < read || !self.starts_word(found.start()) {
                continue;
            }
            let rest = self.after(found.end());
            let body = leading(rest, |c| form.holds(c)).trim_end_matches('.');
            read = found.end() + body.len();
            match *form {
                Form::Pem => read = self.find_in_pem(found.end()),
                Form::Hook if body.len() >= 20 => self.found.push(found.end()..read),
                form if form.fits(body) => self.found.push(found.start()..read),
                _ => {}
            }
        }
    }
}

impl Form {
    fn holds(self, c: char) -> bool {
        let others = match self {
            Self::Key(_) => "-_",
            Self::DottedKey(_) | Self::Jwt => "-_.",
            Self::Hook => "-_/:",
            Self::Capitals(_) | Self::Pem => "",
        };
        c.is_ascii_alphanumeric() || others.contains(c)
    }

    /// Whether `body`, the text after the form's start, makes a credential of it.
    fn fits(self, body: &str) -> bool {
        match self {
            Self::Key(shortest) | Self::DottedKey(shortest) => body.len() >= shortest && !is_name(body),
            Self::Capitals(length) => body.len() == length && !body.contains(char::is_lowercase),
            Self::Jwt => body.len() >= 24 && body.matches('.').count() >= 2,
            Self::Hook | Self::Pem => false,
        }
    }
}

/// Whether it is made of short words, as the rest of `npm_config_user_agent` or `sk-learn-pipeline-example` is.
fn is_name(body: &str) -> bool {
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_one_case =
            letters.bytes().all(|c| c.is_ascii_lowercase()) || letters.bytes().all(|c| c.is_ascii_uppercase());
        word.len() <= 14 && word.len() - letters.len() <= 4 && is_one_case
    };
    body.split(['-', '_', '.']).all(is_word)
}
