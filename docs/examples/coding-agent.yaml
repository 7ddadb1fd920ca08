# An agent that works on one checkout.
actions:
  "fs.*":
    params:
      path: {type: path, base: /srv/app}
  fs.write:
    params:
      content: string

rules:
  - id: work-in-the-checkout
    action: [fs.read, fs.write]
    when: params.path.under("/srv/app")
    effect: allow
  - id: no-secrets-or-history
    action: "fs.*"
    when: params.path.glob("**/{.env*,.git}") || params.path.glob("**/{.env*,.git}/**")
    effect: deny
    reason: .env files and .git are out of bounds.

  - id: local-git
    action: [git.status, git.diff, git.commit]
    effect: allow
  - id: pushes-need-a-person
    action: git.push
    effect: escalate
    reason: A person looks at the change before it is pushed.
