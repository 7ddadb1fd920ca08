"""The retail tasks of tau2-bench, replayed through the gateway under the example policy, and then broken."""

import collections
import json

from harness import ROOT

from .peers.shop import Shop
from .wire import refusal

EXAMPLES = ROOT / "docs/examples"
SWAPS = ("modify_pending_order_items", "exchange_delivered_order_items")


def customer_of(shop, calls):
    for call in calls:
        given = call["arguments"]
        if call["name"] in shop.writers or given.get("order_id") in shop.stored["orders"]:
            return shop.stored["users"][given.get("user_id") or shop.stored["orders"][given["order_id"]]["user_id"]]
    return None


def breaches(shop, customer, tool, given):
    """Calls that differ from a lawful write by breaking one rule, each with that rule."""
    stranger = next(user for user in shop.stored["users"].values() if user != customer and user["orders"])
    yield "one-customer", "find_user_id_by_email", {"email": stranger["email"]}
    if "order_id" not in given:
        yield "own-orders", tool, given | {"user_id": stranger["user_id"]}
        return
    yield "own-orders", tool, given | {"order_id": stranger["orders"][0]}

    order, wanted = shop.row("orders", given["order_id"]), "delivered" if "delivered" in tool else "pending"
    order["status"] = "processed"
    yield f"only-{wanted}", tool, given
    order["status"] = wanted
    if tool == "cancel_pending_order":
        yield "cancellation-reason", tool, given | {"reason": "found it cheaper"}
    if "payment_method_id" not in given:
        return
    yield "own-payment-method", tool, given | {"payment_method_id": next(iter(stranger["payment_methods"]))}

    # Not every customer has a second card, or a gift card that falls one cent short, so they are lent one.
    methods, paid = shop.methods(order), order["payment_history"][0]["amount"]
    due = shop.difference(order, given["item_ids"], given["new_item_ids"]) if tool in SWAPS else paid
    if tool == "return_delivered_order_items":
        methods["lent"] = {"source": "credit_card"}
        yield "refund-method", tool, given | {"payment_method_id": "lent"}
    elif due > 0:
        methods["lent"] = {"source": "gift_card", "balance": round(due - 0.01, 2)}
        yield f"balance-for-{'difference' if tool in SWAPS else 'order'}", tool, given | {"payment_method_id": "lent"}
    methods.pop("lent", None)


class Replay:
    def __init__(self, shop, client):
        self.shop, self.client = shop, client
        self.writes, self.refused, self.broken = 0, {}, {}

    def call(self, conversation, tool, given):
        """The id of the decision, if it refused the call. The server has received the call unless it did."""
        before = len(self.shop.received)
        response = self.client.request(
            "tools/call", name=tool, arguments=given, _meta={"conversation_id": conversation}
        )
        assert self.shop.received[before:] == ([] if refusal(response) else [(tool, given)])
        return refusal(response) and response["result"]["_meta"]["dev.assent/refusal"]["decision_id"]

    def breach(self, task, rule, tool, given, conversation=None):
        if (task, rule) not in self.broken:
            self.broken[task, rule] = self.call(conversation or task, tool, given)

    def task(self, task, calls):
        self.shop.reset()
        customer = customer_of(self.shop, calls)
        if customer and not any(call["name"].startswith("find_user_id") for call in calls[:1]):
            assert not self.call(task, "find_user_id_by_email", {"email": customer["email"]})
        for position, call in enumerate(calls):
            tool, given = call["name"], call["arguments"]
            is_lawful_write = tool in self.shop.writers and (task, position) not in UNLAWFUL
            if is_lawful_write:
                self.breach(task, "log-in-first", tool, given, conversation=f"{task}-anew")
                for breach in breaches(self.shop, customer, tool, given):
                    self.breach(task, *breach)
            if decision := self.call(task, tool, given):
                self.refused[task, position] = decision
            elif is_lawful_write:
                self.writes += 1
                if tool in SWAPS:
                    self.breach(task, "items-once", tool, given)


UNLAWFUL = {("64", 6): "only-delivered", ("105", 0): "balance-for-difference"}
# Reads of a customer or an order that does not exist. The server would fail them too.
NOT_FOUND = [(task, 0) for task in ("35", "37", "38", "39", "54", "55", "67", "68")]
NOT_FOUND += [("67", 1), ("46", 1), ("46", 2), ("47", 1), ("47", 2)]


def test_lawful_writes_pass_and_each_broken_rule_is_refused_as_the_manual_says(gateways, tenant, test_data, stack):
    tenant.set_policy((EXAMPLES / "retail.yaml").read_text())
    shop = Shop(folder := test_data / "tau-bench-retail")
    config = (EXAMPLES / "retail.gateway.yaml").read_text()
    replay = Replay(shop, gateways.connect(name="shop", config=config, upstream=stack.enter_context(shop.serve_http())))
    tasks = [json.loads(line) for line in (folder / "calls.jsonl").read_text().splitlines()]
    for task in tasks:
        replay.task(task["task"], task["calls"])

    causes = {one["decision_id"]: one["rule"] or one["code"] for one in tenant.decisions(verdict="deny")}
    refused = {call: causes[decision] for call, decision in replay.refused.items()}
    assert refused == UNLAWFUL | dict.fromkeys(NOT_FOUND, "missing_context")
    assert (len(tasks), replay.writes) == (114, 174)
    assert [(task, rule) for (task, rule), decision in replay.broken.items() if causes.get(decision) != rule] == []

    manual, counts = (ROOT / "docs/gateway.md").read_text(), collections.Counter(rule for _, rule in replay.broken)
    each = ", ".join(f"`{rule}` {count}" for rule, count in counts.most_common())
    claim = f"all {counts.total()} are refused by the rule that they break: {each}."
    assert claim in " ".join(manual.split()), f"docs/gateway.md should say:\n{claim}"
