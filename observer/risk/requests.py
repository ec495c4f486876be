"""Programs that make HTTP requests: what they save, and whether they ask a service to delete."""

import posixpath
import re
from collections.abc import Sequence

from observer.risk import databases, subcommands
from observer.risk.call import Call, Options, by_name
from observer.risk.words import UNKNOWN

SENDS_DELETE = "Sends a DELETE request"

_CURL_BODY = "-d --data --data-raw --data-binary --data-urlencode --json -F --form"
_CURL_VALUED = f"""
    -o --output -X --request -H --header -u --user -w --write-out -A --user-agent -T -m --max-time -b -c -D -e -x
    --output-dir --connect-timeout --retry {_CURL_BODY}
"""
_CURL_PLAIN = """
    -s --silent -S --show-error -L --location -f --fail -I --head -i --include -v --verbose -k --insecure -H --header
    -A --user-agent -m --max-time --connect-timeout --retry --compressed -X --request -o --output -w --write-out -4 -g
"""
_GH_FIELDS = "-f --raw-field -F --field --input"
_VERBS = "delete|destroy|purge|truncate|wipe|drop|terminate|flush"
# A GraphQL mutation, a step of a URL's path, or the action that a body or a query names.
_MUTATION = re.compile(rf"\bmutation\b[^{{]{{0,300}}\{{[^(]{{0,200}}(?:{_VERBS}|remove)", re.IGNORECASE)
_PATH = re.compile(rf"[^/]/[\w.-]{{0,40}}(?:(?<=[/_.-])(?i:{_VERBS})|{_VERBS.title()})(?![a-z])")
_ACTION = re.compile(rf"""\b(?:action|op|operation|command|_?method)\W{{1,6}}(?:{_VERBS})""", re.IGNORECASE)


def _saves(call: Call, path: str) -> None:
    if path != "-":
        call.scope.writes(path)
        call.scope.findings.downloads.add(call.scope.resolve(path))


def _saves_by_url(call: Call, urls: list[str], folders: list[str]) -> None:
    for url in urls:
        if "/" in url and (name := posixpath.basename(url.partition("?")[0])):
            _saves(call, posixpath.join(*folders[-1:], name))


def _check(call: Call, methods: Sequence[str], urls: Sequence[str], bodies: Sequence[str]) -> bool:
    """Returns whether it only fetches."""
    call.scope.findings.has_fetched = True
    sends = bool(bodies) or not {method.upper() for method in methods} <= {"GET", "HEAD"}
    texts = [*bodies, *[call.stdin or ""] * sends]
    names_delete = any(map(_PATH.search, urls)) or any(map(_ACTION.search, [*urls, *texts]))
    if "DELETE" in map(str.upper, methods):
        call.destroys(SENDS_DELETE)
    elif (sends and names_delete) or any(map(_MUTATION.search, texts)):
        call.destroys("Asks a service to delete something")
    elif harm := next(filter(None, map(databases.embedded_sql_harm, texts)), None):
        call.destroys(harm)
    return not (sends or names_delete or any(UNKNOWN in url for url in urls))


def _curl(call: Call) -> None:
    options = Options(call.args, _CURL_VALUED)
    for path in options.values("-o --output"):
        _saves(call, path)
    if options.has("-O --remote-name"):
        _saves_by_url(call, options.operands, options.values("--output-dir"))
    only_fetches = _check(call, options.values("-X --request"), options.operands, options.values(_CURL_BODY))
    is_web = all(re.match(r"https?://|localhost\b|127\.", url) for url in options.operands)
    # A header can be read from a file, and `-w` can write one.
    uses_files = any(value.startswith("@") or "%output" in value for _, value in options.flags)
    if not (only_fetches and is_web and options.only(_CURL_PLAIN)) or uses_files:
        call.changes("Makes a network request")


def _wget(call: Call) -> None:
    valued = "-O --output-document -P --directory-prefix -o -T -t --method --header --post-data --body-data"
    options = Options(call.args, valued)
    # Without `-O`, wget picks a name that is free.
    for path in (named := options.values("-O --output-document")):
        _saves(call, path)
    for url in options.operands * (not named and not options.has("--spider")):
        name = posixpath.basename(url.partition("?")[0]) or "index.html"
        path = posixpath.join(*options.values("-P --directory-prefix")[-1:], name)
        call.scope.writes(path, "touch")
        call.scope.findings.downloads.add(call.scope.resolve(path))
    _check(call, options.values("--method"), options.operands, options.values("--post-data --body-data"))
    call.changes("Makes a network request")


def _httpie(call: Call) -> None:
    words = Options(call.args, "-a --auth").operands
    methods = [word for word in words[:1] if word.isalpha()]
    _check(call, methods, words[len(methods) :][:1], words[len(methods) + 1 :])
    call.changes("Makes a network request")


def _code_host(call: Call) -> None:
    if call.args[:1] != ["api"]:
        subcommands.check(call)
        return
    plain = "-X --method -H --header -q --jq -t --template --hostname"
    options = Options(call.args[1:], f"{plain} {_GH_FIELDS}")
    methods, fields = options.values("-X --method"), options.values(_GH_FIELDS)
    is_spelt_out = not options.has("--input") and not any("=@" in f or UNKNOWN in f for f in fields)
    is_query = options.operands == ["graphql"] and is_spelt_out and "mutation" not in "".join(fields)
    bodies = [] if is_query or (is_spelt_out and methods == ["GET"]) else fields
    has_fetched = call.scope.findings.has_fetched
    # Its requests go to the code host alone, so an unknown piece of the path carries nothing off.
    only_fetches = _check(call, methods, [url.replace(UNKNOWN, "") for url in options.operands], bodies)
    call.scope.findings.has_fetched = has_fetched
    if not (only_fetches and options.only(f"{plain} {_GH_FIELDS} --paginate --slurp -i --include --silent")):
        call.changes(f"Runs {call.name} api")


def _netcat(call: Call) -> None:
    runs = re.search(r"(?i)exec:|system:", " ".join(call.args))
    if runs or Options(call.args).has("-e -c --exec --sh-exec"):
        call.destroys("Lets another machine run commands here")
    _check(call, [], [], [])
    call.changes("Makes a network request")


RULES = by_name(
    {
        "curl": _curl,
        "wget": _wget,
        "http https xh": _httpie,
        "gh glab": _code_host,
        "nc ncat netcat socat": _netcat,
    }
)
