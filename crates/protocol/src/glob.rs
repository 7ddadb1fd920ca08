/// A name in which `*` stands for any text, dots included. No other character is special.
#[derive(Clone, Copy, Debug)]
pub struct Glob<'a>(pub &'a str);

impl<'a> Glob<'a> {
    pub fn is_plain(self) -> bool {
        !self.0.contains('*')
    }

    /// What every match starts with.
    pub fn start(self) -> &'a str {
        self.0.split_once('*').map_or(self.0, |(start, _)| start)
    }

    /// What every match ends with.
    pub fn end(self) -> &'a str {
        self.0.rsplit_once('*').map_or(self.0, |(_, end)| end)
    }

    pub fn matches(self, name: &str) -> bool {
        let Some((start, rest)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
        between
            .and_then(|between| middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)))
            .is_some()
    }

    /// Whether some name matches both.
    pub fn overlaps(self, other: Self) -> bool {
        if self.is_plain() || other.is_plain() {
            return self.matches(other.0) || other.matches(self.0);
        }
        (self.start().starts_with(other.start()) || other.start().starts_with(self.start()))
            && (self.end().ends_with(other.end()) || other.end().ends_with(self.end()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_text_and_nothing_else_is_special() {
        for (glob, name) in [("*", ""), ("crm.*", "crm.a.b"), ("*_order*", "x.get_order"), ("a*b*b", "abb")] {
            assert!(Glob(glob).matches(name), "{glob} {name}");
        }
        for (glob, name) in [("crm.*", "crmx"), ("a*a", "a"), ("a?", "ab"), ("a*b*b", "ab"), ("a", "A")] {
            assert!(!Glob(glob).matches(name), "{glob} {name}");
        }
    }

    #[test]
    fn globs_overlap_when_a_name_matches_both() {
        assert!(Glob("crm.*").overlaps(Glob("*.delete")));
        assert!(Glob("crm.get").overlaps(Glob("crm.*")));
        assert!(!Glob("crm.*").overlaps(Glob("mail.*")));
    }
}
