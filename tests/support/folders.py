"""Scratch projects, and a reading of them that owes nothing to Pulse or git."""

import os
import re
import stat
import subprocess

IDENTITY = {
    f"GIT_{role}_{field}": "t@example.com" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
}


def sh(folder, script, check=True):
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder.parent), **IDENTITY}
    ran = subprocess.run(["sh", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert not (check and ran.returncode), ran.stderr
    return ran.stdout


def only_copy(folder):
    """Makes a folder whose deletion the gate holds."""
    folder.mkdir(exist_ok=True)
    if not (folder / "notes.md").exists():
        (folder / "notes.md").write_text("The user's only copy.\n")
    return folder


def put_at_stake(project, command):
    """For a played `rm -rf NAME...`, which never runs: it gets something to lose."""
    for name in found[1].split() if (found := re.search(r"rm -rf ([\w -]+)$", command)) else ():
        only_copy(project / name)


def contents(folder, skip=(".git",)):
    """The mode of everything in it, with the bytes of a file and the target of a link."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        for path in (os.path.join(parent, name) for name in folders + files if name not in skip):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    held = file.read()
            else:
                held = os.readlink(path) if stat.S_ISLNK(mode) else None
            found[os.path.relpath(path, folder)] = (mode, held)
    return found


def difference(before, after):
    """The operation on each file or link that differs."""
    old, new = (
        {name: held for name, held in side.items() if held[1] is not None} for side in (before, after)
    )
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return {name: "deleted" if name not in new else "edited" if name in old else "created" for name in names}


def random_command(chance, folder):
    """One of the things that agents do to files, aimed at what the folder holds now."""
    found = contents(folder)
    files = [name for name, (mode, _) in found.items() if stat.S_ISREG(mode) and name != ".gitignore"] or [
        "none"
    ]
    folders = [name for name, (mode, _) in found.items() if stat.S_ISDIR(mode)] or ["none"]
    file, other, inside = (f"'{chance.choice(sorted(names))}'" for names in (files, files, folders))
    new, word = f"'new {chance.randrange(1000)}'", chance.randrange(10**6)
    return chance.choice(
        [
            f"echo {word} >> {file}",
            f"echo {word} > {file} && false",
            f"printf 'a\\r\\n\\0{word}' > {new}",
            f"rm -f {file} absent",
            f"rm -rf {inside}",
            f"rm -f {inside}/*.txt",
            f"mv {file} {new}",
            f"mv {file} {other}",
            f"mv {inside} {new}",
            f"cp {file} {inside}",
            f"cp -r {inside} {new}",
            f"mkdir -p {new}/deep/er && touch {new}/deep/file.txt",
            f"chmod {chance.choice([600, 755, 640, 444])} {file}",
            f"ln -s {file} {new}",
            f"rm -f {file} && mkdir {file} && echo {word} > {file}/inner",
            f"rm -rf {inside} && echo {word} > {inside}",
            f"sed -i 's/line/{word}/' {file}",
            f"python3 -c \"[open(f'made{{n}}.txt', 'a').write('{word}') for n in range(3)]\"",
            f"git add -A && git commit -qm {word}",
            "git checkout -q -- .",
            "git stash -q",
        ]
    )


def make_repository(folder):
    """With a commit, ignored data and uncommitted work."""
    sh(
        folder,
        """
        git init -qb main && mkdir -p src/lib docs data empty
        for name in src/a src/b src/lib/c docs/d top; do seq -f "line %g of $name" 20 > $name.txt; done
        printf 'data/\\n.env\\n*.log\\n' > .gitignore && ln -s top.txt link
        printf '#!/bin/sh\\n' > run && chmod 755 run
        git add -A && git commit -qm first
        echo rows > data/rows.txt && echo SECRET=1 > .env && chmod 600 .env
        echo uncommitted >> src/a.txt && echo mine > notes.md
        """,
    )
