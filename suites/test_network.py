"""DNS and TLS work for a tool once the network is granted, and only for the granted name.

The test runs itself again in network and mount namespaces of its own, where it is the only name
server and the only web server.
"""

import json
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.harness import REPOSITORY, Server, World

TOOLS = {
    "py": "import urllib.request\ndef execute(p):\n    return urllib.request.urlopen(p['url']).read().decode()\n",
    "js": "export const execute = async (p) => (await fetch(p.url)).text();\n",
    "sh": 'out=$(curl -sSf "$RYE_PARAM_url") && echo "\\"$out\\""\n',
}


def test_dns_and_tls_follow_the_grant(tmp_path):
    subject = ["-subj", "/CN=api.test", "-addext", "subjectAltName=DNS:api.test,DNS:other.test"]
    subject += ["-addext", "basicConstraints=critical,CA:FALSE"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert", *subject]
    subprocess.run(request, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    script = (
        'ip link set lo up && mount --bind "$1/resolv.conf" /etc/resolv.conf && exec "$0" -m suites.test_network "$1"'
    )
    command = ["unshare", "--net", "--mount", "sh", "-c", script, sys.executable, tmp_path]
    outcomes = json.loads(subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout)
    expected = {"none": ["failed", "failed"], "listed": ["hello", "failed"], "any": ["hello", "hello"]}
    assert outcomes == {"http": "hello"} | {f"{grant}_{t}": want for grant, want in expected.items() for t in TOOLS}


def answer_every_name_with_loopback(server):
    while True:
        query, sender = server.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        is_address = question.endswith(b"\0\1\0\1")
        header = query[:2] + b"\x81\x80\0\1\0" + bytes([is_address]) + b"\0\0\0\0"
        server.sendto(header + question + b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1" * is_address, sender)


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")


def inside(folder):
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_every_name_with_loopback, args=[names], daemon=True).start()
    web, tls = ThreadingHTTPServer(("127.0.0.1", 443), Hello), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    web.socket = tls.wrap_socket(web.socket, server_side=True)
    threading.Thread(target=web.serve_forever, daemon=True).start()

    world = World(folder)
    world.env |= dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], str(folder / "cert"))
    world.env["RYE_UNATTENDED"] = "1"
    world.write("tools/http.yaml", "description: Fetch\nconfig: {url: 'https://api.test/'}\n")
    ids = []
    for grant, network in {"none": "false", "listed": "[api.test]", "any": "true"}.items():
        for extension, code in TOOLS.items():
            header = ["---", "description: Fetch", f"permissions: {{network: {network}}}", "---"]
            comment = "//" if extension == "js" else "#"
            ids.append(f"{grant}_{extension}")
            world.write(f"tools/{ids[-1]}.{extension}", "".join(f"{comment} {line}\n" for line in header) + code)
    with Server(world) as server:
        server.call("sign", {"item_id": "*"})

        def fetch(tool, host):
            world.command("approve", tool, "--yes")
            result = server.call("execute", {"item_id": tool, "parameters": {"url": f"https://{host}/"}})
            return result.get("code") or result["data"]

        outcomes = {tool: [fetch(tool, "api.test"), fetch(tool, "other.test")] for tool in ids}
        print(json.dumps(outcomes | {"http": fetch("http", "")}))


if __name__ == "__main__":
    inside(Path(sys.argv[1]))
