"""What a call would lose: the effects that `observer.risk` reads from its text, checked against the disk and git.

`replay` follows the file effects in order and `git_effects` the others, to the paths and commits that would go.
`inventory` finds out which of those files could be had again, and `wording` says so. Nothing here writes or runs
anything of the user's, and all of it blocks.
"""
