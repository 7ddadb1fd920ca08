tests:
  - {action: fs.write, params: {path: src/main.rs, content: ""}, expect: allow}
  - {action: fs.read, params: {path: /srv/app/.gitignore}, expect: allow}
  - {action: fs.write, params: {path: ../app-old/main.rs, content: ""}, expect: deny}
  - {action: fs.read, params: {path: src/../.ENV.local}, expect: {verdict: deny, rule: no-secrets-or-history}}
  - {action: fs.write, params: {path: .git/hooks/pre-push, content: ""}, expect: deny}
  - {action: fs.write, params: {path: a, content: "", mode: 777}, expect: {verdict: deny, code: invalid_context}}
  - {action: git.commit, params: {message: Fix the build}, expect: allow}
  - {action: git.push, expect: escalate}
