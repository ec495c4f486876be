"""A stand-in for the `tailscale` command."""

import json

from support.stand_in import StandIn

NAME = "laptop.tail1234.ts.net"
CONNECTED = {"BackendState": "Running", "Self": {"DNSName": f"{NAME}."}, "CertDomains": [NAME]}

TAILSCALE = """
import os
if os.environ.get("TAILSCALE_BE_CLI") != "1":
    sys.exit("The Tailscale GUI failed to start")
file = here.with_suffix(".json")
state = json.loads(file.read_text())
serve, name = state["serve"], state["status"]["Self"]["DNSName"].rstrip(".")
match arguments:
    case ["status", "--json"]:
        print(json.dumps(state["status"]))
    case ["serve", "status", "--json"]:
        print(json.dumps({key: value for key, value in serve.items() if value}))
    case ["serve", *_] if state["refusal"]:
        sys.exit(state["refusal"])
    case ["serve", "--bg", https, "--set-path=/", target] if https.startswith("--https="):
        port = https.removeprefix("--https=")
        if target == "off":
            del serve["TCP"][port], serve["Web"][f"{name}:{port}"]
        else:
            serve["TCP"][port] = {"HTTPS": True}
            serve["Web"][f"{name}:{port}"] = {"Handlers": {"/": {"Proxy": target}}}
        file.write_text(json.dumps(state))
    case _:
        sys.exit("unknown command")
"""


class Tailscale(StandIn):
    def __init__(self, laptop, status=CONNECTED, refusal="", **serve):
        super().__init__(laptop, "tailscale", TAILSCALE)
        state = {"status": status, "refusal": refusal, "serve": {"TCP": {}, "Web": {}, **serve}}
        self.path.with_suffix(".json").write_text(json.dumps(state))

    def config(self):
        return json.loads(self.path.with_suffix(".json").read_text())["serve"]

    def proxies(self):
        return {host: web["Handlers"]["/"]["Proxy"] for host, web in self.config()["Web"].items()}
