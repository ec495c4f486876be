"""The names of what tools can make again."""

import re

# These are left out of a folder without git, and not saved from an ignored one's deletion.
CACHES = """
    node_modules .venv venv __pycache__ .mypy_cache .pytest_cache .ruff_cache .tox .nox .gradle .next .nuxt .turbo
    .parcel-cache .svelte-kit .astro .angular .vite .dart_tool .docusaurus .hypothesis .DS_Store DerivedData
""".split()  # noqa: SIM905
# Only where git ignores the folder, since a `build` may hold sources.
BUILD_OUTPUT = ("dist", "build", "_build", "target", "coverage", "htmlcov", ".cache", ".build", "Pods")
# Below HOME.
USER_CACHES = (".cache", ".npm/_cacache", ".npm/_npx", "Library/Caches", ".gradle/caches", ".cargo/registry")

# Where git ignores them, these are nearly always output too. They are saved all the same.
LIKELY_FOLDER = re.compile(
    r"\.?(?:out|output|tmp|temp|logs?|cache|lib|bin|obj|es|esm|cjs|gen|generated|_?site|vendor|deps|storybook-static"
    r"|test-results|playwright-report|nyc_output|eggs|expo)|.+\.egg-info|(?:cmake-)?(?:build|dist)[-_].+"
)
LIKELY_FILE = re.compile(
    r".*\.(?:log|pid|tmp|o|a|so|class|map|tsbuildinfo|prof|test|out)|\.coverage|\.eslintcache"
)
COMPILED_FILE = re.compile(r".*\.py[co]|\.DS_Store")
# Wherever these lie, nothing makes them again.
DATA_FILE = re.compile(r"\.env(?!\.example).*|.*\.(?:db|sqlite3?|duckdb|pem|key|jks|keystore|p12|tfstate)")


def is_likely_output(folder: str) -> bool:
    return folder in BUILD_OUTPUT or bool(LIKELY_FOLDER.fullmatch(folder))
