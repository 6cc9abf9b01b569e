"""List the changes that are waiting for a release, by kind."""

from pathlib import Path

__effects__ = "read"
KINDS = ("Added", "Changed", "Fixed", "Removed")


def execute() -> dict[str, object]:
    """Read each note in changes/."""
    notes: dict[str, list[str]] = {}
    for file in sorted(Path("changes").glob("*.md")):
        kind, _, text = file.read_text(encoding="utf-8-sig").strip().partition(":")
        if kind.title() not in KINDS:
            raise ValueError(f"{file} must start with one of {', '.join(KINDS)}, and a colon")
        notes.setdefault(kind.title(), []).append(text.strip())
    sections = (f"## {kind}\n\n" + "".join(f"- {note}\n" for note in notes[kind]) for kind in KINDS if kind in notes)
    return {"count": sum(map(len, notes.values())), "markdown": "\n".join(sections)}
