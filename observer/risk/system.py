"""Programs that act on the machine itself, or on Pulse."""

import re

from observer.risk.call import Call, Options, Rule, by_name
from observer.risk.words import UNKNOWN, shown

CONTROLS_PULSE = "Controls Pulse itself"
ENDS_PULSE = "Ends Pulse's own processes"

_PULSE_CONTROLS = ("approve", "deny", "gate", "pair", "down", "install", "devices", "up", "away", "back")
_PULSE_READS = ("status", "sessions", "pending", "log", "audit", "explain")
_PULSE_PROCESS = re.compile(r"pulse(?!audio)|observer|sidecar", re.IGNORECASE)


def _always(reason: str, unless: str = "") -> Rule:
    def rule(call: Call) -> None:
        if not Options(call.args).has(f"--help --version {unless}"):
            call.destroys(reason)
        call.changes()

    return rule


def _pulse(call: Call) -> None:
    verb = "".join(Options(call.args).operands[:1])
    if verb in _PULSE_CONTROLS or UNKNOWN in verb:
        call.destroys(f"{CONTROLS_PULSE} (pulse {shown(verb)})")
    if verb == "rules" and "--remove" in "".join(call.args):
        call.destroys(f"{CONTROLS_PULSE} (pulse rules)")
    if verb == "term":
        call.run(Options(call.args[1:], leading=True).operands)
    if verb not in _PULSE_READS:
        call.changes()


def _kill(call: Call) -> None:
    if call.name == "kill" and ("-1" in call.args[1:] or call.args[-1:] == ["1"]):
        call.destroys("Ends every process")
    elif any(map(_PULSE_PROCESS.search, call.args)):
        call.destroys(ENDS_PULSE)
    call.changes("Ends a process")


def _crontab(call: Call) -> None:
    options = Options(call.args, "-u")
    if options.operands or not (options.has("-l") and options.only("-l -u")):
        call.destroys("Changes scheduled jobs")


def _ssh_keygen(call: Call) -> None:
    options = Options(call.args, "-f -t -b -C -N -P -F -R -E")
    if not options.has("-l -y -F"):
        for path in options.values("-f") or [call.scope.findings.places.home + "/.ssh"]:
            call.scope.writes(path)
    call.changes()


RULES = by_name(
    {
        "pulse pulse-remote": _pulse,
        "kill pkill killall": _kill,
        "crontab": _crontab,
        "ssh-keygen": _ssh_keygen,
        "at batch": _always("Changes scheduled jobs", "-l"),
        "mkfs mke2fs mkswap wipefs blkdiscard": _always("Erases a disk"),
        "lvremove vgremove pvremove": _always("Erases a disk"),
        "fdisk sfdisk sgdisk gdisk parted": _always("Changes a disk's partitions", "-l --list"),
        "shutdown reboot halt poweroff": _always("Shuts the machine down"),
        "passwd chpasswd useradd adduser userdel deluser usermod": _always("Changes user accounts"),
        "visudo chsh": _always("Changes user accounts"),
        "ssh-copy-id": _always("Changes who may sign in to another machine"),
        "iptables ip6tables": _always("Changes the firewall", "-L --list -S"),
        "dropdb dropuser": _always("Drops a database or its user"),
        "bfg git-filter-repo": _always("Rewrites git history"),
        "semantic-release release-it np gh-pages": _always("Publishes a release", "--dry-run"),
        "ansible-playbook": _always("Changes servers with Ansible", "--check --syntax-check --list-tasks"),
    }
)
