import pytest

from observer.model.tool_names import corrected
from relay.protocol.errors import PulseError


@pytest.mark.parametrize(
    ("agent", "given", "name"),
    [
        ("claude", "bash", "Bash"),
        ("claude", "Task", "Agent"),
        ("claude", "mcp__github__create_issue", "mcp__github__create_issue"),
        ("claude", "novel", "Novel"),
        ("codex", "apply_patch", "Edit"),
        ("opencode", "shell", "Bash"),
        ("opencode", "github_create_issue", "github_create_issue"),
    ],
)
def test_a_name_is_corrected(agent, given, name):
    assert corrected(given, agent, ["Novel"]) == name


@pytest.mark.parametrize(
    ("agent", "given", "advice"),
    [
        ("claude", "WebFech", "Did you mean WebFetch?"),
        ("claude", "rm", "Choose from Bash"),
        ("claude", "mcp__github", "mcp__SERVER__TOOL"),
        ("codex", "Write", "Choose from Bash, Edit, Agent"),
        ("opencode", "mcp__github__create_issue", "as SERVER_TOOL"),
    ],
)
def test_a_name_that_would_block_nothing_is_refused(agent, given, advice):
    with pytest.raises(PulseError, match="would block nothing") as refusal:
        corrected(given, agent, [])
    assert advice in refusal.value.message
