"""Hosts for the soak: network namespaces on a bridge, inside one more namespace that has no way out."""

import os
import subprocess
import sys

HUB = "10.77.0.1"
_INSIDE = "SOAK_NETWORK"


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True)


def enter_private_network():
    """Start this program again in namespaces of its own. They, and the hosts made in them, end with it."""
    if _INSIDE not in os.environ:
        if os.geteuid() != 0:
            sys.exit("The soak makes network namespaces, so it needs root and iproute2. --loopback does without.")
        os.execvpe("unshare", ["unshare", "--net", "--mount", *sys.orig_argv], os.environ | {_INSIDE: "1"})
    os.makedirs("/run/netns", exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run/netns"], check=True)
    ip("link", "set", "lo", "up")
    ip("link", "add", "hub", "type", "bridge")
    ip("addr", "add", f"{HUB}/24", "dev", "hub")
    ip("link", "set", "hub", "up")


class Host:
    def __init__(self, number, hidden_folder):
        self._name = f"host{number}"
        ip("netns", "add", self._name)
        ip("link", "add", self._name, "type", "veth", "peer", "name", "eth0", "netns", self._name)
        ip("link", "set", self._name, "master", "hub", "up")
        ip("-n", self._name, "addr", "add", f"10.77.0.{10 + number}/24", "dev", "eth0")
        ip("-n", self._name, "link", "set", "eth0", "up")
        # An empty file system over the controller's folder: the worker shares no file with it.
        hide = 'mount -t tmpfs tmpfs "$0" && cd "$0" && exec "$@"'
        self.prefix = ["ip", "netns", "exec", self._name, "sh", "-c", hide, str(hidden_folder)]

    def cut_off(self):
        """Its link stays up and its packets go nowhere, so connections hang instead of failing."""
        ip("link", "set", self._name, "nomaster")

    def reconnect(self):
        ip("link", "set", self._name, "master", "hub")
