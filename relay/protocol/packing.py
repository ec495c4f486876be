"""The packed form of a JSON body, for devices that ask for it.

The size of compressed text tells how much of it repeats, so a relay that can get its own guesses into a conversation
could read a secret off the sizes. Only the structure is compressed: field names, numbers, `_LOCKED`, and the values of
the fields in `_PUBLIC`. Every other string travels as it is, and adds exactly its own length.
"""

import re
import zlib

_PUBLIC = "type|id|call|card|kind|tool|status|state|outcome|risk|format|operation|origin|agent|level"
# Pulse's own sentences on why a setting cannot be changed. Mostly it is one, five times over.
_LOCKED = r'"locked":\{(?:"\w+":"[^"\\]*",?)*\}'
# Group 1 is what stays in the structure: a public field, a field's name, or an empty string.
_TOKEN = re.compile(rf'({_LOCKED}|"(?:{_PUBLIC})":"[\w.:-]*"|"\w+":|"")|"[^"\\]*(?:\\.[^"\\]*)*"'.encode())
# JSON never holds these bytes bare. `_MARK` also names the dictionary, which must never change under it.
_MARK, _TEXT = b"\x01", b"\x00"

DICTIONARY = (
    '{"seq":0,"at":0.0,"subagent":null,"type":"turn_end","outcome":"done","detail":"","seconds":0.0,'
    '"cost_usd":0.0,"cost_incomplete":false,"turns":0,"commands":0,"files":[],"file_count":0,"turn":0},'
    '{"id":"0","agent":"claude","title":\0,"cwd":\0,"branch":null,"origin":"observed","state":"working",'
    '"detail":"","demo":false,"model":null,"permission_mode":null,"login":"","usage":{"cost_usd":0.0,'
    '"cost_estimated":false,"cost_incomplete":false,"tokens":{"input":0,"output":0,"cache_read":0,'
    '"cache_write":0},"turns":0,"context_used":0,"context_size":0},"files_touched":0,'
    '"checkpoints":{"root":null,"problem":"","changed":0,"version":0,"undone":[],"can_redo":false},'
    '"todos":[],"config":{"model":null,"permission_mode":null,"effort":null,"max_turns":null,'
    '"max_budget_usd":null,"allow_tools":[],"deny_tools":[],"system_prompt":null,"auto_accept_edits":false,'
    '"gate":null},"rules":[],"capabilities":{"message":null,"interrupt":false,"images":false,'
    '"terminal":false,"take_over":false,"models":[{"value":\0,"label":\0,"description":""}],'
    '"permission_modes":[],"efforts":[],"commands":[],"locked":{}},"started_at":0.0,"updated_at":0.0,'
    '"last_seq":0,"seen_seq":0,"group":null,"worktree_of":null,"successor":null,"last_words":\0,'
    '"last_task":null,"jobs":[],"dialog":null,"retry":null,"silent_since":null,"pause":null,"expired":[],'
    '"queue":[],"archived":false,"helper":false},{"seq":0,"at":0.0,"subagent":null,"type":"prompt",'
    '"text":{"text":\0,"size":0,"blob":null},"images":0,"message":null},{"seq":0,"at":0.0,"subagent":null,'
    '"type":"thinking","text":{"text":\0,"size":0,"blob":null},"before":null},{"seq":0,"at":0.0,'
    '"subagent":null,"type":"text","id":"","text":\0,"before":null},{"seq":0,"at":0.0,"subagent":null,'
    '"type":"usage","usage":{"cost_usd":0.0,"cost_estimated":false,"cost_incomplete":false,'
    '"tokens":{"input":0,"output":0,"cache_read":0,"cache_write":0},"turns":0,"context_used":0,'
    '"context_size":0}},{"seq":0,"at":0.0,"subagent":null,"type":"tool_call","id":"","tool":"Read",'
    '"kind":"read","summary":\0,"preview":{"format":"plain","body":{"text":\0,"size":0,"blob":null},'
    '"path":\0,"flags":[]},"risk":"read-only"},{"seq":0,"at":0.0,"subagent":null,"type":"tool_result",'
    '"id":"","status":"ok","output":{"text":\0,"size":0,"blob":null},"files":[{"path":\0,'
    '"operation":"read","uncertain":false}],"images":[]},{"seq":0,"at":0.0,"subagent":null,'
    '"type":"tool_call","id":"toolu_","tool":"Bash","kind":"command","summary":\0,'
    '"preview":{"format":"command","body":{"text":\0,"size":0,"blob":null},"path":null,"flags":[]},'
    '"risk":"changing"},{"seq":0,"at":0.0,"subagent":null,"type":"tool_result","id":"toolu_","status":"ok",'
    '"output":{"text":"","size":0,"blob":null},"files":[],"images":[]}'
)


def pack(json: bytes) -> bytes:
    """`json` has no whitespace between its tokens."""
    texts = []

    def set_aside(token: re.Match[bytes]) -> bytes:
        if token[1]:
            return token[1]
        texts.append(token[0][1:-1])
        return _TEXT

    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=DICTIONARY.encode())
    structure = compressor.compress(_TOKEN.sub(set_aside, json)) + compressor.flush()
    return _MARK + _TEXT.join(texts) + _MARK + structure
