/// Endings that make a name a credential's, once case and separators are dropped.
const ENDINGS: &[&str] = &[
    "password",
    "passwords",
    "passwordconfirm",
    "passwordconfirmation",
    "passwordhash",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "secrets",
    "secretvalue",
    "secretstring",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "cookies",
    "token",
    "apitokens",
    "accesstokens",
    "apikey",
    "apikeys",
    "accesskey",
    "secretkey",
    "privatekey",
    "privatekeypem",
    "subscriptionkey",
    "signingkey",
    "encryptionkey",
    "masterkey",
    "authkey",
    "connectionstring",
    "cvv",
    "cvc",
    "jwt",
];

/// Tokens that mark a place in a list or a repeated request, and open nothing.
const HARMLESS: &[&str] = &[
    "pagetoken",
    "nexttoken",
    "paginationtoken",
    "continuationtoken",
    "cursortoken",
    "synctoken",
    "idempotencytoken",
    "progresstoken",
    "maxtoken",
    "pertoken",
];

/// Whether `name` is plainly a credential's, in any style: `password`, `X-Api-Key`, `accessToken2`.
pub fn names_a_credential(name: &str) -> bool {
    let backwards = name.bytes().rev().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
    let mut tail = [0; 24];
    tail.iter_mut().rev().zip(backwards).for_each(|(slot, letter)| *slot = letter);
    let ends_with = |ending: &&str| tail.ends_with(ending.as_bytes());
    ENDINGS.iter().any(ends_with) && !HARMLESS.iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_in_any_style() {
        for name in ["password", "new_password2", "X-Api-Key", "accessToken", "AWS_SECRET_ACCESS_KEY", "token"] {
            assert!(names_a_credential(name), "{name}");
        }
        for name in ["max_tokens", "next_page_token", "key", "password_length", "secretary", "author", ""] {
            assert!(!names_a_credential(name), "{name}");
        }
    }
}
