# A shared todo list behind an AuthZEN enforcer. Each person is registered as an agent, with roles and an email.
roles:
  viewer: {}
  editor: {inherits: [viewer]}
  admin: {inherits: [editor]}
  evil_genius: {inherits: [editor]}

agent_attributes:
  email: string

actions:
  can_update_todo: &owned
    facts: {ownerID: string}
  can_delete_todo: *owned

rules:
  # An application asks about its own operations.
  - {id: read, action: [can_read_user, can_read_todos], roles: viewer, effect: allow}
  - {id: create, action: can_create_todo, roles: editor, effect: allow}
  - id: change-own
    action: [can_update_todo, can_delete_todo]
    roles: editor
    when: facts.ownerID == agent.attributes.email
    effect: allow
  - {id: update-any, action: can_update_todo, roles: evil_genius, effect: allow}
  - {id: delete-any, action: can_delete_todo, roles: admin, effect: allow}

  # An API gateway asks about a method and a route.
  - {id: get, action: GET, roles: viewer, when: 'resource in ["/users/{userId}", "/todos"]', effect: allow}
  - {id: post, action: POST, roles: editor, when: resource == "/todos", effect: allow}
  - {id: change, action: [PUT, DELETE], roles: editor, when: 'resource == "/todos/{todoId}"', effect: allow}
