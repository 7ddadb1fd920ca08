"""The server that the official conformance suite asks for."""

import contextlib
import threading
import time

from .serving import META, Fault, Server, text

IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
WORDS = {"type": "text", "text": "Some words."}
CONTENT = {
    "test_simple_text": [WORDS],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}],
    "test_embedded_resource": [
        {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "a"}}
    ],
}
CONTENT["test_multiple_content_types"] = [WORDS, IMAGE, *CONTENT["test_embedded_resource"]]


def form(**properties):
    return {"message": "Fill this in.", "requestedSchema": {"type": "object", "properties": properties}}


TITLED = [{"const": "a", "title": "A"}]
FORMS = {
    "test_elicitation": form(username={"type": "string"}, email={"type": "string"}),
    "test_elicitation_sep1034_defaults": form(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": form(
        untitledSingle={"type": "string", "enum": ["a"]},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["a"], "enumNames": ["A"]},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": ["a"]}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
}
ELICIT = {"method": "elicitation/create", "params": form(name={"type": "string"})}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": WORDS}], "maxTokens": 9},
}
ROOTS = {"method": "roots/list", "params": {}}
# What each round asks for.
ROUNDS = {
    f"test_input_required_result_{name}": rounds
    for name, rounds in {
        "elicitation": [{"user_name": ELICIT}],
        "sampling": [{"capital_question": SAMPLE}],
        "list_roots": [{"client_roots": ROOTS}],
        "request_state": [{"confirm": ELICIT}],
        "multiple_inputs": [{"user_name": ELICIT, "greeting": SAMPLE, "client_roots": ROOTS}],
        "multi_round": [{"step1": ELICIT}, {"step2": ELICIT}],
        "tampered_state": [{"confirm": ELICIT}],
        "capabilities": [{"question": SAMPLE}],
    }.items()
} | {"test_streaming_elicitation": [{"user_name": ELICIT}]}
OTHERS = ["error_handling", "tool_with_logging", "tool_with_progress", "sampling", "logging_tool", "missing_capability"]
TOOLS = [*CONTENT, *FORMS, *ROUNDS, *(f"test_{name}" for name in [*OTHERS, "trigger_tool_change"])]
PROMPTS = {
    "test_simple_prompt": lambda _: WORDS,
    "test_prompt_with_arguments": lambda arguments: {"type": "text", "text": " ".join(arguments.values())},
    "test_prompt_with_embedded_resource": lambda _: CONTENT["test_embedded_resource"][0],
    "test_prompt_with_image": lambda _: IMAGE,
    "test_input_required_result_prompt": lambda _: WORDS,
}


def next_round(exchange, rounds):
    """What to ask for, or nothing once every round has its answers."""
    states = [f"round-{number}" for number in range(len(rounds))]
    state, answers = exchange.params.get("requestState", states[0]), exchange.params.get("inputResponses")
    if state not in states:
        raise Fault(-32602, "The state was altered")
    number = states.index(state)
    number += isinstance(answers, dict) and all(isinstance(answers.get(name), dict) for name in rounds[number])
    return number < len(rounds) and {
        "resultType": "input_required",
        "inputRequests": rounds[number],
        "requestState": states[number],
    }


class Conforming(Server):
    capabilities = (
        *Server.capabilities,
        ("prompts", {}),
        ("resources", {"subscribe": True}),
        ("logging", {}),
        ("completions", {}),
    )
    logging_setLevel = resources_subscribe = resources_unsubscribe = Server.ping

    def __init__(self):
        super().__init__()
        self.listeners = []

    def tools_list(self, _):
        return {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in TOOLS]}

    def tools_call(self, exchange):
        match name := exchange.params["name"]:
            case _ if name in CONTENT:
                return {"content": CONTENT[name]}
            case _ if name in FORMS:
                return text(exchange.ask("elicitation/create", **FORMS[name]))
            case _ if name in ROUNDS:
                return next_round(exchange, ROUNDS[name]) or text("state-ok")
            case "test_sampling":
                return text(exchange.ask(SAMPLE["method"], **SAMPLE["params"]))
            case "test_error_handling":
                return text("It broke.", isError=True)
            case "test_missing_capability":
                raise Fault(-32021, "It needs sampling", {"requiredCapabilities": {"sampling": {}}})
            case "test_tool_with_logging":
                for step in range(3):
                    exchange.notify("notifications/message", level="info", data=f"Step {step}")
                    time.sleep(0.05)
            case "test_tool_with_progress":
                for done in 0, 50, 100:
                    token = exchange.meta["progressToken"]
                    exchange.notify("notifications/progress", progressToken=token, progress=done, total=100)
                    time.sleep(0.05)
            case "test_trigger_tool_change":
                while self.listeners:
                    self.listeners.pop()()
        return text("Done.")

    def subscriptions_listen(self, exchange):
        meta = {META + "subscriptionId": exchange.message["id"]}
        wanted = {name: True for name in exchange.params["notifications"] if name == "toolsListChanged"}
        exchange.notify("notifications/subscriptions/acknowledged", notifications=wanted, _meta=meta)
        self.listeners.append(lambda: wanted and self.tell(exchange, meta))
        threading.Event().wait()

    def tell(self, exchange, meta):
        with contextlib.suppress(OSError):
            exchange.notify("notifications/tools/list_changed", _meta=meta)

    def prompts_list(self, _):
        return {"prompts": [{"name": name, "description": name} for name in PROMPTS]}

    def prompts_get(self, exchange):
        name = exchange.params["name"]
        asked = "input_required" in name and next_round(exchange, [{"user_context": ELICIT}])
        return asked or {"messages": [{"role": "user", "content": PROMPTS[name](exchange.arguments)}]}

    def resources_list(self, _):
        return {"resources": [{"uri": "test://static-text", "name": "text", "description": "Text"}]}

    def resources_templates_list(self, _):
        return {"resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "data"}]}

    def resources_read(self, exchange):
        if "nonexistent" in (uri := exchange.params["uri"]):
            raise Fault(-32602, "Resource not found", {"uri": uri})
        value = {"blob": IMAGE["data"]} if "binary" in uri else {"text": uri}
        return {"contents": [{"uri": uri, "mimeType": "text/plain", **value}]}

    def completion_complete(self, _):
        return {"completion": {"values": []}}


if __name__ == "__main__":
    Conforming().serve_stdio()
