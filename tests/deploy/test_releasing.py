from harness import ROOT

from .programs import call, need


def test_the_dependencies_have_allowed_licences_and_sources():
    call("cargo-deny", "--locked", "check", "licenses", "bans", "sources", cwd=ROOT)


def test_the_release_workflow_is_valid():
    need("shellcheck")
    call("actionlint", ROOT / ".github/workflows/release.yml", cwd=ROOT)
