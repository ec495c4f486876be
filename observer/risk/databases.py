"""Database clients. None is read-only, since even a SELECT can call a function that writes."""

import re

from observer.risk.call import Call, by_name

_COMMENT_OR_TEXT = re.compile(r"/\*[^*]*\*/|'[^'\n]*'|--[ \t][^\n]*")
_DROPS = re.compile(r"\bdrop\s+(?!not\s+null|default|index|constraint|trigger|policy)\w|\btruncate\s", re.I)
_DELETES = re.compile(r"\bdelete\s+(?:\w+\s+)?from\b|\bdetach\s+delete\b", re.I)
_UPDATES = re.compile(r"\bupdate\s+\S+\s+set\b", re.I)
_WHERE = re.compile(r"\bwhere\b", re.I)
_SHELL_ESCAPE = re.compile(r"^[ \t]*(?:\\!|\.shell|\.system)\s+(.+)", re.MULTILINE)
_REDIS = re.compile(r"^[ \t]*(?:flushall|flushdb|del|unlink|shutdown)\b", re.I | re.MULTILINE)
_MONGO = re.compile(r"\.(?:drop|dropDatabase|deleteMany|deleteOne|remove)\s*\(")
_EMBEDDED = re.compile(r"""(?:^|\b(?:query|sql|q)\W{1,6})((?:drop|delete|truncate|update)\s[^"]*)""", re.I)

_DELETES_DATA = "Deletes data from a database"


def sql_harm(text: str) -> str | None:
    for statement in _COMMENT_OR_TEXT.sub(" ", text).split(";"):
        if _DROPS.search(statement):
            return "Drops or empties part of a database"
        if _DELETES.search(statement):
            return _DELETES_DATA
        if _UPDATES.search(statement) and not _WHERE.search(statement):
            return "Overwrites every row of a table"
    return None


def embedded_sql_harm(text: str) -> str | None:
    """For a request's body, where prose may well say "drop" or "delete from"."""
    return sql_harm(found[1]) if (found := _EMBEDDED.search(text)) else None


def _texts(call: Call) -> list[str]:
    return [*(re.sub(r"^-[ceqQ]|^--[\w-]+=", "", arg) for arg in call.args), call.stdin or ""]


def _sql(call: Call) -> None:
    for text in _texts(call):
        if (reason := sql_harm(text)) and ":memory:" not in call.args:
            call.destroys(reason)
        for command in _SHELL_ESCAPE.findall(text):
            call.run_script(command)
    call.changes("Queries a database")


def _redis(call: Call) -> None:
    if any(map(_REDIS.search, _texts(call))):
        call.destroys(_DELETES_DATA)
    call.changes("Queries a database")


def _mongo(call: Call) -> None:
    if any(map(_MONGO.search, _texts(call))):
        call.destroys(_DELETES_DATA)
    call.changes("Queries a database")


RULES = by_name(
    {
        "psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb sqlcmd sqlplus snowsql cqlsh": _sql,
        "clickhouse clickhouse-client cockroach cypher-shell usql trino": _sql,
        "redis-cli valkey-cli": _redis,
        "mongo mongosh": _mongo,
    }
)
