"""Regular expressions mean what they mean to RE2, and no spelling of a URL's path gets past a rule."""

import json
import random

import pytest
import re2
from assent import Policy, PolicyError

PIECES = [
    *"ab1é ;&|-~^$.*+?()[]{}<>,:_#",
    *["&&", "--", "[^", "[a-z]", "[:alpha:]", "[[:^digit:]]", "{2}", "{1,2}", "{,2}", "{01}", "(?i)", "(?s:", "(?m)"],
    *["(?P<n>", "(?x)", "(?=", r"\Q", r"\E", r"\pL", r"\p{Greek}", r"\P{^Lu}", r"\x41", r"\x{e9}", r"\101", r"\0"],
    *(f"\\{c}" for c in r"dDsSwWbAz<>-]\n1uv_"),
]
LETTERS = "abAB12é١K\u212aλ ;&|-~^<>[]{},:_\n\v\x00"


def matching(pattern, field="string"):
    rule = {"id": "r", "action": "t", "when": f"params.x.matches({json.dumps(pattern)})", "effect": "allow"}
    return Policy({"actions": {"t": {"params": {"x": field}}}, "rules": [rule]})


@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [
        ("[;&&|]", "ls; rm x", True),
        (r"\>\s*/etc", "echo x > /etc/passwd", True),
        (r"\bDROP\b", "éDROP", True),
        (r"^\d+$", "١٢٣", False),
        (r"^\S+$", "a\u00a0b", True),
        ("[a[b]]", "b]", True),
    ],
)
def test_a_condition_has_re2s_meaning(pattern, text, matches):
    assert matching(pattern).evaluate("t", {"x": text}).allowed == matches


def test_a_fields_pattern_has_re2s_meaning_and_covers_the_whole_value():
    digits, quoted = (matching("", {"type": "string", "pattern": pattern}) for pattern in (r"\d+", r"\Qa.b"))
    assert [digits.evaluate("t", {"x": text}).allowed for text in ("123", "١٢٣", "1a")] == [True, False, False]
    assert [quoted.evaluate("t", {"x": text}).allowed for text in ("a.b", "axb", "a.bc")] == [True, False, False]


@pytest.mark.parametrize("pattern", ["(?x) a", r"\u00e9", "a{1001}", r"\p{Alphabetic}", "a**", r"(a)\1", "(?<=a)b"])
def test_a_new_pattern_that_re2_rejects_does_not_load(pattern):
    with pytest.raises(PolicyError, match="bad regular expression"):
        matching(pattern)


@pytest.mark.parametrize("seed", range(3))
def test_random_patterns_match_as_they_do_in_re2(seed):
    chance, compared, quiet = random.Random(seed), 0, re2.Options()
    quiet.log_errors = False
    for _ in range(500):
        pieces = chance.choices(PIECES, k=chance.randint(1, 5))
        pattern = "".join(["[", *pieces, "]"] if chance.random() < 0.3 else pieces)
        try:
            theirs = re2.compile(pattern, quiet)
        except re2.error:
            with pytest.raises(PolicyError):
                matching(pattern)
            continue
        ours, compared = matching(pattern), compared + 1
        for _ in range(20):
            text = "".join(chance.choices(LETTERS + pattern, k=chance.randint(0, 4)))
            assert ours.evaluate("t", {"x": text}).allowed == bool(theirs.search(text)), (pattern, text)
    assert compared > 250


@pytest.mark.parametrize(("text", "code"), [("1", "allowed"), ("1.9", "evaluation_error"), ("1e0", "evaluation_error")])
def test_int_takes_only_a_whole_number(text, code):
    policy = Policy(
        "actions: {t: {params: {x: string}}}\nrules: [{id: r, action: t, when: int(params.x) == 1, effect: allow}]"
    )
    assert policy.evaluate("t", {"x": text}).code == code


@pytest.mark.parametrize(
    "rules",
    [
        "[{id: all, action: t, effect: allow}, "
        '{id: no, action: t, when: params.url.path.startsWith("/admin/"), effect: deny}]',
        """[{id: most, action: t, when: '!params.url.path.startsWith("/admin/")', effect: allow}]""",
    ],
)
def test_no_spelling_of_a_path_gets_past_a_rule(rules):
    policy = Policy(f"actions: {{t: {{params: {{url: url}}}}}}\nrules: {rules}")

    def passes(path):
        return policy.evaluate("t", {"url": f"https://api.test{path}"}).allowed

    assert not any(map(passes, ["/admin/x", "//admin/x", "/%2Fadmin/x", "/admin%2fx", "/admin;a=1/x", "/admin%5Cx"]))
    assert all(map(passes, ["/projects/group%2Fname", "/web/2020/https://docs.test/", "/a;v=1", "/"]))


def test_a_path_is_allowed_only_if_every_server_reads_it_as_allowed():
    rule = '{id: r, action: t, when: params.url.path.startsWith("/public/"), effect: allow}'
    policy = Policy(f"actions: {{t: {{params: {{url: url}}}}}}\nrules: [{rule}]")
    paths = ["/public/a%2Fb", "/public%2Fa", "//public/a"]
    assert [policy.evaluate("t", {"url": f"https://h.test{path}"}).allowed for path in paths] == [True, False, False]


@pytest.mark.parametrize(
    "rules",
    [
        """[{id: a, action: t, effect: allow}, {id: b, action: t, when: '%s', effect: deny}]""",
        """[{id: a, action: t, when: '!%s', effect: allow}]""",
    ],
)
def test_a_rule_may_name_a_path_without_its_escapes(rules):
    condition = 'params.url.path.startsWith("/Gehälter 2027")'
    policy = Policy(f"actions: {{t: {{params: {{url: url}}}}}}\nrules: {rules % condition}")
    paths = ["/Gehälter%202027/a", "/Geh%C3%A4lter%202027", "/Other%20Files"]
    assert [policy.evaluate("t", {"url": f"https://h.test{path}"}).allowed for path in paths] == [False, False, True]


@pytest.mark.parametrize(
    ("condition", "effect", "paths", "codes"),
    [
        ('P.endsWith("/a%20b")', "allow", ["/a%20b", "/;x%2Fy/a%20b"], ["allowed", "invalid_context"]),
        ('P.startsWith("/a%20b")', "deny", ["/a%20b", "//a%20b", "/;x/a%20b"], ["rule_denied"] * 3),
        ('P != "/@a" && !P.contains("%00")', "allow", ["/%40a", "/b"], ["no_matching_rule", "allowed"]),
    ],
)
def test_a_rule_may_name_a_path_with_its_escapes(condition, effect, paths, codes):
    rule = f"{{id: r, action: t, when: '{condition.replace('P', 'params.url.path')}', effect: {effect}}}"
    policy = Policy(f"actions: {{t: {{params: {{url: url}}}}}}\nrules: [{rule}]")
    assert [policy.evaluate("t", {"url": f"https://h.test{path}"}).code for path in paths] == codes


def test_the_spellings_of_a_path_share_one_total(tenant):
    rules = "rules: [{id: t, action: t, effect: allow}]\nmeters: [{id: each, action: t, per: [params.url.path]}]"
    tenant.set_policy(f"actions: {{t: {{params: {{url: url}}}}}}\n{rules}")
    for path in "/a@b", "/a%40b", "/a%20b", "//a%20b":
        tenant.resolve("t", {"url": f"https://h.test{path}"})
    assert tenant.totals("each") == {("/a@b",): 2, ("/a%20b",): 2}
