"""A test has no network, and the service does not run before promotion. So the connection is a stand-in."""

import socket
from unittest.mock import patch

import check


def test_a_closed_port_is_down():
    with patch("socket.create_connection", side_effect=ConnectionRefusedError("refused")):
        assert check.execute({"name": "localhost"}) == {"up": False, "reason": "refused"}


def test_a_service_that_does_not_speak_tls_is_down():
    ours, theirs = socket.socketpair()
    theirs.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    with theirs, patch("socket.create_connection", return_value=ours):
        assert check.execute({"name": "localhost"})["up"] is False
