"""A server over the retail database of tau2-bench. It enforces no rule, so whatever is refused is the gate's doing."""

import json

from .serving import Server, text


class Shop(Server):
    def __init__(self, folder):
        super().__init__()
        self.stored, self.tools = (
            json.loads((folder / "db.json").read_text()),
            json.loads((folder / "tools.json").read_text()),
        )
        self.writers = {tool["name"] for tool in self.tools if tool["writes"]}
        self.items = {
            item: variant
            for product in self.stored["products"].values()
            for item, variant in product["variants"].items()
        }
        self.reset()

    def reset(self):
        self.changed, self.received = {}, []

    def row(self, table, key):
        """This task's own copy."""
        return self.changed.setdefault((table, key), json.loads(json.dumps(self.stored[table][key])))

    def methods(self, order):
        return self.row("users", order["user_id"])["payment_methods"]

    def difference(self, order, item_ids, new_item_ids):
        paid = {item["item_id"]: item["price"] for item in order["items"]}
        return round(sum(self.items[item]["price"] for item in new_item_ids) - sum(paid[item] for item in item_ids), 2)

    def tools_list(self, _):
        return {"tools": [{"name": tool["name"], "inputSchema": tool["input_schema"]} for tool in self.tools]}

    def tools_call(self, exchange):
        # The gateway's lookups carry no conversation.
        if "conversation_id" in exchange.meta or exchange.params["name"] in self.writers:
            self.received.append((exchange.params["name"], exchange.arguments))
        try:
            return text(self.run(exchange.params["name"], **exchange.arguments))
        except (KeyError, StopIteration):
            return text("Not found.", isError=True)

    def run(self, tool, /, **given):
        users = self.stored["users"].values()
        match tool:
            case "find_user_id_by_email":
                return next(user["user_id"] for user in users if user["email"].lower() == given["email"].lower())
            case "find_user_id_by_name_zip":
                return next(
                    user["user_id"] for user in users if given == {**user["name"], "zip": user["address"]["zip"]}
                )
            case "get_user_details":
                return self.row("users", given["user_id"])
            case "get_product_details":
                return self.stored["products"][given["product_id"]]
            case "get_item_details":
                return self.items[given["item_id"]]
            case "modify_user_address":
                self.row("users", given.pop("user_id"))["address"] = given
            case _ if "order_id" in given:
                return self.run_on_order(tool, self.row("orders", given.pop("order_id")), given)
        return "Done."

    def run_on_order(self, tool, order, given):
        def pay(method, amount):
            if "balance" in (method := self.methods(order)[method]):
                method["balance"] = round(method["balance"] - amount, 2)

        first = order["payment_history"][0]
        match tool:
            case "cancel_pending_order":
                order["status"] = "cancelled"
                pay(first["payment_method_id"], -first["amount"])
            case "modify_pending_order_address":
                order["address"] = given
            case "modify_pending_order_items":
                order["status"] = "pending (item modified)"
                pay(given["payment_method_id"], self.difference(order, given["item_ids"], given["new_item_ids"]))
            case "modify_pending_order_payment":
                pay(first["payment_method_id"], -first["amount"])
                pay(given["payment_method_id"], first["amount"])
            case "exchange_delivered_order_items":
                order["status"] = "exchange requested"
            case "return_delivered_order_items":
                order["status"] = "return requested"
        return order
