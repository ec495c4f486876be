"""Programs that only read, and the options that make them do more."""

import re

from observer.risk import paths
from observer.risk.call import Call, Options, Rule, by_name
from observer.risk.words import MANY, STAR, UNKNOWN

# No option of these writes a file or runs a program.
_ALWAYS = """
    : true false sleep wait return break continue dirs type which whereis
    ls dir stat du df wc tac nl rev cut paste join comm cmp tr fold fmt column expand unexpand
    od hexdump strings seq expr bc cal jq zcat bzcat xzcat zgrep
    md5 md5sum sha1sum sha256sum sha512sum shasum cksum b2sum readelf size otool zipinfo numfmt
    whoami id groups who w uname uptime nproc free vmstat iostat ps pgrep pidof pstree netstat
    printenv locale getconf getent tty lscpu lsblk lsusb lspci lsb_release sw_vers findmnt dig nslookup host
"""

# Each only reads unless it is given one of these options.
_UNLESS = {
    "ag": "--pager",
    "bat": "--pager --paging --generate-config-file --build --clear",
    "file": "-C --compile",
    "gofmt": "-w -cpuprofile",
    "history": "-c -d -w -a -r -s -n",
    "journalctl": "--vacuum-size --vacuum-time --vacuum-files --rotate --flush --sync --setup-keys "
    "--relinquish-var --smart-relinquish-var --update-catalog --cursor-file",
    "less": "-o -O --log-file --LOG-FILE -k --lesskey-file --lesskey-src --lesskey-content",
    "lsof": "-D",
    "man": "-P --pager -H --html -C --config-file -X --gxditview -u --update -c --catman",
    "nm": "--plugin",
    "objdump": "--plugin",
    "ss": "-K --kill -D --diag",
    "top": "",
}

# Each only reads with these options alone. All but `cloc` also act when given an operand.
_ONLY = {
    "cloc": "--by-file --csv --json --md --quiet --exclude-dir --exclude-ext --exclude-lang --include-lang",
    "hostname": "-a -f -i -I -s",
    "ifconfig": "-a -s",
    "mount": "-l -v",
    "ulimit": "-a -f -n -s",
    "umask": "-p -S",
}

_AWK_ACTS = re.compile(r"(?<!\|)\|(?!\|)|\bprintf?\b[^;}]*>|@")
_AWK_STRING = re.compile(r'"(?:\\.|[^"\\])*"')
_AWK_COMMAND = re.compile(r'(?:\bsystem\s*\(|\|)\s*"((?:\\.|[^"\\])*)"(\s*[^\s);}])?')
_AWK_TARGET = re.compile(r'>\s*"([^"]+)"')
_AWK_PATTERN = re.compile(r"(?:^|(?<=[~!(&|]))\s*/(?:\\.|[^/\\\n\"])+/")


def _reads(call: Call) -> None:
    pass


def _filters(call: Call) -> None:
    """Of a list of paths it prints some, so the list still covers them."""
    if call.stdin and paths.is_listing(call.stdin):
        call.output = call.stdin


def _matching(listing: str, expression: str) -> str:
    """For a list of all files: the patterns for those whose path has one of some plain words."""
    words = expression.removeprefix("(").removesuffix(")").replace("\\|", "|").split("|")
    if listing.count("\n") > 1 or not all(re.fullmatch(r"/?(?:[\w-]|\\\.)+\$?", word) for word in words):
        return UNKNOWN
    start = listing.removesuffix(f"{STAR}\n")
    names = [f"{STAR}{word.strip('/$')}{STAR * (word[-1] != '$')}".replace("\\", "") for word in words]
    return "".join(f"{start}{name}\n" + f"{start}{name}/{MANY}\n" * name.endswith(STAR) for name in names)


def _head_or_tail(call: Call) -> None:
    options = Options(call.args, "-n")
    if not (options.operands or options.has("-c")):
        _filters(call)


def _reads_without_options(call: Call) -> None:
    options = Options(call.args)
    # A pager takes `+TEXT` for keys to press, and binutils take `@FILE` for more options.
    hides_more = call.name != "lsof" and any(arg.startswith(("+", "@")) for arg in call.args)
    if options.open_ended or options.has(_UNLESS[call.name]) or hides_more:
        call.changes()


def _search(call: Call) -> None:
    """A search of a folder above Pulse's state would print its keys."""
    options = Options(call.args, "-e -f -g -t -m -A -B -C --pre --hostname-bin")
    if len(options.operands) == 1 and options.only("-v -E -F -i -z"):
        _filters(call)
        if call.output.endswith(f"/{STAR}\n") and not options.has("-v"):
            call.output = _matching(call.output, options.operands[0]) if options.only("-E") else UNKNOWN
    if call.name == "rg":
        for program in options.values("--pre --hostname-bin"):
            call.run([program, UNKNOWN])
        if options.open_ended or options.has("--pre --hostname-bin"):
            call.changes()
    # Some systems' grep is ugrep.
    if options.has("--filter --pager --view --save-config --config"):
        call.changes()
    if call.name == "rg" or options.has("-r -R --recursive"):
        places = call.scope.findings.places
        folders = options.operands[0 if call.name == "diff" or options.has("-e -f") else 1 :] or ["."]
        if any(paths.holds_protected(call.scope.resolve(folder), places) for folder in folders):
            call.changes("Searches a folder that holds Pulse's own state")


def _writes_through(valued: str, output: str, acts: str = "") -> Rule:
    def rule(call: Call) -> None:
        options = Options(call.args, f"{valued} {output}")
        for path in options.values(output):
            call.scope.writes(path, "edit" if path in options.operands else "replace")
        if options.open_ended or options.has(acts):
            call.changes()

    return rule


def _writes_second_operand(call: Call) -> None:
    # xxd has no clusters of options: the `s` of `-ps` takes no value.
    args = [arg for arg in call.args if call.name == "uniq" or not re.fullmatch(r"-[a-z]+s", arg)]
    options = Options(args, "-f -s -w" if call.name == "uniq" else "-c -g -l -o -s -n")
    for path in options.operands[1:2]:
        call.scope.writes(path)
    if not all(map(paths.is_literal, options.operands)):
        call.changes()


def _reads_with_options(call: Call) -> None:
    options = Options(call.args)
    if not options.only(_ONLY[call.name]) or (options.operands and call.name != "cloc"):
        call.changes()


def _yq(call: Call) -> None:
    options = Options(call.args)
    if options.has("-i --inplace --in-place"):
        for path in [word for word in options.operands if word not in ("e", "eval")][1:]:
            call.scope.writes(path, "edit")
    if options.open_ended or options.has(
        "-i --inplace --in-place -s --split-exp-file --security-enable-system-operator"
    ):
        call.changes()


def _awk(call: Call) -> None:
    options = Options(call.args, "-F -v -f -i", leading=True)
    program, *inputs = options.operands or [""]
    for command, continues in _AWK_COMMAND.findall(program):
        call.run_script(command.replace('\\"', '"') + (UNKNOWN if continues else ""))
    if re.search(r'\bsystem\s*\(\s*[^"\s]', program):
        call.doubts()
    if "inplace" in options.values("-i"):
        for path in inputs:
            call.scope.writes(path, "edit")
    # A `|` or `>` inside a string or a pattern is only text.
    code = _AWK_STRING.sub('""', _AWK_PATTERN.sub("", program))
    if _AWK_ACTS.search(code) or "system" in program or UNKNOWN in program or not options.only("-F -v"):
        for path in _AWK_TARGET.findall(program):
            call.scope.writes(path)
        call.changes()


RULES = by_name(
    {
        _ALWAYS: _reads,
        " ".join(_UNLESS): _reads_without_options,
        "head tail": _head_or_tail,
        "grep egrep fgrep rg diff": _search,
        "sort": _writes_through("-k -t -S -T", "-o --output", "--compress-program"),
        "base64": _writes_through("-b -i -w", "-o --output"),
        "shuf": _writes_through("-n -i", "-o --output"),
        "iconv": _writes_through("-f -t", "-o --output"),
        "tree": _writes_through("-L -I -P", "-o", "-R"),
        "uniq xxd": _writes_second_operand,
        " ".join(_ONLY): _reads_with_options,
        "yq": _yq,
        "awk gawk mawk nawk": _awk,
    }
)
