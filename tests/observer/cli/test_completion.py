"""Completion, in a real bash, and in the words that zsh's and fish's scripts read."""

from support.desk import TAB, Terminal


async def complete(laptop, shell, words, position):
    asked = {"_PULSE_COMPLETE": f"{shell}_complete", "COMP_WORDS": words, "COMP_CWORD": position}
    ran = await laptop.pulse(env=asked)
    assert ran.err == ""
    return ran.out.strip()


async def test_with_pulse_off_commands_complete_and_ids_stay_silent(scratch):
    assert await complete(scratch, "bash", "pulse devices rev", "2") == "plain,revoke"
    assert await complete(scratch, "bash", "pulse log ", "2") == ""
    assert await complete(scratch, "bash", "pulse run --cwd sr", "3") == "dir,sr"
    for shell in ("zsh", "fish"):
        assert f"_PULSE_COMPLETE={shell}_complete" in (await scratch.pulse("completion", shell)).out


async def test_sessions_cards_devices_agents_and_modes_complete(laptop, phone):
    await laptop.hook("UserPromptSubmit", "abc-123", prompt="Tidy up")
    laptop.gate("git push -f\necho \x1b[2J", "abc-123")
    card = (await laptop.card())["id"]
    assert (
        await complete(laptop, "zsh", "pulse deny ", "2") == f"plain\n{card}\nBash: git push -f echo \\x1b[2J"
    )
    assert phone.id in await complete(laptop, "bash", "pulse devices rename ", "3")
    assert "Tidy up" in await complete(laptop, "fish", "pulse send a", "a")
    assert await complete(laptop, "bash", "pulse fan --agent cl", "3") == "plain,claude"
    assert await complete(laptop, "bash", "pulse run --permission-mode pl", "3") == "plain,plan"
    await laptop.pulse("devices", "rename", "--", phone.id, "Jo's $(old) phone")
    assert "\nJo's $(old) phone\n" in await complete(laptop, "zsh", "pulse devices revoke Jo", "3")

    (laptop.bin / "pulse").symlink_to(laptop.program)
    async with Terminal(laptop, "/bin/bash", "--norc") as shell:
        shell.press('eval "$(pulse completion bash)"; echo "load"ed\r')
        await shell.shows("loaded")
        shell.press(f"pulse dif{TAB}a{TAB}")
        await shell.shows("pulse diff abc-123")
        shell.press(f"\x15pulse devices rename Jo{TAB} Spare\r")
        await shell.shows("Renamed Jo's $(old) phone to Spare.")
