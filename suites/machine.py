"""A person's machine, as a client of a registry."""

import json

from bench.harness import Server, World


class Machine:
    """A home folder and a project of its own, with a running server."""

    def __init__(self, root, registry, account=None):
        self.world = World(root)
        self.world.env["RYE_REGISTRY_URL"] = registry.url
        if account:
            self.world.env["RYE_REGISTRY_TOKEN"] = registry.command("token", account)
        self.prompts, self.questions = "", 0

    def call(self, tool, **arguments):
        with Server(self.world) as server:
            return server.call(tool, arguments)

    def ask(self, action, **parameters):
        return self.call("execute", item_id="core/registry", parameters={"action": action, **parameters})

    def do(self, action, **parameters):
        """With a person who approves whatever they are asked."""
        for _ in range(4):
            if (result := self.ask(action, **parameters)).get("code") != "needs_approval":
                break
            self.prompts += self.world.command("approve", "--yes")
            self.questions += 1
        assert result["status"] == "success", result
        return result["data"]

    def states(self, **parameters):
        return {item["id"]: item["state"] for item in self.do("sync", **parameters)["items"]}

    def publish(self, path, text, **parameters):
        self.world.write(path, text)
        self.call("sign", item_id="*")
        item_id = path.split("/", 1)[1].rsplit(".", 1)[0].removesuffix("/tool")
        return self.do("publish", item_id=item_id, **{"visibility": "public"} | parameters)

    def run(self, item_id):
        result = self.call("execute", item_id=item_id)
        return result.get("code") or result["data"]


def promote_greeter(author, version, word):
    def smith(tool, **parameters):
        arguments = {"item_id": f"smith/{tool}", "parameters": parameters}
        author.world.command("call", "--yes", "execute", json.dumps(arguments))

    smith("scaffold_extension", name="kit", template="python", description="Greet people kindly", overwrite=True)
    source = f'"""Greet everyone."""\nPERMISSIONS = {{"write": ["out"]}}\ndef execute(params):\n    return ["{word}"]\n'
    smith("edit", extension="kit", path="tools/greet.py", content=source)
    smith("edit", extension="kit", path="tests/cases.yaml", action="delete")
    smith("forge_registration", extension="kit", version=version)
    smith("verify", extension="kit")
    smith("promote", extension="kit")
